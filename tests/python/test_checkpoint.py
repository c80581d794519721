"""The Checkpointer, in one process."""

import collections
import contextlib
import gc
import math
import os
import random
import shutil
import subprocess
import sys
import types
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
import torch.distributed.checkpoint as dcp
from support import ROOT, command, take, tree_of
from torch_support import bits, flip, small_model, train, trained

import headrace
from headrace.torch import Checkpointer, StorageReader, _devices, _paths, _tensors


def round_trip(place, saved, target, **options):
    with Checkpointer(place, **options) as checkpoints:
        checkpoints.save(1, saved).wait()
        assert checkpoints.restore(target) == 1
    return target


def folder_of(checkpoints, index=-1):
    return Path(checkpoints.list()[index]["path"])


def test_a_job_resumes_bit_for_bit(tmp_path, recipe):
    def job(seed):
        state = trained(seed, steps=0)
        state["scheduler"] = torch.optim.lr_scheduler.MultiStepLR(state["optimizer"], [1, 4])
        return state | {"data": headrace.torch.Loader(recipe), "dice": torch.Generator()}

    def go_on(state):
        for _ in range(3):
            train(state["model"], state["optimizer"], 1)
            state["scheduler"].step()
        draws = (
            torch.rand(1),
            torch.rand(1, generator=state["dice"]),
            random.gauss(0, 1),
            np.random.rand(),
        )
        return bits(
            [draws, take(state["data"], 2), {k: v for k, v in state.items() if k != "dice"}]
        )

    checkpoints = Checkpointer(tmp_path / "run")
    first = job(1)
    assert checkpoints.restore(first) is None
    go_on(first)
    saving = checkpoints.save(3, first)
    expected = go_on(first)  # At once: the values at the call are what is saved.
    assert saving.wait()
    assert (saving.staged, saving.written, saving.durable) == (True, True, True)
    assert 0 < saving.staged_seconds < saving.durable_seconds

    second = job(2)  # Its Adam has never stepped.
    weight = second["model"][1].weight
    assert Checkpointer(tmp_path / "run").restore(second) == 3
    assert second["model"][1].weight is weight
    assert go_on(second) == expected


def test_every_type_comes_back_and_opens_with_stock_safetensors(tmp_path):
    def noise(dtype, seed):
        data = torch.randint(256, (5, 3 * dtype.itemsize), generator=torch.manual_seed(seed))
        return (data % 2 if dtype == torch.bool else data).to(torch.uint8).view(dtype)

    assert set(_tensors.NAME_OF) >= set(safetensors.torch._SIZE)
    saved, target = ({str(t): noise(t, seed) for t in _tensors.NAME_OF} for seed in (1, 2))
    assert bits(round_trip(tmp_path, {"model": saved}, {"model": target})["model"]) == bits(saved)
    (file,) = tmp_path.glob("step-*/*.safetensors")
    assert bits(safetensors.torch.load_file(file)) == {
        f"model.{k}": v for k, v in bits(saved).items()
    }


def test_odd_tensors_come_back_under_every_name(tmp_path):
    def state(seed):
        torch.manual_seed(seed)
        tied, base = torch.rand(4, 4), torch.rand(300, 70, 30)
        return {
            "model": {"a": tied, "b": tied if seed == 1 else tied.clone(), "c": tied.clone().t()},
            "strided": [
                base.permute(2, 0, 1),
                torch.rand(9, 9)[1::2, 3],
                torch.rand(3).cfloat().conj(),
            ],
            "scalar": torch.tensor(seed),
            "empty": torch.empty(0, 3),
            'quote " and é#1': (torch.rand(2), seed),
            "step": 5 * seed,
        }

    assert bits(round_trip(tmp_path, state(1), state(2), memory="1MiB")) == bits(state(1))
    (file,) = tmp_path.glob("step-*/model-*.safetensors")
    assert set(safetensors.torch.load_file(file)) == {"model.a", "model.c"}


