"""What a loader's process is told to do. The peers' environment imports this too."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np

Task = Literal["epoch", "train", "digests", "save", "resume"]


@dataclass(frozen=True)
class Job:
    loader: str  # "headrace", "mosaic" or "litdata".
    place: str
    options: dict[str, Any]  # The loader's own.
    task: Task
    rows: int  # In one rank's batch.
    cache_bytes: int | None = None  # None is room for everything.
    steps: int = 0
    hosts: int = 1
    ranks: tuple[int, ...] = (0,)  # Those that this process plays, one after another.
    state: dict[str, Any] = field(default_factory=dict)
    folder: str = ""

    def cache_of(self, rank: int) -> str:
        return f"{self.folder}/cache-{rank}"


class Step(NamedTuple):
    input_ids: np.ndarray
    labels: np.ndarray
    position_ids: np.ndarray
    cu_seqlens: np.ndarray


class Reader(Protocol):
    """One rank's loader, made by `Reader(job, rank)`."""

    def steps(self) -> Iterator[Step]:
        """One epoch, or for a trainer as many as it takes."""

    def state_dict(self) -> dict[str, Any]: ...

    def load_state_dict(self, state: dict[str, Any]) -> None: ...

    def close(self) -> dict[str, Any]:
        """Returns the loader's statistics, if it keeps any."""
