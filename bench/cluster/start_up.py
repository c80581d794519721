"""64 ranks start at once, on 8 nodes."""

import statistics
import subprocess
import time
from collections.abc import Sequence
from contextlib import ExitStack

import numpy as np
from google_crc32c import value as crc32c
from safetensors.numpy import save_file

from bench.cluster.lab import BUCKET, MIB, Lab, noise, open_lab
from bench.workspace import NATIVE, Workspace, print_table

_RANKS, _NODES, _PARTS = 64, 8, 8
_NODE_RATE = 12.5e6
_TENSORS, _TENSOR_MIB = 32, 4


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


def _checkpoint(lab: Lab) -> tuple[str, list[int]]:
    """Its folder, and the checksum of each part."""
    tensors = {
        f"t{n:02}": np.frombuffer(noise(_TENSOR_MIB, n), np.uint8).reshape(1024, -1)
        for n in range(_TENSORS)
    }
    host, place = lab.host("a", "launcher"), f"s3://{BUCKET}/start-up"
    with lab.scratch() as folder:
        save_file(tensors, folder / "model.safetensors")
        made, _ = lab.run(host, "checkpoint", "import", folder, place, "--replace")
    parts = [
        b"".join(np.split(t, _PARTS)[part].tobytes() for t in tensors.values())
        for part in range(_PARTS)
    ]
    return made["path"], [crc32c(part) for part in parts]


def run(workspace: Workspace) -> None:
    repeats = workspace.asked_repeats or 3
    with open_lab(workspace, _NODE_RATE) as lab:
        launcher = lab.host("a", "launcher")
        hot = lab.put("hot", 2)
        folder, crcs = _checkpoint(lab)
        small = hot, [[hot]], [crc32c(noise(2, "hot"))], 2 * MIB, 2 * MIB * _RANKS
        size = _TENSORS * _TENSOR_MIB * MIB
        whole = (
            folder,
            [[folder, part, _PARTS] for part in range(_PARTS)],
            crcs,
            size,
            size * _RANKS // _PARTS,
        )
        cases: list[tuple[str, tuple[object, ...], tuple[object, ...] | None, float | None]] = [
            ("Hot file: three fixed copies", ("--copies", 3, "--reads-per-copy", 0), (), None),
            ("Hot file: reacting to heat", (), (), None),
            ("Hot file: hinted", (), ("--readers", _RANKS), None),
            ("Hot file: hinted, a node killed", (), ("--readers", _RANKS), 0.5),
            ("Checkpoint: cold", (), None, None),
            ("Checkpoint: hinted", (), ("--readers", _RANKS // _PARTS), None),
            ("Checkpoint: hinted, a node killed", (), ("--readers", _RANKS // _PARTS), 3),
        ]
        rows = []
        for name, flags, hint, kill_after in cases:
            place, arguments, sums, stored, read = small if name.startswith("Hot") else whole
            runs = []
            for _ in range(1 if kill_after else repeats):
                with lab.cluster({"a": _NODES}, _NODE_RATE, *flags):
                    before = lab.store.sent_bytes()
                    lead = (
                        0 if hint is None else lab.run(launcher, "warm", place, *hint, "--wait")[1]
                    )
                    seconds = _start(lab, arguments, sums, kill_after)
                    runs.append((seconds, lead, (lab.store.sent_bytes() - before) / stored))
            seconds, lead, origin = (
                statistics.median(column) for column in zip(*runs, strict=True)
            )
            least = read / (_NODES * _NODE_RATE)
            rows.append(
                [name, f"{seconds:.2f}", f"{seconds / least:.2f}", f"{lead:.1f}", f"{origin:.3f}"]
            )
    print_table(
        ["Start-up", "Slowest rank, s", "Over bytes / capacity", "Lead, s", "Origin read"], rows
    )
