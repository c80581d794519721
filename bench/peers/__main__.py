"""Measure one peer loader on a Megatron pair and print the result as one line of JSON."""

import argparse
import importlib
import importlib.metadata
import json
import sys
from contextlib import redirect_stdout
from pathlib import Path

from bench.peers import environment
from bench.peers.measure import convert_once, measure
from bench.peers.pair import Pair
from bench.peers.peer import WORKER_COUNTS
from bench.peers.workload import BATCH_ROWS

_MODULES = {
    "megatron": "megatron_gpt",
    "mosaic": "mosaic_mds",
    "litdata": "litdata_tokens",
    "grain": "grain_packed",
    "hf_streaming": "hf_streaming",
    "numpy_slices": "numpy_slices",
}

# On a smaller corpus a worker might never fill a batch, and would spin through empty epochs.
_MINIMUM_ROWS = 4 * BATCH_ROWS * max(WORKER_COUNTS)


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench.peers", description=__doc__)
    parser.add_argument("name", choices=_MODULES)
    parser.add_argument("--pair", type=Path, required=True, help="prefix of the .bin and .idx")
    parser.add_argument("--work", type=Path, required=True, help="where conversions are kept")
    parser.add_argument("--seconds", type=float, default=5.0, help="length of each repeat")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument(
        "--index-only", action="store_true", help="megatron: measure building its indices instead"
    )
    arguments = parser.parse_args()
    if arguments.index_only and arguments.name != "megatron":
        parser.error("--index-only is for megatron")
    if not arguments.seconds > 0 or arguments.repeats < 1:
        parser.error("--seconds and --repeats must be positive")
    try:
        Pair(arguments.pair).lengths()
        if len(Pair(arguments.pair).rows()) < _MINIMUM_ROWS:
            parser.error(f"the pair must fill at least {_MINIMUM_ROWS} rows")
    except (OSError, ValueError) as error:
        parser.error(str(error))
    return arguments


def _result(arguments: argparse.Namespace) -> dict[str, object]:
    name, pair, work = arguments.name, Pair(arguments.pair.resolve()), arguments.work.resolve()
    work.mkdir(parents=True, exist_ok=True)
    environment.prepare(work)
    peer = importlib.import_module(f"bench.peers.{_MODULES[name]}")
    if arguments.index_only:
        figures = peer.measure_index(pair, work, arguments.repeats)
    else:
        folder = work / f"{name}-{pair.fingerprint()}"
        convert_once(peer, pair, folder)
        figures = measure(
            peer,
            pair,
            folder,
            seconds=arguments.seconds,
            repeats=arguments.repeats,
            documents=name != "numpy_slices",
        )
    return {"name": name, "version": importlib.metadata.version(peer.DISTRIBUTION), **figures}


def main() -> None:
    arguments = _arguments()
    # Some peers print their progress.
    with redirect_stdout(sys.stderr):
        result = _result(arguments)
    print(json.dumps(result))


if __name__ == "__main__":
    main()
