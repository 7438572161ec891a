"""Dense linear algebra on the CPU, CUDA and WebGPU.

An array goes in and the same kind comes out: NumPy's, an `Array`, or any other that speaks DLPack.
"""

# Every other module needs this class, and it loads them.
from orthant._array import Array

# isort: split
from orthant import _native, linalg
from orthant._attention import attention
from orthant._devices import DeviceInfo, devices, synchronize
from orthant._errors import DeviceError, LinAlgError
from orthant._exchange import asarray
from orthant._products import matmul
from orthant._quantized import QuantizedMatrix, quantize, quantized

__all__ = [
    "Array",
    "DeviceError",
    "DeviceInfo",
    "LinAlgError",
    "QuantizedMatrix",
    "asarray",
    "attention",
    "devices",
    "linalg",
    "matmul",
    "quantize",
    "quantized",
    "synchronize",
]
__version__ = _native.VERSION
