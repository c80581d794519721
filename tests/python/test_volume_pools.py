"""Volumes on replicas and erasure codes, through the command and on real nodes."""

import os
import shutil
import sqlite3
import subprocess
from contextlib import closing

from cluster_support import MIB, files, noise
from pools_support import (
    QUICK,
    config,
    end_leases,
    folders,
    health,
    pools,
    shards_in,
    store,
    stored,
)
from support import BUILD, HEADRACE, ROOT, command, command_json, wait_until

pytest_plugins = ["volume_fixtures", "cluster_fixtures"]

TREE = files(6, 1200_000) | {"tiny": b"in its row"}


def test_the_library_holds_on_postgres(volume_postgres):
    tests = "LifecycleTest.*:PoolsTest.Damage*:PoolsTest.ALease*:PoolsTest.Movers*"
    done = subprocess.run(
        [BUILD / "tests/headrace_tests", f"--gtest_filter={tests}"],
        env=os.environ | {"HEADRACE_TEST_DATABASE": volume_postgres.new_database()},
        capture_output=True,
        text=True,
        timeout=900,
    )
    assert done.returncode == 0 and "[       OK ]" in done.stdout, done.stdout


def test_a_whole_zone_is_lost_and_replaced(sqlite_nodes, tmp_path):
    members = ", ".join(f'{{place = "d{n}", zone = "z{n % 3}"}}' for n in range(6))
    text = (
        f'[[pools]]\nname = "ec"\nscheme = "erasure:4+2"\nsurvives = "zone"\nmembers = [{members}]'
    )
    made = command(
        "volume", "create", "v", *config(tmp_path, "\ufeff" + text.replace("\n", "\r\n"))
    )
    assert "would not survive the disk" in made.stderr
    store(tmp_path, TREE)
    assert pools()["ec"]["stored_bytes"] == sum(
        shard.stat().st_size for shard in shards_in(tmp_path)
    )
    for lost in "d1", "d4":
        shutil.rmtree(tmp_path / lost)
    assert stored(tmp_path) == TREE and health() == {"ec": ("degraded", 6)}
    assert command("volume", "info", "v").stdout.count("DOWN") == 2
    assert "with too few shards" in command("volume", "repair", "v", status=1).stderr

    (tmp_path / "d0").rename(tmp_path / "away")
    assert "00.bin" in command("cp", "headrace://v/in/00.bin", tmp_path / "x", status=1).stderr
    problems = command_json("volume", "check", "v", status=1)["problems"]
    assert {one["path"] for one in problems if one["kind"] == "missing"} == {
        f"in/{name}" for name in TREE if name != "tiny"
    }
    (tmp_path / "away").rename(tmp_path / "d0")

    for lost in "d1", "d4":
        command("volume", "member", "drain", "v", tmp_path / lost, "--lost")
    for new in "d1", "d6":
        command("volume", "member", "add", "v", "ec", tmp_path / new, "--zone", "z1")
    assert command_json("volume", "scrub", "v", "--repair")["ok"]
    assert health() == {"ec": ("healthy", 6)} and len(pools()["ec"]["members"]) == 6
    for lost in "d0", "d3":
        shutil.rmtree(tmp_path / lost)
    assert stored(tmp_path) == TREE


def test_nodes_rebuild_what_a_dead_node_had_on_its_disk(sqlite_nodes, tmp_path, minio, bucket):
    disks = []
    for number in range(3):
        (tmp_path / f"d{number}").mkdir()
        disks.append(sqlite_nodes.start("--disk", f"a={tmp_path}/d{number}"))
    places = ",".join([*(node.disk("a") for node in disks), f"s3://{bucket}/member"])
    command("volume", "create", "v", "--pool", f"erasure:2+1:{places}", *config(tmp_path, QUICK))
    store(tmp_path, TREE)
    most = max(range(3), key=lambda number: pools()["hot"]["members"][number]["bytes"])
    disks[most].kill()
    assert stored(tmp_path) == TREE
    store(tmp_path, more := {"more": noise(2 * MIB)}, "v/later")
    wait_until(lambda: health() == {"hot": ("healthy", 7)})
    assert pools()["hot"]["members"][most]["bytes"] == 0
    # Not while it has the catalog locked.
    with closing(sqlite3.connect(sqlite_nodes.catalog, timeout=30)) as database:
        database.execute("BEGIN IMMEDIATE")
        disks[most - 1].freeze()
    assert (stored(tmp_path), stored(tmp_path, "v/later")) == (TREE, more)
    disks[most - 1].thaw()


def test_another_node_finishes_the_drain_of_one_that_is_killed(sqlite_nodes, tmp_path):
    slow = config(tmp_path, QUICK + 'rate = "1MiB"')
    command("volume", "create", "v", "--pool", f"replicas:2:{folders(tmp_path, 2)}", *slow)
    store(tmp_path, TREE)
    command("volume", "set", "v", "--pool", f"hot=replicas:2:{folders(tmp_path, 2, 1)}")
    first = sqlite_nodes.start()
    wait_until(lambda: any((tmp_path / "d2").glob("*/*/*.*")))
    first.kill()
    assert stored(tmp_path) == TREE
    command("volume", "set", "v", *config(tmp_path, QUICK))
    end_leases(sqlite_nodes.catalog)
    sqlite_nodes.start()
    wait_until(lambda: len(pools()["hot"]["members"]) == 2)
    assert health() == {"hot": ("healthy", 6)}
    shutil.rmtree(tmp_path / "d1")
    assert stored(tmp_path) == TREE


