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
    (loss * dist.get_world_size()).backward()  # DistributedDataParallel averages the gradients.
    optimizer.step()
    optimizer.zero_grad()
    loss = loss.detach()
    dist.all_reduce(loss)
    return float(loss)


def save(parts: dict[str, Any], checkpoint: Path) -> None:
    unfinished = checkpoint.with_suffix(".partial")
    torch.save({name: part.state_dict() for name, part in parts.items()}, unfinished)
    unfinished.replace(checkpoint)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recipe", type=Path)
    parser.add_argument("run", type=Path, help="a folder for the checkpoint")
    parser.add_argument("--vocab-size", type=int, default=257, help="257 fits `bytes`")
    parser.add_argument("--save-every", type=int, default=10)
    arguments = parser.parse_args()

    dist.init_process_group("gloo")
    model = make_model(arguments.vocab_size)
    optimizer = torch.optim.AdamW(model.parameters(), lr=3e-3)
    loader = headrace.torch.Loader(arguments.recipe)

    parts = {"model": model, "optimizer": optimizer, "data": loader}
    arguments.run.mkdir(parents=True, exist_ok=True)
    checkpoint = arguments.run / "checkpoint.pt"
    if checkpoint.exists():
        for name, state in torch.load(checkpoint).items():
            parts[name].load_state_dict(state)

    parallel = torch.nn.parallel.DistributedDataParallel(model)
    for batch in loader:
        loss = train_step(parallel, optimizer, batch)
        if dist.get_rank() == 0:
            if (batch.step + 1) % arguments.save_every == 0:
                save(parts, checkpoint)
            print(json.dumps({"step": batch.step, "loss": loss, "pid": os.getpid()}), flush=True)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
