"""The NFS gateway, through libnfs. This kernel has no client of its own."""

import ctypes
import errno
import os
import random
import shutil
import signal
import socket
import stat
import subprocess
from contextlib import ExitStack

import pytest
from cluster_support import MIB, noise
from nfs_support import ALL, Wire, port_of
from support import command, missing, server, wait_until
from volume_fixtures import refused

from tests.servers.libnfs import nfs_mount
from tests.servers.nodes import run_nodes
from tests.servers.process import running

pytest_plugins = ["gateway_fixtures"]


@pytest.fixture
def mount():
    with ExitStack() as stack:
        yield lambda gateway, path="/data", *user: stack.enter_context(
            server(nfs_mount(port_of(gateway), path, *user))
        )


def tree_of(names, is_directory, read, path=""):
    return {
        name: tree_of(names, is_directory, read, inner) if is_directory(inner) else read(inner)
        for name in names(path or "/")
        if (inner := f"{path}/{name}")
    }


@pytest.mark.parametrize("seed", [1, 2])
def test_random_operations_end_as_in_a_plain_directory(start_on_either, mount, tmp_path, seed):
    nfs, generator = mount(start_on_either(*ALL)), random.Random(seed)
    (tmp_path / "model").mkdir()

    def plain(path):
        return tmp_path / f"model{path}"

    def write(path, data, offset):
        descriptor = os.open(plain(path), os.O_WRONLY | os.O_CREAT)
        os.pwrite(descriptor, data, offset)
        os.close(descriptor)

    def step(number):
        a, b = ("/" + "/".join(generator.choices("abc", k=generator.randint(1, 2))) for _ in "ab")
        size = generator.choice([1, 4097, 70001, 3 * MIB + 5])
        data, offset = noise(size, number), generator.choice([0, 3, MIB + 1])
        operations = [
            (lambda: nfs.write(a, data, offset), lambda: write(a, data, offset)),
            (lambda: nfs.call("mkdir", a), lambda: plain(a).mkdir()),
            (lambda: nfs.call("rmdir", a), lambda: plain(a).rmdir()),
            (lambda: nfs.call("unlink", a), lambda: plain(a).unlink()),
            (lambda: nfs.call("rename", a, b), lambda: plain(a).rename(plain(b))),
            (lambda: nfs.call("link", a, b), lambda: os.link(plain(a), plain(b))),
            (
                lambda: nfs.call("truncate", a, ctypes.c_uint64(size)),
                lambda: os.truncate(plain(a), size),
            ),
        ]
        (ours, theirs), *_ = generator.choices(operations, [4, 2, 1, 1, 2, 1, 1])
        assert bool(refused(ours)) == bool(refused(theirs)), (seed, number)

    for number in range(300):
        step(number)
        if number % 50 == 49:
            assert tree_of(
                nfs.names, lambda path: stat.S_ISDIR(nfs.stat(path).mode), nfs.read
            ) == tree_of(
                lambda path: [one.name for one in plain(path).iterdir()],
                lambda path: plain(path).is_dir(),
                lambda path: plain(path).read_bytes(),
            )


def test_attributes_links_special_files_and_quotas(start_gateway, mount):
    nfs = mount(start_gateway(*ALL))
    nfs.write("/f", b"hello")
    nfs.call("chown", "/f", 7, 8)
    nfs.call("chmod", "/f", 0o4751)
    nfs.call("utimes", "/f", (ctypes.c_long * 4)(100, 0, 200, 0))
    found = nfs.stat("/f")
    assert (found.mode, found.uid, found.gid, found.mtime, found.size) == (0o104751, 7, 8, 200, 5)
    nfs.call("symlink", "f", "/l")
    nfs.call("readlink", "/l", target := ctypes.create_string_buffer(9), 9)
    assert (target.value, nfs.read("/l")) == (b"f", b"hello")
    nfs.call("mknod", "/p", stat.S_IFIFO | 0o600, 0)
    assert stat.S_ISFIFO(nfs.stat("/p").mode)
    assert refused(lambda: nfs.write("/f", b"", flags=os.O_CREAT | os.O_EXCL)) == errno.EEXIST
    assert refused(lambda: nfs.call("mkdir", "/" + "x" * 256)) == errno.ENAMETOOLONG
    nfs.call("mkdir", "/q")
    command("volume", "quota", "data/q", "--bytes", "1MiB")
    assert refused(lambda: nfs.write("/q/f", noise(2 * MIB)))
    assert nfs.stat("/q/f").size <= MIB
    nfs.call("statvfs", "/q", space := (ctypes.c_ulong * 16)())
    assert space[1] * space[2] == MIB


