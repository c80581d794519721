"""A loader's steps as a `Trainer`'s one epoch, and the record of how many it has trained on."""

from collections.abc import Iterator, Mapping
from typing import Any

import transformers

from headrace.hf._feed import state_at
from headrace.hf._inputs import Inputs, micro_batches
from headrace.torch._loader import Loader


class Steps(transformers.TrainerCallback):  # type: ignore[misc]
    """Both the trainer's data loader and a callback, which tells it when a step was trained on."""

    def __init__(
        self, loader: Loader, args: Any, flat: bool, saved: Mapping[str, Any] | None
    ) -> None:
        self._loader = loader
        self._count: int = args.gradient_accumulation_steps
        self._flat = flat
        self._untrained: int | None = None  # A step that was taken, until the optimizer steps.
        self._has_trained = False
        self._has_ended = False
        if saved is not None:
            loader.load_state_dict(saved["loader"])
        self.available: int | None = None  # Optimizer steps from the trainer's first, if they end.
        if (end := loader.steps) is not None:
            left = min(len(loader), end - loader.step)
            self.available = left if saved is None else len(loader) + saved["surplus"]
        self.planned: int = args.max_steps if args.max_steps > 0 else self.available or 0

    def __len__(self) -> int:
        return self.planned * self._count

    def __iter__(self) -> Iterator[Inputs]:
        for batch in self._loader:
            self._untrained = batch.step
            yield from micro_batches(batch, self._count, self._flat)
        self._has_ended = True

    def saved(self) -> dict[str, Any]:
        # A `skip` shortens the run, but must not change the schedule that a resumed trainer makes.
        surplus = 0 if self.available is None else self.available - len(self._loader)
        return {"loader": state_at(self._loader, self._untrained), "surplus": surplus}

    def give_back(self) -> None:
        """Returns to the loader a step that was not trained on."""
        if self._untrained is not None:
            self._loader.seek(self._untrained)
            self._untrained = None

    def on_step_end(self, args: Any, state: Any, control: Any, **others: Any) -> None:
        self._untrained, self._has_trained = None, True
        state.epoch = state.global_step / self.planned

    def on_epoch_end(self, args: Any, state: Any, control: Any, **others: Any) -> None:
        # The trainer saves for the last time at `max_steps`, which the loader may not reach.
        if self._has_ended and self._has_trained and args.save_strategy == "steps":
            control.should_save |= state.global_step % state.save_steps != 0
