"""Matches a state to a checkpoint, reads its tensors in place, and then hands over the rest."""

from collections.abc import Callable, Mapping, MutableMapping
from functools import partial
from typing import Any

import torch

from headrace import _core
from headrace.errors import UsageError
from headrace.torch import _gpudirect, _objects, _optimizers, _paths, _random, _values
from headrace.torch._matching import Matching
from headrace.torch._saved import Branch, Leaf, Saved


class Restoring:
    """Making one changes nothing. `read` overwrites the tensors, and `apply` does all else."""

    def __init__(
        self, checkpoint: _core.Checkpoint, state: Mapping[str, Any], *, strict: bool, cast: bool
    ) -> None:
        self.has_random = False
        self.gpudirect_bytes = 0
        self._saved = Saved(checkpoint)
        self._matching = Matching(self._saved, strict=strict, cast=cast)
        self._state = state
        self._statefuls: list[tuple[str, Any, Leaf | Branch]] = []
        self._actions: list[Callable[[], object]] = []
        self._own: dict[str, Any] = {}
        self._fill_container("", state)
        # Last, since they can take new tensors where theirs are another's too.
        for stateful in self._statefuls:
            self._fill_stateful(*stateful)

    def read(self, own_rank: int | None, random: bool | None, gpudirect: bool) -> None:
        checkpoint = self._saved.checkpoint
        if own_rank is not None and (random is not False or self._matching.generators):
            self._own = _values.decode("the random state", checkpoint.own_values(own_rank))
            self.has_random = (
                set(self._own["keys"]) <= set(self._state) if random is None else random
            )
        self.gpudirect_bytes = _gpudirect.read_into(checkpoint, self._matching.targets(), gpudirect)

    def apply(self) -> None:
        for name, state in self._own.get("generators", {}).items():
            if name in self._matching.generators:
                self._matching.generators[name].set_state(state)
        for action in self._actions:
            action()
        if self.has_random:
            device = _random.device_of(target.tensor for target in self._matching.targets())
            _random.restore(self._own["random"], device)

    def _fill(self, name: str, target: Any) -> Any:
        """Returns what takes the target's place: itself, if it is restored in place."""
        matching, leaves = self._matching, self._saved.leaves
        if isinstance(target, torch.Tensor | torch.Generator):
            if name not in leaves:
                matching.lacks(name)
            elif isinstance(target, torch.Tensor):
                matching.want(leaves[name], target)
            else:
                matching.generators[name] = target
        elif isinstance(target, torch.nn.Module):
            self._fill_module(name, _objects.unwrapped(target))
        elif _objects.is_stateful(target) or not _paths.has_tensors(target):
            if (node := self._saved.find(name)) is None:
                matching.lacks(name)
            elif _objects.is_stateful(target):
                self._statefuls.append((name, target, node))
            else:
                saved = _paths.conform(matching.build(node, {}), target)
                return self._fill_plain(name, target, saved)
        elif _paths.has_odd_keys(target) and isinstance(self._saved.find(name), Leaf):
            return matching.build(leaves[name], {})
        else:
            return self._fill_container(f"{name}.", target)
        return target

    def _fill_plain(self, name: str, target: Any, saved: Any) -> Any:
        if isinstance(target, MutableMapping) and isinstance(saved, Mapping):
            for key in target.keys() - saved.keys():
                self._matching.lacks(f"{name}.{key}")
            self._actions += [partial(target.__setitem__, *item) for item in saved.items()]
        elif isinstance(target, list) and isinstance(saved, list):
            self._actions.append(partial(target.__setitem__, slice(None), saved))
        else:
            return saved
        return target

    def _fill_container(self, prefix: str, target: Any) -> Any:
        if not isinstance(target, Mapping) and self._saved.find(f"{prefix}{len(target)}"):
            self._matching.refuse_if_strict(
                f"{prefix[:-1]!r} was saved with more than its {len(target)} items"
            )
        items = target.items() if isinstance(target, Mapping) else enumerate(target)
        changes = {
            key: new for key, old in items if (new := self._fill(f"{prefix}{key}", old)) is not old
        }
        if isinstance(target, MutableMapping | list):
            self._actions += [partial(target.__setitem__, *change) for change in changes.items()]
        elif changes and isinstance(target, Mapping):
            raise UsageError(f"{prefix}{next(iter(changes))} is in a mapping that cannot change")
        elif changes:
            return tuple(changes.get(index, old) for index, old in enumerate(target))
        return target

    def _fill_module(self, name: str, module: torch.nn.Module) -> None:
        state = _objects.module_state(module)
        names = {key: f"{name}.{_objects.plain_name(key)}" for key in state}
        # Hugging Face's files have a tied tensor under only one of its names.
        found = {id(state[key]) for key in state if names[key] in self._saved.leaves}
        for key, value in state.items():
            # A module may give an empty buffer its size as it loads, as an observer does.
            is_open = key.endswith("_extra_state") or (
                type(value) is torch.Tensor and value.numel() == 0
            )
            if isinstance(value, torch.Tensor) and not is_open:
                if names[key] in self._saved.leaves or id(value) not in found:
                    self._fill(names[key], value)
            elif (node := self._saved.find(names[key])) is None:
                self._matching.lacks(names[key])
            else:
                state[key] = _paths.conform(self._matching.build(node, {}), value)
        # Copying a tensor onto itself costs nothing, and hooks and extra state get their turn.
        self._actions.append(partial(module.load_state_dict, state, strict=False))

    def _fill_stateful(self, name: str, target: Any, node: Leaf | Branch) -> None:
        current = target.state_dict()
        if (numbers := _objects.parameter_numbers(target, current)) is not None:
            self._actions.append(
                _optimizers.plan(self._matching, name, target, current, numbers, self._state)
            )
            return
        present = dict(_paths.leaves(name, current, self._saved.leaves))
        if isinstance(node, Branch):
            for missing in present.keys() - self._saved.leaves.keys():
                self._matching.lacks(missing)
        saved = _paths.conform(self._matching.build(node, present), current)
        self._actions.append(partial(target.load_state_dict, saved))
