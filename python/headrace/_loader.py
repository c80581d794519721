"""The loader, for any kind of array."""

import json
import weakref
from collections.abc import Mapping
from typing import Any, Generic, Literal, NoReturn, TypeVar

from numpy.typing import NDArray

from headrace import _arguments, _core, _ranks
from headrace._batch import Batch
from headrace.errors import EndlessError, InputError, StateError, UsageError

AnyBatch = TypeVar("AnyBatch")
Self = TypeVar("Self", bound="BaseLoader[Any]")


class BaseLoader(Generic[AnyBatch]):
    def __init__(
        self,
        recipe: _arguments.Place | Mapping[str, Any],
        rank: int | None = None,
        world_size: int | None = None,
        *,
        process_group: Any = None,
        labels: Literal["unshifted", "shifted"] = "unshifted",
        context_rank: int | None = None,
        context_size: int | None = None,
        context_group: Any = None,
        context_split: Literal["contiguous", "zigzag"] = "contiguous",
        count_loss_tokens: bool = False,
        run_log: _arguments.Place | None = None,
        metrics: int | str | None = None,
        threads: int | None = None,
        prefetch: int | None = None,
        memory: int | str = "512MiB",
        media_memory: int | str = "1GiB",
        decode_timeout: float | str = "5m",
        offload: bool = True,
        cache_dir: _arguments.Place | None = None,
        cache_size: int | str | None = None,
        cache_eviction: _arguments.Eviction | None = None,
        cache_ttl: float | str | None = None,
        cluster: _arguments.Names | None = None,
        zone: str | None = None,
        access_key: str | None = None,
        catalog: _arguments.Place | None = None,
    ) -> None:
        """Open a recipe, a TOML file or a mapping, as one data-parallel rank.

        Args:
            rank, world_size: By default `torch.distributed`'s, then torchrun's, then 0 of 1.
            process_group: The data-parallel group, in place of those two.
            labels: "unshifted", as Hugging Face models take them, or "shifted" to the next token.
            context_rank, context_size: Take one context-parallel slice of each row. It needs
                shifted labels.
            context_group: The context-parallel group, in place of those two.
            context_split: "contiguous", or "zigzag" for a chunk from each end of the row.
            count_loss_tokens: Give each batch `global_loss_tokens`.
            run_log: A folder, shared by the ranks, for the logs that `headrace report` reads.
            metrics: A port or "HOST:PORT" for Prometheus, to which LOCAL_RANK is added.
            threads: How many build batches: by default 1 to 4, by the cores. With media, how many
                decode: by default this rank's share of the cores.
            prefetch: How many batches are built ahead. By default about 12 MiB of them.
            memory: The most that open windows may hold, with the tokens fetched ahead.
            media_memory: The most that media may take on its way into batches.
            decode_timeout: The longest that one image or clip may take here.
            offload: Whether nodes may decode media.
            cache_dir, cache_size, cache_eviction, cache_ttl: The host cache that remote sources
                are read through. By default HEADRACE_CACHE_DIR and the like.
            cluster, zone, access_key: The nodes that it reads through, or "none". By default
                HEADRACE_CLUSTER and the like.
            catalog: The database of `headrace://` places. By default HEADRACE_CATALOG.
        """
        if labels not in ("unshifted", "shifted"):
            raise UsageError(f"labels must be 'unshifted' or 'shifted', not {labels!r}")
        if context_split not in ("contiguous", "zigzag"):
            raise UsageError(
                f"context_split must be 'contiguous' or 'zigzag', not {context_split!r}"
            )
        context_rank, context_size = _ranks.resolve_context(
            context_rank, context_size, context_group
        )
        if context_size != 1 and world_size is None and process_group is None:
            _ranks.refuse_implied_ranks()
        rank, world_size = _ranks.resolve(rank, world_size, process_group)
        self.rank = _arguments.count("rank", rank)
        self.world_size = _arguments.count("world_size", world_size)
        self.context_rank = _arguments.count("context_rank", context_rank)
        self.context_size = _arguments.count("context_size", context_size)
        self.context_split = context_split
        self.labels = labels
        self._options: dict[str, Any] = {
            "rank": self.rank,
            "world_size": self.world_size,
            "shifted_labels": labels == "shifted",
            "threads": _arguments.count("threads", threads or 0),
            "prefetch": _arguments.count("prefetch", prefetch or 0),
            "memory_bytes": _arguments.size("memory", memory),
            "media_memory_bytes": _arguments.size("media_memory", media_memory),
            "decode_timeout": str(decode_timeout),
            "offloads": bool(offload),
            "context_rank": self.context_rank,
            "context_size": self.context_size,
            "zigzag": context_split == "zigzag",
            "counts_loss_tokens": bool(count_loss_tokens),
            "run_log": b"" if run_log is None else _arguments.place("run_log", run_log),
            "metrics_address": "" if metrics is None else _ranks.own_address(metrics),
        }
        self._cache = _arguments.cache(cache_dir, cache_size, cache_eviction, cache_ttl)
        self._access = _arguments.access(cluster, zone, access_key, catalog)
        if isinstance(recipe, Mapping):
            self._recipe = _arguments.as_json("the recipe", recipe, InputError).encode(), True
        else:
            self._recipe = _arguments.place("recipe", recipe), False
        self._open()

    def _open(self) -> None:
        options, cache = _core.LoaderOptions(**self._options), _core.CacheSettings(*self._cache)
        self._native = _core.Loader(*self._recipe, options, cache, _core.Access(*self._access))
        if self._options["run_log"]:  # Its last line, even if the loader is never collected.
            weakref.finalize(self, self._native.pause)

    def _wrap(self, native: _core.Batch) -> AnyBatch:
        raise NotImplementedError

    def __iter__(self: Self) -> Self:
        """Iterating again goes on from where it stopped."""
        _ranks.refuse_accelerate()
        return self

    def __next__(self) -> AnyBatch:
        _ranks.refuse_workers()
        native = self._native.next()
        if native is None:
            raise StopIteration
        try:
            return self._wrap(native)
        except BaseException:  # Such as Ctrl-C. The batch was not consumed.
            self._native.seek(native.step)
            raise

    def __len__(self) -> int:
        """The batches of the whole run, whatever has been consumed."""
        if (batches := self._native.batches()) is None:
            raise EndlessError("the run is endless", "give the recipe `steps` or `epochs`")
        return batches

    def __bool__(self) -> bool:
        return True

    @property
    def step(self) -> int:
        """The step of the next batch."""
        return self._native.step()

    @property
    def steps(self) -> int | None:
        """The steps of the whole run, skipped ones too; None if it is endless."""
        return self._native.steps()

    def seek(self, step: int) -> None:
        """Make `step` the next batch, without reading those before it."""
        self._native.seek(_arguments.count("step", step, bits=64))

    def skip(self, steps: int) -> None:
        """Leave out the next `steps` batches, as the state will record. Call it on all ranks."""
        self._native.skip(_arguments.count("steps", steps, bits=56))

    def state_dict(self) -> dict[str, Any]:
        """Plain JSON, equal on all ranks. It counts what was consumed, not what was built ahead."""
        return dict(json.loads(self._native.state()))

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Go on from a state saved at any world size. An edited recipe applies from its step."""
        self._native.load_state(_arguments.as_json("the state", state_dict, StateError))

    def stats(self, *, all_ranks: bool = False) -> dict[str, Any]:
        """What this rank has consumed and waited for: sources, samples, batches and training.

        With `all_ranks`, every process of `torch.distributed` must call it, and `batching` also has
        the `skew` between them.
        """
        stats = dict(json.loads(self._native.stats()))
        if all_ranks:
            stats["batching"]["skew"] = _ranks.skew(stats)
        return stats

    def method(self) -> dict[str, Any]:
        """All that decides the run's batches, with a `digest` of it, for an experiment's record."""
        return dict(json.loads(self._native.method()))

    @property
    def metrics_url(self) -> str | None:
        """Where Prometheus finds this loader, if it was given `metrics`."""
        return self._native.metrics_url() or None

    def close(self) -> None:
        """Stop the threads, and free their memory and port. Asking for a batch starts them."""
        self._native.close()

    def __enter__(self: Self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        options = self._options | {"metrics_address": ""}  # The port is the original's.
        return vars(self) | {"_native": self._native.state(), "_options": options}

    def __setstate__(self, pickled: dict[str, Any]) -> None:
        vars(self).update(pickled)
        self._open()
        self._native.load_state(pickled["_native"])


class Loader(BaseLoader[Batch[NDArray[Any]]]):
    """Yields one rank's share of each step of a recipe, as NumPy arrays."""

    def __getitem__(self, index: object) -> NoReturn:
        raise UsageError(
            "a loader is iterated, not indexed",
            "use seek(step); for a DataLoader, use headrace.torch.Loader",
        )

    def _wrap(self, native: _core.Batch) -> Batch[NDArray[Any]]:
        values = native.values()
        batch = Batch(input_ids=values[0], labels=values[1], position_ids=values[2])
        batch._native = native
        return batch
