"""Hugging Face: flattened batches, a `Trainer`, and a feed for Accelerate."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from headrace.hf._inputs import flatten

__all__ = ["Feed", "Trainer", "check_model", "flatten"]

# These need PyTorch, Accelerate and transformers, which are optional and slow to import.
if TYPE_CHECKING:
    from headrace.hf._checks import check_model
    from headrace.hf._feed import Feed
    from headrace.hf._trainer import Trainer
else:
    _MODULES = {"Feed": "_feed", "Trainer": "_trainer", "check_model": "_checks"}

    def __getattr__(name: str) -> Any:
        if name in _MODULES:
            return getattr(import_module(f"headrace.hf.{_MODULES[name]}"), name)
        raise AttributeError(f"module 'headrace.hf' has no attribute {name!r}")
