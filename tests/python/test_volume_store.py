"""`headrace://` places, with no mount and no node."""

import os
import pickle
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from cluster_support import fetch
from media_support import pairs, write_tars
from support import (
    BUILD,
    command,
    command_json,
    conformance,
    jsonl,
    python,
    random_texts,
    take,
    texts_of,
    tree_of,
    write_tree,
)
from volume_fixtures import mounted, new_volume
from volume_store_support import TREE, check_checkpoints, copied, names_in

import headrace
from headrace.torch import Checkpointer

pytest_plugins = ["volume_fixtures"]

on_sqlite = pytest.mark.parametrize("volume_catalog", ["sqlite"], indirect=True)


@pytest.fixture
def root(volume_catalog, tmp_path):
    return f"headrace://{new_volume(tmp_path / 'pool')}"


def test_it_conforms(root):
    conformance(f"{root}/suite")


def test_its_own_promises_hold_on_postgres(volume_postgres):
    done = subprocess.run(
        [BUILD / "tests/headrace_tests", "--gtest_filter=VolumeStoreTest.*"],
        env=os.environ | {"HEADRACE_TEST_DATABASE": volume_postgres.new_database()},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0 and "[       OK ]" in done.stdout, done.stdout


def test_reading_makes_no_catalog():
    assert "there is no volume 'v'" in command("ls", "headrace://v", status=1).stderr
    with pytest.raises(headrace.NotFoundError, match="HEADRACE_CATALOG"):
        headrace.Dataset("headrace://v/web")
    assert not Path(os.environ["XDG_DATA_HOME"]).exists()
    assert "names no volume" in command("ls", "headrace:///x", status=2).stderr
    assert "leads out" in command("ls", "headrace://v/../w", status=2).stderr


def test_files_are_copied_listed_and_removed(root, tmp_path):
    (write_tree(tmp_path / "in", TREE) / "bare").mkdir()
    command("cp", "-r", tmp_path / "in", f"{root}/one")
    assert command_json("cp", "-r", tmp_path / "in", f"{root}/one")["skipped"] == len(TREE)
    assert names_in(f"{root}/one") == ["a", "bare", "empty", "large"]
    objects = sorted(tmp_path.glob("pool/**/*"))
    command("cp", "-r", f"{root}/one", f"{root}/two")
    assert sorted(tmp_path.glob("pool/**/*")) == objects
    command("rm", "-r", f"{root}/one")
    assert names_in(root) == ["two"]
    assert fetch(f"{root}/two") == TREE
    assert "is the root" in command("rm", "-r", root, status=2).stderr


@on_sqlite
def test_a_mount_has_the_same_files_and_rm_follows_none_of_its_links(root, tmp_path):
    command("cp", "-r", write_tree(tmp_path / "in", TREE), f"{root}/kept")
    folder = tmp_path / "mount"
    with mounted(root, folder):
        assert tree_of(folder / "kept") == TREE
        write_tree(folder / "links", {"own": b"own"})
        for name in "links/in", "by-name", "by-pattern":
            (folder / name).symlink_to("../kept/a" if "/" in name else "kept/a")
        (folder / "odd").mkdir()
        (folder / "odd/up").symlink_to("..")
        (folder / "odd/host").symlink_to(tmp_path / "in/empty")
        os.mkfifo(folder / "odd/pipe")
    linked = {f"in/{name[2:]}": data for name, data in TREE.items() if name.startswith("a/")}
    assert fetch(f"{root}/links") == {"own": b"own", **linked}
    problems = command("cp", "-r", f"{root}/odd", tmp_path / "odd", status=1).stderr
    for words in "up: leads back", "host: is a link that cannot", "pipe: is not a regular":
        assert words in problems
    assert "itself" in command("cp", "-r", f"{root}/kept", f"{root}/by-name/x", status=2).stderr
    assert "nothing matches" in command("rm", f"{root}/by-*/small", status=1).stderr
    command("rm", "-r", *(f"{root}/{name}" for name in ("links", "by-name", "by-p*", "odd")))
    assert names_in(root) == ["kept"]
    assert fetch(f"{root}/kept") == TREE


def test_data_is_prepared_indexed_and_loaded(root, recipe, tmp_path):
    texts = random_texts(300, 100, seed=1)
    command("cp", tmp_path / "web.jsonl", f"{root}/raw/")
    options = "--tokenizer", "bytes", "--shard-size", "8k"
    command("prepare", f"{root}/raw", *options, "--output", f"{root}/made")
    assert texts_of(headrace.Dataset(f"{root}/made")) == texts
    command("index", f"{root}/made/shard-*.bin", "--output", f"{root}/indexed")
    assert texts_of(headrace.Dataset(f"{root}/indexed")) == texts
    write_tars(tmp_path / "tars", pairs(5))
    command("cp", "-r", tmp_path / "tars", f"{root}/tars")
    command("index", f"{root}/tars/*.tar", "--output", f"{root}/pairs")
    assert len(headrace.MediaDataset(f"{root}/pairs")) == 5
    for name in "made", "indexed", "pairs":
        command("verify", f"{root}/{name}")
    assert take(headrace.Loader(copied(recipe, root)), 20) == take(headrace.Loader(recipe), 20)


def test_checkpoints_are_saved_restored_and_merged(root, tmp_path):
    check_checkpoints(f"{root}/run", tmp_path / "merged")


@on_sqlite
def test_a_remote_pool_is_read_through_the_host_cache(volume_catalog, bucket, minio, tmp_path):
    root = f"headrace://{new_volume(f's3://{bucket}/pool')}"
    texts = random_texts(300, 1000, seed=3)
    (tmp_path / "in.jsonl").write_bytes(jsonl(texts))
    made = headrace.prepare(tmp_path / "in.jsonl", tokenizer="bytes", output=f"{root}/web")
    assert texts_of(made) == texts
    for entry in minio.client().list_objects_v2(Bucket=bucket)["Contents"]:
        minio.client().delete_object(Bucket=bucket, Key=entry["Key"])
    assert texts_of(headrace.Dataset(made.place)) == texts
    with pytest.raises(headrace.CorruptError):
        texts_of(headrace.Dataset(made.place, cache_dir=tmp_path / "empty"))


@on_sqlite
def test_the_catalog_is_an_argument_too(root, recipe, tmp_path, monkeypatch):
    there = copied(recipe, root)
    monkeypatch.delenv("HEADRACE_CATALOG")
    monkeypatch.chdir(tmp_path)
    given = {"catalog": "catalog.db"}
    made = headrace.prepare("web.jsonl", tokenizer="bytes", output=f"{root}/made", **given)
    loader = headrace.Loader(there, **given)
    with Checkpointer(f"{root}/run", **given) as checkpoints:
        checkpoints.save(1, {"x": torch.ones(1)}).wait()
    assert names_in(root, "--catalog", "catalog.db") == ["code", "made", "run", "web"]
    monkeypatch.chdir("/")
    assert len(pickle.loads(pickle.dumps(made))) == 300
    assert take(pickle.loads(pickle.dumps(loader)), 2) == take(headrace.Loader(recipe), 2)


OUTLIVES_ITS_PARENT = """
import os, sys, headrace
root, text = sys.argv[1:]
held = headrace.prepare(text, tokenizer="bytes", output=root + "/first")
(ready, is_ready), (gone, is_gone) = os.pipe(), os.pipe()
if os.fork() == 0:
    os.close(is_gone)
    assert len(held[0]) > 0
    os.write(is_ready, b"x")
    os.read(gone, 1)
    made = headrace.prepare(text, tokenizer="bytes", output=root + "/second")
    os._exit(0)
os.read(ready, 1)
del held
"""


def test_a_forked_child_goes_on_after_its_parent(root, recipe, tmp_path):
    python(OUTLIVES_ITS_PARENT, root, tmp_path / "web.jsonl")
    assert len(headrace.Dataset(f"{root}/second")) == 300


EXITS_WHILE_READING = """
import sys, threading, headrace
has_read = threading.Event()
def read():
    while True:
        headrace.Dataset(sys.argv[1])[0]
        has_read.set()
for _ in range(3):
    threading.Thread(target=read, daemon=True).start()
has_read.wait()
"""


def test_the_interpreter_exits_under_its_readers(root, recipe):
    python(EXITS_WHILE_READING, copied(recipe, root)["sources"]["web"]["path"])


STALLS = """
import sys, time, headrace
def stall(done, total):
    print(flush=True)
    time.sleep(600)
headrace.prepare(sys.argv[1], tokenizer="bytes", output=sys.argv[2], progress=stall)
"""


@on_sqlite
def test_a_killed_prepare_holds_its_folder_only_for_its_lease(root, recipe, tmp_path):
    again = "prepare", tmp_path / "web.jsonl", "--tokenizer", "bytes", "--output", f"{root}/out"
    stalled = [sys.executable, "-c", STALLS, tmp_path / "web.jsonl", f"{root}/out"]
    with subprocess.Popen(stalled, stdout=subprocess.PIPE) as first:
        try:
            assert first.stdout.readline()
            assert "another process is writing" in command(*again, status=1).stderr
        finally:
            first.kill()
    command(*again)
    assert len(headrace.Dataset(f"{root}/out")) == 300
