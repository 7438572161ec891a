"""Writes code_books.bin, the code books of IQ1 to IQ3: python3 code_books.py

They are part of GGUF, which ggml defines, and this takes them from PyPI's `gguf`. An entry is 16 bits, little-endian. Its
weights lie from the lowest bits up, each as its place among the book's values in ascending order.
"""

from pathlib import Path

import numpy as np
from gguf import quants


def main() -> None:
    books = []
    for kind in (quants.IQ2_XXS, quants.IQ2_XS, quants.IQ2_S, quants.IQ1_S, quants.IQ3_XXS, quants.IQ3_S):
        kind.init_grid()
        grid = np.asarray(kind.grid).reshape(kind.grid_shape)
        places = np.searchsorted(kind.grid_map, grid)
        books.append((places << np.arange(0, 16, 16 // grid.shape[1])).sum(axis=1))
    Path(__file__).with_suffix(".bin").write_bytes(np.concatenate(books).astype("<u2").tobytes())


if __name__ == "__main__":
    main()
