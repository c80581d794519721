"""What the ranks agree on, on the caller's thread.

Only the constructor uses the process group. The rest goes through its key-value store, where a
wait can time out and name who is missing, and cannot get in the way of the trainer's collectives.
"""

import json
import os
import time
from collections.abc import Callable
from typing import Any, TypeVar

import torch.distributed as dist

from headrace import _core, errors

Result = TypeVar("Result")
_LONGEST_MEETING_SECONDS = 30
_MOST_RANKS_NAMED = 16


class Peers:
    def __init__(self, process_group: Any, distributed: bool, timeout: float) -> None:
        self.rank, self.size, self.run = 0, 1, _core.new_run()
        self._timeout = timeout
        self._rounds = 0
        self._shares: dict[str, tuple[int, int]] = {}
        self._misses = 0
        if not distributed:
            if process_group is not None:
                raise errors.UsageError("pass process_group or distributed=False, not both")
        elif dist.is_available() and dist.is_initialized():
            self._join(process_group)
        elif (os.environ.get("WORLD_SIZE") or "1") != "1" or process_group is not None:
            raise errors.UsageError(
                "this process is one of several, and torch.distributed is not initialized",
                "call init_process_group first, or pass distributed=False to work alone",
            )

    def _join(self, group: Any) -> None:
        if group is not None and not hasattr(group, "rank"):
            raise errors.UsageError(f"process_group must be a group of this process, not {group!r}")
        self.rank, self.size = dist.get_rank(group), dist.get_world_size(group)
        if self.size > 1:
            run = [self.run]
            first = 0 if group is None else dist.get_global_rank(group, 0)
            dist.broadcast_object_list(run, src=first, group=group)
            self.run = run[0]
            default = dist.distributed_c10d._get_default_store()
            self._store = dist.PrefixStore(f"headrace/{self.run}", default)

    def _await(self, key: str, seconds: float) -> bool:
        start = time.monotonic()
        while not self._store.check([key]):
            spent = time.monotonic() - start
            if spent > seconds:
                return False
            time.sleep(max(min(spent / 8, 0.25), 0.0005, self.size / 50_000))
        return True

    def _arrive(self, meeting: str) -> None:
        if self._store.add(f"{meeting}/count", 1) == self.size:
            self._store.set(meeting, "all")

    def shares(self, tag: str, kinds: list[str]) -> list[tuple[int, int]]:
        """For each kind of tensors, this rank's index among its replicas, and their count.

        The ranks meet only when they have a new kind. One that does not find the others in time
        writes all that it has, which costs space and is never wrong.
        """
        new = [kind for kind in dict.fromkeys(kinds) if kind not in self._shares]
        if new and self.size > 1:
            indexes = [self._store.add(f"{tag}/{kind}", 1) - 1 for kind in new]
            self._arrive(tag)
            # If the others keep staying away, it is this rank's state alone that changes.
            patience = min(_LONGEST_MEETING_SECONDS, self._timeout / 2) if self._misses < 2 else 0
            have_met = self._await(tag, patience)
            if have_met and not self._store.check([f"{tag}/excused"]):
                for kind, index in zip(new, indexes, strict=True):
                    count = self._store.add(f"{tag}/{kind}", 0)
                    self._shares[kind] = self.rank if count == self.size else index, count
                self._misses = 0
            else:
                self._misses += 1
                if self._misses > 1:
                    self._shares |= dict.fromkeys(new, (0, 1))
        return [self._shares.get(kind, (0, 1)) for kind in kinds]

    def excuse(self, tag: str) -> None:
        """In place of `shares`, so that nobody waits for this rank."""
        if self.size > 1:
            self._store.set(f"{tag}/excused", "")
            self._arrive(tag)

    def together(self, action: Callable[[], Result]) -> Result:
        """Run it on every rank. All get rank 0's result, which must be JSON, or an error."""
        if self.size == 1:
            return action()
        self._rounds += 1
        meeting = f"round/{self._rounds}"
        failure = None
        try:
            result = action()
            if self.rank == 0:
                self._store.set(f"{meeting}/result", json.dumps(result))
        except Exception as error:
            failure = error
            self._store.compare_set(f"{meeting}/failure", "", self._describe(error))
        self._store.set(f"seen/{self.rank}/", meeting)
        self._arrive(meeting)
        if not self._await(meeting, self._timeout):
            raise failure or self._absence(meeting)
        has_failed = self._store.check([f"{meeting}/failure"])
        outcome = json.loads(self._store.get(f"{meeting}/{'failure' if has_failed else 'result'}"))
        # The store may live in rank 0's process, which may be about to end.
        self._arrive(f"{meeting}/left")
        if self.rank == 0:
            self._await(f"{meeting}/left", self._timeout)
        if not has_failed:
            return outcome  # type: ignore[no-any-return]
        # All raise the same class, so that all take the same turn after it.
        rank, kind, message, hint = outcome
        if failure is not None and (rank == self.rank or kind == "Error"):
            raise failure
        raise getattr(errors, kind)(f"on rank {rank}: {message}", hint) from failure

    def _describe(self, error: Exception) -> str:
        if isinstance(error, errors.Error):
            return json.dumps([self.rank, type(error).__name__, error.message, error.hint])
        return json.dumps([self.rank, "Error", repr(error), ""])

    def _absence(self, meeting: str) -> errors.Error:
        missing = []
        for rank in range(self.size):
            key = f"seen/{rank}/"
            if not self._store.check([key]) or self._store.get(key).decode() != meeting:
                missing.append(str(rank))
            if len(missing) == _MOST_RANKS_NAMED:
                break
        return errors.StorageError(
            f"{'rank' if len(missing) == 1 else 'ranks'} {', '.join(missing)} did not take part"
            f" within {self._timeout:g} s",
            "every rank must restore; for one alone, use Checkpointer(distributed=False)",
        )
