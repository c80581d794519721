"""Tokens per second at 8 rows of 4,096, beside the peers and a bare C++ loop."""

import os
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

import headrace
import headrace.torch
from bench.workspace import NATIVE, WEB_DOCUMENTS, Workspace, output_of, print_table, recipe_of

_SECONDS = 3
_PEERS = {
    "litdata": "LitData {}",
    "hf_streaming": "Hugging Face streaming {}",
    "mosaic": "Mosaic Streaming {}",
    "megatron": "Megatron `GPTDataset` {}",
    "grain": "Grain {}",
    "numpy_slices": "NumPy {} slices: ids only, no documents",
}


def rate_of(loader: headrace.Loader | headrace.torch.Loader) -> float:
    """Padding does not count."""
    with loader:
        next(loader)
        before = loader.stats()["tokens"]
        start = time.perf_counter()
        for batch in loader:
            _ = batch["input_ids"], batch["labels"], batch["position_ids"], batch.cu_seqlens
            if (seconds := time.perf_counter() - start) >= _SECONDS:
                break
        return float(loader.stats()["tokens"] - before) / seconds


def _rate_on_one_core(dataset: Path) -> float:
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    try:
        return rate_of(headrace.Loader(recipe_of(dataset, 8)))
    finally:
        os.sched_setaffinity(0, cores)


def run(workspace: Workspace) -> None:
    pair, dataset = workspace.pair(WEB_DOCUMENTS), workspace.checksummed(WEB_DOCUMENTS)
    ours: dict[str, Callable[[], float]] = {
        "**Headrace**": lambda: rate_of(headrace.Loader(recipe_of(dataset, 8))),
        "Bare C++ loop": lambda: float(output_of(NATIVE / "bench_bare_loop", pair, _SECONDS)),
        "Headrace, PyTorch tensors": lambda: rate_of(headrace.torch.Loader(recipe_of(dataset, 8))),
        "Headrace, one rank of 64 (512 rows)": lambda: rate_of(
            headrace.Loader(recipe_of(dataset, 512), rank=17, world_size=64)
        ),
        "Headrace, held to one core": lambda: _rate_on_one_core(dataset),
    }
    rates: dict[str, list[float]] = {name: [] for name in ours}
    for _ in range(workspace.repeats):  # In turns, so that a slow minute slows them all.
        for name, measure in ours.items():
            rates[name].append(measure())
    for peer, title in _PEERS.items():
        result = workspace.peer(peer, WEB_DOCUMENTS, "--seconds", 5, "--repeats", 3)
        rates[title.format(result["version"])] = result["tokens_per_second"]

    headline = median(rates["**Headrace**"])
    print_table(
        ["Loader", "M tokens/s", "Range", "Headrace's ratio"],
        (
            [
                name,
                f"{median(values) / 1e6:,.1f}",
                f"{min(values) / 1e6:,.0f} to {max(values) / 1e6:,.0f}",
                f"{headline / median(values):.2f}",
            ]
            for name, values in rates.items()
        ),
    )
