"""The WebHDFS store, on a real pair of name nodes."""

import time

import pytest
from hdfs_support import after, store_tests
from support import command, command_json, conformance, jsonl, random_texts, take

import headrace
from tests.servers.process import free_port

pytest_plugins = ["hdfs_fixtures"]


@pytest.fixture
def text(tmp_path):
    (tmp_path / "text.jsonl").write_bytes(jsonl(random_texts(400, 200, seed=1)))
    return tmp_path / "text.jsonl"


def prepare(text, place, status=0):
    options = "--tokenizer", "bytes", "--shard-size", "64k"
    return command("prepare", text, *options, "--output", place, status=status)


def loader(place):
    recipe = {"seed": 1, "seq_len": 64, "global_batch": 8, "block_tokens": 1024, "window_blocks": 2}
    return headrace.Loader(recipe | {"sources": {"text": {"path": str(place)}}})


def refusal(*arguments):
    start = time.monotonic()
    message = command(*arguments, status=1).stderr
    assert time.monotonic() - start < 15
    return message


def test_it_conforms(hdfs, hdfs_path):
    conformance(hdfs.root + hdfs_path)


def test_what_only_hdfs_can_do_to_a_file(hdfs, hdfs_path):
    store_tests("WebHdfsCluster.*", hdfs.root + hdfs_path)


def test_a_dataset_is_prepared_from_hdfs_into_hdfs(hdfs, hdfs_path, text, tmp_path):
    place = hdfs.root + hdfs_path
    prepare(text, tmp_path / "local")
    prepare(text, f"{place}/a b+%41 é/first")
    hdfs.call("PUT", f"{hdfs_path}/text.jsonl", "CREATE", text.read_bytes())
    prepare(f"{place}/*.jsonl", f"{place}/data")
    assert command_json("inspect", f"{place}/a b+%41 é/first")["documents"] == 400
    command("verify", f"{place}/data")
    assert hdfs.names_in(f"{hdfs_path}/data") == sorted(
        path.name for path in (tmp_path / "local").iterdir()
    )
    stored = hdfs.call("GET", f"{hdfs_path}/data/shard-00000.bin", "OPEN")
    assert stored == (tmp_path / "local/shard-00000.bin").read_bytes()
    assert take(loader(f"{place}/data"), 4) == take(loader(tmp_path / "local"), 4)


def test_a_tree_is_copied_listed_and_removed(hdfs, hdfs_path, tmp_path):
    files = {"a": b"", "b c/d%2F+;&": b"text", "b c/é/f": bytes(range(256)) * 100}
    for name, content in files.items():
        (tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "in" / name).write_bytes(content)
    place = hdfs.root + hdfs_path
    command("cp", "-r", tmp_path / "in", place)
    assert "b c" in command("ls", place).stdout
    command("cp", "-r", place, tmp_path / "out")
    assert {name: (tmp_path / "out" / name).read_bytes() for name in files} == files
    command("rm", "-r", place)
    assert hdfs_path[1:] not in hdfs.names_in("/")


def test_a_quota_stops_a_large_file_part_way(hdfs, hdfs_path, tmp_path):
    (tmp_path / "large").write_bytes(bytes(40 << 20))
    hdfs.call("PUT", hdfs_path, "MKDIRS", permission=777)
    for quota in {"storagespacequota": 40 << 20}, {"namespacequota": 1}:
        hdfs.call("PUT", hdfs_path, "SETQUOTA", **quota)
        assert "quota exceeded" in refusal("cp", tmp_path / "large", f"{hdfs.root}{hdfs_path}/x")
        assert hdfs.names_in(hdfs_path) == []


def test_a_snapshot_is_read_as_it_was(hdfs, hdfs_path, text):
    prepare(text, hdfs.root + hdfs_path)
    hdfs.call("PUT", hdfs_path, "ALLOWSNAPSHOT")
    hdfs.call("PUT", hdfs_path, "CREATESNAPSHOT", snapshotname="then")
    hdfs.call("POST", f"{hdfs_path}/shard-00000.bin", "TRUNCATE", newlength=0)
    command("verify", f"{hdfs.root}{hdfs_path}/.snapshot/then")
    command("verify", hdfs.root + hdfs_path, status=1)


