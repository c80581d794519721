"""A volume's metadata on several PostgreSQL servers."""

import errno
import fcntl
import itertools
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from functools import partial
from threading import Event

import pytest
from gateway_fixtures import B, gateways_on, keys_in, read
from support import BUILD, command, command_json, server, wait_until
from volume_fixtures import mounted, refused

from tests.faults.faults import FAULTS
from tests.faults.run import run_seed
from tests.faults.world import run_servers
from tests.servers.pgbouncer import run_pgbouncer
from tests.servers.postgres import PASSWORD, run_postgres

TABLES = "SELECT count(*) FROM pg_tables WHERE tablename LIKE 'p%' AND schemaname = 'public'"
# A commit that has written a decision waits for a row in `released`.
HOLD_DECISIONS = """
CREATE TABLE released (one INT);
CREATE FUNCTION hold() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
  WHILE NOT EXISTS (SELECT FROM released) LOOP PERFORM pg_sleep(0.01); END LOOP;
  RETURN NULL;
END $$;
CREATE CONSTRAINT TRIGGER held AFTER INSERT ON {table} INITIALLY DEFERRED
  FOR EACH ROW EXECUTE FUNCTION hold()
"""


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


@contextmanager
def out_of_order(postgres, fault="stop"):
    getattr(postgres, fault)()
    try:
        yield
    finally:
        postgres.start() if fault == "stop" else postgres.resume()


@pytest.mark.parametrize("fault", ["stop", "pause"])
def test_waiting_for_one_server_costs_no_lock_on_another(servers, urls, tmp_path, fault):
    partition("add", "v", urls[1])
    a, b = tmp_path / "a", tmp_path / "b"
    # Its last beat is older than its lease, which has seconds to run.
    prolonged = (
        "SELECT count(*) FROM v1_0_sessions JOIN v1_0_locks ON id = session, "
        "(SELECT extract(epoch FROM clock_timestamp()) * 1000 AS ms) AS clock "
        "WHERE beat_ms + 6000 < ms AND beat_ms + lease_ms > ms + 5000"
    )
    with (
        mounted("v", a, "--no-gc", "--lease=6s", "--metadata-ttl=0"),
        mounted("v", b, "--no-gc"),
        ThreadPoolExecutor(9) as threads,
        ExitStack() as stack,
    ):
        for name in "xy":
            (a / name).mkdir()
        far = max(a.iterdir(), key=lambda folder: folder.stat().st_ino)
        assert far.stat().st_ino >> 40 == 1
        held, wanted, changed = (
            stack.enter_context(path.open("w")) for path in (a / "lock", b / "lock", far / "f")
        )
        fcntl.flock(held, fcntl.LOCK_EX)
        os.fsync(changed)
        with out_of_order(servers[1].postgres, fault):
            waiting = [threads.submit(os.fchmod, changed.fileno(), 0o600)]
            waiting += [threads.submit(far.stat) for _ in range(8)]
            wait_until(lambda: servers[0].postgres.sql(urls[0], prolonged) == "1")
            outcome = refused(lambda: fcntl.flock(wanted, fcntl.LOCK_EX | fcntl.LOCK_NB))
            assert not waiting[0].done()
        for one in waiting:
            one.result()
        assert outcome == errno.EAGAIN


def test_progress_is_marked_while_a_server_is_down(servers, urls, tmp_path):
    partition("add", "v", urls[1])
    (tmp_path / "f").write_bytes(os.urandom(1 << 20))
    command("cp", tmp_path / "f", "headrace://v/first")
    (progress,) = (tmp_path / "pool").glob("*/progress")
    before = [*map(int, progress.read_text().split()[1:])]
    with ExitStack() as outage, mounted("v", tmp_path / "mount", "--no-gc"):
        (tmp_path / "mount/second").touch()
        outage.enter_context(out_of_order(servers[1].postgres))
        (tmp_path / "mount/second").write_bytes(os.urandom(1 << 20))
    assert [*map(int, progress.read_text().split()[1:])] == [before[0] + 1, before[1]]


def test_a_server_from_an_old_backup_deletes_nothing(servers, urls, tmp_path):
    partition("add", "v", urls[1])
    for name in "xy":
        (tmp_path / "in" / name).mkdir(parents=True)
        (tmp_path / "in" / name / "f").write_bytes(os.urandom(1 << 20))
    database = urls[1].rpartition("/")[2]
    postgres = servers[1].postgres
    postgres.sql(postgres.url("postgres"), f"CREATE DATABASE {database}_old TEMPLATE {database}")
    command("cp", "-r", tmp_path / "in", "headrace://v/in")
    stored = sorted((tmp_path / "pool").rglob("*"))
    postgres.sql(postgres.url("postgres"), f"DROP DATABASE {database} WITH (FORCE)")
    postgres.sql(postgres.url("postgres"), f"ALTER DATABASE {database}_old RENAME TO {database}")

    refusal = command("volume", "gc", "v", "--grace=0s", status=1).stderr
    assert "is an old copy of server 1" in refusal and PASSWORD not in refusal
    assert "old copy" in command("cp", tmp_path / "in/x/f", "headrace://v/f", status=1).stderr
    assert sorted((tmp_path / "pool").rglob("*")) == stored
    command("volume", "set", "v", "--take-pool")
    command("cp", tmp_path / "in/x/f", "headrace://v/f")


