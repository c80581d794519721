"""examples/whole_road.py, which checks each of its own stages."""

import os
import re
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

from support import ROOT, missing


def processes_in(folder):
    """All that the example starts inherit its TMPDIR."""
    found = []
    for file in Path("/proc").glob("[0-9]*/environ"):
        with suppress(OSError):
            if f"TMPDIR={folder}".encode() in file.read_bytes().split(b"\0"):
                found.append(int(file.parent.name))
    return found


def is_mounted_in(folder):
    return f" {folder}/" in Path("/proc/self/mounts").read_text()


@contextmanager
def whole_road(folder):
    """However it ends, it must leave no process, mount or file."""
    if os.geteuid() != 0 or not os.access("/dev/fuse", os.W_OK):
        missing("the tests of the mount need root and /dev/fuse")
    with subprocess.Popen(
        [sys.executable, "-u", ROOT / "examples/whole_road.py"],
        stdout=subprocess.PIPE,
        text=True,
        env=os.environ | {"TMPDIR": str(folder)},
        start_new_session=True,
    ) as example:
        try:
            yield example
        finally:
            example.terminate()
    assert not processes_in(folder)
    assert not is_mounted_in(folder)
    assert not list(folder.glob("headrace-*"))


def test_it_goes_the_whole_way(tmp_path):
    with whole_road(tmp_path) as example:
        output = example.communicate(timeout=1200)[0]
        assert example.returncode == 0, output
    assert re.findall(r"^(\d)\. ", output, re.M) == list("123456789")
    assert "steps [10, 20, 30] restore bit for bit" in output


def test_ctrl_c_leaves_nothing_behind(tmp_path):
    with whole_road(tmp_path) as example:
        assert any("nodes served" in line for line in example.stdout)
        assert len(processes_in(tmp_path)) >= 5  # Itself, the mount, and three nodes or four.
        assert is_mounted_in(tmp_path)
        os.killpg(example.pid, signal.SIGINT)
        assert example.wait(600) == 128 + signal.SIGINT
