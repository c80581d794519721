"""What a checkpoint needs to know of a tensor: its type's name, and the part that is here."""

import sys
from collections.abc import Sequence
from importlib import import_module
from typing import Any, NamedTuple

import torch

from headrace.errors import UsageError

_NAMES = {
    "float64": "F64",
    "float32": "F32",
    "float16": "F16",
    "bfloat16": "BF16",
    "complex64": "C64",
    "int64": "I64",
    "int32": "I32",
    "int16": "I16",
    "int8": "I8",
    "uint64": "U64",
    "uint32": "U32",
    "uint16": "U16",
    "uint8": "U8",
    "bool": "BOOL",
    "float8_e4m3fn": "F8_E4M3",
    "float8_e4m3fnuz": "F8_E4M3FNUZ",
    "float8_e5m2": "F8_E5M2",
    "float8_e5m2fnuz": "F8_E5M2FNUZ",
    "float8_e8m0fnu": "F8_E8M0",
    "float4_e2m1fn_x2": "F4",
}
NAME_OF = {getattr(torch, ours): name for ours, name in _NAMES.items() if hasattr(torch, ours)}
_DTYPE_OF: dict[str, torch.dtype] = {name: dtype for dtype, name in NAME_OF.items()}
_INTEGERS = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
PLAIN = (torch.Tensor, torch.nn.Parameter)


class Part(NamedTuple):
    offset: Sequence[int]
    tensor: torch.Tensor


def name_of(name: str, dtype: torch.dtype) -> str:
    if dtype not in NAME_OF:
        raise UsageError(f"tensor {name!r} is {dtype}, a type that safetensors does not have")
    return NAME_OF[dtype]


def dtype_of(name: str, stored: str) -> torch.dtype:
    if stored not in _DTYPE_OF:
        raise UsageError(f"tensor {name!r} is {stored}, which this PyTorch does not have")
    return _DTYPE_OF[stored]


def is_distributed(tensor: torch.Tensor) -> bool:
    # If the module has not been imported, no DTensor can exist.
    module = sys.modules.get("torch.distributed.tensor") or sys.modules.get(
        "torch.distributed._tensor"
    )
    return module is not None and isinstance(tensor, getattr(module, "DTensor", ()))


def is_direct(tensor: torch.Tensor) -> bool:
    """Whether its memory is its bytes, in order."""
    return tensor.is_cpu and tensor.is_contiguous() and not (tensor.is_conj() or tensor.is_neg())


def as_integers(tensor: torch.Tensor) -> torch.Tensor:
    """The same bits, in a type that every device can copy, whatever the strides."""
    return tensor.detach().resolve_conj().resolve_neg().view(_INTEGERS[tensor.element_size()])


def check_dense(name: str, tensor: torch.Tensor) -> torch.Tensor:
    if tensor.is_meta:
        raise UsageError(
            f"tensor {name!r} is on the meta device, and has no memory", "call to_empty() first"
        )
    if tensor.layout is not torch.strided or tensor.is_nested or tensor.is_quantized:
        raise UsageError(f"tensor {name!r} is sparse, nested or quantized, and must be dense")
    if torch.nn.parameter.is_lazy(tensor):
        raise UsageError(f"tensor {name!r} is lazy, and has no shape", "run the module once first")
    if type(tensor) in PLAIN or type(tensor).__torch_dispatch__ is torch.Tensor.__torch_dispatch__:
        return tensor
    # A wrapper of one tensor, such as a collective's result that is still on its way.
    inner = tensor.wait() if hasattr(tensor, "trigger_wait") else None  # type: ignore[attr-defined]
    if inner is None and hasattr(tensor, "__tensor_flatten__"):
        held = [getattr(tensor, field) for field in tensor.__tensor_flatten__()[0]]
        inner = held[0] if len(held) == 1 else None
    if inner is None or (inner.shape, inner.dtype) != (tensor.shape, tensor.dtype):
        raise UsageError(
            f"tensor {name!r} is a {type(tensor).__name__}, whose bytes are its own affair",
            "save the plain tensors in it",
        )
    return check_dense(name, inner)


class Parts:
    """Finds this rank's parts of tensors. Those that are sharded alike are worked out once."""

    def __init__(self) -> None:
        self._boxes: dict[Any, Any] = {}

    def of(self, name: str, tensor: Any) -> list[Part]:
        if type(tensor) in PLAIN or not is_distributed(tensor):
            return [Part((0,) * tensor.dim(), check_whole(name, tensor))]
        key = tensor.device_mesh, tensor.placements, tensor.shape
        if key not in self._boxes:
            self._boxes[key] = _local_boxes(name, tensor)
        if self._boxes[key] is None:
            return []
        shape, boxes = self._boxes[key]
        local = check_dense(name, tensor._local_tensor)
        if local.shape != shape and (local.numel() > 0 or boxes):
            raise UsageError(
                f"tensor {name!r} has a local part of {list(local.shape)}, where its placements"
                f" give {list(shape)}",
                "give DTensor.from_local the global shape and stride of an uneven tensor",
            )
        if len(boxes) == 1:
            return [Part(boxes[0][0], local)]
        return [Part(offset, local.detach()[index]) for offset, index in boxes]


def _local_boxes(name: str, tensor: Any) -> Any:
    """The local shape, and each box's offset in the whole and index in the local tensor.

    None if the rank is outside the mesh.
    """
    if any(placement.is_partial() for placement in tensor.placements):
        raise UsageError(
            f"tensor {name!r} is a partial sum on each rank", "redistribute() it first"
        )
    if tensor.device_mesh.get_coordinate() is None:
        return None
    has_public = "torch.distributed.tensor._utils" in sys.modules
    utilities = import_module(f"torch.distributed.{'tensor' if has_public else '_tensor'}._utils")
    arguments = tensor.shape, tensor.device_mesh, tensor.placements
    if hasattr(utilities, "compute_local_shape_and_chunks"):
        shape, *columns = utilities.compute_local_shape_and_chunks(*arguments)
    else:  # An older PyTorch, where a rank has one box.
        shape, offset = utilities.compute_local_shape_and_global_offset(*arguments)
        columns = [offset], [[0] * len(shape)], [shape]
    boxes = [
        (offset, tuple(slice(a, a + n) for a, n in zip(start, size, strict=True)))
        for offset, start, size in zip(*columns, strict=True)
        if all(size)
    ]
    return torch.Size(shape), boxes


def check_whole(name: str, tensor: torch.Tensor) -> torch.Tensor:
    if hasattr(tensor, "global_shape"):
        raise UsageError(
            f"tensor {name!r} is a shard that says so only by its attributes",
            "make it a DTensor, or use StorageWriter and StorageReader",
        )
    return check_dense(name, tensor)
