"""A control group that holds some processes to a share of a core. It needs root."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

_ROOT = Path("/sys/fs/cgroup")
# Short, so that a server is slow rather than absent for most of a tenth of a second.
_PERIOD_US = 10_000


@dataclass(frozen=True)
class CpuLimit:
    folder: Path

    @property
    def prefix(self) -> list[str]:
        """Runs the command that follows it in the group."""
        return ["sh", "-c", 'echo $$ > "$0" && exec "$@"', str(self.folder / "cgroup.procs")]

    def set(self, cores: float | None) -> None:
        quota = None if cores is None else round(cores * _PERIOD_US)
        if (self.folder / "cpu.max").exists():
            (self.folder / "cpu.max").write_text(f"{quota or 'max'} {_PERIOD_US}")
        else:
            (self.folder / "cpu.cfs_period_us").write_text(str(_PERIOD_US))
            (self.folder / "cpu.cfs_quota_us").write_text(str(quota or -1))

    def periods(self) -> tuple[int, int]:
        """So far: those in which it has used all of its share, and all."""
        counts = dict(line.split() for line in (self.folder / "cpu.stat").read_text().splitlines())
        return int(counts["nr_throttled"]), int(counts["nr_periods"])


def _parent() -> Path:
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        if "cpu" in controllers.split(","):
            return _ROOT / "cpu" / path.lstrip("/")
    # In version 2, a group that has processes cannot share its time among groups.
    return _ROOT


@contextmanager
def cpu_limit() -> Iterator[CpuLimit]:
    """It starts with no limit. Its processes must have ended by the end of the block."""
    folder = _parent() / f"headrace-bench-{uuid.uuid4().hex[:8]}"
    folder.mkdir()
    try:
        yield CpuLimit(folder)
    finally:
        folder.rmdir()
