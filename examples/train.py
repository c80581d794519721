"""Train a small Hugging Face model from a recipe, at any world size, resuming if it can.

torchrun --standalone --nproc-per-node 2 examples/train.py recipe.toml runs/a
"""

import argparse
import json
import os
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from transformers import LlamaConfig, LlamaForCausalLM

import headrace.torch


def make_model(vocab_size: int) -> Any:
    torch.manual_seed(0)
    config = LlamaConfig(
        vocab_size=vocab_size,
        hidden_size=64,
        intermediate_size=128,
        num_hidden_layers=2,
        num_attention_heads=4,
        # With no cache, transformers keeps documents apart wherever position_ids restart.
        use_cache=False,
    )
    return LlamaForCausalLM(config)


def train_step(model: Any, optimizer: torch.optim.Optimizer, batch: headrace.torch.Batch) -> float:
    # A mean over the global batch's tokens does not depend on how the ranks divide them.
    tokens = (batch["labels"] != -100).sum()
    dist.all_reduce(tokens)
    loss = model(**batch, num_items_in_batch=tokens).loss
    (loss * dist.get_world_size()).backward()  # DDP and FSDP average the gradients.
    optimizer.step()
    optimizer.zero_grad()
    loss = loss.detach()
    dist.all_reduce(loss)
    return float(loss)


def train(recipe: Path, run: str, vocab_size: int, save_every: int, fsdp: bool) -> dict[str, Any]:
    model = make_model(vocab_size)
    if fsdp:
        mesh = init_device_mesh("cpu", (dist.get_world_size(),))
        for module in *model.model.layers, model:
            fully_shard(module, mesh=mesh)
    else:
        model = torch.nn.parallel.DistributedDataParallel(model)
    optimizer = torch.optim.AdamW(model.parameters(), lr=3e-3)
    scheduler = torch.optim.lr_scheduler.LinearLR(optimizer, 0.3, total_iters=30)
    loader = headrace.torch.Loader(recipe)
    state = {"model": model, "optimizer": optimizer, "scheduler": scheduler, "data": loader}

    with headrace.torch.Checkpointer(run, keep_last=3) as checkpoints:
        checkpoints.restore(state)
        for batch in loader:
            loss = train_step(model, optimizer, batch)
            scheduler.step()
            if loader.step % save_every == 0 or loader.step == loader.steps:
                checkpoints.save(loader.step, state)
            if dist.get_rank() == 0:
                report = {"step": batch.step, "loss": loss, "pid": os.getpid()}
                print(json.dumps(report), flush=True)
    return state


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recipe", type=Path)
    parser.add_argument("run", help="a place for the checkpoints")
    parser.add_argument("--vocab-size", type=int, default=257, help="257 fits `bytes`")
    parser.add_argument("--save-every", type=int, default=10)
    parser.add_argument("--fsdp", action="store_true", help="shard the model, in place of DDP")
    arguments = parser.parse_args()

    dist.init_process_group("gloo")
    train(**vars(arguments))
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
