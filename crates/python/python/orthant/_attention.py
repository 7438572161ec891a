"""Scaled dot-product attention."""

import math
from typing import Any

from orthant import _dtypes, _layout, _memory, _native, _stacks
from orthant._array import Array
from orthant._elementwise import compute
from orthant._exchange import Call
from orthant._layout import Shape


def _heads(name: str, x: Array, stack: Shape) -> Array:
    """Keys or values along one axis, on which consecutive heads of queries share one."""
    if x.ndim == 2 or not stack or x.shape[-3] == 0 or stack[-1] % x.shape[-3]:
        _layout.check_broadcasts(f"the stack of {name}", x.shape[:-2], stack)
        return _stacks.batched(x, stack)
    groups = (*stack[:-1], x.shape[-3])
    _layout.check_broadcasts(f"the stack of {name}", x.shape[:-2], groups)
    return _stacks.batched(x, groups)


def attention(
    q: Any,
    k: Any,
    v: Any,
    *,
    causal: bool = False,
    scale: float | None = None,
    mask: Any = None,
    window: int | None = None,
    out: Any = None,
    device: str | None = None,
) -> Any:
    """`softmax(scale * q @ k.mT + mask) @ v`, with no matrix of scores.

    Each of `q`, `k` and `v` is `[..., heads, rows, width]`. `k` and `v` may have fewer heads, and
    consecutive heads of `q` then share one. `scale` is `1 / sqrt(width)` by default.

    `causal` hides later keys, and takes the queries for the last positions. `window` is causal too, and
    leaves each query that many keys. A `mask` of floats is added to the scores, and one of bools keeps the
    keys where it is true. A query that sees no key gives zeros.
    """
    call = Call(q, k, v, *([] if mask is None else [mask]), device=device, out=out)
    dtype = _dtypes.promote((x._dtype for x in call.arrays[:3]), call.device)
    inputs = q, k, v = [call.on_device(x, dtype) for x in call.arrays[:3]]
    if min(x.ndim for x in inputs) < 2 or k.shape[:-1] != v.shape[:-1] or q.shape[-1] != k.shape[-1]:
        raise ValueError(f"q, k and v are {q.shape}, {k.shape} and {v.shape}, but must be m×d, n×d and n×e")
    if window is not None and window < 1:
        raise ValueError(f"the window is {window}, but must hold at least a query's own key")
    stack = q.shape[:-2]
    qkv = _stacks.flat(q), _heads("k", k, stack), _heads("v", v, stack)
    if mask is not None:
        own = call.arrays[3]
        _layout.check_broadcasts("the mask", own.shape, (*q.shape[:-1], k.shape[-2]))
        if own._dtype == "bool":
            own = compute(("where", _memory.to_device(own, call.device), 0.0, -math.inf), dtype)
        own = call.on_device(own, own._dtype if _dtypes.can_mix(own._dtype, dtype) else dtype)
        inputs.append(own)
        mask = _stacks.batched(own[(None,) * (2 - own.ndim)], stack)

    def run(to: Array) -> None:
        _native.attention(qkv, _stacks.flat(to), mask, scale, causal, window)

    result = call.output((*q.shape[:-1], v.shape[-1]), dtype)
    is_direct = (
        result._dtype == dtype and _stacks.can_flatten(result) and not any(map(result._overlaps, inputs))
    )
    _memory.through(result, run, is_direct=is_direct, dtype=dtype, device=call.device)
    return call.result(result)
