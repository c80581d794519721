"""Bytes fetched over bytes used, summed over 8 hosts with separate caches, in one epoch.

Each host has one rank, and a cache with room for everything. They run one after another, since
they share nothing. Fetched is every byte of every answer's body, indexes and checksums too; used
is two for each token delivered. Nothing here is timed, so each is run once.

The peers are told their place among 8 nodes by the variables that their launchers set.
"""

from bench.remote.contenders import Contender, FailedError, execute, ours, peer
from bench.remote.server import Server, serve
from bench.workspace import Workspace, print_table

_HOSTS = 8
_GLOBAL_BATCHES = 64, 512


def _peers(server: Server) -> list[Contender]:
    # They fetch whole shards, so small ones waste least.
    return [
        peer(server, "mosaic", 16, workers=0, predownload=1 << 30),
        peer(server, "litdata", 16, workers=0),
    ]


def _ratio(server: Server, contender: Contender, global_batch: int) -> str:
    ranks = tuple(range(_HOSTS))
    # The peers take seconds to import, and keep nothing between datasets.
    processes = [(rank,) for rank in ranks] if contender.loader == "headrace" else [ranks]
    rows = global_batch // _HOSTS
    jobs = [contender.job("epoch", rows, hosts=_HOSTS, ranks=each) for each in processes]
    with server.proxy(log=False) as proxy:
        try:
            tokens = sum(execute(server, proxy, job)["tokens"] for job in jobs)
        except FailedError as error:
            return str(error)
        return f"{proxy.counters().bytes_down / (2 * tokens):.3f}"


def run(workspace: Workspace) -> None:
    with serve(workspace) as server:
        contenders = [ours(server, server.dataset().place)]
        contenders += _peers(server) if workspace.with_peers else []
        rows = [
            [each.title, each.configuration, *(_ratio(server, each, n) for n in _GLOBAL_BATCHES)]
            for each in contenders
        ]
    print_table(["Loader", "Configuration", *(f"Batch of {n}" for n in _GLOBAL_BATCHES)], rows)
