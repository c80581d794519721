"""Synthetic token corpora for the benchmarks, written as Megatron .bin/.idx pairs."""

import struct
from pathlib import Path

import numpy as np

END_OF_DOCUMENT = 50256

# Concatenating such documents into rows of 4,096 cuts 17% of those that would fit in a row.
_MEDIAN_TOKENS = 450
_LOG_SIGMA = 1.1

_BLOCK_ELEMENTS = 1 << 22
_TOKEN = np.dtype("<u2")
_MEGATRON_MAGIC = b"MMIDIDX\0\0"
_MEGATRON_VERSION = 1
_MEGATRON_UINT16_CODE = 8


def web_lengths(count: int, seed: int) -> np.ndarray:
    """Return `count` log-normal document lengths: int64, at least 2, about 824 on average."""
    lengths = np.random.default_rng(seed).lognormal(np.log(_MEDIAN_TOKENS), _LOG_SIGMA, count)
    return np.maximum(np.rint(lengths), 2).astype(np.int64)


def write_pair(prefix: Path, lengths: np.ndarray, seed: int) -> None:
    """Write PREFIX.bin and PREFIX.idx: random uint16 documents that end in END_OF_DOCUMENT.

    A length counts the final token. Memory grows by 8 bytes a document and not with the tokens.
    """
    if len(lengths) == 0 or lengths.min() < 1 or lengths.max() > np.iinfo(np.int32).max:
        raise ValueError("a pair needs at least one document, each of 1 to 2**31 - 1 tokens")
    prefix.parent.mkdir(parents=True, exist_ok=True)
    ends = np.cumsum(lengths, dtype=np.int64)
    _write_tokens(Path(f"{prefix}.bin"), ends, seed)
    _write_index(Path(f"{prefix}.idx"), lengths, ends)


def write_hollow_pair(prefix: Path, lengths: np.ndarray) -> None:
    """Write a real index over a sparse .bin of zeros, for corpora larger than the disk."""
    prefix.parent.mkdir(parents=True, exist_ok=True)
    ends = np.cumsum(lengths, dtype=np.int64)
    with Path(f"{prefix}.bin").open("wb") as file:
        file.truncate(int(ends[-1]) * _TOKEN.itemsize)
    _write_index(Path(f"{prefix}.idx"), lengths, ends)


def _write_tokens(path: Path, ends: np.ndarray, seed: int) -> None:
    generator = np.random.default_rng(seed)
    total = int(ends[-1])
    with path.open("wb") as file:
        for start in range(0, total, _BLOCK_ELEMENTS):
            stop = min(start + _BLOCK_ELEMENTS, total)
            block = generator.integers(END_OF_DOCUMENT, size=stop - start, dtype=np.uint16)
            first, last = np.searchsorted(ends, (start, stop), side="right")
            block[ends[first:last] - 1 - start] = END_OF_DOCUMENT
            block.astype(_TOKEN, copy=False).tofile(file)


def _write_index(path: Path, lengths: np.ndarray, ends: np.ndarray) -> None:
    count = len(lengths)
    blocks = [slice(start, start + _BLOCK_ELEMENTS) for start in range(0, count, _BLOCK_ELEMENTS)]
    with path.open("wb") as file:
        file.write(_MEGATRON_MAGIC)
        file.write(struct.pack("<QBQQ", _MEGATRON_VERSION, _MEGATRON_UINT16_CODE, count, count + 1))
        for block in blocks:
            lengths[block].astype("<i4").tofile(file)
        for block in blocks:
            ((ends[block] - lengths[block]) * _TOKEN.itemsize).astype("<i8").tofile(file)
        # Megatron lets a document span several sequences. Here each is exactly one.
        for start in range(0, count + 1, _BLOCK_ELEMENTS):
            np.arange(start, min(start + _BLOCK_ELEMENTS, count + 1), dtype="<i8").tofile(file)
