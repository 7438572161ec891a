"""Prints fixture.txt: python3 fixture.py PATH/libggml-base.so > fixture.txt

It needs PyPI's `gguf` and `numpy`. A `type` line has GGUF's number, and a block's weights and bytes.
A `decoded` line has random blocks and what `gguf` makes of them, as
little-endian f32, both in hex. An `error` line has the RMS error of ggml's own quantiser on `sample(kind)`.
"""

import ctypes
import sys

import numpy as np
from gguf import GGML_QUANT_SIZES, GGMLQuantizationType, quants
from numpy.typing import NDArray

# Where each format's f16 scales lie in a block.
SCALES: dict[str, list[int]] = {
    "Q8_0": [0],
    "Q4_0": [0],
    "Q4_K": [0, 2],
    "Q5_K": [0, 2],
    "Q6_K": [208],
    "Q4_1": [0, 2],
    "Q5_0": [0],
    "Q5_1": [0, 2],
    "Q2_K": [80, 82],
    "Q3_K": [108],
    "IQ4_NL": [0],
    "IQ4_XS": [0],
    "MXFP4": [],
    "TQ1_0": [52],
    "TQ2_0": [64],
    "IQ1_S": [0],
    "IQ1_M": [54],
    "IQ2_XXS": [0],
    "IQ2_XS": [0],
    "IQ2_S": [0],
    "IQ3_XXS": [0],
    "IQ3_S": [0],
}
CHECKED_BLOCKS = 1024
SAMPLE_LEN = 16384


def sample(kind: str) -> NDArray[np.float32]:
    """The same as `sample` in `encoding.rs`."""
    state, uniform = 1, []
    for _ in range(4 * SAMPLE_LEN):
        state = (state * 1664525 + 1013904223) % 2**32
        uniform.append(state / 2**32 - 0.5)
    fours = np.array(uniform).reshape(-1, 4)
    bell = fours.sum(axis=1)
    kinds = {"uniform": fours[:, 0], "bell": 0.03 * bell, "outliers": bell**5, "positive": bell + 3}
    return kinds[kind].astype(np.float32)


def checksum(kind: GGMLQuantizationType) -> int:
    """Of what `gguf` makes of enough random blocks to reach every entry of a code book."""
    state, data = 1, []
    for _ in range(CHECKED_BLOCKS * GGML_QUANT_SIZES[kind][1]):
        state = (state * 1664525 + 1013904223) % 2**32
        data.append(state >> 24)
    with np.errstate(all="ignore"):
        weights = quants.dequantize(np.array(data, np.uint8), kind)
    bits = np.where(np.isfinite(weights) & (weights != 0), weights.view(np.uint32), 0).astype(np.uint64)
    return int((bits * np.arange(1, len(bits) + 1, dtype=np.uint64)).sum())


def quantise(ggml: ctypes.CDLL, values: NDArray[np.float32], kind: GGMLQuantizationType) -> NDArray[np.uint8]:
    block_len, block_bytes = GGML_QUANT_SIZES[kind]
    blocks = np.zeros(len(values) // block_len * block_bytes, np.uint8)
    pointers = [ctypes.c_void_p(array.ctypes.data) for array in (values, blocks)]
    ggml.ggml_quantize_chunk(int(kind), *pointers, *map(ctypes.c_int64, (0, 1, len(values))), None)
    return blocks


def main() -> None:
    ggml, random = ctypes.CDLL(sys.argv[1]), np.random.default_rng(7)
    for name, scales in SCALES.items():
        kind = GGMLQuantizationType[name]
        block_len, block_bytes = GGML_QUANT_SIZES[kind]
        blocks = random.integers(0, 256, (512 // block_len, block_bytes), np.uint8)
        for at in scales:
            # Neither infinite nor subnormal.
            blocks[:, at + 1] = blocks[:, at + 1] & 0xBF | 0x04
        if not scales:
            blocks[:, 0] = blocks[:, 0] % 250 + 2
        print("type", name, int(kind), f"{block_len}/{block_bytes}")
        print("decoded", name, blocks.tobytes().hex(), quants.dequantize(blocks, kind).astype("<f4").tobytes().hex())
        print("checksum", name, CHECKED_BLOCKS, checksum(kind))
        if name.startswith(("IQ1", "IQ2", "IQ3")):
            continue
        for data in ("uniform", "bell", "outliers", "positive"):
            values = sample(data)
            errors = quants.dequantize(quantise(ggml, values, kind), kind).astype(np.float64) - values
            print("error", name, data, f"{np.sqrt(np.mean(errors**2)):.6e}")


if __name__ == "__main__":
    main()
