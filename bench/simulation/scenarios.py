"""What `bench_simulation` is asked, and the running of it."""

import json
import subprocess
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field

from bench.simulation.machine import Machine
from bench.workspace import NATIVE

Figures = dict[str, float]


@dataclass(frozen=True)
class Job:
    """Its `kind` is one of:

    "files": each reader takes all of `files`, as a follower does.
    "restore": the readers divide a checkpoint's `files` into `parts`, and the rest are replicas.
    "first batch": each reader is a host of 8 ranks, in a run of `tokens` in `sources`.
    """

    kind: str
    readers: int
    readers_of_host: int = 1
    zones: tuple[str, ...] = ("a",)  # Hosts take them in turn. The origin is in "a".
    files: int = 1
    file_bytes: int = 0
    parts: int = 1
    tensors: int = 1
    sources: int = 10
    tokens: int = 15 * 10**12


@dataclass(frozen=True)
class Hint:
    zones: tuple[str, ...] = ("a",)
    readers: int = 0
    copies: int = 0
    lead: float | None = None  # From the hint, or a save's commit. None: until it is ready.
    precision: float = 1  # The share of it that the job reads.
    names: int = 0  # In its folder, if that has more than its files.


@dataclass(frozen=True)
class Kills:
    """Of nodes, within `spread` seconds from `after` the job's start, or the hint."""

    count: int
    after: float
    spread: float = 0
    zone: str = "a"
    from_hint: bool = False


@dataclass(frozen=True)
class Save:
    """A rank for each of the job's files writes it first, and then `other_bytes`."""

    other_bytes: int
    commit_seconds: float


@dataclass(frozen=True)
class Scenario:
    job: Job
    nodes: Mapping[str, int]
    machine: Machine = field(default_factory=Machine)
    hint: Hint | None = None
    kills: Kills | None = None
    save: Save | None = None
    release: bool = False  # The readers are followers of a channel.
    copies: int = 1  # These two are the nodes' settings.
    reads_per_copy: int = 8
    seed: int = 0


def ask(questions: Iterable[Mapping[str, object]]) -> list[dict[str, object]]:
    lines = "".join(json.dumps(question) + "\n" for question in questions)
    done = subprocess.run(NATIVE / "bench_simulation", input=lines, capture_output=True, text=True)
    if done.returncode != 0:
        raise SystemExit(f"the simulation failed: {done.stderr}")
    return [json.loads(line) for line in done.stdout.splitlines()]


def simulate(scenario: Scenario) -> Figures:
    (figures,) = ask([asdict(scenario) | {"nodes": {"b": 0, **scenario.nodes}}])
    return {name: value for name, value in figures.items() if isinstance(value, int | float)}
