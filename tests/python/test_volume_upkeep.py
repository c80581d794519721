"""The commands that look after a volume, beside its mounts."""

import errno
import os
import shutil
import sqlite3
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from cluster_support import noise
from support import BUILD, HEADRACE, command, command_json, tree_of, wait_until, write_tree
from volume_fixtures import mounted, new_volume, refused

pytest_plugins = ["volume_fixtures", "cluster_fixtures"]

MIB = 1 << 20
TREE = {"a/tiny": b"bytes", "a/b/small": noise(30_000, 1), "large": noise(2 * MIB, 2)}


@pytest.fixture
def name(volume_catalog, tmp_path):
    return new_volume(tmp_path / "pool", "--trash", "0")


@pytest.fixture
def filled(name, tmp_path):
    command("cp", "-r", write_tree(tmp_path / "tree", TREE), f"headrace://{name}/in")
    return name


@pytest.fixture
def run_sql(volume_catalog, request):
    def run(statement):
        if volume_catalog.startswith("postgresql:"):
            request.getfixturevalue("volume_postgres").sql(volume_catalog, statement)
            return
        with closing(sqlite3.connect(volume_catalog, timeout=30)) as database, database:
            database.execute(statement)

    return run


def objects_in(pool):
    return sorted(pool.glob("*/*/*.*"))


def collect(name, *flags):
    return command_json("volume", "gc", name, "--grace", "0", *flags)


def problems_of(*arguments, status=1):
    found = command_json("volume", *arguments, status=status)["problems"]
    return [(problem["kind"], problem["path"]) for problem in found]


def test_the_library_holds_on_postgres(volume_postgres):
    suites = "VolumeGc VolumeCheck VolumeTrash VolumeQuotaChanges VolumeAttach VolumeDump"
    done = subprocess.run(
        [
            BUILD / "tests/headrace_tests",
            "--gtest_filter=" + ":".join(f"{suite}.*" for suite in suites.split()),
        ],
        env=os.environ | {"HEADRACE_TEST_DATABASE": volume_postgres.new_database()},
        capture_output=True,
        text=True,
        timeout=900,
    )
    assert done.returncode == 0 and "[       OK ]" in done.stdout, done.stdout


def test_list_info_and_set(filled, tmp_path):
    command("rm", f"headrace://{filled}/in/a/tiny")
    command("volume", "set", filled, "--trash", "2h")
    (listed,) = command_json("volume", "list")["volumes"]
    assert (listed["name"], listed["trash"], listed["ready"]) == (filled, 7200, True)
    expected = {
        "pool": str(tmp_path / "pool"),
        "inodes": 6,
        "bytes": 2 * MIB + 30_000,
        "objects": 1,
        "pool_bytes": 2 * MIB,
        "extents": 3,
        "trashed": 1,
        "sessions": [],
    }
    assert command_json("volume", "info", filled).items() >= expected.items()
    file = command_json("volume", "info", f"headrace://{filled}/in/large")
    assert (file["type"], file["size"], file["extents"]) == ("file", 2 * MIB, 1)
    assert "3 inodes, 29.3 KiB" in command("volume", "info", f"{filled}/in/a").stdout
    assert "2 hours" in command("volume", "list").stdout
    assert f"{filled}/no: No such" in command("volume", "info", f"{filled}/no/x", status=1).stderr
    assert "whole volume" in command("volume", "gc", f"{filled}/in", status=2).stderr


def test_a_removed_tree_is_listed_and_restored_under_a_mount(name, tmp_path):
    top = tmp_path / "mnt/top"
    with mounted(name, top.parent, "--metadata-ttl", "0"):
        write_tree(top, TREE)
        shutil.rmtree(top)
        trash = command_json("volume", "trash", f"{name}/top/a/b")["trash"]
        assert {(one["path"], one["size"]) for one in trash} == {
            ("top/a/b", 0),
            ("top/a/b/small", 30_000),
        }
        assert f"{name}/top/a/b/\n" in command("volume", "trash", name).stdout
        assert command_json("volume", "restore", f"{name}/top/a", "--to", "/other")["inodes"] == 4
        command("volume", "restore", f"{name}/top")
        (top.parent / "other").rename(top / "a")
        assert tree_of(top) == TREE
        (top / "large").unlink()
        assert "--contents" in command("volume", "restore", f"{name}/top", status=1).stderr
        command("volume", "restore", f"{name}/top", "--contents")
        assert tree_of(top) == TREE
    assert command_json("volume", "trash", name) == {"trash": []}
    command("volume", "scrub", name)


