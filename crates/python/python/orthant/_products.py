"""Matrix products."""

from __future__ import annotations

from typing import Any, Literal, TypeAlias

from orthant import _dtypes, _layout, _memory, _native, _stacks
from orthant._array import Array
from orthant._exchange import Call
from orthant._layout import Shape
from orthant._quantized import QuantizedMatrix

Activation: TypeAlias = Literal["relu", "gelu", "gelu_tanh", "silu", "sigmoid", "tanh"]


def _shapes(a: Shape, b: Shape) -> tuple[Shape, Shape]:
    """The product's shape with a vector as one row or one column, and the shape that the caller sees."""
    if not a or not b:
        raise ValueError("matmul takes no scalars; use * for them")
    rows, (inner, *cols) = a[-2:-1], b[-2:]
    if a[-1] != inner:
        raise ValueError(f"matmul: the shapes {a} and {b} don't fit, since {a[-1]} is not {inner}")
    stack = _layout.broadcast(a[:-2], b[:-2])
    return (*stack, *(rows or [1]), *(cols or [1])), (*stack, *rows, *cols)


def matmul(
    a: Any,
    b: Any,
    /,
    *,
    bias: Any = None,
    activation: Activation | None = None,
    gate: Any = None,
    residual: Any = None,
    alpha: float = 1.0,
    beta: float = 0.0,
    precision: Literal["full", "fast"] = "full",
    out: Any = None,
    device: str | None = None,
) -> Any:
    """`activation(alpha * a @ b + beta * out + bias) * gate + residual`, in one kernel.

    Shapes follow `numpy.matmul`, and `bias`, `gate` and `residual` broadcast to the result. The result has
    the dtype that `a` and `b` promote to, or that of `out`. Sums are in `float32` at least, and integers
    become `float64`. `out` may be one of the inputs.

    One of `a` and `b` may be quantised weights, as in `x @ w.T` or `w @ x`. `precision="fast"` lets the
    device round the inputs, for an error of under 1% in norm.
    """
    if beta != 0 and out is None:
        raise ValueError("beta scales what out holds, so it needs out")
    weights = [x for x in (a, b) if isinstance(x, QuantizedMatrix)]
    terms = {"bias": bias, "gate": gate, "residual": residual}
    given = [x for x in (a, b, *terms.values()) if x is not None and not isinstance(x, QuantizedMatrix)]
    call = Call(*given, device=device or (weights[0]._native.device if weights else None), out=out)
    dtype = _dtypes.promote((x._dtype for x in call.arrays[: 2 - len(weights)]), call.device)
    if weights and (len(weights) > 1 or not _dtypes.can_mix(dtype, "float32")):
        raise TypeError("quantised weights multiply an array of float16, bfloat16 or float32")
    arrays = [call.on_device(x, x._dtype if _dtypes.can_mix(x._dtype, dtype) else dtype) for x in call.arrays]
    rest = iter(arrays)
    left, right = (x if isinstance(x, QuantizedMatrix) else next(rest) for x in (a, b))
    whole, shape = _shapes(left.shape, right.shape)

    def operand(x: Array | QuantizedMatrix, vector: Any) -> Array | tuple[_native.Quantized, bool]:
        if isinstance(x, QuantizedMatrix):
            return x._operand(whole[:-2])
        return _stacks.batched(x[vector] if x.ndim == 1 else x, whole[:-2])

    def as_matrices(x: Array) -> Array:
        """What broadcasts to `shape`, with the axes that vectors lack."""
        if x.ndim == len(whole):
            return x
        own = [1] * (len(shape) - x.ndim) + list(x.shape)
        if len(right.shape) == 1:
            own.append(1)
        if len(left.shape) == 1:
            own.insert(-1, 1)
        return _memory.reshape(x, tuple(own))

    def term(name: str) -> Array:
        x = next(rest)
        _layout.check_broadcasts(name, x.shape, shape)
        return _stacks.batched(as_matrices(x), whole[:-2])

    operands = operand(left, None), operand(right, (..., None))
    epilogue = [None if x is None else term(name) for name, x in terms.items()]

    def run(to: Array) -> None:
        _native.gemm(operands, _stacks.flat(as_matrices(to)), (alpha, beta), epilogue, activation, precision)

    result = call.output(shape, dtype)
    is_direct = out is None or (
        _dtypes.can_mix(result._dtype, dtype)
        and _stacks.can_flatten(as_matrices(result))
        and not any(result._overlaps(x) for x in arrays)
    )
    _memory.through(result, run, is_direct=is_direct, dtype=dtype, device=call.device, reads=beta != 0)
    return call.result(result)
