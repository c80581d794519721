"""A leaf's name is its keys with dots between. Its path tells how to divide the name again.

The path has a word for each key: a letter for its kind, and its length in characters.
"""

import ast
import collections
import re
from collections.abc import Container, Iterable, Iterator, Mapping
from typing import Any

import torch

from headrace.errors import CorruptError
from headrace.torch import _objects

TEXT, NUMBER, LIST, TUPLE = "kilt"
LITERAL = "r"  # A dict's key that is a tuple, as Python writes it.
Key = tuple[str, Any]
_KINDS = {str: TEXT, int: NUMBER, tuple: LITERAL}


def _is_literal(key: Any) -> bool:
    if type(key) is tuple:
        return all(map(_is_literal, key))
    return key is None or type(key) in (str, int, bool)


def _read_key(kind: str, text: str) -> Any:
    if kind != LITERAL:
        return text if kind == TEXT else int(text)
    key = ast.literal_eval(text)
    if type(key) is not tuple or not _is_literal(key) or str(key) != text:
        raise ValueError(text)
    return key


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
            keys.append((item[0], _read_key(item[0], key)))
            at += len(key) + 1
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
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


def has_odd_keys(value: Any) -> bool:
    """Whether it is a dict that may be saved as one plain value, even with tensors in it."""
    return isinstance(value, Mapping) and not set(map(type, value)) <= {str, int}


def leaves(name: str, value: Any, saved: Container[str] = ()) -> Iterator[tuple[str, Any]]:
    """The tensors and generators in it, by name, but for those in a dict that is `saved` whole."""
    if isinstance(value, torch.Tensor | torch.Generator):
        yield name, value
    elif not (name in saved and has_odd_keys(value)):
        for _, key, child in children(value) or ():
            yield from leaves(f"{name}.{key}", child, saved)


def conform(saved: Any, current: Any) -> Any:
    """Gives a saved dict the class and the keys' type that it has now. DCP has only strings."""
    if isinstance(saved, list) and isinstance(current, list) and len(saved) == len(current):
        return list(map(conform, saved, current))
    if not isinstance(saved, dict) or not isinstance(current, Mapping):
        return saved
    has_numbers = bool(current) and all(type(key) is int for key in current)
    known = {str(key): key for key in current}
    result: Any = collections.Counter() if isinstance(current, collections.Counter) else {}
    for key, value in saved.items():
        if isinstance(key, str) and key not in current:
            key = int(key) if has_numbers and re.fullmatch("-?[0-9]+", key) else known.get(key, key)
        result[key] = conform(value, current.get(key))
    return result if result or isinstance(current, collections.Counter) else saved


def _divides(value: Mapping[Any, Any]) -> bool:
    return all(type(key) in _KINDS and _is_literal(key) for key in value) and has_tensors(value)


def children(value: Any) -> list[tuple[str, Any, Any]] | None:
    """Each one's kind, key and value; None for a leaf. The names are those that DCP would give."""
    if isinstance(value, Mapping):
        if not value or (has_odd_keys(value) and not _divides(value)):
            return None
        return [(_KINDS[type(key)], key, v) for key, v in value.items()]
    if isinstance(value, list | tuple):
        is_list = isinstance(value, list)
        if has_tensors(value) or (is_list and any(isinstance(v, Mapping) and v for v in value)):
            return [(LIST if is_list else TUPLE, index, v) for index, v in enumerate(value)]
    return None
