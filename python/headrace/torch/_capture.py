"""Describes a state to the core. No tensor is copied here."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from headrace import _core
from headrace.errors import UsageError
from headrace.torch import _objects, _paths, _random, _tensors, _values

_DEEPEST = 32


class Capture:
    def __init__(self) -> None:
        self.snapshot = _core.Snapshot()
        # Of each piece. This also keeps alive the memory whose addresses the snapshot has.
        self.tensors: list[torch.Tensor | Callable[[], torch.Tensor]] = []
        self._generators: dict[str, torch.Tensor] = {}
        self._parts = _tensors.Parts()
        self._kinds: dict[Any, int] = {}
        self._seen: dict[Any, tuple[str, torch.Tensor]] = {}

    def add_state(self, state: Mapping[str, Any]) -> None:
        check_state(state)
        try:
            for key, value in state.items():
                group = "" if isinstance(value, torch.Tensor) else key
                self._add(state, group, key, _paths.word(_paths.TEXT, key), value)
        except RecursionError:
            raise UsageError("the state holds itself") from None

    def add_random(self) -> None:
        own = {"random": _random.capture(), "generators": self._generators}
        self.snapshot.set_own(_values.encode("the random state", own))

    def add_piece(self, offset: Sequence[int] | None, tensor: torch.Tensor, kind: int = 0) -> None:
        """Of the tensor that was added last. With no offset, it is the whole."""
        address = tensor.data_ptr() if _tensors.is_direct(tensor) else 0
        self.snapshot.add_piece(offset, None if offset is None else tensor.shape, kind, address)
        self.tensors.append(tensor)

    def _add(self, state: Any, group: str, name: str, path: str, value: Any) -> None:
        if not name.isascii():
            _check_name(name)
        if isinstance(value, torch.Tensor):
            self._add_tensor(group, name, path, value)
            return
        if path.count(" ") >= _DEEPEST:
            raise UsageError(f"{name!r:.200} is more than {_DEEPEST} levels deep")
        if isinstance(value, torch.Generator):
            self._generators[name] = value.get_state()
            value = None
        elif isinstance(value, torch.nn.Module):
            module = _objects.unwrapped(value)
            for file, text in _objects.configs(module).items():
                self.snapshot.add_config(name, file, text)
            value = {_objects.plain_name(k): v for k, v in _objects.module_state(module).items()}
        elif _objects.is_stateful(value):
            value = _objects.stateful_state(value, state)
        if (children := _paths.children(value)) is None:
            self.snapshot.add_value(name, path, _values.encode(name, value))
            return
        for kind, key, child in children:
            text = str(key)
            self._add(state, group, f"{name}.{text}", f"{path} {kind}{len(text)}", child)

    def _add_tensor(self, group: str, name: str, path: str, tensor: Any) -> None:
        dtype = _tensors.name_of(name, tensor.dtype)
        part: tuple[Any, torch.Tensor] | None
        if type(tensor) in _tensors.PLAIN or not _tensors.is_distributed(tensor):
            tensor = _tensors.check_dense(name, tensor)
            part, spread, identity = (None, tensor), None, tensor.data_ptr() or id(tensor)
        else:
            # By the object, as every rank must see the same ties, even one whose part is empty.
            part, identity = self._parts.of(name, tensor), id(tensor)
            spread = tensor.device_mesh, tensor.placements
        first, other = self._seen.setdefault((group, identity), (name, tensor))
        if first is not name and (other is tensor or _is_same(other, tensor)):
            self.snapshot.add_tensor(name, path, group, dtype, tensor.shape, first)
            return
        self.snapshot.add_tensor(name, path, group, dtype, tensor.shape, "")
        if part is not None:
            self.add_piece(*part, self._kinds.setdefault((group, spread), len(self._kinds)))


def check_state(state: Any) -> None:
    if not isinstance(state, Mapping) or not all(isinstance(key, str) for key in state):
        raise UsageError(
            f"the state must be a dict with strings for keys, not {state!r:.80}",
            'pass {"model": model, "optimizer": optimizer}, or the like',
        )


def _check_name(name: str) -> None:
    try:
        name.encode()
    except UnicodeError:
        raise UsageError(f"the name {name!r} is not valid Unicode") from None


def _is_same(a: torch.Tensor, b: torch.Tensor) -> bool:
    def facts(t: torch.Tensor) -> tuple[Any, ...]:
        return t.device, t.dtype, t.shape, t.stride(), t.is_conj(), t.is_neg()

    return facts(a) == facts(b)
