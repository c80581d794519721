"""Reads that one node has cached, on loopback, and its memory under many clients."""

import os
import re
import statistics
import subprocess
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from bench.cluster.lab import MIB, noise
from bench.workspace import HEADRACE, NATIVE, Workspace, output_of, print_table
from tests.servers.minio import run_minio
from tests.servers.nodes import Node, Nodes, make_certificate, run_nodes

_FILE_MIB = 512
_SECONDS = 3
_PLACE = "s3://bench/file"


def reads(
    mode: str,
    place: object,
    size: int,
    threads: int,
    environment: dict[str, str],
    seconds: int = _SECONDS,
) -> float:
    command = [NATIVE / "bench_cached_reads", mode, place, size, threads, seconds]
    done = subprocess.run(
        list(map(str, command)), env=os.environ | environment, stdout=subprocess.PIPE, check=True
    )
    return float(done.stdout)


def _peak_mib(node: Node) -> float:
    found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{node.process.pid}/status").read_text())
    return int(found[1]) / 1024 if found else 0


def run(workspace: Workspace) -> None:
    workspace.folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=workspace.folder)))
        (file := folder / "file").write_bytes(noise(_FILE_MIB, 0))
        minio = stack.enter_context(run_minio(folder / "minio"))
        client = minio.client()
        client.create_bucket(Bucket="bench")
        client.upload_file(file, "bench", "file")
        url = client.generate_presigned_url("get_object", {"Bucket": "bench", "Key": "file"})
        certificate, key = make_certificate(folder, "127.0.0.1")

        def start(name: str, has_tls: bool, *flags: object) -> Nodes:
            nodes = stack.enter_context(run_nodes(folder / name))
            nodes.ca_file = certificate if has_tls else None
            tls = ("--tls-cert", certificate, "--tls-key", key) if has_tls else ()
            nodes.start("--origin", "s3://bench", *tls, *flags, environment=minio.environment())
            return nodes

        def through(nodes: Nodes) -> Callable[[int, int], float]:
            environment = minio.environment() | nodes.environment()
            subprocess.run(
                [HEADRACE, "warm", _PLACE, "--wait", "--json"],
                env=os.environ | environment,
                check=True,
                capture_output=True,
            )
            return lambda size, threads: reads("node", _PLACE, size, threads, environment)

        def from_minio(size: int, threads: int) -> float:
            span = min(_FILE_MIB * MIB, 8192 * size)
            passes = 4 if size > MIB else 1
            return (
                passes
                * span
                / size
                / float(output_of(NATIVE / "bench_raw_gets", size, threads, *[url, span] * passes))
            )

        plain = start("plain", False, "--cache-size", "1GiB")
        contenders: dict[str, Callable[[int, int], float]] = {
            "Node": through(plain),
            "Node, TLS": through(start("tls", True, "--cache-size", "1GiB")),
            "Bare `sendfile`": lambda size, threads: reads("bare", file, size, threads, {}),
            "MinIO": lambda size, threads: reads("s3", _PLACE, size, threads, minio.environment()),
            "MinIO, bytes discarded": from_minio,
        }
        os.sync()
        shapes = {"2 MiB": (2 * MIB, 4), "64 MiB": (64 * MIB, 2), "4 KiB": (4096, 16)}
        runs: dict[tuple[str, str], list[float]] = {}
        for _ in range(workspace.repeats):
            for shape, (size, threads) in shapes.items():
                for name, read in contenders.items():
                    runs.setdefault((name, shape), []).append(read(size, threads))
        if plain.total("hit_bytes") != plain.total("served_bytes") or not plain.total("hit_bytes"):
            raise SystemExit("the reads were not the node's hits")
        rates = {key: statistics.median(values) for key, values in runs.items()}
        print_table(
            [
                "Server",
                "2 MiB reads, GB/s",
                "64 MiB reads, GB/s",
                "4 KiB reads a second",
                "The node's ratios",
            ],
            (
                [
                    name,
                    f"{rates[name, '2 MiB'] * 2 * MIB / 1e9:.2f}",
                    f"{rates[name, '64 MiB'] * 64 * MIB / 1e9:.2f}",
                    f"{rates[name, '4 KiB']:,.0f}",
                    ", ".join(
                        f"{rates['Node', shape] / rates[name, shape]:.2f}" for shape in shapes
                    ),
                ]
                for name in contenders
            ),
        )

        rows = []
        for has_tls in False, True:
            nodes = start(
                f"crowd-{has_tls}", has_tls, "--cache-size", "256MiB", "--memory", "128MiB"
            )
            reads("node", _PLACE, 2 * MIB, 1000, minio.environment() | nodes.environment(), 10)
            (node,) = nodes.living
            rows.append(
                [
                    "TLS" if has_tls else "Plain",
                    f"{_peak_mib(node):.0f}",
                    *(
                        f"{node.figure(name) / MIB:,.0f}"
                        for name in ("memory_bytes", "disk_bytes", "served_bytes", "origin_bytes")
                    ),
                ]
            )
        print_table(
            [
                "1,000 clients, MiB",
                "Peak beside the cache",
                "In memory, of 128",
                "On disk, of 256",
                "Served",
                "Fetched",
            ],
            rows,
        )
