"""The plug-ins for `torch.distributed.checkpoint`. They write and read a Checkpointer's format."""

import collections
import dataclasses
import io
import os
from collections.abc import Sequence
from contextlib import closing
from typing import Any

import torch
import torch.distributed.checkpoint as dcp
from torch.distributed.checkpoint import planner as plans
from torch.distributed.checkpoint.metadata import MetadataIndex, TensorProperties
from torch.distributed.checkpoint.storage import WriteResult
from torch.futures import Future

from headrace import _arguments, _core
from headrace.errors import ChangedError, StateError, UsageError
from headrace.torch import _devices, _gpudirect, _paths, _tensors, _values
from headrace.torch._capture import Capture
from headrace.torch._saved import Saved

_TIMEOUT_SECONDS = _LEASE_SECONDS = 600
# A planner that caches hands a rank its earlier plan, with that save's run. So each rank counts
# how often it has used a run, and the ranks that get a new plan are given the run of those that
# do not.
_uses: collections.Counter[str] = collections.Counter()
_last_runs: dict[int, str] = {}


def _finished(result: Any) -> Future[Any]:
    future: Future[Any] = Future()
    future.set_result(result)
    return future


def _absolute(place: _arguments.Place) -> bytes:
    return _core.Place(_arguments.place("place", place)).typed


def describe(name: str, keys: Sequence[str | int] | None) -> tuple[str, str]:
    """The group and the path of a name that DCP flattened from these keys."""
    if not keys or ".".join(map(str, keys)) != name:
        keys = [name]
    path = _paths.join((_paths.LIST if isinstance(k, int) else _paths.TEXT, k) for k in keys)
    return str(keys[0]) if len(keys) > 1 else "", path


def encode_pickled(name: str, pickled: io.BytesIO, may_keep: bool, hint: str) -> str:
    """What `torch.save` wrote, as a plain value if it is one."""
    try:
        return _values.encode(name, torch.load(io.BytesIO(pickled.getvalue()), weights_only=False))
    except UsageError as problem:
        if not may_keep:
            raise UsageError(problem.message, hint) from None
    return _values.encode(name, _values.Pickled(pickled.getvalue()))


