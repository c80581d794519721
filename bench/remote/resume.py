"""The time to the first batch after a resume, with an empty cache and 20 ms round trips.

Each loader goes to mid-epoch, in batches of 8 rows, and its own `state_dict()` is kept. A new
process, with its imports done, is then timed from constructing the loader, through loading that
state, to the first batch, which must be the one that the first process went on to. The requests
and bytes are those of the requests that had begun by then, reading ahead included.

The bare Megatron pair has the index of a corpus of 20 B tokens: 24 M documents. They are a 25th as
long, so each block of tokens takes 25 times the usual share of the index.
"""

import hashlib
import json
from functools import partial
from statistics import median

from bench.remote.contenders import (
    Contender,
    FailedError,
    Result,
    best_of,
    execute,
    in_turns,
    ours,
    peer,
)
from bench.remote.server import Server, serve
from bench.workspace import SEQ_LEN, Workspace, print_table

_ROWS = 8
_RTT_MS = 20


def _peers(server: Server) -> list[Contender]:
    # Small shards, no workers to start, and the least that can be fetched before the first batch.
    return [
        peer(server, "mosaic", 16, workers=0, shuffle_shards=1),
        peer(server, "litdata", 16, workers=0),
        peer(server, "litdata", 16, workers=0, async_prefetch=False),
    ]


def _saved(server: Server, contender: Contender) -> Result:
    """The state, and the digest of the batch that follows it."""
    job = contender.job("save", _ROWS, steps=server.dataset().token_bytes // (4 * _ROWS * SEQ_LEN))
    name = hashlib.sha256(repr(job).encode()).hexdigest()[:12]
    file = server.workspace.folder / f"state-{name}.json"
    if not file.exists():
        with server.proxy(log=False) as proxy:
            file.write_text(json.dumps(execute(server, proxy, job)))
    return dict(json.loads(file.read_text()))


def _measure(server: Server, contender: Contender, _turn: int = 0) -> Result:
    saved = _saved(server, contender)
    with server.proxy(rtt_ms=_RTT_MS) as proxy:
        result = execute(server, proxy, contender.job("resume", _ROWS, state=saved["state"]))
        requests = [request for request in proxy.requests() if request.time < result["end"]]
    if result["digest"] != saved["digest"]:
        raise FailedError("resumed at another batch")
    return result | {
        "requests": len(requests),
        "bytes": sum(request.bytes for request in requests),
        "index": sum(each.bytes for each in requests if each.path.endswith((".idx", "index.json"))),
    }


def _figures(results: list[Result] | FailedError) -> list[str]:
    if isinstance(results, FailedError):
        return [str(results), *[""] * 4]
    return [
        f"{median(result['seconds'] for result in results):.2f}",
        f"{max(result['seconds'] for result in results):.2f}",
        f"{median(result['requests'] for result in results):,.0f}",
        f"{median(result['bytes'] for result in results) / 2**20:.1f}",
        f"{median(result['index'] for result in results) / 2**20:.2f}",
    ]


def run(workspace: Workspace) -> None:
    with serve(workspace) as server:
        pair, index_bytes = server.bare_pair()
        contenders = [
            ours(server, server.dataset().place),
            ours(
                server, pair, f"Headrace, a bare pair with {index_bytes / 2**20:.0f} MiB of index"
            ),
        ]
        if workspace.with_peers:
            contenders += best_of(_peers(server), lambda each: _measure(server, each)["seconds"])
        measures = (partial(_measure, server, each) for each in contenders)
        outcomes = in_turns(measures, workspace.repeats)
    print_table(
        ["Loader", "Configuration", "Median s", "Worst s", "Requests", "MiB", "MiB of index"],
        (
            [each.title, each.configuration, *_figures(results)]
            for each, results in zip(contenders, outcomes, strict=True)
        ),
    )
