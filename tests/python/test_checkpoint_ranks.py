"""Real jobs of several processes, on gloo."""

import contextlib
import os
import signal
from pathlib import Path

import pytest
import safetensors.torch
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from support import command
from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict
from torch.distributed.fsdp import FullyShardedDataParallel, fully_shard
from torch.distributed.tensor import DTensor, Partial, Shard, distribute_tensor
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from torch.distributed.tensor.placement_types import _StridedShard
from torch_support import bits, flip, on_ranks, small_model, train, trained

import headrace
from headrace.torch import Checkpointer, StorageReader, StorageWriter


def parallel(layout, seed):
    model, size = small_model(seed), dist.get_world_size()
    styles = {"1": ColwiseParallel(), "2": RowwiseParallel()}
    if layout == "ddp":
        model = torch.nn.parallel.DistributedDataParallel(model)
    elif layout == "tp":
        parallelize_module(model, dist.init_device_mesh("cpu", (size,)), styles)
    elif layout == "fsdp":
        fully_shard(model, mesh=dist.init_device_mesh("cpu", (size,)))
    else:
        mesh = dist.init_device_mesh("cpu", (size // 2, 2), mesh_dim_names=("dp", "tp"))
        if layout == "fsdp+tp":
            parallelize_module(model, mesh["tp"], styles)
        fully_shard(model, mesh=mesh if layout == "hsdp" else mesh["dp"])
    return {"model": model, "optimizer": torch.optim.AdamW(model.parameters(), foreach=False)}


def gathered(state):
    return bits(state | {"model": getattr(state["model"], "module", state["model"])})


def save(place, layouts):
    expected = {}
    for step, layout in enumerate(layouts):
        state = parallel(layout, seed=step)
        train(**state)
        with Checkpointer(place) as checkpoints:
            checkpoints.save(step, state)
        expected[step] = gathered(state)
    return expected


def restore(place, layouts, expected):
    checkpoints = Checkpointer(place)
    for layout in layouts:
        for step in expected:
            state = parallel(layout, seed=99)
            assert checkpoints.restore(state, step) == step
            assert gathered(state) == expected[step], (layout, step)
            train(**state, steps=1)


def stored(folder):
    return [
        item
        for f in folder.glob("*.safetensors")
        for item in safetensors.torch.load_file(f).items()
    ]


def test_saved_on_four_ranks_in_any_layout_and_restored_in_any_other(tmp_path):
    layouts = ["ddp", "fsdp", "hsdp", "fsdp+tp", "tp"]
    expected = on_ranks(4, save, tmp_path, layouts)[0]
    on_ranks(2, restore, tmp_path, ["fsdp", "tp"], expected)
    on_ranks(3, restore, tmp_path, ["fsdp", "ddp"], expected)
    on_ranks(4, restore, tmp_path, ["fsdp+tp"], expected)
    command("verify", tmp_path)
    folders = sorted(tmp_path.glob("step-*"))
    assert len({sum(tensor.nbytes for _, tensor in stored(folder)) for folder in folders}) == 1
    assert len(list(folders[0].glob("optimizer-*.safetensors"))) == 4


def save_own_things(place):
    rank = dist.get_rank()
    torch.manual_seed(rank)
    half = dist.init_device_mesh("cpu", (2, 2), mesh_dim_names=("stage", "dp"))["dp"]
    stage = {
        f"plain{rank // 2}": torch.full((4,), rank // 2),
        f"sharded{rank // 2}": distribute_tensor(torch.arange(5) + rank // 2, half, [Shard(0)]),
    }
    everywhere = distribute_tensor(torch.arange(6), half, [Shard(0)])
    state = {
        "model": stage,
        f"own{rank}": torch.tensor(rank),
        "both": {"t": everywhere},
        "rank": rank,
    }
    checkpoints = Checkpointer(place)
    checkpoints.save(1, state)
    expected = torch.rand(3)
    checkpoints.restore(state)
    assert torch.equal(torch.rand(3), expected)
    assert state["rank"] == 0
    return expected.tolist()


def restore_without_random(place):
    checkpoints, before = Checkpointer(place), torch.get_rng_state()
    checkpoints.restore({"rank": None})
    assert torch.equal(torch.get_rng_state(), before)
    with pytest.raises(headrace.StateError, match="no random state for a job of 2"):
        checkpoints.restore({"rank": None}, random=True)


def test_pipeline_stages_and_each_ranks_own_things(tmp_path):
    assert len(set(map(tuple, on_ranks(4, save_own_things, tmp_path)))) == 4
    on_ranks(2, restore_without_random, tmp_path)
    target = {"model": {}, "own3": None}
    Checkpointer(tmp_path).restore(target)
    assert {name: tensor.tolist() for name, tensor in target["model"].items()} == {
        "plain0": [0] * 4,
        "plain1": [1] * 4,
        "sharded0": [0, 1, 2, 3, 4],
        "sharded1": [1, 2, 3, 4, 5],
    }
    assert target["own3"] == 3
    assert sum(t.numel() for _, t in stored(next(tmp_path.glob("step-*")))) == 8 + 10 + 4 + 6


def save_the_unusual(place):
    rank, mesh = dist.get_rank(), dist.init_device_mesh("cpu", (2,))
    torch.manual_seed(rank)
    stage, norm = torch.nn.Linear(2, 2), torch.nn.BatchNorm1d(4)
    norm(torch.rand(3, 4))
    optimizer = torch.optim.Adam(stage.parameters())
    stage(torch.rand(2)).sum().backward()
    optimizer.step()
    local = torch.tensor([0, 1, 4, 5]) + 2 * rank
    fused = DTensor.from_local(local, mesh, [_StridedShard(0, split_factor=2)])
    state = {f"stage{rank}": stage, "optimizer": optimizer, "norm": norm, "fused": fused}
    expected = bits([optimizer, local, norm])
    checkpoints = Checkpointer(place)
    checkpoints.save(1, state)
    local.zero_()
    optimizer.state.clear()
    checkpoints.restore(state)
    assert bits([optimizer, local]) == expected[:2]
    return expected[2], bits(norm)


def test_stages_of_one_shape_strided_shards_and_buffers_that_differ(tmp_path):
    (first, _), (second, restored) = on_ranks(2, save_the_unusual, tmp_path)
    assert first == restored != second
    target = {"fused": None}
    Checkpointer(tmp_path).restore(target)
    assert target["fused"].tolist() == list(range(8))


class Overriding(torch.nn.Sequential):
    def state_dict(self):
        return super().state_dict()


def save_buffers(place):
    def job():
        strided = torch.nn.Linear(4, 4)
        for number in range(4):
            strided.register_buffer(f"buffer{number}", torch.zeros(4, 6).t())
        layers = torch.nn.Sequential(*(torch.nn.BatchNorm1d(4) for _ in range(3)))
        fully_shard(layers, mesh=dist.init_device_mesh("cpu", (2,)))
        return {
            "sharded": layers,
            "bare": torch.nn.BatchNorm1d(4, affine=False),
            "overriding": Overriding(*(torch.nn.BatchNorm1d(4) for _ in range(3))),
            "strided": strided,
        }

    state = job()
    for module in state.values():
        for buffer in module.buffers():
            buffer.fill_(5 + dist.get_rank())
    checkpoints, target = Checkpointer(place), job()
    checkpoints.save(1, state)
    checkpoints.restore(target)
    return {key: {b.max().item() for b in module.buffers()} for key, module in target.items()}


def test_buffers_are_the_first_ranks_in_any_module(tmp_path):
    expected = {key: {5} for key in ("sharded", "bare", "overriding", "strided")}
    assert on_ranks(2, save_buffers, tmp_path) == [expected] * 2


def use_fsdp1(place):
    checkpoints, plain = Checkpointer(place), trained(1)
    checkpoints.save(1, plain).wait()
    for use_orig_params in False, True:
        model = FullyShardedDataParallel(
            small_model(2), device_id=torch.device("cpu"), use_orig_params=use_orig_params
        )
        state = {"model": model, "optimizer": torch.optim.AdamW(model.parameters())}
        train(**state)
        words = "(?s)optimizer of FullyShardedDataParallel.*use fully_shard"
        with pytest.raises(headrace.UsageError, match=words):
            checkpoints.save(2, state)
        with pytest.raises(headrace.UsageError, match=words):
            checkpoints.restore(state, 1)
        checkpoints.restore({"model": model}, 1)
        checkpoints.save(3, {"model": model}).wait()
        target = small_model(3)
        checkpoints.restore({"model": target})
        assert bits(target) == bits(plain["model"])
    return [row["step"] for row in checkpoints.list()]


def test_fsdp1_has_its_optimizer_refused_and_its_weights_saved_whole(tmp_path):
    assert on_ranks(2, use_fsdp1, tmp_path) == [[1, 3]] * 2


def fail_once(place):
    checkpoints = Checkpointer(place, local=place.parent / "local")
    for step in range(4):
        with contextlib.suppress(headrace.UsageError):
            checkpoints.save(
                step, {"a": object() if (step, dist.get_rank()) in [(0, 1), (3, 1)] else 1}
            )
        with contextlib.suppress(headrace.UsageError):
            checkpoints.restore({})
    with contextlib.suppress(headrace.UsageError):
        checkpoints.close()


def test_one_failure_costs_one_save_and_no_restart(tmp_path):
    on_ranks(2, fail_once, tmp_path / "run")
    checkpoints = Checkpointer(tmp_path / "run", local=tmp_path / "local")
    assert [row["step"] for row in checkpoints.list()] == [1, 2]


def save_back_to_back(place):
    checkpoints = Checkpointer(place, keep_last=1, memory="1MiB")
    state = {"model": {str(n): torch.zeros(200_000) for n in range(6)}}
    for step in range(12):
        for tensor in state["model"].values():
            tensor.fill_(step)
        saving = checkpoints.save(step, state)
        dist.barrier()
    saving.wait()
    dist.barrier()  # Rank 0 removes the old step after it has told the others.
    assert [row["step"] for row in checkpoints.list()] == [11]
    target = {"model": {}}
    checkpoints.restore(target)
    assert bits(target) == bits(state)


def test_back_to_back_saves_and_barriers(tmp_path):
    on_ranks(3, save_back_to_back, tmp_path)
    assert len(list(tmp_path.glob("step-*"))) == 1


def misbehave(place):
    rank, state = dist.get_rank(), {"a": torch.ones(3)}
    hasty = Checkpointer(place, timeout=2)
    if rank != 1:
        with pytest.raises(headrace.StorageError, match="rank 1 did not save it within 2"):
            hasty.save(1, state).wait()
        with pytest.raises(headrace.StorageError, match="rank 1 did not take part"):
            hasty.restore(state)
    checkpoints = Checkpointer(place)
    with pytest.raises(headrace.UsageError, match="'a' holds a object"):
        checkpoints.save(2, {"a": object()} if rank == 2 else state).wait()
    with pytest.raises(headrace.UsageError, match=r"'a' is F32 \[4\].* on rank 0, and F32 \[5\]"):
        checkpoints.save(3, {"a": torch.ones(rank + 4)}).wait()
    with pytest.raises(headrace.UsageError, match="partial sum"):
        mesh = dist.init_device_mesh("cpu", (3,))
        checkpoints.save(4, {"a": DTensor.from_local(torch.ones(1), mesh, [Partial()])})
    checkpoints.save(5, state).wait()
    assert [row["step"] for row in checkpoints.list()] == [5]
    with pytest.raises(headrace.StateError, match="has no 'b'"):
        checkpoints.restore({"b": torch.ones(3)} if rank == 1 else state)


def test_one_ranks_trouble_is_named_on_all(tmp_path):
    on_ranks(3, misbehave, tmp_path)
    assert len(list(tmp_path.glob("step-*"))) == 1


def meet_damage(place):
    mesh = dist.init_device_mesh("cpu", (4,))
    checkpoints = Checkpointer(place)
    for step in 1, 2, 3:
        state = {"model": {"w": distribute_tensor(torch.full((8, 9), step), mesh, [Shard(0)])}}
        checkpoints.save(step, state).wait()
    if dist.get_rank() == 0:
        _, second, third = (Path(row["path"]) for row in checkpoints.list())
        flip(second / "model-00003.safetensors")
        (third / "model-00002.safetensors").unlink()
    dist.barrier()
    with pytest.raises(headrace.CorruptError, match=r"(?s)model-00002.*'model.w'.*is step 1,"):
        checkpoints.restore(state)
    with pytest.warns(UserWarning):
        assert checkpoints.restore(state, fallback=True) == 1
    assert (state["model"]["w"].full_tensor() == 1).all()


def test_damage_that_one_rank_meets_turns_them_all_back(tmp_path):
    on_ranks(4, meet_damage, tmp_path)


def read_a_share(place):
    mesh = dist.init_device_mesh("cpu", (8,))
    model = {
        str(n): distribute_tensor(torch.zeros(808, 333), mesh, [Shard(0)], src_data_rank=None)
        for n in range(10)
    }
    checkpoints = Checkpointer(place)
    checkpoints.restore({"model": model})
    assert (model["7"].to_local()[0] == 101 * dist.get_rank()).all()
    return checkpoints.stats()["restore"]["bytes_read"] / (10 * 101 * 333 * 4)


def test_one_rank_of_eight_reads_its_eighth(tmp_path):
    rows = torch.arange(808.0)[:, None].expand(808, 333)
    Checkpointer(tmp_path).save(1, {"model": {str(n): rows.clone() for n in range(10)}}).wait()
    assert all(1 < ratio < 1.1 for ratio in on_ranks(8, read_a_share, tmp_path))


def die_while_saving(place, local):
    state = parallel("fsdp", seed=1)
    checkpoints = Checkpointer(place, local=local)
    checkpoints.save(1, state).wait()
    torch.save(gathered(state), place.parent / f"old-{dist.get_rank()}")
    train(**state)
    torch.save(gathered(state), place.parent / f"new-{dist.get_rank()}")
    if dist.get_rank() == 0:
        (place / "commits").rename(place / "away")
        (place / "commits").write_text("in the way")
    dist.barrier()
    checkpoints.save(1, state).wait_written()
    dist.barrier()
    os.kill(os.getpid(), signal.SIGKILL)


def resume(place, local):
    state = parallel("ddp", seed=2)
    assert Checkpointer(place, local=local).restore(state) == 1
    return gathered(state)


@pytest.mark.parametrize("has_local", [False, True])
def test_a_job_killed_while_saving_over_a_step(tmp_path, has_local):
    place, local = tmp_path / "run", tmp_path / "local" if has_local else None
    assert on_ranks(3, die_while_saving, place, local) is None
    (place / "commits").unlink()
    (place / "away").rename(place / "commits")
    expected = torch.load(tmp_path / ("new-0" if has_local else "old-0"), weights_only=False)
    assert on_ranks(2, resume, place, local) == [expected] * 2
    Checkpointer(place, keep_last=1).save(2, {}).wait()
    assert len(list(place.glob("step-*"))) == 1
    assert not list(tmp_path.glob("local/*/*"))


def dcp_state(state):
    return dict(
        zip(("model", "optimizer"), get_state_dict(state["model"], state["optimizer"]), strict=True)
    )


def save_through_dcp(place, stock):
    state = parallel("fsdp+tp", seed=1)
    planner = dcp.DefaultSavePlanner(enable_plan_caching=True)
    for step in range(3):
        train(**state)
        dcp.save(
            dcp_state(state),
            storage_writer=StorageWriter(place, step, keep_last=2),
            planner=planner,
        )
    dcp.async_save(dcp_state(state), storage_writer=StorageWriter(place, 2)).result()
    dcp.save(dcp_state(state), checkpoint_id=stock)
    return gathered(state)


def save_with_cached_plans(place):
    rank = dist.get_rank()

    def save(number, names, **options):
        state = {name: torch.full((2,), number) for name in names}
        dcp.save(state, storage_writer=StorageWriter(place, 1), **options)
        if rank == 0:  # Saved over, each needs a folder of its own.
            assert Checkpointer(place, distributed=False).restore(state) == 1
            assert all(tensor.tolist() == [number] * 2 for tensor in state.values())
            return Checkpointer(place, distributed=False).list()[-1]["path"]
        return None

    own, planner = [f"own{rank}"], dcp.DefaultSavePlanner(enable_plan_caching=True)
    grown = own + ["more"] * (rank == 0)  # Only rank 0 is then sent a new plan.
    return [
        save(0, own, planner=planner),
        save(1, own, planner=planner),
        save(2, own, no_dist=True) if rank == 0 else None,
        save(3, own, planner=planner),
        save(4, own),
        save(5, grown, planner=planner),
        save(6, grown, planner=planner),
    ]


def test_cached_plans_among_other_saves_never_reuse_or_split_an_attempt(tmp_path):
    assert len(set(on_ranks(2, save_with_cached_plans, tmp_path)[0])) == 7


def load_both_ways(places, expected):
    for place in places:
        state = parallel("fsdp", seed=2)
        loaded = dcp_state(state)
        dcp.load(loaded, storage_reader=StorageReader(place))
        set_state_dict(
            *state.values(), model_state_dict=loaded["model"], optim_state_dict=loaded["optimizer"]
        )
        assert gathered(state) == expected
        state = parallel("tp", seed=3)
        Checkpointer(place).restore(state)
        assert gathered(state) == expected


def test_the_dcp_plug_ins_the_checkpointer_and_import_read_each_other(tmp_path):
    expected = on_ranks(4, save_through_dcp, tmp_path / "plug-in", tmp_path / "stock")[0]
    assert [row["step"] for row in Checkpointer(tmp_path / "plug-in").list()] == [1, 2]
    command("checkpoint", "import", tmp_path / "stock", tmp_path / "imported", "--allow-pickle")
    on_ranks(3, load_both_ways, [tmp_path / "plug-in", tmp_path / "imported"], expected)
    expected = on_ranks(2, save, tmp_path / "ours", ["ddp"])[0][0]
    on_ranks(3, load_both_ways, [tmp_path / "ours"], expected)