class StorageWriter(dcp.StorageWriter):
    """For `dcp.save` and `dcp.async_save`. The checkpoint is committed whole, or not at all."""

    def __init__(
        self,
        place: _arguments.Place,
        step: int = 0,
        *,
        keep_last: int | None = None,
        keep_every: int | None = None,
        memory: int | str = "256MiB",
        allow_pickle: bool = False,
        gpudirect: bool = False,
    ) -> None:
        """Save as `step`, in place of any checkpoint of that step once this one is committed.

        Args:
            keep_last, keep_every, memory, gpudirect: As for a Checkpointer.
            allow_pickle: Store as pickles the objects that are not plain values.
        """
        self._place = _absolute(place)
        self.step = _arguments.count("step", step, bits=63)
        self._keep_last = _arguments.positive("keep_last", keep_last)
        self._keep_every = _arguments.positive("keep_every", keep_every, bits=63)
        self._memory = _arguments.size("memory", memory)
        self._allow_pickle = allow_pickle
        self._gpudirect = gpudirect
        self._is_coordinator = False
        self._commit: tuple[_core.Committer, tuple[int, str, int]] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_commit": None}

    @property
    def checkpoint_id(self) -> str:
        return os.fsdecode(self._place)

    def reset(self, checkpoint_id: str | os.PathLike[str] | None = None) -> None:
        if checkpoint_id:
            self._place = _absolute(checkpoint_id)

    @classmethod
    def validate_checkpoint_id(cls, checkpoint_id: str | os.PathLike[str]) -> bool:
        return isinstance(checkpoint_id, str | os.PathLike)

    def set_up_storage_writer(self, is_coordinator: bool, *args: Any, **kwargs: Any) -> None:
        self._is_coordinator = is_coordinator
        is_one_of_several = (
            torch.distributed.is_initialized() and torch.distributed.get_world_size() > 1
        )
        if not kwargs.get("use_collectives", True) and is_one_of_several:
            raise UsageError(
                "StorageWriter needs use_collectives=True, to commit the ranks' files as one",
                "a Checkpointer saves without collectives",
            )

    def prepare_local_plan(self, plan: plans.SavePlan) -> plans.SavePlan:
        return plan

    def prepare_global_plan(self, all_plans: list[plans.SavePlan]) -> list[plans.SavePlan]:
        run = _core.new_run()
        if not all(getattr(plan, "usable", True) for plan in all_plans):
            run = _last_runs.get(os.getpid(), run)
        return [
            dataclasses.replace(plan, storage_data=(run, _uses[run], rank, len(all_plans)))
            for rank, plan in enumerate(all_plans)
        ]

    def _begin(self, attempt: tuple[int, str, int]) -> None:
        options = _core.CommitOptions(
            keep_last=self._keep_last,
            keep_every=self._keep_every,
            timeout=_TIMEOUT_SECONDS,
            lease=_LEASE_SECONDS,
        )
        committer = _core.Committer(_core.Place(self._place), options)
        committer.begin(attempt)
        self._commit = committer, attempt

    def _capture(self, plan: plans.SavePlan, planner: plans.SavePlanner) -> Capture:
        capture = Capture()
        by_name: dict[str, list[plans.WriteItem]] = {}
        for item in plan.items:
            by_name.setdefault(item.index.fqn, []).append(item)
        for name, items in by_name.items():
            group, path = describe(name, getattr(planner, "mappings", {}).get(name))
            if (facts := items[0].tensor_data) is None:
                pickled: Any = planner.resolve_data(items[0])
                hint = "save plain values, or pass allow_pickle=True"
                capture.snapshot.add_value(
                    name, path, encode_pickled(name, pickled, self._allow_pickle, hint)
                )
                continue
            tensors: list[Any] = [planner.resolve_data(item) for item in items]
            dtype = _tensors.name_of(name, tensors[0].dtype)
            capture.snapshot.add_tensor(name, path, group, dtype, facts.size, "")
            for item, tensor in zip(items, tensors, strict=True):
                if item.tensor_data is not None and tensor.numel() > 0:
                    capture.add_piece(
                        item.tensor_data.chunk.offsets, _tensors.check_dense(name, tensor)
                    )
        return capture

    def write_data(
        self, plan: plans.SavePlan, planner: plans.SavePlanner
    ) -> Future[list[WriteResult]]:
        run, number, rank, world_size = plan.storage_data
        attempt = self.step, run, max(number, _uses[run])
        _uses[run] = attempt[2] + 1
        if getattr(planner, "_enable_plan_caching", True):
            _last_runs[os.getpid()] = run
        if self._is_coordinator:
            self._begin(attempt)
        capture = self._capture(plan, planner)
        saver = _core.Saver(
            _core.Place(self._place),
            _core.CommitOptions(),
            rank=rank,
            world_size=world_size,
            memory_bytes=self._memory,
        )
        direct = _gpudirect.opened(capture.tensors if self._gpudirect else [])
        with closing(saver), closing(_devices.Copier()) as copier, direct as gpu:
            receipt = saver.write(
                attempt,
                capture.snapshot,
                copier.of(capture.tensors),
                _core.default_staging_threads(),
                gpu,
            )
        return _finished([WriteResult(MetadataIndex(f"rank {rank}"), 0, receipt)])

    def finish(self, metadata: dcp.Metadata, results: list[list[WriteResult]]) -> None:
        if self._commit is None:
            raise UsageError("finish() comes after write_data(), on the coordinator")
        (committer, attempt), self._commit = self._commit, None
        committer.commit(attempt, [result[0].storage_data for result in results])


