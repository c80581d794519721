"""The harness itself. A busy machine only makes things slower, so times have only lower bounds."""

import os
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest
from support import missing, server

from tests.servers.minio import run_minio
from tests.servers.network import run_network
from tests.servers.postgres import run_postgres
from tests.servers.process import MissingServerError

SIZE = 4_000_000


@pytest.fixture
def net():
    with server(run_network()) as network:
        yield network


@contextmanager
def connected(a, b):
    with b.entered():
        listener = socket.create_server((b.address, 0))
    with listener, a.entered():
        near = socket.create_connection(listener.getsockname(), timeout=60)
        with near, listener.accept()[0] as far:
            far.settimeout(60)
            yield near, far


def seconds_to_send(a, b, size):
    with connected(a, b) as (near, far), ThreadPoolExecutor(1) as pool, far.makefile("rb") as got:
        start = time.monotonic()
        pool.submit(near.sendall, bytes(size))
        assert len(got.read(size)) == size
        return time.monotonic() - start


def test_a_host_is_capped_and_counted_each_way(net):
    zone = net.zone("a")
    slow, fast, idle = zone.host("slow", rate=20e6), zone.host("fast"), zone.host("idle")
    assert seconds_to_send(slow, fast, SIZE) > 0.18
    assert SIZE < slow.sent_bytes() < 1.5 * SIZE
    assert SIZE < fast.received_bytes() < 1.5 * SIZE
    assert slow.received_bytes() < SIZE / 10
    slow.set_rate(10e6)
    assert seconds_to_send(fast, slow, SIZE) > 0.36
    slow.set_rate(None)
    seconds_to_send(fast, slow, SIZE)
    assert idle.sent_bytes() == idle.received_bytes() == 0


def test_a_link_is_delayed_capped_and_counted(net):
    here, there = net.zone("here"), net.zone("there")
    a, b = here.host("a"), there.host("b")
    try:
        link = net.link(here, there, rate=5e6, round_trip_ms=40)
    except MissingServerError as problem:
        missing(str(problem))
    assert seconds_to_send(a, b, 1) > 0.02
    assert seconds_to_send(b, a, 1) > 0.02
    assert seconds_to_send(b, a, SIZE) > 0.75
    assert SIZE < link.sent_bytes(there) < 1.5 * SIZE
    assert SIZE < link.received_bytes(here) < 1.5 * SIZE
    assert link.sent_bytes(here) < SIZE / 10


def test_a_cut_is_silent_until_it_is_mended(net):
    zone = net.zone("a")
    a, b = zone.host("a"), zone.host("b")
    with connected(a, b) as ends:
        b.cut()
        for sender, receiver in ends, ends[::-1]:
            sender.send(b"x")
            receiver.settimeout(0.2)
            with pytest.raises(TimeoutError):
                receiver.recv(1)
        b.mend()
        for end in ends:
            end.settimeout(60)
            assert end.recv(1) == b"x"


def test_eighty_hosts_reach_each_other(net):
    zone = net.zone("a")
    hosts = [zone.host(f"n{i}") for i in range(80)]
    for a in hosts:
        for b in hosts[::4]:
            with connected(a, b) as (_, far):
                assert far.getpeername()[0] == a.address


def test_a_process_runs_on_a_host(net):
    host = net.zone("a").host("a")
    bind = [sys.executable, "-c", f"import socket; socket.create_server(('{host.address}', 0))"]
    subprocess.run([*host.prefix, *bind], check=True)
    with host.entered():
        subprocess.run(bind, check=True)


def test_servers_run_on_a_host(net, tmp_path):
    zone = net.zone("a")
    host, client = zone.host("servers"), zone.host("client")
    with server(run_postgres(tmp_path, host=host.address, prefix=host.prefix)) as postgres:
        postgres.new_database()
        with host.entered(), server(run_minio(tmp_path, host=host.address)) as minio:
            for port in postgres.port, minio.port:
                with client.entered():
                    socket.create_connection((host.address, port), timeout=60).close()


def test_an_exception_leaves_nothing_behind():
    def state():
        descriptors = [*Path("/proc/self/fd").iterdir()]
        held = [path for path in descriptors if "net:[" in os.path.realpath(path)]
        return held, Path("/proc/thread-self/ns/net").readlink(), socket.if_nameindex()

    before = state()
    with pytest.raises(KeyError), server(run_network()) as net, net.zone("a").host("a").entered():
        raise KeyError
    assert state() == before