def test_plain_values_come_back_exactly(tmp_path):
    values = {
        "numbers": [2**200, -(2**63), 2**64 - 1, -0.0, 1.0, 5e-324, math.inf, True, None, 1 + 2j],
        "texts": ("é\0", "\ud800", b"\xff", bytearray(b"a"), Path("a/b")),
        "keys": {1: "a", "b": {(1, 2): 3, None: 4}, "$": {}},
        "sets": [{1}, frozenset({2}), collections.Counter([(3,), (3,)]), [], ()],
        "torch": [torch.bfloat16, torch.device("cpu"), torch.Size([2])],
        "numpy": [np.arange(6, dtype="i2").reshape(2, 3), np.float32(0.1)],
        "history": [{"loss": 1.5}, {}, {"loss": math.nan}],
    }
    assert repr(round_trip(tmp_path, {"v": values}, {"v": {}})["v"]) == repr(values)


def test_none_and_an_empty_dict_take_whatever_was_saved(tmp_path):
    saved = {"a": torch.rand(3), "b": {"c": [torch.rand(2), 1]}}
    assert bits(round_trip(tmp_path, saved, {"a": None, "b": {}})) == bits(saved)


def test_a_state_larger_than_the_memory_streams_through_it(tmp_path):
    saved = {"model": {str(n): torch.rand(n * 50_001) for n in range(12)}}
    with Checkpointer(tmp_path, memory="1MiB") as checkpoints:
        for step in range(3):
            checkpoints.save(step, saved)
        target = {"model": {}}
        assert checkpoints.restore(target) == 2
        assert checkpoints.stats()["staging_bytes"] <= 2**20
    assert bits(target) == bits(saved)


def test_staging_memory_is_reserved_and_reused(tmp_path):
    state = {"a": torch.rand(5_000_000)}
    checkpoints = Checkpointer(tmp_path)
    checkpoints.reserve(state)
    assert (reserved := checkpoints.stats()["staging_bytes"]) >= state["a"].nbytes
    for step in range(3):
        checkpoints.save(step, state).wait()
    assert checkpoints.stats()["staging_bytes"] == reserved


def test_weights_alone_read_no_optimizer_and_leave_the_random_state(tmp_path):
    checkpoints, state = Checkpointer(tmp_path), trained(1)
    checkpoints.save(1, state).wait()
    for file in folder_of(checkpoints).glob("optimizer-*"):
        file.unlink()
    model = small_model(2)
    before = torch.get_rng_state()
    checkpoints.restore({"model": model})
    assert bits(model) == bits(state["model"])
    assert torch.equal(torch.get_rng_state(), before)


def test_wrappers_and_the_order_of_parameters_do_not_matter(tmp_path):
    saved, model = trained(1), small_model(2)
    optimizer = torch.optim.AdamW(list(model.parameters())[::-1])
    round_trip(tmp_path, saved, {"model": torch.compile(model), "optimizer": optimizer})
    assert bits(optimizer.state[model[1].bias]) == bits(
        saved["optimizer"].state[saved["model"][1].bias]
    )
    alone = trained(3, steps=0)["optimizer"]
    Checkpointer(tmp_path).restore({"optimizer": alone})
    assert bits(alone) == bits(saved["optimizer"])


def test_moments_wider_than_their_parameters_are_not_rounded(tmp_path):
    def job():
        model = torch.nn.Linear(3, 3, dtype=torch.bfloat16)
        return {"model": model, "optimizer": torch.optim.SGD(model.parameters())}

    saved = job()
    saved["optimizer"].state[saved["model"].weight]["master"] = torch.rand(3, 3)
    assert bits(round_trip(tmp_path, saved, job())) == bits(saved)


@pytest.mark.parametrize(
    ("target", "words"),
    [
        (
            torch.zeros(2, 3, dtype=torch.int8),
            "saved as torch.float32, and its target is torch.int8",
        ),
        (torch.zeros(2, 3, dtype=torch.bfloat16), "cast=True"),
        (torch.zeros(3, 2), r"saved as \[2, 3\], and its target is \[3, 2\]"),
        ({"b": torch.zeros(1)}, "has no 'a.b'"),
    ],
)
def test_a_target_that_does_not_fit_is_refused_before_anything_changes(tmp_path, target, words):
    state = {"first": torch.zeros(2), "a": target}
    with pytest.raises(headrace.StateError, match=words):
        round_trip(tmp_path, {"first": torch.ones(2), "a": torch.ones(2, 3)}, state)
    assert not state["first"].any()


