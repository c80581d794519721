"""Replicas and erasure codes: the cost of coding, reads around losses, and reads beside upkeep."""

import itertools
import math
import os
import shutil
import subprocess
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from statistics import median

from bench.volumes.lab import MIB, Lab, open_lab
from bench.workspace import NATIVE, Workspace, output_of, print_table
from tests.servers.nodes import HEADRACE

_PROGRAM = NATIVE / "bench_pools"
_CODES = (4, 2), (6, 3), (12, 4)
_THREADS = 2
_WRITTEN_MIB = 2048
_OBJECT_KIB = 16384
_READ_MIB = 256
_LATENCY_SECONDS = 5


def _figure(*arguments: object) -> float:
    return float(output_of(_PROGRAM, *arguments))


class _Volume:
    def __init__(self, folder: Path, scheme: str, members: int, *flags: object) -> None:
        self.catalog = folder / "catalog.db"
        self.members = [folder / f"d{number}" for number in range(members)]
        self.run("create", "--pool", f"hot={scheme}:{','.join(map(str, self.members))}", *flags)

    def command(self, name: str, *flags: object) -> list[str]:
        return [*map(str, (HEADRACE, "volume", name, "v", "-q", "--catalog", self.catalog, *flags))]

    def run(self, name: str, *flags: object) -> None:
        subprocess.run(self.command(name, *flags), check=True, capture_output=True)

    def seconds(self, mode: str, mebibytes: int) -> float:
        return _figure(mode, self.catalog, "v", mebibytes)

    @contextmanager
    def without(self, numbers: Sequence[int]) -> Iterator[None]:
        for number in numbers:
            self.members[number].rename(self.members[number].with_suffix(".away"))
        yield
        for number in numbers:
            self.members[number].with_suffix(".away").rename(self.members[number])


def _in_memory(lab: Lab) -> None:
    rows = []
    for data, parity in _CODES:
        modes = "isal", "coded", "isal-copy", "coded-copy"
        runs = lab.in_turns(
            {mode: partial(_figure, mode, data, parity, _THREADS) for mode in modes}
        )
        bare, ours, bare_copy, ours_copy = (median(runs[mode]) / 1e9 for mode in modes)
        rows.append(
            [
                f"{data}+{parity}",
                f"{bare:.1f}",
                f"{ours:.1f} ({ours / bare:.0%})",
                f"{bare_copy:.1f}",
                f"{ours_copy:.1f} ({ours_copy / bare_copy:.0%}; {ours_copy / bare:.0%} of alone)",
            ]
        )
    print_table(
        [
            "GB/s of data",
            "ISA-L alone",
            "**Write path**",
            "ISA-L, into memory",
            "**Write path, into memory**",
        ],
        rows,
    )


@contextmanager
def _emptied(lab: Lab) -> Iterator[Path]:
    """Deleting its files would charge the next run: ext4 with no journal passes over each inode
    that was lately freed, whenever it makes a file."""
    folder = lab.new_folder()
    yield folder
    for file in filter(Path.is_file, folder.rglob("*")):
        os.truncate(file, 0)


def _written_rate(lab: Lab, data: int, parity: int) -> float:
    with _emptied(lab) as folder:
        mebibytes = lab.scaled(_WRITTEN_MIB)
        seconds = _Volume(folder, _scheme(data, parity), data + parity).seconds("write", mebibytes)
        return mebibytes * MIB * (1 + parity / data) / seconds


def _disk_rate(lab: Lab, file_kib: int, threads: int, members: int) -> float:
    with _emptied(lab) as folder:
        mebibytes = lab.scaled(_WRITTEN_MIB) * 3 // 2
        return mebibytes * MIB / _figure("disk", folder, mebibytes, file_kib, threads, members)


def _scheme(data: int, parity: int) -> str:
    return f"erasure:{data}+{parity}" if data > 1 else f"replicas:{1 + parity}"


def _on_disk(lab: Lab) -> None:
    codes = (1, 1), *_CODES
    measures: dict[object, Callable[[], float]] = {
        threads: partial(_disk_rate, lab, _OBJECT_KIB, threads, 0) for threads in (2, 8)
    }
    for data, parity in codes:
        shard_kib, members = math.ceil(_OBJECT_KIB / data / 64) * 64, data + parity
        measures[data, "plain"] = partial(_disk_rate, lab, shard_kib, 8 * members, members)
        measures[data, "pool"] = partial(_written_rate, lab, data, parity)
    runs = lab.in_turns(measures)
    large = max(median(runs[2]), median(runs[8]))
    print(f"Plain files of 16 MiB: {large / 1e9:.2f} GB/s\n")
    rows = []
    for data, parity in codes:
        rates, plain = runs[data, "pool"], median(runs[data, "plain"])
        rows.append(
            [
                _scheme(data, parity),
                f"{median(rates) / 1e9:.2f}",
                f"{min(rates) / 1e9:.2f} to {max(rates) / 1e9:.2f}",
                f"{median(rates) / large:.0%}",
                f"{plain / 1e9:.2f}",
                f"{median(rates) / plain:.0%}",
            ]
        )
    print_table(
        ["Pool", "GB/s with parity", "Range", "Of 16 MiB files", "Plain shards", "Of those"], rows
    )


