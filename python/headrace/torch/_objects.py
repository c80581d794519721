"""The state of modules and optimizers, under names that do not depend on how they are wrapped."""

import json
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import torch

from headrace.errors import UsageError

_WRAPPERS = "_orig_mod.", "_checkpoint_wrapped_module.", "_fsdp_wrapped_module."
_REPLICATORS = torch.nn.parallel.DistributedDataParallel, torch.nn.DataParallel


def is_stateful(value: Any) -> bool:
    return hasattr(value, "state_dict") and hasattr(value, "load_state_dict")


def unwrapped(module: torch.nn.Module) -> torch.nn.Module:
    while True:
        if isinstance(module, _REPLICATORS):
            module = module.module
        elif (compiled := module._modules.get("_orig_mod")) is not None:
            module = compiled
        else:
            return module


def plain_name(name: str) -> str:
    if "_mod" in name:
        for wrapper in _WRAPPERS:
            name = f".{name}".replace(f".{wrapper}", ".")[1:]
    return name


def module_state(module: torch.nn.Module) -> dict[str, Any]:
    """Of an unwrapped module. It has the parameters themselves where it can: tied ones are one."""
    if type(module).state_dict is torch.nn.Module.state_dict:
        with torch.no_grad():
            return module.state_dict(keep_vars=True)
    return module.state_dict()


def buffer_names(module: torch.nn.Module, state: Mapping[str, Any]) -> Collection[str]:
    """The keys of its state at which a plain tensor is a buffer, and not a detached parameter."""
    if any(isinstance(value, torch.nn.Parameter) for value in state.values()) or (
        next(module.parameters(), None) is None
    ):
        return state
    return {plain_name(name) for name, _ in module.named_buffers(remove_duplicate=False)}


def configs(module: Any) -> dict[str, str]:
    """The files that `save_pretrained` would write beside a Hugging Face model's weights."""
    if not hasattr(getattr(module, "config", None), "to_json_string"):
        return {}
    config = json.loads(module.config.to_json_string(use_diff=False))
    classes = (kind.__name__ for kind in type(module).__mro__)
    config["architectures"] = [next(name for name in classes if not name.startswith("FSDP"))]
    if isinstance(dtype := getattr(module, "dtype", None), torch.dtype):
        field = "torch_dtype" if "torch_dtype" in config else "dtype"
        config[field] = str(dtype).removeprefix("torch.")
    files = {"config.json": json.dumps(config, indent=2) + "\n"}
    if hasattr(getattr(module, "generation_config", None), "to_json_string"):
        files["generation_config.json"] = module.generation_config.to_json_string()
    return files


def _modules(name: str, value: Any) -> Iterator[tuple[str, torch.nn.Module]]:
    if isinstance(value, torch.nn.Module):
        yield name, unwrapped(value)
    elif isinstance(value, Mapping | list | tuple):
        for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            if not isinstance(item, torch.Tensor):
                yield from _modules(f"{name}{key}.", item)


def parameter_names(optimizer: torch.optim.Optimizer, state: Any) -> list[tuple[str, str]] | None:
    """Of its parameters in order, each with its module's prefix, if `state` has their modules."""
    known: dict[int, tuple[str, str]] = {}
    for prefix, module in _modules("", state):
        for name, parameter in module.named_parameters():
            known.setdefault(id(parameter), (prefix, plain_name(name)))
    try:
        return [known[id(p)] for group in optimizer.param_groups for p in group["params"]]
    except KeyError:
        return None


def joined(names: list[tuple[str, str]]) -> list[str]:
    """Those of a lone "model" are bare, as DCP's are. Any other prefix may tell ranks apart."""
    is_bare = all(prefix == "model." for prefix, _ in names)
    return [name if is_bare else prefix + name for prefix, name in names]


def parameter_numbers(optimizer: Any, saved: Any) -> list[Any] | None:
    """The keys of its parameters in its own `state_dict`. None if that is not of the usual form."""
    if not isinstance(optimizer, torch.optim.Optimizer) or set(saved) != {"state", "param_groups"}:
        return None
    if any(
        hasattr(parameter, "_is_flat_param") or hasattr(parameter, "_fsdp_flattened")
        for group in optimizer.param_groups
        for parameter in group["params"]
    ):
        raise UsageError(
            "an optimizer of FullyShardedDataParallel has shards that look like whole tensors",
            "use fully_shard, or an object whose state_dict calls get_optimizer_state_dict",
        )
    sizes = [len(group.get("params", ())) for group in saved["param_groups"]]
    if sizes != [len(group["params"]) for group in optimizer.param_groups]:
        return None
    numbers = [number for group in saved["param_groups"] for number in group["params"]]
    return numbers if set(saved["state"]) <= set(numbers) else None


def stateful_state(value: Any, state: Any) -> Any:
    """Its `state_dict`. An optimizer's is by parameters' names, if `state` has their modules."""
    saved = value.state_dict()
    numbers = parameter_numbers(value, saved)
    if numbers is None or (names := parameter_names(value, state)) is None:
        return saved
    name_of = dict(zip(numbers, joined(names), strict=True))
    return {
        "state": {name_of[number]: moments for number, moments in saved["state"].items()},
        "param_groups": [
            group | {"params": [name_of[number] for number in group["params"]]}
            for group in saved["param_groups"]
        ],
    }
