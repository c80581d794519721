"""Saves and restores the whole state of a training job."""

import builtins
import collections
import json
import os
import time
import warnings
import weakref
from collections.abc import Mapping
from contextlib import ExitStack, closing
from datetime import timedelta
from typing import Any

from headrace import _arguments, _core
from headrace.errors import CorruptError, NotFoundError, StateError, UsageError
from headrace.torch import _evaluation, _gpudirect, _random
from headrace.torch._capture import Capture, check_state
from headrace.torch._peers import Peers
from headrace.torch._restore import Restoring
from headrace.torch._saving import Engine, Saving

Row = dict[str, Any]
_SHORTEST_LEASE_SECONDS = 1


class Checkpointer:
    """The checkpoints in one place. Every rank makes one, and makes the same calls on it."""

    def __init__(
        self,
        place: _arguments.Place,
        *,
        keep_last: int | None = None,
        keep_every: int | None = None,
        memory: int | str | None = None,
        local: _arguments.Place | None = None,
        timeout: float | str | timedelta = "30m",
        lease: float | str | timedelta = "10m",
        threads: int | None = None,
        gpudirect: bool = False,
        process_group: Any = None,
        distributed: bool = True,
        evaluation: _evaluation.Evaluation | None = None,
        cluster: _arguments.Names | None = None,
        zone: str | None = None,
        access_key: str | None = None,
        catalog: _arguments.Place | None = None,
    ) -> None:
        """Open a place, which need not exist yet.

        Args:
            keep_last, keep_every: After each commit, keep only this many of the latest, and the
                steps that are multiples of this. With neither, keep all.
            memory: The most that this rank stages in. A larger state streams through it. By
                default a quarter of the host's memory, shared by its ranks.
            local: A folder on this host. Saves land there, and drain to the place behind the
                trainer. Those that a crash left there are finished now.
            timeout: How long a rank waits for the others.
            lease: How long a process that has gone silent keeps what it reads or writes from
                being removed.
            threads: How many copy. By default this rank's share of the cores, up to 8.
            gpudirect: Move large tensors between a GPU and local files through cuFile: in a
                restore, and in a save for as much as exceeds `memory`.
            process_group: The ranks that save together. By default, all.
            distributed: False to work alone, in a process that is one of several.
            evaluation: Where and how often the checkpoints are evaluated.
            cluster, zone, access_key: The nodes that it reads through, or "none". By default
                HEADRACE_CLUSTER and the like.
            catalog: The database of `headrace://` places. By default HEADRACE_CATALOG.
        """
        self._lease = _arguments.seconds("lease", lease)
        if self._lease < _SHORTEST_LEASE_SECONDS:
            raise UsageError(f"lease must be at least {_SHORTEST_LEASE_SECONDS} s, not {lease!r}")
        seconds = _arguments.seconds("timeout", timeout)
        options = _core.CommitOptions(
            keep_last=_arguments.positive("keep_last", keep_last),
            keep_every=_arguments.positive("keep_every", keep_every, bits=63),
            timeout=seconds,
            lease=self._lease,
        )
        self._threads = _arguments.positive("threads", threads) or _core.default_staging_threads()
        self._gpudirect = gpudirect
        self._gpudirect_bytes = 0
        budget = (
            _core.default_staging_bytes() if memory is None else _arguments.size("memory", memory)
        )
        access = _core.Access(*_arguments.access(cluster, zone, access_key, catalog))
        self._place = _core.Place(_arguments.place("place", place), access)
        spool = None if local is None else _core.Place(_arguments.place("local", local))
        self._peers = Peers(process_group, distributed, seconds)
        self.place = os.fsdecode(self._place.typed)
        self.rank, self.world_size = self._peers.rank, self._peers.size
        self._engine = Engine(
            _core.Saver(
                self._place,
                options,
                rank=self.rank,
                world_size=self.world_size,
                memory_bytes=budget,
                local=spool,
                evaluation=None if evaluation is None else _evaluation.native(evaluation),
            )
        )
        weakref.finalize(self, self._engine.release).atexit = False
        self._tries: collections.Counter[object] = collections.Counter()
        self._last_restore: Row = {}
        self._expected = ExitStack()
        if spool is not None:
            self._recover(spool, options)

    def _recover(self, local: _core.Place, options: _core.CommitOptions) -> None:
        with ExitStack() as stack:
            claimed: builtins.list[_core.Recovery] = []

            def drain() -> None:
                claimed.append(
                    stack.enter_context(closing(_core.Recovery(self._place, local, options)))
                )
                claimed[0].drain()

            self._peers.together(drain)
            self._peers.together(claimed[0].commit)
            claimed[0].discard()

    def _capture(self, tag: str, state: Mapping[str, Any]) -> tuple[Capture, Any]:
        capture = Capture()
        try:
            capture.add_state(state)
        except BaseException:
            self._peers.excuse(tag)
            raise
        kinds = capture.snapshot.kinds() if self.world_size > 1 else []
        shares = self._peers.shares(tag, kinds)
        for kind in filter(capture.is_for_first, range(len(shares))):
            shares[kind] = 0, int(shares[kind][0] == 0)
        return capture, shares

    def save(self, step: int, state: Mapping[str, Any]) -> Saving:
        """Copy the state aside, and return while it is written and committed.

        The values of `state` are modules, optimizers, anything with `state_dict` and
        `load_state_dict`, tensors, plain values, and dicts and lists of those. Each rank's random
        state is saved too. Once it is staged, this raises the failure of an earlier save that
        nobody waited for; the new save goes on.
        """
        start = time.perf_counter()
        step = _arguments.count("step", step, bits=63)
        saver = self._engine.saver
        with self._engine.lock:
            attempt = step, self._peers.run, self._tries[step]
            self._tries[step] += 1
            try:
                capture, shares = self._capture(f"save/{step}/{attempt[2]}", state)
                capture.add_own(list(state))
            except BaseException as error:
                saver.refuse(
                    attempt, f"{error}".encode(errors="backslashreplace") or b"interrupted"
                )
                raise
            copier = self._engine.copier.of(capture.tensors)
            with _gpudirect.opened(capture.tensors if self._gpudirect else []) as gpu:
                lead = time.perf_counter() - start
                native = saver.save(attempt, capture.snapshot, shares, copier, self._threads, gpu)
                self._gpudirect_bytes = 0 if gpu is None else gpu.buffer.moved_bytes
            saver.report(spared=1)
        return Saving(native, step, time.perf_counter() - start, lead)

    def reserve(self, state: Mapping[str, Any]) -> None:
        """Get the staging memory for such a state now, and spare the first save that."""
        with self._engine.lock:
            self._tries["reserve"] += 1
            capture, shares = self._capture(f"reserve/{self._tries['reserve']}", state)
            segments = self._engine.saver.reserve(capture.snapshot, shares, self._threads)
            if (device := _random.device_of(capture.tensors)) is not None:
                for segment in segments:
                    self._engine.copier.pin(device, *segment)

    def wait(self) -> None:
        """Wait for every save, and raise a failure that has not been raised yet."""
        with self._engine.lock:
            self._engine.saver.finish()
            self._engine.saver.report()

    def expect_restore(self, step: int | None = None, keys: _arguments.Names | None = None) -> None:
        """Tell the nodes that every rank is about to restore, so that they spread the files now.

        Call it before building the model. Only rank 0 acts, and with no cluster nothing happens.
        The copies are reclaimed after the next `restore`.
        """
        rows = json.loads(self._place.checkpoints()) if self.rank == 0 else []
        for row in [row for row in rows if "problem" not in row and step in (None, row["step"])][
            -1:
        ]:
            wanted = _arguments.names("keys", keys) or []
            if intent := self._place.expect(row["folder"], wanted, self.world_size):
                self._expected.callback(intent.close)

    def restore(
        self,
        state: Mapping[str, Any],
        step: int | None = None,
        *,
        fallback: bool = False,
        strict: bool = True,
        cast: bool = False,
        random: bool | None = None,
    ) -> int | None:
        """Load a checkpoint into `state`, in place, and return its step; None if there is none.

        The state may be sharded in any way, and may be a subset of what was saved. After an error,
        some of its tensors may have been overwritten.

        Args:
            step: By default, that of the latest commit.
            fallback: If it is damaged, warn, and take the last good one before it.
            strict: False to leave alone what the checkpoint lacks.
            cast: True to convert between floating-point types.
            random: Whether to restore this rank's random state. By default, if the world size is
                the saved one and `state` has every saved key.
        """
        check_state(state)
        step = None if step is None else _arguments.count("step", step, bits=63)
        options = {"strict": strict, "cast": cast, "random": random}
        with self._engine.lock, self._expected:
            self._engine.saver.finish()
            rows = self._candidates(step)
            while rows:
                try:
                    return self._restore_from(rows[0], state, **options)
                except NotFoundError:  # Retention was quicker, so there is a later one.
                    gone, rows = rows[0], self._candidates(step)
                    if not rows or rows[0] == gone:
                        raise
                except CorruptError as damage:
                    rows = rows[1:]
                    if not fallback or not rows:
                        raise CorruptError(damage.message, self._advice(rows)) from None
                    warnings.warn(f"{damage.message}; trying an earlier checkpoint", stacklevel=2)
        return None

    def _candidates(self, step: int | None) -> builtins.list[Row]:
        """The checkpoint asked for, and then those before it."""

        def find() -> builtins.list[Row]:
            if self.rank > 0:
                return []
            rows = json.loads(self._place.checkpoints())[::-1]
            if step is None:
                return list(rows)
            for number, row in enumerate(rows):
                if row["step"] == step:
                    return list(rows[number:])
            self._place.choose(step)  # Says why there is none.
            return find()

        return self._peers.together(find)

    def _open(self, row: Row, stack: ExitStack) -> _core.Checkpoint:
        if "problem" in row:
            raise CorruptError(row["problem"])
        lease = self._lease if self.rank == 0 else None
        return stack.enter_context(closing(_core.Checkpoint(self._place, row["folder"], lease)))

    def _restore_from(self, row: Row, state: Mapping[str, Any], **options: Any) -> int:
        start = time.perf_counter()
        with ExitStack() as stack:
            plans: builtins.list[tuple[_core.Checkpoint, Restoring]] = []

            def plan() -> None:
                checkpoint = self._open(row, stack)
                if self.rank == 0:
                    checkpoint.expect_readers(self.world_size)
                restoring = Restoring(
                    checkpoint, state, strict=options["strict"], cast=options["cast"]
                )
                if options["random"] and not self._has_own(checkpoint):
                    raise StateError(
                        f"{checkpoint.path}: has no random state for a job of {self.world_size}"
                    )
                plans.append((checkpoint, restoring))

            self._peers.together(plan)
            checkpoint, restoring = plans[0]
            own_rank = self.rank if self._has_own(checkpoint) else None
            self._peers.together(
                lambda: restoring.read(own_rank, options["random"], self._gpudirect)
            )
            self._last_restore = {
                "step": checkpoint.step,
                "requests": checkpoint.requests,
                "bytes_read": checkpoint.bytes_read + restoring.gpudirect_bytes,
                "gpudirect_bytes": restoring.gpudirect_bytes,
                "random": restoring.has_random,
            }
        self._peers.together(restoring.apply)
        self._last_restore["seconds"] = time.perf_counter() - start
        return int(self._last_restore["step"])

    def _has_own(self, checkpoint: _core.Checkpoint) -> bool:
        return checkpoint.has_own and checkpoint.world_size == self.world_size

    def _advice(self, earlier: builtins.list[Row]) -> str:
        """Names the last good checkpoint. The ranks share the reading of it."""

        def check(row: Row) -> None:
            with ExitStack() as stack:
                if not self._open(row, stack).is_sound(self.rank, self.world_size):
                    raise CorruptError("it is damaged too")

        for row in earlier:
            try:
                self._peers.together(lambda row=row: check(row))  # type: ignore[misc]
            except (CorruptError, NotFoundError):
                continue
            where = f"step {row['step']}, at {row['path']}"
            return f"the last good checkpoint is {where}; fallback=True restores it"
        return "there is no good checkpoint before it"

    def list(self) -> builtins.list[Row]:
        """The checkpoints in order of commit, as `headrace checkpoint list --json` gives them."""
        rows = json.loads(self._place.checkpoints())
        for row in rows:
            del row["folder"]
            if "problem" in row:
                warnings.warn(row["problem"], stacklevel=2)
        return [
            row for row in rows if "problem" not in row and (row["pinned"] or not row["superseded"])
        ]

    def pin(self, step: int) -> None:
        """Keep a committed step from retention. Any one rank may call it."""
        with self._engine.lock:
            self._engine.saver.finish()
            self._place.pin(_arguments.count("step", step, bits=63), True)

    def unpin(self, step: int) -> None:
        """Let retention take it, after the next commit."""
        self._place.pin(_arguments.count("step", step, bits=63), False)

    def stats(self) -> Row:
        """This rank's `staging_bytes`, and the figures of its last save and `restore`."""
        return {
            "staging_bytes": self._engine.saver.staging_bytes,
            "gpudirect_bytes": self._gpudirect_bytes,
            "restore": dict(self._last_restore),
        }

    def close(self) -> None:
        """Wait as `wait` does, and free the staging memory."""
        with self._expected:
            self._engine.close()

    def __enter__(self) -> "Checkpointer":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