def coding(workspace: Workspace) -> None:
    with open_lab(workspace) as lab:
        _in_memory(lab)
        _on_disk(lab)


def _flip_bits(member: Path) -> None:
    """One in each megabyte of each shard. Doing it again undoes it."""
    for shard in member.glob("*/*/*"):
        content = bytearray(shard.read_bytes())
        for at in range(0, len(content), MIB):
            content[at] ^= 1
        shard.write_bytes(content)


def _losses_row(lab: Lab, scheme: str, members: int, parity: int) -> list[str]:
    with lab.scratch() as folder:
        volume, mebibytes = _Volume(folder, scheme, members), lab.scaled(_READ_MIB)
        volume.seconds("write", mebibytes)
        read = partial(volume.seconds, "read", mebibytes)

        def share(lost: Sequence[int]) -> float:
            healthy = read()
            with volume.without(lost):
                read()  # Into the page cache, as the healthy read's shards are.
                return healthy / read()

        read()
        healthy = median(read() for _ in range(5))
        choices = list(itertools.combinations(range(members), parity))
        tried = choices[:: max(1, len(choices) // 84)]
        shares = {lost: share(lost) for lost in tried}
        worst = min(
            median(share(lost) for _ in range(5))
            for lost in sorted(shares, key=shares.__getitem__)[:3]
        )
        for member in volume.members[:parity]:
            _flip_bits(member)
        flipped = healthy / median(read() for _ in range(5))
        return [
            scheme,
            f"{mebibytes * MIB / healthy / 1e9:.2f}",
            f"{len(tried)} of {len(choices):,}",
            f"{median(shares.values()):.0%}",
            f"{worst:.0%}",
            f"{flipped:.0%}",
        ]


def losses(workspace: Workspace) -> None:
    schemes = [("replicas:3", 3, 2), *((f"erasure:{k}+{m}", k + m, m) for k, m in _CODES)]
    with open_lab(workspace) as lab:
        print_table(
            ["Pool", "Healthy, GB/s", "Choices of losses", "Median", "Worst", "Flipped bits"],
            [_losses_row(lab, *scheme) for scheme in schemes],
        )


def _latencies(volume: _Volume, mebibytes: int, job: str | None) -> list[float]:
    arguments = "latency", volume.catalog, "v", mebibytes, _LATENCY_SECONDS
    if job is None:
        return [*map(float, output_of(_PROGRAM, *arguments).split())]
    with subprocess.Popen(volume.command(job), stderr=subprocess.DEVNULL) as working:
        times = [*map(float, output_of(_PROGRAM, *arguments).split())]
        assert working.poll() is None, f"the {job} ended before the reads did"
        working.kill()
    return times


def _beside(lab: Lab, job: str, source: str) -> list[list[float]]:
    """The latencies with the work waiting, and then with it under way."""
    with _emptied(lab) as folder:
        (folder / "rules.toml").write_text('[[rules]]\npath = "file"\nto = "cold"\n')
        cold = ",".join(f"{folder}/c{number}" for number in range(6))
        tiers = "--pool", f"cold=erasure:4+2:{cold}", "--config", folder / "rules.toml"
        volume = (
            _Volume(folder, "erasure:4+2", 7)
            if job == "repair"
            else _Volume(folder, "replicas:2", 2, *tiers)
        )
        volume.seconds("write", 1024)
        if job == "repair":
            shutil.rmtree(volume.members[0])
        if source == "page cache":
            volume.seconds("read", 1024)
        figures = []
        for beside in None, job:
            if source == "disk":
                lab.forget_pages()
            figures.append(_latencies(volume, 1024, beside))
        return figures


def upkeep(workspace: Workspace) -> None:
    with open_lab(workspace) as lab:
        cases = itertools.product(("repair", "lifecycle"), ("page cache", "disk"))
        runs = lab.in_turns({case: partial(_beside, lab, *case) for case in cases})
    rows = []
    for case, pairs in runs.items():
        figures = [median(pair[busy][at] for pair in pairs) for at in (0, 1) for busy in (0, 1)]
        rows.append(
            [*case, *(f"{1000 * one:.2f}" for one in figures), f"{figures[3] / figures[2]:.2f}"]
        )
    print_table(
        ["Beside", "Read from", "P50 before, ms", "P50", "P99 before", "P99", "Ratio"], rows
    )
