"""Dumps, which also move a volume between databases."""

import os
import shutil
import subprocess
import time

import pytest
from cluster_support import noise
from support import HEADRACE, ROOT, command, command_json, tree_of, write_tree
from volume_fixtures import mounted, new_volume

pytest_plugins = ["volume_fixtures"]

TREE = {f"d{n % 3}/f{n}": noise(n * 1000, n) for n in range(0, 200, 7)}


def described(folder):
    def of(path):
        status = path.lstat()
        content = path.readlink() if path.is_symlink() else path.is_file() and path.read_bytes()
        names = os.listxattr(path, follow_symlinks=False)
        return (
            (status.st_ino, status.st_mode, status.st_uid, status.st_nlink, status.st_mtime_ns),
            content,
            {name: os.getxattr(path, name) for name in names},
        )

    return {str(path.relative_to(folder)): of(path) for path in folder.rglob("*")}


def test_a_volume_moves_to_postgres_and_back(volume_postgres, bucket, tmp_path, monkeypatch):
    folder = tmp_path / "mnt"
    name = new_volume(tmp_path / "pool", "--trash", "2h")
    command("volume", "attach", f"{name}/raw", write_tree(tmp_path / "source", {"f": b"foreign"}))
    command("volume", "quota", f"{name}/raw", "--bytes", "1GiB")
    with mounted(name, folder):
        write_tree(folder, TREE | {os.fsdecode(b"\xff"): b"not UTF-8"})
        (folder / "link").symlink_to("d1")
        os.link(folder / "d1/f7", folder / "again")
        os.setxattr(folder / "d1", "user.note", b"\0\xff")
        os.utime(folder / "again", ns=(0, -1_500_000_000))
        (folder / "d2/f14").unlink()
    for number, (catalog, dump) in enumerate(
        [
            (volume_postgres.new_database(), f"s3://{bucket}/volume.dump"),
            (str(tmp_path / "back.db"), tmp_path / "volume.dump"),
        ]
    ):
        with mounted(name, folder):
            (folder / f"written{number}").write_bytes(noise(100_000, number))
            before = described(folder)
        info = command_json("volume", "info", name)
        command("volume", "dump", name, dump)
        assert command_json("volume", "load", name, dump, "--catalog", catalog)["warnings"] == []
        assert "another catalog" in command("volume", "gc", name, status=1).stderr
        assert "another catalog" in command("mount", name, folder, status=1).stderr
        monkeypatch.setenv("HEADRACE_CATALOG", catalog)
        assert command_json("volume", "info", name) == info
        with mounted(name, folder):
            assert described(folder) == before
        command("volume", "scrub", name)
    assert (tmp_path / "volume.dump").stat().st_mode & 0o077 == 0
    assert command_json("volume", "restore", f"{name}/d2/f14")["bytes"] == 14_000


def test_a_dump_outlasts_a_reader_that_stalls(volume_postgres, tmp_path, monkeypatch):
    monkeypatch.setenv("HEADRACE_CATALOG", volume_postgres.new_database())
    name = new_volume(tmp_path / "pool")
    tree = {str(n): noise(60_000, n) for n in range(150)}
    command("cp", "-r", write_tree(tmp_path / "tree", tree), f"headrace://{name}/in")
    other = ["--catalog", tmp_path / "other.db"]
    with subprocess.Popen([HEADRACE, "volume", "dump", name], stdout=subprocess.PIPE) as dumping:
        time.sleep(12)
        command("volume", "load", "copy", "-", *other, stdin=dumping.stdout)
    assert dumping.returncode == 0
    command("cp", "-r", "headrace://copy/in", tmp_path / "back", *other)
    assert tree_of(tmp_path / "back") == tree


