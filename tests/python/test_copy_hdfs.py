"""`ls`, `cp`, `rm`, `prepare` and `index` on a real HDFS."""

import random
import subprocess

from media_run_support import recipe_of, steps_of
from media_support import index, pairs, write_tars
from support import (
    HEADRACE,
    command,
    command_json,
    files_of,
    jsonl,
    random_texts,
    tree_of,
    wait_until,
    write_tree,
)

pytest_plugins = ["hdfs_fixtures"]


def test_a_tree_goes_through_hdfs_and_s3_after_a_kill(hdfs, hdfs_path, bucket, tmp_path):
    tree = {".hidden": b"1", "sub/a b+%é": b"22", "z": random.Random(1).randbytes(24 << 20)}
    place = hdfs.root + hdfs_path
    arguments = "cp", "-r", write_tree(tmp_path / "src", tree), place, "-j", "1"
    hdfs.call("PUT", hdfs_path, "MKDIRS", permission=777)
    with subprocess.Popen([HEADRACE, *arguments, "--bandwidth", "8M"]) as process:
        wait_until(lambda: "sub" in (names := hdfs.names_in(hdfs_path)) and len(names) == 3)
        process.kill()
    summary = command_json(*arguments)
    assert (summary["copied"], summary["skipped"]) == (1, 2)
    assert hdfs.names_in(hdfs_path) == [".hidden", "sub", "z"]

    hdfs.call("PUT", f"{hdfs_path}/.hidden", "CREATE", b"2", overwrite="true")
    assert command_json(*arguments)["copied"] == 1
    command("cp", "-r", place, f"s3://{bucket}")
    command("cp", "-r", f"s3://{bucket}", tmp_path / "back")
    assert tree_of(tmp_path / "back") == tree
    assert command("ls", f"{place}/*").stdout.split() == ["sub/", "z"]
    assert command_json("rm", "-r", place)["removed"] == len(tree)
    assert hdfs_path[1:] not in hdfs.names_in("/")


def test_a_killed_prepare_goes_on_and_equals_a_local_run(hdfs, hdfs_path, tmp_path):
    (source := tmp_path / "a.jsonl").write_bytes(jsonl(random_texts(200, 500, seed=1)))
    arguments = "prepare", source, "--tokenizer", "bytes", "--shard-size", "32k", "--output"
    hdfs.call("PUT", hdfs_path, "MKDIRS", permission=777)

    def is_writing():
        names = hdfs.names_in(hdfs_path)
        return "shard-00000.done" in names and names[0].startswith(".")

    with subprocess.Popen([HEADRACE, *arguments, hdfs.root + hdfs_path]) as process:
        wait_until(is_writing)
        process.kill()
    assert "Resuming" in command(*arguments, hdfs.root + hdfs_path).stderr
    command(*arguments, tmp_path / "local")
    assert files_of(tmp_path / "local") == {
        name: hdfs.call("GET", f"{hdfs_path}/{name}", "OPEN") for name in hdfs.names_in(hdfs_path)
    }


def test_media_is_indexed_and_loaded_in_place(hdfs, hdfs_path, tmp_path):
    place = hdfs.root + hdfs_path
    hdfs.call("PUT", hdfs_path, "MKDIRS", permission=777)
    command("cp", "-r", write_tars(tmp_path / "tars", pairs(12), each=6), f"{place}/tars")
    remote, _ = index(f"{place}/tars/*.tar", f"{place}/index")
    local, _ = index(tmp_path / "tars", tmp_path / "index")
    assert steps_of(recipe_of(remote), 3) == steps_of(recipe_of(local), 3)
