"""Headrace, as a reader."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import headrace
from bench.remote.job import Job, Step
from bench.workspace import recipe_of

_AMPLE_CACHE_BYTES = 8 << 30
# A trainer's batch is large only so that its sleeps are long. It keeps the lanes that one rank of
# eight has.
_TRAINER_LANES = 32


def _step(batch: headrace.Batch[np.ndarray]) -> Step:
    return Step(batch["input_ids"], batch["labels"], batch["position_ids"], batch.cu_seqlens)


class Reader:
    def __init__(self, job: Job, rank: int) -> None:
        is_endless = job.task in ("train", "digests")
        keys = {"lanes": _TRAINER_LANES} if is_endless else {"epochs": 1}
        options: dict[str, Any] = {
            "cache_dir": Path(job.cache_of(rank)),
            "cache_size": job.cache_bytes or _AMPLE_CACHE_BYTES,
        }
        recipe = recipe_of(job.place, job.rows * job.hosts, **keys)
        self._loader = headrace.Loader(recipe, rank, job.hosts, **options | job.options)

    def steps(self) -> Iterator[Step]:
        return map(_step, self._loader)

    def waited(self) -> float:
        return float(self._loader.stats()["wait_seconds"])

    def seek(self, step: int) -> None:
        self._loader.seek(step)

    def state_dict(self) -> dict[str, Any]:
        return self._loader.state_dict()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._loader.load_state_dict(state)

    def close(self) -> dict[str, Any]:
        with self._loader:
            return self._loader.stats()
