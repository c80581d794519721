"""Data that moves between a volume's pools. The archive is a mock of S3's."""

import errno
import os
import signal

import pytest
from cluster_support import MIB, files, noise
from pools_support import QUICK, config, folders, health, store, stored
from support import command, command_json, tree_of, wait_until, write_tree
from volume_fixtures import mounted, refused

from tests.servers.archive import run_archive
from tests.servers.gateway import S3Gateway
from tests.servers.nodes import ADMINISTRATOR

pytest_plugins = ["cluster_fixtures", "volume_fixtures"]

TREE = files(3, 1200_000)
SINK = '[[rules]]\npath = "in"\nto = "cold"\n'


@pytest.fixture
def archive(sqlite_nodes, tmp_path, use):
    """All of TREE is in it."""
    with run_archive() as mock:
        use(mock.environment())
        text = (
            '[[pools]]\nname = "hot"\nmembers = ["hot"]\n'
            '[[pools]]\nname = "cold"\nstorage_class = "glacier"\nrestore_tier = "Bulk"\n'
            f'members = ["{mock.place}/pool"]\n{SINK}{QUICK}'
        )
        command("volume", "create", "v", *config(tmp_path, text))
        store(tmp_path, TREE)
        assert command_json("volume", "lifecycle", "v")["objects"] == len(mock.frozen()) == 3
        yield mock
        assert {node.stop() for node in sqlite_nodes.living} <= {0}


def test_paths_etags_and_open_files_stay_while_a_node_moves_their_bytes(sqlite_nodes, tmp_path):
    tiers = "--pool", f"hot={tmp_path}/hot", "--pool", f"cold=erasure:2+1:{folders(tmp_path, 3)}"
    command("volume", "create", "v", *tiers, *config(tmp_path, QUICK))
    s3 = S3Gateway(sqlite_nodes.start("--s3", "127.0.0.1:0"), ADMINISTRATOR).client()
    key, data = {"Bucket": "v", "Key": "in/k"}, noise(6 * MIB)
    etag = s3.put_object(**key, Body=data)["ETag"]
    trial = command_json("volume", "lifecycle", "v", "--dry-run", *config(tmp_path, SINK))
    assert [(move["path"], move["to"], move["why"]) for move in trial["moves"]] == [
        ("in/k", "cold", "rule")
    ]
    assert health()["hot"] == ("healthy", 1)
    with mounted("v", tmp_path / "mnt", "--no-gc"), (tmp_path / "mnt/in/k").open("rb", 0) as file:
        start, before = file.read(4096), os.fstat(file.fileno())
        command("volume", "set", "v", *config(tmp_path, SINK))
        wait_until(lambda: not [*tmp_path.glob("hot/*/*/*")])
        assert start + file.readall() == data
        after = (tmp_path / "mnt/in/k").stat()
    assert (after.st_ino, after.st_mtime_ns, after.st_ctime_ns) == (
        before.st_ino,
        before.st_mtime_ns,
        before.st_ctime_ns,
    )
    for _ in range(2):
        got = s3.get_object(**key)
        assert (got["ETag"], got["Body"].read()) == (etag, data)
    wait_until(lambda: health() == {"hot": ("healthy", 1), "cold": ("healthy", 0)})


def test_info_says_which_pools_hold_a_path(volume_catalog, tmp_path):
    tiers = "--pool", f"hot={tmp_path}/hot", "--pool", f"cold=erasure:2+1:{folders(tmp_path, 3)}"
    rule = config(tmp_path, '[[rules]]\npath = "in/old"\nto = "cold"\n')
    command("volume", "create", "v", "--ranges", 2, *tiers, *rule)
    store(tmp_path, {"old/a": noise(17 * MIB), "old/tiny": b"in the catalog", "new": noise(MIB)})

    def in_pools(path):
        return command_json("volume", "info", f"v/{path}")["in_pools"]

    assert in_pools("in") == {"hot": 18 * MIB, "cold": 0}
    command("volume", "lifecycle", "v")
    assert in_pools("in") == {"hot": MIB, "cold": 17 * MIB}
    assert in_pools("in/old/a") == {"hot": 0, "cold": 17 * MIB}
    assert in_pools("in/old/tiny") == {"hot": 0, "cold": 0}
    assert "pool cold" in command("volume", "info", "v/in").stdout


