"""The simulation of bench/, at sizes that take a moment."""

from dataclasses import replace

import pytest

from bench.simulation.machine import of_lab
from bench.simulation.scenarios import Hint, Job, Kills, Save, Scenario, simulate

MIB = 1 << 20
RATE = 100e6
RESTORE = Scenario(
    Job("restore", 64, 8, files=16, file_bytes=64 * MIB, parts=16),
    {"a": 8},
    of_lab(RATE, RATE),
    Hint(readers=4),
)


def test_a_seed_repeats_and_another_differs():
    assert simulate(RESTORE) == simulate(RESTORE) != simulate(replace(RESTORE, seed=1))


@pytest.mark.parametrize("seed", range(3))
def test_a_hinted_job_takes_its_bytes_over_the_capacity_and_reads_the_origin_once(seed):
    run = simulate(replace(RESTORE, seed=seed))
    assert 1 <= run["seconds"] / (run["read_bytes"] / (8 * RATE)) < 1.25
    assert run["origin_bytes"] == run["hinted_bytes"]
    assert run["moved_bytes"] == pytest.approx(run["copies"] * run["hinted_bytes"], rel=0.001)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("from_hint", [False, True])
def test_the_scheduler_makes_an_intent_whole_and_every_byte_arrives_as_nodes_die(seed, from_hint):
    kills = Kills(3, after=0.1, spread=1, from_hint=from_hint)
    machine = replace(RESTORE.machine, silence=3)
    run = simulate(replace(RESTORE, machine=machine, kills=kills, seed=seed))
    assert from_hint or run["failed_calls"] > 0
    assert run["read_bytes"] > 64 * 64 * MIB
    assert (run["ready_at"] > 10) == from_hint  # The dead are waited for until they are out.


def test_weights_cross_once_and_while_they_are_saved():
    job = Job("restore", 8, 8, ("b",), files=400, file_bytes=4 * MIB, parts=8)
    unhinted = Scenario(job, {"a": 40, "b": 4}, save=Save(400 * MIB, commit_seconds=1))
    cold, hinted = simulate(unhinted), simulate(replace(unhinted, hint=Hint(("b",), lead=0)))
    assert hinted["written_at"] < hinted["committed_at"] < hinted["told_at"]
    assert hinted["seconds"] < cold["seconds"] / 2
    assert hinted["crossed_bytes"] == pytest.approx(400 * 4 * MIB, rel=0.02)


def test_a_plans_hint_brings_all_that_its_first_batch_reads():
    job = Job("first batch", 4, sources=2, tokens=10**10)
    run = simulate(Scenario(job, {"a": 4}, hint=Hint(readers=4)))
    assert run["origin_bytes"] <= run["hinted_bytes"]
    assert run["seconds"] < simulate(Scenario(job, {"a": 4}))["seconds"]
