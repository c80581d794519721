"""Checks of arguments on their way to the core, so that a wrong one is named."""

import json
import operator
import os
from collections.abc import Mapping, Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any, Literal

from headrace import _core
from headrace.errors import Error, UsageError

Place = str | bytes | os.PathLike[str] | os.PathLike[bytes]
Eviction = Literal["planned", "lru", "ttl"]
Priority = Literal["background", "normal", "urgent"]
Names = str | Sequence[str]  # In a string, commas divide them.


def place(name: str, value: Place) -> bytes:
    try:
        return os.fsencode(value)
    except (TypeError, UnicodeError):
        raise UsageError(f"{name} must be a path, not {value!r:.80}") from None


def count(name: str, value: int, *, bits: int = 32) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        number = -1
    if not 0 <= number < 1 << bits:
        raise UsageError(
            f"{name} must be a whole number from 0 to 2**{bits} - 1, not {value!r:.80}"
        )
    return number


def size(name: str, value: int | str) -> int:
    return _core.parse_size(value) if isinstance(value, str) else count(name, value, bits=62)


def positive(name: str, value: int | None, *, bits: int = 32) -> int:
    """0 stands for None."""
    if value is None:
        return 0
    if count(name, value, bits=bits) == 0:
        raise UsageError(f"{name} must be 1 or more, or None")
    return operator.index(value)


def seconds(name: str, value: float | str | timedelta) -> float:
    number = value.total_seconds() if isinstance(value, timedelta) else value
    if isinstance(number, str):
        number = _core.parse_duration(name, number)
    if not isinstance(number, int | float) or not 0 <= number <= 1e9:
        raise UsageError(f"{name} must be seconds, or a time such as '10m', not {value!r:.80}")
    return number


def cache(
    folder: Place | None, size: int | str | None, eviction: str | None, ttl: float | str | None
) -> tuple[bytes, str, str, str]:
    """The arguments of `_core.CacheSettings`, which checks them."""
    size, eviction, ttl = ("" if value is None else str(value) for value in (size, eviction, ttl))
    return b"" if folder is None else place("cache_dir", folder), size, eviction, ttl


def names(name: str, value: Names | None) -> list[str] | None:
    if isinstance(value, str):
        return [part.strip() for part in value.split(",") if part.strip()]
    if value is None:
        return None
    if not isinstance(value, Sequence) or not all(isinstance(part, str) for part in value):
        raise UsageError(f"{name} must be a string or several, not {value!r:.80}")
    return list(value)


def access(
    nodes: Names | None, zone: str | None, access_key: str | None, catalog: Place | None
) -> tuple[str, str, str, bytes]:
    """The arguments of `_core.Access`. They mean the same in another working folder."""
    database = place("catalog", catalog or "")
    if database and b":" not in database and b"=" not in database:
        database = os.fsencode(Path(os.fsdecode(database)).expanduser().absolute())
    cluster = ",".join(names("cluster", nodes) or [])
    return cluster, str(zone or ""), str(access_key or ""), database


def _plain(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "tolist"):  # NumPy's and PyTorch's numbers.
        return value.tolist()
    raise TypeError(f"it holds {value!r:.80}")


def as_json(name: str, value: Any, error: type[Error]) -> str:
    try:
        return json.dumps(value, default=_plain, allow_nan=False)
    except (TypeError, ValueError, RecursionError) as problem:
        raise error(f"{name} must be made of strings and finite numbers: {problem}") from None
