"""How well the loader packs, mixes and shuffles, as read from its batches."""

import itertools
from collections.abc import Iterable, Iterator

import numpy as np

import headrace
from bench.workspace import (
    HUGE_DOCUMENTS,
    SEQ_LEN,
    WEB_DOCUMENTS,
    Workspace,
    print_table,
    recipe_of,
)

_TOPICS = 100
_SPREAD_ROWS = 256
_SPREAD_BATCHES = 150


def _packing(workspace: Workspace) -> None:
    lengths = workspace.lengths(WEB_DOCUMENTS)
    rows = []
    for packing in "best_fit", "whole", "concat":
        recipe = recipe_of(workspace.pair(WEB_DOCUMENTS), 8, packing=packing, epochs=1)
        loader = headrace.Loader(recipe)
        pieces = np.bincount([segment.document for batch in loader for segment in batch.segments])
        cut = np.mean(pieces[lengths <= SEQ_LEN] > 1)
        rows.append([f"`{packing}`", f"{loader.stats()['fill']:.2%}", f"{cut:.2%}"])
    print_table(["Packing", "Rows full", "Documents cut, of those that fit"], rows)


def _drift(workspace: Workspace, sources: int, batch: int, edits: int) -> list[str]:
    """Rows are short, since the mixture does not depend on their length."""
    steps, pair = 3300, workspace.pair(WEB_DOCUMENTS)
    names = [f"s{number:04}" for number in range(sources)]
    generator = np.random.default_rng(sources)
    exact, drawn, random = np.zeros((3, sources))
    worst = worst_random = 0.0
    state = None
    for _ in range(edits + 1):
        weights = generator.lognormal(0, 1.5, sources)
        shares = weights / weights.sum()
        entries = {
            name: {"path": pair, "weight": w} for name, w in zip(names, weights, strict=True)
        }
        keys = {"seq_len": 16, "global_batch": batch, "block_tokens": 1024, "window_blocks": 1}
        loader = headrace.Loader({**keys, "sources": entries})
        if state is not None:
            loader.load_state_dict(state)
        for step in itertools.islice(loader, steps // (edits + 1)):
            numbers = [int(segment.source[1:]) for segment in step.segments if segment.start == 0]
            drawn += np.bincount(numbers, minlength=sources)
            random += generator.multinomial(batch, shares)
            exact += batch * shares
            worst = max(worst, np.abs(drawn - exact).max())
            worst_random = max(worst_random, np.abs(random - exact).max())
        state = loader.state_dict()
    return [f"{sources:,}", f"{batch:,}", str(edits), f"{worst:.1f}", f"{worst_random:,.0f}"]


def _mixture(workspace: Workspace) -> None:
    cases = (2, 8, 0), (10, 2584, 0), (100, 512, 32), (1000, 64, 32)
    header = ["Sources", "Batch", "Edits", "Worst error, rows", "Random draws"]
    print_table(header, (_drift(workspace, *case) for case in cases))


def _distances(batches: Iterable[tuple[np.ndarray, np.ndarray]], topics: np.ndarray) -> str:
    """Of each batch's tokens by topic from the corpus's, whose topics are equal."""
    distances = []
    for documents, lengths in itertools.islice(batches, _SPREAD_BATCHES):
        shares = np.bincount(topics[documents], lengths, _TOPICS) / lengths.sum()
        distances.append(np.abs(shares - 1 / _TOPICS).sum() / 2)
    return f"{np.mean(distances):.3f}, worst {max(distances):.3f}"


def _loaded(loader: headrace.Loader, steps: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    while True:
        segments = [s for batch in itertools.islice(loader, steps) for s in batch.segments]
        yield np.array([s.document for s in segments]), np.array([s.length for s in segments])


def _in_order(order: np.ndarray, lengths: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    ends = np.cumsum(lengths[order])
    edges = np.searchsorted(ends, np.arange(0, ends[-1], _SPREAD_ROWS * SEQ_LEN))
    return ((order[a:b], lengths[order[a:b]]) for a, b in itertools.pairwise(edges))


def _shuffle(workspace: Workspace) -> None:
    rows = []
    for documents in WEB_DOCUMENTS // 20, WEB_DOCUMENTS, HUGE_DOCUMENTS:
        lengths, pair = workspace.lengths(documents), workspace.pair(documents)
        topics = (np.cumsum(lengths) - lengths) * _TOPICS // lengths.sum()
        orders = (
            _loaded(headrace.Loader(recipe_of(pair, _SPREAD_ROWS)), 1),
            _in_order(np.random.default_rng(0).permutation(documents), lengths),
            _loaded(headrace.Loader(recipe_of(pair, 8)), _SPREAD_ROWS // 8),
            _in_order(np.arange(documents), lengths),
        )
        rows.append([f"{lengths.sum() / 1e6:,.0f} M", *(_distances(o, topics) for o in orders)])
    header = ["Tokens", "Headrace, 256 rows", "Full shuffle", "32 steps of 8 rows", "No shuffle"]
    print_table(header, rows)


def run(workspace: Workspace) -> None:
    _packing(workspace)
    _mixture(workspace)
    _shuffle(workspace)
