"""The loaders that are compared, and the running of one in a process of its own."""

import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

from bench.remote.job import Job, Task
from bench.remote.server import Server
from bench.workspace import PEERS_PYTHON, ROOT, SEQ_LEN
from tests.servers.proxy import Proxy

T = TypeVar("T")
Result = dict[str, Any]
# Called about once a second while a loader runs, with its process id and its folder.
Watcher = Callable[[int, Path], None]

_PEER_TITLES = {"mosaic": "Mosaic Streaming", "litdata": "LitData"}
_GRACE_SECONDS = 180


class FailedError(Exception):
    """A loader crashed or hung. The message fits in a table."""


@dataclass(frozen=True)
class Contender:
    title: str
    loader: str
    place: str
    options: dict[str, Any]
    configuration: str

    def job(self, task: Task, rows: int, **details: Any) -> Job:
        return Job(self.loader, self.place, self.options, task, rows, **details)


def ours(server: Server, place: str, title: str = "**Headrace**", **options: Any) -> Contender:
    options = {**server.workspace.loader_options, **options}
    return Contender(title, "headrace", place, options, _describe(options) or "defaults")


def peer(server: Server, name: str, shard_mib: int, **options: Any) -> Contender:
    """`shuffle_shards` and `predownload_shards` are Mosaic's two sizes, in shards and not rows."""
    shard_rows = server.scaled((shard_mib << 20) // (2 * SEQ_LEN))
    sizes = {"shuffle_shards": "shuffle_block_size", "predownload_shards": "predownload"}
    for in_shards, in_rows in sizes.items():
        if in_shards in options:
            options[in_rows] = options.pop(in_shards) * shard_rows
    configuration = f"shards of {shard_mib} MiB, {_describe(options)}"
    place = server.converted(name, shard_mib)
    return Contender(_PEER_TITLES[name], name, place, options, configuration)


def _describe(options: Mapping[str, Any]) -> str:
    return ", ".join(f"`{name}={value}`" for name, value in options.items())


def best_of(candidates: Sequence[Contender], cost: Callable[[Contender], float]) -> list[Contender]:
    """Each peer's cheapest in one trial. It is then timed afresh, since a winner was also lucky."""
    costs = []
    for candidate in candidates:
        try:
            costs.append(outcome := cost(candidate))
            note = f"{outcome:.3g}"
        except FailedError as error:
            costs.append(float("inf"))
            note = str(error)
        print(f"trial: {note}: {candidate.title}, {candidate.configuration}", file=sys.stderr)
    best: dict[str, Contender] = {}
    for _, candidate in sorted(zip(costs, candidates, strict=True), key=lambda pair: pair[0]):
        best.setdefault(candidate.title, candidate)
    return list(best.values())


def in_turns(measures: Iterable[Callable[[int], T]], repeats: int) -> list[list[T] | FailedError]:
    """Call each with every turn's number, so that a slow minute slows them all."""
    measures = list(measures)
    outcomes: list[list[T] | FailedError] = [[] for _ in measures]
    for turn in range(repeats):
        for index, measure in enumerate(measures):
            if isinstance(results := outcomes[index], list):
                try:
                    results.append(measure(turn))
                except FailedError as error:
                    outcomes[index] = error
    return outcomes


def execute(
    server: Server, proxy: Proxy, job: Job, *, seconds: float = 0, watch: Watcher | None = None
) -> Result:
    """`seconds` is how long the job is meant to take. Only a peer's failure is a FailedError."""
    is_ours = job.loader == "headrace"
    server.warm(job.place)
    with server.scratch() as folder, (folder / "log").open("wb") as log:
        (folder / "job.json").write_text(json.dumps(asdict(replace(job, folder=str(folder)))))
        python = sys.executable if is_ours else PEERS_PYTHON
        process = subprocess.Popen(
            ["setpriv", "--pdeathsig=KILL", python, "-m", "bench.remote.client", folder],
            cwd=ROOT,
            env=server.environment(proxy),
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
        timeout = seconds + _GRACE_SECONDS
        try:
            has_ended = _wait(process, folder, timeout, watch)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)  # With its workers.
            process.wait()
        if (result := folder / "result.json").exists():
            return dict(json.loads(result.read_text()))
        output = (folder / "log").read_text(errors="replace").strip()
    print(output[-3000:], file=sys.stderr)
    last_line = output.rpartition("\n")[2].replace("|", "/")[:100]
    problem = f"crashed: `{last_line}`" if has_ended else f"did not end in {timeout:.0f} s"
    raise SystemExit(f"Headrace {problem}") if is_ours else FailedError(problem)


def _wait(
    process: "subprocess.Popen[bytes]", folder: Path, timeout: float, watch: Watcher | None
) -> bool:
    deadline = time.monotonic() + timeout
    while time.monotonic() < deadline:
        with suppress(subprocess.TimeoutExpired):
            process.wait(1)
            return True
        if watch:
            watch(process.pid, folder)
    return False