def test_the_place_names_the_user_before_the_variable(hdfs, hdfs_path, text):
    prepare(text, f"{hdfs.root}{hdfs_path}?user=bob")
    status = hdfs.call("GET", f"{hdfs_path}/manifest.json", "GETFILESTATUS")["FileStatus"]
    assert status["owner"] == "bob"
    hdfs.call("PUT", f"{hdfs_path}/manifest.json", "SETPERMISSION", permission=600)
    assert "Permission denied: user=alice" in refusal("inspect", hdfs.root + hdfs_path)
    command("inspect", f"{hdfs.root}{hdfs_path}?user=bob")


def test_errors_are_prompt_and_say_which(hdfs, hdfs_path, text):
    standby = hdfs.http_ports[1 - hdfs.active]
    for place, words in [
        (f"webhdfs://127.0.0.1:{free_port()}/x", "cannot be reached: Connection refused"),
        (f"webhdfs://127.0.0.1:{hdfs.rpc_ports[0]}/x", "RPC port"),
        (f"webhdfs://127.0.0.1:{standby}/x", "no name node is active"),
        (f"{hdfs.root}/12:30", "cannot hold ':'"),
    ]:
        assert words in refusal("inspect", place)
    with pytest.raises(headrace.errors.NotFoundError, match=hdfs_path):
        headrace.Dataset(hdfs.root + hdfs_path)
    hdfs.call("PUT", hdfs_path, "MKDIRS", permission=755)
    arguments = "prepare", text, "--tokenizer", "bytes", "--output", hdfs.root + hdfs_path
    assert "Permission denied: user=alice, access=WRITE" in refusal(*arguments)
    hdfs.call("PUT", hdfs_path, "SETOWNER", owner="alice")
    hdfs.call("PUT", hdfs_path, "SETQUOTA", storagespacequota=1000)
    assert "quota exceeded" in refusal(*arguments)
    assert hdfs.names_in(hdfs_path) == []


def test_safe_mode_is_waited_out(hdfs, hdfs_path, text):
    hdfs.order("safe-mode", "SAFEMODE_ENTER")
    with after(1, lambda: hdfs.order("safe-mode", "SAFEMODE_LEAVE")):
        prepare(text, hdfs.root + hdfs_path)
    assert command_json("inspect", hdfs.root + hdfs_path)["documents"] == 400


def test_a_run_outlasts_the_death_of_the_active_name_node(hdfs, hdfs_path, text, tmp_path):
    prepare(text, tmp_path / "local")
    prepare(text, hdfs.root + hdfs_path)
    dataset = headrace.Dataset(hdfs.root + hdfs_path)
    remote = loader(hdfs.root + hdfs_path)
    batches = take(remote, 2)
    old = hdfs.active
    hdfs.order("stop-name-node", old)
    try:
        with after(1, lambda: hdfs.order("activate", 1 - old)):
            # Nothing of this shard has been read.
            assert dataset[399].tolist() == headrace.Dataset(tmp_path / "local")[399].tolist()
            batches += take(remote, 30)
        prepare(text, f"{hdfs.root}{hdfs_path}/later")
    finally:
        hdfs.order("start-name-node", old)
    assert batches == take(loader(tmp_path / "local"), 32)


def test_a_write_outlasts_a_failover(hdfs, hdfs_path):
    def fail_over():
        old = hdfs.active
        hdfs.order("standby")
        time.sleep(0.5)
        hdfs.order("activate", 1 - old)

    with after(0.4, fail_over):
        store_tests("WebHdfsCluster.AWriteInPartsArrivesOnce", hdfs.root + hdfs_path)


def test_a_dead_data_node_is_avoided(hdfs, hdfs_path, text):
    prepare(text, hdfs.root + hdfs_path)
    hdfs.order("stop-data-node")
    try:
        command("verify", hdfs.root + hdfs_path)
        prepare(text, f"{hdfs.root}{hdfs_path}/later")
    finally:
        hdfs.order("start-data-node")
    assert command_json("inspect", f"{hdfs.root}{hdfs_path}/later")["documents"] == 400
