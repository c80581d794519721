"""Disks that nodes offer, as places and as pools."""

import errno
import json
import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import boto3
import google_crc32c
import pytest
from cluster_support import MIB, add_tenant, fetch, noise
from support import (
    command,
    conformance,
    jsonl,
    missing,
    random_texts,
    texts_of,
    tree_of,
    write_tree,
)

import headrace
from tests.servers.mock import run_mock
from tests.servers.nodes import ADMINISTRATOR, make_certificate, run_nodes

pytest_plugins = ["cluster_fixtures"]


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "disk").mkdir()
    return tmp_path / "disk"


@pytest.fixture
def node(sqlite_nodes, folder):
    return sqlite_nodes.start("--disk", f"a={folder}")


@pytest.fixture
def file(tmp_path):
    """Three parts."""
    (tmp_path / "file").write_bytes(noise(9 * MIB))
    return tmp_path / "file"


def refusal(*arguments, status=1, **variables):
    return command(*arguments, status=status, env=os.environ | variables).stderr


def read(place, tmp_path):
    (tmp_path / "out").unlink(missing_ok=True)
    command("cp", place, tmp_path / "out")
    return (tmp_path / "out").read_bytes()


def put(node, key, data, more="", **options):
    target = f"/v1/disks/a/object?key={key}&crc32c={google_crc32c.value(data):08x}{more}"
    return node.request("PUT", target, data, **options)[0]


def test_conformance(node, folder):
    conformance(node.disk("a"))
    assert not list(folder.rglob("*.headrace-tmp"))


def test_the_commands_on_a_node_with_no_keys_and_a_file_of_settings(tmp_path, folder):
    tree = {"x": b"1", "deep/er/y": noise(5 * MIB), "empty": b""}
    write_tree(tmp_path / "tree", tree)
    (tmp_path / "second").mkdir()
    (tmp_path / "node.toml").write_text('disks = { a = "disk" }')
    with run_nodes(tmp_path / "nodes", keys={}) as nodes:
        node = nodes.start("--config", tmp_path / "node.toml", "--disk", f"b={tmp_path}/second")
        place = f"{node.disk('a')}/tree"
        command("cp", "-r", tmp_path / "tree", place)
        assert tree_of(folder / "tree") == fetch(place) == tree
        listed = command("ls", node.disk("")).stdout
        assert [line.split()[-1].split("/")[-2] for line in listed.splitlines()] == ["a", "b"]
        room = node.ask("GET", "/v1/disks/b/capacity")
        assert 0 < room["free_bytes"] <= room["total_bytes"] == shutil.disk_usage(folder).total
        command("rm", "-r", place)
        assert not list(folder.iterdir())


def test_a_listing_comes_in_pages(node, folder):
    names = [f"{i:04}" for i in range(4200)]
    for name in names:
        (folder / name).touch()
    assert node.ask("GET", "/v1/disks/a/entries")["more"]
    assert [line[-4:] for line in command("ls", node.disk("a")).stdout.splitlines()] == names


def test_tls(sqlite_nodes, folder, file, tmp_path, use):
    certificate, key = make_certificate(tmp_path, "127.0.0.1")
    tls = "--tls-cert", certificate, "--tls-key", key, "--ca-file", certificate
    sqlite_nodes.ca_file = certificate
    node = sqlite_nodes.start("--disk", f"a={folder}", *tls)
    place = node.disk("a")
    assert place.startswith("disks://")
    assert "HEADRACE_CA_FILE" in refusal("ls", place)
    assert "is disks://" in refusal("ls", place.replace("disks:", "disk:"))
    use({"HEADRACE_CA_FILE": certificate})
    command("cp", file, f"{place}/x")
    assert read(f"{place}/x", tmp_path) == file.read_bytes()
    # The node trusts its disk by --ca-file alone.
    command("volume", "create", "v", "--pool", f"hot={place}/pool")
    node.ask("PUT", "/v1/files?place=headrace://v/x", noise(MIB))
    assert read("headrace://v/x", tmp_path) == noise(MIB)


