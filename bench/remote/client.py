"""The process in which a loader is timed. It reads FOLDER/job.json and writes result.json."""

import atexit
import importlib
import json
import math
import os
import sys
import time
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from bench.peers import environment
from bench.remote import trainer
from bench.remote.job import Job, Reader

_MODULES = {
    "headrace": "bench.remote.headrace_reader",
    "mosaic": "bench.peers.mosaic_remote",
    "litdata": "bench.peers.litdata_remote",
}

Opener = Callable[[Job, int], Reader]


def _epoch(job: Job, open_reader: Opener) -> dict[str, Any]:
    seconds, tokens = 0.0, 0
    for rank in job.ranks:
        start = time.monotonic()
        reader = open_reader(job, rank)
        slots = sum(step.input_ids.size for step in reader.steps())
        seconds += time.monotonic() - start
        tokens += reader.close().get("tokens", slots)  # Only Headrace pads, and leaves that out.
    return {"seconds": seconds, "tokens": tokens}


def _train(job: Job, open_reader: Opener) -> dict[str, Any]:
    start = time.monotonic()
    reader = open_reader(job, 0)
    record = trainer.train(reader.steps(), job.steps, getattr(reader, "waited", lambda: math.nan))
    return {"start": start, **record, "stats": reader.close()}


def _digests(job: Job, open_reader: Opener) -> dict[str, Any]:
    steps = islice(open_reader(job, 0).steps(), job.steps + 1)
    return {"digests": list(map(trainer.digest, steps))}


def _save(job: Job, open_reader: Opener) -> dict[str, Any]:
    reader = open_reader(job, 0)
    steps = reader.steps()
    if hasattr(reader, "seek"):
        reader.seek(job.steps)
    else:
        for _ in range(job.steps):
            next(steps)
    return {"state": reader.state_dict(), "digest": trainer.digest(next(steps))}


def _resume(job: Job, open_reader: Opener) -> dict[str, Any]:
    start = time.monotonic()
    reader = open_reader(job, 0)
    reader.load_state_dict(job.state)
    steps = reader.steps()
    step = next(steps)
    end = time.monotonic()
    return {"seconds": end - start, "end": end, "digest": trainer.digest(step)}


_TASKS = {"epoch": _epoch, "train": _train, "digests": _digests, "save": _save, "resume": _resume}


def main() -> None:
    folder = Path(sys.argv[1])
    job = Job(**json.loads((folder / "job.json").read_text()))
    if job.loader != "headrace":
        environment.prepare(folder)
        importlib.import_module("boto3.s3.transfer")  # They would import it on the clock.
    result = _TASKS[job.task](job, importlib.import_module(_MODULES[job.loader]).Reader)
    text = json.dumps(result, default=lambda value: np.asarray(value).tolist())
    (folder / "result.json").write_text(text)
    # The peers' threads may never end, but their shared memory must be freed.
    atexit._run_exitfuncs()
    os._exit(0)


if __name__ == "__main__":
    main()
