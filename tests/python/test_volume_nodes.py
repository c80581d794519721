"""Volumes through nodes, for clients that have nothing but a key."""

import errno
import json
import os
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import google_crc32c
import pytest
from cluster_support import MIB, add_tenant, fetch, files, noise, size_of
from support import (
    command,
    command_json,
    conformance,
    jsonl,
    random_texts,
    take,
    texts_of,
    tree_of,
    wait_until,
    write_tree,
)
from test_plans import make_recipe
from volume_fixtures import mounted
from volume_store_support import TREE, check_checkpoints, copied, names_in, state_of

import headrace
from headrace.fsspec import HeadraceFileSystem
from headrace.torch import Checkpointer, Evaluation
from tests.servers.nodes import run_nodes

pytest_plugins = ["cluster_fixtures"]

ROOT = "headrace://v"
TEAM = f"{ROOT}/team"


@pytest.fixture
def direct(nodes, tmp_path):
    """Makes the volume, and gives the flags that lead to it with no node."""
    catalog = "--catalog", nodes.catalog
    command("volume", "create", "v", "--pool", f"hot={tmp_path}/pool", "--ranges", 2, *catalog)
    return (*catalog, "--cluster", "none")


@pytest.fixture
def team(direct, start, use):
    """Two nodes. This process has only the key of a tenant that may read and write its folder."""
    start(2, "--origin", ROOT)
    keys = add_tenant("team", "--read", TEAM, "--write", TEAM, "--read", f"{ROOT}/shared")
    use(keys)
    yield keys
    assert not Path(os.environ["XDG_DATA_HOME"]).exists()
    command("volume", "check", "v", *direct[:2])


@pytest.fixture
def link(nodes, tmp_path):
    def make(links):
        with mounted("v", tmp_path / "links", "--catalog", nodes.catalog, "--cluster", "none"):
            for name, target in links.items():
                (tmp_path / "links" / name).parent.mkdir(exist_ok=True)
                (tmp_path / "links" / name).symlink_to(target)

    return make


def file_system(**options):
    return HeadraceFileSystem(skip_instance_cache=True, **options)


def test_it_conforms(team):
    conformance(f"{TEAM}/suite")


def test_files_are_copied_listed_and_removed(team, direct, tmp_path):
    command("cp", "-r", write_tree(tmp_path / "in", TREE), f"{TEAM}/one")
    assert fetch(f"{TEAM}/one", *direct) == TREE
    objects = sorted(tmp_path.glob("pool/**/*"))
    command("cp", "-r", f"{TEAM}/one", f"{TEAM}/two")
    assert sorted(tmp_path.glob("pool/**/*")) == objects
    command("rm", "-r", f"{TEAM}/one")
    assert names_in(TEAM) == ["two"]
    assert fetch(TEAM) == {f"two/{name}": data for name, data in TREE.items()}
    assert "there is no volume 'other'" in command("ls", "headrace://other", status=1).stderr


def test_a_job_runs_on_a_key_alone(team, nodes, recipe, tmp_path):
    assert take(headrace.Loader(copied(recipe, TEAM)), 20) == take(headrace.Loader(recipe), 20)
    assert nodes.total("served_bytes") > 0
    check_checkpoints(f"{TEAM}/run", tmp_path / "merged")
    texts = random_texts(50, 100, seed=4)
    file_system().pipe(f"{TEAM}/raw.jsonl", jsonl(texts))
    made = headrace.prepare(f"{TEAM}/raw.jsonl", tokenizer="bytes", output=f"{TEAM}/made")
    assert texts_of(made) == texts


