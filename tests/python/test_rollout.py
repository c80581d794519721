"""`publish` and `follow`."""

import os
import shutil
import signal
import subprocess
import threading
from contextlib import ExitStack
from pathlib import Path

import pytest
from cluster_support import MIB, add_tenant, files, noise, origin_bytes, size_of, upload
from support import HEADRACE, command, command_json, tree_of, wait_until, write_tree

import headrace

pytest_plugins = ["cluster_fixtures"]


def model(version):
    return files(3, 3 * MIB, version) | {"config.json": b"%d" % version, "sub/empty": b""}


def serving(folder):
    return tree_of((folder / "current").resolve()) if (folder / "current").exists() else None


def followers_of(channel="chat"):
    return {one["id"]: one for one in headrace.Cluster().channel(channel)["followers"]}


@pytest.fixture
def follow(tmp_path):
    with ExitStack() as stack:

        def start_one(name, *flags):
            arguments = (
                HEADRACE,
                "follow",
                "chat",
                "--into",
                tmp_path / name,
                "--name",
                name,
                *flags,
            )
            process = stack.enter_context(subprocess.Popen(arguments))
            stack.callback(process.kill)
            process.folder = tmp_path / name
            return process

        yield start_one


@pytest.fixture
def publish(origin):
    def publish_one(version, *flags):
        place = write_tree(origin / f"v{version}", model(version))
        return command_json("publish", place, "--channel", "chat", *flags)

    return publish_one


def test_followers_in_two_zones_cost_one_read(nodes, start, follow, minio, bucket, proxy, tmp_path):
    for zone in "aabb":
        start(1, "--zone", zone, "--origin", f"s3://{bucket}")
    words = '$HEADRACE_CHANNEL $HEADRACE_RELEASE $(cat "$HEADRACE_RELEASE_PATH/config.json")'
    hook = f"echo {words} >> {tmp_path}/hooks"
    followers = [follow(f"f{i}", "--zone", zone, "--hook", hook) for i, zone in enumerate("aabb")]
    for version in 1, 2:
        place = upload(minio, bucket, f"v{version}", model(version))
        release = command_json(
            "publish", place, "--channel", "chat", "--zones", "a,b", "--copies", 2, "--wait"
        )
        assert (release["release"], release["state"]) == (version, "live")
        wait_until(lambda v=version: [f["serving"] for f in followers_of().values()] == [v] * 4)
        assert all(serving(follower.folder) == model(version) for follower in followers)
    assert origin_bytes(proxy) == 2 * size_of(model(1))
    assert nodes.total("hit_bytes") == nodes.total("served_bytes") == 8 * size_of(model(1))
    assert (tmp_path / "hooks").read_text() == "chat 1 1\n" * 4 + "chat 2 2\n" * 4
    assert len(command_json("intents")) == 1
    assert "f3" in command("channels").stdout


def test_nobody_switches_until_all_are_ready(start, follow, publish):
    start()
    publish(1)
    quick, slow = follow("quick"), follow("slow")
    wait_until(lambda: [one["serving"] for one in followers_of().values()] == [1, 1])
    slow.send_signal(signal.SIGSTOP)
    assert publish(2)["state"] == "announced"
    wait_until(lambda: followers_of()["quick"]["ready"] == 2)
    assert (headrace.Cluster().channel("chat")["live"], serving(quick.folder)) == (1, model(1))
    slow.send_signal(signal.SIGCONT)
    wait_until(lambda: [one["serving"] for one in followers_of().values()] == [2, 2])


def test_a_straggler_is_left_behind_and_catches_up(start, follow, publish):
    start()
    publish(1)
    quick, slow = follow("quick"), follow("slow")
    wait_until(lambda: [one["serving"] for one in followers_of().values()] == [1, 1])
    slow.send_signal(signal.SIGSTOP)
    release = publish(2, "--patience", "200ms", "--wait")
    assert {one["id"]: one["serving"] for one in release["followers"]} == {"quick": 2, "slow": 1}
    assert (serving(quick.folder), serving(slow.folder)) == (model(2), model(1))
    slow.send_signal(signal.SIGCONT)
    wait_until(lambda: followers_of()["slow"]["serving"] == 2)
    assert serving(slow.folder) == model(2)


def test_no_mixture_is_ever_seen_and_rollback_downloads_nothing(start, follow, publish, origin):
    (node,) = start()
    publish(1)
    folder = follow("f").folder
    wait_until(lambda: serving(folder))
    models, seen, stop = {b"%d" % v: model(v) for v in (1, 2, 3)}, [], threading.Event()

    def watch():
        while not stop.is_set():
            tree = serving(folder)
            seen.append(tree == models[tree["config.json"]])

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        for version in 2, 3:
            publish(version, "--wait")
        served = node.figure("served_bytes")
        (origin / "v2/00.bin").unlink()
        back = command_json("publish", "--channel", "chat", "--rollback", "--wait")
    finally:
        stop.set()
        watcher.join()
    assert seen
    assert all(seen)
    assert (back["release"], serving(folder), node.figure("served_bytes")) == (4, model(2), served)
    wait_until(lambda: len(list((folder / "releases").iterdir())) == 2)
    headrace.Cluster().rollback("chat", to=1, wait="live")
    assert serving(folder) == model(1)


