"""Keys, grants, quotas and rules."""

import http.client
import json
import os
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlencode

import pytest
from cluster_support import BLOCK, MIB, add_tenant, fetch, files, size_of
from support import command, command_json, wait_until, write_tree

import headrace
from tests.servers.nodes import ADMINISTRATOR, run_nodes

pytest_plugins = ["cluster_fixtures"]

TREE = files(3, 100_000)


def as_(keys):
    return {"env": os.environ | keys}


def refusal(*arguments, **options):
    return command(*arguments, status=1, **options).stderr


def block_target(place, real=None):
    found = (real or place).stat()
    seconds, nanoseconds = divmod(found.st_mtime_ns, 10**9)
    version = f"{found.st_ino:x}-{found.st_size:x}-{seconds:x}.{nanoseconds:x}@{found.st_ctime_ns}"
    query = {"place": place, "version": version, "size": found.st_size, "offset": 0, "length": 1}
    return "/v1/blocks?" + urlencode(query)


def test_grants_hold_for_cache_hits_and_end_at_once(start, origin, tmp_path):
    for name in "team", "team2":
        write_tree(origin / name, TREE)
    node, _ = start(2)
    command("warm", origin, "--copies", 2, "--wait")
    keys = add_tenant("ada", "--read", origin / "team")
    assert fetch(origin / "team", **as_(keys)) == TREE
    said = refusal("cp", origin / "team2/00.bin", tmp_path / "out", **as_(keys))
    assert "the tenant 'ada' has no grant to read it" in said
    assert node.request("GET", block_target(origin / "team/00.bin"), keys=keys)[0] == 200
    assert node.request("GET", block_target(origin / "team2/00.bin"), keys=keys)[0] == 403
    assert (
        node.request("GET", block_target(origin / "team2/00.bin") + "&tenant=admin", keys=keys)[0]
        == 403
    )
    assert "no grant" in refusal("warm", origin, **as_(keys))

    command("tenant", "set", "ada", "--read", origin / "team2")
    assert node.request("GET", block_target(origin / "team/00.bin"), keys=keys)[0] == 403
    fresh = command_json("tenant", "set", "ada", "--new-key")
    assert fresh["read"] == [str(origin / "team2")]
    assert "does not know this key" in refusal("status", **as_(keys))
    assert fresh["secret_key"] not in command("tenant", "list", "--json").stdout
    command("tenant", "remove", "ada")
    assert [tenant["name"] for tenant in command_json("tenant", "list")] == ["admin"]
    assert "last administrator" in refusal("tenant", "remove", "admin")


def test_a_node_reads_only_its_origins(start, origin, tmp_path):
    secret = write_tree(tmp_path / "outside", {"secret": b"secret"}) / "secret"
    write_tree(origin, {"mine/plain": b"plain", "theirs/private": b"private"})
    (origin / "mine/out").symlink_to(secret)
    (origin / "mine/across").symlink_to(origin / "theirs/private")
    os.mkfifo(origin / "mine/pipe")
    (node,) = start()
    keys = add_tenant("ada", "--read", origin / "mine")
    for place in secret, f"{origin}/../outside/secret", origin / "mine/out":
        assert node.request("GET", block_target(place, secret))[0] == 421
        assert node.request("GET", "/v1/stat?" + urlencode({"place": place}))[0] == 421
        assert node.request("POST", "/v1/intents", {"place": str(place)})[0] == 421
    across = origin / "mine/across"
    assert node.request("GET", block_target(across), keys=keys)[0] == 421
    assert node.request("GET", "/v1/stat?" + urlencode({"place": across}), keys=keys)[0] == 403
    assert node.request("GET", block_target(origin / "mine/pipe", secret), keys=keys)[0] == 421
    assert node.request("GET", block_target(origin / "mine/plain", secret), keys=keys)[0] == 409
    assert node.request("GET", "/v1/list?place=s3://elsewhere")[0] == 421
    assert node.figure("origin_bytes") == 0
    # What no node reads, the client reads itself.
    assert fetch(secret.parent) == {"secret": b"secret"}


def test_a_tenant_sees_and_changes_only_its_own(start, origin):
    write_tree(origin, TREE)
    (node,) = start()
    ada, bob = (add_tenant(name, "--read", origin) for name in ("ada", "bob"))
    intent = command_json("warm", origin, "--wait", **as_(ada))
    assert command_json("intents", **as_(bob)) == []
    assert "no intent" in refusal("intents", "cancel", intent["id"], **as_(bob))
    assert "ada" not in command("status", "--json", **as_(bob)).stdout
    assert command_json("intents")[0]["tenant"] == "ada"
    for arguments in ("tenant", "add", "eve", "--admin"), ("rule", "list"), ("drain", node.id):
        assert "only an administrator" in refusal(*arguments, **as_(bob))
    assert node.request("GET", "/metrics", keys=bob)[0] == 403
    assert node.request("POST", "/v1/sync", keys=bob)[0] == 404
    command("tenant", "remove", "ada")
    assert command_json("intents", "--all")[0]["problem"] == "its tenant was removed"