def test_grants_hold_where_links_lead(team, direct, link, nodes, tmp_path):
    tree = {"secret/x": b"secret", "shared/v1/x": noise(MIB), "team/own": b"own"}
    command("cp", "-r", write_tree(tmp_path / "in", tree), ROOT, *direct)
    link({"team/peek": "../secret", "team/x": "../secret/x", "team/data": "../shared/v1"})
    assert fetch(f"{TEAM}/data") == {"x": tree["shared/v1/x"]}
    fs = file_system()
    for refused in (
        lambda: fs.cat_file(f"{ROOT}/secret/x"),
        lambda: fs.cat_file(f"{TEAM}/x"),
        lambda: fs.ls(f"{TEAM}/peek"),
        lambda: fs.pipe(f"{TEAM}/peek/new", b"x"),
        lambda: fs.pipe(f"{TEAM}/data/x", noise(9 * MIB)),
        lambda: fs.rm(f"{TEAM}/data/x"),
        lambda: fs.makedirs(f"{TEAM}/data/new"),
        lambda: fs.mv(f"{TEAM}/data/x", f"{TEAM}/taken"),
        lambda: fs.mv(f"{TEAM}/own", f"{TEAM}/data/own"),
        lambda: fs.copy(f"{TEAM}/own", f"{TEAM}/data/own"),
    ):
        with pytest.raises(headrace.DeniedError, match="no grant"):
            refused()
    node = nodes.living[0]
    version = node.ask("GET", f"/v1/stat?place={ROOT}/secret/x")["object"]["version"]
    for name in "own", "x", "peek/x":
        query = f"place={TEAM}/{name}&version={version}"
        status, _, _ = node.request(
            "GET", f"/v1/blocks?{query}&size=6&offset=0&length=6", keys=team
        )
        assert status in (404, 409)
        assert node.request("POST", f"/v1/clones?{query}&to={TEAM}/y", keys=team)[0] in (403, 409)
    assert node.request("PUT", f"/v1/files?place={TEAM}/../secret/x", b"x", keys=team)[0] == 421
    command("rm", "-r", TEAM)
    assert fetch(ROOT, *direct) == {name: tree[name] for name in ("secret/x", "shared/v1/x")}


@pytest.mark.parametrize("limit", [(), ("--origin", ROOT)])
@pytest.mark.parametrize("by_flag", [False, True])
def test_volumes_stand_in_the_origins_zone(direct, nodes, use, tmp_path, limit, by_flag):
    tree = files(2, MIB)
    command("cp", "-r", write_tree(tmp_path / "in", tree), f"{ROOT}/in", *direct)
    (tmp_path / "node.toml").write_text(f'origin_zone = "{"b" if by_flag else "a"}"')
    flags = "--config", tmp_path / "node.toml", *limit, *(("--origin-zone", "a") if by_flag else ())
    near, far = (nodes.start("--zone", zone, *flags) for zone in "ab")
    use(nodes.environment())
    assert fetch(f"{ROOT}/in", "--zone", "b") == tree
    assert far.figure("origin_bytes") == 0
    assert far.figure("cross_zone_bytes") == near.figure("origin_bytes") == size_of(tree)


@pytest.mark.parametrize("during", ["the start", "a listing", "a read"])
def test_the_only_node_is_used_as_soon_as_its_pause_is_over(direct, start, tmp_path, during):
    data = noise(MIB)
    command("cp", "-r", write_tree(tmp_path / "in", {"x": data}), ROOT, *direct)
    (node,) = start(1, "--dead-after", "5m")
    fs = file_system()
    file = None if during == "the start" else fs.open("v/x")
    with ThreadPoolExecutor() as pool:
        node.freeze()
        try:
            result = pool.submit(file.read if during == "a read" else lambda: fs.ls("v", False))
            time.sleep(4)  # It is taken for down after 3 s, and then rests for 20 s.
        finally:
            node.thaw()
        assert result.result(timeout=17) == (data if during == "a read" else ["v/x"])


def test_a_node_serves_only_its_origins(direct, start, link, origin, tmp_path):
    command(
        "cp", "-r", write_tree(tmp_path / "in", {"in/x": b"in", "out/x": b"out"}), ROOT, *direct
    )
    link({"in/out": "../out"})
    (node,) = start(1, "--origin", f"{ROOT}/in", "--origin", origin)
    assert file_system().cat_file("v/in/x") == b"in"
    for place in f"{ROOT}/out/x", f"{ROOT}/in/out/x":
        assert "origin" in command("cp", place, tmp_path / "x", status=1).stderr
        assert node.request("PUT", f"/v1/files?place={place}", b"x")[0] == 421
    assert node.request("PUT", f"/v1/files?place={origin}/x", b"x")[0] == 400
    assert file_system(catalog=direct[1]).cat_file("v/in/out/x") == b"out"


def test_a_rule_keeps_a_folder_in_its_zone(direct, start, tmp_path):
    for zone in "ab":
        start(1, "--origin", ROOT, "--zone", zone)
    inside, outside = (file_system(zone=zone, cache_dir=tmp_path / zone) for zone in "ab")
    inside.pipe("v/top/kept/x", b"x")
    command("rule", "add", f"{ROOT}/top/kept", "--zone", "a")
    assert inside.cat_file("v/top/kept/x") == b"x"
    for refused in (
        lambda: outside.cat_file("v/top/kept/x"),
        lambda: outside.pipe("v/top/kept/y", b"y"),
        lambda: outside.copy("v/top/kept/x", "v/y"),
        lambda: outside.mv("v/top", "v/free", recursive=True),
    ):
        with pytest.raises(headrace.DeniedError, match="a rule keeps"):
            refused()