def test_a_gateway_over_servers_behind_poolers(servers, tmp_path, monkeypatch):
    with ExitStack() as stack:
        catalog, *others = (
            stack.enter_context(
                server(run_pgbouncer(tmp_path / f"pooler-{number}", one.postgres, pool_size=16))
            ).url(one.postgres.new_database())
            for number, one in enumerate(servers)
        )
        monkeypatch.setenv("HEADRACE_CATALOG", catalog)
        s3 = stack.enter_context(gateways_on(catalog, tmp_path))().client()
        s3.put_object(**B, Key="first", Body=b"first")
        for url in others:
            partition("add", "data", url)

        def uses_all_servers():
            s3.put_object(**B, Key="new/directory/", Body=b"")
            s3.delete_object(**B, Key="new/directory/")
            ranges = command_json("volume", "partition", "list", "data")["ranges"]
            return {one["server"] for one in ranges if one["ids"]} == {0, 1, 2}

        wait_until(uses_all_servers)

        def work(number):
            key = f"{number % 5}/{number}/a"
            upload = B | {"Key": key}
            upload["UploadId"] = s3.create_multipart_upload(**upload)["UploadId"]
            tag = s3.upload_part(**upload, PartNumber=1, Body=key.encode() * 9999)["ETag"]
            parts = {"Parts": [{"PartNumber": 1, "ETag": tag}]}
            s3.complete_multipart_upload(**upload, MultipartUpload=parts)
            s3.copy_object(**B, Key=f"copies/{number}/b", CopySource=B | {"Key": key})
            s3.delete_object(**B, Key=key)
            assert read(s3, f"copies/{number}/b") == key.encode() * 9999
            return f"copies/{number}/b"

        with ThreadPoolExecutor(8) as threads:
            keys = list(threads.map(work, range(48)))
        assert keys_in(s3) == sorted([*keys, "first"])
        command("volume", "gc", "data", "--grace=0s")
        assert read(s3, keys[0]) == b"0/0/a" * 9999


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


def test_a_rename_that_a_failover_puts_in_doubt_stays_whole(servers, urls, tmp_path):
    """The standby of server 1 gets the rename's PREPARE, and not its COMMIT PREPARED."""
    catalog = partial(servers[0].postgres.sql, urls[0])
    local = {"synchronous_commit": "local"}
    with (
        server(run_postgres(tmp_path / "primary", settings=local)) as primary,
        primary.standby(tmp_path / "standby") as standby,
    ):
        url = primary.new_database()
        hosts = f"127.0.0.1:{primary.port},127.0.0.1:{standby.port}"
        partition("add", "v", url.replace(f"127.0.0.1:{primary.port}", hosts))
        partition("add", "v", urls[2])
        prepared = "SELECT count(*) FROM pg_prepared_xacts"
        with mounted("v", top := tmp_path / "mount", "--no-gc"), ThreadPoolExecutor(1) as threads:
            for name in "abc":
                (top / name).mkdir()
                (top / name / name).write_text(name)
            # Ids rise with their ranges, and so here with their servers.
            home, one, two = sorted(top.iterdir(), key=lambda folder: folder.stat().st_ino)
            token = catalog("SELECT token FROM volume_maps")
            catalog(HOLD_DECISIONS.format(table=f"{token}_decisions"))
            renaming = threads.submit((one / one.name).rename, home / one.name)
            wait_until(lambda: primary.sql(url, prepared) == "1" or renaming.done())
            primary.sql(url, "SET synchronous_commit = on; CREATE TABLE flushed ()")
            standby.stop()
            primary.sql(url, "ALTER SYSTEM RESET synchronous_standby_names")
            primary.sql(url, "SELECT pg_reload_conf()")
            catalog("INSERT INTO released VALUES (1)")
            renaming.result()
            # This one must not take the first one's decision away.
            (two / two.name).rename(home / two.name)
        primary.stop()
        standby.start()
        standby.promote()
        assert standby.sql(standby.url("postgres"), prepared) == "1"
        command("cp", "-r", "headrace://v", out := tmp_path / "out")
        found = {file: file.read_text() for file in out.rglob("*") if file.is_file()}
        assert found == {out / home.name / name: name for name in "abc"}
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
