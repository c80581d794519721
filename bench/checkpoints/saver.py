"""Saves a state to S3 and restores it, once for each line of input, and prints the seconds."""

import json
import os
import sys
import time
import warnings
from typing import Any

import torch
import torch.distributed.checkpoint as dcp

from bench.checkpoints import states


def _round(name: str, place: str, saved: Any, target: Any, kept: dict[str, Any]) -> list[float]:
    start = time.perf_counter()
    if name == "headrace":
        import headrace.torch

        if not kept:
            kept["checkpoints"] = headrace.torch.Checkpointer(place, memory="8GiB")
        kept["checkpoints"].save(0, saved).wait()
        middle = time.perf_counter()
        kept["checkpoints"].restore(target)
    else:
        from s3torchconnector import S3ClientConfig
        from s3torchconnector.dcp import S3StorageReader, S3StorageWriter

        options = {"s3client_config": S3ClientConfig(force_path_style=True)}
        region = os.environ["AWS_REGION"]
        dcp.save(
            saved, storage_writer=S3StorageWriter(region, place, thread_count=int(name), **options)
        )
        middle = time.perf_counter()
        dcp.load(target, storage_reader=S3StorageReader(region, place, **options))
    return [middle - start, time.perf_counter() - middle]


def main() -> None:
    warnings.simplefilter("ignore")
    state = states.make(states.Size(float(sys.argv[1]), int(sys.argv[2])), seed=0)
    kept: dict[str, Any] = {}
    target = {name: torch.empty_like(tensor) for name, tensor in state.items()}
    for line in sys.stdin:
        for tensor in target.values():
            tensor.zero_()
        name, place = line.split()
        seconds = _round(name, place, {"model": state}, {"model": target}, kept)
        states.check_equal(target, state)
        print(json.dumps(seconds), flush=True)


if __name__ == "__main__":
    main()
