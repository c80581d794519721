"""Read access to a uint16 Megatron .bin/.idx pair, without importing Megatron."""

import hashlib
import struct
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bench.peers.workload import ROW_TOKENS

_HEADER = struct.Struct("<9sQBQQ")
_MAGIC_VERSION_DTYPE = (b"MMIDIDX\0\0", 1, 8)


@dataclass(frozen=True)
class Pair:
    prefix: Path

    def tokens(self) -> np.ndarray:
        # Slicing a plain view skips np.memmap's Python-level hooks.
        return np.memmap(f"{self.prefix}.bin", dtype="<u2", mode="r").view(np.ndarray)

    def rows(self) -> np.ndarray:
        """Return the documents concatenated in file order and cut into whole rows."""
        tokens = self.tokens()
        return tokens[: len(tokens) - len(tokens) % ROW_TOKENS].reshape(-1, ROW_TOKENS)

    def lengths(self) -> np.ndarray:
        path = f"{self.prefix}.idx"
        with Path(path).open("rb") as file:
            header = file.read(_HEADER.size)
        if len(header) < _HEADER.size or _HEADER.unpack(header)[:3] != _MAGIC_VERSION_DTYPE:
            raise ValueError(f"{path} is not the index of a uint16 Megatron pair")
        count = _HEADER.unpack(header)[3]
        return np.memmap(path, dtype="<i4", mode="r", offset=_HEADER.size, shape=(count,))

    def fingerprint(self) -> str:
        """Return a name that changes when the pair is rewritten, so no stale copy is measured."""
        files = (Path(f"{self.prefix}{suffix}").resolve() for suffix in (".bin", ".idx"))
        identity = [(str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in files]
        return hashlib.sha256(repr(identity).encode()).hexdigest()[:12]
