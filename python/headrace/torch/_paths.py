"""A leaf's name is its keys with dots between. Its path tells how to divide the name again.

The path has a word for each key: a letter for its kind, and its length in characters.
"""

from collections.abc import Iterable, Mapping
from typing import Any

import torch

from headrace.errors import CorruptError
from headrace.torch import _objects

TEXT, NUMBER, LIST, TUPLE = "kilt"
Key = tuple[str, str | int]


def word(kind: str, key: str) -> str:
    return f"{kind}{len(key)}"


def join(keys: Iterable[Key]) -> str:
    return " ".join(word(kind, str(key)) for kind, key in keys)


def split(name: str, path: str) -> list[Key]:
    if not path:
        return [(TEXT, key) for key in name.split(".", 1)]
    keys: list[Key] = []
    at = 0
    try:
        for item in path.split(" "):
            key = name[at : at + int(item[1:])]
            keys.append((item[0], key if item[0] == TEXT else int(key)))
            at += len(key) + 1
    except ValueError:
        at = -1
    if at != len(name) + 1:
        raise CorruptError(f"the saved name {name!r} does not fit its path {path!r}")
    return keys


def has_tensors(value: Any) -> bool:
    """Whether anything in it is restored in place."""
    if isinstance(value, Mapping):
        return any(map(has_tensors, value.values()))
    if isinstance(value, list | tuple):
        return any(map(has_tensors, value))
    return isinstance(value, torch.Tensor | torch.Generator) or _objects.is_stateful(value)


def children(value: Any) -> list[tuple[str, Any, Any]] | None:
    """Each one's kind, key and value; None for a leaf. The names are those that DCP would give."""
    if isinstance(value, Mapping):
        items = [(TEXT if isinstance(key, str) else NUMBER, key, v) for key, v in value.items()]
        is_plain = all(kind == TEXT or type(key) is int for kind, key, _ in items)
        return items if items and is_plain and type(value).__name__ != "Counter" else None
    if isinstance(value, list | tuple):
        is_list = isinstance(value, list)
        if has_tensors(value) or (is_list and any(isinstance(v, Mapping) and v for v in value)):
            return [(LIST if is_list else TUPLE, index, v) for index, v in enumerate(value)]
    return None
