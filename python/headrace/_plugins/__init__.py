"""What the core's `prepare` calls for the libraries that only Python has. See prepare/plugins.h.

Those libraries are imported only when they are asked for.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from headrace._plugins.parquet import read_parquet
from headrace._plugins.tokenizer import load_tokenizer

__all__ = ["load_tokenizer", "read_parquet", "threads_of_our_own"]

_PARALLELISM = "TOKENIZERS_PARALLELISM"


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
