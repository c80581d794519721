"""A process's place among the ranks, and the wrappers that would split its data again."""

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


def resolve_context(rank: int | None, size: int | None, group: Any) -> tuple[int, int]:
    if group is None and (size in (None, 1) or rank is not None):
        return rank or 0, 1 if size is None else size
    if not hasattr(group, "rank") or rank is not None or size is not None:
        raise UsageError("pass context_rank and context_size, or a context_group of this process")
    return group.rank(), group.size()


def refuse_implied_ranks() -> None:
    if _from_launcher()[1] > 1:
        raise UsageError(
            "context-parallel peers share rows, so the launcher's ranks are not the loader's",
            "pass the data-parallel rank and world_size, or process_group",
        )


def own_address(address: int | str) -> str:
    """The address with LOCAL_RANK added to its port, so that a host's ranks have one each."""
    host, _, port = str(address).rpartition(":")
    offset = os.environ.get("LOCAL_RANK", "")
    if port.isdecimal() and int(port) > 0 and offset.isdecimal():
        port = str(int(port) + int(offset))
    return f"{host}:{port}"


def skew(stats: dict[str, Any]) -> dict[str, dict[str, float]]:
    """For each load, the rank that has most, and how many times the mean that is."""
    own = {
        "rank": stats["rank"],
        "tokens": stats["tokens"],
        "loss_tokens": stats["loss_tokens"],
        "attention_cost": stats["batching"]["attention_cost"],
        "stall_seconds": stats["training"]["stall_seconds"],
    }
    ranks = [own]
    distributed = sys.modules.get("torch.distributed")
    if distributed is not None and distributed.is_available() and distributed.is_initialized():
        ranks *= distributed.get_world_size()
        distributed.all_gather_object(ranks, own)
    elif _from_launcher()[1] > 1:
        raise UsageError("all_ranks needs torch.distributed to be initialized")
    result = {}
    for load in list(own)[1:]:
        most, rank = max((entry[load], entry["rank"]) for entry in ranks)
        mean = sum(entry[load] for entry in ranks) / len(ranks)
        result[load] = {"rank": rank, "most": most, "over_mean": most / mean if mean else 1.0}
    return result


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
                "use headrace.hf.Trainer, or headrace.hf.Feed in place of accelerator.prepare()",
            )
