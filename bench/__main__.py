"""Run the benchmarks, and print their tables as Markdown. docs/benchmarks.md has the methods."""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path

from bench import chat_packing, copy, prepare, quality, shaping, startup, throughput
from bench.checkpoints import gpu, local, many_ranks, remote
from bench.cluster import cached_reads, contention, evaluation, rdma, rollout, start_up
from bench.gateways import nfs, s3
from bench.media import clips, images, offload
from bench.network import in_own_network
from bench.remote import amplification, bad_network, cold, eviction, resume, soak
from bench.simulation import break_even, catalog, scale
from bench.volumes import (
    creates,
    directory,
    overwrites,
    partitions,
    passthrough,
    pools,
    sequential,
    small_files,
)
from bench.workspace import Workspace

_VOLUMES: dict[str, Callable[[Workspace], None]] = {
    "volume-read": sequential.reads,
    "volume-write": sequential.writes,
    "volume-passthrough": passthrough.run,
    "volume-files": small_files.run,
    "volume-creates": creates.run,
    "volume-directory": directory.run,
    "volume-overwrites": overwrites.run,
    "volume-partitions": partitions.run,
}
_SIMULATIONS: dict[str, Callable[[Workspace], None]] = {
    "catalog-load": catalog.run,
    "large-start-up": scale.start_up,
    "large-restart": scale.restart,
    "large-checkpoint": scale.checkpoint,
    "large-rollout": scale.rollout,
    "break-even": break_even.run,
}
_BENCHMARKS: dict[str, Callable[[Workspace], None]] = {
    "throughput": throughput.run,
    "startup": startup.run,
    "quality": quality.run,
    "chat-packing": chat_packing.run,
    "shaping": shaping.run,
    "monitoring": shaping.monitoring,
    "prepare": prepare.run,
    "cold": cold.run,
    "bad-network": bad_network.run,
    "resume": resume.run,
    "amplification": amplification.run,
    "eviction": eviction.run,
    "copy": copy.run,
    "checkpoint": local.run,
    "checkpoint-s3": remote.run,
    "checkpoint-gpu": gpu.run,
    "checkpoint-ranks": many_ranks.run,
    "cached-reads": partial(in_own_network, cached_reads.run),
    "rdma": rdma.run,
    "evaluation": evaluation.run,
    "start-up": start_up.run,
    "urgent": contention.urgent,
    "rollout": rollout.run,
    "flood": contention.flood,
    **_SIMULATIONS,
    "images": images.run,
    "clips": clips.run,
    "offload": offload.run,
    **_VOLUMES,
    "pool-coding": pools.coding,
    "pool-losses": pools.losses,
    "pool-upkeep": pools.upkeep,
    "s3": partial(in_own_network, s3.rates),
    "s3-tls": partial(in_own_network, partial(s3.rates, with_tls=True)),
    "s3-sizes": s3.sizes,
    "nfs": partial(in_own_network, nfs.run),
    "volume-directory-postgres": partial(directory.run, database="PostgreSQL"),
    "soak": soak.run,
}
_GROUPS = {"volumes": list(_VOLUMES), "simulations": list(_SIMULATIONS)}
_ONLY_BY_NAME = {"checkpoint-gpu", "volume-directory-postgres", "soak"}


def _option(text: str) -> tuple[str, int | str]:
    name, value = text.split("=")
    return name, int(value) if value.isdigit() else value


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    known = ", ".join([*_BENCHMARKS, *_GROUPS])
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {known}")
    parser.add_argument("--work", type=Path, default=Path("build/bench"), help="needs 20 GB")
    parser.add_argument("--repeats", type=int, help="by default 5, and fewer of the long runs")
    remote = parser.add_argument_group("for those that stream from S3, and for volumes")
    remote.add_argument("--scale", type=float, default=1, help="of the data and the run's length")
    remote.add_argument("--no-peers", action="store_true")
    remote.add_argument("--minutes", type=float, default=20, help="of the soak")
    remote.add_argument(
        "--loader",
        type=_option,
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="an argument for headrace.Loader",
    )
    parser.add_argument(
        "--price",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="for break-even, as `headrace serve` takes it",
    )
    arguments = parser.parse_args()
    names = [name for asked in arguments.names for name in _GROUPS.get(asked, [asked])]
    if unknown := set(names) - set(_BENCHMARKS):
        parser.error(f"no benchmark is called {', '.join(unknown)}")
    workspace = Workspace(
        arguments.work.resolve(),
        arguments.repeats,
        scale=arguments.scale,
        with_peers=not arguments.no_peers,
        soak_minutes=arguments.minutes,
        loader_options=dict(arguments.loader),
        prices=tuple(arguments.price),
    )
    for name in names or [name for name in _BENCHMARKS if name not in _ONLY_BY_NAME]:
        print(f"\n## {name}", flush=True)
        _BENCHMARKS[name](workspace)


if __name__ == "__main__":
    main()
