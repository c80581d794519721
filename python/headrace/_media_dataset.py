"""Random access to a media dataset's samples, as they are stored."""

import json
import operator
import os
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from headrace import _arguments, _core
from headrace.errors import DocumentIndexError


class MediaDataset:
    """What `headrace index` or `headrace prepare --media` made of tars, Parquet or a folder."""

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
        return self._native.samples

    def __getitem__(self, sample: int) -> dict[str, Any]:
        """Its "__key__", and each part's verified bytes by its name."""
        return self._native.read(self._number(sample))

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return map(self._native.read, range(len(self)))

    @property
    def place(self) -> str:
        return os.fsdecode(self._native.place)

    @property
    def info(self) -> dict[str, Any]:
        """What `headrace inspect --json` prints."""
        return dict(json.loads(self._native.describe()))

    def parts(self, sample: int) -> dict[str, dict[str, Any]]:
        """What the index has of each part: its "kind", its "bytes", and a "problem" or its facts.

        A video's "times" and "keyframes", and "cues", are among those. Times are in seconds.
        """
        listed = json.loads(self._native.parts(self._number(sample)))
        return {part.pop("name"): part for part in listed}

    def tokens(self, sample: int, name: str) -> NDArray[np.int64]:
        """The ids of a text, subtitles or actions, with no start or end token."""
        return np.array(self._native.tokens(self._number(sample), name), dtype=np.int64)

    def origin(self, sample: int) -> dict[str, Any]:
        """The "file" of the sample's first item, and its "member" or Parquet "row" (from 0)."""
        return dict(json.loads(self._native.origin(self._number(sample))))

    def _number(self, sample: int) -> int:
        number = operator.index(sample)
        if not -len(self) <= number < len(self):
            raise DocumentIndexError(f"{self.place}: has {len(self)} samples, not one at {number}")
        return number % len(self)

    def __getstate__(self) -> tuple[Any, ...]:
        return self._native.place, self._cache, self._access

    def __setstate__(self, pickled: tuple[Any, ...]) -> None:
        place, self._cache, self._access = pickled
        cache, access = _core.CacheSettings(*self._cache), _core.Access(*self._access)
        self._native = _core.MediaDataset(place, cache, access)

    def __repr__(self) -> str:
        return f"<MediaDataset {self.place!r}: {len(self):,} samples>"
