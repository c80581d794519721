"""Empty files made in one directory through the library, beside bare inserts of the same rows."""

from collections.abc import Callable
from functools import partial
from statistics import median

from bench.volumes.lab import DATABASES, Lab, open_lab
from bench.volumes.mounts import Volume
from bench.workspace import NATIVE, Workspace, output_of, print_table

_PROGRAM = NATIVE / "bench_volume_creates"
_SECONDS = 5
# How many clients, each with a session of its own, and how many threads they have in all.
_WRITERS = {"SQLite": [(1, 16), (1, 256)], "PostgreSQL": [(1, 16), (1, 256), (4, 256)]}
_BARE_THREADS = {"SQLite": 1, "PostgreSQL": 16}
_BARE_MODES = {
    "single": "Bare inserts, one at a time",
    "parent": "Bare inserts that update the parent",
    "batches": "Bare inserts, in batches of 256",
}


def _library_rate(lab: Lab, database: str, clients: int, threads: int) -> float:
    volume = Volume(lab, database, pool=lab.new_folder())
    arguments = volume.catalog, volume.NAME, clients, threads, lab.scaled(_SECONDS)
    return float(output_of(_PROGRAM, "library", *arguments))


def _bare_rate(lab: Lab, database: str, mode: str, threads: int) -> float:
    catalog = lab.new_catalog(database)
    return float(output_of(_PROGRAM, mode, catalog, threads, lab.scaled(_SECONDS)))


def _compare(lab: Lab, database: str) -> None:
    measures: dict[tuple[str, int], Callable[[], float]] = {}
    for clients, threads in _WRITERS[database]:
        name = "**Headrace**" + (f", {clients} clients" if clients > 1 else "")
        measures[name, threads] = partial(_library_rate, lab, database, clients, threads)
    threads = _BARE_THREADS[database]
    for mode, name in _BARE_MODES.items():
        measures[name, threads] = partial(_bare_rate, lab, database, mode, threads)
    runs = lab.in_turns(measures)
    batched = median(runs[_BARE_MODES["batches"], threads])
    print_table(
        [database, "Threads", "Creates a second", "Range", "Of bare batches"],
        (
            [
                name,
                str(threads),
                f"{median(rates):,.0f}",
                f"{min(rates):,.0f} to {max(rates):,.0f}",
                f"{median(rates) / batched:.2f}",
            ]
            for (name, threads), rates in runs.items()
        ),
    )


def run(workspace: Workspace) -> None:
    with open_lab(workspace) as lab:
        for database in DATABASES:
            _compare(lab, database)
    print("\nEvery commit is synced. Each of Headrace's threads waits for one create at a time.")