def test_a_node_scrubs_and_repairs_by_itself(sqlite_nodes, tmp_path):
    flags = "--pool", f"erasure:2+1:{folders(tmp_path, 3)}", *config(tmp_path, QUICK)
    command("volume", "create", "v", *flags)
    store(tmp_path, TREE)
    parity = next(shard for shard in shards_in(tmp_path) if shard.name.endswith(".2-2"))
    parity.write_bytes(b"rot" + parity.read_bytes()[3:])
    problems = command_json("volume", "check", "v")["problems"]
    assert problems == [], "only a scrub can see it"
    sqlite_nodes.start()
    wait_until(lambda: not parity.exists())
    wait_until(lambda: health() == {"hot": ("healthy", 6)})
    assert command_json("volume", "scrub", "v")["ok"]


def test_repairs_that_are_killed_lose_and_leak_nothing(sqlite_nodes, tmp_path):
    command("volume", "create", "v", "--pool", f"replicas:2:{folders(tmp_path, 5)}")
    store(tmp_path, TREE)
    for scheme in "erasure:3+2", "replicas:3", "erasure:4+1":
        before = set(shards_in(tmp_path))
        command("volume", "set", "v", "--pool", f"hot={scheme}:{folders(tmp_path, 5)}")
        with subprocess.Popen([HEADRACE, "volume", "repair", "v", "--rate", "4MiB"]) as repair:
            wait_until(lambda old=before: set(shards_in(tmp_path)) - old)
            repair.kill()
        assert stored(tmp_path) == TREE
    command("volume", "repair", "v")
    end_leases(sqlite_nodes.catalog)
    command("volume", "gc", "v", "--grace", "0")
    assert len(shards_in(tmp_path)) == 6 * 5 and command_json("volume", "scrub", "v")["ok"]
    assert command_json("volume", "remove", "v", "--force")["objects"] == 30
    assert not [*tmp_path.glob("d*/*")]


def test_a_dump_from_before_a_move_finds_its_files(sqlite_nodes, tmp_path, use):
    command("volume", "create", "v", "--pool", f"replicas:2:{folders(tmp_path, 3)}")
    store(tmp_path, TREE)
    command("volume", "dump", "v", tmp_path / "dump")
    command("volume", "set", "v", "--pool", f"hot=erasure:2+1:{folders(tmp_path, 3)}")
    command("volume", "repair", "v")
    use({"HEADRACE_CATALOG": tmp_path / "other.db"})
    assert "have moved" in command("volume", "load", "v", tmp_path / "dump", status=1).stderr
    command("volume", "load", "v", tmp_path / "dump", "--force")
    assert command_json("volume", "gc", "v", "--grace", "0")["orphans"] == 0
    command("volume", "scrub", "v", "--repair")
    assert stored(tmp_path) == TREE and health() == {"hot": ("healthy", 6)}
    old = "--catalog", sqlite_nodes.catalog
    assert "another catalog" in command("volume", "repair", "v", *old, status=1).stderr


def test_a_dump_loads_with_half_of_the_members_gone(sqlite_nodes, tmp_path, use):
    command("volume", "create", "v", "--pool", f"replicas:2:{folders(tmp_path, 2)}")
    store(tmp_path, TREE)
    command("volume", "dump", "v", tmp_path / "dump")
    for later in "d2", "d3":
        command("volume", "member", "add", "v", "hot", tmp_path / later)
    shutil.rmtree(tmp_path / "d0")
    use({"HEADRACE_CATALOG": tmp_path / "other.db"})
    command("volume", "load", "v", tmp_path / "dump", "--force")
    for later in "d3", "d2":
        command("volume", "member", "add", "v", "hot", tmp_path / later)
    command("volume", "member", "drain", "v", tmp_path / "d0", "--lost")
    command("volume", "repair", "v")
    assert stored(tmp_path) == TREE and health() == {"hot": ("healthy", 6)}


def test_pools_of_version_1(tmp_path, monkeypatch):
    """A coded object, one of whose shards was rebuilt, and one in two copies."""
    monkeypatch.chdir(shutil.copytree(ROOT / "tests/golden/v1/pools", tmp_path / "pools"))
    monkeypatch.setenv("HEADRACE_CATALOG", str(tmp_path / "catalog.db"))
    command("volume", "load", "v", "golden.dump")
    assert health() == {"hot": ("healthy", 1), "cold": ("healthy", 1)}
    assert command_json("volume", "scrub", "v")["ok"]
    for lost in "d0", "d2":
        shutil.rmtree(lost)
    expected = {
        name: bytes(n * n % 251 for n in range(start, 70_000))
        for name, start in (("hot", 0), ("cold", 1))
    }
    assert stored(tmp_path) == expected
