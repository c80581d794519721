"""What a loader yields."""

import copy
from collections.abc import Callable
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from headrace import _arguments, _core
from headrace._media import Media, media_of
from headrace.errors import UsageError

Array = TypeVar("Array")
Value = TypeVar("Value")
Self = TypeVar("Self", bound="Batch[Any]")


class _Lazy(Generic[Value]):
    """`functools.cached_property` without its lock, which costs a tenth of a small batch."""

    def __init__(self, compute: Callable[[Any], Value]) -> None:
        self._compute = compute
        self._name = compute.__name__
        self.__doc__ = compute.__doc__

    def __get__(self, batch: object, owner: type | None = None) -> Value:
        if batch is None:
            return self  # type: ignore[return-value]
        value = batch.__dict__[self._name] = self._compute(batch)
        return value


def _on_host(values: Any) -> NDArray[Any]:
    return np.asarray(values.cpu() if hasattr(values, "cpu") else values)


class Segment(NamedTuple):
    """`length` tokens of one document, from its token `offset`, at `start` in a row."""

    row: int
    start: int
    source: str
    document: int
    offset: int
    length: int
    epoch: int


class Batch(dict[str, Array]):
    """`input_ids`, `labels` and `position_ids`, each int64 [rows, seq_len].

    The arrays stay valid for as long as anything holds them. All else is an attribute, so that
    `model(**batch)` works. Under context parallelism the arrays are a slice of each row, and the
    boundaries and segments still describe the whole rows.
    """

    _native: _core.Batch
    _rows: range | None = None  # Of `_native`, for a micro-batch.

    @_Lazy
    def step(self) -> int:
        return self._native.step

    @_Lazy
    def cu_seqlens(self) -> Array:
        """int32 boundaries over the flattened rows. Padding is a span of its own."""
        return self._as_array(self._host_boundaries)  # type: ignore[no-any-return]

    @_Lazy
    def max_seqlen(self) -> int:
        """The longest span of `cu_seqlens`."""
        return self._native.max_seqlen

    @_Lazy
    def seq_len(self) -> int:
        """The length of a whole row."""
        return self._native.seq_len

    @_Lazy
    def segments(self) -> list[Segment]:
        segments = map(Segment._make, self._native.segments())
        if (rows := self._rows) is None:
            return list(segments)
        return [s._replace(row=s.row - rows.start) for s in segments if s.row in rows]

    @_Lazy
    def global_loss_tokens(self) -> int:
        """The labels that are not -100 in this step, over all ranks and micro-batches."""
        count = self._native.global_loss_tokens if hasattr(self, "_native") else None
        if count is None:
            raise UsageError("global_loss_tokens needs a loader with count_loss_tokens=True")
        return count

    @_Lazy
    def damaged(self) -> int:
        """How many segments of this rank's step were masked or replaced."""
        return self._native.damaged

    @_Lazy
    def media(self) -> Media[Array]:
        """The images, clips and sounds of the whole rows, and where each stands in them."""
        if self._media is None:
            raise UsageError("the batch has no media, since none of the run's sources has")
        return self._media

    @_Lazy
    def _media(self) -> Media[Array] | None:
        native = self._native.media() if hasattr(self, "_native") else None
        return None if native is None else media_of(native)._mapped(self._as_array)

    def attention_mask(self) -> Array:
        """bool [rows, seq_len, seq_len]: whether a query attends to a key, by the contract."""
        ids: Any = self["input_ids"]
        rows, columns = len(ids), np.arange(self.seq_len)
        spans = np.diff(self._host_boundaries)
        spans = np.repeat(np.arange(len(spans)), spans).reshape(rows, self.seq_len)
        mask = (spans[:, :, None] == spans[:, None]) & (columns <= columns[:, None])
        if self._media is not None:
            kinds, reach, sees = map(
                _on_host, (self._media.modalities, self._media.reach, self._media.sees)
            )
            mask &= sees[kinds[:, :, None], kinds[:, None]]
            mask |= (reach[0, :, :, None] <= columns) & (columns <= reach[1, :, :, None])
        return self._beside_ids(mask)  # type: ignore[no-any-return]

    def micro_batches(self: Self, count: int) -> list[Self]:
        """`count` equal parts, for gradient accumulation. They share this batch's arrays."""
        rows = len(self["input_ids"])
        if _arguments.count("count", count) == 0 or rows % count != 0:
            raise UsageError(f"a batch of {rows} rows cannot be cut into {count} micro-batches")
        return [self._part(range(n * rows // count, (n + 1) * rows // count)) for n in range(count)]

    def _part(self: Self, rows: range) -> Self:
        part = copy.copy(self)
        part.update({key: values[rows.start : rows.stop] for key, values in self.items()})
        vars(part).pop("media", None)
        part._media = self._media and self._media._part(rows)
        first, last = np.searchsorted(
            self._host_boundaries, [rows.start * self.seq_len, rows.stop * self.seq_len]
        )
        boundaries = self._host_boundaries[first : last + 1] - self._host_boundaries[first]
        known = vars(part)
        known.update(
            _host_boundaries=boundaries, max_seqlen=int(np.diff(boundaries).max(initial=0))
        )
        if "cu_seqlens" in known:  # It may be on a device.
            known["cu_seqlens"] = known["cu_seqlens"][first : last + 1] - rows.start * self.seq_len
        if "segments" in known:
            known["segments"] = [
                s._replace(row=s.row - rows.start) for s in self.segments if s.row in rows
            ]
        before = 0 if self._rows is None else self._rows.start
        part._rows = range(before + rows.start, before + rows.stop)
        return part

    @_Lazy
    def _host_boundaries(self) -> NDArray[np.int32]:
        return self._native.cu_seqlens()

    def _as_array(self, values: NDArray[Any]) -> Any:
        return values

    def _beside_ids(self, values: NDArray[Any]) -> Any:
        return values

    def __copy__(self: Self) -> Self:
        twin = type(self)(self)
        vars(twin).update(vars(self))
        return twin

    def __getstate__(self) -> dict[str, Any]:
        if not hasattr(self, "_native"):
            return vars(self)
        keys = ["step", "cu_seqlens", "max_seqlen", "seq_len", "segments", "damaged"]
        keys += ["global_loss_tokens"] * (self._native.global_loss_tokens is not None)
        return {key: getattr(self, key) for key in [*keys, "_host_boundaries", "_media"]}