def test_a_late_joiner_mends_what_it_finds(start, publish, tmp_path):
    start()
    publish(1, "--wait")
    folder = tmp_path / "late"
    said = command_json("follow", "chat", "--into", folder, "--once")
    assert (said["release"], said["path"]) == (1, str((folder / "current").resolve()))
    (folder / "current/01.bin").write_bytes(noise(3 * MIB))
    (folder / "current/02.bin").unlink()
    calls = []
    headrace.Cluster().follow("chat", folder, once=True, hook=lambda *call: calls.append(call))
    assert (serving(folder), calls) == (model(1), [(1, said["path"])])


def test_it_is_announced_only_when_whole_and_a_failure_changes_nothing(start, minio, bucket, proxy):
    (node,) = start(1, "--origin", f"s3://{bucket}")
    cluster = headrace.Cluster()
    cluster.publish(upload(minio, bucket, "v1", model(1)), channel="chat", wait="live")
    proxy.set(rtt_ms=500, only_path=".bin")
    cluster.publish(upload(minio, bucket, "v2", model(2)), channel="chat", wait=None)
    assert node.ask("GET", "/v1/channels/chat/heading") == {"live": 1, "next": 0, "wait_ms": 0}
    assert node.request("GET", "/v1/channels/chat/releases/2")[0] == 404
    upload(minio, bucket, "v2", {"02.bin": b"changed"})
    wait_until(lambda: cluster.channel("chat")["releases"][1]["state"] == "failed")
    channel = cluster.channel("chat")
    assert (channel["live"], channel["next"]) == (1, None)
    assert "02.bin: was replaced" in channel["releases"][1]["problem"]


def test_a_node_and_a_follower_are_killed_on_the_way(nodes, start, follow, origin):
    started = start(3, "--dead-after", "2s")
    large = files(6, 16 * MIB)
    follower = follow("f")
    command("publish", write_tree(origin / "v1", large), "--channel", "chat", "--no-wait")
    started[2].kill()
    wait_until(lambda: any(follower.folder.glob("releases/*/*.bin")))
    follower.kill()
    follower.wait()
    started[1].kill()
    folder = follow("f").folder
    wait_until(lambda: (folder / "current").exists())
    assert serving(folder) == large


def test_a_failing_hook_is_reported_and_tried_again(start, follow, publish, tmp_path):
    start()
    publish(1)
    follow("f", "--hook", f"test -e {tmp_path}/mended")
    wait_until(lambda: followers_of().get("f", {}).get("problem") == "the hook exited with 1")
    assert "another process" in command("follow", "chat", "--into", tmp_path / "f", status=1).stderr
    said = command(
        "publish", "--channel", "chat", "--rollback", "--to", 1, "--wait", status=1
    ).stderr
    assert "is live, but not on the follower f: the hook exited with 1" in said
    (tmp_path / "mended").touch()
    wait_until(lambda: followers_of()["f"] == {"id": "f", "ready": 2, "serving": 2, "problem": ""})


def test_a_channel_is_its_publishers(start, origin, tmp_path):
    place = write_tree(origin / "v1", model(1))
    start()
    ada, bob = ({"env": os.environ | add_tenant(name, "--read", origin)} for name in ("ada", "bob"))
    eve = {"env": os.environ | add_tenant("eve")}
    command("publish", place, "--channel", "chat", "--wait", **ada)
    for arguments in ("publish", place, "--channel", "chat"), ("channels", "chat", "--remove"):
        assert "belongs to the tenant 'ada'" in command(*arguments, status=1, **bob).stderr
    command("follow", "chat", "--into", tmp_path / "bob", "--once", **bob)
    assert (
        "no grant" in command("follow", "chat", "--into", tmp_path / "eve", status=1, **eve).stderr
    )
    assert command_json("channels", **eve) == []
    assert (
        "earlier release" in command("publish", "--channel", "chat", "--rollback", status=1).stderr
    )
    command("channels", "chat", "--remove", **ada)
    assert command_json("intents") == []
    assert command_json("publish", place, "--channel", "chat", **bob)["release"] == 2


def test_once_takes_the_newest_release_even_if_its_source_has_changed(
    start, follow, publish, origin
):
    start()
    waiting = follow("early", "--once")
    publish(1, "--wait")
    assert (waiting.wait(30), serving(waiting.folder)) == (0, model(1))
    publish(2)
    (origin / "v2/config.json").write_text("changed")
    assert (follow("early", "--once").wait(30), serving(waiting.folder)) == (0, model(2))


