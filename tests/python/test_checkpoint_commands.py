"""`checkpoint list`, `merge`, `import` and `pin`, `inspect`, `verify`, and the DCP plug-ins."""

import itertools
import json
import os
import random
import shutil
import subprocess
from pathlib import Path

import pytest
import safetensors.torch
import torch
import torch.distributed.checkpoint as dcp
import transformers
from support import BUILD, HEADRACE, command, command_json, tree_of
from torch_support import bits, flip, trained

import headrace
from headrace.torch import Checkpointer, StorageReader, StorageWriter

pytestmark = pytest.mark.filterwarnings("ignore:torch.distributed is")


def llama(seed):
    torch.manual_seed(seed)
    sizes = {"vocab_size": 99, "hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2}
    config = transformers.LlamaConfig(**sizes, num_attention_heads=4, tie_word_embeddings=True)
    return transformers.LlamaForCausalLM(config).bfloat16()


def test_list_inspect_verify_and_pin(tmp_path):
    assert "does not exist" in command("checkpoint", "list", tmp_path / "no", status=1).stderr
    assert command_json("checkpoint", "list", tmp_path) == []
    with Checkpointer(tmp_path) as checkpoints:
        for step in 20, 10, 20:
            checkpoints.save(step, trained(step) | {"epoch": 3})
    command("checkpoint", "pin", tmp_path, "--step", 10)
    rows = command_json("checkpoint", "list", tmp_path)
    assert [(row["step"], row["pinned"]) for row in rows] == [(10, True), (20, False)]
    assert rows == checkpoints.list()
    assert rows[1]["path"] in command("checkpoint", "list", tmp_path).stdout
    command("checkpoint", "unpin", tmp_path, "--step", 10)
    assert not command_json("checkpoint", "list", tmp_path)[0]["pinned"]

    facts = command_json("inspect", rows[0]["path"])
    assert facts == command_json("inspect", tmp_path, "--step", 10)
    assert (facts["kind"], facts["step"], facts["keys"]["model"]["tensors"]) == (
        "checkpoint",
        10,
        10,
    )
    assert "F32 [2, 11], tied to model.0.weight" in command("inspect", tmp_path, "--all").stdout

    assert command("verify", tmp_path).stdout.count(": ok") == 2
    flip(Path(rows[0]["path"], "optimizer-00000.safetensors"))
    failed = command("verify", tmp_path, status=1)
    assert "optimizer-00000.safetensors: tensor 'optimizer.state." in failed.stderr
    assert [c["ok"] for c in command_json("verify", tmp_path, status=1)["checkpoints"]] == [
        False,
        True,
    ]
    command("verify", tmp_path, "--step", 20)
    assert "are 10, 20" in command("verify", tmp_path, "--step", 5, status=1).stderr
    assert "checkpoint merge --help" in command("checkpoint", "merge", tmp_path, status=2).stderr


@pytest.mark.parametrize("flags", [(), ("--shard-size", "10k", "--memory", "1MiB")])
def test_a_merged_model_loads_with_from_pretrained(tmp_path, flags):
    model = llama(1)
    with Checkpointer(tmp_path / "run") as checkpoints:
        checkpoints.save(1, {"model": model, "optimizer": trained(1)["optimizer"]})
        checkpoints.save(2, {"model": llama(2)})
    merge = (
        "checkpoint",
        "merge",
        tmp_path / "run",
        "--step",
        1,
        "--output",
        tmp_path / "hf",
        *flags,
    )
    assert ("model.safetensors.index.json" in command_json(*merge)["files"]) == bool(flags)
    loaded = transformers.AutoModelForCausalLM.from_pretrained(tmp_path / "hf", dtype="auto")
    assert bits(loaded) == bits(model)
    assert loaded.lm_head.weight is loaded.model.embed_tokens.weight
    before = tree_of(tmp_path / "hf")
    assert "already exists" in command(*merge, status=1).stderr
    assert tree_of(tmp_path / "hf") == before


def test_merge_takes_a_config_and_a_key_and_never_passes_on_damage(tmp_path):
    model = llama(1)
    Checkpointer(tmp_path / "run").save(
        1, {"a": model.state_dict(), "b": {"w": torch.ones(1)}}
    ).wait()
    merge = "checkpoint", "merge", tmp_path / "run", "--output"
    assert "--key among 'a', 'b'" in command(*merge, tmp_path / "hf", status=2).stderr
    assert "no config.json" in command(*merge, tmp_path / "b", "--key", "b").stderr
    config = tmp_path / "config.json"
    config.write_bytes(
        b"\xef\xbb\xbf" + model.config.to_json_string().replace("\n", "\r\n").encode()
    )
    command(*merge, tmp_path / "hf", "--key", "a", "--config", config)
    loaded = transformers.AutoModelForCausalLM.from_pretrained(
        tmp_path / "hf", dtype=torch.bfloat16
    )
    assert bits(loaded) == bits(model)
    config.write_text("{oops")
    assert (
        "config.json: not JSON"
        in command(*merge, tmp_path / "x", "--config", config, status=1).stderr
    )
    flip(next(tmp_path.glob("run/step-*/a-00000.safetensors")))
    assert "is damaged" in command(*merge, tmp_path / "bad", "--key", "a", status=1).stderr
    assert not list((tmp_path / "bad").iterdir())


@pytest.mark.parametrize("shard_size", ["10KB", "1GB"])
def test_a_hugging_face_folder_is_imported_and_merged_back(tmp_path, shard_size):
    model, target = llama(1), llama(2)
    model.save_pretrained(tmp_path / "checkpoint-500", max_shard_size=shard_size)
    assert (
        command_json("checkpoint", "import", tmp_path / "checkpoint-500", tmp_path / "run")["step"]
        == 500
    )
    assert Checkpointer(tmp_path / "run").restore({"model": target}) == 500
    assert bits(target) == bits(model)
    again = command("checkpoint", "import", tmp_path / "checkpoint-500", tmp_path / "run", status=1)
    assert "--replace" in again.stderr
    command("checkpoint", "merge", tmp_path / "run", "--output", tmp_path / "hf")
    assert bits(
        transformers.AutoModelForCausalLM.from_pretrained(tmp_path / "hf", dtype="auto")
    ) == bits(model)


def test_a_broken_source_is_named_and_nothing_is_committed(tmp_path):
    source = tmp_path / "hf"
    llama(1).save_pretrained(source, max_shard_size="10KB")
    shard = sorted(source.glob("*.safetensors"))[1]

    def complaint():
        return command("checkpoint", "import", source, tmp_path / "run", status=1).stderr

    shard.write_bytes(shard.read_bytes()[:-1])
    assert f"{shard}: " in complaint() and "cut short" in complaint()
    shard.write_text("version https://git-lfs.github.com/spec/v1\n")
    assert "git lfs pull" in complaint()
    shard.unlink()
    assert shard.name in complaint()
    (source / "model.safetensors.index.json").unlink()
    assert "and the folder has" in complaint()
    assert not (tmp_path / "run").exists()


class Planted:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_pickles_need_the_flag(tmp_path):
    saved = {"model": trained(1)["model"].state_dict(), "step": 5}
    dcp.save(saved, checkpoint_id=tmp_path / "dcp")
    torch.save(saved, tmp_path / "whole.pt")
    (tmp_path / "hf").mkdir()
    torch.save(saved["model"], tmp_path / "hf/pytorch_model.bin")
    torch.save(Planted(tmp_path / "ran"), tmp_path / "planted.pt")
    for name in "dcp", "whole.pt", "hf", "planted.pt":
        refusal = command("checkpoint", "import", tmp_path / name, tmp_path / "run", status=1)
        assert "--allow-pickle" in refusal.stderr
    assert not (tmp_path / "ran").exists()
    for name in "dcp", "whole.pt", "hf":
        command(
            "checkpoint", "import", tmp_path / name, tmp_path / "run", "--allow-pickle", "--replace"
        )
        target = {"model": {}, "step": 5 * (name == "hf")}
        Checkpointer(tmp_path / "run").restore(target, strict=False)
        assert bits(target) == bits(saved)
    for file in (tmp_path / "dcp").glob("*.distcp"):
        file.write_bytes(file.read_bytes()[:-3000])
    failed = command(
        "checkpoint", "import", tmp_path / "dcp", tmp_path / "cut", "--allow-pickle", status=1
    )
    assert "cannot be read" in failed.stderr and "Traceback" not in failed.stderr


def test_the_plug_ins_verify_and_take_no_pickle_unasked(tmp_path):
    def load(target, **options):
        dcp.load(target, storage_reader=StorageReader(tmp_path, **options))
        return target

    saved = {"w": torch.rand(50, 50), "step": 5, "odd": range(3)}
    with pytest.raises(dcp.CheckpointException, match="'odd' holds a range"):
        dcp.save(saved, storage_writer=StorageWriter(tmp_path))
    dcp.save(saved, storage_writer=StorageWriter(tmp_path, allow_pickle=True))
    assert bits(
        load({"w": torch.zeros(50, 50).t(), "step": 0, "odd": 0}, allow_pickle=True)
    ) == bits(saved)
    with pytest.raises(dcp.CheckpointException, match="'odd' is a pickle"):
        load({"odd": 0})
    with pytest.raises(headrace.StateError, match="'odd' is a pickle"):
        Checkpointer(tmp_path).restore({"odd": 0})
    with pytest.raises(dcp.CheckpointException, match=r"its target is torch\.int8"):
        load({"w": torch.zeros(50, 50, dtype=torch.int8)})
    flip(next(tmp_path.glob("step-*/*.safetensors")))
    with pytest.raises(dcp.CheckpointException, match="tensor 'w' is damaged"):
        load({"w": torch.zeros(50, 50)})


def test_a_scheduler_crosses_between_dcp_and_the_checkpointer(tmp_path):
    def scheduler(milestone):
        return torch.optim.lr_scheduler.MultiStepLR(trained(1, 0)["optimizer"], [milestone])

    dcp.save({"s": scheduler(3)}, storage_writer=StorageWriter(tmp_path))
    target = scheduler(9)
    Checkpointer(tmp_path).restore({"s": target})
    assert list(target.milestones.elements()) == [3]
    Checkpointer(tmp_path).save(1, {"s": target}).wait()
    dcp.load({"s": scheduler(3)}, storage_reader=StorageReader(tmp_path))


def drop_unsynced(log, keeps_name):
    """Undoes what a power cut may undo: data never synced, and names whose folder was not."""
    synced, named, unsure = set(), set(), set()
    for change, *paths in (line.split("\t") for line in log.read_text().splitlines()):
        path = Path(paths[-1])
        if change == "sync":
            synced.add(path)
            unsure = {name for name in unsure if name.parent != path}
        elif change in ("mkdir", "rename"):
            unsure.add(path)
        if change == "rename" and Path(paths[0]) not in synced:
            named.add(path)
    for path in named:
        if path.exists():
            os.truncate(path, 0)
    for path in sorted(unsure):
        if path.exists() and not keeps_name():
            shutil.rmtree(path) if path.is_dir() else path.unlink()


def test_a_power_cut_at_any_step_leaves_the_old_checkpoint_or_the_new(tmp_path):
    for name in "old", "new":
        tensors = {"a": torch.rand(300_000), "b": torch.rand(7)}
        safetensors.torch.save_file(tensors, tmp_path / f"{name}.safetensors")
    versions = {
        name: bits(safetensors.torch.load_file(tmp_path / f"{name}.safetensors"))
        for name in ("old", "new")
    }
    command("checkpoint", "import", tmp_path / "old.safetensors", tmp_path / "start")
    dice, outcomes, run = random.Random(1), set(), tmp_path / "run"
    for cut in itertools.count():
        for keeps_name in (lambda: False), (lambda: True), (lambda: dice.random() < 0.5):
            shutil.rmtree(run, ignore_errors=True)
            shutil.copytree(tmp_path / "start", run)
            preload = {"LD_PRELOAD": str(BUILD / "tests/libpower_cut.so"), "POWER_CUT_AT": str(cut)}
            done = subprocess.run(
                [
                    HEADRACE,
                    "checkpoint",
                    "import",
                    "-q",
                    "--replace",
                    tmp_path / "new.safetensors",
                    run,
                ],
                env=os.environ | preload | {"POWER_CUT_LOG": str(tmp_path / "log")},
                timeout=60,
            )
            assert done.returncode in (0, -9)
            drop_unsynced(tmp_path / "log", keeps_name)
            with Checkpointer(run, keep_last=1) as checkpoints:
                target = {"model": {}}
                checkpoints.restore(target)
                (outcome,) = (
                    name for name, saved in versions.items() if saved == bits(target["model"])
                )
                assert outcome == "new" or done.returncode != 0
                outcomes.add(outcome)
                checkpoints.save(1, {})
            assert len([folder for folder in run.glob("step-*") if any(folder.iterdir())]) == 1, cut
        if done.returncode == 0:
            break
    assert cut > 20
    assert outcomes == {"old", "new"}
    assert json.loads(next(run.glob("commits/*")).read_text())["step"] == 1
