"""Pairs saved tensors with the memory that they are to be read into."""

import difflib
from collections.abc import Mapping
from typing import Any

import torch

from headrace.errors import StateError
from headrace.torch import _devices, _tensors
from headrace.torch._saved import Branch, Leaf, Saved


def _memory_of(tensor: torch.Tensor) -> tuple[Any, ...]:
    return tensor.data_ptr(), tensor.device, tensor.shape, tensor.stride()


class Matching:
    def __init__(self, saved: Saved, *, strict: bool, cast: bool) -> None:
        self.saved = saved
        self.has_cast = False
        self.generators: dict[str, torch.Generator] = {}
        self._strict, self._cast = strict, cast
        self._parts = _tensors.Parts()
        # By their memory: tied tensors are read once, and as in PyTorch the last name wins.
        self._targets: dict[Any, tuple[str, _devices.Target]] = {}

    def targets(self) -> list[_devices.Target]:
        return [target for _, target in self._targets.values()]

    def mismatch(self, problem: str, hint: str = "") -> StateError:
        return StateError(f"{self.saved.checkpoint.path}: {problem}", hint)

    def refuse_if_strict(self, problem: str) -> None:
        if self._strict:
            raise self.mismatch(problem, "strict=False allows it")

    def lacks(self, name: str) -> None:
        if self._strict:
            near = difflib.get_close_matches(name, list(self.saved.leaves)[:10_000], 1, 0.8)
            hint = f"it has {near[0]!r}; " if near else ""
            raise self.mismatch(f"has no {name!r}", f"{hint}strict=False leaves it as it is")

    def want(self, leaf: Leaf, tensor: torch.Tensor) -> None:
        if leaf.value:
            raise self.mismatch(f"{leaf.name!r} was saved as a plain value, not a tensor")
        parts = self._parts.of(leaf.name, tensor)
        if list(tensor.shape) != leaf.shape:
            raise self.mismatch(
                f"tensor {leaf.name!r} was saved as {leaf.shape}, and its target is"
                f" {list(tensor.shape)}"
            )
        if (dtype := leaf.dtype) != tensor.dtype:
            self.saved.check_type(leaf, tensor.dtype, self._cast)
            self.has_cast = True
        for offset, local in parts:
            target = _devices.Target(leaf.number, dtype, offset, local)
            self._targets[_memory_of(local)] = leaf.stored_name, target

    def _can_hold(self, tensor: torch.Tensor, leaf: Leaf) -> bool:
        if list(tensor.shape) != leaf.shape and not _tensors.is_distributed(tensor):
            return False
        # An average may start out as the very tensor that it follows.
        return all(
            self._targets.get(_memory_of(local), (leaf.stored_name,))[0] == leaf.stored_name
            for _, local in self._parts.of(leaf.name, tensor)
        )

    def build(self, node: Leaf | Branch, present: Mapping[str, Any], like: Any = None) -> Any:
        """What was saved, in the tensors and generators that are `present`, or in new ones."""

        def revive(leaf: Leaf) -> Any:
            target = present.get(leaf.name)
            if isinstance(target, torch.Generator):
                return self.generators.setdefault(leaf.name, target)
            if leaf.value:
                return self.saved.value_of(leaf)
            if target is None or not self._can_hold(target, leaf):
                if target is not None:
                    self.saved.check_type(leaf, target.dtype, self._cast)
                target = _new_tensor(leaf, target if like is None else like)
            self.want(leaf, target)
            return target

        return self.saved.build(node, revive)


def _new_tensor(leaf: Leaf, like: torch.Tensor | None) -> torch.Tensor:
    """Sharded as `like` is, if it has that shape. An optimizer's step count stays on the host."""
    if like is None or (not leaf.shape and (like.dim() > 0 or leaf.name.endswith(".step"))):
        return torch.empty(leaf.shape, dtype=leaf.dtype, device="cpu")
    if list(like.shape) == leaf.shape:
        return torch.empty_like(like, dtype=leaf.dtype, requires_grad=False)
    return like.new_empty(leaf.shape, dtype=leaf.dtype)
