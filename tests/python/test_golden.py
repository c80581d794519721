"""What release 0.1 stored must open, and mean the same, in every later release."""

import json

import pytest
from support import ROOT, command, take, texts_of

import headrace

GOLDEN = ROOT / "tests/golden/v1"


def test_datasets_of_version_1():
    texts = [json.loads(line)["text"] for line in (GOLDEN / "text.jsonl").read_text().splitlines()]
    prepared = headrace.Dataset(GOLDEN / "prepared")
    assert texts_of(prepared) == [text for text in texts if text]
    assert prepared.origin(-1) == {"file": "/corpus/text.jsonl", "line": len(texts)}
    assert [ids.tolist() for ids in headrace.Dataset(GOLDEN / "indexed")] == [
        [1, 2, 3],
        [70_000],
        [4] * 9,
    ]
    command("verify", GOLDEN / "recipe.toml")


@pytest.mark.parametrize(
    ("recipe", "state", "batches", "taken"),
    [
        ("recipe.toml", "state.json", "input_ids.json", 5),
        ("buckets.toml", "buckets_state.json", "buckets_input_ids.json", 3),
    ],
)
def test_a_state_of_version_1_resumes_into_the_same_batches(recipe, state, batches, taken):
    loader = headrace.Loader(GOLDEN / recipe)
    loader.load_state_dict(json.loads((GOLDEN / state).read_text()))
    expected = json.loads((GOLDEN / batches).read_text())
    assert [batch[0] for batch in take(loader)] == expected[taken:]
    loader.seek(0)
    assert [batch[0] for batch in take(loader)] == expected