class StorageReader(dcp.StorageReader):
    """For `dcp.load`. A rank reads only its parts, and verifies every byte."""

    def __init__(
        self,
        place: _arguments.Place,
        step: int | None = None,
        *,
        cast: bool = False,
        allow_pickle: bool = False,
        gpudirect: bool = False,
    ) -> None:
        """Load the latest commit, or that of `step`.

        Args:
            cast: True to convert between floating-point types.
            allow_pickle: Read the objects that were stored as pickles, which can run any code.
            gpudirect: Read large tensors from local files into a GPU through cuFile.
        """
        self._gpudirect = gpudirect
        self._place = _absolute(place)
        self.step = None if step is None else _arguments.count("step", step, bits=63)
        self._cast, self._allow_pickle = cast, allow_pickle
        self._saved: Saved | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_saved": None}

    @property
    def checkpoint_id(self) -> str:
        return os.fsdecode(self._place)

    def reset(self, checkpoint_id: str | os.PathLike[str] | None = None) -> None:
        self._saved = None
        if checkpoint_id:
            self._place = _absolute(checkpoint_id)

    @classmethod
    def validate_checkpoint_id(cls, checkpoint_id: str | os.PathLike[str]) -> bool:
        return isinstance(checkpoint_id, str | os.PathLike)

    def _open(self) -> Saved:
        if self._saved is None:
            place = _core.Place(self._place)
            self._saved = Saved(_core.Checkpoint(place, place.choose(self.step), _LEASE_SECONDS))
        return self._saved

    def read_metadata(self) -> dcp.Metadata:
        self._saved = None
        saved = self._open()
        entries: dict[str, Any] = {}
        for name, leaf in saved.leaves.items():
            if leaf.value:
                entries[name] = dcp.BytesStorageMetadata()
                continue
            chunks = [
                dcp.ChunkStorageMetadata(torch.Size(offset), torch.Size(size))
                for offset, size in saved.checkpoint.chunks(leaf.number)
            ]
            entries[name] = dcp.TensorStorageMetadata(
                TensorProperties(leaf.dtype), torch.Size(leaf.shape), chunks
            )
        keys = {
            name: tuple(
                str(key) if kind in (_paths.NUMBER, _paths.LITERAL) else key
                for kind, key in _paths.split(name, leaf.path)
            )
            for name, leaf in saved.leaves.items()
        }
        return dcp.Metadata(entries, planner_data=keys)

    def set_up_storage_reader(
        self, metadata: dcp.Metadata, is_coordinator: bool, *args: Any, **kwargs: Any
    ) -> None:
        pass

    def prepare_local_plan(self, plan: plans.LoadPlan) -> plans.LoadPlan:
        return dataclasses.replace(plan, storage_data=self._open().checkpoint.path.rsplit("/")[-1])

    def prepare_global_plan(self, all_plans: list[plans.LoadPlan]) -> list[plans.LoadPlan]:
        if len({plan.storage_data for plan in all_plans}) > 1:
            raise ChangedError(
                f"{self.checkpoint_id}: a checkpoint was committed while the ranks were opening it",
                "load again, or pass step=",
            )
        return all_plans

    def _pickle_of(self, saved: Saved, name: str) -> io.BytesIO:
        leaf = saved.leaves[name]
        if not leaf.value:
            raise StateError(f"{saved.checkpoint.path}: {name!r} was saved as a tensor")
        value = _values.decode(name, leaf.value) if self._allow_pickle else saved.value_of(leaf)
        if isinstance(value, _values.Pickled):
            return io.BytesIO(value)
        pickled = io.BytesIO()
        torch.save(value, pickled)
        pickled.seek(0)
        return pickled

    def read_data(self, plan: plans.LoadPlan, planner: plans.LoadPlanner) -> Future[None]:
        saved, self._saved = self._open(), None
        # Another planner may make a tensor for each item, and count on them coming one by one.
        is_batched = type(planner).resolve_tensor is dcp.DefaultLoadPlanner.resolve_tensor
        with closing(saved.checkpoint):
            batch: list[tuple[plans.ReadItem, _devices.Target]] = []
            for item in plan.items:
                if item.type == plans.LoadItemType.BYTE_IO:
                    planner.load_bytes(item, self._pickle_of(saved, item.storage_index.fqn))
                    continue
                batch.append((item, self._target_of(saved, item, planner)))
                if not is_batched:
                    self._read(saved, batch, planner)
            self._read(saved, batch, planner)
        return _finished(None)

    def _target_of(
        self, saved: Saved, item: plans.ReadItem, planner: plans.LoadPlanner
    ) -> _devices.Target:
        leaf = saved.leaves[item.storage_index.fqn]
        tensor = _tensors.check_dense(leaf.name, planner.resolve_tensor(item).detach())
        saved.check_type(leaf, tensor.dtype, self._cast)
        if tensor.shape != item.lengths:
            raise StateError(
                f"{saved.checkpoint.path}: a part of tensor {leaf.name!r} is {list(item.lengths)},"
                f" and its target is {list(tensor.shape)}"
            )
        chunk = item.storage_index.offset or [0] * tensor.dim()
        offset = [a + b for a, b in zip(chunk, item.storage_offsets, strict=True)]
        return _devices.Target(leaf.number, leaf.dtype, offset, tensor)

    def _read(
        self,
        saved: Saved,
        batch: list[tuple[plans.ReadItem, _devices.Target]],
        planner: plans.LoadPlanner,
    ) -> None:
        _gpudirect.read_into(saved.checkpoint, [target for _, target in batch], self._gpudirect)
        for item, target in batch:
            planner.commit_tensor(item, target.tensor)
        batch.clear()
