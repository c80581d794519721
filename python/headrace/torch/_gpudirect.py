"""The GPU's side of GPUDirect Storage: a buffer, its checksums, and the copies to and from it."""

import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from typing import Any

import torch

from headrace import _core
from headrace.torch import _crc, _devices

_BUFFER_BYTES = 64 * 2**20
_ALIGNMENT = 2**16  # A GPU's page.


def _remainders(memory: torch.Tensor, begin: int, end: int, piece: int) -> list[int]:
    try:
        return _crc.remainders(memory[begin:end], piece)
    except torch.cuda.OutOfMemoryError:
        return []


def _finish_work(device: torch.device) -> None:
    """cuFile knows nothing of streams."""
    torch.cuda.current_stream(device).synchronize()


class GpuDirect:
    """For those of the tensors that are on one GPU. A save's core calls `gather`."""

    def __init__(self, device: torch.device, tensors: Sequence[Any]) -> None:
        size = _BUFFER_BYTES + _core.gpu_slack_bytes()
        memory = torch.empty(size + _ALIGNMENT, dtype=torch.uint8, device=device)
        self._memory = memory[-memory.data_ptr() % _ALIGNMENT :][:size]
        self._tensors = tensors
        self.holds = [tensor.device == device for tensor in tensors]
        self.buffer = _core.GpuBuffer(
            self._memory.data_ptr(), size, partial(_remainders, self._memory)
        )

    def gather(self, fills: list[tuple[int, int, int, int]]) -> None:
        for piece, offset, at, size in fills:
            _devices.copy_out(self._tensors[piece], offset, self._memory[at : at + size])
        _finish_work(self._memory.device)

    def read(
        self, checkpoint: _core.Checkpoint, targets: Sequence[_devices.Target]
    ) -> list[_devices.Target]:
        """Takes the tensors' targets, and returns what is left for the host to read."""
        _finish_work(self._memory.device)  # The memory's last owner may not be done with it.
        left = []
        for target, is_held in zip(targets, self.holds, strict=True):
            for block in _devices.blocks(target, _BUFFER_BYTES) if is_held else [target]:
                box = block.entry, block.offset, block.tensor.shape
                if not (is_held and self.buffer.read(checkpoint, *box, partial(self._put, block))):
                    left.append(block)
        return left

    def _put(self, block: _devices.Target, offset: list[int], size: list[int], at: int) -> None:
        stored = self._memory[at : at + math.prod(size) * block.dtype.itemsize]
        if at % block.dtype.itemsize != 0:
            stored = stored.clone()
        index = [
            slice(a - b, a - b + n) for a, b, n in zip(offset, block.offset, size, strict=True)
        ]
        _devices.copy_in(block.tensor[tuple(index)], stored.view(block.dtype).view(size))
        _finish_work(self._memory.device)


@contextmanager
def opened(tensors: Sequence[Any]) -> Iterator[GpuDirect | None]:
    """None if no tensor is on a GPU. Whatever goes wrong costs only speed, and is a warning."""
    direct, failure = None, ""
    if (device := next((t.device for t in tensors if _devices.is_cuda(t)), None)) is not None:
        try:
            direct = GpuDirect(device, tensors)
        except torch.cuda.OutOfMemoryError:
            failure = "the GPU has no memory left for the buffer"
    if direct is None:
        yield None
    else:
        with torch.cuda.device(device), closing(direct.buffer):
            yield direct
            failure = direct.buffer.failure
    if failure:
        warnings.warn(f"GPUDirect Storage gave way to pinned memory: {failure}", stacklevel=1)


def read_into(checkpoint: _core.Checkpoint, targets: Sequence[_devices.Target], asked: bool) -> int:
    """Fills them all, through cuFile if `asked`, and returns how many bytes that read."""
    moved = 0
    with opened([target.tensor for target in targets] if asked else []) as direct:
        if direct is not None:
            targets = direct.read(checkpoint, targets)
            moved = direct.buffer.moved_bytes
        _devices.read_into(checkpoint, targets)
    return moved
