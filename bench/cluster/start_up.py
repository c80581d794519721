"""64 ranks start at once, on 8 nodes."""

import statistics
import subprocess
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass

import numpy as np
from google_crc32c import value as crc32c
from safetensors.numpy import save_file

from bench.cluster.lab import BUCKET, MIB, Lab, noise, open_lab
from bench.simulation.calibration import beside, simulated
from bench.simulation.machine import of_lab
from bench.simulation.scenarios import Hint, Job, Kills, Scenario
from bench.workspace import NATIVE, Workspace, print_table

_RANKS, _NODES = 64, 8
_NODE_RATE = 12.5e6
_TENSORS = 32
_READ_MIB = 1024  # By all ranks together, of a checkpoint.


def _start(
    lab: Lab, arguments: Sequence[Sequence[object]], crcs: Sequence[int], kill_after: float | None
) -> float:
    """The slowest rank's seconds."""
    with ExitStack() as stack:
        ranks = []
        hosts = [lab.host("a", f"trainer{number}") for number in range(_RANKS // 8)]
        for rank in range(_RANKS):
            host = hosts[rank // 8]
            process = subprocess.Popen(
                [
                    *host.prefix,
                    str(NATIVE / "bench_starting_rank"),
                    *map(str, arguments[rank % len(arguments)]),
                ],
                env=lab.environment(host) | {"RANK": str(rank)},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                bufsize=0,
            )
            stack.enter_context(process)
            assert process.stdin
            assert process.stdout
            process.stdout.readline()
            ranks.append((process.stdin, process.stdout))
        start = time.monotonic()
        with lab.killing("a", kill_after):
            for into, _ in ranks:
                into.write(b"\n")
            said = [out.readline() for _, out in ranks]
        seconds = time.monotonic() - start
    if said != [b"%d\n" % crcs[rank % len(crcs)] for rank in range(_RANKS)]:
        raise SystemExit("a rank failed, or read wrong bytes")
    return seconds


@dataclass(frozen=True)
class Subject:
    place: str
    arguments: list[list[object]]  # Ranks take them in turn, and so the checksums.
    crcs: list[int]
    stored_bytes: int
    read_bytes: int
    job: Job  # The same, for the simulation.


def _checkpoint(lab: Lab, parts: int) -> Subject:
    """One that so many ranks divide, the others being their replicas."""
    mebibytes = _READ_MIB * parts // _RANKS
    tensors = {
        f"t{n:02}": np.frombuffer(noise(mebibytes // _TENSORS, n), np.uint8).reshape(1024, -1)
        for n in range(_TENSORS)
    }
    place = f"s3://{BUCKET}/start-up-{parts}"
    with lab.scratch() as folder:
        save_file(tensors, folder / "model.safetensors")
        if not lab.minio.client().list_objects_v2(
            Bucket=BUCKET, Prefix=f"start-up-{parts}/commits"
        )["KeyCount"]:
            lab.run(lab.store, "checkpoint", "import", folder, place)
    path = lab.run(lab.store, "checkpoint", "list", place)[0][-1]["path"]
    crcs = [
        crc32c(b"".join(np.split(t, parts)[part].tobytes() for t in tensors.values()))
        for part in range(parts)
    ]
    size = mebibytes * MIB
    job = Job("restore", _RANKS, 8, file_bytes=size, parts=parts, tensors=_TENSORS)
    arguments: list[list[object]] = [[path, part, parts] for part in range(parts)]
    return Subject(path, arguments, crcs, size, _READ_MIB * MIB, job)


def _scenario(
    job: Job, flags: Sequence[object], warming: Sequence[object] | None, kill_after: float | None
) -> Scenario:
    return Scenario(
        job,
        {"a": _NODES},
        of_lab(_NODE_RATE, _NODE_RATE),
        None if warming is None else Hint(readers=_RANKS if warming else 0),
        Kills(1, kill_after) if kill_after else None,
        copies=3 if flags else 1,
        reads_per_copy=0 if flags else 8,
    )


def run(workspace: Workspace) -> None:
    repeats = workspace.asked_repeats or 3
    with open_lab(workspace, _NODE_RATE) as lab:
        launcher = lab.host("a", "launcher")
        place = lab.put("hot", 2)
        job = Job("files", _RANKS, 8, file_bytes=2 * MIB)
        hot = Subject(place, [[place]], [crc32c(noise(2, "hot"))], 2 * MIB, 2 * MIB * _RANKS, job)
        small, large = _checkpoint(lab, 8), _checkpoint(lab, 64)
        hint = "--readers", _RANKS
        cases: list[
            tuple[str, Subject, tuple[object, ...], tuple[object, ...] | None, float | None]
        ] = [
            (
                "2 MiB file: three fixed copies",
                hot,
                ("--copies", 3, "--reads-per-copy", 0),
                (),
                None,
            ),
            ("2 MiB file: reacting to heat", hot, (), (), None),
            ("2 MiB file: hinted", hot, (), hint, None),
            ("The same, a node killed", hot, (), hint, 0.5),
            ("128 MiB in 8 parts: cold", small, (), None, None),
            ("128 MiB in 8 parts: hinted", small, (), hint, None),
            ("The same, a node killed", small, (), hint, 3),
            ("1 GiB in 64 parts: cold", large, (), None, None),
            ("1 GiB in 64 parts: hinted", large, (), hint, None),
        ]
        rows = []
        for name, subject, flags, warming, kill_after in cases:
            runs = []
            for _ in range(1 if kill_after else repeats):
                with lab.cluster({"a": _NODES}, _NODE_RATE, *flags):
                    before = lab.store.sent_bytes()
                    lead = (
                        0
                        if warming is None
                        else lab.run(launcher, "warm", subject.place, *warming, "--wait")[1]
                    )
                    seconds = _start(lab, subject.arguments, subject.crcs, kill_after)
                    runs.append(
                        (seconds, lead, (lab.store.sent_bytes() - before) / subject.stored_bytes)
                    )
            seconds, lead, origin = (
                statistics.median(column) for column in zip(*runs, strict=True)
            )
            least = subject.read_bytes / (_NODES * _NODE_RATE)
            estimate = simulated(_scenario(subject.job, flags, warming, kill_after), "seconds")
            figures = f"{seconds:.2f}", f"{seconds / least:.2f}", f"{lead:.1f}", f"{origin:.3f}"
            rows.append([name, *figures, beside(seconds, estimate)])
    header = "Slowest rank, s", "Over bytes / capacity", "Lead, s", "Origin read", "Simulated, s"
    print_table(["Start-up", *header], rows)
