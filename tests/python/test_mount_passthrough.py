"""`mount --passthrough`: the kernel reads whole copies by itself."""

import contextlib
import errno
import mmap
import os
import random
import re
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support import HEADRACE, command, missing, wait_until
from volume_fixtures import mounted, new_volume, refused

pytest_plugins = ["volume_fixtures"]
MIB = 1 << 20


def noise(seed, size=2 * MIB + 17):
    return random.Random(seed).randbytes(size)


def is_copied(file):
    return os.getxattr(file, "system.headrace.copied") == b"1"


def copied(file):
    wait_until(lambda: is_copied(file))
    return file


@pytest.fixture(autouse=True)
def _kernel():
    if tuple(map(int, re.findall(r"\d+", os.uname().release)[:2])) < (6, 9):
        missing("passthrough needs Linux 6.9")


@pytest.fixture
def name(tmp_path):
    return new_volume(tmp_path / "pool")


@pytest.fixture
def hosts(name, tmp_path):
    """A writer's folder, a reader's whose caches would outlast any test, and its process."""
    a, b = tmp_path / "a", tmp_path / "b"
    flags = "--read-only", "--passthrough=8MiB", "--metadata-ttl=1h"
    with mounted(name, a), mounted(name, b, *flags) as process:
        yield a, b, process


@contextlib.contextmanager
def stopped(process):
    process.send_signal(signal.SIGSTOP)
    os.waitpid(process.pid, os.WUNTRACED)
    try:
        yield
    finally:
        process.send_signal(signal.SIGCONT)


def test_a_copy_is_read_while_the_mount_is_stopped(hosts):
    a, b, process = hosts
    (a / "file").write_bytes(content := noise(1))
    with (
        copied(b / "file").open("rb") as file,
        mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as mapped,
        ThreadPoolExecutor() as threads,
        stopped(process),
    ):
        assert threads.submit(os.pread, file.fileno(), 3 * MIB, 0).result(30) == content
        assert mapped[:] == content


@pytest.mark.parametrize("size", [10, 2 * MIB + 17, 3 * MIB])
def test_an_open_sees_a_change_and_an_open_copy_does_not(hosts, size):
    a, b, _ = hosts
    (a / "file").write_bytes(old := noise(1))
    with copied(b / "file").open("rb", buffering=0) as before:
        (a / "file").write_bytes(new := noise(2, size))
        assert (b / "file").read_bytes() == new
        assert (b / "file").stat().st_size == size
        if size > MIB:
            assert copied(b / "file").read_bytes() == new
        assert os.fstat(before.fileno()).st_ino == (b / "file").stat().st_ino
        assert os.lseek(before.fileno(), 0, os.SEEK_HOLE) == len(old)
        assert before.seek(0, os.SEEK_END) == len(old)
        assert os.pread(before.fileno(), 4 * MIB, 0) == old
    assert (b / "file").read_bytes() == new


@pytest.mark.parametrize("by", ["another name", "a descriptor of its path"])
def test_a_node_that_a_change_has_left_behind_gives_the_whole_file(hosts, by):
    a, b, _ = hosts
    (a / "x").write_bytes(noise(1))
    (a / "y").hardlink_to(a / "x")
    path = os.open(copied(b / "y"), os.O_PATH)
    try:
        with (b / "x").open("rb"):
            (a / "x").write_bytes(new := noise(2, 9 * MIB))
            assert (b / "x").read_bytes() == new
        other = b / "y" if by == "another name" else Path(f"/proc/self/fd/{path}")
        wait_until(lambda: not refused(lambda: other.open("rb").close()))
        assert other.read_bytes() == new
    finally:
        os.close(path)


def test_a_file_that_is_open_without_a_copy_stays_so(hosts):
    a, b, _ = hosts
    (a / "file").write_bytes(b"small")
    with (b / "file").open("rb"):
        (a / "file").write_bytes(content := noise(1))
        for other in "after", "later":  # Copies are made in order, two at a time.
            (a / other).write_bytes(content)
            assert (b / "file").read_bytes() == content
            copied(b / other)
        assert not is_copied(b / "file")
    assert copied(b / "file").read_bytes() == content


def test_readers_get_whole_versions_while_a_file_keeps_changing(hosts):
    a, b, _ = hosts
    dice, held = random.Random(0), []
    with contextlib.ExitStack() as stack:
        for round_ in range(40):
            (a / "file").write_bytes(content := noise(round_, dice.choice([99, MIB, MIB + 1])))
            if is_copy := len(content) >= MIB and len(held) < 4 and dice.random() < 0.7:
                copied(b / "file")
            with ThreadPoolExecutor(3) as threads:
                assert set(threads.map(lambda _: (b / "file").read_bytes(), range(6))) == {content}
            if is_copy:
                held.append((stack.enter_context(copied(b / "file").open("rb")), content))
            if held and dice.random() < 0.4:
                file, then = held.pop(dice.randrange(len(held)))
                assert file.read() == then
                file.close()


def test_idle_copies_make_room_and_open_ones_stay(hosts):
    a, b, _ = hosts
    for number in range(5):
        (a / str(number)).write_bytes(noise(number, 3 * MIB))
    (a / "huge").write_bytes(huge := noise(9, 9 * MIB))
    with copied(b / "0").open("rb"):
        for number in range(1, 5):
            assert copied(b / str(number)).read_bytes() == noise(number, 3 * MIB)
        assert (b / "huge").read_bytes() == huge
        assert [is_copied(b / name) for name in ("huge", "0", "4", "1")] == [0, 1, 1, 0]


def test_a_damaged_file_gets_no_copy(name, tmp_path):
    (source := tmp_path / "file").write_bytes(noise(1))
    command("cp", source, f"headrace://{name}/file")
    stored = max((tmp_path / "pool").rglob("*"), key=lambda path: path.stat().st_size)
    with stored.open("r+b") as file:
        file.seek(MIB)
        file.write(b"damage")
    log, folder = tmp_path / "log", tmp_path / "mount"
    with mounted(name, folder, "--read-only", "--passthrough=8MiB", "--log", log):
        assert refused((folder / "file").read_bytes) == errno.EIO
        wait_until(lambda: "cannot copy" in log.read_text())
        assert not is_copied(folder / "file")


def test_without_the_privilege_it_warns_and_serves(name, tmp_path):
    (source := tmp_path / "file").write_bytes(noise(1))
    command("cp", source, f"headrace://{name}/file")
    (folder := tmp_path / "mount").mkdir()
    # Root of a user namespace may mount, and may not hand files to the kernel.
    script = """if True:
        import subprocess, sys
        headrace, name, folder, source = sys.argv[1:]
        subprocess.check_call([headrace, "mount", name, folder, "--read-only", "--passthrough=1G"])
        try:
            subprocess.check_call(["cmp", f"{folder}/file", source])
        finally:
            subprocess.check_call([headrace, "umount", folder])
    """
    inside = ["unshare", "--map-root-user", "--mount", sys.executable, "-c", script]
    done = subprocess.run([*inside, HEADRACE, name, folder, source], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "goes without passthrough: it takes CAP_SYS_ADMIN" in done.stderr


def test_it_needs_a_read_only_mount(name, tmp_path):
    done = command("mount", name, tmp_path / "mount", "--passthrough=1GiB", status=2)
    assert "needs --read-only" in done.stderr
