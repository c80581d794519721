"""A volume's metadata on several PostgreSQL servers."""

import itertools
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor, wait
from threading import Event

import pytest
from support import BUILD, command, command_json, server, wait_until
from volume_fixtures import mounted

from tests.faults.faults import FAULTS
from tests.faults.run import run_seed
from tests.faults.world import run_servers
from tests.servers.postgres import PASSWORD, run_postgres

TABLES = "SELECT count(*) FROM pg_tables WHERE tablename LIKE 'p%' AND schemaname = 'public'"


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    with server(run_servers(tmp_path_factory.mktemp("partitions"))) as started:
        yield started


@pytest.fixture
def urls(servers, monkeypatch, tmp_path):
    """A database on each server. The first is the catalog, and has the volume `v`."""
    made = [one.postgres.new_database() for one in servers]
    monkeypatch.setenv("HEADRACE_CATALOG", made[0])
    command("volume", "create", "v", "--pool", f"hot={tmp_path / 'pool'}")
    return made


def partition(*arguments, **options):
    return command("volume", "partition", *arguments, **options)


def test_the_library_holds_over_three_servers(servers):
    # These take long, and spend it on one server or in waiting.
    slow = "RandomChanges SmallOverwrites RunsInTheBackground KeepsAFileThatWasOpened AClaimKeeps"
    wanted = "Volume*-" + ":".join(f"*.{name}*" for name in slow.split())

    def run_shard(number):
        catalog, *others = (one.postgres.new_database() for one in servers)
        settings = {
            "HEADRACE_TEST_DATABASE": catalog,
            "HEADRACE_TEST_PARTITIONS": " ".join(others),
            "GTEST_TOTAL_SHARDS": "3",
            "GTEST_SHARD_INDEX": str(number),
        }
        return subprocess.run(
            [BUILD / "tests/headrace_tests", f"--gtest_filter={wanted}"],
            env=os.environ | settings,
            capture_output=True,
            text=True,
            timeout=900,
        )

    with ThreadPoolExecutor(3) as threads:
        for done in threads.map(run_shard, range(3)):
            assert done.returncode == 0, done.stdout + done.stderr
            assert "[       OK ] VolumePartitions." in done.stdout


def test_add_list_dump_and_remove(servers, urls, tmp_path):
    added = partition("add", "v", urls[1], "--capacity", "2TiB")
    assert "as server 1, with range 1" in added.stderr
    # As if it had been killed before its last step.
    servers[0].postgres.sql(urls[0], "UPDATE volume_ranges SET state = 0 WHERE number = 1")
    partition("add", "v", urls[1])
    partition("set", "v", "--split-at", "1_000_000", "--server", "0", "--capacity", "1GiB")
    listed = command_json("volume", "partition", "list", "v")
    assert listed["split_at"] == 1_000_000
    assert [one["capacity_bytes"] for one in listed["servers"]] == [1 << 30, 2 << 40]
    assert [(one["server"], one["state"]) for one in listed["ranges"]] == [(0, "open"), (1, "open")]
    stored = servers[0].postgres.sql(urls[0], "SELECT url FROM volume_servers")
    shown = added.stderr + str(listed) + partition("list", "v").stdout + stored
    assert f"port={servers[1].postgres.port}" in stored and PASSWORD not in shown

    (tmp_path / "in/a/b/c").mkdir(parents=True)
    (tmp_path / "in/a/b/c/file").write_text("bytes")
    command("cp", "-r", tmp_path / "in", "headrace://v/in")
    assert all(one["ids"] for one in command_json("volume", "partition", "list", "v")["ranges"])
    command("volume", "dump", "v", tmp_path / "dump")
    other = "--catalog", tmp_path / "other.db"
    command("volume", "load", "v", tmp_path / "dump", *other)
    assert command_json("volume", "check", "v", *other)["problems"] == []
    command("cp", "headrace://v/in/a/b/c/file", tmp_path / "out", *other)
    assert (tmp_path / "out").read_text() == "bytes"
    assert "SQLite has no partitions" in partition("add", "v", urls[2], *other, status=2).stderr

    assert servers[1].postgres.sql(urls[1], TABLES) != "0"
    command("volume", "remove", "v", "--force")
    assert [servers[at].postgres.sql(urls[at], TABLES) for at in (0, 1)] == ["0", "0"]


