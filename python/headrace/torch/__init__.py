"""The loader, block masks and checkpoints for PyTorch."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

try:
    import_module("torch")
except ModuleNotFoundError as missing:
    raise ModuleNotFoundError("headrace.torch needs PyTorch: pip install torch") from missing

from headrace.torch._checkpointer import Checkpointer
from headrace.torch._evaluation import Evaluation
from headrace.torch._flex import block_mask
from headrace.torch._loader import Batch, Loader
from headrace.torch._saving import Saving

__all__ = [
    "Batch",
    "Checkpointer",
    "Evaluation",
    "Loader",
    "Saving",
    "StorageReader",
    "StorageWriter",
    "block_mask",
]

# torch.distributed.checkpoint is slow to import.
if TYPE_CHECKING:
    from headrace.torch._dcp import StorageReader, StorageWriter
else:

    def __getattr__(name: str) -> Any:
        if name in ("StorageReader", "StorageWriter"):
            return getattr(import_module("headrace.torch._dcp"), name)
        raise AttributeError(f"module 'headrace.torch' has no attribute {name!r}")