def test_each_quota_refuses_with_its_reason(start, origin, use):
    for name in "ab":
        write_tree(origin / name, files(3, MIB))
    start(3)
    use(add_tenant("ada", "--read", origin, "--copies", 2, "--cache", "8MiB", "--intents", 2))
    assert "may ask for 2 copies at most" in refusal("warm", origin / "a", "--copies", 3)
    assert "normal priority at most" in refusal("warm", origin / "a", "--priority", "urgent")
    assert command_json("warm", origin / "a", "--readers", 1000)["copies"] == 2
    with pytest.raises(
        headrace.DeniedError, match=r"keeps 6\.0 MiB, and its cache quota is 8\.0 MiB"
    ):
        headrace.Cluster().warm(origin / "b")
    command("warm", origin / "b/00.bin")
    assert "may have 2 live intents" in refusal("warm", origin / "b/01.bin")


def test_the_same_files_count_once_however_often_they_are_asked_for(start, origin, use):
    write_tree(origin, {"a": bytes(4 * MIB), "b": bytes(5 * MIB), "c": bytes(2 * MIB)})
    start()
    use(add_tenant("ada", "--read", origin, "--cache", "10MiB"))
    for name in "aaab":
        command("warm", origin / name)
    assert "keeps 9.0 MiB" in refusal("warm", origin / "c")


def test_a_tenants_reads_stay_within_its_cache_quota(start, origin):
    tree = files(16, BLOCK)
    write_tree(origin, tree)
    (node,) = start()
    keys = add_tenant("ada", "--read", origin, "--cache", "9MiB")
    assert fetch(origin, "-j", 1, **as_(keys)) == tree
    assert 0 < node.figure("cached") <= 9 * MIB + 3 * BLOCK


def test_wrong_hints_leave_another_tenant_its_share_of_the_cache(start, origin):
    own, junk = files(14, BLOCK), files(28, BLOCK, seed=1)
    write_tree(origin / "own", own)
    write_tree(origin / "junk", junk)
    (node,) = start(1, "--cache-size", "0", "--memory", "64MiB")
    honest, greedy = (add_tenant(name, "--read", origin) for name in ("honest", "greedy"))
    assert fetch(origin / "own", **as_(honest)) == own
    intent = command_json("warm", origin / "junk", **as_(greedy))
    wait_until(lambda: "no room" in command_json("intents", "show", intent["id"])["problem"])
    before = node.figure("hit_bytes")
    assert fetch(origin / "own", **as_(honest)) == own
    assert node.figure("hit_bytes") - before == size_of(own)


def test_a_newcomer_gets_its_share_back_from_one_that_took_it_all(start, origin):
    own, junk = files(14, BLOCK), files(28, BLOCK, seed=1)
    write_tree(origin / "own", own)
    write_tree(origin / "junk", junk)
    (node,) = start(1, "--cache-size", "0", "--memory", "64MiB")
    honest, greedy = (add_tenant(name, "--read", origin) for name in ("honest", "greedy"))
    command("warm", origin / "junk", "--wait", **as_(greedy))
    assert fetch(origin / "own", "-j", 1, **as_(honest)) == own
    before = node.figure("hit_bytes")
    assert fetch(origin / "own", **as_(honest)) == own
    assert node.figure("hit_bytes") - before == size_of(own)


def test_bandwidth_between_zones_is_limited(nodes, start, origin, tmp_path):
    tree = files(6, BLOCK)
    write_tree(origin, tree)
    start(1, "--zone", "a", "--origin-zone", "a")
    start(1, "--zone", "b", "--origin-zone", "a")
    none = add_tenant("none", "--read", origin, "--bandwidth", 0)
    assert "no bandwidth between zones" in refusal("warm", origin, "--zone", "b", **as_(none))
    assert "may bring in 0" in refusal(
        "cp", origin / "00.bin", tmp_path, "--zone", "b", **as_(none)
    )
    assert fetch(origin, "--zone", "a", **as_(none)) == tree
    slow = add_tenant("slow", "--read", origin, "--bandwidth", "5MiB/s")
    began = time.monotonic()
    command("warm", origin, "--zone", "b", "--wait", **as_(slow))
    assert time.monotonic() - began >= 2


