"""Opens DCP folders and the files of `torch.save`, for `headrace checkpoint import`."""

import functools
import io
import os
import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import torch.distributed.checkpoint as dcp
from torch.distributed.checkpoint import planner as plans
from torch.distributed.checkpoint.metadata import MetadataIndex

from headrace import _core
from headrace._plugins.files import NativeFile
from headrace.errors import Error, InputError, UsageError
from headrace.torch import _dcp, _devices, _tensors
from headrace.torch._capture import Capture


@contextmanager
def _blaming(place: str) -> Iterator[None]:
    try:
        yield
    except Error:
        raise
    except Exception as problem:
        cause = str(problem).partition("\n")[0]
        raise InputError(
            f"{place}: cannot be read: {type(problem).__name__}: {cause:.300}"
        ) from None


class _Files:
    """The little of a file system that DCP's reader uses, over any place."""

    def __init__(self, folder: _core.Place) -> None:
        self._folder = folder

    def concat_path(self, path: object, name: str) -> str:
        return name

    def create_stream(self, name: str, mode: str) -> io.BufferedReader:
        return io.BufferedReader(NativeFile(self._folder.open(os.fsencode(name))), 2**20)


class _Collector:
    """The little of a planner that it uses."""

    def __init__(self, tensor: torch.Tensor | None) -> None:
        self.value: Any = tensor

    def load_bytes(self, item: plans.ReadItem, value: io.BytesIO) -> None:
        self.value = value

    def resolve_tensor(self, item: plans.ReadItem) -> Any:
        ranges = zip(item.dest_offsets, item.lengths, strict=True)
        return self.value[tuple(slice(start, start + length) for start, length in ranges)]

    def commit_tensor(self, item: plans.ReadItem, tensor: torch.Tensor) -> None:
        pass


def _read_entry(reader: dcp.FileSystemReader, name: str, facts: Any) -> Any:
    none = torch.Size()
    if isinstance(facts, dcp.TensorStorageMetadata):
        if sum(chunk.sizes.numel() for chunk in facts.chunks) != facts.size.numel():
            raise ValueError(f"the parts of tensor {name!r} do not make it up")
        collector = _Collector(torch.empty(facts.size, dtype=facts.properties.dtype))
        zeros = torch.Size([0] * len(facts.size))
        boxes = [
            (MetadataIndex(name, c.offsets), c.offsets, c.sizes)
            for c in facts.chunks
            if c.sizes.numel()
        ]
        kind = plans.LoadItemType.TENSOR
    else:
        collector, zeros = _Collector(None), none
        boxes, kind = [(MetadataIndex(name), none, none)], plans.LoadItemType.BYTE_IO
    items = [
        plans.ReadItem(kind, index, offset, index, zeros, size) for index, offset, size in boxes
    ]
    reader.read_data(plans.LoadPlan(items), collector).wait()  # type: ignore[arg-type]
    return collector.value


def _open_dcp(folder: bytes, key: str) -> Capture:
    place = os.fsdecode(folder)
    reader = dcp.FileSystemReader(".")
    reader.fs = _Files(_core.Place(folder))  # type: ignore[assignment]
    with _blaming(f"{place}/.metadata"):
        metadata = reader.read_metadata()
        reader.set_up_storage_reader(metadata, True)
        entries = metadata.state_dict_metadata

    @functools.lru_cache(maxsize=1)
    def read(name: str) -> Any:
        with _blaming(f"{place}: {name!r}"):
            return _read_entry(reader, name, entries[name])

    capture = Capture()
    for name, facts in entries.items():
        keys = (metadata.planner_data or {}).get(name) or (name,)
        ours = f"{key}.{name}" if key else name
        group, path = _dcp.describe(ours, (key, *keys) if key else keys)
        if isinstance(facts, dcp.TensorStorageMetadata):
            dtype = _tensors.name_of(name, facts.properties.dtype)
            capture.snapshot.add_tensor(ours, path, group, dtype, facts.size, "")
            capture.snapshot.add_piece(None, None, 0, 0)
            capture.tensors.append(functools.partial(read, name))
        else:
            with _blaming(f"{place}: {name!r}"):
                capture.snapshot.add_value(
                    ours, path, _dcp.encode_pickled(name, read(name), True, "")
                )
    return capture


def _open_torch(files: list[Path], key: str) -> Capture:
    state: dict[str, Any] = {}
    for file in files:
        with _blaming(str(file)):
            loaded = torch.load(file, "cpu", weights_only=False, mmap=zipfile.is_zipfile(file))
        if isinstance(loaded, torch.nn.Module):
            loaded = loaded.state_dict()
        if not isinstance(loaded, Mapping):
            raise InputError(f"{file}: holds a {type(loaded).__name__}, not a dict")
        state |= loaded
    is_bare = bool(state) and all(map(torch.is_tensor, state.values()))
    capture = Capture()
    try:
        capture.add_state({key: state} if is_bare else state)
    except UsageError as problem:
        raise InputError(f"{files[0]}: {problem.message}") from None
    return capture


def open_pickled(
    is_dcp: bool, folder: bytes, is_remote: bool, names: list[bytes], key: str
) -> tuple[_core.Snapshot, Callable[[list[_devices.Fill]], None]]:
    if is_dcp:
        capture = _open_dcp(folder, key)
    elif is_remote:
        raise UsageError(
            f"{os.fsdecode(folder)}: files of torch.save are imported only from a local folder",
            "fetch them with `headrace cp`",
        )
    else:
        capture = _open_torch([Path(os.fsdecode(folder), os.fsdecode(name)) for name in names], key)
    return capture.snapshot, _devices.Copier().of(capture.tensors)
