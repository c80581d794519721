"""What a loader yields."""

from collections.abc import Callable
from typing import Any, Generic, NamedTuple, TypeVar

from headrace import _core

Array = TypeVar("Array")
Value = TypeVar("Value")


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
    `model(**batch)` works.
    """

    _native: _core.Batch

    @_Lazy
    def step(self) -> int:
        return self._native.step

    @_Lazy
    def cu_seqlens(self) -> Array:
        """int32 boundaries over the flattened rows. Padding is a span of its own."""
        return self._boundaries()  # type: ignore[no-any-return]

    @_Lazy
    def max_seqlen(self) -> int:
        """The longest span of `cu_seqlens`."""
        return self._native.max_seqlen

    @_Lazy
    def segments(self) -> list[Segment]:
        return list(map(Segment._make, self._native.segments()))

    def _boundaries(self) -> Any:
        return self._native.cu_seqlens()

    def __copy__(self) -> "Batch[Array]":
        copy = type(self)(self)
        vars(copy).update(vars(self))
        return copy

    def __getstate__(self) -> dict[str, Any]:
        if not hasattr(self, "_native"):
            return vars(self)
        return {key: getattr(self, key) for key in ("step", "cu_seqlens", "max_seqlen", "segments")}
