"""Checkpoints tell the nodes of restores and of evaluation."""

import shutil
import subprocess
import threading

import pytest
import torch
from cluster_support import MIB, add_tenant
from support import HEADRACE, command, command_json, missing, tree_of, wait_until
from torch_support import bits, flip, on_ranks, trained

import headrace
from headrace.torch import Checkpointer, Evaluation

pytest_plugins = ["cluster_fixtures"]


def state(seed):
    torch.manual_seed(seed)
    return {
        "model": {"w": torch.rand(MIB), "b": torch.rand(7)},
        "optimizer": {"m": torch.rand(2 * MIB)},
    }


def size_of(files):
    return sum(file.stat().st_size for file in files)


@pytest.fixture
def zones(start, origin, tmp_path):
    (tmp_path / "far").mkdir()
    config = tmp_path / "far.toml"
    config.write_text('origins = [{ place = "far", zone = "b" }]')
    start(2, "--zone", "a", "--origin-zone", "a")
    start(2, "--zone", "b", "--origin-zone", "a", "--config", config)
    return tmp_path / "far"


def restore_model(place):
    own = trained(9)
    checkpoints = Checkpointer(place)
    checkpoints.restore({"model": own["model"]})
    return bits(own["model"])


def test_a_restoring_job_names_the_files_that_it_reads(nodes, start, origin):
    saved = trained(1)
    Checkpointer(origin).save(5, saved).wait()
    start(2)
    assert on_ranks(2, restore_model, origin) == [bits(saved["model"])] * 2
    assert nodes.total("served_bytes") > 0
    for intent in command_json("intents", "--all"):
        assert (intent["include"], intent["readers"], intent["state"]) == (
            ["model-"],
            2,
            "cancelled",
        )


def test_a_job_can_announce_its_restore_early(nodes, start, origin):
    checkpoints = Checkpointer(origin)
    checkpoints.expect_restore()  # With no cluster, and no checkpoint.
    checkpoints.save(5, state(1)).wait()
    start(2)
    checkpoints = Checkpointer(origin)
    checkpoints.expect_restore(keys="model")
    wait_until(lambda: [one["state"] for one in headrace.Cluster().intents()] == ["ready"])
    assert nodes.total("origin_bytes") == size_of(
        [*origin.glob("*/model-*"), *origin.glob("*/*.json")]
    ) - size_of(origin.glob("*/rank-*"))
    own = {"model": state(2)["model"]}
    assert checkpoints.restore(own) == 5
    assert bits(own["model"]) == bits(state(1)["model"])
    assert headrace.Cluster().intents() == []


def test_a_mended_file_is_read_afresh(start, origin):
    Checkpointer(origin).save(5, state(1)).wait()
    (shard,) = origin.glob("*/model-00000.safetensors")
    start()
    flip(shard)
    with pytest.raises(headrace.CorruptError, match="model-00000"):
        Checkpointer(origin).restore(state(2))
    flip(shard)
    assert Checkpointer(origin).restore(state(2)) == 5


def test_evaluated_steps_reach_the_other_zones_cache(nodes, zones, origin, tmp_path):
    evaluation = Evaluation(every=2, zone="b", keep=2)
    with Checkpointer(origin / "run", evaluation=evaluation, zone="a") as checkpoints:
        for step in range(1, 8):
            checkpoints.save(step, state(step)).wait()
            for intent in headrace.Cluster().intents():
                headrace.Cluster().wait(intent["id"], 60)
    assert [intent["id"][:13] for intent in command_json("intents")] == [
        "step-00000004",
        "step-00000006",
    ]
    weights = [
        *origin.glob("run/step-0000000[246]*/model-*"),
        *origin.glob("run/step-0000000[246]*/checkpoint.json"),
    ]
    assert nodes.total("cross_zone_bytes") == size_of(weights)
    command(
        "checkpoint",
        "merge",
        origin / "run",
        "--step",
        6,
        "-o",
        tmp_path / "far-merge",
        "--zone",
        "b",
    )
    assert nodes.total("cross_zone_bytes") - size_of(weights) < 4096  # The commit records.
    command(
        "checkpoint",
        "merge",
        origin / "run",
        "--step",
        6,
        "-o",
        tmp_path / "merge",
        "--cluster",
        "none",
    )
    assert tree_of(tmp_path / "far-merge") == tree_of(tmp_path / "merge")


