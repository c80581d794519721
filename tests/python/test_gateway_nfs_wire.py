"""The NFS gateway under retransmits, restarts, crowds and calls that no client should send."""

import resource
import shutil
import struct
from contextlib import suppress

import nfs_support as nfs
import pytest
from cluster_support import MIB, noise
from gateway_fixtures import WEIGHS, B, collect, read
from nfs_support import ALL, NO_CHANGES, Wide, Wire, pack, status_of
from support import ROOT, command, wait_until

from tests.servers.gateway import S3Gateway
from tests.servers.nodes import run_nodes

pytest_plugins = ["gateway_fixtures"]


def test_handles_outlive_a_gateway_and_the_verifier_does_not(start_on_either):
    wire = Wire(first := start_on_either(*ALL))
    file = wire.create(root := wire.mount(), "f")
    stability, verifier = wire.write(file, 0, b"committed")
    assert (stability, wire.read(file), wire.commit(file)) == (0, b"committed", verifier)
    assert wire.write(file, 9, b" stable", 2) == (2, verifier)
    assert wire.write(file, 16, b" unstable") == (0, verifier)
    first.node.kill()
    wire = Wire(second := start_on_either(*ALL))
    assert wire.commit(file) != verifier
    assert wire.read(file).startswith(b"committed stable")
    wire.call(nfs.RENAME, root, "f", root, "g")
    wire.write(file, 16, b" sent again")
    assert second.node.stop() == 0
    wire = Wire(start_on_either(*ALL))
    assert wire.read(file) == b"committed stable sent again"
    wire.call(nfs.REMOVE, root, "g")
    assert status_of(lambda: wire.read(file)) == nfs.STALE
    collect()
    assert status_of(lambda: wire.call(nfs.GETATTR, file)) == nfs.STALE


def test_a_handle_from_after_a_dump_names_no_other_file_after_its_load(start_gateway, tmp_path):
    command("volume", "dump", "data", tmp_path / "dump")
    wire = Wire(gateway := start_gateway(*ALL))
    lost = wire.create(root := wire.mount(), "lost")
    gateway.node.stop()
    other = "--catalog", tmp_path / "other.db"
    command("volume", "load", "data", tmp_path / "dump", *other)
    wire = Wire(gateway := start_gateway(*ALL, *other))
    assert wire.create(root, "other") != lost
    assert status_of(lambda: wire.read(lost)) == nfs.STALE
    gateway.node.stop()
    command("volume", "set", "data", "--take-pool")


def test_writes_that_the_pool_refuses_are_not_taken_for_committed(start_gateway, tmp_path):
    wire = Wire(start_gateway(*ALL))
    file = wire.create(wire.mount(), "f")
    (pool,) = tmp_path.glob("pool/*")
    # The group's folder cannot be made.
    (pool / "0").touch()
    _, verifier = wire.write(file, 0, data := noise(200_000))
    wait_until(lambda: wire.read(file, 0, 1) == b"")  # The gateway has tried by itself.
    assert status_of(lambda: wire.commit(file)) == nfs.TRY_LATER
    assert wire.commit(file) != verifier
    wire.write(file, 0, data)
    assert status_of(lambda: wire.commit(file)) != 0
    (pool / "0").unlink()
    _, verifier = wire.write(file, 0, data)
    assert status_of(lambda: wire.commit(file)) == nfs.TRY_LATER
    assert (wire.commit(file), wire.read(file, 0, MIB)) == (verifier, data)


