"""Matches a state to a checkpoint, reads its tensors in place, and then hands over the rest."""

import difflib
from collections.abc import Callable, Iterator, Mapping, MutableMapping
from functools import partial
from typing import Any

import torch

from headrace import _core
from headrace.errors import StateError, UsageError
from headrace.torch import _devices, _objects, _paths, _random, _tensors, _values
from headrace.torch._saved import Branch, Leaf, Saved


def _tensors_in(name: str, value: Any) -> Iterator[tuple[str, torch.Tensor]]:
    if isinstance(value, torch.Tensor):
        yield name, value
    else:
        for _, key, child in _paths.children(value) or ():
            yield from _tensors_in(f"{name}.{key}", child)


class Restoring:
    """Making one changes nothing. `read` overwrites the tensors, and `apply` does all else."""

    def __init__(
        self, checkpoint: _core.Checkpoint, state: Mapping[str, Any], *, strict: bool, cast: bool
    ) -> None:
        self._saved = Saved(checkpoint)
        self._state, self._strict, self._cast = state, strict, cast
        self._parts = _tensors.Parts()
        # By their memory: tied tensors are read once, and as in PyTorch the last name wins.
        self._targets: dict[Any, _devices.Target] = {}
        self._generators: dict[str, torch.Generator] = {}
        self._actions: list[Callable[[], object]] = []
        self._own: dict[str, Any] = {}
        self._fill_container("", state)

    def is_whole(self) -> bool:
        """Whether the state has every key that was saved."""
        keys = self._state
        return all(
            name in keys
            or name.split(".", 1)[0] in keys
            or _paths.split(name, leaf.path)[0][1] in keys
            for name, leaf in self._saved.leaves.items()
        )

    def read(self, own_rank: int | None, with_random: bool) -> None:
        checkpoint = self._saved.checkpoint
        if own_rank is not None and (with_random or self._generators):
            self._own = _values.decode("the random state", checkpoint.own_values(own_rank))
            if not with_random:
                del self._own["random"]
        _devices.read_into(checkpoint, list(self._targets.values()))

    def apply(self) -> None:
        for action in self._actions:
            action()
        for name, state in self._own.get("generators", {}).items():
            if name in self._generators:
                self._generators[name].set_state(state)
        if "random" in self._own:
            _random.restore(self._own["random"])

    def _mismatch(self, problem: str, hint: str = "") -> StateError:
        return StateError(f"{self._saved.checkpoint.path}: {problem}", hint)

    def _lacks(self, name: str) -> None:
        if self._strict:
            near = difflib.get_close_matches(name, list(self._saved.leaves)[:10_000], 1, 0.8)
            hint = f"it has {near[0]!r}; " if near else ""
            raise self._mismatch(f"has no {name!r}", f"{hint}strict=False leaves it as it is")

    def _want(self, leaf: Leaf, tensor: torch.Tensor) -> None:
        if leaf.value:
            raise self._mismatch(f"{leaf.name!r} was saved as a plain value, not a tensor")
        part = self._parts.of(leaf.name, tensor)
        if list(tensor.shape) != leaf.shape:
            raise self._mismatch(
                f"tensor {leaf.name!r} was saved as {leaf.shape}, and its target is"
                f" {list(tensor.shape)}"
            )
        self._saved.check_type(leaf, tensor.dtype, self._cast)
        if part is not None:
            offset, local = part
            memory = local.data_ptr(), local.device, local.shape, local.stride()
            self._targets[memory] = _devices.Target(leaf.number, leaf.dtype, offset, local)

    def _build(
        self, node: Leaf | Branch, present: Mapping[str, torch.Tensor], like: Any = None
    ) -> Any:
        """What was saved, in the tensors that are `present`, and else in new ones."""

        def tensor_for(leaf: Leaf) -> torch.Tensor:
            tensor = present.get(leaf.name)
            if tensor is None or (
                list(tensor.shape) != leaf.shape and not _tensors.is_distributed(tensor)
            ):
                tensor = _new_tensor(leaf, tensor if like is None else like)
            self._want(leaf, tensor)
            return tensor

        return self._saved.build(node, tensor_for)

    def _fill(self, name: str, target: Any) -> Any:
        """Returns what takes the target's place: itself, if it is restored in place."""
        if isinstance(target, torch.Tensor):
            if (leaf := self._saved.leaves.get(name)) is None:
                self._lacks(name)
            else:
                self._want(leaf, target)
        elif isinstance(target, torch.nn.Module):
            self._fill_module(name, _objects.unwrapped(target))
        elif _objects.is_stateful(target) or not _paths.has_tensors(target):
            if (node := self._saved.find(name)) is None:
                self._lacks(name)
            elif _objects.is_stateful(target):
                self._fill_stateful(name, target, node)
            else:
                return self._fill_plain(name, target, self._build(node, {}))
        elif isinstance(target, torch.Generator):
            if name not in self._saved.leaves:
                self._lacks(name)
            self._generators[name] = target
        elif _paths.children(target) is None and name in self._saved.leaves:
            return self._build(self._saved.leaves[name], {})
        else:
            return self._fill_container(f"{name}.", target)
        return target

    def _fill_plain(self, name: str, target: Any, saved: Any) -> Any:
        if isinstance(target, MutableMapping) and isinstance(saved, Mapping):
            names = set(map(str, saved))
            for key in target:
                if str(key) not in names and _paths.children(target) is not None:
                    self._lacks(f"{name}.{key}")
            # DCP makes strings of all keys.
            own = {str(key): key for key in target}
            items = {k if k in target else own.get(k, k): value for k, value in saved.items()}
            for key, value in items.items():
                self._actions.append(partial(target.__setitem__, key, value))
        elif isinstance(target, list) and isinstance(saved, list):
            self._actions.append(partial(target.__setitem__, slice(None), saved))
        else:
            return saved
        return target

    def _fill_container(self, prefix: str, target: Any) -> Any:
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
            if isinstance(value, torch.Tensor) and not key.endswith("_extra_state"):
                if names[key] in self._saved.leaves or id(value) not in found:
                    self._fill(names[key], value)
            elif (node := self._saved.find(names[key])) is None:
                self._lacks(names[key])
            else:
                state[key] = self._build(node, {})
        # Copying a tensor onto itself costs nothing, and hooks and extra state get their turn.
        self._actions.append(partial(module.load_state_dict, state, strict=False))

    def _fill_stateful(self, name: str, target: Any, node: Leaf | Branch) -> None:
        current = target.state_dict()
        numbers = _objects.parameter_numbers(target, current)
        if numbers is not None:
            self._fill_optimizer(name, target, current, numbers, node)
            return
        present = dict(_tensors_in(name, current))
        for missing in present.keys() - self._saved.leaves.keys():
            self._lacks(missing)
        self._actions.append(partial(target.load_state_dict, self._build(node, present)))

    def _saved_keys(
        self, name: str, optimizer: Any, groups: list[Any], moments: Mapping[str, Any]
    ) -> list[str]:
        """For each of the optimizer's parameters, its key in the saved state."""
        keys = [key for group in groups for key in group["params"]]
        names = _objects.parameter_names(optimizer, self._state)
        if names is not None and all(isinstance(key, str) for key in keys):
            if moments and set(names).isdisjoint([*keys, *moments]):
                raise self._mismatch(f"{name!r} was saved for other parameters, such as {keys[:1]}")
            return names
        sizes = [[len(group["params"]) for group in g] for g in (groups, optimizer.param_groups)]
        if sizes[0] != sizes[1]:
            raise self._mismatch(
                f"{name!r} was saved with groups of {sizes[0]} parameters, and now has {sizes[1]}",
                "save and restore the model with it, so that parameters are matched by name",
            )
        return list(map(str, keys))

    def _fill_optimizer(
        self, name: str, optimizer: Any, current: Any, numbers: list[Any], node: Leaf | Branch
    ) -> None:
        if not isinstance(node, Branch) or "param_groups" not in node:
            raise self._mismatch(f"{name!r} was not saved from an optimizer")
        place = f"{name}.param_groups"
        groups = self._build(
            node["param_groups"], dict(_tensors_in(place, current["param_groups"]))
        )
        if len(groups) != len(optimizer.param_groups):
            raise self._mismatch(
                f"{name!r} was saved with {len(groups)} parameter groups, and now has"
                f" {len(optimizer.param_groups)}"
            )
        saved = self._saved.find(f"{name}.state")
        moments = {str(k): v for k, v in saved.items()} if isinstance(saved, Branch) else {}
        keys = self._saved_keys(name, optimizer, groups, moments)
        parameters = [p for group in optimizer.param_groups for p in group["params"]]
        state = {}
        for number, key, parameter in zip(numbers, keys, parameters, strict=True):
            if key in moments:
                present = dict(_tensors_in(f"{name}.state.{key}", current["state"].get(number)))
                state[number] = self._build(moments[key], present, like=parameter)
                if type(optimizer).__module__.startswith("torch.optim."):  # Others may compress.
                    self._check_moments(f"{name}.state.{key}", state[number], parameter)
        for group, now in zip(groups, current["param_groups"], strict=True):
            group.update({key: now[key] for key in ("params", "param_names") if key in now})

        def load() -> None:
            optimizer.load_state_dict({"state": state, "param_groups": groups})
            # PyTorch casts every moment to its parameter's type, which would round a master copy.
            for number, parameter in zip(numbers, parameters, strict=True):
                for key, saved in state.get(number, {}).items():
                    loaded = optimizer.state[parameter].get(key)
                    if all(map(torch.is_tensor, (saved, loaded))) and saved.dtype != loaded.dtype:
                        keeps = key != "step" and not (self._cast and saved.is_floating_point())
                        optimizer.state[parameter][key] = (
                            saved.to(loaded.device) if keeps else loaded
                        )

        self._actions.append(load)

    def _check_moments(self, name: str, moments: Any, parameter: torch.Tensor) -> None:
        for key in "exp_avg", "momentum_buffer", "square_avg":
            moment = moments.get(key)
            if torch.is_tensor(moment) and moment.numel() != parameter.numel():
                raise self._mismatch(
                    f"tensor '{name}.{key}' was saved as {list(moment.shape)}, and its parameter is"
                    f" {list(parameter.shape)}"
                )


def _new_tensor(leaf: Leaf, like: Any) -> torch.Tensor:
    """Sharded as `like` is, if it has that shape. An optimizer's step count stays on the host."""
    if like is None or (not leaf.shape and (like.dim() > 0 or leaf.name.endswith(".step"))):
        return torch.empty(leaf.shape, dtype=leaf.dtype, device="cpu")
    if list(like.shape) == leaf.shape:
        return torch.empty_like(like, dtype=leaf.dtype, requires_grad=False)
    return like.new_empty(leaf.shape, dtype=leaf.dtype)  # type: ignore[no-any-return]
