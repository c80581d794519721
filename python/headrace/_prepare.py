"""`headrace prepare`, as a function."""

import atexit
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Literal

from headrace import _arguments, _core
from headrace._dataset import Dataset
from headrace._plugins import threads_of_our_own


@contextmanager
def _stopped_at_exit(
    progress: Callable[[int, int], object] | None,
) -> Iterator[Callable[[int, int], None]]:
    """The core's threads call into Python, so in a daemon thread they must stop before it does."""
    stopping, stopped, process = threading.Event(), threading.Event(), os.getpid()

    def report(done: int, total: int) -> None:
        if stopping.is_set():
            raise SystemExit
        if progress is not None:
            progress(done, total)

    def stop() -> None:
        stopping.set()
        if os.getpid() == process:
            stopped.wait()

    atexit.register(stop)
    try:
        yield report
    finally:
        if not stopping.is_set():
            atexit.unregister(stop)
        stopped.set()


def prepare(
    inputs: _arguments.Place | Iterable[_arguments.Place],
    *,
    tokenizer: _arguments.Place,
    output: _arguments.Place,
    text_field: str = "text",
    format: Literal["auto", "jsonl", "parquet", "text"] = "auto",
    on_error: Literal["fail", "skip"] = "fail",
    eos: bool = True,
    eos_token: str | None = None,
    special_tokens: bool = True,
    keep_crlf: bool = False,
    dtype: Literal["auto", "uint16", "int32"] = "auto",
    shard_size: int | str | None = None,
    threads: int | None = None,
    engine: Literal["auto", "tokenizers", "fast"] = "auto",
    progress: Callable[[int, int], object] | None = None,
) -> Dataset:
    """Tokenize files, folders and patterns into a new dataset. The options are the command's.

    `progress` is called often with the input bytes done and in all. After an interruption, the
    same call goes on where it stopped.
    """
    places = [inputs] if isinstance(inputs, str | bytes | os.PathLike) else inputs
    with threads_of_our_own(), _stopped_at_exit(progress) as report:
        _core.prepare(
            inputs=[_arguments.place("an input", place) for place in places],
            output=_arguments.place("output", output),
            tokenizer=_arguments.place("tokenizer", tokenizer),
            eos_token=eos_token,
            engine=engine,
            text_field=text_field,
            keep_crlf=keep_crlf,
            format=format,
            dtype=dtype,
            on_error=on_error,
            eos=eos,
            special_tokens=special_tokens,
            shard_bytes=_arguments.size("shard_size", shard_size or 0),
            threads=_arguments.count("threads", threads or 0),
            progress=report,
        )
    return Dataset(output)
