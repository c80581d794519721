"""A merge for evaluation, 100 ms from the store."""

import hashlib
import json
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass

from bench.cluster.lab import BUCKET, Lab, open_lab
from bench.simulation.calibration import beside, simulated
from bench.simulation.machine import of_lab
from bench.simulation.scenarios import Hint, Job, Scenario
from bench.workspace import ROOT, Workspace, print_table
from tests.servers.network import Host

_HOST_RATE = 100e6
_LEAD_SECONDS = 30
_PLACE = f"s3://{BUCKET}/run"
_SAVE = """
import sys
from bench.checkpoints import states
from headrace.torch import Checkpointer, Evaluation
size = states.Size(0.5, 600)
state = {"model": states.make(size, 0), "optimizer": states.make(size, 1)}
evaluation = Evaluation(zone="b") if sys.argv[2] == "hinted" else None
with Checkpointer(sys.argv[1], keep_last=1, evaluation=evaluation) as checkpoints:
    checkpoints.save(1, state)
"""


@dataclass
class Result:
    seconds: float
    crossed_bytes: int
    digest: str


def _save(lab: Lab, how: str) -> None:
    trainer = lab.host("a", "trainer", _HOST_RATE)
    command = [*trainer.prefix, sys.executable, "-c", _SAVE, _PLACE, how]
    subprocess.run(command, env=lab.environment(trainer), cwd=ROOT, check=True)


def _merge(lab: Lab, host: Host, crossed_before: int | None = None) -> Result:
    before = lab.link.sent_bytes(lab.zones["a"]) if crossed_before is None else crossed_before
    with lab.scratch() as folder:
        _, seconds = lab.run(host, "checkpoint", "merge", _PLACE, "-o", folder)
        digest = hashlib.sha256((folder / "model.safetensors").read_bytes()).hexdigest()
    return Result(seconds, lab.link.sent_bytes(lab.zones["a"]) - before, digest)


def _tensor_by_tensor(lab: Lab, host: Host, key: str) -> Result:
    """One GET after another, on one connection. Nothing is verified or written."""
    before, start = lab.link.sent_bytes(lab.zones["a"]), time.monotonic()
    with host.entered():
        client = lab.minio.client()

        def get(begin: int, end: int) -> bytes:
            return bytes(
                client.get_object(Bucket=BUCKET, Key=key, Range=f"bytes={begin}-{end - 1}")[
                    "Body"
                ].read()
            )

        data = 8 + int.from_bytes(get(0, 8), "little")
        for name, tensor in json.loads(get(8, data)).items():
            if name != "__metadata__":
                get(*(data + offset for offset in tensor["data_offsets"]))
    return Result(time.monotonic() - start, lab.link.sent_bytes(lab.zones["a"]) - before, "")


def _hinted(lab: Lab, host: Host, kill_after: float | None = None) -> tuple[Result, float]:
    """With the seconds from the commit until the intent was ready."""
    with lab.cluster({"a": 2, "b": 3}, _HOST_RATE) as nodes:
        before = lab.link.sent_bytes(lab.zones["a"])
        _save(lab, "hinted")
        committed = time.monotonic()
        with lab.killing("b", kill_after):
            while nodes.living[0].ask("GET", "/v1/intents")[0]["state"] != "ready":
                time.sleep(0.2)
        ready = time.monotonic() - committed
        time.sleep(max(0, _LEAD_SECONDS - ready))
        return _merge(lab, host, before), ready


def run(workspace: Workspace) -> None:
    repeats = workspace.asked_repeats or 3
    with open_lab(workspace, _HOST_RATE) as lab:
        near, far = (lab.host(zone, "evaluator", _HOST_RATE) for zone in "ab")
        _save(lab, "plain")
        listed = lab.minio.client().list_objects_v2(Bucket=BUCKET, Prefix="run/")["Contents"]
        (weights,) = [one for one in listed if one["Key"].endswith("model-00000.safetensors")]
        results = {"Local merge": [_merge(lab, near) for _ in range(repeats)]}
        local = statistics.median(result.seconds for result in results["Local merge"])
        rate = weights["Size"] / (5 * local)
        lab.link.set_rate(rate)
        results["Tensor by tensor"] = [_tensor_by_tensor(lab, far, weights["Key"])]
        results["Unhinted merge"] = [_merge(lab, far) for _ in range(repeats)]
        hinted = [_hinted(lab, far) for _ in range(repeats)]
        results["Hinted merge"] = [result for result, _ in hinted]
        results["Hinted, a node killed on the way"] = [_hinted(lab, far, kill_after=5)[0]]
    if len({result.digest for each in results.values() for result in each} - {""}) != 1:
        raise SystemExit("the merges differ")
    medians = {name: statistics.median(r.seconds for r in each) for name, each in results.items()}
    ready = statistics.median(ready for _, ready in hinted)
    print(f"\nThe link takes {rate / 1e6:.1f} MB/s. After the commit, the weights were there in")
    print(f"{ready:.1f} s, and the merge began in {_LEAD_SECONDS} s.")
    job = Job("restore", 1, zones=("b",), file_bytes=weights["Size"])
    scenario = Scenario(job, {"a": 2, "b": 3}, of_lab(_HOST_RATE, rate, _HOST_RATE), Hint(("b",)))
    estimate = simulated(scenario, "seconds")
    print(f"Simulated, the hinted merge takes {beside(medians['Hinted merge'], estimate)} s.")
    print_table(
        [
            "Read",
            "Seconds",
            "Over a local merge",
            "Hinted takes less by",
            "Bytes crossed over weights",
        ],
        (
            [
                name,
                f"{medians[name]:.2f}",
                f"{medians[name] / local:.2f}",
                f"{1 - medians['Hinted merge'] / medians[name]:.1%}" if name[0] in "TU" else "",
                f"{statistics.median(r.crossed_bytes for r in each) / weights['Size']:.3f}",
            ]
            for name, each in results.items()
        ),
    )
