"""What the core calls for the libraries that only Python has. See prepare/plugins.h and cli/cli.h.

Those libraries are imported only when they are asked for.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from headrace._plugins.parquet import read_parquet, read_parquet_rows
from headrace._plugins.tokenizer import load_tokenizer
from headrace.errors import Error

__all__ = [
    "load_chat",
    "load_tokenizer",
    "open_pickled",
    "read_parquet",
    "read_parquet_rows",
    "threads_of_our_own",
]

_PARALLELISM = "TOKENIZERS_PARALLELISM"


def load_chat(*arguments: Any) -> Any:
    from headrace._plugins import chat

    return chat.load_chat(*arguments)


def open_pickled(*arguments: Any) -> Any:
    try:
        from headrace.torch import _pickled
    except ModuleNotFoundError:
        raise Error("reading a pickle of tensors needs PyTorch", "pip install torch") from None
    return _pickled.open_pickled(*arguments)


@contextmanager
def threads_of_our_own() -> Iterator[None]:
    """Make `tokenizers` work on the thread that calls it, since the core has one for each core."""
    before = os.environ.get(_PARALLELISM)
    os.environ[_PARALLELISM] = "false"
    try:
        yield
    finally:
        if before is None:
            os.environ.pop(_PARALLELISM, None)
        else:
            os.environ[_PARALLELISM] = before
