"""What the nodes of a large cluster cost a real PostgreSQL."""

import os
import tempfile
import time
from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from pathlib import Path

from bench.simulation.machine import Machine
from bench.workspace import NATIVE, Workspace, output_of, print_table
from tests.servers.postgres import run_postgres

_ACTIONS = "heartbeat", "reading", "change", "tally", "first"
_SECONDS = 3


def _children_seconds(folder: Path) -> float:
    """Of the connections that have closed."""
    time.sleep(0.3)
    pid = (folder / "data/postmaster.pid").read_text().split()[0]
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")


@cache
def costs(nodes: int) -> dict[str, float]:
    """The server's CPU seconds for each action."""
    found = {}
    with tempfile.TemporaryDirectory() as name, run_postgres(Path(name)) as server:
        program = NATIVE / "bench_catalog_load", server.new_database(), nodes
        output_of(*program, "enlist", 0)
        for action in _ACTIONS:
            before = _children_seconds(Path(name))
            made = int(output_of(*program, action, _SECONDS))
            found[action] = (_children_seconds(Path(name)) - before) / made
    return found


def with_costs(machine: Machine, nodes: int) -> Machine:
    found = costs(nodes)
    return replace(
        machine,
        heartbeat_cost=found["heartbeat"],
        reading_cost=found["reading"],
        change_cost=found["change"],
        tally_cost=found["tally"],
    )


def print_costs(sizes: Iterable[int]) -> None:
    header = "Heartbeat", "Reading", "Reading, a node has come", "Tally", "Reading every row"
    print_table(
        ["Nodes; the server's CPU ms", *header],
        (
            [f"{nodes:,}", *(f"{1000 * costs(nodes)[action]:.2f}" for action in _ACTIONS)]
            for nodes in sizes
        ),
    )


def run(_: Workspace) -> None:
    print_costs([50, 250, 2500])
