"""Saves that are under way, and what becomes of them when the program ends."""

import atexit
import multiprocessing.util
import os
import sys
import threading
import traceback
from datetime import timedelta

from headrace import _arguments, _core
from headrace.errors import Error
from headrace.torch._devices import Copier


class Saving:
    """A save that is staged: the state may change, and the checkpoint is on its way.

    Attributes:
        step: Its step.
        staged_seconds: How long `save` took.
    """

    staged = True

    def __init__(self, native: _core.Saving, step: int, staged_seconds: float, lead: float) -> None:
        self._native = native
        self._lead_seconds = lead
        self.step = step
        self.staged_seconds = staged_seconds

    @property
    def written(self) -> bool:
        """Whether this rank's files are synced: in `local` if there is one, else in the place."""
        return self._native.is_written

    @property
    def durable(self) -> bool:
        """Whether every rank's files are in the place, and the checkpoint is committed."""
        return self._native.is_durable

    @property
    def durable_seconds(self) -> float | None:
        """From the call of `save` to the commit; None until then."""
        return self._lead_seconds + self._native.seconds if self.durable else None

    @property
    def bytes(self) -> int:
        """The size of this rank's shards."""
        return self._native.bytes

    def done(self) -> bool:
        """Whether it is durable, or has failed."""
        return self._native.is_done

    def wait(self, timeout: float | str | timedelta | None = None) -> bool:
        """Wait until it is durable, or raise its failure. False if `timeout` passes first."""
        return self._native.wait(
            None if timeout is None else _arguments.seconds("timeout", timeout)
        )

    def wait_written(self) -> None:
        """Wait until it is `written`, or raise the failure that keeps it from that."""
        self._native.wait_until_written()

    def __repr__(self) -> str:
        state = "durable" if self.durable else "failed" if self.done() else "staged"
        return f"<Saving step {self.step}: {state}>"


class Engine:
    """A native saver, which outlives its Checkpointer until its saves have ended."""

    def __init__(self, saver: _core.Saver) -> None:
        self.saver = saver
        self.copier = Copier()
        self.lock = threading.RLock()
        self.is_orphan = False
        self._process = os.getpid()
        for engine in list(_open):
            if engine.is_orphan:
                engine.release()
        if not any(engine._process == self._process for engine in _open):
            # A child of multiprocessing may end without running atexit's functions.
            multiprocessing.util.Finalize(None, _finish_child, exitpriority=-100)
        _open.append(self)

    def release(self) -> None:
        """Its Checkpointer has gone."""
        self.is_orphan = True
        if self in _open and self._process == os.getpid() and self.saver.is_idle:
            self._free()

    def close(self) -> None:
        if self not in _open or self._process != os.getpid():
            return
        with self.lock:
            self.saver.finish()
            try:
                self.saver.report()
            finally:
                self._free()

    def _free(self) -> None:
        _open.remove(self)
        self.copier.close()
        self.saver.close()


_open: list[Engine] = []


@atexit.register
def _finish_all() -> bool:
    """Returns whether a save has failed."""
    has_failed = False
    # They stay open, since a later handler may yet save.
    for engine in [engine for engine in _open if engine._process == os.getpid()]:
        engine.saver.finish()
        while not engine.saver.is_idle:
            try:
                engine.saver.report()
            except Error as error:
                print("A checkpoint failed in the background:", file=sys.stderr)
                traceback.print_exception(error, limit=0)
                _core.fail_at_exit()
                has_failed = True
            engine.saver.finish()
    return has_failed


def _finish_child() -> None:
    if multiprocessing.parent_process() is not None and _finish_all():
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(1)
