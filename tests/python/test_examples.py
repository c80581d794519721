"""The examples, and the snippets in the README and the guides, as a user would run them."""

import gzip
import os
import re
import runpy
import shutil
import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from media_support import members_of, pairs, write_tars
from support import HEADRACE, ROOT, jsonl, python, random_texts, write_tree
from torch_support import bits, on_ranks

pytest_plugins = ["cluster_fixtures"]


def run_example(name):
    return python(
        "import runpy, sys; runpy.run_path(sys.argv[1], run_name='__main__')",
        ROOT / "examples" / name,
    ).stdout


def test_the_demo_without_the_hub(monkeypatch, tmp_path):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HOME", str(tmp_path))
    output = run_example("demo.py")
    assert "`bytes` tokenizer instead" in output
    assert "all 300 batches match" in output


def test_training_killed_on_two_ranks_and_resumed_on_one():
    script = ROOT / "examples/kill_and_resume.py"
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr
    losses = [float(line.split()[1]) for line in done.stdout.splitlines()[1:-1]]
    assert losses[-1] < losses[0] - 1
    assert re.search("Resumed at step [123]0", done.stdout)


def test_the_image_text_model_learns():
    script = ROOT / "examples/image_text.py"
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr
    losses = [float(line.split()[-1]) for line in done.stdout.splitlines()]
    assert losses[-1] < losses[0] - 1.5


def train_with_the_example(recipe, run, fsdp):
    train = runpy.run_path(str(ROOT / "examples/train.py"))["train"]
    state = train(recipe, run, vocab_size=257, save_every=2, fsdp=fsdp)
    return bits(state | {"model": getattr(state["model"], "module", state["model"])})


def test_training_saved_on_four_ranks_is_restored_on_two_and_three(recipe, tmp_path):
    recipe |= {"steps": 3, "global_batch": 12}
    saved = on_ranks(4, train_with_the_example, recipe, tmp_path / "run", True)[0]
    assert saved["data"]["step"] == 3
    for ranks, fsdp in (2, False), (3, True):  # The run has ended, so these only restore.
        assert (
            on_ranks(ranks, train_with_the_example, recipe, tmp_path / "run", fsdp)
            == [saved] * ranks
        )


def test_the_snippets_in_the_docs(tmp_path, hub_file, minio, bucket, nodes, monkeypatch):
    minio.client().create_bucket(Bucket="corpus")
    hub_file("openai-community/gpt2")
    (tmp_path / "web").mkdir()
    (tmp_path / "web/0.jsonl.gz").write_bytes(
        gzip.compress(jsonl(random_texts(1300, 3000, seed=1)))
    )
    pq.write_table(pa.table({"content": random_texts(99, 3000, seed=2)}), tmp_path / "code.parquet")
    shutil.copy(ROOT / "tests/golden/v1/chat.jsonl", tmp_path / "chats.jsonl")
    shutil.copytree(ROOT / "tests/golden/v1/mds/int32", tmp_path / "mosaic")
    write_tars(tmp_path / "shards", pairs(64))
    write_tree(tmp_path / "photos", dict(members_of(pairs(8))))
    (tmp_path / "megatron").mkdir()
    for suffix in ".bin", ".idx":
        shutil.copy(
            ROOT / f"tests/golden/v1/prepared/shard-00000{suffix}",
            tmp_path / f"megatron/books_text_document{suffix}",
        )

    monkeypatch.setenv("PATH", f"{HEADRACE.parent}:{os.environ['PATH']}")
    ran = 0
    for page in (
        "README.md",
        "docs/prepare.md",
        "docs/chat.md",
        "docs/media-data.md",
        "docs/recipes.md",
        "docs/loader.md",
        "docs/long-context.md",
        "docs/media.md",
        "docs/commands.md",
        "docs/monitoring.md",
        "docs/streaming.md",
        "docs/checkpoints.md",
        "docs/volumes.md",
        "docs/pools.md",
        "docs/lifecycle.md",
        "docs/fsspec.md",
        "docs/intents.md",
        "docs/rollout.md",
        "docs/tenants.md",
    ):
        if page == "docs/intents.md":
            nodes.start("--origin", tmp_path / "data", "--origin", "s3://corpus")
            for name, value in nodes.environment().items():
                monkeypatch.setenv(name, value)
        program = ""
        for language, code in re.findall(
            r"^```(\w+)\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S
        ):
            if language == "toml":
                (tmp_path / re.match(r"# (\S+)", code)[1]).write_text(code)
            elif language == "sh" and code.startswith("headrace"):
                if re.search("headrace (checkpoint|report)", code):  # On what the program saved.
                    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)
                subprocess.run(
                    ["sh", "-ec", code],
                    cwd=tmp_path,
                    check=True,
                    stdout=subprocess.DEVNULL,
                )
            elif language == "python":
                program += code
            else:
                continue
            ran += 1
        subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True, timeout=120)
    assert ran >= 10


@pytest.mark.parametrize(
    ("layer", "header", "allowed"),
    [("plan", "base/x.h", True), ("base", "plan/x.h", False), ("plan", "dataset/dataset.h", False)],
)
def test_the_layer_check(tmp_path, layer, header, allowed):
    shutil.copy(ROOT / "src/CMakeLists.txt", tmp_path)
    (tmp_path / layer).mkdir()
    (tmp_path / layer / "x.cc").write_text(f'#include "{header}"\n')
    violations = runpy.run_path(str(ROOT / "tools/check_layers.py"))["violations"]
    assert (list(violations(tmp_path)) == []) == allowed


@pytest.mark.parametrize(("namespace", "count"), [("headrace", 1), ("headrace::other", 0)])
def test_the_check_for_types_of_one_name(tmp_path, namespace, count):
    for layer, name in ("base", "headrace"), ("plan", namespace):
        (tmp_path / layer).mkdir()
        (tmp_path / layer / "x.h").write_text(f"namespace {name} {{\nstruct Check {{}};\n}}\n")
    namesakes = runpy.run_path(str(ROOT / "tools/check_layers.py"))["namesakes"]
    assert len(list(namesakes(tmp_path))) == count
