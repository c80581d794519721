"""The hit rates of the eviction policies, beside the best that hindsight allows.

Two jobs with different seeds, each a process, share one cache folder that holds a third of the
data. Each reads three epochs of a large source and, at a quarter of its rows, eight of a source an
eighth the size. They are held in lockstep, at no more than 75 M tokens/s each.

A run with no disk cache gives the trace: the .bin ranges that the jobs ask for. A hit rate is one
less the .bin bytes fetched over those. The optimum is Belady's, on the trace's 16 KiB pages, with
the whole capacity for them. A read that was sent twice at once counts once. It draws
docs/eviction.png.
"""

import multiprocessing
import os
import time
from multiprocessing.synchronize import Barrier
from pathlib import Path
from typing import Any

import numpy as np

import headrace
from bench.remote import belady
from bench.remote.server import Server, serve
from bench.workspace import ROOT, SEQ_LEN, Workspace, print_table
from tests.servers.proxy import Request

_POLICIES: dict[str, dict[str, str]] = {"planned": {}, "lru": {}, "ttl": {"cache_ttl": "30s"}}
_WEIGHTS = {"web": 0.75, "code": 0.25}
_EPOCHS = 3
_ROWS = 16
_TOKENS_PER_SECOND = 75e6
_STEPS_BETWEEN_MEETINGS = 16
_PAGE_BYTES = 16 << 10
_PLOTTED_POINTS = 100


def _job(
    environment: dict[str, str],
    recipe: dict[str, Any],
    options: dict[str, Any],
    barrier: Barrier,
    output: Path,
) -> None:
    os.environ.clear()
    os.environ.update(environment)
    period = _STEPS_BETWEEN_MEETINGS * _ROWS * SEQ_LEN / _TOKENS_PER_SECOND
    try:
        barrier.wait()
        meetings = [time.monotonic()]
        with headrace.Loader(recipe, 0, 1, **options) as loader:
            for batch in loader:
                if batch.step % _STEPS_BETWEEN_MEETINGS == 0:
                    time.sleep(max(0, meetings[-1] + period - time.monotonic()))
                    barrier.wait()
                    meetings.append(time.monotonic())
    except BaseException:
        barrier.abort()
        raise
    np.save(output, meetings)


def _reads(server: Server, **options: Any) -> tuple[list[Request], np.ndarray]:
    """Both jobs' reads of tokens, and the share of the run that was done when each was sent."""
    steps = round(_EPOCHS * server.dataset().token_bytes / (2 * _ROWS * SEQ_LEN * _WEIGHTS["web"]))
    sources = {
        name: {"path": server.dataset(name).place, "weight": w} for name, w in _WEIGHTS.items()
    }
    recipe = {"seq_len": SEQ_LEN, "global_batch": _ROWS, "steps": steps, "sources": sources}
    context = multiprocessing.get_context("spawn")
    barrier = context.Barrier(2, timeout=120)
    with server.scratch() as folder, server.proxy() as proxy:
        options = {**server.workspace.loader_options, "cache_dir": folder / "cache", **options}
        environment = server.environment(proxy)
        jobs = [
            context.Process(
                target=_job,
                args=(environment, recipe | {"seed": n}, options, barrier, folder / f"{n}.npy"),
                daemon=True,
            )
            for n in (1, 2)
        ]
        for job in jobs:
            job.start()
        for job in jobs:
            job.join()
        if any(job.exitcode for job in jobs):
            raise SystemExit("a job failed")
        reads, meetings = _without_hedges(proxy.requests()), np.load(folder / "1.npy")
    return reads, np.interp(
        [read.time for read in reads], meetings, np.linspace(0, 1, len(meetings))
    )


def _without_hedges(requests: list[Request]) -> list[Request]:
    reads: list[Request] = []
    latest: dict[tuple[str, str], int] = {}
    for read in requests:
        if read.method != "GET" or not read.path.endswith(".bin"):
            continue
        at = latest.get((read.path, read.range))
        if at is not None and read.time < reads[at].time + reads[at].seconds:
            reads[at] = reads[at]._replace(bytes=max(read.bytes, reads[at].bytes))
        else:
            latest[read.path, read.range] = len(reads)
            reads.append(read)
    return reads


def _cumulative(progress: np.ndarray, sizes: Any) -> np.ndarray:
    return np.cumsum(np.histogram(progress, _PLOTTED_POINTS, (0, 1), weights=sizes)[0])


def _optimum(trace: list[Request], progress: np.ndarray, capacity: int) -> np.ndarray:
    spans = [
        range(read.offset // _PAGE_BYTES, -(-(read.offset + read.bytes) // _PAGE_BYTES))
        for read in trace
    ]
    pages = [(read.path, page) for read, span in zip(trace, spans, strict=True) for page in span]
    missed = np.array(belady.misses(pages, capacity // _PAGE_BYTES))
    return _cumulative(np.repeat(progress, list(map(len, spans))), missed * _PAGE_BYTES)


def _plot(hit_rates: dict[str, np.ndarray], file: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6.4, 3.2), layout="constrained")
    axes = figure.subplots()
    epochs = np.linspace(0, _EPOCHS, _PLOTTED_POINTS + 1)[1:]
    styles = ("black", "--"), ("tab:blue", "-"), ("tab:orange", "-"), ("tab:green", ":")
    for (name, rates), (color, line) in zip(hit_rates.items(), styles, strict=True):
        label = f"{name}, {rates[-1]:.1%}"
        axes.plot(epochs, 100 * rates, color=color, linestyle=line, label=label)
    axes.set(xlabel="Epochs of the large source", ylabel="Hit rate so far, %")
    axes.set(xlim=(0, _EPOCHS), ylim=(0, None))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis="y", alpha=0.3)
    axes.legend(loc="lower right", frameon=False, ncols=2)
    figure.savefig(file, dpi=100)


def run(workspace: Workspace) -> None:
    with serve(workspace) as server:
        capacity = sum(server.dataset(name).token_bytes for name in _WEIGHTS) // 3
        trace, progress = _reads(server, cache_size=0)
        asked = _cumulative(progress, [read.bytes for read in trace])
        runs: dict[str, list[np.ndarray]] = {"optimum": [_optimum(trace, progress, capacity)]}
        for _ in range(workspace.asked_repeats or 1):
            for name, options in _POLICIES.items():
                reads, progress = _reads(
                    server, cache_size=capacity, cache_eviction=name, **options
                )
                runs.setdefault(name, []).append(_cumulative(progress, [r.bytes for r in reads]))
    fetched = {name: np.median(curves, axis=0) for name, curves in runs.items()}
    hit_rates = {name: 1 - curve / np.maximum(asked, 1) for name, curve in fetched.items()}
    print_table(
        [
            f"{asked[-1] / 1e9:.1f} GB asked for",
            "GB fetched",
            "Hit rate",
            "Points under the optimum",
        ],
        (
            [
                name if name == "optimum" else f"`{name}`",
                f"{fetched[name][-1] / 1e9:.2f}",
                f"{rates[-1]:.1%}",
                f"{100 * (hit_rates['optimum'][-1] - rates[-1]):.1f}",
            ]
            for name, rates in hit_rates.items()
        ),
    )
    # A trial at another size is not for the docs.
    _plot(hit_rates, (ROOT / "docs" if workspace.scale == 1 else workspace.folder) / "eviction.png")
