"""A mounted volume, as programs use it."""

import ctypes
import errno
import fcntl
import mmap
import os
import random
import signal
import sqlite3
import stat
import struct
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support import BUILD, ROOT, command, command_json, server, tree_of, wait_until
from volume_fixtures import mounted, new_volume, refused

from tests.servers.pgbouncer import run_pgbouncer
from tests.servers.proxy import run_proxy

pytest_plugins = ["volume_fixtures"]
MIB = 1 << 20
libc = ctypes.CDLL(None, use_errno=True)


@pytest.fixture
def name(tmp_path):
    return new_volume(tmp_path / "pool")


@pytest.fixture
def folder(name, tmp_path):
    with mounted(name, tmp_path / "mount"):
        yield tmp_path / "mount"


@pytest.fixture
def hosts(volume_catalog, name, tmp_path):
    """Two mounts whose caches would outlast any test."""
    a, b = tmp_path / "a", tmp_path / "b"
    with mounted(name, a, "--metadata-ttl=1h"), mounted(name, b, "--metadata-ttl=1h"):
        yield a, b


def pool_bytes(tmp_path):
    return sum(file.stat().st_size for file in (tmp_path / "pool").rglob("*") if file.is_file())


def run(*arguments, **options):
    done = subprocess.run([*map(str, arguments)], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def as_other(script, folder):
    """It inherits the working folder, since those above are root's alone."""
    user = ["setpriv", "--reuid=1234", "--regid=1234", "--clear-groups"]
    return subprocess.run([*user, "sh", "-c", script], cwd=folder, capture_output=True).returncode


@pytest.mark.parametrize("through", ["itself", "pgbouncer"])
def test_the_library_on_postgres(volume_postgres, tmp_path, through):
    def passes(url):
        tests = [
            BUILD / "tests/headrace_tests",
            "--gtest_filter=VolumeNames.*:VolumeSession.*:VolumeFile.*",
        ]
        done = subprocess.run(
            tests, env=os.environ | {"HEADRACE_TEST_DATABASE": url}, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout
        return "[       OK ]" in done.stdout

    url = volume_postgres.new_database()
    if through == "itself":
        assert passes(url)
    else:
        with server(run_pgbouncer(tmp_path, volume_postgres)) as pooler:
            assert passes(pooler.url(url))


def test_unmounting_amid_releases_is_no_failure(name, tmp_path):
    """The kernel tells of it in another way if a thread is just taking a request."""
    script = """if True:
        import ctypes, errno, os, sys
        opened = [os.open(sys.argv[1], os.O_RDONLY) for _ in range(1000)]
        os.closerange(opened[0], opened[-1] + 1)
        while ctypes.CDLL(None, use_errno=True).umount2(sys.argv[1].encode(), 0) != 0:
            assert ctypes.get_errno() == errno.EBUSY, os.strerror(ctypes.get_errno())
    """
    for _ in range(40):
        with mounted(name, tmp_path / "mount") as process:
            run(sys.executable, "-S", "-c", script, tmp_path / "mount", timeout=60)
            assert process.wait(30) == 0


def test_it_returns_when_ready_and_unmounts_cleanly(tmp_path):
    command("volume", "create", "plain")
    folder = tmp_path / "with space"
    pid = command_json("mount", "plain", folder)["pid"]
    try:
        assert os.path.ismount(folder)
        assert "already" in command("mount", "plain", folder, status=1).stderr
        with (folder / "f").open("w") as file:
            file.write("kept")
            assert "in use" in command("umount", folder, status=1).stderr
    finally:
        command("umount", f"{folder}/")
    status = Path(f"/proc/{pid}/status")
    assert not status.exists() or "zombie" in status.read_text()
    assert not os.path.ismount(folder)
    mount = sys.executable, "-m", "headrace", "mount", "headrace://plain", "."
    run("flock", tmp_path / "lock", *mount, cwd=folder, timeout=60)
    try:
        assert (folder / "f").read_text() == "kept"
        run("flock", "--nonblock", tmp_path / "lock", "true")
    finally:
        command("umount", folder)


def test_a_signal_unmounts_and_keeps_what_was_written(name, tmp_path):
    folder = tmp_path / "mount"
    with mounted(name, folder) as process:
        descriptor = os.open(folder / "f", os.O_WRONLY | os.O_CREAT)
        os.write(descriptor, b"pending")
        process.send_signal(signal.SIGTERM)
        assert process.wait(30) == 0
        libc.close(descriptor)
        assert not os.path.ismount(folder)
    with mounted(name, folder):
        assert (folder / "f").read_bytes() == b"pending"


def test_mistakes_are_explained(name, tmp_path):
    (tmp_path / "file").touch()
    for arguments, status, words in [
        (["mount", name[:-1], tmp_path / "m"], 1, f"did you mean '{name}'"),
        (["mount", f"{name}/absent", tmp_path / "m"], 1, "'absent' does not exist"),
        (["mount", name, tmp_path / "file"], 1, "cannot mount on it"),
        (["mount", name, tmp_path], 2, "would hide"),
        (["mount", name, tmp_path / "m", "--lease", "0"], 2, "--lease"),
        (["umount", tmp_path], 1, "no volume is mounted"),
        (["volume", "create", name], 1, "already"),
        (["volume", "create", "Upper/case"], 2, "a volume's name"),
        (["volume", "create", "x", "--pool", f"hot={tmp_path}/file/x"], 1, "file"),
    ]:
        assert words in command(*arguments, status=status).stderr
    command("volume", "create", "x")


def test_read_only_and_sub_tree_mounts(name, folder, tmp_path):
    (folder / "d/e").mkdir(parents=True)
    (folder / "d/e/f").write_text("inside")
    part = tmp_path / "part"
    with mounted(f"{name}/d/e", part, "--read-only"):
        assert tree_of(part) == tree_of(folder / "d/e") != {}
        assert refused(lambda: (part / "f").write_text("x")) == errno.EROFS
        assert refused((part / "g").mkdir) == errno.EROFS
    with mounted(f"{name}/d", part):
        (part / "e/f").rename(part / "g")
    assert (folder / "d/g").read_text() == "inside"


def test_permissions_ownership_and_times(folder):
    shared = folder / "shared"
    shared.mkdir()
    os.chown(shared, 0, 77)
    shared.chmod(0o3777)
    secret = shared / "secret"
    secret.write_text("x")
    secret.chmod(0o4602)

    assert as_other("cat secret", shared) != 0
    assert as_other("rm -f secret", shared) != 0
    assert as_other("echo y >> secret && mkdir own", shared) == 0
    assert stat.S_IMODE(secret.stat().st_mode) == 0o602
    own = (shared / "own").stat()
    assert (own.st_uid, own.st_gid, own.st_mode & stat.S_ISGID) == (1234, 77, stat.S_ISGID)
    times = (-(10**18) + 1, 2**34 * 10**9 + 123456789)
    os.utime(secret, ns=times)
    assert (secret.stat().st_atime_ns, secret.stat().st_mtime_ns) == times


def test_extended_attributes(folder):
    file = folder / "f"
    file.touch()
    os.setxattr(file, "user.a", b"\0\xff")
    os.setxattr(file, "user.b", bytes(65536))
    os.setxattr(file, "user.empty", b"")
    assert refused(lambda: os.setxattr(file, "user.a", b"", os.XATTR_CREATE)) == errno.EEXIST
    assert refused(lambda: os.setxattr(file, "user.c", b"", os.XATTR_REPLACE)) == errno.ENODATA
    os.removexattr(file, "user.b")
    assert {key: os.getxattr(file, key) for key in os.listxattr(file)} == {
        "user.a": b"\0\xff",
        "user.empty": b"",
    }
    acl = struct.pack("<I" + "HHi" * 3, 2, 1, 6, -1, 4, 4, -1, 0x20, 4, -1)
    assert refused(lambda: os.setxattr(file, "system.posix_acl_access", acl)) == errno.ENOTSUP


def test_sparse_files_and_mapping(folder, tmp_path):
    with (folder / "f").open("w+b", buffering=0) as file:
        descriptor = file.fileno()
        os.pwrite(descriptor, b"x" * 8192, 1 << 40)
        assert os.lseek(descriptor, 0, os.SEEK_DATA) == 1 << 40
        assert os.lseek(descriptor, 1 << 40, os.SEEK_HOLE) == (1 << 40) + 8192
        with mmap.mmap(descriptor, MIB) as mapped:
            mapped[5000:5005] = b"hello"
        assert os.pread(descriptor, 7, 4999) == b"\0hello\0"
        assert os.fstat(descriptor).st_blocks * 512 <= 16384
    run("fallocate", "--punch-hole", "--offset", 1 << 40, "--length", 8192, folder / "f")
    assert (folder / "f").stat().st_size == (1 << 40) + 8192
    assert (folder / "f").stat().st_blocks * 512 <= 8192
    assert pool_bytes(tmp_path) < 1000


def test_a_copy_shares_its_bytes(folder, tmp_path):
    data = random.Random(1).randbytes(20 * MIB)
    (folder / "a").write_bytes(data)
    before = pool_bytes(tmp_path)
    with (folder / "a").open() as source, (folder / "b").open("w") as target:
        assert os.copy_file_range(source.fileno(), target.fileno(), 1 << 40) == len(data)
    run("cp", folder / "b", folder / "c")
    assert pool_bytes(tmp_path) == before
    with (folder / "a").open("r+b") as file:
        file.write(b"changed")
    assert (folder / "b").read_bytes() == (folder / "c").read_bytes() == data
    assert os.statvfs(folder).f_blocks - os.statvfs(folder).f_bfree in (15360, 15361)


def test_a_listing_survives_removals_and_seeks(folder):
    names = {f"{i:04}" + "x" * (i % 250) for i in range(1500)}
    for one in names:
        os.mknod(folder / one)
    for function in libc.opendir, libc.readdir:
        function.restype = ctypes.c_void_p
    libc.telldir.restype = ctypes.c_long
    stream = ctypes.c_void_p(libc.opendir(bytes(folder)))

    def next_name():
        return ctypes.string_at(libc.readdir(stream) + 19)

    places = [(libc.telldir(stream), next_name()) for _ in range(1200)]
    for place, expected in random.Random(1).sample(places, 20):
        libc.seekdir(stream, ctypes.c_long(place))
        assert next_name() == expected
    libc.closedir(stream)
    seen = []
    with os.scandir(folder) as entries:
        for entry in entries:
            seen.append(entry.name)
            Path(entry).unlink()
    assert sorted(seen) == sorted(names)


def test_git_tar_rsync_and_torch(folder, tmp_path):
    import torch

    source = tmp_path / "source"
    run("rsync", "-a", f"{ROOT}/src/", source)
    (source / "link").symlink_to("base/error.h")
    os.link(source / "base/error.cc", source / "hard")
    git = "git", "-c", "user.name=test", "-c", "user.email=test@example.com", "-C"
    for step in ["init"], ["add", "."], ["commit", "-m", "All"]:
        run(*git, source, *step)
    run(*git, folder, "clone", "--no-local", source, "clone")
    for step in ["gc"], ["fsck", "--strict"]:
        run(*git, folder / "clone", *step)
    assert run(*git, folder / "clone", "status", "--short") == ""

    run("tar", "-cf", folder / "all.tar", "-C", tmp_path, "source")
    run("tar", "-xpf", "all.tar", cwd=folder)
    assert run("tar", "--compare", "-f", "all.tar", cwd=folder) == ""
    run("rsync", "-aHX", f"{source}/", folder / "synced")
    assert run("rsync", "-aHXci", "--delete", f"{source}/", folder / "synced") == ""

    state = {"w": torch.randn(3000, 3000), "b": torch.arange(7)}
    torch.save(state, folder / "model.pt")
    torch.testing.assert_close(torch.load(folder / "model.pt", mmap=True), state, rtol=0, atol=0)


@pytest.mark.parametrize("journal", ["delete", "wal"])
def test_sqlite(folder, journal):
    database = sqlite3.connect(folder / "db")
    assert database.execute(f"PRAGMA journal_mode = {journal}").fetchone() == (journal,)
    database.execute("CREATE TABLE t (n PRIMARY KEY, b)")
    for n in range(100):
        with database:
            database.execute("INSERT INTO t VALUES (?, randomblob(9000))", (n,))
    database.execute("VACUUM")
    assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    assert database.execute("SELECT sum(length(b)) FROM t").fetchone() == (900000,)
    database.close()


def test_an_open_sees_what_another_host_has_closed(hosts):
    a, b = hosts
    assert not (b / "f").exists()
    expected = b""
    for turn, size in enumerate([5, 7, 3 * MIB, 100, 100]):
        writer, reader = hosts[turn % 2], hosts[1 - turn % 2]
        expected += (more := random.Random(turn).randbytes(size))
        with (writer / "f").open("ab") as file:
            file.write(more)
        assert (reader / "f").read_bytes() == expected
    before = (a / "f").stat()
    with (a / "f").open("r+b") as file:
        file.write(b"other")
    os.utime(a / "f", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert (b / "f").read_bytes() == b"other" + expected[5:]
    with (b / "f").open("rb") as old:
        (a / "new").write_text("new")
        (a / "new").rename(a / "f")
        assert (b / "f").read_text() == "new"
        assert old.read(5) == b"other"
        assert Path(f"/proc/self/fd/{old.fileno()}").read_bytes()[5:] == expected[5:]
    (a / "f").rename(a / "rotated")
    assert refused((b / "f").read_text) == errno.ENOENT


def test_an_old_name_does_not_lead_to_the_old_file(hosts):
    a, b = hosts
    (a / "out").mkdir()
    (a / "latest").symlink_to("one")
    for name in "one", "two", "log", "secret":
        (a / name).write_text(name)
        assert (b / name).read_text() == name
    assert (b / "latest").read_text() == "one"
    assert list((b / "out").iterdir()) == []

    (a / "log").rename(a / "log.1")
    (a / "log").touch()
    assert (b / "log.1").read_text() == "log"
    (b / "log").write_text("new")
    assert (a / "log.1").read_text() == "log"

    (a / "next").symlink_to("two")
    (a / "next").rename(a / "latest")
    assert (b / "latest").read_text() == "two"
    for name in "one", "two":
        (a / name).unlink()
    assert refused((b / "one").read_text) == errno.ENOENT
    (b / "two").write_text("again")
    assert (a / "two").read_text() == "again"

    (a / "out").rmdir()
    (a / "out").mkdir()
    (a / "out/f").write_text("f")
    assert (b / "out/f").read_text() == "f"

    (a / "secret").chmod(0o600)
    assert as_other("cat log", b) == 0
    assert as_other("cat secret", b) != 0


def test_many_threads_open_write_and_lock_one_file(folder):
    (folder / "f").write_bytes(bytes(8 * MIB))

    def use(seed):
        dice = random.Random(seed)
        for _ in range(5):
            with (folder / "f").open("r+b", buffering=0) as file:
                os.pread(file.fileno(), 4096, dice.randrange(8 * MIB))
                os.pwrite(file.fileno(), b"x", seed)

    with ThreadPoolExecutor(400) as threads:
        list(threads.map(use, range(400), timeout=120))
    assert (folder / "f").read_bytes()[:401] == b"x" * 400 + b"\0"
    with (folder / "f").open() as other:
        for _ in range(3000):
            with (folder / "f").open() as file:
                fcntl.flock(file, fcntl.LOCK_EX)
                assert refused(lambda: fcntl.flock(other, fcntl.LOCK_EX | fcntl.LOCK_NB))


def test_a_tail_sees_written_bytes_or_the_end(volume_catalog, name, tmp_path):
    a, b = tmp_path / "a", tmp_path / "b"
    dice = random.Random(1)
    pieces = [bytes([dice.randint(1, 255)]) * dice.choice([1, 50, 3000, 70000]) for _ in range(300)]
    whole = b"".join(pieces)

    def append():
        with (a / "log").open("ab", buffering=0) as log:
            for index, piece in enumerate(pieces):
                log.write(piece)
                if index % 3 == 0:
                    os.fsync(log)

    with mounted(name, a), mounted(name, b, "--metadata-ttl=2ms"), ThreadPoolExecutor() as threads:
        (a / "log").touch()
        with (b / "log").open("rb", buffering=0) as tail:
            writing = threads.submit(append)
            seen = bytearray()

            def has_all():
                while more := tail.read(10000):
                    assert more == whole[len(seen) : len(seen) + len(more)]
                    seen.extend(more)
                return len(seen) == len(whole)

            wait_until(has_all)
            writing.result()


def test_writes_appear_without_a_close(hosts):
    a, b = hosts
    with (a / "log").open("wb", buffering=0) as log:
        log.write(b"line")
        wait_until(lambda: (b / "log").read_bytes() == b"line")


COUNT = """
import fcntl, os, sqlite3, sys
folder, kind = sys.argv[1:]
if kind == "sqlite":
    database = sqlite3.connect(f"{folder}/db", timeout=100)
    for _ in range(20):
        with database:
            database.execute("UPDATE t SET n = n + 1")
    sys.exit()
lock = getattr(fcntl, kind)
counter = os.open(f"{folder}/{kind}", os.O_RDWR)
log = os.open(f"{folder}/{kind}.log", os.O_WRONLY | os.O_APPEND)
for _ in range(20):
    lock(counter, fcntl.LOCK_EX)
    os.pwrite(counter, b"%d" % (int(os.pread(counter, 10, 0)) + 1), 0)
    lock(counter, fcntl.LOCK_UN)
    lock(log, fcntl.LOCK_EX)
    os.write(log, b"line\\n")
    lock(log, fcntl.LOCK_UN)
"""


def test_locks_order_the_writes_of_two_hosts(hosts):
    a, b = hosts
    for kind in "flock", "lockf":
        (a / kind).write_text("0")
        (a / f"{kind}.log").touch()
    run(
        sys.executable,
        "-c",
        "import sqlite3; sqlite3.connect('db').executescript('CREATE TABLE t AS SELECT 0 AS n')",
        cwd=a,
    )
    for kind in "flock", "lockf", "sqlite":
        counters = [
            subprocess.Popen([sys.executable, "-c", COUNT, host, kind]) for host in hosts * 2
        ]
        assert [counter.wait(120) for counter in counters] == [0] * 4
    for kind in "flock", "lockf":
        assert (b / kind).read_text() == "80"
        assert (b / f"{kind}.log").read_text() == "line\n" * 80
    assert (
        run(
            sys.executable,
            "-c",
            "import sqlite3; print(*sqlite3.connect('db').execute('SELECT n FROM t'))",
            cwd=b,
        )
        == "(80,)\n"
    )


def test_a_lock_ends_with_its_file_its_process_or_its_host(name, tmp_path):
    a, b = tmp_path / "a", tmp_path / "b"
    whole = struct.pack("hhqqi", fcntl.F_WRLCK, 0, 0, 0, 0)
    with mounted(name, a, "--lease=2s") as host, mounted(name, b), (b / "f").open("w") as other:

        def is_free(lock):
            return refused(lambda: lock(other, fcntl.LOCK_EX | fcntl.LOCK_NB)) == 0 and not lock(
                other, fcntl.LOCK_UN
            )

        for take, probe in [
            (lambda file: fcntl.flock(file, fcntl.LOCK_EX), fcntl.flock),
            (lambda file: fcntl.lockf(file, fcntl.LOCK_EX), fcntl.lockf),
            (lambda file: fcntl.fcntl(file, fcntl.F_OFD_SETLK, whole), fcntl.lockf),
        ]:
            with (a / "f").open("w") as file:
                take(file)
                assert not is_free(probe)
            wait_until(lambda probe=probe: is_free(probe))

        held = os.open(a / "f", os.O_RDONLY)
        fcntl.flock(held, fcntl.LOCK_EX)
        # The wait ends with a signal, and it outlasts the lease.
        assert subprocess.run(["flock", "--wait=3", b / "f", "true"]).returncode == 1
        host.kill()
        host.wait()
        libc.close(held)
        run("flock", "--wait=30", b / "f", "true")


def test_a_bucket_is_read_ahead_for_each_stream_and_then_from_the_cache(minio, bucket, tmp_path):
    name = new_volume(f"s3://{bucket}/pool")
    folder, streams, share = tmp_path / "mount", 4, 24 * MIB
    data = random.Random(1).randbytes(streams * share)
    with mounted(name, folder):
        (folder / "model.safetensors").write_bytes(data)

    def read_in_streams():
        in_step = threading.Barrier(streams)
        with (
            (folder / "model.safetensors").open("rb") as file,
            ThreadPoolExecutor(streams) as threads,
        ):

            def stream(start):
                for at in range(start, start + share, MIB // 8):
                    in_step.wait(60)
                    assert os.pread(file.fileno(), MIB // 8, at) == data[at : at + MIB // 8]

            list(threads.map(stream, range(0, len(data), share)))

    with server(run_proxy(minio.port, tmp_path)) as proxy:
        environment = os.environ | minio.environment(proxy.endpoint)
        with mounted(name, folder, "--read-only", env=environment):
            read_in_streams()
        # With no read-ahead there would be one for each of the 768 reads.
        cold = len(proxy.requests())
        assert 6 <= cold < 200
        with mounted(name, folder, "--read-only", env=environment):
            read_in_streams()
        assert len(proxy.requests()) == cold