def test_casting_and_leniency_are_options(tmp_path):
    checkpoints, saved = Checkpointer(tmp_path), torch.rand(2, 3)
    checkpoints.save(1, {"a": saved})
    target = {"a": torch.zeros(2, 3, dtype=torch.bfloat16), "new": torch.ones(1)}
    checkpoints.restore(target, cast=True, strict=False)
    assert bits(target) == bits({"a": saved.bfloat16(), "new": torch.ones(1)})
    with pytest.raises(headrace.StateError):
        checkpoints.restore({"a": torch.zeros(2, 3, dtype=torch.int8)}, cast=True)


@pytest.mark.parametrize(
    ("state", "words"),
    [
        ({"a": object()}, "'a' holds a object, and checkpoints have no pickles"),
        ({"a.b": 1, "a": {"b": 2}}, "two things in the state have the name 'a.b'"),
        ({"a": torch.zeros(1, dtype=torch.complex128)}, "safetensors does not have"),
        ({"a": torch.zeros(1, device="meta")}, "meta device"),
        ({"a": torch.zeros(2).to_sparse()}, "must be dense"),
        ({"__metadata__": torch.zeros(1)}, "cannot be called"),
        ({1: 2}, "strings for keys"),
        (torch.nn.Linear(1, 1), "must be a dict"),
    ],
)
def test_what_cannot_be_saved_is_named(tmp_path, state, words):
    with Checkpointer(tmp_path) as checkpoints:
        with pytest.raises(headrace.UsageError, match=words):
            checkpoints.save(1, state)
        checkpoints.save(1, {}).wait()


@pytest.mark.parametrize(
    "option",
    [
        {"keep_last": 0},
        {"keep_every": -1},
        {"memory": 5},
        {"timeout": "soon"},
        {"local": "s3://a/b"},
    ],
)
def test_a_wrong_option_is_named(tmp_path, option):
    with pytest.raises(headrace.UsageError, match=next(iter(option))):
        Checkpointer(tmp_path, **option)


def test_a_damaged_checkpoint_names_the_last_good_one(tmp_path):
    checkpoints = Checkpointer(tmp_path)
    for step in 1, 2, 3:
        checkpoints.save(step, {"model": {"w": torch.full((999,), step)}}).wait()
    for index in 1, 2:
        flip(folder_of(checkpoints, index) / "model-00000.safetensors")
    target = {"model": {"w": torch.zeros(999, dtype=torch.int64)}}
    words = r"(?s)step-00000003.*model-00000.safetensors: tensor 'model.w'.*last good .* step 1,"
    with pytest.raises(headrace.CorruptError, match=words):
        checkpoints.restore(target)
    with pytest.warns(UserWarning, match="is damaged"):
        assert checkpoints.restore(target, fallback=True) == 1
    assert (target["model"]["w"] == 1).all()
    (folder_of(checkpoints, 0) / "checkpoint.json").unlink()
    with (
        pytest.warns(UserWarning),
        pytest.raises(headrace.CorruptError, match="no good checkpoint"),
    ):
        checkpoints.restore(target, fallback=True)


def test_the_latest_commit_wins_and_retention_follows_it(tmp_path):
    checkpoints = Checkpointer(tmp_path, keep_last=2, keep_every=100)
    for number, step in enumerate([100, 110, 120, 130, 140, 120]):
        checkpoints.save(step, {"number": number})
        if step == 110:
            checkpoints.pin(110)
    target = {"number": None}
    assert (checkpoints.restore(target), target) == (120, {"number": 5})
    assert [row["step"] for row in checkpoints.list()] == [100, 110, 140, 120]
    assert len(list(tmp_path.glob("step-*"))) == 4
    assert (checkpoints.restore(target, step=110), target) == (110, {"number": 1})
    with pytest.raises(headrace.NotFoundError, match="no checkpoint of step 130"):
        checkpoints.restore(target, step=130)


