"""Where each kind of hint pays, by its precision and its lead. Every figure is simulated."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import cast

import numpy as np

from bench.simulation.scenarios import Figures, Hint, Job, Scenario, ask, simulate
from bench.workspace import Workspace, print_table

# Of the order of a public cloud's list prices, in dollars. `--price` goes before them.
_PRICES = "gpu_hour=2.5", "cross_zone_gb=0.02", "cache_gb_month=0.08", "core_hour=0.04"
_PRECISIONS = 1, 0.9, 0.75, 0.5, 1 / 4, 1 / 8, 1 / 16, 1 / 64
_LEADS = 1 / 16, 1 / 4, 1, 4, 16, 64
_TTL = 3600
_NODES = {"a": 8, "b": 4}
_MODEL = 16 * 10**9


@dataclass(frozen=True)
class Kind:
    name: str
    gpus: int
    job: Job
    hint: Hint
    is_judged: bool = True


_KINDS = (
    Kind("Plan", 512, Job("first batch", 64, sources=3, tokens=10**12), Hint(readers=64), False),
    Kind(
        "Start-up",
        512,
        Job("restore", 512, 8, files=512, file_bytes=_MODEL // 512, parts=512),
        Hint(readers=1),
    ),
    Kind(
        "Evaluation",
        64,
        Job("restore", 64, 8, ("b",), files=64, file_bytes=_MODEL // 64, parts=64),
        Hint(("b",)),
    ),
    Kind(
        "Roll-out by `warm`",
        128,
        Job("files", 16, 1, ("b",), 8, _MODEL // 8),
        Hint(("b",), copies=2),
    ),
)
Cell = dict[str, dict[str, float]]  # The "simulated" balance, and that which admission "expected".


def _cell(kind: Kind, cold: Figures, hint: Hint, prices: list[str]) -> Cell:
    run = simulate(Scenario(kind.job, _NODES, hint=hint))
    spent = {
        "gpu_seconds_saved": kind.gpus * (cold["seconds"] - run["seconds"]),
        "origin_bytes": run["origin_bytes"] - cold["origin_bytes"],
        "cross_zone_bytes": run["crossed_bytes"] - cold["crossed_bytes"],
        "moved_bytes": run["moved_bytes"] - cold["moved_bytes"],
        "byte_seconds": run["held_bytes"] * _TTL,
    }
    wager = {
        "bytes": run["hinted_bytes"],
        "copies": round(run["held_bytes"] / run["hinted_bytes"]),
        "crossings": hint.zones.count("b"),
        "gpus": kind.gpus,
        "precision": hint.precision,
        "lead": hint.lead,
        "ttl": _TTL,
    }
    return cast(Cell, ask([{"prices": prices, "spent": spent, "hint": wager}])[0])


def _sweep(kind: Kind, prices: list[str]) -> list[list[Cell]]:
    """By precision and lead."""
    cold = simulate(Scenario(kind.job, _NODES))
    return [
        [_cell(kind, cold, replace(kind.hint, precision=p, lead=lead), prices) for lead in _LEADS]
        for p in _PRECISIONS
    ]


def _net(cells: list[list[Cell]], which: str) -> np.ndarray:
    return np.array([[one[which]["gain"] - one[which]["cost"] for one in row] for row in cells])


def _declined(kind: Kind, cells: list[list[Cell]]) -> np.ndarray:
    """If the tenant's record shows the true precision."""
    return np.logical_and(_net(cells, "expected") < 0, kind.is_judged)


def _plot(sweeps: dict[Kind, list[list[Cell]]], prices: list[str], file: Path) -> None:
    from matplotlib.colors import ListedColormap
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 7), layout="constrained")
    for axes, (kind, cells) in zip(figure.subplots(2, 2).flat, sweeps.items(), strict=True):
        net, declined = _net(cells, "simulated"), _declined(kind, cells)
        axes.imshow(net > 0, cmap=ListedColormap(["#f6c9b8", "#c3ddf0"]), vmin=0, vmax=1)
        for (row, column), value in np.ndenumerate(net):
            mark = " \N{MULTIPLICATION SIGN}" if declined[row, column] else ""
            axes.text(column, row, f"{value:+.2f}{mark}", ha="center", va="center", fontsize=8)
        axes.set_xticks(range(len(_LEADS)), [f"{lead:.2g}" for lead in _LEADS])
        axes.set_yticks(range(len(_PRECISIONS)), [f"{p:.0%}" for p in _PRECISIONS])
        axes.set(title=f"{kind.name.replace('`', '')}, {kind.gpus} GPUs", aspect="auto")
        axes.set(xlabel="Lead, s", ylabel="Precision")
    figure.suptitle(
        "Simulated: the worth of the GPU-hours that one hint saves, less what it spends. "
        f"Blue pays; \N{MULTIPLICATION SIGN} is declined.\n{', '.join(prices)}",
        fontsize=10,
    )
    figure.savefig(file, dpi=100)


def _row(kind: Kind, cells: list[list[Cell]]) -> list[str]:
    net, declined = _net(cells, "simulated"), _declined(kind, cells)
    precisions = [p for p, value in zip(_PRECISIONS, net[:, -1], strict=True) if value > 0]
    leads = [lead for lead, value in zip(_LEADS, net[0], strict=True) if value > 0]
    return [
        f"{kind.name}, {kind.gpus} GPUs",
        f"{cells[0][-1]['simulated']['gpu_hours']:.3f}",
        f"{min(precisions):.0%}" if precisions else "none",
        f"{min(leads):.2g}" if leads else "none",
        f"{(declined & (net <= 0)).sum()} of {(net <= 0).sum()}",
        f"{(declined & (net > 0)).sum()} of {(net > 0).sum()}",
    ]


def run(workspace: Workspace) -> None:
    named = {price.partition("=")[0]: price for price in (*_PRICES, *workspace.prices)}
    prices = list(named.values())
    sweeps = {kind: _sweep(kind, prices) for kind in _KINDS}
    header = "GPU-hours saved at best", "Least precision that pays", "Least lead, s"
    print_table(
        ["Hint, simulated", *header, "Declined, of those that lose", "Of those that pay"],
        (_row(*sweep) for sweep in sweeps.items()),
    )
    workspace.folder.mkdir(parents=True, exist_ok=True)
    _plot(sweeps, prices, workspace.folder / "break-even.png")
    print(f"\nThe plot is {workspace.folder / 'break-even.png'}")