def test_only_an_administrator_may_use_a_disk(node, folder, tmp_path):
    (folder / "x").write_bytes(b"secret")
    place = f"{node.disk('a')}/x"
    tenant = add_tenant("reader", "--cluster", node.url, "--read", folder, "--read", node.disk("a"))
    assert "administrator" in refusal("cp", place, tmp_path / "out", **tenant)
    assert "needs a key" in refusal("ls", place, HEADRACE_ACCESS_KEY="", HEADRACE_SECRET_KEY="")
    assert "does not know this key" in refusal("ls", place, HEADRACE_SECRET_KEY="wrong")
    assert put(node, "x", b"changed", keys=tenant) == 403
    assert node.request("GET", "/v1/disks", keys=tenant)[0] == 403
    for asked in place, folder / "x":
        for route in "stat?", "blocks?version=1&size=6&offset=0&length=6&":
            assert node.request("GET", f"/v1/{route}place={asked}", keys=tenant)[0] == 421
        assert node.request("POST", "/v1/intents", {"place": str(asked)}, tenant)[0] == 421
    assert tree_of(folder) == {"x": b"secret"}


def test_no_key_leads_out_of_the_folder(node, folder, tmp_path):
    write_tree(tmp_path / "outside", {"x": b"kept"})
    (folder / "link").symlink_to(tmp_path / "outside")
    os.mkfifo(folder / "pipe")
    for key, status in {
        "../outside/x": 400,
        "b/../../outside/x": 400,
        f"{tmp_path}/outside/x": 400,
        "x%00": 400,
        ".x.headrace-tmp": 400,
        "link/x": 403,
    }.items():
        assert put(node, key, b"changed") == status
        assert node.request("GET", f"/v1/disks/a/object?key={key}&offset=0&length=1")[0] == status
        assert node.request("GET", f"/v1/disks/a/entries?key={key}")[0] == status
        assert node.request("POST", "/v1/disks/a/removals", {"keys": [key]})[0] == status
    assert node.request("GET", "/v1/disks/a/object?key=pipe&offset=0&length=1")[0] == 404
    assert node.ask("GET", "/v1/disks/a/entries")["entries"] == []
    assert "leads out of the disk" in refusal("ls", f"{node.disk('a')}/../b", status=2)
    assert tree_of(tmp_path / "outside") == {"x": b"kept"}


def test_what_a_node_refuses_to_offer(sqlite_nodes, folder, tmp_path):
    (folder / "inner").mkdir()
    for words, flags in {
        f"the disk a: {tmp_path}/absent: No such file": ["--disk", f"a={tmp_path}/absent"],
        "NAME=FOLDER": ["--disk", folder],
        "a disk's name": ["--disk", f"a/b={folder}"],
        "a folder of this host": ["--disk", "a=s3://bucket"],
        "two disks named a": ["--disk", f"a={folder}", "--disk", f"a={tmp_path}"],
        "a and b overlap": ["--disk", f"a={folder}", "--disk", f"b={folder}/inner"],
        "overlaps the origin": ["--disk", f"a={folder}", "--origin", tmp_path],
        "cannot be an origin": ["--origin", "disk://127.0.0.1:1/a"],
    }.items():
        assert words in refusal("serve", "--listen", "127.0.0.1:0", *flags, status=2)
    assert not (tmp_path / "absent").exists()
    assert "disk://HOST:PORT/NAME" in refusal("ls", "disk://127.0.0.1/a", status=2)


def test_a_missing_disk_is_not_a_missing_object(node, folder, file):
    assert node.request("GET", "/v1/disks/a/object?key=x&offset=0&length=1")[0] == 404
    assert "offers no disk named 'b'" in refusal("ls", node.disk("b"))
    folder.rmdir()
    assert node.request("GET", "/v1/disks/a/object?key=x&offset=0&length=1")[0] == 503
    assert "the disk's folder is gone" in refusal("cp", file, f"{node.disk('a')}/x")
    assert not folder.exists()


def test_a_full_disk(sqlite_nodes, folder, file):
    mount = f'mount -t tmpfs -o size=1m none "{folder}" && exec "$@"'
    prefix = "unshare", "--map-root-user", "--mount", "sh", "-c", mount, "sh"
    if subprocess.run([*prefix, "true"], capture_output=True).returncode != 0:
        missing("a small file system needs a mount namespace")
    node = sqlite_nodes.start("--disk", f"a={folder}", prefix=prefix)
    place = f"{node.disk('a')}/x"
    assert f"{place}: cannot write: No space left on device" in refusal("cp", file, place)
    target = f"/v1/disks/a/object?key=x&crc32c={google_crc32c.value(bytes(2 * MIB)):08x}"
    assert json.loads(node.request("PUT", target, bytes(2 * MIB))[2])["errno"] == errno.ENOSPC
    assert node.ask("GET", "/v1/disks/a/capacity") == {"total_bytes": MIB, "free_bytes": MIB}