def test_a_copy_opens_elsewhere_and_opening_changes_nothing(tmp_path):
    previous = os.umask(0o022)
    try:
        checkpoints, saved = Checkpointer(tmp_path / "run"), trained(1)
        checkpoints.save(1, saved).wait()
        checkpoints.save(2, saved).wait()
    finally:
        os.umask(previous)
    for path in (tmp_path / "run").rglob("*"):
        assert path.stat().st_mode & 0o777 == (0o755 if path.is_dir() else 0o644)
    shutil.copytree(folder_of(checkpoints), tmp_path / "one")
    (tmp_path / "run").rename(tmp_path / "moved")
    before = tree_of(tmp_path)
    for name in "one", "moved":
        target = trained(2, steps=0)
        assert Checkpointer(tmp_path / name, keep_last=1).restore(target) == 2
        assert bits(target) == bits(saved)
    assert tree_of(tmp_path) == before


def test_a_background_failure_is_raised_once_at_wait_or_at_the_next_save(tmp_path):
    (tmp_path / "run").write_text("a file")
    checkpoints, state = Checkpointer(tmp_path / "run"), {"a": torch.ones(2)}
    with pytest.raises(headrace.StorageError, match="run"):
        checkpoints.save(1, state).wait()
    saving = checkpoints.save(2, state)
    while not saving.done():
        pass
    assert not saving.durable
    (tmp_path / "run").unlink()
    with pytest.raises(headrace.StorageError, match="the save of step 2 failed"):
        checkpoints.save(3, state)
    assert checkpoints.restore(state) == 3


