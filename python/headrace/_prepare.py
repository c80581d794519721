"""`headrace prepare`, as a function."""

import atexit
import datetime
import os
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Literal, overload

from headrace import _arguments, _core
from headrace._dataset import Dataset
from headrace._media_dataset import MediaDataset
from headrace._plugins import threads_of_our_own
from headrace.errors import UsageError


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


@overload
def prepare(
    inputs: _arguments.Place | Iterable[_arguments.Place],
    *,
    media: Literal[True],
    tokenizer: _arguments.Place | None = None,
    output: _arguments.Place,
    on_error: Literal["keep", "fail", "skip"] | None = None,
    eos: bool = True,
    eos_token: str | None = None,
    special_tokens: bool = True,
    keep_crlf: bool = False,
    shard_size: int | str | None = None,
    threads: int | None = None,
    engine: Literal["auto", "tokenizers", "fast"] = "auto",
    catalog: _arguments.Place | None = None,
    progress: Callable[[int, int], object] | None = None,
) -> MediaDataset: ...


@overload
def prepare(
    inputs: _arguments.Place | Iterable[_arguments.Place] = (),
    *,
    media: Literal[False] = False,
    tokenizer: _arguments.Place | None = None,
    output: _arguments.Place,
    like: _arguments.Place | None = None,
    text_field: str = "text",
    format: Literal["auto", "jsonl", "parquet", "text"] = "auto",
    on_error: Literal["fail", "skip"] | None = None,
    eos: bool = True,
    eos_token: str | None = None,
    special_tokens: bool = True,
    keep_crlf: bool = False,
    dtype: Literal["auto", "uint16", "int32"] = "auto",
    shard_size: int | str | None = None,
    threads: int | None = None,
    engine: Literal["auto", "tokenizers", "fast"] = "auto",
    chat: bool = False,
    chat_template: _arguments.Place | None = None,
    template_args: Mapping[str, Any] | None = None,
    template_date: datetime.date | str | None = None,
    max_length: int | None = None,
    too_long: Literal["drop", "truncate"] | None = None,
    refuse_special: bool = False,
    catalog: _arguments.Place | None = None,
    progress: Callable[[int, int], object] | None = None,
) -> Dataset: ...


def prepare(
    inputs: _arguments.Place | Iterable[_arguments.Place] = (),
    *,
    media: bool = False,
    tokenizer: _arguments.Place | None = None,
    output: _arguments.Place,
    like: _arguments.Place | None = None,
    text_field: str = "text",
    format: Literal["auto", "jsonl", "parquet", "text"] = "auto",
    on_error: Literal["keep", "fail", "skip"] | None = None,
    eos: bool = True,
    eos_token: str | None = None,
    special_tokens: bool = True,
    keep_crlf: bool = False,
    dtype: Literal["auto", "uint16", "int32"] = "auto",
    shard_size: int | str | None = None,
    threads: int | None = None,
    engine: Literal["auto", "tokenizers", "fast"] = "auto",
    chat: bool = False,
    chat_template: _arguments.Place | None = None,
    template_args: Mapping[str, Any] | None = None,
    template_date: datetime.date | str | None = None,
    max_length: int | None = None,
    too_long: Literal["drop", "truncate"] | None = None,
    refuse_special: bool = False,
    catalog: _arguments.Place | None = None,
    progress: Callable[[int, int], object] | None = None,
) -> Dataset | MediaDataset:
    """Tokenize files, folders and patterns into a new dataset. The options are the command's.

    `progress` is called often with the input bytes done and in all. After an interruption, the
    same call goes on where it stopped. With `media` it repacks samples into tars, and starts again.
    """
    places = [inputs] if isinstance(inputs, str | bytes | os.PathLike) else inputs
    chat_options = _core.ChatOptions(
        enabled=chat,
        template_file=_arguments.place("chat_template", chat_template or ""),
        arguments=(
            ""
            if template_args is None
            else _arguments.as_json("template_args", template_args, UsageError)
        ),
        date=str(template_date or ""),
        max_length=None if max_length is None else _arguments.count("max_length", max_length),
        too_long=too_long or "",
        refuse_special=refuse_special,
    )
    with threads_of_our_own(), _stopped_at_exit(progress) as report:
        found = _core.prepare(
            inputs=[_arguments.place("an input", place) for place in places],
            output=_arguments.place("output", output),
            tokenizer=_arguments.place("tokenizer", tokenizer or ""),
            eos_token=eos_token,
            engine=engine,
            text_field=text_field,
            keep_crlf=keep_crlf,
            format=format,
            dtype=dtype,
            on_error=on_error or "",
            eos=eos,
            special_tokens=special_tokens,
            shard_bytes=_arguments.size("shard_size", shard_size or 0),
            threads=_arguments.count("threads", threads or 0),
            chat=chat_options,
            like=_arguments.place("like", like or ""),
            media=media,
            access=_core.Access(*_arguments.access(None, None, None, catalog)),
            progress=report,
        )
    for warning in found:
        warnings.warn(warning, stacklevel=2)
    return (MediaDataset if media else Dataset)(output, catalog=catalog)
