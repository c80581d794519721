"""Checkpoints and batches on a real GPU."""

import itertools
import json
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
from support import command, python, take
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch_support import bits, flip

import headrace
from headrace.torch import Checkpointer, Loader, _tensors

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def keep_the_stream_busy():
    torch.cuda._sleep(500_000_000)


def job(seed, shard=lambda model: None, **options):
    torch.manual_seed(seed)
    layers = torch.nn.Linear(257, 1023), torch.nn.Dropout(), torch.nn.Linear(1023, 257)
    model = torch.nn.Sequential(*layers).cuda()
    shard(model)
    optimizer = torch.optim.AdamW(model.parameters(), **options)
    return {"model": model, "optimizer": optimizer, "dice": torch.Generator("cuda")}


def train(state):
    for _ in range(3):
        inputs = torch.rand(64, 257, device="cuda", generator=state["dice"])
        state["model"](inputs).square().mean().backward()
        state["optimizer"].step()
        state["optimizer"].zero_grad()
    return [state["model"], state["optimizer"]]


def assert_resumes(place, memory=None, **options):
    first = job(1, **options)
    with Checkpointer(place, memory=memory) as checkpoints:
        for step in 1, 2:  # Pinning new memory, in the first save, may wait for the device.
            keep_the_stream_busy()
            train(first)
            checkpoints.save(step, first)
        expected = bits(train(first))
        for resumed in job(2, **options), first:  # One has never stepped.
            assert checkpoints.restore(resumed) == 2
            assert bits(train(resumed)) == expected


@pytest.mark.parametrize("memory", [None, "1MiB"])
@pytest.mark.parametrize("options", [{}, {"fused": True}, {"capturable": True}], ids=str)
def test_a_job_resumes_bit_for_bit(tmp_path, options, memory):
    assert_resumes(tmp_path, memory, **options)


def test_fsdp_on_nccl_resumes_bit_for_bit(tmp_path, monkeypatch):
    monkeypatch.setenv("NCCL_SOCKET_IFNAME", "lo")
    dist.init_process_group("nccl", f"file://{tmp_path}/store", rank=0, world_size=1)
    try:
        mesh = init_device_mesh("cuda", (1,))
        assert_resumes(tmp_path / "run", shard=lambda m: fully_shard(m, mesh=mesh), fused=True)
    finally:
        dist.destroy_process_group()


def test_a_save_follows_the_work_on_the_current_stream(tmp_path):
    state = {"a": torch.zeros(2**22, device="cuda")}
    torch.cuda.synchronize()
    with Checkpointer(tmp_path) as checkpoints, torch.cuda.stream(torch.cuda.Stream()):
        checkpoints.reserve(state)
        for step in 1, 2, 3:
            keep_the_stream_busy()
            state["a"].fill_(step)
            checkpoints.save(step, state)
            state["a"].fill_(-1)
            checkpoints.restore(state)
            assert (state["a"] == step).all()


@pytest.mark.parametrize(("source", "target"), [("cuda", "cuda"), ("cuda", "cpu"), ("cpu", "cuda")])
def test_every_type_and_layout(tmp_path, source, target):
    def views(data):
        state = {}
        for dtype, name in _tensors.NAME_OF.items():
            a, b, c, d = (data % (2 if dtype == torch.bool else 255)).view(dtype)
            state[name] = [a, b.t(), c[1::2, 3::5], d[0, :1], d[:0]]
        return state

    def on_host(state):
        return bits({k: [_tensors.as_integers(t).cpu() for t in v] for k, v in state.items()})

    data = torch.randint(256, (4, 301, 1000), dtype=torch.uint8)
    saved, restored = views(data.to(source)), views(torch.zeros_like(data, device=target))
    with Checkpointer(tmp_path, memory="1MiB") as checkpoints:
        checkpoints.save(1, saved)
        checkpoints.restore(restored)
    assert on_host(restored) == on_host(saved)


def test_a_restore_waits_for_the_copies_from_its_buffers(tmp_path):
    saved = {"a": torch.rand(9001, 9001, device="cuda")}
    target = {"a": torch.zeros_like(saved["a"]).t()}
    with Checkpointer(tmp_path) as checkpoints:
        checkpoints.save(1, saved).wait()
        for _ in range(2):  # Pinning new memory, the first time, may wait for the device.
            target["a"].zero_()
            keep_the_stream_busy()
            checkpoints.restore(target)
            assert torch.equal(target["a"], saved["a"])


@pytest.mark.filterwarnings("error:GPUDirect")
def test_gpudirect(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # cuFile leaves a log.
    a = torch.rand(7001, 5003, device="cuda")
    saved = {"a": a, "b": a.bfloat16().t(), "small": a[0].clone(), "host": torch.rand(2**20)}
    with Checkpointer("run", memory="16MiB", gpudirect=True) as checkpoints:
        for step in 1, 2:
            keep_the_stream_busy()
            a += 1
            checkpoints.save(step, {"model": saved}).wait()
            target = {name: torch.zeros_like(tensor) for name, tensor in saved.items()}
            keep_the_stream_busy()
            checkpoints.restore({"model": target})
            assert all(torch.equal(target[name], saved[name]) for name in saved)
        assert checkpoints.stats()["gpudirect_bytes"] > a.nbytes
        assert checkpoints.stats()["restore"]["gpudirect_bytes"] >= 1.5 * a.nbytes
        command("verify", "run")
        flip(Path(checkpoints.list()[-1]["path"], "model-00000.safetensors"), 2**26)
        with pytest.raises(headrace.CorruptError, match="is damaged"):
            checkpoints.restore({"model": target})


def test_a_dropped_batch_is_not_reused_before_its_copy(recipe):
    on_gpu = []
    for batch in itertools.islice(Loader(recipe), 100):
        torch.cuda._sleep(10_000_000)
        # Not `batch.to`, whose result keeps the buffer alive.
        on_gpu.append({key: t.to("cuda", non_blocking=True) for key, t in batch.items()})
    on_host = ({key: t.cpu() for key, t in batch.items()} for batch in on_gpu)
    assert take(on_host) == take(headrace.Loader(recipe), 100)


_FORK = """
import json, os, sys, torch, headrace.torch
from headrace.torch import Checkpointer

recipe, place = json.loads(sys.argv[1]), sys.argv[2]
loader, plain = headrace.torch.Loader(recipe), headrace.Loader(recipe)
state = {"a": torch.rand(2**22, device="cuda")}
checkpoints = Checkpointer(place)
checkpoints.save(0, state).wait()

def check():
    batch = next(loader)
    assert batch["input_ids"].tolist() == next(plain)["input_ids"].tolist()
    return batch

def in_a_child(action):
    if (child := os.fork()) == 0:
        action()
        sys.exit(0)
    assert os.waitpid(child, 0)[1] == 0

for _ in range(40):
    check().to("cuda", non_blocking=True)
"""


@pytest.mark.parametrize(
    "action",
    ["None", "[check() for _ in range(40)]", "Checkpointer(place).restore({'a': None})"],
    ids=["exits", "loads", "restores"],
)
def test_a_forked_child_needs_no_cuda(recipe, tmp_path, action):
    script = f"""
in_a_child(lambda: {action})
assert all(check()["labels"].is_pinned() for _ in range(40))
checkpoints.save(1, state)
checkpoints.restore(restored := {{"a": None}})
assert torch.equal(restored["a"], state["a"].cpu())
"""
    python(_FORK + script, json.dumps(recipe), tmp_path / "run")
