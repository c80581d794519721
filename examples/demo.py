"""The main job on real text: prepare two sources, mix and pack them, stop, and resume."""

import itertools
import json
import pydoc_data.topics
import sysconfig
import tempfile
import time
from pathlib import Path

import numpy as np

import headrace

TOKENIZER = "openai-community/gpt2"
RECIPE = """\
seed = 1234
seq_len = 4096
global_batch = 8

[sources.docs]
path = "docs"
weight = 0.7

[sources.code]
path = "code"
weight = 0.3
"""
STOP_STEP = 100
LAST_STEP = 300


def python_documentation(folder: Path) -> Path:
    """Debian's python3-doc, or else the language reference that `help()` shows."""
    for sources in Path("/usr/share/doc").glob("python3*/html/_sources"):
        return sources
    topics = folder / "topics.jsonl"
    lines = (json.dumps({"text": text}) + "\n" for text in pydoc_data.topics.topics.values())
    topics.write_text("".join(lines))
    return topics


def python_source() -> list[Path]:
    library = Path(sysconfig.get_path("stdlib"))
    others = {"site-packages", "dist-packages", "test", "tests"}
    return [
        f for f in sorted(library.rglob("*.py")) if not others & set(f.relative_to(library).parts)
    ]


def prepare(folder: Path, tokenizer: str) -> None:
    for name, inputs in ("docs", [python_documentation(folder)]), ("code", python_source()):
        start = time.perf_counter()
        dataset = headrace.prepare(
            inputs, tokenizer=tokenizer, output=folder / name, on_error="skip"
        )
        seconds = time.perf_counter() - start
        print(f"   {name}: {len(dataset):,} documents, {dataset.tokens:,} tokens, {seconds:.1f} s")


def global_batches(loaders: list[headrace.Loader], steps: int) -> list[np.ndarray]:
    """Each step's ids, labels and positions, with the ranks' rows in order."""
    return [
        np.concatenate([np.stack(list(next(loader).values())) for loader in loaders], axis=1)
        for _ in range(steps)
    ]


def ranks(recipe: Path, world_size: int) -> list[headrace.Loader]:
    return [headrace.Loader(recipe, rank=rank, world_size=world_size) for rank in range(world_size)]


def stop_and_resume(recipe: Path) -> None:
    print(f"\n3. Read {STOP_STEP} steps on 4 ranks, stop, and resume on 2")
    before = ranks(recipe, 4)
    batches = global_batches(before, STOP_STEP)
    saved = json.dumps(before[0].state_dict())
    print(f"   the state is {len(saved)} bytes of JSON")
    after = ranks(recipe, 2)
    for loader in after:
        loader.load_state_dict(json.loads(saved))
    batches += global_batches(after, LAST_STEP - STOP_STEP)
    unbroken = global_batches(ranks(recipe, 1), LAST_STEP)
    if not np.array_equal(batches, unbroken):
        raise SystemExit("   the batches differ from an unbroken run's")
    print(f"   all {LAST_STEP} batches match an unbroken run on 1 rank")


def show_speed(recipe: Path) -> None:
    print("\n4. Read for two seconds, with checksums on")
    loader = headrace.Loader(recipe, rank=0, world_size=1)
    start = time.perf_counter()
    for _ in itertools.takewhile(lambda _: time.perf_counter() - start < 2, loader):
        pass
    seconds = time.perf_counter() - start
    stats = loader.stats()
    shares = [f"{n} {s['tokens'] / stats['tokens']:.1%}" for n, s in stats["sources"].items()]
    print(f"   {stats['tokens'] / seconds / 1e6:,.0f} M tokens/s")
    print(f"   rows {stats['fill']:.2%} full; {', '.join(shares)}")


def main() -> None:
    with tempfile.TemporaryDirectory(prefix="headrace-demo-") as temporary:
        folder = Path(temporary)
        print(f"1. Prepare Python's documentation and source with {TOKENIZER}")
        try:
            prepare(folder, TOKENIZER)
        except headrace.NotFoundError as problem:
            print(f"   {problem.message}\n   using the built-in `bytes` tokenizer instead")
            prepare(folder, "bytes")

        print("\n2. Mix and pack them by this recipe\n")
        print("".join(f"   {line}" for line in RECIPE.splitlines(keepends=True)), end="")
        recipe = folder / "recipe.toml"
        recipe.write_text(RECIPE)

        stop_and_resume(recipe)
        show_speed(recipe)


if __name__ == "__main__":
    main()