def test_a_call_that_is_sent_again_is_carried_out_once(start_gateway):
    wire = Wire(gateway := start_gateway(*ALL))
    file = wire.create(root := wire.mount(), "f")
    records = [
        wire.record(nfs.WRITE, file, Wide(0), 3, 2, b"old"),
        wire.record(nfs.SETATTR, file, 0, 0, 0, 1, Wide(0), 0, 0, 0),
        wire.record(nfs.MKDIR, root, "d", *NO_CHANGES),
        wire.record(nfs.LINK, file, root, "g"),
        wire.record(nfs.RENAME, root, "g", root, "h"),
        wire.record(nfs.REMOVE, root, "h"),
    ]
    replies = []
    for record in records:
        wire.send(record)
        wire.send(record)  # While the first is under way.
        replies.append(wire.result())
        assert wire.result() == replies[-1]
    wire.write(file, 0, b"new", 2)
    again = Wire(gateway)
    for record, reply in zip(records, replies, strict=True):
        again.send(record[:32] + pack(99) + record[36:])  # With another stamp.
        assert again.result() == reply
    assert wire.read(file) == b"new"
    # The same number with other arguments is another call.
    again.send(records[-1][:4] + wire.record(nfs.REMOVE, root, "absent")[4:])
    assert status_of(again.result) == 2

    made = wire.create(root, "x", 2, Wide(77))
    other = Wire(start_gateway(*ALL))
    assert other.create(root, "x", 2, Wide(77)) == made
    assert status_of(lambda: other.create(root, "x", 2, Wide(78))) == nfs.EXIST
    assert status_of(lambda: wire.call(nfs.SETATTR, file, *NO_CHANGES, 1, 5, 5)) == nfs.NOT_SYNC
    changed = struct.unpack(">II", wire.call(nfs.GETATTR, root).rest[-8:])
    wire.call(nfs.SETATTR, root, *NO_CHANGES, 1, *changed)


@pytest.mark.parametrize("plus", [False, True])
def test_a_listing_goes_on_whatever_has_changed_and_on_any_gateway(start_gateway, plus):
    wire = Wire(start_gateway(*ALL))
    file = wire.create(root := wire.mount(), "file-0")
    names = [f"file-{number}" for number in range(200)]
    for name in names[1:]:
        wire.call(nfs.LINK, file, root, name) if len(name) < 7 else wire.create(root, name)
    seen, cookie, is_last = [], 0, False
    for turn in range(100):
        page, is_last = wire.page(root, cookie, 1500, plus)
        seen += page
        if is_last:
            break
        cookie = page[seen[-1]]
        if turn == 1:
            wire.call(nfs.REMOVE, root, seen[-1])
        wire.create(root, f"early-{turn}")
        if turn < 2:
            wire = Wire(start_gateway(*ALL))
    assert seen == [".", "..", *sorted(names)]
    assert status_of(lambda: wire.page(root, 12345)) == nfs.IO
    assert status_of(lambda: wire.page(root, 0, 100)) == nfs.TOO_SMALL


def test_an_export_holds_for_its_network_and_its_directory_alone(start_gateway):
    whole = Wire(first := start_gateway(*ALL))
    for key in "in/d/f", "inner/f", "ruled/f":
        first.client().put_object(**B, Key=key, Body=key)
    line = (
        "/data/in 127.0.0.0/24(insecure) 127.0.0.2(RW,stable,insecure,no_root_squash) 127.0.0.3(rw)"
    )
    gateway = start_gateway("--nfs", "0", "--export", line)
    reader, writer, unprivileged = (Wire(gateway, source=f"127.0.0.{n}") for n in (1, 2, 3))
    with pytest.raises((struct.error, ConnectionError)):
        Wire(gateway, source="127.0.1.1").mount("/data/in")
    top = reader.mount("/data/in/")
    for path in "/data", "/data/inner", "/data/in/../inner", "/", "/absent":
        assert status_of(lambda path=path: reader.mount(path)) == nfs.ACCES
    assert status_of(lambda: unprivileged.mount("/data/in")) == nfs.ACCES
    assert status_of(lambda: unprivileged.lookup(top, "d")) == nfs.ACCES
    assert status_of(lambda: reader.create(top, "new")) == nfs.ROFS
    assert writer.write(writer.create(top, "new"), 0, b"x")[0] == 2
    inside = reader.mount("/data/in/d")
    assert reader.read(reader.lookup(inside, "f")) == b"in/d/f"
    assert reader.lookup(top, "..") == reader.lookup(inside, "..") == top
    assert status_of(lambda: reader.lookup(top, "../inner")) == 22

    root = whole.mount()
    outside = whole.lookup(root, "inner")
    assert status_of(lambda: reader.lookup(outside, "f")) == nfs.ACCES
    made_up = top[:28] + outside[28:36] + top[36:]
    assert status_of(lambda: reader.lookup(made_up, "f")) == nfs.STALE
    assert status_of(lambda: writer.call(nfs.RENAME, top, "new", made_up, "x")) == nfs.STALE
    assert status_of(lambda: writer.call(nfs.RENAME, top, "new", outside, "x")) == nfs.XDEV
    assert status_of(lambda: reader.lookup(top[:-4], "f")) == nfs.BAD_HANDLE
    whole.call(nfs.RENAME, whole.lookup(root, "in"), "d", outside, "d")
    assert status_of(lambda: reader.lookup(inside, "..")) == nfs.STALE

    ruled = whole.lookup(root, "ruled")
    command("rule", "add", "headrace://data/ruled", "--zone", "default")
    command("rule", "add", "headrace://data/in/new", "--zone", "default")
    wait_until(lambda: len(first.node.ask("GET", "/v1/rules")) == 2)
    assert status_of(lambda: whole.call(nfs.RENAME, ruled, "f", root, "f")) == nfs.ACCES
    assert status_of(lambda: whole.call(nfs.LINK, whole.lookup(ruled, "f"), root, "f")) == nfs.ACCES
    whole.call(nfs.RENAME, ruled, "f", ruled, "g")
    far = Wire(start_gateway(*ALL, "--zone", "far"))
    assert status_of(lambda: far.lookup(root, "ruled")) == nfs.ACCES


