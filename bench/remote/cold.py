"""One epoch from an empty cache, with no added delay, beside raw GETs and the peers.

Loaders are timed from their construction to their last batch of 8 rows of 4,096, complete with
labels, positions and boundaries. Their caches have room for everything, so all write what they
fetch to the disk. Their megabytes are those of the tokens delivered, at two bytes each.

The raw GETs are a native program that reads the same .bin files by signed URLs and discards the
bytes. It, and each peer, is first tried once in each of its configurations, and the fastest is
then timed in turns with the others.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import product
from statistics import median

from bench.remote.contenders import Contender, FailedError, best_of, execute, in_turns, ours, peer
from bench.remote.server import BUCKET, Server, serve
from bench.workspace import NATIVE, Workspace, output_of, print_table

_ROWS = 8
_RAW_TRIALS = {
    "Raw GETs of 512 KiB": list(product([512 << 10], [4, 16, 64])),
    "Raw GETs of large ranges": list(product([8 << 20, 64 << 20], [2, 4, 16])),
}


def _peers(server: Server) -> list[Contender]:
    # Mosaic's default shuffle has it wait for most of the shards before its first batch.
    mosaic = partial(peer, server, "mosaic", 64, shuffle_shards=4, predownload=1 << 30)
    litdata = partial(peer, server, "litdata", 64)
    return [make(workers=workers) for make in (mosaic, litdata) for workers in (0, 2)]


def _raw_rate(server: Server, range_bytes: int, connections: int, _turn: int = 0) -> float:
    web = server.dataset()
    server.warm(web.place)
    with server.proxy(log=False) as proxy:
        signer = replace(server.minio, port=proxy.port).client()
        objects = []
        for file in sorted(web.local.glob("*.bin")):
            names = {"Bucket": BUCKET, "Key": f"{web.key}/{file.name}"}
            objects += [signer.generate_presigned_url("get_object", names), file.stat().st_size]
        seconds = output_of(NATIVE / "bench_raw_gets", range_bytes, connections, *objects)
        return proxy.counters().bytes_down / float(seconds)


def _rate(server: Server, contender: Contender, _turn: int = 0) -> float:
    with server.proxy(log=False) as proxy:
        result = execute(server, proxy, contender.job("epoch", _ROWS))
    return float(2 * result["tokens"] / result["seconds"])


def run(workspace: Workspace) -> None:
    with serve(workspace) as server:
        place = server.dataset().place
        contenders = [ours(server, place), ours(server, place, "Headrace", cache_size=0)]
        if workspace.with_peers:
            contenders += best_of(_peers(server), lambda each: 1e9 / _rate(server, each))
        measures: dict[tuple[str, str], Callable[[int], float]] = {
            (each.title, each.configuration): partial(_rate, server, each) for each in contenders
        }
        for title, trials in _RAW_TRIALS.items():
            size, connections = max(trials, key=lambda trial: _raw_rate(server, *trial))
            configuration = f"{size / 2**20:g} MiB, {connections} at once"
            measures[title, configuration] = partial(_raw_rate, server, size, connections)
        outcomes = in_turns(measures.values(), workspace.asked_repeats or 3)

    def figures(rates: list[float] | FailedError) -> list[str]:
        if isinstance(rates, FailedError):
            return [str(rates), "", "", ""]
        assert isinstance(outcomes[0], list)
        return [
            f"{median(rates) / 1e6:,.0f}",
            f"{min(rates) / 1e6:,.0f} to {max(rates) / 1e6:,.0f}",
            f"{median(rates) / 2e6:,.0f}",
            f"{median(outcomes[0]) / median(rates):.2f}",
        ]

    print_table(
        ["Reader", "Configuration", "MB/s", "Range", "M tokens/s", "Headrace's ratio"],
        ([*names, *figures(rates)] for names, rates in zip(measures, outcomes, strict=True)),
    )