def test_rolling_back_never_returns_to_what_was_left(start, follow, publish):
    (node,) = start()
    slow = follow("f")
    for version in 1, 2, 3:
        publish(version, "--wait")
    wait_until(lambda: followers_of().get("f", {}).get("serving") == 3)
    cluster = headrace.Cluster()
    slow.send_signal(signal.SIGSTOP)
    publish(4)
    assert cluster.rollback("chat")["release"] == 3
    assert [cluster.rollback("chat")["release"] for _ in range(2)] == [5, 5]
    slow.send_signal(signal.SIGCONT)
    wait_until(lambda: serving(slow.folder) == model(2))
    for _ in range(2):
        assert node.ask("POST", "/v1/channels/chat/rollback", {"request": "once"})["release"] == 6
        wait_until(lambda: serving(slow.folder) == model(1))
    with pytest.raises(headrace.NotFoundError, match="no earlier release"):
        cluster.rollback("chat")


def test_a_follower_outlasts_its_channel_and_keeps_the_release_that_it_served(
    start, follow, publish
):
    start()
    folder = follow("f").folder
    publish(1)
    wait_until(lambda: followers_of().get("f", {}).get("serving") == 1)
    first = (folder / "current").resolve()
    headrace.Cluster()._ask("POST", "/v1/channels/chat/followers/never-ready")
    publish(2)
    wait_until(lambda: followers_of()["f"]["ready"] == 2)
    command("channels", "chat", "--remove")
    publish(3, "--patience", 0)
    wait_until(
        lambda: serving(folder) == model(3) and len(list((folder / "releases").iterdir())) == 2
    )
    assert tree_of(first) == model(1)


@pytest.mark.parametrize("has_follower", [False, True])
def test_a_rollback_to_files_that_are_gone_fails_and_changes_nothing(
    start, follow, publish, origin, has_follower
):
    (node,) = start()
    for version in 1, 2, 3:
        publish(version, "--wait")
    shutil.rmtree(origin / "v2")
    node.stop()
    start()
    if has_follower:
        follow("f")
        wait_until(lambda: followers_of().get("f", {}).get("serving") == 3)
    said = command("publish", "--channel", "chat", "--rollback", "--wait", status=1).stderr
    assert "is failed" in said
    assert "/v2/" in said
    channel = headrace.Cluster().channel("chat")
    assert (channel["live"], channel["next"]) == (3, None)
    assert headrace.Cluster().rollback("chat", to=1, wait="live")["state"] == "live"


def test_a_rollback_with_no_room_in_the_cache_looks_at_the_origin(start, publish, origin, use):
    start()
    use(add_tenant("ada", "--read", origin, "--cache", "20MiB"))
    for version in 1, 2, 3:
        publish(version, "--wait")
    command("warm", write_tree(origin / "other", files(3, 3 * MIB, 9)))
    (origin / "v2/01.bin").unlink()
    said = command("publish", "--channel", "chat", "--rollback", "--wait", status=1).stderr
    assert "v2/01.bin: was removed" in said
    assert headrace.Cluster().rollback("chat", to=1, wait="live")["state"] == "live"


def test_a_hook_that_hangs_does_not_hold_up_a_rollback(start, follow, publish, tmp_path):
    start()
    publish(1)
    hook = f"test $HEADRACE_RELEASE != 2 || {{ sleep 600 & echo $! > {tmp_path}/pid; wait; }}"
    folder = follow("f", "--hook", hook).folder
    wait_until(lambda: followers_of().get("f", {}).get("serving") == 1)
    publish(2)
    wait_until(lambda: (tmp_path / "pid").exists())
    command("publish", "--channel", "chat", "--rollback", "--wait")
    assert serving(folder) == model(1)
    status = Path("/proc", (tmp_path / "pid").read_text().strip(), "status")
    wait_until(lambda: not status.exists() or "zombie" in status.read_text())


def test_once_passes_over_a_live_release_that_is_gone(start, follow, publish, origin):
    (node,) = start()
    publish(1, "--wait")
    shutil.rmtree(origin / "v1")
    node.stop()
    start()
    headrace.Cluster()._ask("POST", "/v1/channels/chat/followers/never-ready")
    assert publish(2, "--patience", 0)["state"] == "announced"
    late = follow("late", "--once")
    assert (late.wait(30), serving(late.folder)) == (0, model(2))


def test_a_follower_leaves_a_node_that_has_lost_the_catalog(start, follow, publish, cut_off):
    start(1, "--zone", "a")
    catalog, cut = cut_off
    start(1, "--zone", "b", "--catalog", catalog)
    folder = follow("f", "--zone", "b").folder
    publish(1, "--zones", "a", "--wait")
    wait_until(lambda: serving(folder) == model(1))
    cut()
    publish(2, "--zones", "a", "--zone", "b", "--wait")
    wait_until(lambda: followers_of().get("f", {}).get("serving") == 2)
    assert serving(folder) == model(2)
