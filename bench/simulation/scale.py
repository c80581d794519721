"""Jobs of 4,000 and 20,000 ranks. Every figure is simulated."""

from dataclasses import replace

from bench.checkpoints import many_ranks
from bench.simulation import catalog
from bench.simulation.machine import Machine
from bench.simulation.scenarios import Figures, Hint, Job, Kills, Save, Scenario, simulate
from bench.workspace import Workspace, print_table

_SIZES = 4000, 20_000
_RANKS_OF_NODE = 80
_CHECKPOINT = 4 * 10**12
_WEIGHTS = _CHECKPOINT // 7  # Two bytes of a parameter's fourteen.
_FAR_NODES, _EVALUATORS = 32, 64
_MODEL, _MODEL_FILES = 16 * 10**9, 8


def _scenario(job: Job, nodes: int, far_nodes: int = 0) -> Scenario:
    return Scenario(job, {"a": nodes, "b": far_nodes}, catalog.with_costs(Machine(), nodes))


def _catalog(run: Figures) -> str:
    return f"{run['catalog_cores']:.1f}, {1000 * run['catalog_wait']:.0f}"


def _reads(name: str, scenario: Scenario) -> list[str]:
    run = simulate(scenario)
    lead = f"{run['ready_at']:.1f}" if scenario.hint else ""
    return [name, f"{run['seconds']:.2f}", lead, f"{run['origin_bytes'] / 1e9:,.1f}", _catalog(run)]


def _print_reads(title: str, cases: dict[str, Scenario]) -> None:
    print_table(
        [f"{title}, simulated", "Slowest, s", "Lead, s", "Origin, GB", "Catalog: cores, wait ms"],
        [_reads(*case) for case in cases.items()],
    )


def start_up(_: Workspace) -> None:
    cases = {}
    for ranks, nodes in [(size, size // _RANKS_OF_NODE) for size in _SIZES] + [(20_000, 2500)]:
        cold = _scenario(Job("first batch", ranks // 8), nodes)
        cases[f"{ranks:,} ranks, {nodes:,} nodes: cold"] = cold
        hinted = replace(cold, hint=Hint(readers=ranks // 8))
        cases[f"{ranks:,} ranks, {nodes:,} nodes: hinted"] = hinted
    cases["The same, 10 nodes dead just before"] = replace(hinted, kills=Kills(10, after=0))
    _print_reads("First batch", cases)


def restart(_: Workspace) -> None:
    cases = {}
    for ranks in _SIZES:
        nodes = ranks // _RANKS_OF_NODE
        job = Job("restore", ranks, 8, files=ranks, file_bytes=_CHECKPOINT // ranks, parts=ranks)
        cold, hint = _scenario(job, nodes), Hint(readers=1, names=5 * ranks)
        cases[f"{ranks:,} ranks: cold"] = cold
        cases[f"{ranks:,} ranks: hinted"] = replace(cold, hint=hint)
        cases[f"{ranks:,} ranks: hinted, {nodes // 25} nodes die"] = replace(
            cold, hint=hint, kills=Kills(nodes // 25, after=0, spread=2)
        )
    _print_reads("Restoring 4 TB", cases)


def checkpoint(workspace: Workspace) -> None:
    rows = []
    for ranks in _SIZES:
        job = Job("restore", _EVALUATORS, 8, ("b",), ranks, _WEIGHTS // ranks, parts=_EVALUATORS)
        save = Save((_CHECKPOINT - _WEIGHTS) // ranks, many_ranks.far_commit(workspace, ranks))
        unhinted = replace(_scenario(job, ranks // _RANKS_OF_NODE, _FAR_NODES), save=save)
        for name, hint in ("unhinted", None), ("hinted", Hint(("b",), lead=0)):
            run = simulate(replace(unhinted, hint=hint))
            times = [f"{run[key]:.1f}" for key in ("written_at", "committed_at", "told_at")]
            ready = f"{run['ready_at']:.1f}" if hint else ""
            crossed = f"{run['crossed_bytes'] / _WEIGHTS:.3f}"
            row = *times, ready, f"{run['seconds']:.1f}", crossed, _catalog(run)
            rows.append([f"{ranks:,} ranks: {name}", *row])
    header = "Written, s", "Committed", "Other ranks told", "Intent ready", "Evaluation's read, s"
    print_table(
        ["Saving 4 TB, simulated", *header, "Crossed over weights", "Catalog: cores, wait ms"], rows
    )


def rollout(_: Workspace) -> None:
    rows = []
    for ranks in _SIZES:
        nodes = ranks // _RANKS_OF_NODE
        job = Job("files", ranks // 8, 1, ("a", "b"), _MODEL_FILES, _MODEL // _MODEL_FILES)
        machine = catalog.with_costs(Machine(), nodes)
        zones = {"a": nodes // 2, "b": nodes // 2}
        for copies in (4,) if ranks > 4000 else (1, 4):
            hint = Hint(("a", "b"), copies=copies)
            run = simulate(Scenario(job, zones, machine, hint, release=True))
            least = run["read_bytes"] / (nodes * machine.node_rate)
            rows.append(
                [
                    f"{job.readers:,} followers, --copies {copies}",
                    f"{run['started_at']:.1f}",
                    f"{run['seconds']:.1f}",
                    f"{run['seconds'] / least:.2f}",
                    f"{run['origin_bytes'] / _MODEL:.3f}",
                    f"{run['moved_bytes'] / _MODEL / 2:.1f}",
                    _catalog(run),
                ]
            )
    header = "Loading, s", "Then until all serve", "Over bytes / capacity", "Origin read"
    print_table(
        ["16 GB to two zones, simulated", *header, "Copies in a zone", "Catalog: cores, wait ms"],
        rows,
    )
