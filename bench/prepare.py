"""`headrace prepare`, from start to exit, beside the `tokenizers` library's own batch speed."""

import json
import shutil
import sysconfig
import time
from functools import partial
from pathlib import Path
from statistics import median

import huggingface_hub
import tokenizers

import headrace
from bench.workspace import HEADRACE, Workspace, output_of, print_table

_TOKENIZER = "openai-community/gpt2"
_BATCH_DOCUMENTS = 1000
_DOCUMENT_CHARACTERS = 4000


def _real_text() -> list[str]:
    """Python's documentation, as source and as HTML, and its library, in web-sized documents."""
    documentation = next(Path("/usr/share/doc").glob("python3*/html"))
    library = Path(sysconfig.get_path("stdlib"))
    files = [*documentation.rglob("*.txt"), *documentation.rglob("*.html"), *library.rglob("*.py")]
    texts = []
    for file in sorted(file for file in files if "site-packages" not in file.parts):
        text = file.read_text(encoding="utf-8", errors="ignore")
        starts = range(0, len(text), _DOCUMENT_CHARACTERS)
        texts += [text[start : start + _DOCUMENT_CHARACTERS] for start in starts]
    return texts


def _library_seconds(definition: str, texts: list[str]) -> float:
    """Only the encoding is timed: no loading, reading, taking of ids or writing."""
    tokenizer = tokenizers.Tokenizer.from_file(definition)
    start = time.perf_counter()
    for first in range(0, len(texts), _BATCH_DOCUMENTS):
        tokenizer.encode_batch_fast(texts[first : first + _BATCH_DOCUMENTS])
    return time.perf_counter() - start


def _prepare_seconds(corpus: Path, output: Path, tokenizer: str, engine: str) -> float:
    shutil.rmtree(output, ignore_errors=True)
    flags = "--tokenizer", tokenizer, "--engine", engine, "--output", output
    start = time.perf_counter()
    output_of(HEADRACE, "prepare", corpus, *flags)
    return time.perf_counter() - start


def run(workspace: Workspace) -> None:
    texts = _real_text()
    corpus = workspace.folder / "text.jsonl"
    corpus.parent.mkdir(parents=True, exist_ok=True)
    corpus.write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
    megabytes = sum(len(text.encode()) for text in texts) / 1e6
    definition = huggingface_hub.hf_hub_download(_TOKENIZER, "tokenizer.json")
    plain, fast, raw = (workspace.folder / f"text-{name}" for name in ("plain", "fast", "bytes"))
    library = f"`tokenizers` {tokenizers.__version__}, `encode_batch_fast` alone"
    contenders = {
        library: partial(_library_seconds, definition, texts),
        "**`prepare`**": partial(_prepare_seconds, corpus, plain, definition, "tokenizers"),
        "`prepare` with `[fast]`": partial(_prepare_seconds, corpus, fast, definition, "fast"),
        "`prepare --tokenizer bytes`": partial(_prepare_seconds, corpus, raw, "bytes", "auto"),
    }
    seconds: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(min(workspace.repeats, 3)):
        for name, measure in contenders.items():
            seconds[name].append(measure())
    if len({headrace.Dataset(output).info["fingerprint"] for output in (plain, fast)}) != 1:
        raise SystemExit("the two engines gave different tokens")

    print_table(
        [f"{megabytes:.0f} MB of text, GPT-2", "Seconds", "MB/s", "Of the library's speed"],
        (
            [
                name,
                f"{median(values):.2f}",
                f"{megabytes / median(values):.1f}",
                f"{median(seconds[library]) / median(values):,.0%}",
            ]
            for name, values in seconds.items()
        ),
    )
