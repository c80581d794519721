"""This process's global random generators."""

import random
from collections.abc import Iterable
from typing import Any

import numpy as np
import torch


def device_of(tensors: Iterable[Any]) -> torch.device | None:
    """The GPU that a state is on, which need not be the current one."""
    if not torch.cuda.is_initialized():
        return None
    return next((tensor.device for tensor in tensors if tensor.is_cuda), None)


def capture(device: torch.device | None) -> dict[str, Any]:
    version, words, spare = random.getstate()
    state = {
        "python": (version, np.array(words, np.uint32), spare),
        "numpy": np.random.get_state(legacy=False),
        "torch": torch.get_rng_state(),
    }
    # Only this rank's device: asking for the others would open a context on each.
    if torch.cuda.is_initialized():
        state["cuda"] = torch.cuda.get_rng_state(device or torch.cuda.current_device())
    return state


def restore(state: dict[str, Any], device: torch.device | None) -> None:
    version, words, spare = state["python"]
    random.setstate((version, tuple(words.tolist()), spare))
    np.random.set_state(state["numpy"])
    torch.set_rng_state(state["torch"])
    # A child that was forked after CUDA started cannot use it, though it seems available.
    if "cuda" in state and torch.cuda.is_available() and not torch.cuda._is_in_bad_fork():
        torch.cuda.set_rng_state(state["cuda"], device or torch.cuda.current_device())