def test_a_bad_dump_leaves_nothing_behind(volume_catalog, tmp_path):
    first = ["--catalog", tmp_path / "first.db"]
    name = new_volume(tmp_path / "pool", *first)
    command("cp", "-r", write_tree(tmp_path / "tree", TREE), f"headrace://{name}/in", *first)
    dump = tmp_path / "volume.dump"
    command("volume", "dump", name, dump, *first)
    whole = dump.read_bytes()
    for bad, words in [
        (b"", "is not the dump"),
        (whole[:-20], "is cut short"),
        (whole[:5000] + b"rot" + whole[5003:], "fails its checksum"),
    ]:
        dump.write_bytes(bad)
        assert words in command("volume", "load", name, dump, status=1).stderr
        assert command_json("volume", "list")["volumes"] == []
    command("volume", "gc", name, *first)
    dump.write_bytes(whole)
    assert "already" in command("volume", "load", name, dump, *first, status=1).stderr
    (tmp_path / "pool").rename(tmp_path / "moved")
    assert "pool is not there" in command("volume", "load", name, dump, status=1).stderr
    command("volume", "load", name, dump, "--pool", f"hot={tmp_path / 'moved'}")
    command("volume", "scrub", name)


def test_an_old_copy_of_the_database_deletes_nothing(tmp_path):
    original, backup = ("--catalog", tmp_path / "catalog.db"), ("--catalog", tmp_path / "backup.db")
    large, small = tmp_path / "large", tmp_path / "small"
    large.write_bytes(bytes(1 << 20))
    small.write_text("small")
    command("volume", "create", "v", *original)
    command("cp", large, "headrace://v/old", *original)
    backup[1].write_bytes(original[1].read_bytes())
    command("cp", large, "headrace://v/new", *original)
    for arguments in (
        ["volume", "gc", "v", "--grace=0"],
        ["volume", "remove", "v", "--force"],
        ["mount", "v", tmp_path / "mount"],
        ["cp", small, "headrace://v/small"],
    ):
        assert "old copy" in command(*arguments, *backup, status=1).stderr
    command("cp", "headrace://v/old", tmp_path / "read", *backup)
    assert command("volume", "scrub", "v", "--quiet", *original).stderr == ""

    command("volume", "set", "v", "--take-pool", *backup)
    command("cp", large, "headrace://v/later", *backup)
    command("volume", "scrub", "v", *backup)
    assert "owns its pool" in command("cp", small, "headrace://v/s", *original, status=1).stderr


def test_the_dump_of_a_mounted_volume_says_so(volume_catalog, tmp_path):
    name = new_volume(tmp_path / "pool")
    dump, other = tmp_path / "volume.dump", ["--catalog", tmp_path / "other.db"]
    with mounted(name, tmp_path / "mnt"):
        assert "in use" in command("volume", "dump", name, dump).stderr
        time.sleep(0.05)
        (tmp_path / "mnt/later").write_bytes(noise(100_000))
    assert "was in use" in command("volume", "load", name, dump, *other, status=1).stderr
    assert "after the dump" in command("volume", "load", name, dump, "--force", *other).stderr


GOLDEN_FILES = {
    "d/tiny": b"in its row",
    "again": b"in its row",
    "d/packed": bytes(range(256)) * 20,
    "d/beside": bytes(range(250)) * 20,
    "sparse": bytes(100_000) + b"end",
}


@pytest.mark.parametrize("source", ["catalog", "dump"])
def test_a_volume_of_version_1(source, tmp_path, monkeypatch):
    # Its pool is the relative path "pool".
    monkeypatch.chdir(shutil.copytree(ROOT / "tests/golden/v1/volume", tmp_path / "volume"))
    if source == "dump":
        command("volume", "load", "golden", "golden.dump")
    else:
        monkeypatch.setenv("HEADRACE_CATALOG", "catalog.db")
    assert command_json("volume", "scrub", "golden")["read_bytes"] == 10_120
    assert command_json("volume", "quota", "golden/d")["quotas"][0]["most_bytes"] == 1 << 20
    assert command_json("volume", "info", "golden")["attachments"][0]["path"] == "raw"
    command("volume", "restore", "golden/removed")
    with mounted("golden", tmp_path / "mnt"):
        assert tree_of(tmp_path / "mnt") == GOLDEN_FILES | {"removed": b"gone", "raw/empty": b""}
        assert (tmp_path / "mnt/link").readlink().name == "d"
        assert os.getxattr(tmp_path / "mnt/again", "user.note") == b"kept"
