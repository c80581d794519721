"""Train on two ranks, kill the job, resume on one, and compare with a run that was never killed."""

import json
import os
import signal
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import headrace

STEPS = 40
KILL_STEP = 24
# Sums of floats depend on their order, and so on the world size.
TOLERANCE = 1e-3
RECIPE = f"""\
seed = 7
seq_len = 256
global_batch = 8
steps = {STEPS}

[sources.email]
path = "email"

[sources.json]
path = "json"
"""


def train(folder: Path, run: str, ranks: int, kill_step: int | None = None) -> dict[int, float]:
    """Run train.py under torchrun, on loopback, and return its loss at each step."""
    torchrun = sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={ranks}"
    loopback = "--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"
    script = Path(__file__).with_name("train.py"), folder / "recipe.toml", folder / run
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    losses = {}
    log = folder / "torchrun.log"
    with (
        log.open("w") as errors,
        subprocess.Popen(
            [*torchrun, *loopback, *script], stdout=subprocess.PIPE, stderr=errors, env=environment
        ) as job,
    ):
        for line in job.stdout or ():
            report = json.loads(line)
            losses[report["step"]] = report["loss"]
            if report["step"] == kill_step:
                os.kill(report["pid"], signal.SIGKILL)
    if job.returncode != 0 and kill_step not in losses:
        raise SystemExit(log.read_text())
    return losses


def main() -> None:
    with tempfile.TemporaryDirectory(prefix="headrace-example-") as temporary:
        folder = Path(temporary)
        for package in "email", "json":
            source = Path(sysconfig.get_path("stdlib"), package, "**/*.py")
            headrace.prepare(source, tokenizer="bytes", output=folder / package)
        (folder / "recipe.toml").write_text(RECIPE)
        unbroken = train(folder, "unbroken", ranks=2)
        killed = train(folder, "broken", ranks=2, kill_step=KILL_STEP)
        resumed = train(folder, "broken", ranks=1)

    print("step  unbroken, 2 ranks  killed, 2 ranks  resumed, 1 rank")
    for step in range(STEPS):
        cells = [f"{run[step]:.5f}" if step in run else "" for run in (unbroken, killed, resumed)]
        print(f"{step:4}  {cells[0]:>17}  {cells[1]:>15}  {cells[2]:>15}".rstrip())
    if not resumed or min(resumed) == 0:
        raise SystemExit("the job did not resume from a checkpoint")
    difference = max(abs((killed | resumed)[step] - loss) for step, loss in unbroken.items())
    print(f"Resumed at step {min(resumed)}. The curves differ by at most {difference:.1e}.")
    if difference > TOLERANCE:
        raise SystemExit("the curves differ")


if __name__ == "__main__":
    main()
