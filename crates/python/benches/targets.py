"""Prints the package's size and speed as tables of Markdown. Give it a release build."""

import argparse
import importlib
import statistics
import subprocess
import sys
import time
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import orthant

# A call, its batch and its order, for about a millisecond or a few.
CPU_WORK = [("matmul", 1, 640), ("solve", 1, 256), ("eigh", 1, 128), ("svd", 1, 96)]
GPU_WORK = [("matmul", 1, 4096), ("solve", 1, 1024), ("eigh", 1000, 64), ("svd", 1000, 64)]


def median(call: Callable[[], object], wait: Callable[[], object]) -> float:
    """The seconds of one call and its wait, over a second of them and after a first that compiles."""
    call()
    wait()
    times: list[float] = []
    started = time.perf_counter()
    while len(times) < 3 or time.perf_counter() - started < 1:
        before = time.perf_counter()
        call()
        wait()
        times.append(time.perf_counter() - before)
    return statistics.median(times)


def operands(batch: int, n: int) -> tuple[NDArray[Any], NDArray[Any]]:
    """A well-conditioned symmetric stack and a general one, as `peer.rs` has them."""
    b = np.random.default_rng(1).random((batch, n, n), np.float32) - 0.5
    return b + b.mT + n * np.eye(n, dtype=np.float32), b


def calls(library: Any, a: Any, b: Any) -> dict[str, Callable[[], object]]:
    """The calls that are timed, for Orthant or PyTorch."""
    return {
        "matmul": lambda: library.matmul(a, b),
        "solve": lambda: library.linalg.solve(a, b),
        "solve, one column": lambda: library.linalg.solve(a, b[..., :1]),
        "eigh": lambda: library.linalg.eigh(a),
        "svd": lambda: library.linalg.svd(b, full_matrices=False),
    }


def small_things(wheel: Path | None) -> None:
    """The wheel, the import and a tiny solve."""
    print("\n| What | Orthant | NumPy |\n|---|---|---|")
    if wheel is not None:
        print(f"| The wheel | {wheel.stat().st_size / 1e6:.1f} MB | |")
    program = "import numpy, time; t = time.perf_counter(); import orthant; print(time.perf_counter() - t)"
    seconds = statistics.median(
        float(subprocess.check_output([sys.executable, "-c", program])) for _ in range(9)
    )
    print(f"| Importing, after NumPy | {seconds * 1e3:.1f} ms | |")
    a, b = (x[0].astype(np.float64) for x in operands(1, 4))
    ours, theirs = (
        min(timeit.repeat(partial(solve, a, b[0]), number=2000, repeat=15)) / 2000
        for solve in (orthant.linalg.solve, np.linalg.solve)
    )
    print(f"| A 4×4 `solve` | {ours * 1e6:.2f} µs | {theirs * 1e6:.2f} µs |")


def beside_rust(peer: Path, device: str) -> None:
    """The same calls from both languages: on NumPy's arrays for the CPU, and on resident ones for a GPU."""
    print(f"\n| On {device}, `float32` | Python, ms | Rust, ms | Ratio |\n|---|---|---|---|")
    for name, batch, n in CPU_WORK if device == "cpu" else GPU_WORK:
        a, b = (x if device == "cpu" else orthant.asarray(x, device=device) for x in operands(batch, n))
        command = [str(peer), device, name, str(batch), str(n)]
        call, wait = calls(orthant, a, b)[name], partial(orthant.synchronize, device)
        rounds = [(median(call, wait), float(subprocess.check_output(command))) for _ in range(2)]
        ours, rust = map(min, zip(*rounds, strict=True))
        print(f"| `{name}`, {batch} of {n}×{n} | {ours * 1e3:.3f} | {rust * 1e3:.3f} | {ours / rust:.3f} |")


def beside_pytorch() -> None:
    """Both libraries on PyTorch's CUDA tensors."""
    torch = importlib.import_module("torch")
    print(f"\n| 1,000 of 64×64, {torch.cuda.get_device_name()} | Orthant, ms | PyTorch, ms | Speed-up |")
    print("|---|---|---|---|")
    for dtype in ("float32", "float64"):
        a, b = (torch.tensor(x.astype(dtype), device="cuda") for x in operands(1000, 64))
        for name in ("eigh", "svd", "solve", "solve, one column"):
            ours, theirs = (
                median(calls(own, a, b)[name], torch.cuda.synchronize) for own in (orthant, torch)
            )
            print(f"| {name}, `{dtype}` | {ours * 1e3:.2f} | {theirs * 1e3:.2f} | {theirs / ours:.2f} |")


def main() -> None:
    """Prints the tables that the options allow."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--wheel", type=Path, help="the wheel, for its size")
    parser.add_argument("--peer", type=Path, help="the python-peer program, to compare with Rust")
    parser.add_argument("--devices", nargs="+", default=["cpu"], help="where to compare with Rust")
    parser.add_argument("--torch", action="store_true", help="compare with PyTorch on CUDA")
    options = parser.parse_args()
    small_things(options.wheel)
    for device in options.devices if options.peer else ():
        beside_rust(options.peer.resolve(), device)
    if options.torch:
        beside_pytorch()


if __name__ == "__main__":
    main()
