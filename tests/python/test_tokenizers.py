import json
import pydoc_data.topics

import pytest
import tokenizers
from support import command, files_of, jsonl

import headrace
from headrace._plugins import fast

GPT2 = "openai-community/gpt2"
TEXTS = [
    *list(pydoc_data.topics.topics.values())[:40],
    " leading space,\ttabs\r\n\x0c and  runs   ",
    "naïve 日本語 🙂 ½ ٣٤ I'LL",
    "a" * 5000,
]


def word_tokenizer(path, size, *, first="w"):
    vocabulary = {f"{first}{number}": number for number in range(size - 1)} | {"</s>": size - 1}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, f"{first}0"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    tokenizer.add_special_tokens(["</s>"])
    tokenizer.enable_truncation(2)
    tokenizer.enable_padding(length=9)
    tokenizer.save(str(path))
    return path


@pytest.mark.parametrize(
    ("name", "engine", "appended"),
    [
        (GPT2, "tokenizers", [50256]),
        (GPT2, "fast", [50256]),
        ("FacebookAI/roberta-base", "fast", []),
        ("google-bert/bert-base-uncased", "auto", []),
        ("google-t5/t5-small", "auto", []),
        ("FacebookAI/xlm-roberta-base", "auto", []),
    ],
)
def test_ids_are_exactly_the_tokenizers(make_dataset, hub_file, name, engine, appended):
    tokenizer = tokenizers.Tokenizer.from_file(hub_file(name))
    dataset = make_dataset("out", TEXTS, tokenizer=name, engine=engine)
    assert [ids.tolist() for ids in dataset] == [tokenizer.encode(t).ids + appended for t in TEXTS]
    assert dataset[0][-1] == dataset.info["tokenizer"]["eos_id"]


def test_the_framing_can_be_left_out(make_dataset, hub_file):
    path = hub_file("FacebookAI/roberta-base")
    dataset = make_dataset("out", ["Hi there"], tokenizer=path, eos=False, special_tokens=False)
    bare = tokenizers.Tokenizer.from_file(path).encode("Hi there", add_special_tokens=False)
    assert dataset[0].tolist() == bare.ids


@pytest.mark.parametrize("engine", ["tokenizers", "fast"])
def test_the_end_tokens_spelling_stays_text(make_dataset, hub_file, tmp_path, engine):
    tokenizer = tokenizers.Tokenizer.from_file(hub_file(GPT2))
    tokenizer.add_tokens(["text|>x"])
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    texts = ["a", "one <|endoftext|> two", "b", "<|endoftext|>x"]
    dataset = make_dataset("out", texts, tokenizer=tmp_path / "tokenizer.json", engine=engine)
    tokenizer.encode_special_tokens = True
    assert [ids.tolist() for ids in dataset] == [[*tokenizer.encode(t).ids, 50256] for t in texts]
    assert 50256 not in dataset[1][:-1]


def test_a_fast_engine_that_differs_is_caught(make_dataset, hub_file, monkeypatch):
    honest = fast.Fast._encode

    def wrong_on_zebras(self, texts):
        return honest(self, [text.replace("zebra", "horse") for text in texts])

    monkeypatch.setattr(fast.Fast, "_encode", wrong_on_zebras)
    with pytest.raises(headrace.InputError, match="--engine tokenizers"):
        make_dataset("out", ["a zebra"], tokenizer=hub_file(GPT2), engine="fast")


def test_the_fast_engine_is_refused_where_it_is_unchecked(make_dataset, tmp_path):
    with pytest.raises(headrace.UsageError, match="only for byte-level BPE"):
        make_dataset("out", ["w1"], tokenizer=word_tokenizer(tmp_path / "t.json", 9), engine="fast")


def test_the_command_gives_the_same_files_on_any_threads_and_engine(hub_file, tmp_path):
    (tmp_path / "a.jsonl").write_bytes(jsonl(TEXTS * 8))
    for threads, engine in (1, "tokenizers"), (3, "tokenizers"), (2, "fast"):
        flags = "--tokenizer", hub_file(GPT2), "--threads", threads, "--engine", engine
        command("prepare", "a.jsonl", *flags, "--output", threads, cwd=tmp_path)
        assert files_of(tmp_path / str(threads)) == files_of(tmp_path / "1")


def test_id_128000_round_trips_and_is_never_truncated_or_wrapped(make_dataset, tmp_path):
    path = word_tokenizer(tmp_path / "t.json", 128_002)
    dataset = make_dataset("out", ["w128000 w65536 w1", " \n"], tokenizer=path)
    assert [ids.tolist() for ids in dataset] == [[128_000, 65_536, 1, 128_001]]
    loader = headrace.Loader(
        {"seq_len": 5, "global_batch": 1, "sources": {"a": {"path": dataset.place}}}
    )
    assert next(loader)["input_ids"].tolist() == [[128_000, 65_536, 1, 128_001, 128_001]]
    with pytest.raises(headrace.UsageError, match="uint16 holds ids up to 65,535"):
        make_dataset("narrow", ["w1"], tokenizer=path, dtype="uint16")


def test_special_tokens_come_from_the_files_beside_the_tokenizer(make_dataset, tmp_path):
    word_tokenizer(tmp_path / "tokenizer.json", 9)
    settings = {"eos_token": {"content": "w7"}, "pad_token": "w6"}
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(settings), encoding="utf-8-sig")
    dataset = make_dataset("out", ["w1"], tokenizer=tmp_path)
    assert (dataset[0].tolist(), dataset.info["tokenizer"]["pad_id"]) == ([1, 7], 6)
    assert make_dataset("own", ["w1"], tokenizer=tmp_path, eos_token="w3")[0].tolist() == [1, 3]
    with pytest.raises(headrace.UsageError, match="has no token 'x'"):
        make_dataset("none", ["w1"], tokenizer=tmp_path, eos_token="x")


def test_one_tokenizer_has_one_hash_however_it_was_saved(make_dataset, hub_file, tmp_path):
    tokenizers.Tokenizer.from_file(hub_file(GPT2)).save(str(tmp_path / "saved.json"))
    named = make_dataset("named", ["a"], tokenizer=GPT2).info["tokenizer"]
    saved = make_dataset("saved", ["a"], tokenizer=tmp_path / "saved.json").info["tokenizer"]
    assert named["hash"] == saved["hash"]


def test_different_tokenizers_neither_mix_nor_resume(make_dataset, tmp_path):
    sources = {}
    for first in "vw":
        path = word_tokenizer(tmp_path / f"{first}.json", 9, first=first)
        sources[first] = {"path": make_dataset(first, [f"{first}1"], tokenizer=path).place}
    shape = {"seq_len": 4, "global_batch": 1}
    with pytest.raises(headrace.InputError, match=r"'v'.*'w'.*different tokenizers"):
        headrace.Loader({**shape, "sources": sources})
    state = headrace.Loader({**shape, "sources": {"a": sources["v"]}}).state_dict()
    with pytest.raises(headrace.StateError, match=r"'a'.*changed its tokenizer"):
        headrace.Loader({**shape, "sources": {"a": sources["w"]}}).load_state_dict(state)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("none.json", "no such tokenizer file"),
        ("a.jsonl", "not a tokenizer.json"),
        ("some/model", "cannot be reached"),
    ],
)
def test_a_tokenizer_that_cannot_be_had(tmp_path, monkeypatch, name, cause):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    (tmp_path / "a.jsonl").write_bytes(jsonl(["a"]))
    done = command("prepare", "a.jsonl", "--tokenizer", name, "-o", "out", cwd=tmp_path, status=1)
    assert cause in done.stderr
    assert "Traceback" not in done.stderr
