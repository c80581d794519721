"""What the ranks of whole_road.py run: a tiny language model's training, and its evaluation."""

import hashlib
import os
from collections.abc import Iterator, Mapping
from typing import Any

import torch
import torch._dynamo  # The optimizer's slow import, here once for all the forked ranks.
import torch.distributed as dist
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor

import headrace.torch

VOCABULARY = 257
SAVE_EVERY = 10


class Model(nn.Module):
    """Guesses a byte from the two before it."""

    def __init__(self) -> None:
        super().__init__()
        self.pairs = nn.Embedding(8191, 64)
        self.head = nn.Linear(64, VOCABULARY)

    def forward(self, batch: headrace.torch.Batch) -> torch.Tensor:
        ids = batch["input_ids"]
        before = ids.roll(1, dims=1) * (batch["position_ids"] > 0)
        hidden = self.pairs((before * VOCABULARY + ids) % self.pairs.num_embeddings)
        logits, labels = self.head(hidden).flatten(0, 1), batch["labels"].flatten()
        return nn.functional.cross_entropy(logits, labels, reduction="sum")


def digest(weights: Mapping[str, torch.Tensor]) -> str:
    whole = {k: v.full_tensor() if isinstance(v, DTensor) else v for k, v in weights.items()}
    return hashlib.sha256(b"".join(whole[k].numpy().tobytes() for k in sorted(whole))).hexdigest()


def train(recipe: str, run: str, evaluate_in: str | None = None) -> Iterator[dict[str, Any]]:
    """Resumes if it can, and reports each step."""
    torch.set_num_threads(1)
    rank, size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    dist.init_process_group("gloo", os.environ["MEETING"], rank=rank, world_size=size)
    torch.manual_seed(0)
    model = Model()
    fully_shard(model, mesh=init_device_mesh("cpu", (size,)))
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.02)
    loader = headrace.torch.Loader(recipe, labels="shifted", count_loss_tokens=True)
    state = {"model": model, "optimizer": optimizer, "data": loader}
    evaluation = headrace.torch.Evaluation(zone=evaluate_in, keep=1) if evaluate_in else None

    with loader, headrace.torch.Checkpointer(run, evaluation=evaluation) as checkpoints:
        checkpoints.restore(state)
        for batch in loader:
            loss = model(batch) / batch.global_loss_tokens
            (loss * size).backward()  # FSDP averages the gradients.
            optimizer.step()
            optimizer.zero_grad()
            report = {"step": batch.step, "loss": loss.item(), "rows": batch["input_ids"].tolist()}
            if loader.step % SAVE_EVERY == 0:
                report["weights"] = digest(model.state_dict())
                checkpoints.save(loader.step, state)
            yield report
    dist.destroy_process_group()


def evaluate(recipe: str, run: str, step: int) -> Iterator[dict[str, Any]]:
    """Reports the loss on held-out text, before and after it restores the weights."""
    torch.set_num_threads(1)
    model = Model().requires_grad_(False)
    with headrace.torch.Loader(recipe, labels="shifted") as loader:
        batches = list(loader)
    tokens = sum(int((batch["labels"] != -100).sum()) for batch in batches)
    yield {"loss": float(sum(map(model, batches))) / tokens}
    with headrace.torch.Checkpointer(run) as checkpoints:
        checkpoints.restore({"model": model}, step=step)
    yield {"loss": float(sum(map(model, batches))) / tokens, "weights": digest(model.state_dict())}


def restore(run: str, steps: list[int]) -> Iterator[dict[str, Any]]:
    """Reads each checkpoint whole, and reports its weights, or else the error."""
    with headrace.torch.Checkpointer(run) as checkpoints:
        for step in steps:
            state: dict[str, Any] = {"model": {}, "optimizer": {}, "data": {}}
            try:
                checkpoints.restore(state, step=step)
                yield {"weights": digest(state["model"])}
            except headrace.Error as error:
                yield {"error": error.message}