def test_root_is_squashed_and_users_are_held_to_permissions(start_gateway, mount):
    root = mount(start_gateway(*ALL))
    for name, mode in ("open", 0o1777), ("private", 0o700):
        root.call("mkdir", f"/{name}")
        root.call("chmod", f"/{name}", mode)
        root.write(f"/{name}/secret", b"secret")
        root.call("chmod", f"/{name}/secret", 0o640)
    gateway = start_gateway("--nfs", "0", "--export", "/data 127.0.0.0/8(rw,insecure,anonuid=99)")
    squashed, ada = mount(gateway), mount(gateway, "/data", 1000, 100)
    squashed.write("/open/r", b"r")
    ada.write("/open/a", b"a")
    assert [(one.uid, one.gid) for one in map(root.stat, ["/open/r", "/open/a"])] == [
        (99, 65534),
        (1000, 100),
    ]
    for client in squashed, ada:
        for name, *arguments in (
            ("mkdir", "/new"),
            ("unlink", "/open/secret"),
            ("rename", "/open/secret", "/open/mine"),
            ("link", "/open/secret", "/open/mine"),
            ("chmod", "/open/secret", 0o666),
            ("truncate", "/open/secret", ctypes.c_uint64(0)),
            ("chown", "/open/a", 0, 0),
            ("mknod", "/open/disk", stat.S_IFBLK | 0o666, 0x800),
        ):
            with pytest.raises(PermissionError):
                client.call(name, *arguments)
        for action, path in (client.read, "/open/secret"), (client.names, "/private"):
            with pytest.raises(PermissionError):
                action(path)
    root.call("chown", "/open/secret", 0, 100)
    assert ada.read("/open/secret") == b"secret"
    root.call("chmod", "/open/r", 0o4777)
    ada.write("/open/r", b"x", flags=0)
    assert root.stat("/open/r").mode == 0o100777


def test_a_node_with_no_key_offers_all_to_its_host_until_it_has_one(tmp_path, monkeypatch):
    monkeypatch.setenv("HEADRACE_CATALOG", str(tmp_path / "catalog.db"))
    command("volume", "create", "data")
    with run_nodes(tmp_path, keys={}) as nodes:
        port = int(nodes.start("--nfs", "0").said["nfs"].rpartition(":")[2])
        with server(nfs_mount(port, "/data")) as nfs:
            nfs.write("/f", b"f")
            command("tenant", "add", "boss", "--admin")
            wait_until(lambda: refused(lambda: nfs.stat("/f")) == errno.EACCES)
    for flags, words in (
        (["--nfs", "0"], "needs --export"),
        (["--export", "/data 127.0.0.1"], "needs --nfs"),
        (["--nfs", "0", "--export", "/data 127.0.0.1 (rw)"], "with no space"),
        (["--nfs", "0", "--export", "/data *(rw)"], "'*' is no address"),
        (["--nfs", "0", "--export", "/data 10.0.0.0/33"], "is no address"),
        (["--nfs", "0", "--export", "/data ::1(async)"], "'async' is not one of"),
        (["--nfs", "0", "--export", "/data/../x ::1"], "cannot hold '..'"),
        (["--nfs", "0", "--export", "/data"], "names no network"),
    ):
        assert words in command("serve", "--listen", "0", *flags, status=2).stderr


