"""Many nodes: placement, zones, copies, and nodes and catalogs that come and go."""

import os
import sqlite3
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from urllib.parse import urlencode

import pytest
from cluster_support import BLOCK, MIB, fetch, files, origin_bytes, reading, size_of, upload
from support import BUILD, ROOT, command, command_json, server, wait_until, write_tree

from tests.servers.nodes import run_nodes
from tests.servers.postgres import run_postgres

pytest_plugins = ["cluster_fixtures"]

# Each is a block, so there are many to place.
TREE = files(96, 100_000)


def after_more(rounds, count=2):
    before = len(rounds)
    wait_until(lambda: len(rounds) >= before + count)


def test_many_readers_at_once_cost_one_read_of_the_origin(nodes, start, minio, bucket, proxy):
    tree = files(4, 5 * MIB)
    place = upload(minio, bucket, "set", tree)
    proxy.set(rtt_ms=50)
    start(3, "--origin", f"s3://{bucket}")
    with ThreadPoolExecutor(8) as pool:
        assert all(copy == tree for copy in pool.map(fetch, [place] * 8))
    assert origin_bytes(proxy) == size_of(tree)


def test_blocks_follow_the_weights(nodes, start, origin):
    write_tree(origin, files(400, 100))
    (light,), (heavy,) = start(1), start(1, "--weight", 3)
    command("warm", origin, "--wait")
    assert light.figure("blocks") + heavy.figure("blocks") == 400
    assert 55 < light.figure("blocks") < 145


def test_a_node_does_not_ask_one_that_the_reader_has_passed(start, origin):
    tree = files(24, 100)
    write_tree(origin, tree)
    other, asked = start(2)

    def read_all(**more):
        for name, data in tree.items():
            found = asked.ask("GET", "/v1/stat?" + urlencode({"place": origin / name}))["object"]
            query = {"place": origin / name, "version": found["version"], "size": 100, "offset": 0}
            target = "/v1/blocks?" + urlencode(query | {"length": 100} | more)
            assert asked.request("GET", target)[2] == data

    read_all(passed=f"unknown,{other.id}")
    assert (asked.figure("origin_bytes"), other.figure("origin_bytes")) == (size_of(tree), 0)
    write_tree(origin, tree := files(48, 100, seed=1))
    read_all()
    assert other.figure("origin_bytes") > 0


def test_a_block_crosses_into_a_zone_once(nodes, start, origin):
    write_tree(origin, TREE)
    start(2, "--zone", "a", "--origin-zone", "a")
    start(3, "--zone", "b", "--origin-zone", "a", "--copies", 2)
    with ThreadPoolExecutor(4) as pool:
        copies = pool.map(lambda _: fetch(origin, "--zone", "b"), range(4))
        assert all(copy == TREE for copy in copies)
    assert fetch(origin, "--zone", "a") == TREE
    assert nodes.total("cross_zone_bytes", "b") == nodes.total("origin_bytes", "a") == size_of(TREE)
    assert nodes.total("origin_bytes", "b") == nodes.total("cross_zone_bytes", "a") == 0
    assert nodes.total("served_bytes", "b") == 4 * size_of(TREE)
    assert nodes.total("peer_bytes", "b") > 0


def test_a_node_joins_and_one_drains_under_load(nodes, start, origin):
    write_tree(origin, TREE)
    old = start(3, "--reads-per-copy", 0)
    with reading(origin, TREE) as rounds:
        after_more(rounds)
        before = [node.figure("blocks") for node in old]
        (new,) = start(1, "--reads-per-copy", 0)
        after_more(rounds)
        wait_until(lambda: nodes.total("blocks") == len(TREE))
        share = new.figure("blocks")
        assert 8 < share < 45
        assert all(node.figure("blocks") <= had for node, had in zip(old, before, strict=True))
        assert nodes.total("peer_bytes") == new.figure("peer_bytes") == share * 100_000
        assert nodes.total("origin_bytes") == size_of(TREE)

        leaving, fetched = old[0].figure("blocks"), old[0].figure("origin_bytes")
        command("drain", old[0].id, "--wait")
        assert old[0].process.wait(30) == 0
        after_more(rounds)
    assert nodes.total("origin_bytes") == size_of(TREE) - fetched
    assert nodes.total("peer_bytes") == (share + leaving) * 100_000
    assert len(command_json("status")["nodes"]) == 3


@pytest.mark.parametrize("fate", ["kill", "freeze"])
def test_a_node_dies_under_load(nodes, start, origin, fate):
    write_tree(origin, TREE)
    doomed, *others = start(3, "--dead-after", "2s", "--reads-per-copy", 0)

    def states():
        return {node["id"]: node["state"] for node in others[0].ask("GET", "/v1/status")["nodes"]}

    with reading(origin, TREE) as rounds:
        after_more(rounds)
        getattr(doomed, fate)()
        wait_until(lambda: states()[doomed.id] == "dead")
        after_more(rounds)
    # Only its own share was fetched again.
    assert sum(node.figure("blocks") for node in others) == len(TREE)
    assert sum(node.figure("origin_bytes") for node in others) == size_of(TREE)
    if fate == "freeze":
        doomed.thaw()
        wait_until(lambda: states()[doomed.id] == "up" and nodes.total("blocks") == len(TREE))


