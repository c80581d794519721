"""Bodies by RDMA, on libfabric's providers in software."""

import http.client
import os
import re
import signal
import subprocess
import time
from base64 import b64encode
from contextlib import closing
from pathlib import Path

import pytest
from cluster_support import MIB, add_tenant, fetch, noise
from support import HEADRACE, command, missing, wait_until, write_tree

from tests.servers.nodes import make_certificate

pytest_plugins = ["cluster_fixtures"]
TREE = {"small": noise(1000), "large": noise(9 * MIB + 300_001)}
LARGE = len(TREE["large"])


@pytest.fixture(params=["tcp;ofi_rxm", "shm"])
def provider(request, nodes):
    yield request.param
    for node in nodes.started:
        remove_shared_memory(node.process.pid)


def remove_shared_memory(pid):
    """What `shm` leaves of a process that was killed."""
    for file in Path("/dev/shm").glob(f"{pid}:*"):
        file.unlink()


def setting(provider, patience="60s"):
    return {"HEADRACE_RDMA": provider, "HEADRACE_RDMA_PATIENCE": patience}


def using(provider, patience="60s"):
    """For a command. This process would keep its first provider for good."""
    return {"env": os.environ | setting(provider, patience)}


def transfers(node):
    return node.ask("GET", "/v1/transfers")


def test_blocks_go_from_node_to_node_and_to_the_client(start, origin, provider):
    write_tree(origin, TREE)
    (near,) = start(1, "--zone", "a", "--origin-zone", "a", environment=setting(provider))
    assert near.said["rdma"] == provider
    assert fetch(origin, **using(provider)) == TREE
    assert (transfers(near)["sent_bytes"], transfers(near)["open"]) == (LARGE, 0)
    (far,) = start(1, "--zone", "b", "--origin-zone", "a", environment=setting(provider))
    assert fetch(origin, "--zone", "b", **using(provider)) == TREE
    assert (transfers(near)["sent_bytes"], transfers(far)["sent_bytes"]) == (2 * LARGE, LARGE)


def test_a_disk_is_written_and_read(start, provider, tmp_path):
    (tmp_path / "disk").mkdir()
    (node,) = start(1, "--disk", f"a={tmp_path}/disk", environment=setting(provider))
    write_tree(tmp_path / "tree", TREE)
    done = command("cp", "-r", tmp_path / "tree", f"{node.disk('a')}/tree", **using(provider))
    assert "RDMA" not in done.stderr
    assert (tmp_path / "disk/tree/large").read_bytes() == TREE["large"]
    assert transfers(node)["received_bytes"] == LARGE
    assert fetch(f"{node.disk('a')}/tree", **using(provider)) == TREE
    assert transfers(node)["sent_bytes"] >= LARGE


@pytest.mark.parametrize(("own", "asked"), [("", "shm"), ("shm", ""), ("shm", "tcp;ofi_rxm")])
def test_without_agreement_it_is_tcp(start, origin, own, asked):
    write_tree(origin, TREE)
    (node,) = start(1, environment=setting(own))
    assert fetch(origin, **using(asked)) == TREE
    assert (transfers(node)["sent_bytes"], node.figure("served_bytes")) == (0, LARGE + 1000)


def test_an_unknown_provider_is_a_warning(start, origin, tmp_path):
    write_tree(origin, TREE)
    start()
    done = command("cp", origin / "large", tmp_path / "out", **using("carrier-pigeon"))
    assert "libfabric has no provider" in done.stderr
    assert (tmp_path / "out").read_bytes() == TREE["large"]


def test_a_node_keeps_its_signals(start, origin, provider):
    def caught(node):
        status = Path(f"/proc/{node.process.pid}/status").read_text()
        return int(status.partition("SigCgt:")[2].split()[0], 16) & 0xFFFF

    write_tree(origin, TREE)
    (node,) = start(1, environment=setting(provider))
    assert fetch(origin, **using(provider)) == TREE
    assert caught(node) == caught(*start())


def test_tls_is_never_bypassed(nodes, start, origin, tmp_path):
    write_tree(origin, TREE)
    nodes.ca_file, key = make_certificate(tmp_path, "127.0.0.1")
    (node,) = start(1, "--tls-cert", nodes.ca_file, "--tls-key", key, environment=setting("shm"))
    assert fetch(origin, **using("shm")) == TREE
    assert "rdma" not in node.said
    assert transfers(node)["sent_bytes"] == 0


