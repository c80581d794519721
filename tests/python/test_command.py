import itertools
import json
import shutil
import subprocess

import pytest
from support import HEADRACE, command, command_json

import headrace

FIELDS = "row", "start", "source", "document", "offset", "length", "epoch"


@pytest.fixture
def toml(recipe, tmp_path):
    path = tmp_path / "recipe.toml"
    path.write_text(
        "seq_len = 64\nglobal_batch = 16\nepochs = 3\nblock_tokens = 1024\nwindow_blocks = 2\n"
        "[sources.web]\npath = 'web'\nweight = 3\n[sources.code]\npath = 'code'\n"
    )
    return path


def segments_of(explained):
    return [tuple(segment[field] for field in FIELDS) for segment in explained["segments"]]


def test_explain_gives_a_steps_documents_and_their_lines(toml, tmp_path):
    batch = list(headrace.Loader(toml))[21]
    explained = command_json("explain", toml, "--step", 21)
    assert (explained["step"], segments_of(explained)) == (21, batch.segments)
    first = batch.segments[0]
    origin = {"file": str(tmp_path / f"{first.source}.jsonl"), "line": first.document + 1}
    assert explained["segments"][0]["origin"] == origin
    assert f"{origin['file']}:{origin['line']}\n" in command("explain", toml, "--step", 21).stdout


def test_explain_gives_a_documents_steps(toml):
    found = [
        (batch.step, s)
        for batch in headrace.Loader(toml)
        for s in batch.segments
        if (s.source, s.document) == ("code", 7)
    ]
    explained = command_json("explain", toml, "--document", "code:7")
    assert segments_of(explained) == [s for _, s in found]
    assert (explained["steps"], explained["complete"]) == (
        sorted({step for step, _ in found}),
        True,
    )
    assert not command_json("explain", toml, "--document", "code:7", "--epochs", 2)["complete"]


def test_explain_follows_a_saved_states_edits(toml, tmp_path):
    loader = headrace.Loader(toml)
    early = list(itertools.islice(loader, 5))[2]
    (state := tmp_path / "state.json").write_text(json.dumps(loader.state_dict()))
    toml.write_text(toml.read_text().replace("weight = 3", "weight = 0.2"))
    loader = headrace.Loader(toml)
    loader.load_state_dict(json.loads(state.read_text()))
    for batch in early, next(loader):
        explained = command_json("explain", toml, "--state", state, "--step", batch.step)
        assert segments_of(explained) == batch.segments


def test_inspect_and_verify_take_a_recipe(toml, tmp_path):
    info = command_json("inspect", toml)
    assert info["steps"] == len(list(headrace.Loader(toml)))
    assert [(s["name"], s["share"], s["epochs"]) for s in info["sources"]] == [
        ("code", 0.25, 3),
        ("web", 0.75, 3),
    ]
    command("verify", toml)
    damaged = tmp_path / "code/shard-00001.bin"
    damaged.write_bytes(bytes(damaged.stat().st_size))
    assert "code/shard-00001.bin" in command("verify", toml, status=1).stderr


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("", "Usage"),
        ("prepar", "did you mean 'prepare'"),
        ("prepare web.jsonl --output out", "--tokenizer is required"),
        ("prepare web.jsonl --output out --tokenizer bytes --on-error maybe", "one of fail, skip"),
        ("inspect web --colour", "--colour"),
        ("explain recipe.toml", "needs --step"),
        ("explain recipe.toml --step=-1", "whole number"),
        ("explain recipe.toml --step 9999", "past the end"),
        ("explain recipe.toml --document 5", "SOURCE:NUMBER"),
        ("explain recipe.toml --document wbe:5", "did you mean 'web'"),
        ("explain recipe.toml --document web:300", "from 0 to 299"),
    ],
)
def test_wrong_usage_exits_with_2(toml, arguments, complaint):
    done = command(*arguments.split(), cwd=toml.parent, status=2)
    assert (complaint in done.stderr, done.stdout) == (True, "")


def test_the_native_program_needs_no_python_for_jsonl(toml, tmp_path):
    alone = shutil.copy(HEADRACE, tmp_path / "headrace")
    options = {
        "cwd": tmp_path,
        "env": {"PATH": str(tmp_path)},
        "capture_output": True,
        "text": True,
    }
    arguments = alone, "prepare", "web.jsonl", "--output", "out", "--tokenizer"
    assert "needs the Python package" in subprocess.run([*arguments, "gpt2"], **options).stderr
    assert subprocess.run([*arguments, "bytes"], **options).returncode == 0
    assert command("--version").stdout == f"headrace {headrace.__version__}\n"
