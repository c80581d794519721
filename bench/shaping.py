"""What buckets, long rows, `balance` and monitoring cost and give."""

import itertools
import tempfile
import threading
import time
import urllib.request
from collections.abc import Callable
from statistics import median

import numpy as np

import headrace
from bench.throughput import rate_of
from bench.workspace import SEQ_LEN, WEB_DOCUMENTS, Workspace, print_table, recipe_of

_LONG = 131_072
_SCRAPE_SECONDS = 1


def _in_turns(workspace: Workspace, contenders: dict[str, Callable[[], float]]) -> list[list[str]]:
    """Each ratio is the median of those within a round, so that a slow minute cancels out."""
    rounds = [[measure() for measure in contenders.values()] for _ in range(workspace.repeats)]
    return [
        [
            name,
            f"{median(rates[i] for rates in rounds) / 1e6:,.0f}",
            f"{median(rates[i] / rates[0] for rates in rounds):.3f}",
        ]
        for i, name in enumerate(contenders)
    ]


def _buckets(workspace: Workspace) -> None:
    rows = []
    variants: dict[str, dict[str, object]] = {
        "8 buckets": {},
        "4 buckets": {"buckets": 4},
        "8 buckets, `one_per_row`": {"one_per_row": True},
        "16 buckets, `one_per_row`": {"one_per_row": True, "buckets": 16},
        "One length, `one_per_row`": {"one_per_row": True, "buckets": 1},
    }
    for name, keys in variants.items():
        recipe = recipe_of(workspace.checksummed(WEB_DOCUMENTS), 8, packing="bucket", epochs=1)
        loader = headrace.Loader(recipe | keys)
        began = time.perf_counter()
        steps = sum(1 for _ in loader)
        seconds = time.perf_counter() - began
        stats = loader.stats()
        budget = (stats["tokens"] + stats["padding"]) / (steps * 8 * SEQ_LEN)
        shares = f"{stats['fill']:.1%}", f"{budget:.0%}"
        rows.append([name, *shares, f"{stats['tokens'] / seconds / 1e6:,.0f}"])
    print_table(["One epoch", "Real tokens", "Of the budget used", "M tokens/s"], rows)


def _long_rows(workspace: Workspace) -> None:
    dataset = workspace.checksummed(WEB_DOCUMENTS)

    def rate(rows: int, seq_len: int, **keys: object) -> Callable[[], float]:
        return lambda: rate_of(headrace.Loader(recipe_of(dataset, rows, seq_len=seq_len, **keys)))

    weighted = {"min_length": SEQ_LEN, "weight": 4}
    contenders = {
        "8 rows of 4,096": rate(8, SEQ_LEN),
        "1 row of 131,072": rate(1, _LONG),
        "32 rows of 4,096": rate(32, SEQ_LEN),
        "8 rows of 131,072": rate(8, _LONG),
        "256 rows of 4,096": rate(256, SEQ_LEN),
        "1 row of 131,072, long documents weighted 4": rate(1, _LONG, long_documents=weighted),
    }
    print_table(["Batch", "M tokens/s", "Ratio"], _in_turns(workspace, contenders))


def _balance(workspace: Workspace) -> None:
    rows = []
    for group in 1, 16, 64:
        recipe = recipe_of(workspace.pair(WEB_DOCUMENTS), 64, seq_len=32_768, balance=group)
        spans = [
            (np.diff(part.cu_seqlens).astype(np.float64) ** 2).sum()
            for batch in itertools.islice(headrace.Loader(recipe), 80)
            for part in batch.micro_batches(64)
        ]
        costs = (np.reshape(spans, (80, ranks, -1)).sum(axis=2) for ranks in (4, 8, 16, 32))
        rows.append([str(group), *(f"{c.max(axis=1).mean() / c.mean():.2f}" for c in costs)])
    print_table(["`balance`", "4 ranks", "8", "16", "32"], rows)


def _monitored_rate(recipe: dict[str, object]) -> float:
    with tempfile.TemporaryDirectory() as folder:
        loader = headrace.Loader(recipe, run_log=folder, metrics=0)
        done = threading.Event()

        def scrape() -> None:
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            while not done.wait(_SCRAPE_SECONDS):
                direct.open(str(loader.metrics_url)).read()

        scraper = threading.Thread(target=scrape)
        scraper.start()
        try:
            return rate_of(loader)
        finally:
            done.set()
            scraper.join()


def monitoring(workspace: Workspace) -> None:
    recipe = recipe_of(workspace.checksummed(WEB_DOCUMENTS), 8)
    contenders: dict[str, Callable[[], float]] = {
        "Counting only": lambda: rate_of(headrace.Loader(recipe)),
        "With a run log, and scraped each second": lambda: _monitored_rate(recipe),
        "Counting only, again": lambda: rate_of(headrace.Loader(recipe)),
    }
    print_table(["Loader", "M tokens/s", "Ratio"], _in_turns(workspace, contenders))


def run(workspace: Workspace) -> None:
    _buckets(workspace)
    _long_rows(workspace)
    _balance(workspace)
