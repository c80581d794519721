"""One pass over a loader's run, for the mean loss of its labels."""

from collections.abc import Iterator
from typing import Any

import torch

from headrace import _layout
from headrace.hf._inputs import Inputs, micro_batches
from headrace.torch._loader import Loader


class Evaluation:
    """`Trainer` would average the batches' means, which weighs labels by how they were packed."""

    def __init__(self, loader: Loader, count: int, flat: bool) -> None:
        self._loader = loader
        self._count = count
        self._flat = flat
        self._loss = 0.0
        self._labels = 0
        self.rows = 0

    def __len__(self) -> int:
        return len(self._loader) * self._count

    def __iter__(self) -> Iterator[Inputs]:
        with self._loader as loader:
            loader.seek(0)
            for batch in loader:
                self.rows += len(batch["labels"]) * loader.world_size
                self._labels += int((batch["labels"] != _layout.IGNORED).sum())
                yield from micro_batches(batch, self._count, self._flat)

    def add(self, loss: torch.Tensor) -> None:
        """A micro-batch's sum times the world size, as `Trainer.compute_loss` gives it."""
        self._loss += float(loss) / self._loader.world_size

    def mean_loss(self, accelerator: Any) -> float:
        """Over all ranks, which must all call it."""
        own = torch.tensor([self._loss, self._labels], device=accelerator.device)
        loss, labels = accelerator.reduce(own, "sum")
        return float(loss / labels)
