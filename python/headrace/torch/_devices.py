"""Moves the bytes that the core cannot reach: a device's, and those of a tensor with strides."""

import math
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import Any, NamedTuple

import torch

from headrace import _core
from headrace.torch import _tensors

_BOUNCE_BYTES = 64 * 2**20  # Of each of two buffers.
_ALIGNMENT = 64
# A piece's number, an offset in its bytes, the memory for them, and that memory's segment.
Fill = tuple[int, int, memoryview, int, int]


def is_cuda(tensor: torch.Tensor) -> bool:
    return tensor.is_cuda


def _flat_slices(tensor: torch.Tensor, begin: int, end: int) -> Iterator[torch.Tensor]:
    """Views that together are these elements, counted in row-major order."""
    if tensor.dim() <= 1 or tensor.is_contiguous():
        yield tensor.reshape(-1)[begin:end]
        return
    row = tensor[0].numel()
    while begin < end:
        index, inside = divmod(begin, row)
        if inside == 0 and end - begin >= row:
            count = (end - begin) // row * row
            yield tensor[index : index + count // row]
        else:
            count = min(row - inside, end - begin)
            yield from _flat_slices(tensor[index], inside, inside + count)
        begin += count


class Copier:
    """Fills staging memory. For CUDA it pins that memory, and copies on a stream of its own."""

    def __init__(self) -> None:
        self._pinned: set[int] = set()
        self._can_pin = True
        self._streams: dict[torch.device, Any] = {}

    def of(self, tensors: Sequence[Any]) -> Callable[[list[Fill]], None]:
        """For a snapshot's pieces: tensors, or functions that make them."""
        return lambda fills: self._fill(tensors, fills)

    def close(self) -> None:
        """Call it before the staging memory is freed."""
        for address in self._pinned:
            torch.cuda.cudart().cudaHostUnregister(address)
        self._pinned.clear()

    def _fill(self, tensors: Sequence[Any], fills: list[Fill]) -> None:
        busy: dict[torch.device, Any] = {}
        try:
            for piece, offset, memory, segment, segment_bytes in fills:
                tensor = tensors[piece]() if callable(tensors[piece]) else tensors[piece]
                on_stream: AbstractContextManager[Any] = nullcontext()
                if on_gpu := is_cuda(tensor):
                    self.pin(tensor.device, segment, segment_bytes)
                    if tensor.device not in busy:
                        busy[tensor.device] = self._stream_after_trainer(tensor.device)
                    on_stream = torch.cuda.stream(busy[tensor.device])
                with on_stream:
                    into = torch.frombuffer(memory, dtype=torch.uint8)
                    copy_out(tensor, offset, into, non_blocking=on_gpu)
        finally:
            for stream in busy.values():
                stream.synchronize()

    def pin(self, device: torch.device, address: int, size: int) -> None:
        if address in self._pinned or not self._can_pin:
            return
        with torch.cuda.device(device):
            runtime = torch.cuda.cudart()
            portable = 1
            if int(runtime.cudaHostRegister(address, size, portable)) == 0:
                self._pinned.add(address)
                return
            self._can_pin = False
            # CUDA keeps the error for the next kernel, which must not be the trainer's.
            with suppress(RuntimeError):
                torch.ones(1, device=device)
        warnings.warn("staging memory cannot be pinned, so saves are slower", stacklevel=1)

    def _stream_after_trainer(self, device: torch.device) -> Any:
        if device not in self._streams:
            self._streams[device] = torch.cuda.Stream(device)
        self._streams[device].wait_stream(torch.cuda.current_stream(device))
        return self._streams[device]


def copy_out(
    tensor: torch.Tensor, offset: int, into: torch.Tensor, non_blocking: bool = False
) -> None:
    """Fills `into` with the tensor's bytes from `offset` on."""
    # Files are laid out so that a segment never divides an element.
    width = tensor.element_size()
    for view in _flat_slices(tensor.detach(), offset // width, (offset + len(into)) // width):
        bits = _tensors.as_integers(view)
        target = into[: bits.nbytes].view(bits.dtype).view(bits.shape)
        target.copy_(bits, non_blocking=non_blocking)
        into = into[bits.nbytes :]


class Target(NamedTuple):
    entry: int
    dtype: torch.dtype  # As saved.
    offset: Sequence[int]
    tensor: torch.Tensor


def copy_in(into: torch.Tensor, saved: torch.Tensor, non_blocking: bool = False) -> None:
    if into.dtype == saved.dtype and not (into.is_conj() or into.is_neg()):
        into, saved = _tensors.as_integers(into), _tensors.as_integers(saved)
    into.copy_(saved, non_blocking=non_blocking)


def blocks(target: Target, most_bytes: int) -> Iterator[Target]:
    """Parts of it that are no larger, as saved."""
    tensor = target.tensor.detach()
    shape = tensor.shape
    if math.prod(shape) * target.dtype.itemsize <= most_bytes:
        yield target._replace(tensor=tensor)
        return
    axis = next(axis for axis, size in enumerate(shape) if size > 1)
    rows = max(1, most_bytes // (math.prod(shape[axis + 1 :]) * target.dtype.itemsize))
    for start in range(0, shape[axis], rows):
        offset = list(target.offset)
        offset[axis] += start
        view = tensor.narrow(axis, start, min(rows, shape[axis] - start))
        yield from blocks(target._replace(offset=offset, tensor=view), most_bytes)


def _room(block: Target) -> int:
    return -(-block.tensor.numel() * block.dtype.itemsize // _ALIGNMENT) * _ALIGNMENT


class _Bounce:
    """Memory that is read into, and then copied from behind the reader."""

    def __init__(self, size: int, pin: bool) -> None:
        self._memory = torch.empty(size, dtype=torch.uint8, device="cpu", pin_memory=pin)
        self._copies: list[Any] = []

    def fill(self, checkpoint: _core.Checkpoint, left: deque[Target]) -> None:
        """Takes as many as fit."""
        self.wait()
        batch, free = [], self._memory
        while left and _room(left[0]) <= len(free):
            block = left.popleft()
            memory = free[: block.tensor.numel() * block.dtype.itemsize]
            batch.append((block, memory.view(block.dtype).view(block.tensor.shape)))
            free = free[_room(block) :]
        checkpoint.read([(b.entry, b.offset, read.shape, read.data_ptr()) for b, read in batch])
        for block, read in batch:
            copy_in(block.tensor, read, non_blocking=block.tensor.is_cuda)
        devices = {block.tensor.device for block, _ in batch if block.tensor.is_cuda}
        self._copies = [torch.cuda.current_stream(device).record_event() for device in devices]

    def wait(self) -> None:
        while self._copies:
            self._copies.pop().synchronize()


def _read_bounced(checkpoint: _core.Checkpoint, targets: list[Target]) -> None:
    left = deque(block for target in targets for block in blocks(target, _BOUNCE_BYTES))
    total = sum(map(_room, left))
    pin = any(block.tensor.is_cuda for block in left)
    count = 2 if pin and total > _BOUNCE_BYTES else 1
    bounces = deque(_Bounce(min(_BOUNCE_BYTES, total), pin) for _ in range(count))
    while left:
        bounces[0].fill(checkpoint, left)
        bounces.rotate()
    for bounce in bounces:
        bounce.wait()


def read_into(checkpoint: _core.Checkpoint, targets: Sequence[Target]) -> None:
    direct, bounced = [], []
    for target in targets:
        entry, dtype, offset, tensor = target
        if dtype == tensor.dtype and _tensors.is_direct(tensor):
            direct.append((entry, offset, tensor.shape, tensor.data_ptr()))
            if not tensor.is_inference():
                torch.autograd.graph.increment_version(tensor)
        elif tensor.numel() > 0:
            bounced.append(target)
    checkpoint.read(direct)
    if bounced:
        _read_bounced(checkpoint, bounced)
