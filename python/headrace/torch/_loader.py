"""The loader for PyTorch."""

import copy
from collections.abc import Callable, Mapping
from typing import Any

import torch
from numpy.typing import NDArray

from headrace import _arguments, _batch, _core
from headrace._loader import BaseLoader


class Batch(_batch.Batch[torch.Tensor]):
    """A `headrace.Batch` of tensors."""

    def _as_array(self, values: NDArray[Any]) -> torch.Tensor:
        return torch.from_numpy(values)

    def _beside_ids(self, values: NDArray[Any]) -> torch.Tensor:
        return torch.from_numpy(values).to(self["input_ids"].device)

    def _map_media(self, convert: Callable[[torch.Tensor], torch.Tensor]) -> None:
        vars(self).pop("media", None)
        vars(self)["_media"] = self._media and self._media._mapped(convert)

    def to(self, device: torch.device | str | int, *, non_blocking: bool = False) -> "Batch":
        """The batch on `device`, `cu_seqlens` and media included."""
        moved = copy.copy(self)
        moved.update({key: t.to(device, non_blocking=non_blocking) for key, t in self.items()})
        vars(moved)["cu_seqlens"] = self.cu_seqlens.to(device, non_blocking=non_blocking)
        moved._map_media(lambda t: t.to(device, non_blocking=non_blocking))
        return moved


def _allocate_pinned(count: int) -> torch.Tensor:
    # What is allocated during an evaluation may hold a later training batch.
    with torch.inference_mode(False):
        return torch.empty(count, dtype=torch.int64, device="cpu", pin_memory=True)


def _pinned_copy(values: torch.Tensor) -> torch.Tensor:
    room = _allocate_pinned(-(-values.nbytes // 8)).view(values.dtype)
    return room[: values.numel()].view(values.shape).copy_(values)


class Loader(BaseLoader[Batch], torch.utils.data.IterableDataset[Batch]):
    """Yields one rank's share of each step of a recipe, as tensors that were never copied.

    It takes the arguments of `headrace.Loader`, and `pin_memory`: by default, whether CUDA is
    there. It is `Stateful`, for `torch.distributed.checkpoint`.
    """

    def __init__(
        self,
        recipe: _arguments.Place | Mapping[str, Any],
        rank: int | None = None,
        world_size: int | None = None,
        *,
        pin_memory: bool | None = None,
        **options: Any,
    ) -> None:
        super().__init__(recipe, rank, world_size, **options)
        self.pin_memory = pin_memory is not False and torch.cuda.is_available()

    def _wrap(self, native: _core.Batch) -> Batch:
        if self.pin_memory and torch.cuda._is_in_bad_fork():
            self.pin_memory = False  # A child that was forked after CUDA started cannot use it.
        if self.pin_memory:
            # `.data` gives each its own version counter, as separate tensors have.
            ids, labels, positions = (part.data for part in self._pinned(native))
        else:
            values = native.values()
            ids, labels, positions = map(torch.from_numpy, (values[0], values[1], values[2]))
        batch = Batch(input_ids=ids, labels=labels, position_ids=positions)
        batch._native = native
        if self.pin_memory:
            batch._map_media(_pinned_copy)
        return batch

    def _pinned(self, native: _core.Batch) -> torch.Tensor:
        # Batches are built straight into memory from PyTorch's pinned allocator, and go back to it.
        # It alone knows when a non-blocking copy to the GPU has finished with a buffer.
        values = native.values()
        for _ in range(self._native.loans_wanted()):
            loan = _allocate_pinned(values.size)
            self._native.lend(loan.data_ptr(), loan.nbytes, loan)
        if isinstance(native.lender, torch.Tensor):
            return native.lender[: values.size].view(values.shape)
        # The first few batches were built before any loan.
        return _allocate_pinned(values.size).view(values.shape).copy_(torch.from_numpy(values))