def test_weights_leave_while_the_rest_is_written_and_the_manifest_goes_last(
    nodes, zones, origin, tmp_path
):
    Checkpointer(tmp_path / "whole").save(3, state(3)).wait()
    (whole,) = (tmp_path / "whole").glob("step-*")
    folder, copy = origin / "run" / whole.name, zones / "run" / whole.name
    asked = {
        "kind": "checkpoint",
        "place": str(folder),
        "include": ["model-"],
        "destination": str(zones / "run"),
    }
    node = nodes.living[0]
    route = "/v1/intents/" + node.ask("POST", "/v1/intents", asked)["id"]
    assert node.ask("GET", route)["state"] == "waiting"
    command("cp", f"{whole}/model-*", f"{folder}/")
    wait_until(lambda: len(list(copy.glob("model-*"))) == 2)
    command("cp", "-r", whole, folder)
    wait_until(lambda: node.ask("GET", route)["state"] == "waiting")
    assert command_json("checkpoint", "list", zones / "run") == []  # It is not committed yet.
    shutil.copytree(tmp_path / "whole/commits", origin / "run/commits")
    wait_until(lambda: node.ask("GET", route)["state"] == "done")
    assert sorted(file.name for file in copy.iterdir()) == [
        "checkpoint.json",
        "model-00000.safetensors",
        "model-00000.safetensors.sum",
    ]
    command("verify", zones / "run")
    own = {"model": state(0)["model"]}
    assert Checkpointer(zones / "run", cluster="none").restore(own) == 3
    assert bits(own["model"]) == bits(state(3)["model"])


def save_for_evaluation(place, store):
    with Checkpointer(place, evaluation=Evaluation(store=store), zone="a") as checkpoints:
        checkpoints.save(1, trained(1))


def test_a_durable_copy_in_a_bucket_survives_a_nodes_death(nodes, start, origin, bucket):
    start(1, "--zone", "a", "--origin-zone", "a", "--dead-after", "2s")
    far = start(
        3, "--zone", "b", "--origin", origin, "--origin", f"s3://{bucket}", "--dead-after", "2s"
    )
    killer = threading.Thread(
        target=lambda: (wait_until(lambda: any(origin.glob("run/step-*"))), far[2].kill())
    )
    killer.start()
    on_ranks(2, save_for_evaluation, origin / "run", f"s3://{bucket}/run")
    killer.join()
    (intent,) = command_json("intents", "--all")
    assert command_json("intents", "wait", intent["id"])["state"] == "done"
    command("verify", f"s3://{bucket}/run")
    assert restore_model(f"s3://{bucket}/run") == bits(trained(1)["model"])


def test_trouble_with_the_cluster_never_fails_a_save(nodes, zones, origin, use, capfd):
    use(add_tenant("ada", "--read", origin))
    with Checkpointer(origin, evaluation=Evaluation(store=zones)) as checkpoints:
        checkpoints.save(1, state(1)).wait()
        assert "no grant to write" in capfd.readouterr().err
        for node in nodes.living:
            node.kill()
        checkpoints.save(2, state(2)).wait()
        assert "step 2 is not sent to evaluation" in capfd.readouterr().err
        assert checkpoints.restore(state(0)) == 2