def test_an_intent_is_made_whole_again_after_a_death(nodes, start, origin):
    write_tree(origin, TREE)
    doomed = start(3, "--dead-after", "2s")[2]
    intent = command_json("warm", origin, "--copies", 2, "--wait")
    fetched = doomed.figure("origin_bytes")
    doomed.kill()
    wait_until(lambda: nodes.total("blocks") == 2 * len(TREE))
    assert nodes.total("origin_bytes") == size_of(TREE) - fetched
    assert command_json("intents", "wait", intent["id"])["state"] == "ready"


def test_a_block_that_turns_hot_gains_copies(nodes, start, origin):
    tree = files(1, BLOCK)
    write_tree(origin, tree)
    start(4, "--reads-per-copy", 2)
    assert fetch(origin) == tree
    assert nodes.total("blocks") == 1

    def read(rank):
        return fetch(origin, env=os.environ | {"RANK": str(rank)}) == tree

    with ThreadPoolExecutor(8) as pool:
        wait_until(lambda: all(pool.map(read, range(16))) and nodes.total("blocks") >= 3)
    assert nodes.total("origin_bytes") == BLOCK
    assert nodes.total("spread_reads") > 0


@pytest.mark.parametrize("fault", ["stop", "pause"])
def test_a_catalog_that_is_down_stops_only_changes(tmp_path, origin, use, fault):
    write_tree(origin / "warm", TREE)
    cold = files(8, 100_000, seed=1)
    write_tree(origin / "cold", cold)
    with (
        server(run_postgres(tmp_path / "postgres")) as postgres,
        run_nodes(tmp_path / "nodes", catalog=postgres.new_database()) as nodes,
    ):
        first, _ = [nodes.start("--origin", origin, "--dead-after", "2s") for _ in range(2)]
        use(nodes.environment())
        intent = command_json("warm", origin / "warm", "--wait")
        getattr(postgres, fault)()
        wait_until(lambda: not any(n.ask("GET", "/healthz")["catalog_up"] for n in nodes.living))
        assert fetch(origin / "warm") == TREE
        assert fetch(origin / "cold") == cold
        assert nodes.total("served_bytes") == size_of(TREE) + size_of(cold)
        assert "catalog  down" in command("status").stdout
        refusal = command("warm", origin / "cold", status=1).stderr
        assert "postgresql://" in refusal
        assert "never-print" not in refusal
        (postgres.start if fault == "stop" else postgres.resume)()
        wait_until(lambda: first.ask("GET", "/healthz")["catalog_up"])
        assert len(first.ask("GET", "/v1/members")["nodes"]) == 2
        assert command_json("intents", "wait", intent["id"])["moved_bytes"] == size_of(TREE)
        assert nodes.total("origin_bytes") == size_of(TREE) + size_of(cold)


def test_nodes_of_one_host_share_a_sqlite_catalog_and_a_cache_folder(tmp_path, origin, use):
    write_tree(origin, TREE)
    with run_nodes(tmp_path / "nodes", keys={}) as nodes:
        for _ in range(2):
            nodes.start("--origin", origin, "--cache-dir", tmp_path / "cache")
        use(nodes.environment())
        command("warm", origin, "--copies", 2, "--wait")
        assert [node.figure("blocks") for node in nodes.living] == [len(TREE)] * 2


def test_a_catalog_of_version_1_opens_whole(tmp_path, use):
    with closing(sqlite3.connect(tmp_path / "catalog.db")) as catalog:
        catalog.executescript((ROOT / "tests/golden/v1/catalog.sql").read_text())
    keys = {"HEADRACE_ACCESS_KEY": "golden", "HEADRACE_SECRET_KEY": "golden-secret"}
    with run_nodes(tmp_path, keys=keys) as nodes:
        nodes.start()
        use(nodes.environment())
        vision = command_json("tenant", "list")[1]
        assert (vision["name"], vision["read"], vision["cache"]) == (
            "vision",
            ["s3://corpus/web"],
            1 << 30,
        )
        assert command_json("rule", "list") == [{"prefix": "s3://corpus/closed", "zone": "a"}]
        (release,) = command_json("intents")
        assert (release["place"], release["files"], release["moved_bytes"]) == (
            "s3://corpus/web",
            2,
            5,
        )
        files = nodes.living[0].ask("GET", "/v1/channels/chat/releases/1")["files"]
        assert [(file["name"], file["size"]) for file in files] == [("a", 2), ("b/c", 3)]


def test_the_roster_on_postgres(shared_postgres):
    done = subprocess.run(
        [BUILD / "tests/headrace_tests", "--gtest_filter=Roster.*"],
        env=os.environ | {"HEADRACE_TEST_DATABASE": shared_postgres.new_database()},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout
    assert "[  PASSED  ] 4 tests" in done.stdout
