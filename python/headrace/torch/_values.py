"""Plain values as JSON, exactly. What JSON lacks is an object whose "$" names the kind."""

import base64
import collections
import enum
import io
import json
import math
import pathlib
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch

from headrace.errors import CorruptError, UsageError
from headrace.torch import _tensors

_DEEPEST = 16
_COLLECTIONS: dict[str, Any] = {
    "size": torch.Size,
    "tuple": tuple,
    "set": set,
    "frozenset": frozenset,
}


class Pickled(bytes):
    """The bytes of `torch.save`, for a value that the user let be stored so."""


def _text(data: bytes | bytearray) -> str:
    return base64.b64encode(data).decode()


def _tagged(kind: str, value: Any) -> dict[str, Any]:
    return {"$": kind, "value": value}


def _is_unicode(text: str) -> bool:
    return text.isascii() or not any("\ud800" <= letter <= "\udfff" for letter in text)


def _encode_scalar(value: Any) -> Any:
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, int):
        return int(value) if -(2**63) <= value < 2**64 else _tagged("int", hex(value))
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else _tagged("float", str(value))
    if isinstance(value, str):
        if _is_unicode(value):
            return str(value)
        return _tagged("str", _text(value.encode("utf-8", "surrogatepass")))
    if isinstance(value, bytes | bytearray):
        kind = "pickle" if isinstance(value, Pickled) else type(value).__name__
        return _tagged(kind if kind in _DECODERS else "bytes", _text(value))
    if isinstance(value, io.BytesIO):
        return _tagged("bytesio", _text(value.getvalue()))
    if isinstance(value, complex):
        return _tagged("complex", [repr(value.real), repr(value.imag)])
    if isinstance(value, torch.dtype):
        return _tagged("dtype", str(value).removeprefix("torch."))
    if isinstance(value, torch.device):
        return _tagged("device", str(value))
    if isinstance(value, pathlib.PurePath):
        return _tagged("path", _encode_scalar(str(value)))
    raise TypeError(f"a {type(value).__name__}")


def _encode(value: Any, depth: int) -> Any:
    if depth > _DEEPEST:
        raise TypeError(f"more than {_DEEPEST} levels")
    if isinstance(value, enum.Enum):  # It would come back as its value.
        raise TypeError(f"a {type(value).__name__}")
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biufcSUmM":
        kind = "array" if isinstance(value, np.ndarray) else "numpy"
        return _tagged(kind, [value.dtype.str, list(value.shape), _text(value.tobytes())])
    if type(value) in _tensors.PLAIN:
        data = _tensors.as_integers(_tensors.check_dense("in a value", value)).cpu().numpy()
        dtype = _tensors.name_of("in a value", value.dtype)
        return _tagged("tensor", [dtype, list(value.shape), _text(data.tobytes())])
    if isinstance(value, Mapping):
        is_counter = isinstance(value, collections.Counter)
        pairs = [[_encode(k, depth + 1), _encode(v, depth + 1)] for k, v in value.items()]
        return _tagged("counter" if is_counter else "dict", pairs) if pairs or is_counter else {}
    if isinstance(value, list):
        return [_encode(item, depth + 1) for item in value]
    for kind, collection in _COLLECTIONS.items():
        if isinstance(value, collection):
            return _tagged(kind, [_encode(item, depth + 1) for item in value])
    return _encode_scalar(value)


def encode(name: str, value: Any) -> str:
    try:
        return json.dumps(_encode(value, 0), allow_nan=False)
    except TypeError as problem:
        raise UsageError(
            f"{name!r} holds {problem}, and checkpoints have no pickles",
            "save tensors, numbers, strings, bytes, and lists and dicts of them",
        ) from None


def _array(value: list[Any]) -> Any:
    return np.frombuffer(base64.b64decode(value[2]), np.dtype(value[0])).reshape(value[1]).copy()


def _tensor(value: list[Any]) -> torch.Tensor:
    tensor = torch.empty(value[1], dtype=_tensors.dtype_of("in a value", value[0]), device="cpu")
    bits = _tensors.as_integers(tensor).numpy()
    bits[...] = _array([bits.dtype, *value[1:]])
    return tensor


def _dtype(name: str) -> torch.dtype:
    if not isinstance(dtype := vars(torch)[name], torch.dtype):
        raise ValueError(f"{name!r} is not a type")
    return dtype


_DECODERS: dict[str, Callable[[Any], Any]] = {
    **_COLLECTIONS,
    "int": lambda value: int(value, 16),
    "float": float,
    "str": lambda value: base64.b64decode(value).decode("utf-8", "surrogatepass"),
    "bytes": base64.b64decode,
    "bytearray": lambda value: bytearray(base64.b64decode(value)),
    "bytesio": lambda value: io.BytesIO(base64.b64decode(value)),
    "pickle": lambda value: Pickled(base64.b64decode(value)),
    "complex": lambda value: complex(*map(float, value)),
    "dtype": _dtype,
    "device": torch.device,
    "path": pathlib.Path,
    "array": _array,
    "numpy": lambda value: _array(value)[()],
    "tensor": _tensor,
    "dict": dict,
    "counter": lambda value: collections.Counter(dict(value)),
}


def decode(name: str, text: str) -> Any:
    def revive(members: dict[str, Any]) -> Any:
        return _DECODERS[members["$"]](members["value"]) if members else {}

    try:
        return json.loads(text, object_hook=revive)
    except (LookupError, ValueError, TypeError, RuntimeError) as problem:
        raise CorruptError(f"the saved value {name!r} cannot be read: {problem!r}") from None
