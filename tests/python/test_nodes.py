"""One node, in front of each kind of store."""

import json
import os
import shutil
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlencode

import pytest
from cluster_support import BLOCK, MIB, fetch, files, noise, origin_bytes, size_of, upload
from support import (
    HEADRACE,
    command,
    command_json,
    conformance,
    python,
    take,
    wait_until,
    write_tree,
)

import headrace
from tests.servers.nodes import make_certificate, run_nodes

pytest_plugins = ["cluster_fixtures", "hdfs_fixtures"]

TREE = {
    "empty": b"",
    "tiny": b"x",
    "a b/ü+%.bin": noise(70_001),
    "deep/er/large": noise(5 * MIB + 3),
}


def test_one_command_starts_a_node_with_no_set_up(tmp_path, origin, use):
    write_tree(origin, TREE)
    use({"XDG_DATA_HOME": tmp_path / "data"})
    arguments = [HEADRACE, "serve", "--listen", "127.0.0.1:0", "--origin", "origin"]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, cwd=tmp_path) as node:
        try:
            said = json.loads(node.stdout.readline())
            assert (tmp_path / "data/headrace/catalog.db").stat().st_mode & 0o077 == 0
            assert fetch(origin, "--cluster", said["url"]) == TREE
            (own,) = command_json("status")["nodes"]  # Found in the catalog.
            assert (own["id"], own["served_bytes"]) == (said["id"], size_of(TREE))
            assert said["url"] in command("status").stdout
        finally:
            node.terminate()
        assert node.wait(30) == 0
    assert "no living node" in command("status", status=2).stderr


def test_a_bucket_is_read_once(start, minio, bucket, proxy):
    place = upload(minio, bucket, "set", TREE)
    (node,) = start(1, "--origin", f"s3://{bucket}")
    assert fetch(place) == fetch(place) == TREE
    assert origin_bytes(proxy) == node.figure("origin_bytes") == size_of(TREE)
    assert node.figure("served_bytes") == 2 * size_of(TREE)
    assert node.figure("hit_bytes") >= size_of(TREE)


def test_a_client_needs_no_keys_of_the_origin(start, minio, bucket, monkeypatch):
    place = upload(minio, bucket, "set", TREE)
    start(1, "--origin", f"s3://{bucket}")
    for name in "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY":
        monkeypatch.delenv(name)
    assert fetch(place) == TREE
    assert "tiny" in command("ls", place).stdout


def test_a_bucket_of_the_same_name_elsewhere_is_not_mistaken(start, minio, bucket, tmp_path, use):
    from tests.servers.minio import run_minio

    upload(minio, bucket, "set", {"f": b"the nodes'"})
    start(1, "--origin", f"s3://{bucket}")
    assert fetch(f"s3://{bucket}/set") == {"f": b"the nodes'"}
    with run_minio(tmp_path / "other") as other:
        other.client().create_bucket(Bucket=bucket)
        own = {"f": b"this host's", "g": b"only here"}
        use(other.environment())
        assert fetch(upload(other, bucket, "set", own)) == own


def test_hdfs_is_served(start, hdfs, hdfs_path, origin):
    place = hdfs.root + hdfs_path
    command("cp", "-r", write_tree(origin, TREE), place)
    (node,) = start(1, "--origin", place)
    assert fetch(place) == fetch(place) == TREE
    assert node.figure("origin_bytes") == size_of(TREE)


@pytest.mark.parametrize("kind", ["folder", "bucket"])
def test_a_served_store_conforms(start, kind, origin, bucket):
    place = str(origin) if kind == "folder" else f"s3://{bucket}"
    (node,) = start(1, "--origin", place)
    conformance(f"{place}/suite")
    assert node.figure("served_bytes") > 0


def test_a_replaced_file_is_never_stale(start, origin, minio, bucket):
    start(1, "--origin", origin, "--origin", f"s3://{bucket}")
    for seed in range(3):
        tree = {"same-size": noise(100_000, seed)}
        assert fetch(write_tree(origin, tree)) == tree
        assert fetch(upload(minio, bucket, "set", tree)) == tree


def test_a_small_read_fetches_little_and_carries_its_checksum(start, origin):
    from google_crc32c import value as crc32c

    data = noise(3 * BLOCK + 777)
    write_tree(origin, {"f": data})
    (node,) = start()
    found = node.ask("GET", "/v1/stat?" + urlencode({"place": origin / "f"}))["object"]

    def get(offset, length):
        query = {"place": origin / "f", "version": found["version"], "size": len(data)}
        return node.request(
            "GET", "/v1/blocks?" + urlencode(query | {"offset": offset, "length": length})
        )

    assert get(BLOCK + 5, 10)[2] == data[BLOCK + 5 : BLOCK + 15]
    assert node.figure("origin_bytes") == 32768
    for offset, length in (
        (0, BLOCK),
        (1, 20_000),
        (4096, 65536),
        (BLOCK + 9, BLOCK - 10),
        (3 * BLOCK, 777),
    ):
        status, headers, body = get(offset, length)
        assert (status, body) == (200, data[offset : offset + length])
        assert headers["x-headrace-crc32c"] == f"{crc32c(body):08x}"
    for offset, length in (BLOCK - 1, 2), (len(data), 1), (0, 0), (0, 2**64 - 1), (-1, 1):
        assert get(offset, length)[0] == 400


