"""The mount, the database and the store are killed in mid-write, filled and damaged."""

import errno
import os
import random
import subprocess
import sys
from contextlib import ExitStack, contextmanager

import pytest
from support import command, server, wait_until
from volume_fixtures import mounted, new_volume, refused

from tests.servers.minio import run_minio
from tests.servers.postgres import run_postgres

pytest_plugins = ["volume_fixtures"]
MIB = 1 << 20
STREAM = random.Random(1).randbytes(32 * MIB)


WRITERS = """
import itertools, os, random, sys, threading, time
folder, label = sys.argv[1:]
stream = random.Random(1).randbytes(16 << 20)
stop = threading.Event()

def write(number):
    dice = random.Random(f"{label}{number}")
    for index in itertools.takewhile(lambda _: not stop.is_set(), itertools.count()):
        name, size = f"{label}-{number}-{index}", 0
        try:
            with open(f"{folder}/files/{name}", "wb", buffering=0) as file:
                for _ in range(6):
                    size += file.write(stream[size : size + dice.choice([100, 30_000, 2 << 20])])
                    if dice.random() < 0.4:
                        os.fsync(file)
                        os.write(1, f"{name} {size}\\n".encode())
        except OSError as error:
            os.write(1, f"failure {error.errno}\\n".encode())
            time.sleep(0.05)

for number in range(3):
    threading.Thread(target=write, args=[number]).start()
sys.stdin.read()
stop.set()
"""


class Writers:
    """They append parts of one stream to files, sync now and then, and tell what was synced.

    They have a process of their own: a child of this one would wait to close their files.
    """

    def __init__(self, folder, label):
        self._command = [sys.executable, "-c", WRITERS, folder, label]
        self._log = folder.with_name(f"writers-{label}")

    @contextmanager
    def running(self):
        with (
            self._log.open("a") as log,
            subprocess.Popen(self._command, stdin=subprocess.PIPE, stdout=log) as process,
        ):
            yield self
        assert process.returncode == 0

    def _lines(self):
        return [line.split() for line in self._log.read_text().split("\n")[:-1]]

    @property
    def synced(self):
        return {name: int(size) for name, size in self._lines() if name != "failure"}

    @property
    def failures(self):
        return [int(number) for name, number in self._lines() if name == "failure"]

    def go_on(self):
        target = len(self.synced) + 8
        wait_until(lambda: len(self.synced) >= target)


def check(name, folder, *all_writers):
    """What was synced is there, and all that is there was written."""
    command("volume", "gc", name, "--grace=0")
    command("volume", "check", name, "--data")
    with mounted(name, folder):
        sizes = {}
        for file in (folder / "files").iterdir():
            data = file.read_bytes()
            assert STREAM.startswith(data), file
            sizes[file.name] = len(data)
    for writers in all_writers:
        assert writers.synced
        for file, size in writers.synced.items():
            assert sizes[file] >= size, file


def test_the_mount_is_killed(volume_catalog, tmp_path):
    name, folder = new_volume(tmp_path / "pool"), tmp_path / "mount"
    rounds = [Writers(folder, label) for label in "abc"]
    for writers in rounds:
        with mounted(name, folder, "--lease=1s") as process:
            (folder / "files").mkdir(exist_ok=True)
            with writers.running():
                writers.go_on()
                process.kill()
                process.wait()
    check(name, folder, *rounds)


def test_synchronous_writes_outlive_the_mount(tmp_path):
    name, folder = new_volume(tmp_path / "pool"), tmp_path / "mount"
    ways = os.O_WRONLY | os.O_SYNC, os.O_WRONLY | os.O_APPEND | os.O_DSYNC, os.O_RDWR | os.O_SYNC
    with mounted(name, folder) as process:
        files = [os.open(folder / str(way), way | os.O_CREAT) for way in ways]
        for file in files:
            os.write(file, b"synced")
        process.kill()
        process.wait()
        for file in files:
            refused(lambda file=file: os.close(file))
    with mounted(name, folder):
        assert [file.read_bytes() for file in folder.iterdir()] == [b"synced"] * 3


@pytest.fixture
def own_postgres(tmp_path_factory, monkeypatch):
    with server(run_postgres(tmp_path_factory.mktemp("postgres"))) as started:
        monkeypatch.setenv("HEADRACE_CATALOG", started.new_database())
        yield started


def test_the_database_is_killed(own_postgres, tmp_path):
    name, folder = new_volume(tmp_path / "pool"), tmp_path / "mount"
    with mounted(name, folder):
        (folder / "files").mkdir()
        with Writers(folder, "a").running() as writers:
            for _ in range(3):
                writers.go_on()
                own_postgres.stop()
                own_postgres.start()
            writers.go_on()
    # A file whose making was lost is stale.
    assert set(writers.failures) <= {errno.EIO, errno.ESTALE}
    check(name, folder, writers)