def test_damage_on_the_wire_and_lost_answers(tmp_path, folder, file):
    seen = set()

    def once(call):
        """Every read is damaged once, and every part once; and then its answer is lost."""
        times = sum((call.target, n) in seen for n in range(3))
        seen.add((call.target, times))
        if call.method == "PUT" and times == 0:
            call.body = b"?" + call.body[1:]
        reply = call.forward(port)
        if call.method == "PUT" and times == 1:
            return None
        if "length" in call.query and times == 0:
            reply.body = b"?" + reply.body[1:]
        return reply

    with run_nodes(tmp_path / "nodes", keys={}) as nodes, run_mock(once) as relay:
        port = int(nodes.start("--disk", f"a={folder}").url.rpartition(":")[2])
        place = relay.endpoint.replace("http:", "disk:") + "/a/x"
        file.write_bytes(b"whole")
        command("cp", file, place)
        assert tree_of(folder) == {"x": b"whole"}
        assert sum(call.method == "PUT" for call in relay.calls) == 3
        assert read(place, tmp_path) == b"whole"


def test_a_volume_outlives_its_disks_node(sqlite_nodes, node, folder, file, tmp_path):
    command("volume", "create", "v", "--pool", f"hot={node.disk('a')}/pool")
    command("cp", file, "headrace://v/file")
    assert sum(map(len, tree_of(folder).values())) >= 9 * MIB
    assert put(node, "half", b"x", "&write=1&more") == 200
    node.kill()
    # With the usual patience, this would outlast the command's own limit.
    said = refusal("cp", "headrace://v/file", tmp_path / "out", HEADRACE_PATIENCE="1h")
    assert node.disk("a") in said
    assert "cannot be reached" in said
    node = sqlite_nodes.start("--disk", f"a={folder}", like=node)
    assert read("headrace://v/file", tmp_path) == file.read_bytes()
    assert put(node, "half", b"y", "&write=1&offset=1") == 503
    assert len(list(folder.glob(".*.headrace-tmp"))) == 1
    node.ask("DELETE", "/v1/disks/a/abandoned?idle_ms=3600000&deep")
    assert [path.name for path in folder.iterdir()] == ["pool"]


def test_the_library_reads_a_dataset_on_a_disk_and_in_a_volume_on_one(node, tmp_path):
    command("volume", "create", "v", "--pool", f"hot={node.disk('a')}/pool")
    texts = random_texts(200, 400, seed=1)
    (tmp_path / "in.jsonl").write_bytes(jsonl(texts))
    for place in f"{node.disk('a')}/data", "headrace://v/data":
        headrace.prepare(tmp_path / "in.jsonl", output=place, tokenizer="bytes")
        assert texts_of(headrace.Dataset(place)) == texts


def test_a_node_that_is_silent_is_given_up(node):
    node.freeze()
    said = refusal("ls", node.disk("a"))
    node.thaw()
    assert "does not answer" in said


def test_a_node_writes_to_its_own_disk_with_all_its_room_for_bodies_taken(
    sqlite_nodes, node, folder, tmp_path
):
    """And with no key in its environment."""
    node.stop()
    keyless = dict.fromkeys(ADMINISTRATOR, "")
    node = sqlite_nodes.start("--disk", f"a={folder}", "--s3", "127.0.0.1:0", environment=keyless)
    command("volume", "create", "own", "--pool", f"hot={node.disk('a')}")
    data = noise(4 * MIB)
    gateway = boto3.client(
        "s3",
        endpoint_url=node.said["s3"],
        region_name="us-east-1",
        aws_access_key_id=ADMINISTRATOR["HEADRACE_ACCESS_KEY"],
        aws_secret_access_key=ADMINISTRATOR["HEADRACE_SECRET_KEY"],
    )

    def write(i):
        if i % 5 == 0:
            return gateway.put_object(Bucket="own", Key=str(i), Body=data)
        return node.ask("PUT", f"/v1/files?place=headrace://own/{i}", data)

    with ThreadPoolExecutor(25) as threads:
        list(threads.map(write, range(25)))
    assert gateway.get_object(Bucket="own", Key="1")["Body"].read() == data
    assert fetch("headrace://own") == {str(i): data for i in range(25)}
