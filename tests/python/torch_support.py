"""Jobs of several processes on gloo, and comparisons bit for bit."""

import multiprocessing
import os
import tempfile
import traceback
from pathlib import Path

import torch
import torch.distributed as dist

# The server imports PyTorch once, for all the ranks of all the tests.
_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(
    ["torch._dynamo", "torch.distributed.fsdp", "torch.distributed.checkpoint", "headrace.torch"]
)


def _rank(rank, size, folder, environment, function, arguments):
    os.environ.clear()
    os.environ.update(environment, GLOO_SOCKET_IFNAME="lo")
    torch.set_num_threads(1)
    try:
        dist.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=size)
        torch.save(function(*arguments), folder / f"{rank}.result")
        dist.barrier()
        dist.destroy_process_group()
    except BaseException:
        (folder / f"{rank}.failure").write_text(traceback.format_exc())
        os._exit(1)


def on_ranks(size, function, *arguments):
    """Each rank's result. None for all if one was killed."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        common = size, folder, dict(os.environ), function, arguments
        ranks = [_CONTEXT.Process(target=_rank, args=(rank, *common)) for rank in range(size)]
        for process in ranks:
            process.start()
        try:
            running = list(ranks)
            while running and not any(process.exitcode for process in ranks):
                assert multiprocessing.connection.wait([p.sentinel for p in running], 180), "a hang"
                running = [process for process in running if process.exitcode is None]
            if any(process.exitcode == -9 for process in ranks):
                return None
        finally:
            for process in ranks:
                process.kill()
                process.join()
        assert not (failures := [f.read_text() for f in folder.glob("*.failure")]), failures[0]
        return [torch.load(folder / f"{rank}.result", weights_only=False) for rank in range(size)]


def bits(value):
    """A state in a form that == compares exactly. It gathers a DTensor."""
    if hasattr(value, "state_dict"):
        return bits(value.state_dict())
    if isinstance(value, dict):
        return {key: bits(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(bits, value))
    if not torch.is_tensor(value):
        return value
    whole = value.full_tensor() if hasattr(value, "full_tensor") else value
    flat = whole.detach().resolve_conj().flatten()
    data = torch.empty(flat.shape, dtype=flat.dtype).copy_(flat) if flat.stride() != (1,) else flat
    return whole.dtype, whole.shape, data.view(torch.uint8).numpy().tobytes()


def small_model(seed):
    """With odd sizes, tied weights and a buffer."""
    torch.manual_seed(seed)
    layers = [torch.nn.Linear(11, 24), torch.nn.Linear(24, 11), torch.nn.LayerNorm(11)]
    model = torch.nn.Sequential(torch.nn.Embedding(2, 11), *layers, torch.nn.Linear(11, 2))
    model[4].weight = model[0].weight
    model.register_buffer("noise", torch.rand(5))
    return model


def train(model, optimizer, steps=2):
    for step in range(steps):
        model(torch.tensor([step % 2, 1])).square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()


def trained(seed, steps=2):
    model = small_model(seed)
    optimizer = torch.optim.AdamW(model.parameters())
    train(model, optimizer, steps)
    return {"model": model, "optimizer": optimizer}


def flip(file, at=-1):
    data = bytearray(file.read_bytes())
    data[at] ^= 1
    file.write_bytes(data)
