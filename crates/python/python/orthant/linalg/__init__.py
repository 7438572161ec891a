"""`numpy.linalg` on any device, with NumPy's arguments, results, dtypes, stacking and broadcasting.

Each function also takes `device`. Without it, a call runs where its arrays are, which for NumPy's is the CPU.

Three checks are on by default, and raise `LinAlgError`. Each has a keyword that turns it off:

- `check_finite`: a matrix holds a NaN or an infinity. Without the check, that matrix's results are NaN.
- `check_condition`: a solution would have no right digit. A pivot that is exactly zero always raises.
- `check_symmetry`: the triangles differ by more than rounding explains. Without the check, one is read.
"""

from orthant._errors import LinAlgError
from orthant.linalg._chains import matrix_power, multi_dot
from orthant.linalg._decompositions import (
    EighResult,
    QRResult,
    SlogdetResult,
    SVDResult,
    cholesky,
    det,
    eigh,
    eigvalsh,
    qr,
    slogdet,
    svd,
    svdvals,
)
from orthant.linalg._factors import LU, QR, SVD, Cholesky
from orthant.linalg._least_squares import lstsq, matrix_rank, pinv
from orthant.linalg._norms import cond, norm
from orthant.linalg._solvers import inv, solve, solve_triangular

NUMPY_FUNCTIONS: tuple[str, ...] = (
    "cholesky", "cond", "det", "eigh", "eigvalsh", "inv", "lstsq", "matrix_power", "matrix_rank",
    "multi_dot", "norm", "pinv", "qr", "slogdet", "solve", "svd", "svdvals",
)  # fmt: skip
"""The names of the functions that stand in for NumPy's."""

__all__ = [
    "LU", "QR", "SVD", "Cholesky", "EighResult", "LinAlgError", "QRResult", "SVDResult", "SlogdetResult",
    "cholesky", "cond", "det", "eigh", "eigvalsh", "inv", "lstsq", "matrix_power", "matrix_rank", "multi_dot",
    "norm", "pinv", "qr", "slogdet", "solve", "solve_triangular", "svd", "svdvals",
]  # fmt: skip
