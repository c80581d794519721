"""A synthetic checkpoint of 20,000 shards. bench/many_ranks.cc says what is real in it."""

import json
import tempfile

from bench.workspace import NATIVE, Workspace, output_of, print_table

_TENSORS = 600


def run(workspace: Workspace) -> None:
    rows = []
    workspace.folder.mkdir(parents=True, exist_ok=True)
    for ranks in 208, 20_000:
        with tempfile.TemporaryDirectory(dir=workspace.folder) as folder:
            result = json.loads(output_of(NATIVE / "bench_many_ranks", folder, ranks, _TENSORS))
        row = [f"{ranks:,}", f"{result['commit']:.2f}", f"{result['manifest'] / 1024:.0f}"]
        row.append(f"{result['same']['open']:.3f}")
        for read in result["same"], result["half"]:
            sizes = f"{read['read'] / 2**20:.2f} MiB for {read['needed'] / 2**20:.2f}"
            row.append(f"{sizes}, {read['seconds']:.3f} s")
        rows.append(row)
    header = "Ranks", "Commit, s", "Manifest, KiB", "Open, s", "One rank reads", "At half the ranks"
    print_table(list(header), rows)
