"""Folders, buckets and HDFS trees that appear in a volume."""

import errno
import os
import shutil

import pytest
from cluster_support import noise
from support import command, command_json, tree_of, write_tree
from volume_fixtures import mounted, new_volume, refused

pytest_plugins = ["volume_fixtures", "hdfs_fixtures"]

TREE = {
    "empty": b"",
    "a/small": b"bytes",
    "a/b/large": noise(300_000, 1),
    "a/b/é ?x=1#%20+": b"odd",
    "gone/deep/file": b"soon",
}


@pytest.fixture
def name(volume_catalog, tmp_path):
    return new_volume(tmp_path / "pool", "--trash", "0")


@pytest.fixture(params=["folder", "bucket", "hdfs"])
def place(request, tmp_path):
    if request.param == "folder":
        return str(tmp_path / "source")
    if request.param == "bucket":
        return f"s3://{request.getfixturevalue('bucket')}/source"
    return request.getfixturevalue("hdfs").root + request.getfixturevalue("hdfs_path")


def put(tree, place, scratch):
    command("cp", "-r", write_tree(scratch, tree), place)
    shutil.rmtree(scratch)


def counts(*arguments):
    done = command_json("volume", "attach", *arguments)
    return {key: done[key] for key in ("added", "changed", "removed", "kept") if done[key]}


def test_it_appears_follows_its_source_and_never_changes_it(name, place, tmp_path):
    put(TREE, place, tmp_path / "scratch")
    assert counts(f"{name}/data/raw", place) == {"added": len(TREE)}
    assert command_json("volume", "info", name)["pool_bytes"] == 0
    raw = tmp_path / "mnt/data/raw"
    with mounted(name, tmp_path / "mnt", "--metadata-ttl", "0"):
        assert tree_of(raw) == TREE
        command("volume", "scrub", name)
        assert counts(f"{name}/data/raw", place) == {}

        news = {"a/small": b"other bytes", "a/new": b"new"}
        put(news, place, tmp_path / "scratch")
        command("rm", "-r", f"{place}/gone")
        with (raw / "gone/deep/file").open("rb") as file:
            # The kernel still has the version that was attached.
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            assert refused(file.read) == errno.EIO
        problems = command_json("volume", "check", name, status=1)["problems"]
        assert {(one["kind"], one["path"]) for one in problems} == {
            ("changed", "data/raw/a/small"),
            ("missing", "data/raw/gone/deep/file"),
        }
        assert counts(name, "--refresh") == {"added": 1, "changed": 1, "removed": 1}
        expected = {key: data for key, data in (TREE | news).items() if key != "gone/deep/file"}
        assert tree_of(raw) == expected
        assert not (raw / "gone").exists()

        with (raw / "a/b/large").open("r+b") as file:
            file.write(b"mine")
        assert (raw / "a/b/large").read_bytes() == b"mine" + TREE["a/b/large"][4:]
        (raw / "a/new").unlink()
    command("volume", "scrub", name)
    command("volume", "gc", name, "--grace", "0", "--compact")
    command("volume", "remove", name, "--force")
    command("cp", "-r", place, tmp_path / "back")
    assert tree_of(tmp_path / "back") == expected


def test_a_refresh_leaves_what_users_have_done(name, tmp_path):
    names = ["changed", "renamed", "deleted", "replaced", "moved/file", "shared/file"]
    source = write_tree(tmp_path / "source", dict.fromkeys(names, b"old"))
    command("volume", "attach", f"{name}/raw", source)
    raw = tmp_path / "mnt/raw"
    with mounted(name, raw.parent, "--metadata-ttl", "0"):
        (raw / "changed").write_bytes(b"mine")
        (raw / "renamed").rename(raw / "elsewhere")
        (raw / "deleted").unlink()
        write_tree(raw, {"made": b"mine", "temporary": b"mine", "shared/own": b"mine"})
        (raw / "temporary").rename(raw / "replaced")
        (raw / "moved").rename(raw / "away")

        def listing():
            files = (path for path in raw.rglob("*") if path.is_file())
            return {str(path.relative_to(raw)): path.stat().st_size for path in files}

        before = listing()
        assert counts(f"{name}/raw", "--refresh") == {"kept": 1}
        write_tree(source, dict.fromkeys([*names[:-1], "made", "moved/new"], b"much newer"))
        assert counts(f"{name}/raw", "--refresh") == {"kept": 7}
        assert listing() == before
        shutil.rmtree(source)
        assert "no such folder" in command("volume", "attach", name, "--refresh", status=1).stderr
        source.mkdir()
        assert counts(f"{name}/raw", "--refresh") == {"removed": 1}
        del before["shared/file"]
        assert listing() == before
        write_tree(source, {"deleted": b"again"})
        assert counts(f"{name}/raw", "--refresh") == {"added": 1}


def test_a_folder_keeps_its_modes_and_its_oddities_are_reported(name, tmp_path):
    source = write_tree(tmp_path / "source", {"d/private": b"secret"})
    (source / "d/private").chmod(0o600)
    os.utime(source / "d/private", (0, 86400))
    os.mkfifo(source / "pipe")
    for link, target in {"dangling": "nowhere", "d/up": "..", "alias": "d/private"}.items():
        (source / link).symlink_to(target)
    done = command_json("volume", "attach", name, source)
    assert done["added"] == 2
    assert {one["key"] for one in done["left_out"]} == {
        str(source / key) for key in ("pipe", "dangling", "d/up")
    }
    file = command_json("volume", "info", f"{name}/alias")
    assert (file["mode"], file["size"], file["modified"]) == ("0600", 6, "1970-01-02T00:00:00Z")
    assert "pipe: is left out" in command("volume", "attach", name, source).stderr
    assert "is attached at" in command("volume", "attach", name, source / "d", status=1).stderr
    assert "PLACE" in command("volume", "attach", name, status=2).stderr
    assert command_json("volume", "info", name)["attachments"][0]["place"] == str(source)


def test_the_pool_is_left_out_and_a_lost_source_can_be_detached(tmp_path):
    write_tree(tmp_path, {"a/f": b"a", "b/f": b"b"})
    name = new_volume(tmp_path / "b/pool")
    command("volume", "attach", f"{name}/a", tmp_path / "a")
    done = command_json("volume", "attach", f"{name}/b", tmp_path / "b")
    assert (done["added"], len(done["left_out"])) == (1, 1)
    (tmp_path / "a").rename(tmp_path / "moved")
    (tmp_path / "b/g").write_text("g")
    assert "no such folder" in command("volume", "attach", name, "--refresh", status=1).stderr
    command("ls", f"headrace://{name}/b/g")
    for status in 0, 1:
        command("volume", "attach", f"{name}/a", "--detach", status=status)
    command("rm", f"headrace://{name}/a/f")
    assert command_json("volume", "attach", f"{name}/a", tmp_path / "moved")["added"] == 1
    command("volume", "attach", name, "--refresh")
