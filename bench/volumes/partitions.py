"""A training job's metadata operations on 1, 2 and 4 servers, each held to a fifth of a core."""

import math
import subprocess
from collections.abc import Sequence
from functools import partial
from statistics import median
from typing import NamedTuple

from bench.volumes.cpu_limit import CpuLimit, cpu_limit
from bench.volumes.lab import Lab, open_lab
from bench.workspace import HEADRACE, NATIVE, Workspace, output_of, print_table
from tests.servers.postgres import Postgres, run_postgres

_PROGRAM = NATIVE / "bench_volume_partitions"
_CORES = 0.2
_SECONDS = 10
_CLIENTS = 24
_PROJECTED_CORES = 16


class Case(NamedTuple):
    servers: int
    clients: int = _CLIENTS
    mode: str = "mount"


class Figures(NamedTuple):
    rate: float
    on_one_server: float
    throttled: float  # The share of periods, of the server that has the least.


def _measure(lab: Lab, all_servers: Sequence[tuple[Postgres, CpuLimit]], case: Case) -> Figures:
    servers, limits = zip(*all_servers[: case.servers], strict=True)
    catalog, *others = (server.new_database() for server in servers)
    pool = f"hot={lab.new_folder()}"
    output_of(HEADRACE, "volume", "create", "v", "--pool", pool, "--catalog", catalog)
    for url in others:
        output_of(HEADRACE, "volume", "partition", "add", "v", url, "--catalog", catalog)
    command = _PROGRAM, case.mode, catalog, "v", case.clients, lab.scaled(_SECONDS)
    pipe = subprocess.PIPE
    with subprocess.Popen([*map(str, command)], stdin=pipe, stdout=pipe, text=True) as program:
        assert program.stdin and program.stdout and program.stdout.readline(), "it has failed"
        try:
            for limit in limits:
                limit.set(_CORES)
            before = [limit.periods() for limit in limits]
            print(file=program.stdin, flush=True)
            rate, on_one_server = map(float, program.stdout.readline().split())
            after = [limit.periods() for limit in limits]
        finally:
            for limit in limits:
                limit.set(None)
    # Or its vacuuming would count against the next.
    for server, url in zip(servers, [catalog, *others], strict=True):
        server.sql(server.url("postgres"), f"DROP DATABASE {url.rpartition('/')[2]} (FORCE)")
    shares = [(b[0] - a[0]) / max(b[1] - a[1], 1) for a, b in zip(before, after, strict=True)]
    return Figures(rate, on_one_server, min(shares))


def run(workspace: Workspace) -> None:
    cases = (
        Case(1),
        Case(1, 2 * _CLIENTS),
        Case(2),
        Case(4),
        Case(1, mode="paths"),
        Case(4, mode="paths"),
    )
    with open_lab(workspace) as lab:
        servers = []
        for _ in range(4):
            limit = lab.stack.enter_context(cpu_limit())
            server = lab.stack.enter_context(run_postgres(lab.new_folder(), prefix=limit.prefix))
            servers.append((server, limit))
        runs = lab.in_turns({case: partial(_measure, lab, servers, case) for case in cases})
    rates = {case: median(one.rate for one in figures) for case, figures in runs.items()}
    print_table(
        [
            *("Shards are found", "Servers", "Clients", "Operations a second", "Range"),
            *("Of one server's", "Touch one server", "Periods at the limit"),
        ],
        (
            [
                "As by a mount" if case.mode == "mount" else "By whole paths",
                str(case.servers),
                str(case.clients),
                f"{rates[case]:,.0f}",
                f"{min(figures).rate:,.0f} to {max(figures).rate:,.0f}",
                f"{rates[case] / rates[Case(1, mode=case.mode)]:.2f}",
                f"{median(one.on_one_server for one in figures):.1%}",
                f"{median(one.throttled for one in figures):.0%}",
            ]
            for case, figures in runs.items()
        ),
    )
    per_core = rates[Case(4)] / (4 * _CORES)
    print(
        f"\nA projection, not a measurement: at {per_core:,.0f} operations a second for each core, "
        f"a million would take {math.ceil(1e6 / per_core)} cores, or "
        f"{math.ceil(1e6 / per_core / _PROJECTED_CORES)} servers of {_PROJECTED_CORES}. It assumes "
        "that a server's rate grows with its cores, and that the work is spread as evenly."
    )
