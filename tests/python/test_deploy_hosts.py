"""deploy/systemd and deploy/slurm. Their commands run here, with neither systemd nor Slurm."""

import json
import os
import re
import shlex
import subprocess

import pytest
from csi_support import expect_fuse, kill_mount, mounts_below
from support import HEADRACE, ROOT, command, command_json, program

from tests.servers.process import running

pytest_plugins = ["cluster_fixtures"]

SYSTEMD, SLURM = ROOT / "deploy/systemd", ROOT / "deploy/slurm"


@pytest.fixture
def installed(tmp_path, use):
    """Puts the files below `tmp_path`, and gives the words of a unit's command."""
    for folder in "etc/headrace", "var/log/headrace":
        (tmp_path / folder).mkdir(parents=True)
    for file in SYSTEMD.iterdir():
        text = re.sub(r'(?<=[ ="])(?=/(etc|var|mnt)/)', str(tmp_path), file.read_text())
        text = text.replace("/opt/headrace/bin/headrace", str(HEADRACE))
        (tmp_path / "etc/headrace" / file.name).write_text(text)
    use(dict(re.findall(r"^(\w+)=(.*)", (SYSTEMD / "environment").read_text(), re.M)))
    use({"HEADRACE_CATALOG": tmp_path / "catalog.db", "HEADRACE_CACHE_SIZE": "16MiB"})

    def words(unit, key):
        text = (tmp_path / "etc/headrace" / unit).read_text().replace("\\\n", "")
        return shlex.split(re.search(rf"^{key}=-?(.*)", text, re.M)[1].replace("%i", "corpus"))

    return words


def test_systemd_accepts_the_units(installed, tmp_path):
    units = sorted((tmp_path / "etc/headrace").glob("*.service"))
    done = subprocess.run(
        [program("systemd-analyze"), "verify", *units], capture_output=True, text=True, timeout=300
    )
    # It only warns of a setting that it does not know, and also of the host's own units.
    assert (done.returncode, len(units)) == (0, 2), done.stderr
    assert "headrace" not in done.stderr


def test_the_nodes_unit(installed, tmp_path):
    log = tmp_path / "log"
    words = *installed("headrace.service", "ExecStart"), "--listen=127.0.0.1:0"
    with running(words, log=log, is_ready=lambda: '"url"' in log.read_text()) as node:
        assert (tmp_path / "var/cache/headrace/node-0").is_dir()
        node.terminate()
        assert node.wait(60) == 0


def test_the_mounts_unit_starts_again_after_a_crash(installed, tmp_path):
    expect_fuse()

    def run(key):
        return subprocess.run(installed("headrace-mount@.service", key), timeout=300).returncode

    command("volume", "create", "corpus")
    mount = tmp_path / "mnt/corpus"
    try:
        assert run("ExecStart") == 0
        (mount / "file").write_text("kept")
        kill_mount(mount)
        assert run("ExecStopPost") == run("ExecStart") == 0
        assert (mount / "file").read_text() == "kept"
        assert run("ExecStop") == 0
        assert mounts_below(tmp_path) == []
    finally:
        run("ExecStopPost")


def test_a_slurm_job_warms_the_next_ones_data(sqlite_nodes, recipe, tmp_path, use):
    subprocess.run([program("shellcheck"), *SLURM.iterdir()], check=True)
    use({"HEADRACE_CLUSTER": sqlite_nodes.start("--origin", tmp_path).url, "WARM_STEPS": "0:4"})
    for name, source in recipe["sources"].items():
        (tmp_path / f"{name}.toml").write_text(
            f'seq_len = 64\nglobal_batch = 16\n[sources.{name}]\npath = "{source["path"]}"\n'
        )
    scripts = {
        # It runs the job at once, and answers as one of several clusters does.
        "sbatch": 'echo "$@" >> queue; while [[ $1 == --* ]]; do shift; done\n'
        '"$@" >&2; echo "$(wc -l < queue);cluster"',
        "srun": 'exec "$@"',
        "trainer": '[ ! -s "$1.intent" ] ||\n'
        'headrace intents wait "$(< "$1.intent")" --json > "$1.json"\n'
        'echo "$1" >> trained',
    }
    (tmp_path / "bin").mkdir()
    for name, text in scripts.items():
        (tmp_path / "bin" / name).write_text(f"#!/bin/bash -e\n{text}\n")
        (tmp_path / "bin" / name).chmod(0o755)
    use({"PATH": f"{tmp_path}/bin:{HEADRACE.parent}:{os.environ['PATH']}"})

    recipes = ["web.toml", "code.toml", "absent.toml"]
    done = subprocess.run(
        [SLURM / "submit", "bin/trainer", *recipes],
        cwd=tmp_path,
        stdout=subprocess.PIPE,
        text=True,
        timeout=300,
    )
    assert done.stdout == "1 web.toml\n2 code.toml\n3 absent.toml\n"
    assert re.findall("--dependency=(\\S+)", (tmp_path / "queue").read_text()) == [
        "afterany:1",
        "afterany:2",
    ]
    # A hint that fails stops no job.
    assert (tmp_path / "trained").read_text().split() == recipes
    warmed = json.loads((tmp_path / "code.toml.json").read_text())
    assert warmed["priority"] == "background"
    assert warmed["done_bytes"] > 0
    assert command_json("intents", "show", warmed["id"])["state"] == "cancelled"
    assert not list(tmp_path.glob("*.intent"))

    def run_job(*recipes):
        words = SLURM / "train.sbatch", "true", *recipes
        subprocess.run(words, cwd=tmp_path, check=True, timeout=300)
        live = [one["id"] for one in command_json("intents")]
        assert live == [file.read_text().strip() for file in tmp_path.glob("*.intent")]
        return len(live)

    assert [run_job("code.toml", "web.toml") for _ in range(2)] == [1, 1]  # It is requeued.
    assert [run_job("web.toml", "web.toml"), run_job("web.toml")] == [1, 0]