def test_an_old_intent_that_could_not_be_cancelled_goes_at_the_next_save(
    nodes, start, origin, capfd
):
    (node,) = start()
    with Checkpointer(origin, evaluation=Evaluation(zone="default", keep=1)) as checkpoints:

        def live_steps():
            return [int(one["id"].split("-")[1]) for one in headrace.Cluster().intents()]

        checkpoints.save(1, state(1)).wait()
        wait_until(lambda: [one["state"] for one in headrace.Cluster().intents()] == ["ready"])
        node.kill()
        checkpoints.save(2, state(2)).wait()
        wait_until(lambda: "step 2 is not sent" in capfd.readouterr().err)
        nodes.start("--origin", origin, like=node)
        assert live_steps() == [1]
        checkpoints.save(3, state(3)).wait()
        wait_until(lambda: live_steps() == [3])


def test_a_resumed_job_counts_the_intents_of_its_earlier_runs(start, origin):
    start()
    cached = Evaluation(zone="default", keep=2)

    def run(place, steps, evaluation=cached):
        with Checkpointer(origin / place, evaluation=evaluation) as checkpoints:
            for step in steps:
                checkpoints.save(step, state(step)).wait()
        return [int(one["id"].split("-")[1]) for one in headrace.Cluster().intents()]

    (origin / "copies").write_text("in the way, so that the copy stays unfinished")
    assert run("job/inner", [1]) == [1]
    assert run("job", [2], Evaluation(store=origin / "copies")) == [1, 2]
    assert run("job", [3, 4]) == [1, 2, 3, 4]
    assert run("job", [5]) == [1, 2, 4, 5]
    assert run("job", [6, 7]) == [1, 2, 6, 7]


def test_evaluation_needs_a_cluster_and_a_target(tmp_path):
    with pytest.raises(headrace.UsageError, match="needs a cluster"):
        Checkpointer(tmp_path, evaluation=Evaluation(zone="b"))
    with pytest.raises(headrace.UsageError, match="a zone or a store"):
        Checkpointer(tmp_path, evaluation=Evaluation(every=5))


def test_a_copy_goes_on_when_nodes_join_and_fails_when_its_source_is_removed(nodes, start, origin):
    start()
    (origin / "copies").write_text("in the way")
    evaluation = Evaluation(store=origin / "copies", keys=["model", "optimizer"])
    cluster = headrace.Cluster()

    def intents():
        return {int(one["id"].split("-")[1]): one for one in cluster.intents(ended=True)}

    with Checkpointer(origin / "run", evaluation=evaluation, keep_last=2) as checkpoints:
        for step in 1, 2, 3:
            checkpoints.save(step, state(step)).wait()
    wait_until(lambda: "copies" in intents()[3]["problem"])
    start(3)
    (origin / "copies").unlink()
    wait_until(
        lambda: [intents()[step]["state"] for step in (1, 2, 3)] == ["failed", "done", "done"]
    )
    assert [row["step"] for row in command_json("checkpoint", "list", origin / "copies")] == [2, 3]


def test_a_key_that_the_state_lacks_is_warned_of(start, origin, capfd):
    start()
    with Checkpointer(origin, evaluation=Evaluation(zone="default", keys="modle")) as checkpoints:
        checkpoints.save(1, state(1))
    assert "nothing under 'modle'" in capfd.readouterr().err


@pytest.mark.parametrize("hidden", ["origin", "parent"])
def test_a_host_without_the_mount_merges_through_the_nodes(start, tmp_path, hidden):
    origin = tmp_path / "mount/origin"
    Checkpointer(origin / "run").save(7, state(1)).wait()
    start(1, "--origin", origin)
    command("checkpoint", "merge", origin / "run", "-o", tmp_path / "expected")
    merge = f"{HEADRACE} checkpoint merge {origin}/run -o {tmp_path}"
    covered = origin if hidden == "origin" else origin.parent
    script = f"mount -t tmpfs none {covered}; {merge}/a; {merge}/b"
    done = subprocess.run(["unshare", "-rm", "sh", "-ec", script], capture_output=True, text=True)
    if done.stderr.startswith("unshare:"):
        missing(done.stderr)
    assert done.returncode == 0, done.stderr
    assert tree_of(tmp_path / "a") == tree_of(tmp_path / "b") == tree_of(tmp_path / "expected")
