"""Write a folder of Megatron pairs in a peer's format: NAME PAIRS OUTPUT SHARD_BYTES."""

import importlib
import sys
from pathlib import Path

from bench.peers import environment
from bench.peers.pair import Pair


def main() -> None:
    name, pairs, output, shard_bytes = sys.argv[1:]
    environment.prepare(Path(output).parent)
    indexes = sorted(Path(pairs).glob("*.idx"))
    rows = (row for index in indexes for row in Pair(index.with_suffix("")).rows())
    module = {"mosaic": "mosaic_mds", "litdata": "litdata_tokens"}[name]
    importlib.import_module(f"bench.peers.{module}").write(rows, Path(output), int(shard_bytes))


if __name__ == "__main__":
    main()