def test_the_cache_outlives_a_kill_and_damage_is_fetched_again(start, origin):
    tree = files(3, BLOCK)
    write_tree(origin, tree)
    (node,) = start()
    assert fetch(origin) == tree
    node.kill()
    cut, flipped, _ = sorted(node.folder.glob("node-0/blocks-1/*/*"))
    os.truncate(cut, 1000)
    with flipped.open("r+b") as file:
        file.seek(BLOCK // 2)
        file.write(b"wrong")
    (again,) = start(like=node)
    assert again.id == node.id
    wait_until(lambda: again.figure("blocks") == 2)
    assert fetch(origin) == tree
    assert BLOCK < again.figure("origin_bytes") <= 2 * BLOCK
    assert again.figure("damaged_blocks") == 1


def test_damage_to_a_block_in_use_never_reaches_the_reader(start, origin):
    tree = files(2, BLOCK)
    write_tree(origin, tree)
    (node,) = start()
    assert fetch(origin) == tree
    flipped, removed = node.folder.glob("node-0/blocks-1/*/*")
    removed.unlink()
    with flipped.open("r+b") as file:
        file.write(b"wrong")
    assert fetch(origin) == tree
    assert 3 * BLOCK < node.figure("origin_bytes") <= 4 * BLOCK
    assert node.figure("damaged_blocks") == 2


def test_a_disk_that_fails_leaves_the_memory(start, origin):
    tree = files(4, BLOCK)
    write_tree(origin, tree)
    (node,) = start()
    shutil.rmtree(node.folder / "node-0/blocks-1", ignore_errors=True)
    (node.folder / "node-0/blocks-1").write_text("in the way")
    assert fetch(origin) == fetch(origin) == tree
    assert node.figure("memory_bytes") >= size_of(tree)


@pytest.mark.parametrize(("disk", "memory"), [("0", "16MiB"), ("16MiB", "0"), ("16MiB", "8MiB")])
def test_a_small_cache_keeps_to_its_size(start, origin, disk, memory):
    tree = files(6, 9 * MIB)
    write_tree(origin, tree)
    (node,) = start(1, "--cache-size", disk, "--memory", memory)
    assert fetch(origin) == tree
    assert 8 * MIB < node.figure("cached") <= node.figure("capacity_bytes")
    assert node.figure("served_bytes") == size_of(tree)
    taken = sum(file.stat().st_blocks * 512 for file in node.folder.glob("node-0/blocks-1/*/*"))
    assert taken <= (0 if disk == "0" else 16 * MIB)


def test_the_loader_and_datasets_go_through_it(start, recipe, tmp_path):
    expected = take(headrace.Loader(recipe), 40)
    (node,) = start(1, "--origin", tmp_path)
    assert take(headrace.Loader(recipe, cluster="none"), 40) == expected
    assert node.figure("served_bytes") == 0
    assert take(headrace.Loader(recipe), 40) == expected
    served = node.figure("served_bytes")
    assert served > 0
    web = recipe["sources"]["web"]["path"]
    assert list(headrace.Dataset(web, cache_size=0)[7]) == list(
        headrace.Dataset(web, cluster="none")[7]
    )
    assert node.figure("served_bytes") > served


def test_with_no_node_alive_a_client_warns_and_reads_the_origin(start, origin, tmp_path):
    write_tree(origin, TREE)
    start()[0].kill()
    assert "reading without the cluster" in command("cp", "-r", origin, tmp_path / "out").stderr
    assert fetch(origin) == TREE
    assert "cannot be reached" in command("warm", origin, status=1).stderr


def test_tls_between_clients_and_nodes(nodes, start, origin, tmp_path, monkeypatch):
    tree = files(4, 3 * MIB)
    write_tree(origin, tree)
    nodes.ca_file, key = make_certificate(tmp_path, "127.0.0.1")
    tls = "--tls-cert", nodes.ca_file, "--tls-key", key, "--ca-file", nodes.ca_file
    assert all(node.url.startswith("https://") for node in start(2, *tls))
    command("warm", origin, "--copies", 2, "--wait")
    assert fetch(origin) == tree
    assert nodes.total("hit_bytes") == nodes.total("peer_bytes") == size_of(tree)
    monkeypatch.delenv("HEADRACE_CA_FILE")
    assert "certificate" in command("status", status=1).stderr


def test_health_and_metrics(start, origin):
    from prometheus_client.parser import text_string_to_metric_families

    write_tree(origin, TREE)
    (node,) = start()
    intent = command_json("warm", origin, "--wait")
    status, _, body = node.request("GET", "/healthz", keys={})
    assert (status, json.loads(body)) == (200, {"status": "ok", "catalog_up": True})
    assert node.request("GET", "/metrics", keys={})[0] == 401
    families = text_string_to_metric_families(node.request("GET", "/metrics")[2].decode())
    samples = {sample.name: sample for family in families for sample in family.samples}
    assert all(name.startswith("headrace_") for name in samples)
    assert samples["headrace_node_origin_bytes_total"].value == size_of(TREE)
    moved = samples["headrace_node_intent_moved_bytes_total"]
    assert (moved.labels["intent"], moved.value) == (intent["id"], size_of(TREE))
    assert node.ask("GET", "/v1/status")["intents"] == {"ready": 1}
    assert node.request("GET", "/v1/nothing")[0] == node.request("GET", "/nothing")[0] == 404


def test_a_configuration_file_as_people_save_it(tmp_path, origin):
    write_tree(origin, TREE)
    text = 'zone = "east"\n\nweight = 2\n[[origins]]\nplace = "origin"\nzone = "west"\n'
    (tmp_path / "node.toml").write_bytes(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode())
    with run_nodes(tmp_path / "nodes", keys={}) as nodes:
        node = nodes.start("--config", tmp_path / "node.toml", "--weight", 3)
        (own,) = node.ask("GET", "/v1/members")["nodes"]
        assert (own["zone"], own["weight"]) == ("east", 3)
        assert own["origins"] == [
            {"place": str(origin), "server": "", "zone": "west"},
            {"place": "headrace://", "server": "headrace", "zone": ""},
        ]


@pytest.mark.parametrize(
    ("flags", "config", "status", "words"),
    [
        (["--listen", "nowhere"], "", 2, "nowhere"),
        (["--memory", "lots"], "", 2, "memory"),
        (["--memory", "1MiB", "--cache-size", "0"], "", 2, "at least 16"),
        (["--zone", "a/b"], "", 2, "letters"),
        (["--tls-key", "k"], "", 2, "go together"),
        (["--origin", "ftp://x"], "", 1, "places are"),
        ([], "zone = 'a'\nmemroy = 1", 1, "node.toml:2: memroy"),
        ([], "zone = ", 1, "node.toml:1: not TOML"),
    ],
)
def test_wrong_settings_are_named(tmp_path, flags, config, status, words):
    (tmp_path / "node.toml").write_text(config)
    listen = [] if "--listen" in flags else ["--listen", "0"]
    places = "--config", tmp_path / "node.toml", "--catalog", tmp_path / "catalog.db"
    assert words in command("serve", *listen, *places, *flags, status=status).stderr


def test_a_file_changed_in_place_at_once_is_not_served_stale(start, origin):
    (node,) = start()
    for seed in range(20):
        tree = {"f": noise(1000, seed)}
        write_tree(origin, tree)
        assert fetch(origin) == tree
        time.sleep(0.001)
    assert node.figure("served_bytes") == 20_000


def test_a_file_with_another_files_inode_size_and_time_is_not_mistaken(start, origin):
    start()
    for seed in range(3):
        tree = {"f": noise(1000, seed)}
        os.utime(write_tree(origin, tree) / "f", (1000, 1000))
        assert fetch(origin) == tree


def test_a_client_with_no_other_way_waits_for_a_node_to_come_back(start, minio, bucket):
    place = upload(minio, bucket, "set", TREE)
    flags = "--origin", f"s3://{bucket}"
    (node,) = start(1, *flags)
    node.kill()
    with ThreadPoolExecutor(1) as pool:
        copy = pool.submit(
            fetch,
            place,
            env={
                k: v
                for k, v in os.environ.items()
                if "AWS_SECRET" not in k and "AWS_ACCESS" not in k
            },
        )
        time.sleep(1)
        start(1, *flags, like=node)
        assert copy.result() == TREE


def test_a_forked_child_reads_through_the_nodes(start, recipe, tmp_path):
    (node,) = start(1, "--origin", tmp_path)
    python(
        """
import os, sys, headrace
dataset, cluster = headrace.Dataset(sys.argv[1], cache_size=0), headrace.Cluster()
first, status = list(dataset[0]), cluster.status()
if os.fork() == 0:
    os._exit(list(dataset[0]) != first or cluster.status()["node"] != status["node"])
assert os.wait()[1] == 0 and list(dataset[0]) == first
""",
        recipe["sources"]["web"]["path"],
    )
    assert node.figure("hit_bytes") > 0


def test_long_listings_give_their_memory_back(start, origin):
    for number in range(3000):
        (origin / f"{number:0200}").touch()
    (node,) = start()
    with ThreadPoolExecutor(8) as pool:
        answers = pool.map(lambda _: node.ask("GET", f"/v1/list?place={origin}"), range(80))
        assert {len(answer["entries"]) for answer in answers} == {3000}
