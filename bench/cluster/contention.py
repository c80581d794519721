"""Transfers that share a link between zones: with background work, and with a flood of hints."""

import statistics
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from bench.cluster.lab import BUCKET, MIB, Lab, noise, open_lab
from bench.simulation.calibration import beside, simulated
from bench.simulation.machine import of_lab
from bench.simulation.scenarios import Hint, Job, Scenario
from bench.workspace import Workspace, print_table
from tests.servers.nodes import Nodes

_LINK_RATE = 25e6
_NODES = {"a": 2, "b": 3}
_WANTED_MIB = 256
_JUNK_FILES, _JUNK_MIB = 64, 16
_HEAD_START_SECONDS = 6


def _prepare(lab: Lab) -> str:
    for number in range(_JUNK_FILES):
        lab.put(f"junk/{number:02}", _JUNK_MIB)
    return lab.put("wanted", _WANTED_MIB)


def _copy(lab: Lab, place: str, keys: dict[str, str] | None = None) -> float:
    with lab.scratch() as folder:
        _, seconds = lab.run(lab.host("b", "reader"), "cp", place, folder / "copy", keys=keys)
        if (folder / "copy").read_bytes() != noise(_WANTED_MIB, "wanted"):
            raise SystemExit("the copy has wrong bytes")
    return seconds


def urgent(workspace: Workspace) -> None:
    with open_lab(workspace, _LINK_RATE) as lab:
        place, sender = _prepare(lab), lab.host("a", "sender")

        def once(is_busy: bool, kill_after: float | None) -> float:
            with lab.cluster(_NODES, None):
                if is_busy:
                    lab.run(sender, "warm", f"s3://{BUCKET}/junk", "--zone", "b")
                time.sleep(_HEAD_START_SECONDS)
                with lab.killing("b", kill_after):
                    flags = "--zone", "b", "--priority", "urgent", "--wait"
                    _, seconds = lab.run(sender, "warm", place, *flags)
                _copy(lab, place)
                return seconds

        cases = {
            "Idle link": (False, None),
            "Link full of background work": (True, None),
            "The same, a node killed": (True, 3.0),
        }
        medians = {
            name: statistics.median(
                once(*case) for _ in range(1 if case[1] else workspace.asked_repeats or 3)
            )
            for name, case in cases.items()
        }
    job = Job("files", 1, zones=("b",), file_bytes=_WANTED_MIB * MIB)
    estimate = simulated(Scenario(job, _NODES, of_lab(2e9, _LINK_RATE), Hint(("b",))), "ready_at")
    print(f"\nSimulated, on the idle link it takes {beside(medians['Idle link'], estimate)} s.")
    print_table(
        [f"Urgent {_WANTED_MIB} MiB", "Seconds", "Over the idle link's", "MB/s"],
        (
            [
                name,
                f"{s:.2f}",
                f"{s / medians['Idle link']:.2f}",
                f"{_WANTED_MIB * MIB / s / 1e6:.1f}",
            ]
            for name, s in medians.items()
        ),
    )


@contextmanager
def _flooding(nodes: Nodes, keys: dict[str, str]) -> Iterator[list[int]]:
    """Four threads send hints for what nobody reads, as fast as they are answered."""
    stop, statuses = threading.Event(), list[int]()

    def flood(first: int) -> None:
        for number in range(first, 1 << 30, 4):
            if stop.is_set():
                return
            hint = {
                "place": f"s3://{BUCKET}/junk/{number % _JUNK_FILES:02}",
                "zones": ["b"],
                "within": 0,
                "copies": 1 + number // _JUNK_FILES % 3,
            }
            statuses.append(nodes.started[number % 2].request("POST", "/v1/intents", hint, keys)[0])

    threads = [threading.Thread(target=flood, args=(number,)) for number in range(4)]
    for thread in threads:
        thread.start()
    try:
        yield statuses
    finally:
        stop.set()
        for thread in threads:
            thread.join()


def flood(workspace: Workspace) -> None:
    with open_lab(workspace, _LINK_RATE) as lab:
        place, sender = _prepare(lab), lab.host("a", "sender")

        def once(how: str, is_flooded: bool, kill_after: float | None = None) -> tuple[float, int]:
            with lab.cluster(_NODES, None) as nodes:
                made = [
                    lab.run(sender, "tenant", "add", name, "--read", f"s3://{BUCKET}")[0]
                    for name in ("honest", "greedy")
                ]
                honest, greedy = (
                    {"HEADRACE_ACCESS_KEY": t["access_key"], "HEADRACE_SECRET_KEY": t["secret_key"]}
                    for t in made
                )
                with ExitStack() as stack:
                    hints = stack.enter_context(_flooding(nodes, greedy)) if is_flooded else []
                    time.sleep(_HEAD_START_SECONDS)
                    with lab.killing("b", kill_after):
                        if how == "reads":
                            return _copy(lab, place, honest), len(hints)
                        warm = "warm", place, "--zone", "b", "--wait"
                        return lab.run(sender, *warm, keys=honest)[1], len(hints)

        rows = []
        for how in "reads", "warms":
            repeats = workspace.asked_repeats or 3
            alone = statistics.median(once(how, False)[0] for _ in range(repeats))
            cases = {"": [once(how, True) for _ in range(repeats)]}
            if how == "reads":
                cases[", a node killed"] = [once(how, True, 3)]
            for note, runs in cases.items():
                seconds, hints = (statistics.median(column) for column in zip(*runs, strict=True))
                rates = [f"{_WANTED_MIB * MIB / time / 1e6:.1f}" for time in (alone, seconds)]
                rows.append(
                    [f"It {how}{note}", *rates, f"{2 * alone / seconds:.0%}", f"{hints:,.0f}"]
                )
    print_table(
        ["The other tenant", "Alone, MB/s", "Flooded, MB/s", "Of its half", "Hints sent"], rows
    )
