"""Verified reads of a node's cache by RDMA, beside a bare loop of `fi_read`, on loopback."""

import os
import subprocess
import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import median

from bench.cluster.cached_reads import reads
from bench.cluster.lab import MIB, noise
from bench.workspace import HEADRACE, NATIVE, Workspace, output_of, print_table
from tests.servers.nodes import run_nodes

_FILE_MIB = 256
_READ_BYTES = 2 * MIB
_AT_ONCE = 4
_SECONDS = 2


def _rates(workspace: Workspace, folder: Path, provider: str) -> list[float]:
    setting = {"HEADRACE_RDMA": provider}
    rates: dict[str, list[float]] = defaultdict(list)
    with run_nodes(folder / provider) as nodes:
        node = nodes.start("--origin", folder / "origin", environment=setting)
        client, place = nodes.environment(), folder / "origin/file"
        warm = [HEADRACE, "warm", place, "--wait", "--json"]
        subprocess.run(
            list(map(str, warm)), env=os.environ | client, check=True, capture_output=True
        )
        bare = (
            NATIVE / "bench_bare_rdma",
            provider,
            _FILE_MIB * MIB,
            _READ_BYTES,
            _AT_ONCE,
            _SECONDS,
        )
        for _ in range(workspace.repeats):
            rates["rdma"].append(
                reads("node", place, _READ_BYTES, _AT_ONCE, client | setting, _SECONDS)
            )
            rates["bare"].append(float(output_of(*bare)))
            rates["tcp"].append(reads("node", place, _READ_BYTES, _AT_ONCE, client, _SECONDS))
        sent = node.ask("GET", "/v1/transfers")["sent_bytes"]
        if sent < 0.95 * sum(rates["rdma"]) * _SECONDS * _READ_BYTES:
            raise SystemExit(f"only {sent:,} bytes went by RDMA")
    return [median(runs) * _READ_BYTES / 1e6 for runs in rates.values()]


def run(workspace: Workspace) -> None:
    workspace.folder.mkdir(parents=True, exist_ok=True)
    rows = []
    with tempfile.TemporaryDirectory(dir=workspace.folder) as folder:
        Path(folder, "origin").mkdir()
        Path(folder, "origin/file").write_bytes(noise(_FILE_MIB, 0))
        for provider in "tcp;ofi_rxm", "shm":
            ours, bare, tcp = _rates(workspace, Path(folder), provider)
            rows.append(
                [
                    f"`{provider}`",
                    f"{ours:,.0f}",
                    f"{bare:,.0f}",
                    f"{ours / bare:.0%}",
                    f"{tcp:,.0f}",
                ]
            )
    print_table(["MB/s", "**Headrace**", "Bare `fi_read`", "Share", "Headrace by plain TCP"], rows)