def test_a_rule_keeps_a_prefix_in_its_zone(nodes, start, origin, tmp_path):
    write_tree(origin / "open", TREE)
    write_tree(origin / "closed", TREE)
    start(1, "--zone", "a", "--origin-zone", "a")
    (far,) = start(1, "--zone", "b", "--origin-zone", "a")
    assert fetch(origin / "closed", "--zone", "b") == TREE
    command("rule", "add", origin / "closed", "--zone", "a")
    assert command_json("rule", "list") == [{"prefix": str(origin / "closed"), "zone": "a"}]
    words = f"a rule keeps {origin}/closed in zone 'a'"
    for zone in "b", "nodeless":
        assert words in refusal("cp", origin / "closed/00.bin", tmp_path, "--zone", zone)
    assert words in refusal("warm", origin, "--zone", "a,b")
    assert words in refusal("publish", origin / "closed", "--channel", "c", "--zones", "b")
    wait_until(lambda: far.figure("blocks") == 0)
    assert fetch(origin / "closed", "--zone", "a") == fetch(origin / "open", "--zone", "b") == TREE
    command("rule", "remove", origin / "closed")
    assert fetch(origin / "closed", "--zone", "b") == TREE


def test_a_key_is_demanded_once_there_is_an_administrator(start, origin):
    (node,) = start()
    wrong = ADMINISTRATOR | {"HEADRACE_SECRET_KEY": "wrong"}
    assert node.request("GET", "/v1/members", keys={})[0] == 401
    assert node.request("GET", "/v1/members", keys=wrong)[0] == 401
    assert "does not know this key" in refusal("inspect", origin, **as_(wrong))
    assert "needs a key" in refusal("status", **as_(dict.fromkeys(wrong, "")))


def test_with_no_key_it_serves_only_loopback_and_no_web_page(tmp_path, origin):
    places = "--catalog", tmp_path / "catalog.db", "--origin", origin
    assert "only loopback" in command("serve", "--listen", "0.0.0.0:0", *places, status=2).stderr
    with run_nodes(tmp_path / "nodes", keys={}) as nodes:
        node = nodes.start("--origin", origin)

        def status_with(method, **headers):
            connection = http.client.HTTPConnection(node.url.split("/")[-1])
            connection.request(method, "/v1/intents", json.dumps({"place": str(origin)}), headers)
            status = connection.getresponse().status
            connection.close()
            return status

        assert status_with("GET") == 200
        assert status_with("GET", Host="rebound.example") == 401
        assert status_with("POST", Origin="http://page.example") == 401


def test_tenants_can_be_added_before_any_node_runs(nodes, start, origin):
    made = command("tenant", "add", "ada", "--read", origin, "--catalog", nodes.catalog).stdout
    keys = dict(line.split("=") for line in made.splitlines())
    assert "already" in refusal("tenant", "add", "ada", "--catalog", nodes.catalog)
    write_tree(origin, TREE)
    start()
    assert fetch(origin, **as_(keys)) == TREE


def test_a_place_with_new_content_counts_again(start, origin, use):
    start()
    use(add_tenant("ada", "--read", origin, "--cache", "10MiB"))
    write_tree(origin, files(1, 8 * MIB))
    for _ in range(2):
        command("warm", origin, "--wait")
    assert "its cache quota is" in refusal("warm", write_tree(origin, files(1, 8 * MIB, seed=1)))


def test_slow_hints_hold_up_no_other_tenant(start, origin, bucket, proxy):
    (node,) = start(1, "--origin", write_tree(origin, TREE), "--origin", f"s3://{bucket}")
    greedy, honest = (
        add_tenant("greedy", "--read", f"s3://{bucket}"),
        add_tenant("honest", "--read", origin),
    )
    proxy.set(rtt_ms=3_600_000)  # Whatever asks the bucket waits for good.
    for step in range(100):
        folder = f"s3://{bucket}/step-{step:08}-0123456789abcdef-0"
        assert (
            node.request("POST", "/v1/intents", {"kind": "checkpoint", "place": folder}, greedy)[0]
            == 200
        )
    with ThreadPoolExecutor(140) as pool:
        stuck = [
            pool.submit(
                node.request, "POST", "/v1/intents", {"place": f"s3://{bucket}/{i}"}, greedy
            )
            for i in range(40)
        ]
        stuck += [
            pool.submit(node.request, "GET", f"/v1/stat?place=s3://{bucket}/{i}", None, greedy)
            for i in range(100)
        ]
        wait_until(lambda: proxy.counters().running >= 32)
        try:
            command("publish", origin, "--channel", "chat", "--wait", **as_(honest))
            assert fetch(origin, **as_(honest)) == TREE
            assert not any(call.done() for call in stuck)
        finally:
            node.kill()
