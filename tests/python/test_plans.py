"""Loaders tell the nodes their plans."""

import json

import numpy as np
import pytest
from cluster_support import MIB, add_tenant
from support import command, command_json, take, wait_until

import headrace
from bench import corpus

pytest_plugins = ["cluster_fixtures"]


def make_recipe(folder, mib, **keys):
    """A step reads 128 KiB, and a window is one block of the nodes'."""
    corpus.write_pair(folder / "pair", np.full(mib * 128, 4096), seed=mib)
    command("index", folder / "pair", "--output", folder / "set")
    shape = {"seq_len": 4096, "global_batch": 16, "lanes": 1, "block_tokens": 1 << 20}
    return shape | {"window_blocks": 1, "sources": {"web": {"path": str(folder / "set")}}} | keys


def plans():
    return [one for one in headrace.Cluster().intents() if one["kind"] == "plan"]


def test_the_nodes_fetch_ahead_of_a_running_job(nodes, start, origin):
    recipe = make_recipe(origin, 64)
    expected = take(headrace.Loader(recipe), 3)
    start(2)
    options = {"memory": "8MiB", "cache_size": 0}
    # Two are one rank's model-parallel peers.
    loaders = [headrace.Loader(recipe, rank, 2, **options) for rank in (0, 0, 1)]
    next(loaders[0])
    assert take(loaders[1:], 3) == expected
    wait_until(lambda: nodes.total("origin_bytes") >= 64 * MIB)
    (plan,) = plans()
    assert nodes.total("served_bytes") < 48 * MIB

    def missed():
        zone = nodes.living[0].ask("GET", "/v1/status")["zones"]["default"]
        return zone["served_bytes"] - zone["hit_bytes"]

    for _ in range(500):
        next(loaders[1])
    wait_until(lambda: plans()[0]["step"] > 0)
    assert missed() < nodes.total("served_bytes") / 2
    wait_until(lambda: plans()[0]["read_bytes"] > 16 * MIB)
    for loader in loaders:
        loader.close()
    assert headrace.Cluster().intent(plan["id"])["state"] == "cancelled"


def test_warming_a_recipe_brings_only_its_steps(nodes, start, origin, tmp_path):
    recipe = make_recipe(origin, 64)
    lines = [f"{key} = {value}" for key, value in recipe.items() if key != "sources"]
    (tmp_path / "run.toml").write_text(
        "\n".join([*lines, f"sources.web.path = {json.dumps(str(origin / 'set'))}"])
    )
    start(2)
    intent = command_json("warm", tmp_path / "run.toml", "--steps", "160:320", "--wait")
    assert 20 * MIB <= intent["moved_bytes"] < 23 * MIB
    before = nodes.total("origin_bytes")
    loader = headrace.Loader(recipe | {"steps": 320}, 1, 2, cache_size=0)
    loader.seek(160)
    assert sum(1 for _ in loader) == 160
    assert nodes.total("origin_bytes") - before < MIB
    loader.seek(0)
    assert (
        headrace.Cluster().warm_run(loader.state_dict(), end_step=32, wait=True)["moved_bytes"]
        >= 4 * MIB
    )


def test_what_a_plan_needs_outlasts_what_was_read_later(start, origin):
    recipe = make_recipe(origin, 16)
    (origin / "other").mkdir()
    (origin / "other/f").write_bytes(bytes(100 * MIB))
    (node,) = start(1, "--cache-size", 0, "--memory", "48MiB")
    loader = headrace.Loader(recipe, 1, 2, cache_size=0)
    headrace.Cluster().warm_run(loader.state_dict(), end_step=128, wait=True)
    command("cp", origin / "other/f", origin.parent / "copy", "--bandwidth", "200MB/s")
    before = node.figure("origin_bytes")
    assert node.figure("evicted_blocks") > 20
    for _ in range(128):
        next(loader)
    assert node.figure("origin_bytes") - before < MIB


def test_a_refused_plan_is_a_warning_and_a_missing_grant_an_error(start, origin, use, capfd):
    recipe = make_recipe(origin, 4)
    expected = take(headrace.Loader(recipe), 5)
    start()
    stranger = add_tenant("stranger")
    use(add_tenant("ada", "--read", origin, "--intents", 0))
    loader = headrace.Loader(recipe)
    assert take(loader, 5) == expected
    wait_until(lambda: "may have 0 live intents" in capfd.readouterr().err)
    use(stranger)
    with pytest.raises(headrace.DeniedError, match="no grant"):
        headrace.Loader(recipe)
    with pytest.raises(headrace.DeniedError, match="no grant"):
        headrace.Cluster().warm_run(loader.state_dict())


def test_batches_are_the_same_when_nodes_die(start, origin):
    recipe = make_recipe(origin, 32)
    expected = take(headrace.Loader(recipe), 240)
    started = start(3)
    loader = headrace.Loader(recipe, memory="8MiB", cache_size=0)
    batches = []
    for node in started:
        batches += take(loader, 60)
        node.kill()
    assert batches + take(loader, 60) == expected
