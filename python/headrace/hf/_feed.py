"""A loader's steps as micro-batches for an Accelerate loop."""

from collections import deque
from collections.abc import Mapping
from typing import Any

import torch

from headrace import _layout
from headrace.hf import _checks
from headrace.hf._inputs import Inputs, micro_batches
from headrace.torch._loader import Loader


def state_at(loader: Loader, step: int | None) -> dict[str, Any]:
    """The loader's state as it was before `step` was taken, or with None, as it is."""
    if step is None:
        return loader.state_dict()
    reached = loader.step
    loader.seek(step)
    try:
        return loader.state_dict()
    finally:
        loader.seek(reached)


class Feed:
    """Takes the place of a prepared `DataLoader` in a loop under `accelerator.accumulate`.

    Each of the loader's steps becomes the accelerator's `gradient_accumulation_steps` dicts of a
    model's arguments, on its device. Their `num_items_in_batch` makes the accumulated gradient that
    of the mean over all ranks' labels. `accelerator.save_state` and `load_state` include the feed.

    Args:
        model: As `accelerator.prepare` returned it.
        flatten: Whether to give flattened batches. By default, if the model uses flash attention.
        check_model: Whether to run `headrace.hf.check_model`.
    """

    def __init__(
        self,
        accelerator: Any,
        model: torch.nn.Module,
        loader: Loader,
        *,
        flatten: bool | None = None,
        check_model: bool = True,
    ) -> None:
        config = getattr(accelerator, "parallelism_config", None)
        _checks.check_loader(loader, accelerator, getattr(config, "tp_size", 1))
        self._flat = _checks.wants_flat(model) if flatten is None else flatten
        if check_model:
            _checks.check_model(model, flatten=self._flat)
        self.loader = loader
        self._accelerator = accelerator
        self._waiting: deque[Inputs] = deque()
        self._step = loader.step
        accelerator.register_for_checkpointing(self)

    def __iter__(self) -> "Feed":
        """Iterating again goes on from where it stopped."""
        return self

    def __next__(self) -> Inputs:
        if not self._waiting:
            self._take_step()
        device = self._accelerator.device
        return {
            key: value.to(device, non_blocking=True) if torch.is_tensor(value) else value
            for key, value in self._waiting.popleft().items()
        }

    def _take_step(self) -> None:
        accelerator = self._accelerator
        count = accelerator.gradient_accumulation_steps
        batch = next(self.loader)
        own = (batch["labels"] != _layout.IGNORED).sum().to(accelerator.device)
        labels = accelerator.reduce(own, "sum").clamp(min=1)
        # Gradients are averaged over the processes, and `backward` divides by the micro-batches.
        share = {"num_items_in_batch": labels / (accelerator.num_processes * count)}
        self._step = batch.step
        self._waiting.extend(inputs | share for inputs in micro_batches(batch, count, self._flat))
        # `accumulate` steps the optimizer by this counter, which a checkpoint from the middle of a
        # step, or with another number of micro-batches, would leave out of phase.
        accelerator.step = 0

    def state_dict(self) -> dict[str, Any]:
        """The loader's. A step counts once its last micro-batch has been taken."""
        return state_at(self.loader, self._step if self._waiting else None)

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        self.loader.load_state_dict(state_dict)
        self._waiting.clear()