def test_a_pool_on_s3(bucket, start_gateway, mount):
    command("volume", "create", "far", "--pool", f"hot=s3://{bucket}/pool")
    nfs = mount(start_gateway(*ALL), "/far")
    nfs.write("/f", data := noise(21 * MIB + 3))
    assert nfs.read("/f") == data


def test_a_damaged_object_gives_an_error_and_never_other_bytes(start_gateway, mount, tmp_path):
    nfs = mount(start_gateway(*ALL))
    nfs.write("/f", data := noise(3 * MIB))
    (stored,) = tmp_path.glob("pool/*/*/*")
    whole = stored.read_bytes()
    stored.write_bytes(whole[:-1] + bytes([whole[-1] ^ 1]))
    assert refused(lambda: nfs.read("/f"))
    stored.write_bytes(whole)
    assert nfs.read("/f") == data


def test_tshark_finds_every_reply_well_formed(start_gateway, mount, tmp_path):
    if shutil.which("tshark") is None or os.geteuid() != 0:
        missing("the capture needs tshark and root")
    gateway = start_gateway(*ALL)
    port, capture, log = port_of(gateway), tmp_path / "nfs.pcap", tmp_path / "dumpcap.log"

    def fields(condition, *names):
        flags = [word for name in names for word in ("-e", name)]
        decode = "-n", "-r", capture, "-d", f"tcp.port=={port},rpc", "-Y", condition
        said = subprocess.run(["tshark", *decode, "-T", "fields", *flags], capture_output=True)
        return {tuple(line.split("\t")) for line in said.stdout.decode().splitlines()}

    def is_capturing():
        socket.create_connection(("127.0.0.1", port)).close()
        return "Packets:" in log.read_text()

    recorder = "dumpcap", "-i", "lo", "-f", f"tcp port {port}", "-w", capture
    with running(recorder, log=log, is_ready=is_capturing) as dumpcap:
        nfs, wire = mount(gateway), Wire(gateway)
        nfs.call("mkdir", "/d")
        nfs.write("/d/f", b"hello")
        nfs.call("symlink", "d/f", "/l")
        assert (nfs.read("/l"), nfs.names("/")) == (b"hello", ["d", "l"])
        nfs.call("statvfs", "/", (ctypes.c_ulong * 16)())
        for name, *arguments in (
            ("mknod", "/c", stat.S_IFCHR | 0o600, 0x103),
            ("access", "/d/f", os.R_OK),
            ("chmod", "/d/f", 0o600),
            ("link", "/d/f", "/g"),
            ("rename", "/g", "/h"),
            ("unlink", "/d/f"),
            ("rmdir", "/d"),
        ):
            nfs.call(name, *arguments)
        root = wire.mount()
        wire.page(root, plus=False)
        wire.call(20, root)
        # Each procedure's failure has a shape of its own.
        for procedure in range(1, 22):
            wire.send(wire.record(procedure, b"none", *[0] * 12))
            wire.receive()
        for procedure in 2, 5:
            wire.send(wire.record(procedure, program=100005))
            wire.receive()
        wait_until(lambda: fields("rpc.msgtyp == 1 && mount.procedure_v3 == 5", "frame.number"))
        dumpcap.send_signal(signal.SIGINT)
        dumpcap.wait(30)
    for status in "0", "10001":
        found = fields(f"rpc.msgtyp == 1 && nfs.status3 == {status}", "nfs.procedure_v3")
        assert found == {(str(number),) for number in range(1, 22)}
    flawed = f"tcp.srcport == {port} && (_ws.malformed || data)"
    assert fields(flawed, "frame.number", "_ws.col.Info") == set()
    assert fields("rpc.msgtyp == 1 && nfs.procedure_v3 == 6 && nfs.status3 == 0", "nfs.count3") >= {
        ("5",)
    }
