import json
import pickle
import shutil

import numpy as np
import pytest
from support import command, command_json, random_texts, texts_of

import headrace


def test_it_is_a_sequence_of_documents(make_dataset):
    dataset = make_dataset("data", ["ab", "c"])
    assert (len(dataset), dataset.tokens) == (2, 5)
    assert dataset[np.int32(0)].tolist() == [97, 98, 256]
    assert dataset[-1].dtype == np.int64
    assert texts_of(pickle.loads(pickle.dumps(dataset))) == ["ab", "c"]
    with pytest.raises(IndexError) as raised:
        dataset[2]
    assert isinstance(raised.value, headrace.Error)


def test_inspect_gives_the_contract(make_dataset):
    dataset = make_dataset("data", ["ab", "c", "defg"])
    info = command_json("inspect", dataset.place)
    assert info == dataset.info
    assert (info["documents"], info["tokens"], info["tokenizer"]["eos_id"]) == (3, 10, 256)
    assert info["lengths"]["histogram"] == [
        {"below": 4, "documents": 2},
        {"below": 8, "documents": 1},
    ]
    assert "[] + text + [256]" in command("inspect", dataset.place).stdout


def test_a_copy_opens_even_with_its_manifest_reformatted(make_dataset, tmp_path):
    shutil.copytree(make_dataset("data", ["ab"]).place, tmp_path / "copy")
    shutil.rmtree(tmp_path / "data")
    manifest = json.loads((path := tmp_path / "copy/manifest.json").read_text())
    path.write_text(json.dumps(manifest, indent=4), encoding="utf-8-sig", newline="\r\n")
    assert texts_of(headrace.Dataset(tmp_path / "copy")) == ["ab"]

    path.write_text(json.dumps(manifest | {"token_type": "int16"}))
    with pytest.raises(headrace.CorruptError, match="edited or damaged"):
        headrace.Dataset(tmp_path / "copy")
    path.write_text(json.dumps(manifest | {"version": 2}))
    with pytest.raises(headrace.Error, match="newer Headrace"):
        headrace.Dataset(tmp_path / "copy")


def test_verify_names_every_damaged_file(make_dataset, tmp_path):
    place = make_dataset("data", random_texts(100, 300, seed=1), shard_size="4k").place
    assert command_json("verify", place)["ok"]
    (tmp_path / "data/shard-00001.idx").unlink()
    (tmp_path / "data/shard-00002.bin").write_bytes(b"short")
    flipped = tmp_path / "data/shard-00003.bin"
    flipped.write_bytes(b"\xff" + flipped.read_bytes()[1:])
    problems = json.loads(command("verify", place, "--json", status=1).stdout)["problems"]
    names = [problem.split(":")[0].rsplit("/")[-1] for problem in problems]
    assert names == ["shard-00001.idx", "shard-00002.bin", "shard-00003.bin"]


def test_a_place_that_is_no_dataset(tmp_path):
    (tmp_path / "half.bin").touch()
    for name, cause in (
        ("none", "no such dataset"),
        (".", "no manifest"),
        ("half", r"half\.idx: is missing"),
    ):
        with pytest.raises(headrace.NotFoundError, match=cause):
            headrace.Dataset(tmp_path / name)
