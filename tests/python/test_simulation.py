"""The simulation of bench/, at sizes that take a moment."""

from dataclasses import replace

import pytest

from bench.simulation.calibration import simulated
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


SMALL_FILE = Job("files", 64, 8, file_bytes=2 * MIB)
IN_PARTS = Job("restore", 64, 8, file_bytes=128 * MIB, parts=8, tensors=32)


@pytest.mark.parametrize(
    ("job", "hint", "real"),
    [
        (SMALL_FILE, Hint(readers=64), 1.42),
        (IN_PARTS, None, 20.16),
        (IN_PARTS, Hint(readers=64), 11.27),
    ],
)
def test_it_stays_within_a_fifth_of_the_real_start_ups_in_the_docs(job, hint, real):
    scenario = Scenario(job, {"a": 8}, of_lab(12.5e6, 12.5e6), hint, reads_per_copy=8)
    assert simulated(scenario, "seconds") == pytest.approx(real, rel=0.2)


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
    assert run["seconds"] < 5 * run["read_bytes"] / (8 * RATE)
    assert run["origin_bytes"] < 1.7 * run["hinted_bytes"]
    assert (run["ready_at"] > 10) == from_hint  # The dead are waited for until they are out.


def test_a_silent_node_is_not_waited_for_again_by_the_next():
    job = Job("restore", 256, 8, files=256, file_bytes=256 * MIB, parts=256)
    run = simulate(Scenario(job, {"a": 24}, hint=Hint(), kills=Kills(1, after=0, spread=0.2)))
    assert 3 < run["seconds"] < 6


def test_weights_cross_once_and_while_they_are_saved():
    job = Job("restore", 8, 8, ("b",), files=400, file_bytes=4 * MIB, parts=8)
    unhinted = Scenario(job, {"a": 40, "b": 4}, save=Save(400 * MIB, commit_seconds=1))
    cold, hinted = simulate(unhinted), simulate(replace(unhinted, hint=Hint(("b",), lead=0)))
    assert hinted["seconds"] < cold["seconds"] / 2
    assert hinted["crossed_bytes"] == pytest.approx(400 * 4 * MIB, rel=0.02)


def test_a_plans_hint_brings_all_that_its_first_batch_reads():
    job = Job("first batch", 4, sources=2, tokens=10**10)
    run = simulate(Scenario(job, {"a": 4}, hint=Hint(readers=4)))
    assert run["origin_bytes"] <= run["hinted_bytes"]
    assert run["seconds"] < simulate(Scenario(job, {"a": 4}))["seconds"]