def test_the_command_turns_off_the_cache_of_registrations(start, origin, tmp_path):
    write_tree(origin, TREE)
    start(1, environment=setting("tcp;ofi_rxm"))

    def cache_size(**more):
        environment = os.environ | setting("tcp;ofi_rxm") | {"FI_LOG_LEVEL": "info"} | more
        said = command("cp", origin / "large", tmp_path / f"out{len(more)}", env=environment).stderr
        return re.findall(r"read long var mr_cache_max_count=(\d+)", said)

    assert cache_size() == ["0"]
    assert cache_size(FI_MR_CACHE_MAX_COUNT="7") == ["7"]


def apart(*arguments):
    """A command's warnings, where `shm` does not reach the node."""
    if os.geteuid() != 0:
        missing("a /dev/shm of its own needs root")
    script = 'mount -t tmpfs none /dev/shm && exec "$@"'
    words = ["unshare", "--mount", "sh", "-c", script, "sh", HEADRACE, *arguments]
    return subprocess.run(
        words, capture_output=True, text=True, check=True, **using("shm", "1s")
    ).stderr


def test_a_fabric_that_does_not_reach_gives_way_to_tcp(start, origin, tmp_path):
    write_tree(origin, TREE)
    (node,) = start(1, environment=setting("shm"))
    assert apart("cp", origin / "large", tmp_path / "out").count("gives way to TCP") == 1
    assert (tmp_path / "out").read_bytes() == TREE["large"]
    assert transfers(node)["sent_bytes"] == 0
    assert node.figure("served_bytes") >= LARGE


def test_a_node_that_cannot_read_a_body_gets_it_by_tcp(start, tmp_path):
    (tmp_path / "disk").mkdir()
    (node,) = start(1, "--disk", f"a={tmp_path}/disk", environment=setting("shm", "1s"))
    write_tree(tmp_path, TREE)
    assert "gives way to TCP" in apart("cp", tmp_path / "large", f"{node.disk('a')}/large")
    assert (tmp_path / "disk/large").read_bytes() == TREE["large"]
    assert (transfers(node)["received_bytes"], transfers(node)["failed"]) == (0, 1)


def test_a_tenant_cannot_make_a_node_connect(start, origin):
    (node,) = start(1, environment=setting("shm"))
    keys = add_tenant("guest", "--read", origin)
    assert node.request("GET", "/v1/transfers", keys=keys)[0] == 403
    pair = f"{keys['HEADRACE_ACCESS_KEY']}:{keys['HEADRACE_SECRET_KEY']}"
    for window, ticket, why in [
        ("1-0-300000-nobody", "", "needs a key"),
        (
            "1-0-300000-nobody",
            f"Basic {b64encode(pair.encode()).decode()}",
            "connect to an address",
        ),
        ("1-0-99999999-nobody", "", "not understood"),
    ]:
        headers = {
            "x-headrace-rdma": "shm",
            "x-headrace-window": window,
            "x-headrace-ticket": ticket,
        }
        with closing(http.client.HTTPConnection(node.said["listen"])) as connection:
            connection.request("PUT", "/v1/disks/a/object?key=x", headers=headers)
            answer = connection.getresponse()
            assert (answer.status, why in answer.read().decode()) == (424, True)


def stopped_amid_a_transfer(node, arguments, provider):
    """A client that is stopped while the node has a window open for it."""
    for _ in range(20):
        client = subprocess.Popen([HEADRACE, *arguments()], **using(provider, "3s"))
        while client.poll() is None:
            client.send_signal(signal.SIGSTOP)
            time.sleep(0.02)
            if transfers(node)["open"] > 0:
                return client
            client.send_signal(signal.SIGCONT)
            time.sleep(0.002)
        assert client.returncode == 0
    raise AssertionError("no transfer was seen")


@pytest.mark.parametrize("victim", ["node", "frozen node", "client"])
def test_a_peer_is_lost_amid_a_transfer(start, origin, provider, tmp_path, victim, request):
    write_tree(origin, {"file": (content := noise(64 * MIB))})
    node, _ = start(2, environment=setting(provider, "3s"))
    out = tmp_path / "out"

    def arguments():
        out.unlink(missing_ok=True)
        return "cp", origin / "file", out

    with stopped_amid_a_transfer(node, arguments, provider) as client:
        if victim != "client":
            (node.kill if victim == "node" else node.freeze)()
            client.send_signal(signal.SIGCONT)
            assert client.wait(120) == 0
            if provider == "shm":
                node.kill()  # A known fault: the request of a client that has gone crashes it.
        else:
            client.kill()
            request.addfinalizer(lambda: remove_shared_memory(client.pid))
            command(*arguments(), **using(provider, "3s"))
    assert out.read_bytes() == content
    if victim == "client" and provider != "shm":
        wait_until(lambda: transfers(node)["open"] == 0)
