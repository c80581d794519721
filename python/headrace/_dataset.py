"""Random access to a dataset's documents."""

import json
import operator
import os
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from headrace import _arguments, _core
from headrace.errors import DocumentIndexError


class Dataset:
    """A prepared or indexed dataset, a Megatron pair by its prefix, or a folder of MDS shards."""

    def __init__(
        self,
        place: _arguments.Place,
        *,
        cache_dir: _arguments.Place | None = None,
        cache_size: int | str | None = None,
        cache_eviction: _arguments.Eviction | None = None,
        cache_ttl: float | str | None = None,
        cluster: _arguments.Names | None = None,
        zone: str | None = None,
        access_key: str | None = None,
        catalog: _arguments.Place | None = None,
    ) -> None:
        """A remote one is read through the nodes and the host cache, as the loader's are."""
        cache = _arguments.cache(cache_dir, cache_size, cache_eviction, cache_ttl)
        access = _arguments.access(cluster, zone, access_key, catalog)
        self.__setstate__((_arguments.place("place", place), cache, access))

    def __len__(self) -> int:
        return self._native.documents

    def __getitem__(self, document: int) -> NDArray[np.int64]:
        return self._native.read(self._number(document))

    def __iter__(self) -> Iterator[NDArray[np.int64]]:
        return map(self._native.read, range(len(self)))

    @property
    def place(self) -> str:
        return os.fsdecode(self._native.place)

    @property
    def tokens(self) -> int:
        return self._native.tokens

    @property
    def info(self) -> dict[str, Any]:
        """What `headrace inspect --json` prints."""
        return dict(json.loads(self._native.describe()))

    def mask(self, document: int) -> NDArray[np.bool_]:
        """Which of the document's tokens carry loss: all, unless it is a chat dataset."""
        return self._native.read_mask(self._number(document)).view(np.bool_)

    def origin(self, document: int) -> dict[str, Any] | None:
        """The document's "file", and its "line" (from 1) or Parquet "row" (from 0).

        None for data that `prepare` did not make.
        """
        origin: dict[str, Any] | None = json.loads(self._native.origin(self._number(document)))
        return origin

    def _number(self, document: int) -> int:
        number = operator.index(document)
        if not -len(self) <= number < len(self):
            raise DocumentIndexError(
                f"{self.place}: has {len(self)} documents, not one at {number}"
            )
        return number % len(self)

    def __getstate__(self) -> tuple[Any, ...]:
        return self._native.place, self._cache, self._access

    def __setstate__(self, pickled: tuple[Any, ...]) -> None:
        place, self._cache, self._access = pickled
        cache, access = _core.CacheSettings(*self._cache), _core.Access(*self._access)
        self._native = _core.Dataset(place, cache, access)

    def __repr__(self) -> str:
        return f"<Dataset {self.place!r}: {len(self):,} documents, {self.tokens:,} tokens>"
