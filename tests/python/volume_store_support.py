"""What the tests of `headrace://` places share."""

import safetensors.torch
import torch
from cluster_support import MIB, noise
from support import command, command_json

from headrace.torch import Checkpointer

TREE = {"a/small": b"small", "a/b/medium": noise(300_000), "empty": b"", "large": noise(17 * MIB)}


def names_in(place, *flags):
    return [entry["name"] for entry in command_json("ls", *flags, place)]


def copied(recipe, root):
    """The recipe, with copies of its sources."""
    for name, source in recipe["sources"].items():
        command("cp", "-r", source["path"], f"{root}/{name}")
    sources = {name: one | {"path": f"{root}/{name}"} for name, one in recipe["sources"].items()}
    return recipe | {"sources": sources}


def state_of(seed):
    torch.manual_seed(seed)
    return {"model": {"large": torch.rand(5_000_001), "small": torch.rand(7)}}


def check_checkpoints(place, out, **options):
    with Checkpointer(place, keep_last=2, **options) as checkpoints:
        for step in range(3):
            checkpoints.save(step, state_of(step)).wait()
        state = state_of(9)
        assert checkpoints.restore(state) == 2
    assert torch.equal(state["model"]["large"], state_of(2)["model"]["large"])
    assert [one["step"] for one in command_json("checkpoint", "list", place)] == [1, 2]
    assert not [name for name in names_in(place) if name.startswith("step-00000000")]
    command("verify", place)
    command("checkpoint", "merge", place, "--step", 1, "--output", f"{place}/merged")
    command("cp", f"{place}/merged/model.safetensors", out)
    assert torch.equal(safetensors.torch.load_file(out)["large"], state_of(1)["model"]["large"])
