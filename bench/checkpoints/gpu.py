"""Saving from a GPU and restoring to it. The first round is not counted."""

import os
import shutil
import time
import warnings
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any

from bench.workspace import Workspace, print_table

_GIB = 2
_TENSORS = 600


def _forget_pages(folder: Path) -> None:
    for path in filter(Path.is_file, folder.rglob("*")):
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def run(workspace: Workspace) -> None:
    import torch
    import torch.distributed.checkpoint as dcp

    from bench.checkpoints import states
    from headrace.torch import Checkpointer

    warnings.filterwarnings("ignore", "torch.distributed is")
    size, folder = states.Size(_GIB * workspace.scale, _TENSORS), workspace.folder / "gpu"
    model = {name: tensor.cuda() for name, tensor in states.make(size, seed=0).items()}
    target = {name: torch.empty_like(tensor) for name, tensor in model.items()}
    pinned = [torch.empty(tensor.shape, pin_memory=True) for tensor in model.values()]
    seconds: dict[str, list[float]] = defaultdict(list)

    def timed(name: str, action: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        torch.cuda.synchronize()
        start = time.perf_counter()
        result = action(*arguments, **options)
        torch.cuda.synchronize()
        seconds[name].append(time.perf_counter() - start)
        return result

    def restore(name: str, action: Callable[..., Any], **options: Any) -> None:
        for kind in "Cold", "Warm":
            for tensor in target.values():
                tensor.zero_()
            if kind == "Cold":
                _forget_pages(folder)
            timed(f"{kind} restore: {name}", action, {"model": target}, **options)
            states.check_equal(target, model)

    def copy_out() -> None:
        for into, tensor in zip(pinned, model.values(), strict=True):
            into.copy_(tensor, non_blocking=True)

    ours = Checkpointer(folder / "ours")
    tight = Checkpointer(folder / "tight", memory="64MiB")
    direct = Checkpointer(folder / "direct", memory="64MiB", gpudirect=True)
    stager = dcp.FileSystemWriter(folder / "dcp", cache_staged_state_dict=True)
    state = {"model": model}
    for step in range(1 + (workspace.asked_repeats or 3)):
        timed("Blocked: a copy to pinned memory", copy_out)
        timed("Blocked: **Headrace**", ours.save, step, state).wait()
        timed("Blocked: Headrace, `memory` 64 MiB", tight.save, step, state).wait()
        timed("Blocked: the same with `gpudirect`", direct.save, step, state).wait()
        name = "Blocked: `dcp.async_save`, reusing pinned memory"
        timed(name, dcp.async_save, state, storage_writer=stager).result()
        restore("**Headrace**", ours.restore)
        restore("with `gpudirect`", direct.restore)
        restore("`dcp.load`", dcp.load, checkpoint_id=folder / "dcp")
        shutil.rmtree(folder)
        os.sync()
    rows = [[name, f"{median(runs[1:]):.3f}"] for name, runs in seconds.items()]
    print_table([f"{size} on {torch.cuda.get_device_name()}", "Seconds"], rows)
    print(f"\nThrough cuFile: {direct.stats()}")
