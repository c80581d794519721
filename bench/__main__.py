"""Run the benchmarks, and print their tables as Markdown. docs/benchmarks.md has the methods."""

import argparse
from pathlib import Path

from bench import prepare, quality, startup, throughput
from bench.workspace import Workspace

_BENCHMARKS = {
    "throughput": throughput.run,
    "startup": startup.run,
    "quality": quality.run,
    "prepare": prepare.run,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(_BENCHMARKS)}")
    parser.add_argument("--work", type=Path, default=Path("build/bench"), help="needs 4 GB")
    parser.add_argument("--repeats", type=int, default=5)
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(_BENCHMARKS):
        parser.error(f"no benchmark is called {', '.join(unknown)}")
    workspace = Workspace(arguments.work.resolve(), arguments.repeats)
    for name in arguments.names or _BENCHMARKS:
        print(f"\n## {name}", flush=True)
        _BENCHMARKS[name](workspace)


if __name__ == "__main__":
    main()
