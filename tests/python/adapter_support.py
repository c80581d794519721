"""Recipes of every shape, and a tiny model trained the plain way for the adapters to equal."""

import itertools
import os

import numpy as np
import torch
import torch.distributed as dist

import headrace.torch

SHAPES = {
    "packed": {},
    "padded": {"packing": "whole", "seq_len": 96},
    "buckets": {
        "packing": "bucket",
        "buckets": [48, 64, 96],
        "one_per_row": True,
        "seq_len": 96,
        "global_batch": 4,
    },
}
RATE = 0.5


def documents(batch):
    """Each segment's place in the batch's arrays."""
    return [(s.row, slice(s.start, s.start + s.length)) for s in batch.segments]


def with_micro_batches(loader, steps=6):
    for batch in itertools.islice(loader, steps):
        yield batch
        yield from batch.micro_batches(2)


def visible(batch):
    """[rows, queries, keys], from the positions of whole rows and not from their boundaries."""
    spans = np.cumsum(np.asarray(batch["position_ids"]) == 0, axis=1)
    return torch.from_numpy(np.tril(spans[:, :, None] == spans[:, None, :]))


def llama(seed=0, **options):
    from transformers import LlamaConfig, LlamaForCausalLM

    torch.manual_seed(seed)
    sizes = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 1}
    return LlamaForCausalLM(LlamaConfig(vocab_size=257, num_attention_heads=2, **sizes, **options))


def weights(model):
    return torch.cat([parameter.detach().flatten() for parameter in model.parameters()])


def plainly_trained(batches, decay_steps=None):
    """The weights and the losses after SGD on the mean loss of each whole batch."""
    model, losses = llama(use_cache=False), []
    optimizer = torch.optim.SGD(model.parameters(), RATE)
    for step, batch in enumerate(batches):
        optimizer.param_groups[0]["lr"] = RATE * (1 - step / decay_steps if decay_steps else 1)
        losses.append(model(**batch).loss)
        losses[-1].backward()
        optimizer.step()
        optimizer.zero_grad()
    return weights(model), [loss.item() for loss in losses]


def whole_run(recipe):
    return list(headrace.torch.Loader(recipe, 0, 1))


def assert_same(actual, expected):
    torch.testing.assert_close(actual, expected, atol=2e-5, rtol=1e-5)


def as_if_launched():
    """Accelerate learns of `on_ranks`' processes from torchrun's variables."""
    rank, size = str(dist.get_rank()), str(dist.get_world_size())
    os.environ.update(RANK=rank, LOCAL_RANK=rank, WORLD_SIZE=size, LOCAL_WORLD_SIZE=size)
    os.environ.update(MASTER_ADDR="127.0.0.1", MASTER_PORT="1", OMP_NUM_THREADS="1")


def forget_accelerator():
    """Accelerate keeps its settings for the whole process."""
    from accelerate.state import AcceleratorState, GradientState

    AcceleratorState._reset_state(reset_partial_state=True)
    GradientState._reset_state()
