import itertools
import weakref

import pytest
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from support import take
from torch.distributed.checkpoint.stateful import Stateful
from torch.utils.data import DataLoader

import headrace
import headrace.torch


def test_tensors_are_the_native_buffer(recipe):
    loader = headrace.torch.Loader(recipe, pin_memory=False)
    batch = next(loader)
    assert batch["input_ids"].data_ptr() == batch._native.values().ctypes.data
    assert (batch["labels"].dtype, batch.cu_seqlens.dtype) == (torch.int64, torch.int32)
    moved = batch.to("meta")
    assert {t.device.type for t in (*moved.values(), moved.cu_seqlens)} == {"meta"}
    assert (moved.segments, batch.cu_seqlens.device.type) == (batch.segments, "cpu")
    assert take(loader, 5) == take(headrace.Loader(recipe), 6)[1:]


def test_batches_are_built_in_the_pinned_allocators_memory(recipe, monkeypatch):
    """With a stand-in for the allocator, so that it runs without a GPU."""
    alive = weakref.WeakSet()

    def allocate(count):
        alive.add(tensor := torch.full((count,), -7))
        return tensor

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(headrace.torch._loader, "_allocate_pinned", allocate)
    recipe["phases"] = [{"from_step": 60, "global_batch": 32}, {"from_step": 120, "seq_len": 8}]
    loader, plain = headrace.torch.Loader(recipe, prefetch=4), headrace.Loader(recipe)
    copied = 0
    for step in range(180):
        if step == 30:
            loader.close()
        batch = next(loader)
        assert take(iter([batch])) == take(plain, 1)
        copied += batch["input_ids"].data_ptr() != batch._native.values().ctypes.data
        assert len(alive) < 20
    assert copied < 30


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_non_blocking_copies_to_a_gpu_never_see_a_reused_buffer(recipe):
    on_gpu = []
    for batch in itertools.islice(headrace.torch.Loader(recipe), 200):
        assert batch["labels"].is_pinned()
        torch.cuda._sleep(10_000_000)
        on_gpu.append(batch.to("cuda", non_blocking=True))
    assert take(batch.to("cpu") for batch in on_gpu) == take(headrace.Loader(recipe), 200)


@pytest.mark.filterwarnings("ignore:torch.distributed is")
def test_distributed_checkpoint_keeps_the_history_of_edits(recipe, tmp_path):
    before = headrace.torch.Loader(recipe)
    take(before, 5)
    recipe["sources"]["web"]["weight"] = 0.01
    edited = headrace.torch.Loader(recipe)
    edited.load_state_dict(before.state_dict())
    take(edited, 5)
    assert isinstance(edited, Stateful)
    dcp.save({"data": edited}, checkpoint_id=tmp_path / "checkpoint")
    fresh = headrace.torch.Loader(recipe)
    dcp.load({"data": fresh}, checkpoint_id=tmp_path / "checkpoint")
    assert take(fresh, 5) == take(edited, 5)


def test_ranks_come_from_the_process_group(recipe):
    from torch.testing._internal.distributed.fake_pg import FakeStore

    dist.init_process_group("fake", rank=3, world_size=4, store=FakeStore())
    try:
        whole = headrace.torch.Loader(recipe)
        data_parallel = headrace.torch.Loader(recipe, process_group=dist.new_group([1, 3]))
    finally:
        dist.destroy_process_group()
    assert take(whole, 2) == take(headrace.Loader(recipe, 3, 4), 2)
    assert take(data_parallel, 2) == take(headrace.Loader(recipe, 1, 2), 2)


def test_a_dataloader_works_without_workers(recipe):
    wrapped = DataLoader(headrace.torch.Loader(recipe), batch_size=None)
    assert take(wrapped, 3) == take(headrace.Loader(recipe), 3)
    assert next(iter(wrapped)).step == 3
    with pytest.raises(headrace.UsageError, match=r"headrace\.torch\.Loader"):
        list(DataLoader(headrace.Loader(recipe | {"steps": 2}), batch_size=None))


@pytest.mark.parametrize("start_method", ["fork", "spawn"])
def test_dataloader_workers_are_refused(recipe, start_method):
    loader = headrace.torch.Loader(recipe)
    next(loader)
    wrapped = DataLoader(
        loader, batch_size=None, num_workers=2, multiprocessing_context=start_method
    )
    with pytest.raises(headrace.UsageError, match="cannot run in DataLoader workers"):
        next(iter(wrapped))


def test_accelerate_leaves_it_alone_or_is_refused(recipe):
    from accelerate import Accelerator

    accelerator, loader = Accelerator(cpu=True), headrace.torch.Loader(recipe)
    assert take(accelerator.prepare(loader), 3) == take(headrace.Loader(recipe), 3)
    with pytest.raises(headrace.UsageError, match="Accelerate"):
        next(iter(accelerator.prepare(DataLoader(loader, batch_size=None))))
    assert loader.step == 3


@pytest.mark.parametrize("attention", ["eager", "sdpa"])
def test_a_packed_row_gives_each_document_the_logits_it_gets_alone(recipe, attention):
    from transformers import LlamaConfig, LlamaForCausalLM

    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2}
    config = LlamaConfig(
        vocab_size=257,
        num_attention_heads=2,
        use_cache=False,
        attn_implementation=attention,
        **sizes,
    )
    model = LlamaForCausalLM(config).eval()
    batch = next(headrace.torch.Loader(recipe | {"seq_len": 256, "global_batch": 4}))
    assert len(batch.segments) > 8
    with torch.no_grad():
        packed = model(**batch).logits
        unseparated = model(input_ids=batch["input_ids"]).logits
        for s in batch.segments:
            span = s.row, slice(s.start, s.start + s.length)
            alone = model(input_ids=batch["input_ids"][span][None]).logits[0]
            torch.testing.assert_close(packed[span], alone, atol=1e-5, rtol=0)
            assert torch.allclose(unseparated[span], alone, atol=1e-5) == (s.start == 0)
