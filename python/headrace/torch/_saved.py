"""What a checkpoint holds, by name and as the nest of containers that it was."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import torch

from headrace import _core
from headrace.errors import CorruptError, StateError
from headrace.torch import _paths, _tensors, _values


class Leaf(NamedTuple):
    number: int
    name: str
    path: str
    value: str  # JSON. Empty for a tensor.
    type_name: str
    shape: list[int]
    stored_name: str

    @property
    def dtype(self) -> torch.dtype:
        return _tensors.dtype_of(self.name, self.type_name)


class Branch(dict[Any, Any]):
    """Its values are leaves and branches."""

    kind = _paths.TEXT


class Saved:
    def __init__(self, checkpoint: _core.Checkpoint) -> None:
        self.checkpoint = checkpoint
        self.leaves = {
            row[0]: Leaf(number, *row) for number, row in enumerate(checkpoint.entries())
        }

    @cached_property
    def _branches(self) -> dict[str, Branch]:
        branches: dict[str, Branch] = {}
        for leaf in self.leaves.values():
            keys = _paths.split(leaf.name, leaf.path)
            name = str(keys[0][1])
            for kind, key in keys[1:]:
                branch = branches.setdefault(name, Branch())
                branch.kind = kind
                name = f"{name}.{key}"
                is_last = len(name) == len(leaf.name)
                branch[key] = leaf if is_last else branches.setdefault(name, Branch())
        return branches

    def find(self, name: str) -> Leaf | Branch | None:
        leaf = self.leaves.get(name)
        # A dict that was empty on one rank may have had items on another.
        if leaf is not None and leaf.value not in ("{}", "[]"):
            return leaf
        return self._branches.get(name, leaf)

    def build(self, node: Leaf | Branch, revive: Callable[[Leaf], Any]) -> Any:
        if isinstance(node, Leaf):
            return revive(node)
        items = {key: self.build(child, revive) for key, child in node.items()}
        if node.kind not in (_paths.LIST, _paths.TUPLE):
            return items
        if not all(isinstance(key, int) for key in items):
            raise CorruptError(f"{self.checkpoint.path}: a saved list has names for indexes")
        # DCP leaves out an element that is an empty dict.
        values = [items.get(index, {}) for index in range(max(items) + 1)]
        return values if node.kind == _paths.LIST else tuple(values)

    def value_of(self, leaf: Leaf) -> Any:
        value = _values.decode(leaf.name, leaf.value)
        if isinstance(value, _values.Pickled):
            raise StateError(
                f"{self.checkpoint.path}: {leaf.name!r} is a pickle, and reading one can run any"
                " code",
                "if you trust it, load it through StorageReader(allow_pickle=True)",
            )
        return value

    def check_type(self, leaf: Leaf, dtype: torch.dtype, cast: bool) -> None:
        if leaf.dtype == dtype:
            return
        can_cast = leaf.dtype.is_floating_point and dtype.is_floating_point
        if not (cast and can_cast):
            raise StateError(
                f"{self.checkpoint.path}: tensor {leaf.name!r} was saved as {leaf.dtype}, and its"
                f" target is {dtype}",
                "pass cast=True to convert between floating-point types" if can_cast else "",
            )