def test_fsync_tells_of_what_a_crash_of_the_database_has_undone(own_postgres, tmp_path):
    name, folder = new_volume(tmp_path / "pool"), tmp_path / "mount"
    # Unsynced commits then stay in its memory.
    for statement in "ALTER SYSTEM SET wal_writer_delay = '10s'", "SELECT pg_reload_conf()":
        own_postgres.sql(os.environ["HEADRACE_CATALOG"], statement)
    with mounted(name, folder, "--metadata-ttl=0"):
        for attempt in range(10):
            path = folder / str(attempt)
            with path.open("wb", buffering=0) as file:
                file.write(b"synced ")
                os.fsync(file)
            with path.open("ab") as file:
                file.write(b"closed")
            own_postgres.stop()
            own_postgres.start()
            with path.open("rb") as file:
                found = file.read(), refused(lambda file=file: os.fsync(file))
            if found[0] != b"synced closed":
                assert found == (b"synced ", errno.EIO)
                return
    pytest.fail("no crash lost anything")


def test_the_store_is_killed(tmp_path, monkeypatch):
    folder = tmp_path / "mount"
    with ExitStack() as store:
        minio = store.enter_context(server(run_minio(tmp_path)))
        for variable, value in minio.environment().items():
            monkeypatch.setenv(variable, value)
        minio.client().create_bucket(Bucket="pool")
        name = new_volume("s3://pool")
        with mounted(name, folder):
            (folder / "files").mkdir()
            with Writers(folder, "a").running() as writers:
                for _ in range(2):
                    writers.go_on()
                    store.close()
                    store.enter_context(run_minio(tmp_path, port=minio.port))
                writers.go_on()
        assert writers.failures == []
        check(name, folder, writers)


@contextmanager
def small_disk(folder, size):
    folder.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={size}", "tmpfs", folder], check=True)
    try:
        yield folder
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


def test_a_full_pool_gives_enospc_and_recovers(tmp_path):
    folder = tmp_path / "mount"
    with small_disk(tmp_path / "disk", 40 * MIB) as disk:
        name = new_volume(disk / "pool", "--trash=0")
        with mounted(name, folder):
            (folder / "old").write_bytes(STREAM[: 30 * MIB])
            assert os.statvfs(folder).f_bavail * 4096 < 10 * MIB
            assert refused(lambda: (folder / "new").write_bytes(STREAM[: 20 * MIB])) == errno.ENOSPC
            assert STREAM.startswith((folder / "new").read_bytes())
            assert (folder / "old").read_bytes() == STREAM[: 30 * MIB]
            with (folder / "new").open("wb", buffering=0) as file, (folder / "old").open() as old:
                file.write(STREAM[: 12 * MIB])
                for call in (
                    lambda: os.fsync(file),
                    lambda: os.fsync(file),
                    lambda: file.write(b"past a gap"),
                    lambda: os.copy_file_range(old.fileno(), file.fileno(), 100),
                    lambda: file.truncate(20 * MIB),
                    file.close,
                ):
                    assert refused(call) == errno.ENOSPC
            (folder / "old").unlink()
        command("volume", "gc", name, "--grace=0")
        with mounted(name, folder):
            (folder / "new").write_bytes(STREAM[: 20 * MIB])
        command("volume", "check", name, "--data")


def test_a_full_catalog_gives_enospc(tmp_path, monkeypatch):
    folder = tmp_path / "mount"
    with small_disk(tmp_path / "disk", 4 * MIB) as disk:
        monkeypatch.setenv("HEADRACE_CATALOG", str(disk / "catalog.db"))
        name = new_volume(tmp_path / "pool")
        (disk / "ballast").write_bytes(bytes(MIB))
        with mounted(name, folder):
            for count in range(5000):
                if number := refused(lambda n=count: (folder / str(n)).write_bytes(STREAM[:4000])):
                    break
            assert number == errno.ENOSPC
            (disk / "ballast").unlink()
            (folder / "later").write_text("x")
            assert all((folder / str(n)).read_bytes() == STREAM[:4000] for n in range(count))
        command("volume", "check", name, "--data")


def test_a_damaged_object_gives_eio(minio, bucket, tmp_path):
    name, folder, log = new_volume(f"s3://{bucket}"), tmp_path / "mount", tmp_path / "log"
    data = STREAM[: 8 * MIB]
    with mounted(name, folder):
        (folder / "f").write_bytes(data)
    client = minio.client()
    (key,) = (
        one["Key"] for one in client.list_objects_v2(Bucket=bucket)["Contents"] if one["Size"] > MIB
    )
    client.put_object(Bucket=bucket, Key=key, Body=data[: 5 * MIB] + b"!" + data[5 * MIB + 1 :])
    with mounted(name, folder, "--log", log):
        assert refused((folder / "f").read_bytes) == errno.EIO
        # All but the damaged piece can be rescued.
        with (folder / "f").open("rb", buffering=0) as file:
            lost = []
            for at in range(0, len(data), 65536):
                try:
                    assert os.pread(file.fileno(), 65536, at) == data[at : at + 65536]
                except OSError:
                    lost.append(at)
        assert lost == [5 * MIB]
        assert key in log.read_text()
        client.put_object(Bucket=bucket, Key=key, Body=data)
        assert (folder / "f").read_bytes() == data
