"""Break mounts, nodes, databases, links and members, and check the volume. As root."""

import argparse
import shutil
import sys
import tempfile
import traceback
from collections import Counter
from pathlib import Path

from tests.faults.run import run_seed
from tests.faults.world import run_servers


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tests.faults", description=__doc__)
    parser.add_argument("--seeds", type=int, default=1000, help="how many")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    arguments = parser.parse_args()
    folder = Path(tempfile.mkdtemp(prefix="headrace-faults-"))
    total: Counter[str] = Counter()
    failed = []
    with run_servers(folder) as servers:
        for seed in range(arguments.first, arguments.first + arguments.seeds):
            try:
                happened = run_seed(seed, servers, folder / str(seed))
            except AssertionError:
                failed.append(seed)
                print(f"seed {seed} failed:\n{traceback.format_exc()}", flush=True)
                continue
            shutil.rmtree(folder / str(seed))
            total += happened
            print(f"seed {seed}: {dict(happened)}", flush=True)
    print(f"{arguments.seeds - len(failed)} of {arguments.seeds} passed: {dict(total)}")
    if failed:
        sys.exit(f"these failed, and their logs are in {folder}: {failed}")
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
