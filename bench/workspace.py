"""What the benchmarks share: their corpora, made once, and the running of other programs."""

import json
import os
import subprocess
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from bench import corpus

ROOT = Path(__file__).resolve().parent.parent
HEADRACE = Path(sys.executable).with_name("headrace")
NATIVE = ROOT / "build/release/bench"
PEERS_PYTHON = ROOT / ".venv-peers/bin/python"
SEQ_LEN = 4096
# Of web-like lengths: 200 M tokens, and 20 B.
WEB_DOCUMENTS = 243_000
HUGE_DOCUMENTS = 24_300_000


def output_of(*command: object) -> str:
    done = subprocess.run(list(map(str, command)), cwd=ROOT, capture_output=True, text=True)
    if done.returncode != 0:
        raise SystemExit(f"{command} failed:\n{done.stderr}")
    return done.stdout


@contextmanager
def one_core() -> Iterator[None]:
    """Threads and processes started meanwhile inherit it."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(cores)})
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


def print_table(header: list[str], rows: Iterable[list[str]]) -> None:
    print()
    for row in header, ["---"] * len(header), *rows:
        print(f"| {' | '.join(row)} |", flush=True)


def recipe_of(path: Path | str, global_batch: int, **keys: object) -> dict[str, object]:
    sources = {"web": {"path": path}}
    return {"seq_len": SEQ_LEN, "global_batch": global_batch, "sources": sources, **keys}


@dataclass(frozen=True)
class Workspace:
    folder: Path
    asked_repeats: int | None = None
    prices: tuple[str, ...] = ()
    # The rest is for bench/remote.
    scale: float = 1
    with_peers: bool = True
    soak_minutes: float = 20
    loader_options: Mapping[str, object] = field(default_factory=dict)

    @property
    def repeats(self) -> int:
        return self.asked_repeats or 5

    def lengths(self, documents: int) -> np.ndarray:
        return corpus.web_lengths(documents, seed=0)

    def pair(self, documents: int) -> Path:
        """A Megatron pair. One of more than a few gigabytes has zeros for tokens."""
        prefix = self.folder / f"pair-{documents}"
        if not (done := prefix.with_suffix(".made")).exists():
            if documents > 10 * WEB_DOCUMENTS:
                corpus.write_hollow_pair(prefix, self.lengths(documents))
            else:
                corpus.write_pair(prefix, self.lengths(documents), seed=0)
            done.touch()
        return prefix

    def checksummed(self, documents: int) -> Path:
        dataset = self.folder / f"dataset-{documents}"
        if not (dataset / "manifest.json").exists():
            output_of(HEADRACE, "index", self.pair(documents), "--output", dataset)
        return dataset

    def peer(self, name: str, documents: int, *flags: object) -> dict[str, Any]:
        places = "--pair", self.pair(documents), "--work", self.folder / "peers"
        return dict(json.loads(output_of(PEERS_PYTHON, "-m", "bench.peers", name, *places, *flags)))
