"""The exceptions."""

import numpy as np


class LinAlgError(np.linalg.LinAlgError):
    """A matrix can't be factored or solved with, or has the wrong shape for that."""


class DeviceError(RuntimeError):
    """A device can't be opened, has failed, or was in use before this process was forked."""