def test_what_is_not_understood_is_answered_as_rpc_has_it(start_gateway):
    wire = Wire(gateway := start_gateway(*ALL))
    file = wire.create(root := wire.mount(), "f")
    null = wire.record(0)
    for record, reply in (
        (wire.record(0, program=100227), (0, 0, 0, 1)),
        (wire.record(0, version=4), (0, 0, 0, 2, 3, 3)),
        (wire.record(22), (0, 0, 0, 3)),
        (wire.record(nfs.LOOKUP, root), (0, 0, 0, 4)),
        (wire.record(nfs.WRITE, file, Wide(0), 9, 0, 9), (0, 0, 0, 4)),
        (null[:8] + pack(3) + null[12:], (1, 0, 2, 2)),
        (null[:24] + pack(6) + null[28:], (1, 1, 2)),
        (null[:24] + pack(1, b"", 0, b""), (1, 1, 1)),
    ):
        wire.send(record)
        assert wire.receive().rest == pack(*reply)
    record = wire.record(nfs.WRITE, file, Wide(0), 30001, 2, data := noise(30001))
    for start in range(0, len(record), 5001):
        piece = record[start : start + 5001]
        wire.socket.sendall(pack(len(piece)) + piece)
    wire.send(b"")
    wire.result()
    assert read(gateway.client(), "f") == data
    assert status_of(lambda: wire.write(file, (1 << 64) - 1, b"x")) == 27
    assert wire.read(file, (1 << 64) - 1) == b""
    for sent in b"GET / HTTP/1.1\r\n\r\n", pack(1 << 31 | 4, 1), pack(1 << 31):
        (other := Wire(gateway)).socket.sendall(sent)
        with suppress(ConnectionResetError):
            assert other.stream.read() == b""


def test_a_thousand_idle_and_slow_connections_starve_nobody(start_gateway):
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    wire = Wire(gateway := start_gateway(*ALL))
    file = wire.create(wire.mount(), "f")
    wire.write(file, 0, data := noise(MIB), 2)
    start = pack(1 << 31 | MIB) + data
    reads = b"".join(
        pack(1 << 31 | len(record)) + record
        for record in [wire.record(nfs.READ, file, Wide(0), MIB)] * 64
    )
    crowd = []
    for count, sent in (100, b""), (100, start[:100]), (700, start[:20000]), (100, reads):
        for _ in range(count):
            crowd.append(other := Wire(gateway))
            other.socket.sendall(sent)
    for number in range(1, 20):
        wire.write(file, number * MIB, data)
        assert wire.read(file, number * MIB + 7, 9) == data[7:16]
    wire.commit(file)
    assert not WEIGHS or gateway.peak_mib() < 256


def test_a_handle_of_version_1_still_names_its_file(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(ROOT / "tests/golden/v1/volume", tmp_path / "volume"))
    handle = bytes.fromhex((ROOT / "tests/golden/v1/gateways/nfs_handle.hex").read_text())
    with run_nodes(tmp_path, catalog=str(tmp_path / "volume/catalog.db")) as nodes:
        wire = Wire(S3Gateway(nodes.start(*ALL), {}))
        wire.call(nfs.GETATTR, handle)
        assert wire.mount("/golden/d") == handle
