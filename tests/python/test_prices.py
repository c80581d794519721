"""Nodes that have prices decline the hints that cannot pay."""

import os

import pytest
import torch
from cluster_support import MIB, add_tenant, fetch, files
from support import command, command_json, wait_until, write_tree

import headrace
from headrace.torch import Checkpointer, Evaluation

pytest_plugins = ["cluster_fixtures"]

TREE = files(2, MIB)
# A GPU waits a second for a megabyte, and that is worth 1. A wasted megabyte costs 0.75.
PRICES = "gpu_hour=3600", "origin_rate=1MB", "origin_gb=750", "gpus=1"


def priced(*prices):
    return [word for price in prices for word in ("--price", price)]


def hint_and_end(place, is_read, **options):
    cluster = headrace.Cluster()
    intent = cluster.warm(place, wait=True, **options)
    if is_read:
        assert fetch(place) == TREE
        wait_until(lambda: cluster.intent(intent["id"])["read_bytes"] == 2 * MIB)
    cluster.cancel(intent["id"])


@pytest.fixture
def places(origin):
    for number in range(6):
        write_tree(origin / str(number), TREE)
    return [origin / str(number) for number in range(6)]


def test_wrong_hints_make_a_tenants_next_one_not_worth_it(start, origin, places):
    start(2, *priced(*PRICES))
    for place in places[:2]:  # At a precision of a half, the second gains 0.5 and costs 0.375.
        hint_and_end(place, is_read=False)
    said = command("warm", places[2], status=1).stderr
    assert f"{places[2]}: the hint cannot pay. For 1 GPU it saves at most 0.00019 GPU-hours" in said
    assert "worth 0.7, and it costs 1 in network" in said
    assert "33% of it will be read" in said
    with pytest.raises(headrace.DeniedError, match="cannot pay"):
        headrace.Cluster().warm(places[2])
    assert command_json("intents") == []
    assert fetch(places[2]) == TREE

    other = os.environ | add_tenant("other", "--read", origin)
    assert command_json("warm", places[3], "--wait", env=other)["state"] == "ready"
    assert command_json("publish", places[4], "--channel", "chat")["release"] == 1

    hint_and_end(places[5], is_read=True, gpus=2)  # Which mends the record.
    assert command_json("warm", places[2], "--wait")["state"] == "ready"


def test_a_short_lead_or_many_copies_can_tip_it(start, places, tmp_path):
    config = tmp_path / "node.toml"
    config.write_text(
        '[prices]\ngpu_hour = 3600\norigin_rate = "1MB"\ncore_hour = 1.38e7\ngpus = 4'
    )
    start(3, "--config", config)  # A copy too many costs 3.8 for a megabyte, which is worth 4.
    assert "cannot pay" in command("warm", places[0], "--copies", 3, status=1).stderr
    command("warm", places[0], "--copies", 3, "--gpus", 8)
    assert (
        "cannot pay"
        in command("warm", places[1], "--copies", 2, "--within", "0.1s", status=1).stderr
    )
    command("warm", places[1], "--copies", 2)


def test_without_a_price_for_gpus_nothing_is_declined(start, places):
    start(1, *priced("origin_gb=1e9", "cache_gb_month=1e9"))
    for place in places[:3]:
        hint_and_end(place, is_read=False)
    assert len(command_json("intents", "--all")) == 3


def test_a_checkpoint_is_judged_once_it_has_a_size(start, origin):
    start(1, *priced("gpu_hour=3600", "origin_rate=1MB", "cache_gb_month=7.3e6"))
    cluster = headrace.Cluster()

    def save(name, gpus):  # A megabyte costs 10 to hold for the hour of its lead.
        evaluation = Evaluation(zone="default", gpus=gpus)
        with Checkpointer(origin / name, evaluation=evaluation) as checkpoints:
            checkpoints.save(1, {"model": {"w": torch.rand(MIB)}})
        return next((origin / name).glob("step-*")).name

    assert cluster.wait(save("many", 64))["state"] == "ready"
    with pytest.raises(headrace.StorageError, match=r"is failed: .*cannot pay\. For 2 GPUs"):
        cluster.wait(save("few", 2))
    assert Checkpointer(origin / "few").restore({"model": {"w": torch.zeros(MIB)}}) == 1


@pytest.mark.parametrize(
    ("price", "words"),
    [
        ("gpu_hour", "a price is NAME=VALUE, not 'gpu_hour'"),
        ("gpu_hours=2", "gpu_hour"),
        ("gpu_hour=$2", "gpu_hour must be a number"),
        ("GPU-Hour=-1", "gpu_hour must be from 0"),
        ("origin_rate=0", "origin_rate must be above 0"),
    ],
)
def test_a_wrong_price_is_named(origin, price, words):
    assert words in command("serve", "--origin", origin, "--price", price, status=2).stderr
