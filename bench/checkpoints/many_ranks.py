"""A synthetic checkpoint of 20,000 shards. bench/many_ranks.cc says what is real in it."""

import json
import tempfile
from typing import Any

from bench.workspace import NATIVE, Workspace, output_of, print_table

_TENSORS = 600


def _measure(workspace: Workspace, ranks: int, how: str) -> dict[str, Any]:
    workspace.folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=workspace.folder) as folder:
        return dict(
            json.loads(output_of(NATIVE / "bench_many_ranks", folder, ranks, _TENSORS, how))
        )


def far_commit(workspace: Workspace, ranks: int) -> float:
    return float(_measure(workspace, ranks, "far")["commit"])


def run(workspace: Workspace) -> None:
    rows = []
    for ranks in 208, 20_000:
        result = _measure(workspace, ranks, "near")
        row = [f"{ranks:,}", f"{result['commit']:.2f}", f"{far_commit(workspace, ranks):.2f}"]
        row.append(f"{_measure(workspace, ranks, 'in-turn')['commit']:.2f}")
        row.append(f"{result['manifest'] / 1024:.0f}")
        row.append(f"{result['same']['open']:.3f}")
        for read in result["same"], result["half"]:
            sizes = f"{read['read'] / 2**20:.2f} MiB for {read['needed'] / 2**20:.2f}"
            row.append(f"{sizes}, {read['seconds']:.3f} s")
        rows.append(row)
    commits = "Commit, s", "With S3's delays", "Listing whole folders"
    reads = "Open, s", "One rank reads", "At half the ranks"
    print_table(["Ranks", *commits, "Manifest, KiB", *reads], rows)
