"""Describes a state to the core. No tensor is copied here."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import torch

from headrace import _core
from headrace.errors import UsageError
from headrace.torch import _objects, _paths, _random, _tensors, _values

_DEEPEST = 32
# Under DDP a buffer differs by rank until the next forward pass gives all the first rank's.
_BUFFERS = "buffers"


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
                path = _paths.word(_paths.TEXT, key)
                if type(value) not in _tensors.PLAIN or not self._add_plain(
                    group, key, path, value, self._kind(group, None)
                ):
                    self._add(state, group, key, path, value)
        except RecursionError:
            raise UsageError("the state holds itself") from None

    def add_own(self, keys: list[str]) -> None:
        random = _random.capture(_random.device_of(self.tensors))
        own = {"random": random, "generators": self._generators, "keys": keys}
        self.snapshot.set_own(_values.encode("the random state", own))

    def is_for_first(self, kind: int) -> bool:
        """Whether the first of the replicas writes all of this kind."""
        return any(n == kind and spread == _BUFFERS for (_, spread), n in self._kinds.items())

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
        buffers: Collection[str] = ()
        if isinstance(value, torch.Generator):
            self._generators[name] = value.get_state()
            value = None
        elif isinstance(value, torch.nn.Module):
            module = _objects.unwrapped(value)
            for file, text in _objects.configs(module).items():
                self.snapshot.add_config(name, file, text)
            value = {_objects.plain_name(k): v for k, v in _objects.module_state(module).items()}
            buffers = _objects.buffer_names(module, value)
        elif _objects.is_stateful(value):
            value = _objects.stateful_state(value, state)
        if (children := _paths.children(value)) is None:
            self.snapshot.add_value(name, path, _values.encode(name, value))
            return
        spreads = (None, _BUFFERS) if buffers else (None,)
        kinds = {spread: self._kind(group, spread) for spread in spreads}
        for letter, key, child in children:
            text = str(key)
            child_name, child_path = f"{name}.{text}", f"{path} {letter}{len(text)}"
            if type(child) not in _tensors.PLAIN:
                self._add(state, group, child_name, child_path, child)
                continue
            spread = _BUFFERS if key in buffers and type(child) is torch.Tensor else None
            if not self._add_plain(group, child_name, child_path, child, kinds[spread]):
                _check_name(child_name)
                self._add_tensor(group, child_name, child_path, child, spread)

    def _kind(self, group: str, spread: Any) -> int:
        return self._kinds.setdefault((group, spread), len(self._kinds))

    def _add_plain(self, group: str, name: str, path: str, tensor: Any, kind: int) -> bool:
        """The quick way, which takes only the usual tensor."""
        if not name.isascii() or hasattr(tensor, "global_shape"):
            return False
        added = self.snapshot.add_plain(name, path, group, tensor, kind, _tensors.NAME_OF)
        if added == 1:
            self.tensors.append(tensor)
        return added > 0

    def _add_tensor(
        self, group: str, name: str, path: str, tensor: Any, spread: Any = None
    ) -> None:
        dtype = _tensors.name_of(name, tensor.dtype)
        parts: Sequence[tuple[Any, torch.Tensor]]
        if type(tensor) in _tensors.PLAIN or not _tensors.is_distributed(tensor):
            tensor = _tensors.check_whole(name, tensor)
            parts, identity = [(None, tensor)], tensor.data_ptr() or id(tensor)
        else:
            # By the object, as every rank must see the same ties, even one whose part is empty.
            parts, identity = self._parts.of(name, tensor), id(tensor)
            spread = tensor.device_mesh, tensor.placements
        first, other = self._seen.setdefault((group, identity), (name, tensor))
        if first is not name and (other is tensor or _is_same(other, tensor)):
            self.snapshot.add_tensor(name, path, group, dtype, tensor.shape, first)
            return
        self.snapshot.add_tensor(name, path, group, dtype, tensor.shape, "")
        for offset, part in parts:
            self.add_piece(offset, part, self._kind(group, spread))


def check_state(state: Any) -> None:
    if not isinstance(state, Mapping) or not all(type(key) is str for key in state):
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
