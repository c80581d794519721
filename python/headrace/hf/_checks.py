"""Refuses the models and loaders with which training would run, and be wrong."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from headrace import _layout
from headrace.errors import UsageError
from headrace.hf._inputs import Inputs, with_boundaries
from headrace.torch._loader import Loader

_PROBE_TOKENS = 8
# Of the logits' norm. Rounding differs between two runs if experts get other numbers of tokens.
_TOLERANCE = 1e-4
_HALF_PRECISION_TOLERANCE = 3e-2


def wants_flat(model: torch.nn.Module) -> bool:
    """Flash attention takes boundaries. The others would make a mask of all the rows squared."""
    configs = (getattr(module, "config", None) for module in model.modules())
    names = (getattr(config, "_attn_implementation", None) for config in configs)
    return "flash" in next(filter(None, names), "")


def check_model(model: torch.nn.Module, *, flatten: bool | None = None, loss: bool = True) -> None:
    """Raise `UsageError` if the model lets packed documents see each other.

    It runs the model on 16 tokens, a few times. Call it on all ranks.

    Args:
        flatten: Whether it will get flattened batches. By default, if it uses flash attention.
        loss: Also check that it divides its loss by `num_items_in_batch`.
    """
    flat = wants_flat(model) if flatten is None else flatten
    device = next(model.parameters()).device
    name = type(getattr(model, "module", model)).__name__
    with _evaluating(model) as dtypes:
        logits, other = (
            model(**_probe(first, flat, device))["logits"][:, _PROBE_TOKENS:].float()
            for first in (3, 3 + _PROBE_TOKENS)
        )
        is_half = not dtypes.isdisjoint({torch.float16, torch.bfloat16})
        tolerance = _HALF_PRECISION_TOLERANCE if is_half else _TOLERANCE
        if (logits - other).norm() > tolerance * logits.norm():
            raise UsageError(
                f"{name} lets a packed document see the one before it",
                "try flash attention or flatten=True; with one document in each row, or to train"
                " across documents, pass check_model=False",
            )
        if not loss:
            return
        inputs = _probe(3, flat, device)
        whole, share = (
            model(**inputs, labels=inputs["input_ids"], num_items_in_batch=count)["loss"]
            for count in torch.tensor([1, 1000], device=device)
        )
        if share > whole / 2:
            raise UsageError(
                f"{name} does not divide its loss by num_items_in_batch, so labels in small"
                " micro-batches would weigh more",
                "compute the loss yourself: give Trainer a compute_loss_func, or Feed"
                " check_model=False",
            )


def _probe(first_id: int, flat: bool, device: torch.device) -> Inputs:
    """Two documents, of which `first_id` changes only the first."""
    positions = torch.arange(_PROBE_TOKENS, device=device)
    row = {
        "input_ids": torch.cat([positions + first_id, positions + 5])[None],
        "position_ids": positions.repeat(1, 2),
        "use_cache": False,
    }
    return with_boundaries(row, np.full(2, _PROBE_TOKENS), True) if flat else row


@contextmanager
def _evaluating(model: torch.nn.Module) -> Iterator[set[torch.dtype]]:
    """Yields the dtypes that its layers compute in, which autocast may hide from the result."""
    dtypes: set[torch.dtype] = set()

    def note(layer: torch.nn.Module, inputs: Any, output: Any) -> None:
        if isinstance(output, torch.Tensor):
            dtypes.add(output.dtype)

    modes = {module: module.training for module in model.modules()}
    hooks = [m.register_forward_hook(note) for m in modes if isinstance(m, torch.nn.Linear)]
    model.eval()
    try:
        with torch.no_grad():
            yield dtypes
    finally:
        for hook in hooks:
            hook.remove()
        for module, was_training in modes.items():
            module.training = was_training


def check_loader(loader: object, accelerator: Any, tensor_parallel: int) -> None:
    """That the processes' loaders divide one run between them. Call it on all ranks."""
    from accelerate.utils import gather_object

    if not isinstance(loader, Loader):
        raise UsageError(f"the data must be a headrace.torch.Loader, not a {type(loader).__name__}")
    config = getattr(accelerator, "parallelism_config", None)
    if max(loader.context_size, getattr(config, "cp_size", 1), getattr(config, "sp_size", 1)) > 1:
        raise UsageError(
            "headrace.hf takes whole rows, so it cannot run under context or sequence parallelism",
            "in a loop of your own, use the loader's slices and headrace.torch.block_mask",
        )
    if loader.labels != "unshifted":
        raise _layout.wrong_labels("unshifted", "a Hugging Face model")
    size = accelerator.num_processes // tensor_parallel
    own = loader.rank, loader.world_size, (loader.method()["digest"], loader.step)
    everyone = gather_object([own])
    for process, (rank, world_size, run) in enumerate(everyone):
        if (rank, world_size) != (process // tensor_parallel, size):
            raise UsageError(
                f"process {process} is data-parallel rank {process // tensor_parallel} of {size},"
                f" but its loader is rank {rank} of {world_size}",
                "open the loader after making the Accelerator or the TrainingArguments;"
                " under tensor parallelism, pass rank and world_size",
            )
        if run != everyone[0][2]:
            raise UsageError(
                f"the loaders of processes 0 and {process} differ in their recipe or their step",
                "give every process the same recipe, seed included",
            )