def test_reading_an_archived_file_fails_and_asks_for_it(archive, sqlite_nodes, tmp_path):
    assert (
        "00.bin: object" in command("cp", "headrace://v/in/00.bin", tmp_path / "x", status=1).stderr
    )
    with mounted("v", tmp_path / "mnt", "--no-gc"):
        assert refused((tmp_path / "mnt/in/00.bin").read_bytes) == errno.ENODATA
    assert command_json("volume", "scrub", "v")["ok"]
    assert command_json("volume", "lifecycle", "v")["thawing"] == len(archive.thawing()) == 1
    assert archive.objects[archive.thawing()[0]].tier == "Bulk"
    archive.finish_restores()
    assert command_json("volume", "lifecycle", "v")["moves"][0]["why"] == "warm"
    assert command_json("volume", "recall", "v/in")["thawing"] == 2
    # The restore outlasts both the hold and the heat.
    command("volume", "recall", "v/in", "--for", "0")
    command("volume", "set", "v", *config(tmp_path, '[upkeep]\nwarm_for = "1ms"'))
    command("volume", "recall", "v/in/00.bin")
    archive.finish_restores()
    assert command_json("volume", "lifecycle", "v")["objects"] == 2
    assert stored(tmp_path) == TREE and archive.frozen() == []
    assert command_json("volume", "lifecycle", "v")["objects"] == len(archive.frozen()) == 2
    assert command_json("volume", "lifecycle", "v")["thawing"] == 0


def test_an_intent_recalls_its_files_and_holds_them_until_it_ends(
    archive, sqlite_nodes, tmp_path, use
):
    command("volume", "set", "v", *config(tmp_path, QUICK + 'warm_for = "1ms"'))
    sqlite_nodes.start("--origin", "headrace://v")
    use(sqlite_nodes.environment())
    intent = command_json("warm", "headrace://v/in/0[01].bin")["id"]
    wait_until(lambda: len(archive.thawing()) == 2)
    archive.finish_restores()
    wait_until(lambda: health()["hot"] == ("healthy", 2))
    command("warm", "headrace://v/in/00.bin", "--wait")
    assert command_json("volume", "lifecycle", "v", "--dry-run")["objects"] == 0
    command("intents", "cancel", intent)
    wait_until(lambda: health()["hot"] == ("healthy", 1))


def test_a_hold_ends_with_its_intent_though_the_node_that_made_it_has_died(
    sqlite_nodes, tmp_path, use
):
    tiers = "--pool", f"hot={tmp_path}/hot", "--pool", f"cold={tmp_path}/cold"
    command("volume", "create", "v", *tiers, *config(tmp_path, SINK + QUICK + "warm_reads = 99"))
    store(tmp_path, TREE)
    command("volume", "lifecycle", "v")
    started = [sqlite_nodes.start("--dead-after", "5s") for _ in range(2)]
    use(sqlite_nodes.environment())
    intent = command_json("warm", "headrace://v/in")["id"]
    wait_until(lambda: health()["hot"] == ("healthy", 3))
    min(started, key=lambda node: node.id).kill()
    command("intents", "cancel", intent)
    wait_until(lambda: health()["hot"] == ("healthy", 0))


def test_a_published_model_is_held(sqlite_nodes, tmp_path, use):
    tiers = "--pool", f"hot={tmp_path}/hot", "--pool", f"cold={tmp_path}/cold"
    command("volume", "create", "v", *tiers, *config(tmp_path, SINK + QUICK + "warm_reads = 99"))
    store(tmp_path, TREE)
    command("volume", "lifecycle", "v")
    sqlite_nodes.start("--origin", "headrace://v")
    use(sqlite_nodes.environment())
    command("publish", "headrace://v/in", "--channel", "chat")
    wait_until(lambda: health()["hot"] == ("healthy", 3))


def test_a_write_cache_drains_after_a_crash(sqlite_nodes, tmp_path):
    command("volume", "create", "v", "--pool", f"replicas:2:{folders(tmp_path, 2)}")
    cached = "--write-cache", tmp_path / "cache", "--no-gc"
    with mounted("v", tmp_path / "mnt", *cached) as mount:
        (tmp_path / "d1").rename(tmp_path / "away")
        write_tree(tmp_path / "mnt/in", TREE)
        for name in TREE:
            with (tmp_path / "mnt/in" / name).open("rb") as file:
                os.fsync(file.fileno())
        mount.send_signal(signal.SIGKILL)
        mount.wait()
    assert sum(command_json("volume", "info", "v")["write_caches"].values()) == 3 * 1200_000
    (tmp_path / "away").rename(tmp_path / "d1")
    with mounted("v", tmp_path / "mnt", *cached):
        assert tree_of(tmp_path / "mnt/in") == TREE
        (tmp_path / "mnt/in/last").write_bytes(last := noise(MIB))
    assert not [*tmp_path.glob("cache/*/*/*")] and health() == {"hot": ("healthy", 4)}
    assert stored(tmp_path) == TREE | {"last": last}