def test_an_upload_outlives_the_node_that_began_it(team, nodes):
    data = noise(30 * MIB)
    fs = file_system()
    with fs.open(f"{TEAM}/x", "xb") as file:
        file.write(data[: 20 * MIB])
        for node in nodes.living:
            node.kill()
        nodes.start("--origin", ROOT, like=node)
        assert not fs.exists(f"{TEAM}/x")
        file.write(data[20 * MIB :])
    assert fs.cat_file(f"{TEAM}/x") == data


def test_the_routes_check_bytes_and_may_be_sent_twice(team, nodes):
    first, second = nodes.living
    place, data = f"place={TEAM}/x", noise(200_000)

    def ask(node, method, target, body=None):
        status, _, text = node.request(method, f"/v1/{target}", body, keys=team)
        return status, json.loads(text)

    upload = "uploads/" + ask(first, "POST", f"uploads?{place}")[1]["upload"]
    part = f"{upload}?{place}&offset=0&crc32c={google_crc32c.value(data):08x}"
    commit = f"{upload}?{place}&size={len(data)}&absent"
    assert ask(second, "PUT", part, data[::-1])[1]["code"] == "corrupt"
    assert ask(first, "POST", commit)[1]["code"] == "state"
    assert ask(second, "PUT", part, data) == ask(first, "PUT", part, data) == (200, {})
    status, made = ask(second, "POST", commit)
    assert (status, made) == ask(first, "POST", commit) and status == 200
    assert ask(first, "GET", f"stat?{place}")[1]["object"]["version"] == made["version"]
    assert ask(first, "PUT", f"files?{place}&absent", b"other")[1]["code"] == "exists"
    status, refusal = ask(first, "PUT", f"files?{place}/below", b"x")
    assert (status, refusal["code"], refusal["errno"]) == (409, "refused", errno.ENOTDIR)
    assert ask(first, "PUT", f"uploads/guess?{place}&offset=0", b"x")[1]["code"] == "usage"
    assert file_system().cat_file(f"{TEAM}/x") == data


def test_a_quota_stops_an_upload_early(team, direct):
    fs = file_system()
    fs.makedirs(TEAM)
    command("volume", "quota", "v/team", "--bytes", "6MiB", *direct[:2])
    with pytest.raises(OSError) as refusal, fs.open(f"{TEAM}/x", "wb") as file:
        for _ in range(40):
            file.write(bytes(MIB))
        pytest.fail("it took all the bytes")
    assert refusal.value.errno == errno.EDQUOT


def test_an_abandoned_upload_expires(tmp_path):
    with run_nodes(tmp_path / "nodes") as nodes:
        catalog = "--catalog", nodes.catalog
        command("volume", "create", "v", "--pool", f"hot={tmp_path}/pool", "--trash", 0, *catalog)
        node = nodes.start("--origin", ROOT)
        upload = node.ask("POST", f"/v1/uploads?place={ROOT}/x")["upload"]
        part = f"/v1/uploads/{upload}?place={ROOT}/x&offset=0"
        node.ask("PUT", part, noise(MIB))
        command("volume", "gc", "v", "--grace", 0, *catalog)
        command("volume", "check", "v", *catalog)
        assert len(list(tmp_path.glob("pool/*/*/*"))) == 1
        with closing(sqlite3.connect(nodes.catalog, timeout=30)) as database, database:
            hour = "UPDATE v1_0_inodes SET removed_ms = removed_ms - 3600000 WHERE removed_ms > 0"
            database.execute(hour)
        command("volume", "gc", "v", "--grace", 0, *catalog)
        assert not list(tmp_path.glob("pool/*/*/*"))
        assert node.request("PUT", part, b"late")[0] == 404


def test_attached_files_are_read_and_replaced(team, direct, tmp_path):
    tree = files(2, 3 * MIB)
    command("volume", "attach", "v/team/old", write_tree(tmp_path / "old", tree), *direct[:2])
    assert fetch(f"{TEAM}/old") == fetch(f"{TEAM}/old", *direct) == tree
    file_system().pipe(f"{TEAM}/old/00.bin", b"new")
    assert fetch(f"{TEAM}/old") == tree | {"00.bin": b"new"}
    assert tree_of(tmp_path / "old") == tree


