"""Finds a process's data-parallel rank, and refuses wrappers that would split the data again."""

import os
import sys
import traceback
from typing import Any

from headrace.errors import UsageError


def _from_launcher() -> tuple[int, int]:
    # If PyTorch has not been imported, no process group can exist.
    distributed = sys.modules.get("torch.distributed")
    if distributed is not None and distributed.is_available() and distributed.is_initialized():
        return distributed.get_rank(), distributed.get_world_size()
    world_size = os.environ.get("WORLD_SIZE") or "1"
    rank = os.environ.get("RANK") or ("0" if world_size == "1" else "")
    try:
        return int(rank), int(world_size)
    except ValueError:
        raise UsageError(
            f"RANK and WORLD_SIZE must be whole numbers, not {rank!r} and {world_size!r}",
            "set both, or pass rank= and world_size=",
        ) from None


def resolve(rank: int | None, world_size: int | None, process_group: Any) -> tuple[int, int]:
    if process_group is not None:
        if rank is not None or world_size is not None:
            raise UsageError("pass process_group, or rank and world_size, not both")
        if not hasattr(process_group, "rank"):
            raise UsageError(
                f"process_group must be a group of this process, not {process_group!r}"
            )
        return process_group.rank(), process_group.size()
    if world_size is None:
        launched_rank, world_size = _from_launcher()
        return launched_rank if rank is None else rank, world_size
    if rank is not None or world_size == 1:
        return rank or 0, world_size
    launched_rank, launched_size = _from_launcher()
    if launched_size != world_size:
        raise UsageError(f"world_size={world_size} needs a rank too")
    return launched_rank, world_size


def refuse_workers() -> None:
    data = sys.modules.get("torch.utils.data")
    if data is not None and data.get_worker_info() is not None:
        raise UsageError(
            "a Headrace loader cannot run in DataLoader workers, whose copies would repeat batches",
            "iterate over it directly: it batches, and loads ahead on threads of its own",
        )


def refuse_accelerate() -> None:
    if "accelerate" not in sys.modules:
        return
    for frame, _ in traceback.walk_stack(sys._getframe()):
        if frame.f_globals.get("__name__") == "accelerate.data_loader":
            raise UsageError(
                "a Headrace loader cannot run under Accelerate's DataLoader, which would read"
                " ahead of the saved state and divide the batches among the ranks again",
                "leave it out of accelerator.prepare(), and iterate over it directly",
            )
