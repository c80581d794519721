"""A model goes to 16 followers in two zones."""

import statistics
import subprocess
import threading
import time
from contextlib import ExitStack
from pathlib import Path

from bench.cluster.lab import BUCKET, MIB, Lab, noise, open_lab
from bench.simulation.calibration import beside, simulated
from bench.simulation.machine import of_lab
from bench.simulation.scenarios import Hint, Job, Kills, Scenario
from bench.workspace import HEADRACE, Workspace, print_table

_FOLLOWERS = 16
_FILES, _FILE_MIB = 4, 32
_LINK_RATE, _NODE_RATE = 25e6, 40e6


def _keys(version: int) -> list[str]:
    return [f"model-{version}/part-{number}" for number in range(_FILES)]


def _watch(folders: list[Path], stop: threading.Event, looks: list[bool]) -> None:
    """Whether each look through a link finds whole files, and those of one version."""
    starts = [[noise(1, key)[:16] for key in _keys(version)] for version in (1, 2)]
    while not stop.wait(0.02):
        for folder in folders:
            files = sorted((folder / "current").resolve().iterdir())
            seen = []
            for path in files:
                with path.open("rb") as file:
                    seen.append(file.read(16))
            looks.append(seen in starts and all(f.stat().st_size == _FILE_MIB * MIB for f in files))


def _once(lab: Lab, kill_after: float | None) -> tuple[float, float, float, int]:
    """The seconds until all had switched, their spread, the origin's reads, and the looks."""
    publisher = lab.host("a", "publisher")
    with lab.cluster({"a": 3, "b": 3}, _NODE_RATE), lab.scratch() as scratch, ExitStack() as stack:
        folders = [scratch / f"follower{number}" for number in range(_FOLLOWERS)]
        for number, folder in enumerate(folders):
            host = lab.host("ab"[number % 2], folder.name)
            hook = f"date +%s.%N >> {scratch}/switched-$HEADRACE_RELEASE"
            arguments = "follow", "chat", "--into", str(folder), "--hook", hook, "-q"
            process = subprocess.Popen(
                [*host.prefix, str(HEADRACE), *arguments], env=lab.environment(host)
            )
            stack.enter_context(process)
            stack.callback(process.kill)

        def publish(version: int) -> list[float]:
            lab.run(
                publisher,
                "publish",
                f"s3://{BUCKET}/model-{version}",
                "--channel",
                "chat",
                "--zones",
                "a,b",
                "--wait",
            )
            times = scratch / f"switched-{version}"
            while not times.exists() or len(times.read_text().split()) < _FOLLOWERS:
                time.sleep(0.1)
            return [float(line) for line in times.read_text().split()]

        publish(1)
        stop, looks = threading.Event(), list[bool]()
        watcher = threading.Thread(target=_watch, args=(folders, stop, looks))
        watcher.start()
        stack.callback(stop.set)
        before, start = lab.store.sent_bytes(), time.time()
        with lab.killing("b", kill_after):
            times = publish(2)
        stop.set()
        watcher.join()
        origin = (lab.store.sent_bytes() - before) / (_FILES * _FILE_MIB * MIB)
        for key in _keys(2):
            expected = noise(_FILE_MIB, key)
            looks += [
                (folder / "current" / Path(key).name).read_bytes() == expected for folder in folders
            ]
        if not all(looks):
            raise SystemExit("a follower had a mixture, or wrong bytes")
        return max(times) - start, max(times) - min(times), origin, len(looks)


def _simulated(kill_after: float | None) -> float:
    scenario = Scenario(
        Job("files", _FOLLOWERS, 1, ("a", "b"), _FILES, _FILE_MIB * MIB),
        {"a": 3, "b": 3},
        of_lab(_NODE_RATE, _LINK_RATE),
        Hint(("a", "b")),
        Kills(1, kill_after, zone="b", from_hint=True) if kill_after else None,
        release=True,
    )
    return simulated(scenario, "started_at", "seconds")


def run(workspace: Workspace) -> None:
    with open_lab(workspace, _LINK_RATE) as lab:
        for key in _keys(1) + _keys(2):
            lab.put(key, _FILE_MIB)
        cases = {
            "All nodes up": [_once(lab, None) for _ in range(workspace.asked_repeats or 3)],
            "A node killed among the downloads": [_once(lab, 11)],
        }
    estimates = dict(zip(cases, map(_simulated, (None, 11)), strict=True))
    print_table(
        [
            "Roll-out",
            "Until all serve it, s",
            "First to last switch, s",
            "Worst",
            "Origin read",
            "Looks, none mixed",
            "Simulated, s",
        ],
        (
            [
                name,
                f"{statistics.median(r[0] for r in runs):.1f}",
                f"{statistics.median(r[1] for r in runs):.2f}",
                f"{max(r[1] for r in runs):.2f}",
                f"{statistics.median(r[2] for r in runs):.3f}",
                f"{sum(r[3] for r in runs):,}",
                beside(statistics.median(r[0] for r in runs), estimates[name]),
            ]
            for name, runs in cases.items()
        ),
    )