def test_a_server_that_cannot_serve_is_refused(servers, urls):
    def refusal(*arguments, status):
        done = partition(*arguments, status=status)
        assert PASSWORD not in done.stderr
        return done.stderr

    assert "postgresql:// URL" in refusal("add", "v", "file.db", status=2)
    alias = urls[0].replace("127.0.0.1", "localhost")
    assert "is server 0 of the volume 'v' already" in refusal("add", "v", alias, status=1)
    stranger = urls[1].replace("//headrace:", "//stranger:")
    assert "password is not stored" in refusal("add", "v", stranger, status=1)
    assert "splits at 16 to" in refusal("set", "v", "--split-at", "1", status=2)
    assert "no server 5" in refusal("set", "v", "--server", "5", "--capacity", "1GiB", status=1)

    partition("add", "v", urls[1])
    postgres = servers[1].postgres
    another = postgres.new_database()
    try:
        # Or it would need the setting to replay its log.
        postgres.sql(another, "CHECKPOINT")
        postgres.stop()
        postgres.settings["max_prepared_transactions"] = "0"
        postgres.start()
        assert "max_prepared_transactions is 0" in refusal("add", "v", another, status=2)
        assert len(command_json("volume", "partition", "list", "v")["servers"]) == 2
        copy = command("cp", __file__, "headrace://v/a/b/file", status=1)
        assert "max_prepared_transactions is 0" in copy.stderr
    finally:
        postgres.stop()
        postgres.settings["max_prepared_transactions"] = "64"
        postgres.start()


def test_a_mount_follows_a_promoted_standby(tmp_path, monkeypatch):
    """Nothing here is synced: with a standby, that a call has returned is enough."""
    with (
        server(run_postgres(tmp_path / "primary")) as primary,
        primary.standby(tmp_path / "standby") as standby,
    ):
        # The standby comes first, and must be passed over.
        hosts = f"127.0.0.1:{standby.port},127.0.0.1:{primary.port}"
        both = [primary.new_database().replace(f"127.0.0.1:{primary.port}", hosts) for _ in "ab"]
        monkeypatch.setenv("HEADRACE_CATALOG", both[0])
        command("volume", "create", "v", "--pool", f"hot={tmp_path / 'pool'}")
        partition("add", "v", both[1])
        top = tmp_path / "mount"
        top.mkdir()
        done, stop = [], Event()

        def work():
            for number in itertools.takewhile(lambda _: not stop.is_set(), itertools.count()):
                (top / str(number)).mkdir()
                (top / "new").write_text(str(number))
                (top / "new").rename(top / f"{number}/file")
                done.append(number)

        with mounted("v", top), ThreadPoolExecutor(1) as threads:
            working = threads.submit(work)
            try:
                wait_until(lambda: len(done) >= 20 or working.done())
                primary.stop()
                before = len(done)
                standby.promote()
                wait_until(lambda: len(done) >= before + 20 or working.done())
            finally:
                stop.set()
            working.result()

        # A first host that takes connections and never answers is passed over too.
        primary.start()
        primary.pause()
        frozen_first = f"127.0.0.1:{primary.port},127.0.0.1:{standby.port}"
        assert command_json("volume", "list", "--catalog", both[0].replace(hosts, frozen_first))
        primary.stop()

        command("cp", "-r", "headrace://v", tmp_path / "out")
        found = {file.parent.name: file.read_text() for file in (tmp_path / "out").rglob("file")}
        assert found == {str(number): str(number) for number in done}
        assert command_json("volume", "check", "v")["problems"] == []


def test_a_commit_that_the_standby_lacks_is_not_acknowledged(tmp_path, monkeypatch):
    with (
        server(
            run_postgres(tmp_path / "primary", settings={"synchronous_commit": "local"})
        ) as primary,
        primary.standby(tmp_path / "standby") as standby,
    ):
        monkeypatch.setenv("HEADRACE_CATALOG", url := primary.new_database())
        command("volume", "create", "v", "--pool", f"hot={tmp_path / 'pool'}")
        waiting = (
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE wait_event = 'SyncRep'"
        )
        with mounted("v", top := tmp_path / "mount", "--no-gc"), ThreadPoolExecutor(1) as threads:
            (top / "first").mkdir()
            standby.stop()
            try:
                making = threads.submit((top / "second").mkdir)
                # Cut off while it waits for the standby, a commit shows on the primary.
                shown = "SELECT count(*) FROM v1_0_entries WHERE name = 'second'"
                wait_until(lambda: primary.sql(url, waiting) and primary.sql(url, shown) == "1")
                assert not wait([making], 1).done
            finally:
                standby.start()
            making.result()


def test_faults_break_no_promise(servers, tmp_path):
    happened = run_seed(1, servers, tmp_path / "run")
    assert all(happened[fault.__name__] for fault in FAULTS)
