"""Restores an optimizer, which may never have stepped. A moment is sharded as its parameter."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import torch

from headrace.torch import _objects, _paths
from headrace.torch._matching import Matching
from headrace.torch._saved import Branch

# These have their parameter's size in PyTorch's own optimizers. Others may compress them.
_FULL_MOMENTS = "exp_avg", "momentum_buffer", "square_avg"


def _keys_by_name(
    matching: Matching,
    name: str,
    found: list[tuple[str, str]],
    homes: list[int],
    groups: list[Any],
    moments: Mapping[str, Any],
) -> list[str]:
    """The saved groups are the lowest rank's, so another pipeline stage's names are not in them."""
    saved_homes = {key: number for number, group in enumerate(groups) for key in group["params"]}
    known = saved_homes.keys() | moments.keys()
    keys = _objects.joined(found)
    if known.isdisjoint(keys):  # The module had another key, or DCP saved it.
        keys = [bare for _, bare in found]
        tails = {key.partition(".")[2]: key for key in known}
        if known.isdisjoint(keys) and len(tails) == len(known):
            keys = [tails.get(key, key) for key in keys]
    if moments and known.isdisjoint(keys):
        raise matching.mismatch(f"{name!r} was saved for other parameters, such as {min(known)!r}")
    is_same_stage = saved_homes.keys() <= set(keys)
    for key, home in zip(keys, homes, strict=True):
        if saved_homes.get(key, home) != home:
            matching.refuse_if_strict(
                f"{name!r} had {key!r} in group {saved_homes[key]}, and now has it in group {home}"
            )
        if is_same_stage and key not in known:
            matching.refuse_if_strict(f"{name!r} was saved without the parameter {key!r}")
    return keys


def _saved_keys(
    matching: Matching,
    name: str,
    optimizer: Any,
    state: Any,
    groups: list[Any],
    moments: Mapping[str, Any],
) -> list[str]:
    """For each of the optimizer's parameters, its key in the saved state."""
    keys = [key for group in groups for key in group["params"]]
    sizes = [[len(group["params"]) for group in each] for each in (groups, optimizer.param_groups)]
    found = _objects.parameter_names(optimizer, state)
    if found is not None and all(isinstance(key, str) for key in keys):
        homes = [number for number, size in enumerate(sizes[1]) for _ in range(size)]
        return _keys_by_name(matching, name, found, homes, groups, moments)
    if sizes[0] != sizes[1]:
        raise matching.mismatch(
            f"{name!r} was saved with groups of {sizes[0]} parameters, and now has {sizes[1]}",
            "save and restore the model with it, so that parameters are matched by name",
        )
    return list(map(str, keys))


def _load(
    matching: Matching, optimizer: Any, parameters: Mapping[Any, Any], saved: dict[str, Any]
) -> None:
    optimizer.load_state_dict(saved)
    if matching.has_cast:
        return
    # PyTorch casts every moment to its parameter's type, which would round a master copy.
    for number, moments in saved["state"].items():
        loaded = optimizer.state[parameters[number]]
        for key, moment in moments.items():
            are_tensors = torch.is_tensor(moment) and torch.is_tensor(loaded.get(key))
            if are_tensors and key != "step" and moment.dtype != loaded[key].dtype:
                loaded[key] = moment.to(loaded[key].device)


def plan(
    matching: Matching, name: str, optimizer: Any, current: Any, numbers: list[Any], state: Any
) -> Callable[[], None]:
    """Returns what to do once the tensors are read. `current` is its `state_dict`."""
    node = matching.saved.find(name)
    if not isinstance(node, Branch) or "param_groups" not in node:
        raise matching.mismatch(f"{name!r} was not saved from an optimizer")
    present = dict(_paths.leaves(f"{name}.param_groups", current["param_groups"]))
    groups = matching.build(node["param_groups"], present)
    if len(groups) != len(optimizer.param_groups):
        raise matching.mismatch(
            f"{name!r} was saved with {len(groups)} parameter groups, and now has"
            f" {len(optimizer.param_groups)}"
        )
    saved = matching.saved.find(f"{name}.state")
    moments = {str(key): value for key, value in saved.items()} if isinstance(saved, Branch) else {}
    keys = _saved_keys(matching, name, optimizer, state, groups, moments)
    parameters = dict(
        zip(numbers, (p for g in optimizer.param_groups for p in g["params"]), strict=True)
    )
    is_stock = type(optimizer).__module__.startswith("torch.optim.")
    built = {}
    for number, key in zip(numbers, keys, strict=True):
        if key not in moments:
            continue
        present = dict(_paths.leaves(f"{name}.state.{key}", current["state"].get(number)))
        built[number] = matching.build(moments[key], present, like=parameters[number])
        for moment in map(built[number].get, _FULL_MOMENTS if is_stock else ()):
            if torch.is_tensor(moment) and moment.numel() != parameters[number].numel():
                raise matching.mismatch(
                    f"'{name}.state.{key}' was saved as {list(moment.shape)}, and its parameter is"
                    f" {list(parameters[number].shape)}"
                )
    for group, now in zip(groups, current["param_groups"], strict=True):
        group.update({key: now[key] for key in ("params", "param_names") if key in now})
    return partial(_load, matching, optimizer, parameters, {"state": built, "param_groups": groups})