def test_a_mount_reads_what_an_intent_has_warmed(direct, start, link, nodes, tmp_path):
    tree = files(3, 5 * MIB)
    command("cp", "-r", write_tree(tmp_path / "in", tree), f"{ROOT}/v1", *direct)
    link({"current": "v1"})
    start(2, "--origin", ROOT)
    command("warm", f"{ROOT}/current", "--wait")
    assert (nodes.total("origin_bytes"), nodes.total("served_bytes")) == (size_of(tree), 0)
    with mounted("v", tmp_path / "mount", "--catalog", nodes.catalog):
        assert tree_of(tmp_path / "mount/v1") == tree
    served = nodes.total("served_bytes")
    assert nodes.total("hit_bytes") == served >= size_of(tree)
    # A client with only a key finds the mount's pages in the host's cache.
    assert file_system().cat_file("v/v1/00.bin") == tree["00.bin"]
    assert nodes.total("served_bytes") == served
    assert fetch(f"{ROOT}/current") == tree
    assert nodes.total("origin_bytes") == size_of(tree)


def test_a_node_serves_all_its_volumes_and_no_other_catalogs(nodes, start, tmp_path):
    start()
    source = write_tree(tmp_path / "source", tree := files(2, 3 * MIB))
    command(
        "volume", "create", "late", "--pool", f"hot={tmp_path}/pool", "--catalog", nodes.catalog
    )
    command("cp", "-r", f"{source}/", "headrace://late/in")
    assert fetch("headrace://late/in") == tree
    assert nodes.total("origin_bytes") == size_of(tree)
    assert "no volume 'absent'" in command("ls", "headrace://absent", status=1).stderr
    own = "--catalog", tmp_path / "own.db"
    command("volume", "create", "own", *own)
    command("cp", "-r", f"{source}/", "headrace://own/in", *own)
    assert fetch("headrace://own/in", *own) == tree


def test_the_nodes_fetch_ahead_of_a_plan(team, link, nodes, origin):
    recipe = make_recipe(origin, 48)
    expected = take(headrace.Loader(recipe), 3)
    command("cp", f"{origin}/pair.*", f"{TEAM}/v1/")
    command("index", f"{TEAM}/v1/pair", "--output", f"{TEAM}/v1/set")
    link({"team/current": "v1"})
    for node in nodes.living:  # Indexing has filled their caches.
        node.stop()
        nodes.start("--origin", ROOT)
    recipe["sources"]["web"]["path"] = f"{TEAM}/current/set"
    cluster = nodes.environment()["HEADRACE_CLUSTER"]
    loader = headrace.Loader(recipe, memory="4MiB", cache_size=0, cluster=cluster)
    assert take(loader, 3) == expected
    wait_until(lambda: nodes.total("origin_bytes") >= 48 * MIB)
    assert nodes.total("served_bytes") < 36 * MIB


def test_a_model_is_published_and_followed(team, tmp_path):
    tree = files(2, 3 * MIB)
    command("cp", "-r", write_tree(tmp_path / "in", tree), f"{TEAM}/model")
    command("publish", f"{TEAM}/model", "--channel", "chat", "--wait")
    command("follow", "chat", "--into", tmp_path / "served", "--once")
    assert tree_of(tmp_path / "served/current") == tree


def test_checkpoints_make_their_intents(team, nodes):
    evaluation = Evaluation(store=f"{TEAM}/evaluated")
    with Checkpointer(f"{TEAM}/run", evaluation=evaluation) as checkpoints:
        checkpoints.save(1, state_of(1)).wait()
        wait_until(lambda: [one["state"] for one in command_json("intents", "--all")] == ["done"])
        checkpoints.expect_restore()
        wait_until(lambda: [one["state"] for one in command_json("intents")] == ["ready"])
    command("verify", f"{TEAM}/evaluated")


def test_a_tenant_keeps_its_quota_and_learns_nothing_from_links(team, direct, link, tmp_path):
    (tmp_path / "file").write_bytes(noise(1234))
    command("cp", tmp_path / "file", f"{ROOT}/other/secret", *direct)
    link({"team/link": "../other/secret"})
    assert [entry["size"] for entry in file_system().ls(TEAM)] == [0]
    command("volume", "quota", "v/team", "--bytes", "1000", *direct[:2])
    assert "has a quota" in command("rm", "-r", TEAM, status=1).stderr
    assert "quota" in command("cp", tmp_path / "file", f"{TEAM}/file", status=1).stderr
