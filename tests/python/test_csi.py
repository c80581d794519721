"""The CSI driver: Kubernetes' own suite, and what that does not look at."""

import errno
import json
import os
import sqlite3
import stat
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
from csi_support import access, kill_mount, mounts_below, process_of, refusal, run_driver
from support import HEADRACE, command, command_json, program, wait_until
from volume_fixtures import refused

from headrace.csi import _messages as m
from tests.servers.postgres import PASSWORD

pytest_plugins = ["cluster_fixtures"]

MIB = 2**20


@pytest.fixture
def catalog(tmp_path, monkeypatch):
    monkeypatch.setenv("HEADRACE_CATALOG", str(tmp_path / "catalog.db"))
    monkeypatch.setenv("HEADRACE_CACHE_SIZE", "0")
    return tmp_path / "catalog.db"


@pytest.fixture
def driver(catalog, tmp_path):
    with run_driver(tmp_path) as started:
        yield started


def volumes():
    return [one["name"] for one in command_json("volume", "list")["volumes"]]


def wrapper(folder, lines):
    """A `headrace` that first runs these."""
    script = folder / "wrapper"
    script.write_text(f'#!/bin/sh\n{lines}\nexec "{HEADRACE}" "$@"\n')
    script.chmod(0o755)
    return script


def test_csi_sanity(driver, tmp_path):
    done = subprocess.run(
        [
            program("csi-sanity"),
            f"--csi.endpoint=unix://{driver.socket}",
            f"--csi.mountdir={tmp_path}/target",
            f"--csi.stagingdir={tmp_path}/staging",
            f"--ginkgo.json-report={tmp_path}/report.json",
            "--ginkgo.no-color",
        ],
        capture_output=True,
        text=True,
        timeout=900,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    specs = json.loads((tmp_path / "report.json").read_text())[0]["SpecReports"]
    # It skips whatever a driver does not claim.
    passed = {
        " ".join(spec["ContainerHierarchyTexts"]) for spec in specs if spec["State"] == "passed"
    }
    for call in "CreateVolume", "ListVolumes", "ExpandVolume", "NodePublish", "GetVolumeStats":
        assert any(call in group for group in passed), call
    assert volumes() == mounts_below(tmp_path) == []


def test_data_outlasts_its_mounts_and_read_only_is_so(driver):
    volume = driver.create("pvc-1")
    first = driver.publish(volume, "a folder")
    assert stat.S_IMODE(first.stat().st_mode) == 0o777
    (first / "file").write_bytes(data := os.urandom(MIB))
    first.chmod(0o755)
    assert refusal(driver.publish, volume, first, is_read_only=True)[0] == "ALREADY_EXISTS"
    assert refusal(driver.delete, volume)[0] == "FAILED_PRECONDITION"
    driver.unpublish(volume, first)
    assert not first.exists()

    for how, is_read_only in (
        (access(), True),
        (access(m.ALL_READ), False),
        (access(1, "ro"), False),
    ):
        reader = driver.publish(volume, "reader", how, is_read_only)
        assert (reader / "file").read_bytes() == data
        assert refused((reader / "other").touch) == errno.EROFS
        driver.unpublish(volume, reader)

    again = driver.publish(volume, "again", access(m.ALL_WRITE, "noatime", "metadata-ttl=2s"))
    assert stat.S_IMODE(again.stat().st_mode) == 0o755
    assert b"--metadata-ttl=2s" in Path(f"/proc/{process_of(again)}/cmdline").read_bytes()
    driver.unpublish(volume, again)
    driver.delete(volume)
    assert volumes() == []
    assert not [file for file in (driver.folder / "catalog.db.pool").rglob("*") if file.is_file()]


def test_capacity_is_a_quota_that_grows_under_a_mount(driver):
    volume = driver.create("pvc-1", 2 * MIB, {"inodes": 100, "trash": 0})
    mount = driver.publish(volume, "mount")
    (mount / "fits").write_bytes(bytes(MIB))
    assert refused(lambda: (mount / "large").write_bytes(bytes(3 * MIB))) == errno.EDQUOT
    (mount / "large").unlink()
    expected = m.Usage(MIB, 2 * MIB, MIB, m.BYTES), m.Usage(98, 100, 2, m.INODES)
    wait_until(lambda: driver.usages(volume, mount) == expected)

    assert driver.expand(volume, 8 * MIB) == driver.expand(volume, 4 * MIB) == 8 * MIB
    wait_until(lambda: driver.usages(volume, mount)[0].total == 8 * MIB)
    wait_until(lambda: not refused(lambda: (mount / "large").write_bytes(bytes(3 * MIB))))
    assert driver.create("pvc-1", 2 * MIB) == volume
    assert command_json("volume", "quota", volume)["quotas"][0]["most_bytes"] == 8 * MIB


def test_mounts_outlive_the_driver_and_dead_ones_are_replaced(driver):
    volume = driver.create("pvc-1")
    mount, other = driver.publish(volume, "mount"), driver.publish(volume, "other")
    (mount / "file").write_text("kept")
    before = process_of(mount)
    driver.start()
    assert process_of(driver.publish(volume, "mount")) == before

    held = [os.open(folder, os.O_RDONLY) for folder in (mount, other)]
    try:
        assert "in use" in refusal(driver.unpublish, volume, other)[1]
        kill_mount(mount)
        kill_mount(other)
        assert refusal(driver.usages, volume, mount)[0] == "INTERNAL"
        assert (driver.publish(volume, "mount") / "file").read_text() == "kept"
        driver.unpublish(volume, other)
    finally:
        for descriptor in held:
            os.close(descriptor)
    assert mounts_below(driver.folder) == [mount]

    driver.process.terminate()
    assert driver.process.wait(60) == 0
    assert (mount / "file").read_text() == "kept"


def test_nothing_is_written_to_the_host_while_a_dead_mount_cannot_be_replaced(driver, catalog):
    volume = driver.create("pvc-1")
    mount = driver.publish(volume, "mount")
    (mount / "file").write_text("kept")
    kill_mount(mount)
    pool = catalog.with_suffix(".db.pool")
    pool.rename(away := pool.with_name("away"))
    for _ in range(2):
        assert refusal(driver.publish, volume, "mount")[0] == "UNAVAILABLE"
        assert refused(lambda: (mount / "stray").write_text("lost")) == errno.EROFS
    away.rename(pool)
    assert (driver.publish(volume, "mount") / "file").read_text() == "kept"
    driver.unpublish(volume, mount)
    assert not mount.exists()


def test_what_it_did_not_make_is_mounted_and_never_changed(driver, tmp_path):
    made = driver.create("pvc-1")
    lookalike = made[:-8] + "0" * 8
    (tmp_path / "file").write_text("precious")
    for name in "corpus", lookalike:
        command("volume", "create", name)
        command("cp", tmp_path / "file", f"headrace://{name}/web/file")
    for volume in "corpus", "corpus/web", lookalike, f"{made}/web":
        assert refusal(driver.delete, volume)[0] == "FAILED_PRECONDITION"
        assert refusal(driver.expand, volume, MIB)[0] == "FAILED_PRECONDITION"
    driver.delete("headrace://corpus")
    assert sorted(volumes()) == sorted(["corpus", lookalike, made])
    listed = driver.call("Controller/ListVolumes", m.ListPage(), m.Page)
    assert [one.volume.id for one in listed.volumes] == [made]

    mount = driver.publish("corpus/web", "mount")
    assert refusal(driver.unpublish, made, mount)[0] == "FAILED_PRECONDITION"
    assert refusal(driver.publish, made, mount)[0] == "ALREADY_EXISTS"
    assert (mount / "file").read_text() == "precious"
    (tmp_path / "full").mkdir()
    (tmp_path / "full/file").touch()
    assert refusal(driver.unpublish, made, tmp_path / "full")[0] == "INTERNAL"
    assert (tmp_path / "full/file").exists()


def test_pages_and_half_made_volumes(driver, catalog):
    names = sorted(driver.create(name) for name in ("a", "A", "a/" + "é" * 60))
    first = driver.call("Controller/ListVolumes", m.ListPage(2), m.Page)
    rest = driver.call("Controller/ListVolumes", m.ListPage(2, first.next_token), m.Page)
    assert [one.volume.id for one in first.volumes + rest.volumes] == names
    assert rest.next_token == ""

    # As a killed `volume create` leaves them.
    with closing(sqlite3.connect(catalog, isolation_level=None)) as database:
        database.execute("UPDATE volumes SET is_ready = 0")
    assert refusal(driver.publish, names[0], "mount")[0] == "NOT_FOUND"
    volume = driver.create("a", MIB)
    assert command_json("volume", "quota", volume)["quotas"][0]["most_bytes"] == MIB
    for name in names:
        driver.delete(name)
    assert volumes() == []


def test_bad_requests_change_nothing(driver, tmp_path):
    assert stat.S_IMODE(driver.socket.stat().st_mode) == 0o600
    for parameters in (
        {"catalog": tmp_path / "other.db"},
        {"trash": ""},
        {"trash": f"1d --catalog {tmp_path}/other.db"},
        {"trash": "1d\0"},
        {"inodes": "-1"},
        {"pools": "--help"},
    ):
        assert refusal(driver.create, "pvc-1", 0, parameters)[0] == "INVALID_ARGUMENT", parameters
    for request in (
        m.Create("pvc-1", accesses=(m.Access(mode=m.Kind(m.ALL_WRITE)),)),
        m.Create("pvc-1", accesses=(m.Access(m.FileSystem("ext4"), m.Kind(m.ALL_WRITE)),)),
        m.Create("pvc-1", accesses=(access(),), source=m.Empty()),
        m.Create("pvc-1", m.Capacity(-1), (access(),)),
    ):
        assert refusal(driver.call, "Controller/CreateVolume", request)[0] == "INVALID_ARGUMENT"
    assert refusal(driver.create, "pvc-1", secrets={"LD_PRELOAD": "x"})[0] == "INVALID_ARGUMENT"
    assert volumes() == []

    volume = driver.create(f"--help; touch {tmp_path}/other.db")
    for option in "log=/dev/null", "--foreground", "lease", "lease=--help":
        assert refusal(driver.publish, volume, "m", access(5, option))[0] == "INVALID_ARGUMENT"
    assert refusal(driver.publish, "--help", "m")[0] == "NOT_FOUND"
    (tmp_path / "link").symlink_to(tmp_path / "elsewhere")
    assert refusal(driver.publish, volume, "link")[0] == "INVALID_ARGUMENT"
    assert mounts_below(tmp_path) == []
    assert not (tmp_path / "other.db").exists()


def test_a_call_that_is_sent_again_while_it_runs(catalog, tmp_path):
    began, go_on = tmp_path / "began", tmp_path / "go-on"
    lines = (
        f'[ "$2" != create ] || {{ : > "{began}"; until [ -e "{go_on}" ]; do sleep 0.05; done; }}'
    )
    with run_driver(tmp_path, wrapper(tmp_path, lines)) as driver, ThreadPoolExecutor() as threads:
        first = threads.submit(driver.create, "pvc-1")
        try:
            wait_until(began.exists)
            assert refusal(driver.create, "pvc-1")[0] == "ABORTED"
        finally:
            go_on.touch()
        assert [first.result()] == [driver.create("pvc-1")] == volumes()


def test_secrets_reach_the_stores_and_nothing_else(shared_postgres, bucket, tmp_path, monkeypatch):
    catalog = shared_postgres.new_database()
    monkeypatch.setenv("HEADRACE_CATALOG", catalog.replace(f":{PASSWORD}@", "@"))
    secrets = {"PGPASSWORD": PASSWORD}
    for name in "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY":
        secrets[name] = os.environ[name]
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_SESSION_TOKEN", "of-another-key")
    pools = {"pools": f"hot=s3://{bucket}/volumes"}
    with run_driver(tmp_path, wrapper(tmp_path, f'echo "$@" >> "{tmp_path}/lines"')) as driver:
        wrong = secrets | {"AWS_SECRET_ACCESS_KEY": "never-print-a-wrong-one"}
        status, said = refusal(driver.create, "pvc-1", 0, pools, wrong)
        assert status == "INTERNAL"
        volume = driver.create("pvc-1", 0, pools, secrets)
        mount = driver.publish(volume, "mount", secrets=secrets)
        (mount / "file").write_bytes(data := os.urandom(MIB))
        driver.unpublish(volume, mount)
        mount = driver.publish(volume, "mount", secrets=secrets)
        assert (mount / "file").read_bytes() == data
        driver.unpublish(volume, mount)
        assert refusal(driver.delete, volume)[0] == "INTERNAL"  # No call inherits another's.
        driver.delete(volume, secrets)
    lines = (tmp_path / "lines").read_text()
    assert "volume remove" in lines
    for secret in PASSWORD, secrets["AWS_SECRET_ACCESS_KEY"], wrong["AWS_SECRET_ACCESS_KEY"]:
        assert secret not in lines + said + driver.log.read_text()
