"""Chat datasets in the loader: loss on the assistant's tokens only."""

import itertools
import random
from pathlib import Path

import numpy as np
import pytest
from chat_support import CHATML, assistant, prepare_chat, user
from recipe_support import as_toml, ranks
from support import command, command_json, take

import headrace


def conversations(count, seed):
    dice = random.Random(seed)
    return [
        [
            speaker("x" * dice.randint(1, 150))
            for _ in range(dice.randint(1, 3))
            for speaker in (user, assistant)
        ]
        for _ in range(count)
    ]


@pytest.fixture
def chat(tmp_path, make_dataset):
    talks = prepare_chat(tmp_path, conversations(400, 1), CHATML, name="talks", shard_size="64k")
    sources = {
        "talks": {"path": talks.place},
        "text": {"path": make_dataset("text", ["plain"] * 999).place},
    }
    keys = {"seq_len": 2048, "global_batch": 4, "epochs": 1, "packing": "whole"}
    return keys | {"block_tokens": 16384, "window_blocks": 2, "sources": sources}


@pytest.mark.parametrize("memory", [0, "512MiB"])
@pytest.mark.parametrize("shift", [0, 1])
@pytest.mark.parametrize("edit", [{}, {"packing": "bucket"}, {"packing": "concat", "seq_len": 256}])
def test_labels_follow_the_masks(chat, edit, shift, memory):
    datasets = {name: headrace.Dataset(source["path"]) for name, source in chat["sources"].items()}
    options = {"labels": ["unshifted", "shifted"][shift], "memory": memory}
    loaders = ranks(chat | edit, 2, count_loss_tokens=True, **options)
    total = 0
    for batches in zip(*loaders, strict=True):
        for batch in batches:
            expected = np.full(batch["labels"].shape, -100)
            for s in batch.segments:
                own = slice(s.offset + 1, s.offset + s.length)
                labels = np.where(
                    datasets[s.source].mask(s.document)[own],
                    datasets[s.source][s.document][own].astype(int),
                    -100,
                )
                expected[s.row, s.start + 1 - shift : s.start + s.length - shift] = labels
            assert np.array_equal(batch["labels"], expected)
        count = sum(int((batch["labels"] != -100).sum()) for batch in batches)
        assert batches[1].global_loss_tokens == count
        total += count
    stats = [loader.stats() for loader in loaders]
    assert sum(s["loss_tokens"] for s in stats) == total < 0.6 * sum(s["tokens"] for s in stats)


def test_context_slices_keep_the_masks(chat):
    options = {"labels": "shifted", "context_size": 4}
    slices = [headrace.Loader(chat, context_rank=rank, **options) for rank in range(4)]
    for whole, *parts in zip(headrace.Loader(chat, labels="shifted"), *slices, strict=True):
        assert np.array_equal(np.hstack([part["labels"] for part in parts]), whole["labels"])


def test_masks_stream_and_are_warmed(chat, bucket, tmp_path):
    chat |= {"long_documents": {"min_length": 600, "weight": 2}, "balance": 4}
    chat["skips"] = [{"from_step": 2, "steps": 3}]
    local = take(headrace.Loader(chat))
    command("cp", "-r", chat["sources"]["talks"]["path"], f"s3://{bucket}/talks")
    chat["sources"]["talks"]["path"] = f"s3://{bucket}/talks"
    assert take(ranks(chat, 2, cache_size=0, count_loss_tokens=True)) == local
    command("warm", as_toml(chat, tmp_path))
    loader = headrace.Loader(chat)
    assert take(loader) == local
    assert loader.stats()["sources"]["talks"]["fetched_bytes"] == 0


def test_a_damaged_mask_is_never_trusted(chat):
    mask = Path(chat["sources"]["talks"]["path"], "shard-00001.mask")
    mask.write_bytes(b"\xff" * mask.stat().st_size)
    with pytest.raises(headrace.CorruptError, match=r"shard-00001\.mask"):
        list(headrace.Loader(chat))
    loader = headrace.Loader(chat | {"on_error": "skip"}, count_loss_tokens=True)
    assert not any((batch["labels"] == ord("u")).any() for batch in loader)  # Of "user".
    assert loader.stats()["sources"]["talks"]["failures"] > 0


def test_the_template_is_part_of_the_contract(chat, tmp_path):
    loader = headrace.Loader(chat)
    take(loader, 1)
    other = prepare_chat(
        tmp_path, conversations(400, 1), CHATML.replace("im_", "my_"), name="other"
    )
    with pytest.raises(headrace.InputError, match="different chat templates"):
        headrace.Loader(chat | {"sources": chat["sources"] | {"other": {"path": other.place}}})
    chat["sources"]["talks"]["path"] = other.place
    with pytest.raises(headrace.StateError, match="has changed its chat template"):
        headrace.Loader(chat).load_state_dict(loader.state_dict())


def test_cut_conversations_are_warned_of_and_fail_the_gate(chat, tmp_path):
    def outcome(status, **edit):
        toml = as_toml(chat | edit, tmp_path)
        checks = command_json("verify", toml, "--time", "20ms", status=status)["checks"]
        warnings = command_json("inspect", toml)["warnings"]
        failed = [check["name"] for check in checks if not check["ok"]]
        return failed, "cuts_conversations" in [warning["kind"] for warning in warnings]

    assert outcome(0) == ([], False)
    assert outcome(1, seq_len=512) == (["masks"], True)
    assert outcome(1, packing="concat") == (["masks"], True)
    loader = headrace.Loader(chat | {"seq_len": 512})
    list(itertools.islice(loader, 10_000))
    talks = headrace.Dataset(chat["sources"]["talks"]["path"])
    assert loader.stats()["samples"]["over_long"] == sum(len(ids) > 512 for ids in talks)
