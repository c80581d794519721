"""The images, clips and sounds of a batch."""

import dataclasses
import json
import math
from collections.abc import Callable
from enum import IntEnum
from functools import cached_property
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from headrace import _core

Array = TypeVar("Array")

# The attribute and the type of each kind's results.
_KINDS = {
    "image": ("images", np.uint8),
    "video": ("videos", np.uint8),
    "audio": ("audio", np.float32),
}


class Modality(IntEnum):
    """The values of `batch.media.modalities`."""

    PADDING = 0
    TEXT = 1
    IMAGE = 2
    VIDEO = 3
    AUDIO = 4
    ACTION = 5


class Sample(NamedTuple):
    """The sample in the segment at `start` in a row."""

    row: int
    start: int
    source: str
    document: int
    key: str
    fields: dict[str, bytes]
    replaces: int | None  # The planned document, if that could not be decoded.
    masked: bool


class Item(NamedTuple):
    """Entry `number` of its kind's array. `length` tokens from `start` in a row stand for it."""

    kind: str
    number: int
    sample: int
    field: str
    row: int
    start: int
    length: int
    from_seconds: float
    to_seconds: float
    hash: str
    job: str

    @property
    def transform(self) -> dict[str, Any]:
        """The crop, size, flip, frames or samples that were chosen."""
        return dict(json.loads(self.job))


class Cue(NamedTuple):
    """A subtitle or an action in the window of `items[item]`, timed from that window's start."""

    kind: str
    item: int
    field: str
    row: int
    start: int
    length: int
    from_seconds: float
    to_seconds: float


@dataclasses.dataclass(eq=False, repr=False)
class Media(Generic[Array]):
    """A kind's results are one array if the recipe gives them one shape, and otherwise a list."""

    images: Array | list[Array]  # uint8 [height, width, 3]
    videos: Array | list[Array]  # uint8 [frames, height, width, 3]
    audio: Array | list[Array]  # float32 [channels, samples]
    modalities: Array  # uint8 [rows, seq_len]
    reach: Array  # int32 [2, rows, seq_len]: the first and last column seen of a token's own block
    sees: Array  # bool [6, 6]: whether a modality attends to earlier tokens of another
    present: Array  # bool [rows]: whether the row has an item that is not masked
    _by_row: tuple[str, ...] = ()  # The kinds that have an entry for each row.
    _native: _core.BatchMedia | None = None

    @cached_property
    def samples(self) -> list[Sample]:
        return list(map(Sample._make, self._native.samples())) if self._native else []

    @cached_property
    def items(self) -> list[Item]:
        return list(map(Item._make, self._native.items())) if self._native else []

    @cached_property
    def cues(self) -> list[Cue]:
        return list(map(Cue._make, self._native.cues())) if self._native else []

    def _mapped(self, convert: Callable[[Any], Any]) -> "Media[Any]":
        twin: Media[Any] = object.__new__(Media)
        vars(twin).update(vars(self))
        for name in ("images", "videos", "audio", "modalities", "reach", "sees", "present"):
            value = getattr(self, name)
            setattr(
                twin, name, list(map(convert, value)) if isinstance(value, list) else convert(value)
            )
        return twin

    def _part(self, rows: range) -> "Media[Any]":
        samples = _numbers_in(self.samples, rows)
        items = _numbers_in(self.items, rows)
        cut = slice(rows.start, rows.stop)
        own: dict[str, Any] = {"sees": self.sees, "_by_row": self._by_row}
        before = {}
        for kind, (name, _) in _KINDS.items():
            numbers = _numbers_in([item for item in self.items if item.kind == kind], rows)
            numbers = cut if kind in self._by_row else numbers
            own[name] = getattr(self, name)[numbers]
            before[kind] = numbers.start
        arrays: Any = self
        own |= {"modalities": arrays.modalities[cut], "present": arrays.present[cut]}
        part = Media(**own, reach=arrays.reach[:, cut])
        part.samples = [s._replace(row=s.row - rows.start) for s in self.samples[samples]]
        part.items = [
            i._replace(
                row=i.row - rows.start,
                number=i.number - before[i.kind],
                sample=i.sample - samples.start,
            )
            for i in self.items[items]
        ]
        part.cues = [
            c._replace(row=c.row - rows.start, item=c.item - items.start)
            for c in self.cues
            if c.row in rows
        ]
        return part

    def __getstate__(self) -> dict[str, Any]:
        lists = {"samples": self.samples, "items": self.items, "cues": self.cues}
        return vars(self) | lists | {"_native": None}

    def __repr__(self) -> str:
        return f"<Media: {len(self.samples)} samples, {len(self.items)} items>"


def _numbers_in(entries: list[Sample] | list[Item], rows: range) -> slice:
    return slice(*(sum(entry.row < row for entry in entries) for row in (rows.start, rows.stop)))


def media_of(native: _core.BatchMedia) -> Media[NDArray[Any]]:
    stored = native.bytes()
    results: dict[str, Any] = {"present": np.array(native.present(), np.bool_), "_by_row": ()}
    for number, (kind, (name, dtype)) in enumerate(_KINDS.items()):
        slots, is_stacked, is_by_row = native.slots(number)
        arrays = [_view(stored, at, shape, dtype) for at, shape in slots]
        results[name] = arrays[0] if is_stacked else arrays
        results["_by_row"] += (kind,) * is_by_row
    sees = np.unpackbits(native.sees()[:, None], axis=1, count=len(Modality), bitorder="little")
    return Media(
        **results,
        modalities=native.modalities(),
        reach=native.reach(),
        sees=sees.view(np.bool_),
        _native=native,
    )


def _view(stored: NDArray[np.uint8], at: int, shape: tuple[int, ...], dtype: Any) -> NDArray[Any]:
    return np.frombuffer(stored, dtype, math.prod(shape), at).reshape(shape)