def test_a_reader_keeps_a_file_that_is_removed_and_collected(filled, tmp_path):
    folder = tmp_path / "mnt"
    with mounted(filled, folder, "--read-only"), (folder / "in/large").open("rb") as file:
        command("rm", "-r", f"headrace://{filled}/in")
        assert collect(filled, "--dry-run")["inodes"] >= 5
        assert collect(filled)["inodes"] == 5
        assert file.read() == TREE["large"]
    assert collect(filled)["freed_bytes"] == 2 * MIB
    assert objects_in(tmp_path / "pool") == []


def test_what_a_killed_mount_has_uploaded_is_collected(name, tmp_path):
    with mounted(name, tmp_path / "mnt", "--lease", "1s") as process:
        file = os.open(tmp_path / "mnt/file", os.O_WRONLY | os.O_CREAT)
        os.write(file, noise(17 * MIB))
        wait_until(lambda: objects_in(tmp_path / "pool"))
        process.kill()
        process.wait()
        refused(lambda: os.close(file))
    assert command_json("volume", "gc", name)["sessions"] == 0
    wait_until(lambda: collect(name)["sessions"] == 1)
    pool_bytes = command_json("volume", "info", name)["pool_bytes"]
    assert sum(path.stat().st_size for path in objects_in(tmp_path / "pool")) == pool_bytes
    command("volume", "scrub", name)


def test_collections_may_be_killed(name, tmp_path):
    tree = {f"{kind}/{n}": noise(70_000, n) for kind in ("kept", "gone") for n in range(150)}
    command("cp", "-r", write_tree(tmp_path / "tree", tree), f"headrace://{name}/in")
    command("rm", "-r", f"headrace://{name}/in/gone")
    command("volume", "set", name, "--trash", "1d")
    for delay in 0.02, 0.05, 0.1, 0.2, 0.4:
        with subprocess.Popen([HEADRACE, "volume", "gc", name, "--grace", "0", "-q"]) as process:
            time.sleep(delay)
            process.kill()
        command("volume", "scrub", name)
    command("cp", "-r", f"headrace://{name}/in/kept", tmp_path / "back")
    assert tree_of(tmp_path / "back") == tree_of(tmp_path / "tree/kept")


def test_a_pool_in_a_bucket_is_collected_and_removed(volume_catalog, minio, bucket, tmp_path):
    name = new_volume(f"s3://{bucket}/pool", "--trash", "0")
    command("cp", "-r", write_tree(tmp_path / "tree", TREE), f"headrace://{name}/in")
    command("rm", f"headrace://{name}/in/large")
    folder = f"pool/{command_json('volume', 'info', name)['identity']}"
    client = minio.client()
    for key in "0/ff.1", "notes.txt":
        client.put_object(Bucket=bucket, Key=f"{folder}/{key}", Body=b"x")
    done = collect(name)
    assert (done["objects"], done["orphans"], done["unknown_files"]) == (1, 1, 1)
    assert done["moved_bytes"] == command_json("volume", "scrub", name)["read_bytes"] == 30_000
    command("volume", "remove", name, "--force")
    left = client.list_objects_v2(Bucket=bucket)["Contents"]
    assert [entry["Key"] for entry in left] == [f"{folder}/notes.txt"]


def make_due(run_sql):
    for number in 0, 1:
        run_sql(f"UPDATE v1_{number}_inodes SET removed_ms = 1 WHERE removed_ms > 0")
    run_sql("UPDATE volumes SET collected_ms = 0")


def trashed(name):
    return command_json("volume", "info", name)["trashed"]


def test_a_writable_mount_collects_unless_told_not_to(filled, run_sql, tmp_path):
    command("rm", f"headrace://{filled}/in/large")
    make_due(run_sql)
    with mounted(filled, tmp_path / "a", "--no-gc"), mounted(filled, tmp_path / "b", "--read-only"):
        time.sleep(6)
        assert trashed(filled) == 1
    with mounted(filled, tmp_path / "a"):
        wait_until(lambda: trashed(filled) == 0)


