"""Saving to and restoring from the local disk, in one process.

The contenders take turns, round after round, and the first round is not counted: it is where
buffers are first touched. Every save is synced. Old checkpoints are removed outside the timing.
"""

import gc
import json
import mmap
import os
import shutil
import statistics
import sys
import time
import warnings
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

from bench.workspace import Workspace, output_of, print_table

Figures = dict[str, list[float]]
_BLOCK_BYTES = 8 * 2**20
_LARGEST_BUFFER_BYTES = 1100 * 2**20


def _write_direct(folder: Path, memory: memoryview, passes: int, writers: int, files: int) -> None:
    """The disk's own speed: direct writes to allocated files, with no copy and no checksum."""
    blocks = len(memory) // _BLOCK_BYTES
    share = blocks * passes // files
    descriptors = [
        os.open(folder / f"raw-{n}", os.O_WRONLY | os.O_CREAT | os.O_DIRECT) for n in range(files)
    ]
    for descriptor in descriptors:
        os.posix_fallocate(descriptor, 0, share * _BLOCK_BYTES)

    def write(block: int) -> None:
        data = memory[block % blocks * _BLOCK_BYTES :][:_BLOCK_BYTES]
        os.pwrite(descriptors[block % files], data, block // files * _BLOCK_BYTES)

    with ThreadPoolExecutor(writers) as pool:
        list(pool.map(write, range(share * files)))
        list(pool.map(os.fsync, descriptors))
    for descriptor in descriptors:
        os.close(descriptor)


def _bytes_read() -> int:
    return int(Path("/proc/self/io").read_text().split()[1])


class _Trial:
    def __init__(self, folder: Path, gibibytes: float, tensors: int) -> None:
        import headrace.torch
        from bench.checkpoints import states

        self.folder = folder
        self.state = states.make(states.Size(gibibytes, tensors), seed=0)
        self.checkpoints = headrace.torch.Checkpointer(
            folder / "ours", memory=f"{gibibytes + 1}GiB"
        )
        self.figures: Figures = defaultdict(list)

    def _time(self, name: str, start: Callable[[], Callable[[], object] | None]) -> None:
        """`start` returns what waits for the rest."""
        began, began_cpu = time.perf_counter(), time.process_time()
        finish = start()
        self.figures[f"{name} blocked"].append(time.perf_counter() - began)
        if finish is not None:
            finish()
        self.figures[name].append(time.perf_counter() - began)
        self.figures[f"{name} cpu"].append(time.process_time() - began_cpu)

    def _empty(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)
        self.folder.mkdir(parents=True)
        os.sync()

    def save(self, rounds: int) -> None:
        import torch
        import torch.distributed.checkpoint as dcp
        from torch.distributed.checkpoint.staging import DefaultStager, StagingOptions

        import headrace.torch

        size = sum(tensor.nbytes for tensor in self.state.values())
        # Far beyond the caches, and used over and over for a larger state.
        passes = -(-size // _LARGEST_BUFFER_BYTES)
        length = size // passes // _BLOCK_BYTES * _BLOCK_BYTES
        memory = mmap.mmap(-1, 2 * length, mmap.MAP_PRIVATE)
        memory.madvise(mmap.MADV_HUGEPAGE)
        source, target = torch.frombuffer(memory, dtype=torch.uint8).view(2, length).numpy()
        torch.from_numpy(source).view(torch.int64).random_()

        def copy() -> None:
            for _ in range(passes):
                target[:] = source

        stager = DefaultStager(StagingOptions(False, False, False, False))
        state, theirs = {"model": self.state}, self.folder / "dcp"

        def asynchronous(**options: Any) -> Callable[[], object]:
            result: Any = dcp.async_save(state, checkpoint_id=theirs, **options)
            return getattr(result, "upload_completion", result).result  # type: ignore[no-any-return]

        def synchronous(writer: Any) -> None:
            dcp.save(state, storage_writer=writer)

        contenders: dict[str, Callable[[], Any]] = {
            "memcpy": copy,
            "ours": lambda: self.checkpoints.save(1, state).wait,
            "plug-in": lambda: synchronous(headrace.torch.StorageWriter(self.folder / "plug-in")),
            "stager": lambda: asynchronous(async_stager=stager),
            "async": asynchronous,
            "dcp": lambda: synchronous(dcp.FileSystemWriter(theirs)),
            "dcp threads": lambda: synchronous(dcp.FileSystemWriter(theirs, thread_count=4)),
        }
        for writers, files in (4, 4), (4, 1), (16, 1):
            raw = partial(
                _write_direct, self.folder, memoryview(memory)[:length], passes, writers, files
            )
            contenders[f"disk {writers} {files}"] = raw
        for _ in range(rounds):
            for name, start in contenders.items():
                self._empty()
                self._time(name, start)
        stager.close()

    def restore(self, rounds: int) -> None:
        import torch
        import torch.distributed.checkpoint as dcp

        import headrace.torch
        from bench.checkpoints import states

        self._empty()
        self.checkpoints.save(1, {"model": self.state})
        self.checkpoints.close()
        dcp.save({"model": self.state}, checkpoint_id=self.folder / "dcp")
        ours = self.folder / "ours"
        target = {name: torch.empty_like(tensor) for name, tensor in self.state.items()}
        state = {"model": target}
        contenders: dict[str, Callable[[], Any]] = {
            "restore": lambda: headrace.torch.Checkpointer(ours).restore(state) and None,
            "plug-in load": lambda: dcp.load(
                state, storage_reader=headrace.torch.StorageReader(ours)
            ),
            "load": lambda: dcp.load(state, checkpoint_id=self.folder / "dcp"),
        }
        for _ in range(rounds):
            for name, start in contenders.items():
                for tensor in target.values():
                    tensor.zero_()
                for file in self.folder.glob("dcp/*" if name == "load" else "ours/*/*"):
                    with file.open("rb", buffering=0) as stream:
                        while stream.read(2**20):
                            pass
                self._time(name, start)
                states.check_equal(target, self.state)

    def reshard(self) -> None:
        """As rank 3 of 8, in a process group that has no other process."""
        import torch
        import torch.distributed as dist
        import torch.distributed.checkpoint as dcp
        from torch.distributed.tensor import DTensor, Shard
        from torch.testing._internal.distributed.fake_pg import FakeStore

        import headrace.torch
        from bench.checkpoints import states

        dist.init_process_group("fake", rank=3, world_size=8, store=FakeStore())
        mesh = dist.init_device_mesh("cpu", (8,))
        eighths = {name: tensor.chunk(8)[3] for name, tensor in self.state.items()}
        needed = sum(tensor.nbytes for tensor in eighths.values())
        checkpoints = headrace.torch.Checkpointer(self.folder / "ours", distributed=False)
        loaders: dict[str, Callable[[Any], object]] = {
            "ours read": checkpoints.restore,
            "dcp read": partial(dcp.load, checkpoint_id=self.folder / "dcp", no_dist=True),
        }
        for name, load in loaders.items():
            for _ in range(2):
                local = {key: torch.zeros_like(tensor) for key, tensor in eighths.items()}
                model = {
                    key: DTensor.from_local(part, mesh, [Shard(0)]) for key, part in local.items()
                }
                before = _bytes_read()
                load({"model": model})
                self.figures[name].append((_bytes_read() - before) / needed)
                states.check_equal(local, eighths)


def _measure(folder: Path, gibibytes: float, tensors: int, rounds: int) -> Figures:
    warnings.simplefilter("ignore")
    trial = _Trial(folder, gibibytes, tensors)
    trial.save(rounds)
    gc.collect()
    trial.restore(rounds)
    trial.reshard()
    shutil.rmtree(folder)
    return trial.figures


def _rows(figures: Figures) -> dict[str, str]:
    median = {name: statistics.median(values[1:]) for name, values in figures.items()}
    median["disk"] = min(
        median[name] for name in median if name[:4] == "disk" and name[-1].isdigit()
    )
    median["dcp"] = min(median["dcp"], median["dcp threads"])

    def seconds(name: str) -> str:
        return f"{median[name]:.3f}"

    def ratio(a: str, b: str) -> str:
        return f"{median[a] / median[b]:.2f}"

    return {
        "Blocked, s: **Headrace**": seconds("ours blocked"),
        "its first save, with no `reserve`": f"{figures['ours blocked'][0]:.3f}",
        "one `memcpy`": seconds("memcpy"),
        "`dcp.async_save`, reusing a `DefaultStager`": seconds("stager blocked"),
        "`dcp.async_save`": seconds("async blocked"),
        "Headrace over `memcpy`": ratio("ours blocked", "memcpy"),
        "CPU, s: **Headrace**": seconds("ours cpu"),
        "`dcp.async_save` with that stager": seconds("stager cpu"),
        "Headrace over DCP": ratio("ours cpu", "stager cpu"),
        "Durable, s: **Headrace**": seconds("ours"),
        "`dcp.save` with `StorageWriter`": seconds("plug-in"),
        "`dcp.save`, the faster of 1 and 4 threads": seconds("dcp"),
        "the disk's best": seconds("disk"),
        "Headrace's share of the disk's speed": f"{median['disk'] / median['ours']:.0%}",
        "Warm restore, s: **Headrace**": seconds("restore"),
        "`dcp.load` with `StorageReader`": seconds("plug-in load"),
        "`dcp.load`": seconds("load"),
        "DCP over Headrace": ratio("load", "restore"),
        "Read over needed, one rank of 8: **Headrace**": f"{median['ours read']:.2f}",
        "DCP": f"{median['dcp read']:.2f}",
    }


def run(workspace: Workspace) -> None:
    from bench.checkpoints.states import SIZES

    columns = []
    for size in SIZES:
        arguments = size.gibibytes * workspace.scale, size.tensors, workspace.repeats + 1
        output = output_of(
            sys.executable, "-m", __name__, workspace.folder / "checkpoints", *arguments
        )
        columns.append(_rows(json.loads(output)))
    rows = ([name, *(column[name] for column in columns)] for name in columns[0])
    print_table(["Tensors", *map(str, SIZES)], rows)


if __name__ == "__main__":
    print(json.dumps(_measure(Path(sys.argv[1]), float(sys.argv[2]), *map(int, sys.argv[3:]))))
