"""Whether Headrace grows, or stalls at intervals, in a long run over the bad network.

The trainer and the faults are those of bad_network.py, with three total outages of 1, 3 and 8 s
in the middle half. The trainer's process is sampled from outside about once a second.

The test for a period leaves out the outages and the 15 s after each. It adds up each second's
waits of over 2 ms, finds that series' highest autocorrelation at lags from 5 s to a quarter of the
run, and compares it with the same for 999 shuffles of the seconds. A small p means a period.
"""

import os
import threading
import time
from contextlib import suppress
from pathlib import Path

import numpy as np

from bench.remote.bad_network import FAULTS, disk_bytes, is_same, local_digests, train
from bench.remote.contenders import ours
from bench.remote.server import serve
from bench.workspace import Workspace, print_table
from tests.servers.proxy import Proxy

# Seconds, by the share of the run at which they start. The gaps differ, so as to make no period.
_OUTAGES = {0.30: 1, 0.43: 3, 0.64: 8}
_RECOVERY_SECONDS = 15
_NOTICEABLE_SECONDS = 0.002
_SHORTEST_PERIOD_SECONDS = 5
_SHUFFLES = 999
_SAMPLED = "Resident MiB", "Descriptors", "Threads", "Cache on disk, MiB"


class _Sampler:
    def __init__(self) -> None:
        self.rows: list[tuple[float, ...]] = []
        self._disk_bytes = 0

    def __call__(self, process: int, folder: Path) -> None:
        if len(self.rows) % 7 == 0:
            self._disk_bytes = disk_bytes(folder)
        with suppress(FileNotFoundError, ProcessLookupError):
            about = Path(f"/proc/{process}")
            resident = int((about / "statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
            counts = (len(list((about / name).iterdir())) for name in ("fd", "task"))
            self.rows.append(
                (time.monotonic(), resident / 2**20, *counts, self._disk_bytes / 2**20)
            )


def _cause_outages(proxy: Proxy, outages: list[tuple[float, float]], stop: threading.Event) -> None:
    for start, end in outages:
        for moment, is_out in (start, True), (end, False):
            if stop.wait(moment - time.monotonic()):
                return
            proxy.set(outage=is_out)


def _strongest_period(series: np.ndarray) -> tuple[int, float]:
    spectrum = np.fft.rfft(series - series.mean(), 2 * len(series))
    covariances = np.fft.irfft(np.abs(spectrum) ** 2)
    lag = _SHORTEST_PERIOD_SECONDS
    lag += int(covariances[lag : len(series) // 4].argmax())
    return lag, covariances[lag] / covariances[0]


def periodicity(asked: np.ndarray, waits: np.ndarray) -> str:
    series = np.bincount((asked - asked[0]).astype(int), waits * (waits > _NOTICEABLE_SECONDS))
    if len(series) // 4 <= _SHORTEST_PERIOD_SECONDS:
        return "too short a run to tell"
    if np.count_nonzero(series) < 3:
        return "none: under three seconds had a stall"
    lag, strength = _strongest_period(series)
    shuffle = np.random.default_rng(0).permutation
    as_strong = sum(_strongest_period(shuffle(series))[1] >= strength for _ in range(_SHUFFLES))
    p = (1 + as_strong) / (1 + _SHUFFLES)
    verdict = "**found**" if p < 0.01 else "none"
    return f"{verdict}: autocorrelation {strength:.2f} at {lag} s, p = {p:.3f}"


def _print_quarters(samples: np.ndarray, asked: np.ndarray, waits: np.ndarray) -> None:
    quarter = (asked[-1] - asked[0]) / 4
    columns = []
    for start in asked[0], asked[-1] - quarter:
        within = samples[(samples[:, 0] >= start) & (samples[:, 0] < start + quarter), 1:]
        stalled = waits[(asked >= start) & (asked < start + quarter)].sum() / quarter
        figures = [f"{np.median(values):,.0f}, at most {values.max():,.0f}" for values in within.T]
        columns.append([*figures, f"{stalled:.2%}"])
    rows = zip([*_SAMPLED, "In `next()`"], *columns, strict=True)
    print_table(["Medians", "First quarter", "Last quarter"], map(list, rows))


def run(workspace: Workspace) -> None:
    seconds = 60 * workspace.soak_minutes
    sampler, stop = _Sampler(), threading.Event()
    with serve(workspace) as server:
        contender = ours(server, server.dataset().place)
        with server.proxy(log=False, **FAULTS) as proxy:
            starts = {time.monotonic() + at * seconds: length for at, length in _OUTAGES.items()}
            outages = [(start, start + length) for start, length in starts.items()]
            threading.Thread(target=_cause_outages, args=(proxy, outages, stop)).start()
            try:
                result = train(server, proxy, contender, seconds, sampler)
            finally:
                stop.set()
            requests = proxy.counters().requests
        same = is_same(result, local_digests(server, seconds))

    asked, waits = np.array(result["asked"]), np.array(result["waits"])
    _print_quarters(np.array(sampler.rows), asked, waits)
    near = [(asked + waits >= start) & (asked < end + _RECOVERY_SECONDS) for start, end in outages]
    calm_waits = np.where(np.any(near, axis=0), 0, waits)
    rows = [
        ["No batch ready", f"{result['starved'] / result['elapsed']:.2%}"],
        ["In `next()`", f"{result['stalled']:.2%}"],
        [
            "In waits of over 2 ms, outages apart",
            f"{calm_waits[calm_waits > _NOTICEABLE_SECONDS].sum() / result['elapsed']:.2%}",
        ],
        ["In `next()`, outages apart", f"{calm_waits.sum() / result['elapsed']:.2%}"],
        ["Longest stall, outages apart", f"{calm_waits.max():.3f} s"],
        *(
            [f"Longest stall in the outage of {length} s", f"{waits[steps].max(initial=0):.3f} s"]
            for length, steps in zip(_OUTAGES.values(), near, strict=True)
        ),
        ["Periodic stall", periodicity(asked, calm_waits)],
        ["Batches equal a local run's", "yes" if same else "**no**"],
    ]
    print_table([f"{result['elapsed'] / 60:.1f} minutes, {requests:,} requests", ""], rows)
    if not same:
        raise SystemExit("Headrace's batches differ from a local run's")