def test_a_node_collects_for_its_catalog(nodes, origin, shared_postgres, tmp_path, monkeypatch):
    monkeypatch.setenv("HEADRACE_CATALOG", nodes.catalog)
    name = new_volume(tmp_path / "pool", "--trash", "0")
    command("cp", "-r", write_tree(tmp_path / "tree", TREE), f"headrace://{name}/in")
    command("rm", f"headrace://{name}/in/large")
    make_due(lambda statement: shared_postgres.sql(nodes.catalog, statement))
    nodes.start("--origin", origin)
    wait_until(lambda: trashed(name) == 0)


def test_check_names_damaged_files_and_repairs_counts(filled, run_sql, tmp_path):
    assert "no problem" in command("volume", "check", filled).stderr
    for number in 0, 1:
        run_sql(f"UPDATE v1_{number}_objects SET live = 5")
    assert problems_of("check", filled) == [("count", "in/large")]
    assert "(repaired)" in command("volume", "check", filled, "--repair").stdout
    (stored,) = objects_in(tmp_path / "pool")
    with stored.open("r+b") as file:
        file.write(b"rot")
    assert problems_of("check", filled, status=0) == []
    assert problems_of("scrub", filled, "--repair") == [("damaged", "in/large")]
    assert problems_of("check", f"{filled}/in/a", "--data", status=0) == []
    line = command("volume", "check", f"{filled}/in", "--data", status=1).stdout
    assert line.startswith(f"{filled}/in/large: {stored}: the bytes from 0 on fail")


def test_hundreds_of_writers_append_logs_under_a_quota(name, tmp_path):
    writers, lines, line = 200, 10, b"x" * 99 + b"\n"
    total = writers * lines * len(line)
    mounts = [tmp_path / "a", tmp_path / "b"]

    def append(number):
        for _ in range(lines):
            with (mounts[number % 2] / f"logs/{number}.log").open("ab") as file:
                file.write(line)

    def fill():
        with (mounts[0] / "logs/0.log").open("ab", buffering=0) as file:
            for _ in range(2 * MIB // 4096):
                file.write(bytes(4096))

    with mounted(name, mounts[0]), mounted(name, mounts[1]):
        (mounts[0] / "logs").mkdir()
        command("volume", "quota", f"{name}/logs", "--bytes", "1MiB", "--inodes", writers + 1)
        with ThreadPoolExecutor(writers) as pool:
            list(pool.map(append, range(writers)))
        assert command_json("volume", "quota", f"{name}/logs")["quotas"] == [
            {
                "path": "logs",
                "bytes": total,
                "inodes": writers + 1,
                "most_bytes": MIB,
                "most_inodes": writers + 1,
            }
        ]
        space = os.statvfs(mounts[1] / "logs")
        assert (space.f_blocks * space.f_frsize, space.f_ffree) == (MIB, 0)
        assert abs(space.f_bavail * space.f_frsize - (MIB - total)) < space.f_frsize
        # Each mount learns of the other's use with its next heartbeat.
        time.sleep(3)
        assert refused((mounts[1] / "logs/more").touch) == errno.EDQUOT
        assert refused(fill) == errno.EDQUOT
        used = sum(path.stat().st_size for path in (mounts[0] / "logs").iterdir())
        assert MIB - 4096 < used <= MIB
        assert command_json("volume", "info", name)["bytes"] == used
        assert f"{name}/logs" not in command("volume", "quota", f"{name}/logs", "--remove").stdout
        assert refused(fill) == 0
    command("volume", "check", name)


def test_remove_asks_first_and_waits_for_mounts(filled, tmp_path):
    neighbour = new_volume(tmp_path / "pool")
    command("cp", tmp_path / "tree/large", f"headrace://{neighbour}/large")
    assert "--force" in command("volume", "remove", filled, status=2).stderr
    assert command_json("volume", "remove", filled, "--dry-run")["freed_bytes"] == 2 * MIB
    with mounted(filled, tmp_path / "mnt") as process:
        refusal = command("volume", "remove", filled, "--force", status=1).stderr
        assert f":{process.pid}" in refusal
    command("volume", "remove", filled, "--force")
    assert [one["name"] for one in command_json("volume", "list")["volumes"]] == [neighbour]
    assert len(list((tmp_path / "pool").iterdir())) == 1
    command("volume", "scrub", neighbour)
