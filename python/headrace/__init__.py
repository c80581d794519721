"""A data plane for training large models."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from headrace._batch import Batch, Segment
from headrace._cluster import Cluster
from headrace._dataset import Dataset
from headrace._loader import Loader
from headrace._media import Cue, Item, Media, Modality, Sample
from headrace._media_dataset import MediaDataset
from headrace._prepare import prepare
from headrace.errors import (
    ChangedError,
    CorruptError,
    DeniedError,
    Error,
    ExistsError,
    InputError,
    NotFoundError,
    StateError,
    StorageError,
    UsageError,
)

__all__ = [
    "Batch",
    "ChangedError",
    "Cluster",
    "CorruptError",
    "Cue",
    "Dataset",
    "DeniedError",
    "Error",
    "ExistsError",
    "InputError",
    "Item",
    "Loader",
    "Media",
    "MediaDataset",
    "Modality",
    "NotFoundError",
    "Sample",
    "Segment",
    "StateError",
    "StorageError",
    "UsageError",
    "prepare",
]

__version__: str

# These are slow to import, and PyTorch is optional. To a type checker this would hide misspellings.
if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name in ("fsspec", "hf", "jax", "megatron", "torch"):
            return import_module(f"headrace.{name}")
        if name == "__version__":
            return import_module("importlib.metadata").version("headrace")
        raise AttributeError(f"module 'headrace' has no attribute {name!r}")
