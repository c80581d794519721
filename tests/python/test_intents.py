"""Intents for files: their progress, leases, accounts and order."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest
from cluster_support import BLOCK, MIB, add_tenant, fetch, files, size_of, upload
from support import command, command_json, wait_until, write_tree

import headrace

pytest_plugins = ["cluster_fixtures", "hdfs_fixtures"]

TREE = files(6, 3 * MIB)


def state_of(intent):
    return headrace.Cluster().intent(intent["id"])["state"]


def test_copies_are_made_accounted_and_reclaimed(nodes, start, origin):
    write_tree(origin, TREE)
    start(3)
    intent = command_json("warm", origin, "--copies", 3, "--wait")
    assert (intent["state"], intent["files"], intent["bytes"]) == ("ready", 6, size_of(TREE))
    assert (
        intent["done_bytes"] == intent["total_bytes"] == intent["moved_bytes"] == 3 * size_of(TREE)
    )
    assert (nodes.total("origin_bytes"), intent["read_bytes"]) == (size_of(TREE), 0)
    assert fetch(origin, env=os.environ | {"RANK": "0"}) == TREE
    assert nodes.total("hit_bytes") == size_of(TREE)
    # One of the three copies was read, and two were waste until another rank came.
    cluster = headrace.Cluster()
    wait_until(lambda: cluster.intent(intent["id"])["read_bytes"] == size_of(TREE))
    assert fetch(origin, env=os.environ | {"RANK": "1"}) == TREE
    wait_until(lambda: cluster.intent(intent["id"])["read_bytes"] > size_of(TREE))
    wait_until(lambda: cluster.intent(intent["id"])["byte_hours"] > 0)
    assert intent["id"] in command("intents").stdout
    assert command_json("intents", "cancel", intent["id"])["state"] == "cancelled"
    wait_until(lambda: nodes.total("blocks") == 12)
    assert command_json("intents") == []
    (ended,) = command_json("intents", "--all")
    assert (
        ended["byte_hours"]
        < 3 * size_of(TREE) * (ended["ended_at"] - ended["created_at"] + 1) / 3600
    )
    assert fetch(origin) == TREE
    assert nodes.total("origin_bytes") == size_of(TREE)


def test_copies_follow_the_readers(nodes, start, origin):
    write_tree(origin, {"hot": b"config"})
    start(4)
    cluster = headrace.Cluster()
    copies = [cluster.warm(origin, readers=n, wait=True)["copies"] for n in (1, 16, 24, 20_000)]
    assert copies == [1, 2, 3, 4]
    assert nodes.total("blocks") == 4


def test_a_lease_runs_out_unless_it_is_renewed(nodes, start, origin):
    write_tree(origin, {"f": b"x"})
    start(2, "--dead-after", "2s")
    cluster = headrace.Cluster()
    kept, left = (cluster.warm(origin, copies=copies, ttl="3s", wait=True) for copies in (1, 2))

    def has_expired():
        cluster.renew(kept["id"])
        return state_of(left) == "expired"

    wait_until(has_expired)
    assert state_of(kept) == "ready"
    wait_until(lambda: nodes.total("blocks") == 1)
    with pytest.raises(headrace.NotFoundError, match="expired"):
        cluster.renew(left["id"])
    assert "is expired" in command("intents", "wait", left["id"], status=1).stderr


def test_an_intent_goes_on_after_every_node_was_killed(nodes, start, minio, bucket, proxy):
    tree = files(24, BLOCK)
    place = upload(minio, bucket, "set", tree)
    proxy.set(rtt_ms=400)
    flags = "--origin", f"s3://{bucket}"
    (node,) = start(1, *flags)
    intent = command_json("warm", place)
    wait_until(lambda: headrace.Cluster().intent(intent["id"])["done_bytes"] > 0)
    node.kill()
    proxy.set(rtt_ms=0)
    (node,) = start(1, *flags, like=node)
    assert command_json("intents", "wait", intent["id"])["done_bytes"] == size_of(tree)
    assert 0 < node.figure("origin_bytes") < size_of(tree)
    assert fetch(place) == tree


def test_over_http(start, origin):
    write_tree(origin, TREE)
    (node,) = start()
    asked = {"id": "mine", "place": f"{origin}/0[01].bin", "priority": "Urgent", "ttl": "2h"}
    assert node.ask("POST", "/v1/intents", asked)["files"] == 2
    assert node.ask("POST", "/v1/intents", asked)["id"] == "mine"
    assert node.request("POST", "/v1/intents", asked | {"copies": 2})[0] == 409
    wait_until(lambda: node.ask("GET", "/v1/intents/mine")["state"] == "ready")
    assert node.ask("DELETE", "/v1/intents/mine")["moved_bytes"] == 6 * MIB
    for body, status, words in [
        (b"{", 400, b"JSON"),
        (b"[" * 1000, 400, b"deep"),
        ({"plaec": "x"}, 400, b"did you mean 'place'"),
        ({"place": str(origin), "copies": 0}, 400, b"copies"),
        ({"place": str(origin), "ttl": "1y"}, 400, b"ttl"),
        ({"place": str(origin), "zones": ["mars"]}, 403, b"no node in zone 'mars'"),
        ({"place": f"{origin}/absent"}, 404, b"no such file"),
        ({"place": str(origin), "replication": 5}, 400, b"HDFS"),
        ({"state": {"step": 1}}, 409, b"state"),
    ]:
        answer = node.request("POST", "/v1/intents", body)
        assert (answer[0], words in answer[2]) == (status, True), answer


def test_a_file_that_changes_makes_it_partial(start, minio, bucket, proxy):
    place = upload(minio, bucket, "set", TREE)
    start(1, "--origin", f"s3://{bucket}")
    proxy.set(rtt_ms=500, only_path=".bin")
    intent = command_json("warm", place)
    changed = TREE | {"05.bin": b"new"}
    upload(minio, bucket, "set", {"05.bin": b"new"})
    assert "05.bin: was replaced" in command("intents", "wait", intent["id"], status=1).stderr
    assert fetch(place) == changed


def test_what_is_kept_outlasts_what_is_merely_read(start, origin):
    kept, other = files(4, BLOCK), files(24, BLOCK, seed=1)
    write_tree(origin / "kept", kept)
    write_tree(origin / "other", other)
    (node,) = start(1, "--cache-size", "0", "--memory", "32MiB")
    command("warm", origin / "kept", "--wait")
    assert "the nodes have room for" in command("warm", origin / "other", status=1).stderr
    assert fetch(origin / "other", "-j", 1) == other
    assert fetch(origin / "kept") == kept
    assert node.figure("origin_bytes") == size_of(kept) + size_of(other)


def paths_of(proxy):
    return [r.path.split("/")[2] for r in proxy.requests() if r.range]


def test_an_urgent_intent_preempts_the_others(start, minio, bucket, proxy):
    slow = upload(minio, bucket, "slow", {"f": bytes(150 * MIB)})
    urgent = upload(minio, bucket, "urgent", {"f": bytes(60 * MIB)})
    (node,) = start(1, "--origin", f"s3://{bucket}")
    proxy.set(rtt_ms=300)
    background = command_json("warm", slow, "--priority", "background")
    wait_until(lambda: node.figure("origin_bytes") > 0)
    command("warm", urgent, "--priority", "urgent", "--wait")
    proxy.set(rtt_ms=0)
    assert command_json("intents", "wait", background["id"])["moved_bytes"] == 150 * MIB
    order = "".join(path[0] for path in paths_of(proxy))
    assert order.strip("s").count("s") <= 1, order
    assert order.startswith("s")
    assert order.endswith("s")
    assert node.figure("preempted_fetches") > 0


def test_others_go_on_after_an_urgent_intent_when_the_catalog_is_lost(
    start, minio, bucket, proxy, cut_off
):
    catalog, cut = cut_off
    places = [upload(minio, bucket, name, {"f": bytes(40 * MIB)}) for name in ("slow", "urgent")]
    (node,) = start(1, "--origin", f"s3://{bucket}", "--catalog", catalog)
    proxy.set(rtt_ms=1000, only_path="/f")
    command("warm", places[0])
    command("warm", places[1], "--priority", "urgent")
    cut()
    assert node.figure("origin_bytes") < 40 * MIB
    proxy.set(rtt_ms=0)
    wait_until(lambda: node.figure("cached") >= 80 * MIB)


def test_tenants_take_turns_whatever_their_number_of_intents(start, minio, bucket, proxy, use):
    floods = [upload(minio, bucket, f"flood{i}", {"f": bytes(20 * MIB)}) for i in range(5)]
    fair = upload(minio, bucket, "honest", {"f": bytes(24 * MIB)})
    start(1, "--origin", f"s3://{bucket}")
    greedy, honest = (add_tenant(name, "--read", f"s3://{bucket}") for name in ("greedy", "honest"))
    proxy.set(rtt_ms=300)
    with ThreadPoolExecutor(5) as pool:
        list(pool.map(lambda place: command("warm", place, env=os.environ | greedy), floods))
    use(honest)
    headrace.Cluster().warm(fair, wait=True)
    order = "".join(path[0] for path in paths_of(proxy)).strip("f")
    assert order.count("f") <= order.count("h") + 4, order


def test_hdfs_replication_is_raised_and_put_back_after_a_crash(start, hdfs, hdfs_path, origin):
    place = hdfs.root + hdfs_path
    command("cp", "-r", write_tree(origin, {"a": b"a", "b": b"b"}), place)

    def replication(name):
        status = hdfs.call("GET", f"{hdfs_path}/{name}", "GETFILESTATUS")
        return status["FileStatus"]["replication"]

    hdfs.call("PUT", f"{hdfs_path}/b", "SETREPLICATION", replication=3)
    before = replication("a"), 3
    (node,) = start(1, "--origin", place, "--dead-after", "2s")
    low = command_json("warm", place, "--replication", 5, "--wait")
    high = command_json("warm", f"{place}/a", "--replication", 9, "--wait")
    assert (replication("a"), replication("b"), node.figure("blocks")) == (9, 5, 0)
    command("intents", "cancel", high["id"])
    wait_until(lambda: replication("a") == 5)
    command("intents", "cancel", low["id"])
    wait_until(lambda: (replication("a"), replication("b")) == before)

    command("warm", place, "--replication", 7, "--ttl", "3s", "--wait")
    node.kill()
    assert replication("a") == 7
    start(1, "--origin", place, "--dead-after", "2s")
    wait_until(lambda: (replication("a"), replication("b")) == before)
