"""What the driver needs from a peer's module."""

from collections.abc import Callable, Generator, Mapping
from pathlib import Path
from typing import Protocol

from bench.peers.pair import Pair
from bench.peers.workload import Batch

# Endless: a peer starts its next epoch by itself. Closing the generator stops its workers.
Batches = Generator[Batch, None, None]

WORKER_COUNTS = (0, 2)


class Peer(Protocol):
    DISTRIBUTION: str
    """The installed distribution whose version is reported."""

    CONFIGURATIONS: Mapping[str, Callable[[Pair, Path], Batches]]
    """Candidates by description. Each opens the pair and the folder that `convert` filled."""

    def convert(self, pair: Pair, folder: Path) -> None:
        """Fill the empty `folder`, which is renamed afterwards, with the peer's own files."""
