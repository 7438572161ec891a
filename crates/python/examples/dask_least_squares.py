"""Least squares on more rows than any one worker can hold.

    python dask_least_squares.py --device cuda --rows 40_000_000

Each block of `[A b]` is made on a worker's device, and lives only until its QR is done. Dask's `tsqr` joins
the blocks' triangles, and the last triangle holds both the solution and the residual.
"""

import argparse

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster
from numpy.typing import NDArray

import orthant

BLOCK_ROWS = 50_000
NOISE = 0.01


def read_block(
    weights: NDArray[np.float64], rows: int, device: str, block_id: tuple[int, int]
) -> orthant.Array:
    """Some rows of `[A b]`. A real program would read them from a file."""
    rng = np.random.default_rng(block_id[0])
    block = orthant.asarray(rng.standard_normal((rows, len(weights) + 1)), device=device)
    block[:, -1] = block[:, :-1] @ weights + NOISE * block[:, -1]
    return block


def observations(weights: NDArray[np.float64], blocks: int, rows: int, device: str) -> da.Array:
    """`[A b]`, where `b = A @ weights + noise`. With "auto", each worker chooses its own device."""
    chunks = ((rows,) * blocks, (len(weights) + 1,))
    meta = orthant.asarray(np.empty((0, 0)))
    whole: da.Array = da.map_blocks(read_block, weights, rows, device, chunks=chunks, meta=meta)
    return whole


def solve(triangle: orthant.Array) -> tuple[NDArray[np.float64], float]:
    """The solution and the norm of its residual, from the R of `[A b]`."""
    x = orthant.linalg.solve(triangle[:-1, :-1], triangle[:-1, -1])
    return np.asarray(x), abs(float(triangle[-1, -1]))


def main() -> None:
    """Fits known weights on a local cluster."""
    parser = argparse.ArgumentParser(description="Least squares on more rows than any one worker can hold.")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--memory", default="2GB", help="the limit of each of the two workers")
    options = parser.parse_args()
    weights, blocks = np.linspace(-1.0, 1.0, 63), -(-options.rows // BLOCK_ROWS)
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, memory_limit=options.memory, dashboard_address="127.0.0.1:0"
        ) as cluster,
        Client(cluster),
    ):
        whole = observations(weights, blocks, BLOCK_ROWS, options.device)
        x, residual = solve(da.linalg.tsqr(whole)[1].compute())
    print(f"{whole.shape[0]:,} rows in {whole.nbytes / 1e9:.1f} GB, on workers with {options.memory} each")
    print(f"largest error {np.abs(x - weights).max():.1e}, residual {residual:.3g}")


if __name__ == "__main__":
    main()