def test_exit_waits_for_saves_and_fails_if_one_failed(tmp_path):
    script = """if True:
        import os, resource, signal, sys, torch, headrace.torch
        resource.setrlimit(resource.RLIMIT_FSIZE, (30_000_000, 30_000_000))
        headrace.torch.Checkpointer(sys.argv[1]).save(1, {"a": torch.ones(5_000_000)})
        headrace.torch.Checkpointer(sys.argv[1]).save(2, {"a": torch.ones(9_000_000)})
        if os.fork() == 0:
            sys.exit(0)
        assert os.wait()[1] == 0
    """
    done = subprocess.run(
        [sys.executable, "-c", script, tmp_path], capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 1
    assert done.stderr.count("the save of step 2 failed") == 1, done.stderr
    assert "Traceback" not in done.stderr
    assert [row["step"] for row in Checkpointer(tmp_path).list()] == [1]


def test_a_forked_child_answers_only_for_its_own_saves(tmp_path):
    script = """if True:
        import multiprocessing, os, sys, headrace.torch

        def save(name):
            if name:
                return headrace.torch.Checkpointer(f"{sys.argv[1]}/{name}").save(1, {"a": 1})

        def statuses():
            if os.fork() == 0:
                sys.exit(0)
            yield os.waitstatus_to_exitcode(os.wait()[1])
            for name in None, "good", "file":
                child = multiprocessing.get_context("fork").Process(target=save, args=(name,))
                child.start()
                child.join()
                yield child.exitcode

        failed = save("file")
        while not failed.done():
            pass
        # This one stays under way until rank 1 saves.
        core = headrace._core
        place, run = core.Place(os.fsencode(f"{sys.argv[1]}/pending")), core.new_run()
        first, second = (
            core.Saver(place, core.CommitOptions(), rank=rank, world_size=2, memory_bytes=2**20)
            for rank in range(2)
        )
        headrace.torch._saving.Engine(first)
        pending = first.save((7, run, 0), core.Snapshot(), [], print, 1, None)
        print(*statuses(), pending.is_done)
        second.save((7, run, 0), core.Snapshot(), [], print, 1, None).wait(None)
    """
    (tmp_path / "file").write_text("in the way")
    done = subprocess.run(
        [sys.executable, "-c", script, tmp_path], capture_output=True, text=True, timeout=120
    )
    assert (done.stdout, done.returncode) == ("0 0 0 1 False\n", 1), done.stderr
    assert (
        done.stderr.count("the save of step 1 failed") == 2
    )  # The parent's, and the last child's.
    assert Checkpointer(tmp_path / "good").restore({}) == 1


class Holder:
    def __init__(self, **items):
        self.items = items

    def state_dict(self):
        return self.items

    def load_state_dict(self, items):
        self.items = items


def test_an_object_gets_its_own_values_though_its_tensors_start_as_anothers(tmp_path):
    def job(weight, average):
        holder = Holder(average=average, dice=torch.Generator())
        return {"holder": holder, "model": {"w": weight}}

    saved, shared = job(torch.ones(3), torch.full((3,), 7.0)), torch.zeros(3)
    saved["holder"].items["dice"].manual_seed(5)
    target = round_trip(tmp_path, saved, job(shared, shared))
    assert (shared[0], target["holder"].items["average"][0]) == (1, 7)
    assert target["holder"].items["dice"].initial_seed() == 5


def by_tuples(seed):
    torch.manual_seed(seed)
    return {(0, "a.b 'é'"): torch.rand(3), ((1,), None): {"c": torch.rand(2)}, (): seed, "d": 4}


def test_tensors_under_tuple_keys_are_stored_as_tensors(tmp_path):
    saved, target = ({"a": by_tuples(n), "b": Holder(c=by_tuples(n))} for n in (1, 2))
    tensor = target["a"][0, "a.b 'é'"]
    assert bits(round_trip(tmp_path, saved, target)) == bits(saved)
    assert target["a"][0, "a.b 'é'"] is tensor
    (file,) = tmp_path.glob("step-*/a-*.safetensors")
    assert len(safetensors.torch.load_file(file)) == 2
    anything = {"a": {}}
    Checkpointer(tmp_path).restore(anything)
    assert bits(anything["a"]) == bits(saved["a"])
    through_dcp = {"a": by_tuples(3)}
    dcp.load(through_dcp, storage_reader=StorageReader(tmp_path))
    assert torch.equal(through_dcp["a"][0, "a.b 'é'"], tensor)


def test_tensors_under_tuple_keys_come_back_from_a_plain_value(tmp_path, monkeypatch):
    saved, target = ({"a": by_tuples(n), "b": Holder(c=by_tuples(n))} for n in (1, 2))
    with monkeypatch.context() as patch:
        patch.setattr(_paths, "_is_literal", lambda key: False)
        Checkpointer(tmp_path).save(1, saved).wait()
    assert not list(tmp_path.glob("step-*/*.safetensors"))
    Checkpointer(tmp_path).restore(target)
    assert bits(target) == bits(saved)


@pytest.mark.parametrize("key", ["(1", "[1]", "([],)", "(1, )", "7", "(f(),)"])
def test_a_saved_key_that_is_no_tuple_is_damage(key):
    with pytest.raises(headrace.CorruptError, match="does not fit its path"):
        _paths.split(f"a.{key}", f"k1 r{len(key)}")


def test_an_optimizer_with_other_groups_or_parameters_is_refused(tmp_path):
    model = small_model(1)

    def job(*layers):
        groups = [{"params": [p for n in group for p in model[n].parameters()]} for group in layers]
        return {"model": model, "optimizer": torch.optim.SGD(groups)}

    with pytest.raises(headrace.StateError, match="in group 1, and now has it in group 0"):
        round_trip(tmp_path, job([1], [2]), job([2], [1]))
    with pytest.raises(headrace.StateError, match=r"without the parameter '2\.weight'"):
        round_trip(tmp_path, job([1]), job([1, 2]))
    with pytest.raises(headrace.StateError, match="more than its 1 items"):
        round_trip(tmp_path, {"a": [torch.ones(1), torch.ones(1)]}, {"a": [torch.ones(1)]})


def test_a_folder_copied_into_an_empty_place_is_found(tmp_path):
    checkpoints = Checkpointer(tmp_path / "old")
    checkpoints.save(4, {"a": 1}).wait()
    shutil.copytree(folder_of(checkpoints), tmp_path / "new" / folder_of(checkpoints).name)
    assert Checkpointer(tmp_path / "new").restore({"a": 0}) == 4


def test_a_dropped_checkpointer_frees_its_threads(tmp_path):
    gc.collect()
    before = len(list(Path("/proc/self/task").iterdir()))
    for step in range(5):
        Checkpointer(tmp_path).save(step, {"a": 1}).wait()
    assert len(list(Path("/proc/self/task").iterdir())) <= before + 8


def test_targets_with_strides_are_filled_in_blocks(tmp_path, monkeypatch):
    monkeypatch.setattr(_devices, "_BOUNCE_BYTES", 256)
    saved = {"a": torch.rand(3, 5, 100), "b": torch.rand(7, 2)}
    target = {"a": torch.zeros(100, 5, 3).permute(2, 1, 0), "b": torch.zeros(2, 7).t()}
    assert bits(round_trip(tmp_path, saved, target)) == bits(saved)


def test_the_cuda_path_against_a_stand_in(tmp_path, monkeypatch):
    events = []
    runtime = types.SimpleNamespace(
        cudaHostRegister=lambda address, size, flags: events.append(("pin", address)) or 0,
        cudaHostUnregister=lambda address: events.append(("unpin", address)),
    )
    stream = types.SimpleNamespace(
        wait_stream=lambda other: events.append(("after", other)),
        synchronize=lambda: events.append(("synchronize", None)),
    )
    monkeypatch.setattr(torch.cuda, "device", contextlib.nullcontext)
    monkeypatch.setattr(_devices, "is_cuda", lambda tensor: True)
    monkeypatch.setattr(torch.cuda, "cudart", lambda: runtime)
    monkeypatch.setattr(torch.cuda, "Stream", lambda device: stream)
    monkeypatch.setattr(torch.cuda, "current_stream", lambda device: "the trainer's")
    monkeypatch.setattr(torch.cuda, "stream", contextlib.nullcontext)
    saved = {"a": torch.rand(999, 999).t()}  # The core leaves it to Python, as it does a GPU's.
    assert bits(round_trip(tmp_path, saved, {"a": None}, memory="1MiB")) == bits(saved)
    of = {kind: [what for k, what in events if k == kind] for kind, _ in events}
    assert 0 < len(set(of["pin"])) == len(of["pin"]) <= 8
    assert sorted(of["unpin"]) == sorted(of["pin"])
    assert of["after"] == ["the trainer's"] * len(of["synchronize"])


def test_a_checkpoint_of_version_1(tmp_path):
    """Two ranks saved it."""
    place = shutil.copytree(ROOT / "tests/golden/v1/checkpoints", tmp_path / "run")
    command("verify", place)
    target = {"model": {}, "extra": {}}
    assert Checkpointer(place).restore(target) == 7
    matrix = torch.arange(35.0).view(5, 7)
    model = {
        "rows": matrix,
        "columns": matrix.bfloat16(),
        "a": torch.arange(900),
        "b": torch.arange(900),
    }
    extra = {"betas": (0.9, math.inf), "big": 2**70, "items": [{1: b"x"}, torch.tensor(True)]}
    assert bits(target) == bits({"model": model, "extra": extra})


def test_a_spool_of_version_1(tmp_path):
    Checkpointer(tmp_path / "run", local=tmp_path / "local").save(1, {}).wait()
    shutil.rmtree(tmp_path / "run")
    shutil.copytree(
        ROOT / "tests/golden/v1/spool", next(tmp_path.glob("local/*")), dirs_exist_ok=True
    )
    target = {"model": {}, "step": 0}
    assert Checkpointer(tmp_path / "run", local=tmp_path / "local").restore(target) == 3
    assert bits(target) == bits({"model": {"a": torch.arange(5), "b": torch.ones(2, 2)}, "step": 3})
