"""`prepare --like`."""

import shutil

import pytest
from chat_support import CHATML, assistant, prepare_chat, shown, user
from support import ROOT, command, files_of, jsonl, random_texts, write_tree
from test_tokenizers import word_tokenizer

import headrace


@pytest.fixture
def original(tmp_path):
    texts = random_texts(200, 100, seed=1)
    write_tree(
        tmp_path / "in",
        {"a.jsonl": jsonl(texts).replace(b'"text"', b'"body"') + b"bad\n", "b[1].txt": b"w1\r\nw2"},
    )
    options = {"text_field": "body", "on_error": "skip", "eos": False, "keep_crlf": True}
    options |= {"dtype": "int32", "shard_size": "8k", "special_tokens": False}
    headrace.prepare(tmp_path / "in", tokenizer="bytes", output=tmp_path / "old", **options)
    return options


def test_the_same_settings_give_the_same_files(original, tmp_path):
    (tmp_path / "in/new.txt").write_text("Not one of the recorded inputs.")
    command("prepare", "--like", "old", "-o", "new", cwd=tmp_path)
    assert files_of(tmp_path / "new") == files_of(tmp_path / "old")


def test_another_tokenizer_gives_what_preparing_afresh_gives(original, tmp_path):
    words = word_tokenizer(tmp_path / "words.json", 9)
    headrace.prepare(like=tmp_path / "old", tokenizer=words, output=tmp_path / "new")
    headrace.prepare(tmp_path / "in", tokenizer=words, output=tmp_path / "fresh", **original)
    assert files_of(tmp_path / "new") == files_of(tmp_path / "fresh")
    with pytest.raises(headrace.InputError, match=r"a\.jsonl:201"):
        headrace.prepare(like=tmp_path / "old", on_error="fail", output=tmp_path / "strict")
    word_tokenizer(words, 9, first="v")
    with pytest.raises(headrace.ChangedError, match=r"words\.json: is no longer the tokenizer"):
        headrace.prepare(like=tmp_path / "new", output=tmp_path / "again")


def test_changed_and_missing_inputs_are_named_and_moved_ones_are_taken(original, tmp_path):
    shutil.copytree(tmp_path / "in", tmp_path / "moved")
    arguments = "prepare", "--like", "old", "-o", "new"
    (tmp_path / "in/b[1].txt").write_bytes(b"w1\r\nw3")
    assert "b[1].txt: has other content" in command(*arguments, cwd=tmp_path, status=1).stderr
    assert "b[1].txt: has other content" in command(*arguments, cwd=tmp_path, status=1).stderr
    assert not (tmp_path / "new/manifest.json").exists()
    (tmp_path / "in/b[1].txt").write_bytes(b"w")
    (tmp_path / "in/a.jsonl").unlink()
    complaint = command(*arguments, cwd=tmp_path, status=1).stderr
    assert "a.jsonl is missing; " in complaint
    assert "b[1].txt has 1 bytes, and had 6" in complaint
    assert "from 2 files" in command(*arguments, "moved/a.jsonl", cwd=tmp_path, status=1).stderr

    command(*arguments, "moved", cwd=tmp_path)
    new, old = headrace.Dataset(tmp_path / "new"), headrace.Dataset(tmp_path / "old")
    assert new.info["fingerprint"] == old.info["fingerprint"]
    assert new.origin(0)["file"] == str(tmp_path / "moved/a.jsonl")


def test_chat_keeps_its_settings_and_takes_another_template(tmp_path, hub_file):
    records = [[user("Q"), assistant("A")], [user("Q"), assistant("A" * 999)]]
    template = "{{ mood }}{{ strftime_now('%Y') }}" + CHATML
    options = {"max_length": 99, "template_args": {"mood": "calm"}, "template_date": "2001-02-03"}
    old = prepare_chat(tmp_path, records, template, too_long="truncate", **options)
    (tmp_path / "out.jinja").unlink()
    headrace.prepare(like=old.place, output=tmp_path / "same")
    assert files_of(tmp_path / "same") == files_of(tmp_path / "out")

    (tmp_path / "new.jinja").write_text("{{ mood }}!" + CHATML)
    new = headrace.prepare(
        like=old.place,
        chat_template=tmp_path / "new.jinja",
        too_long="drop",
        output=tmp_path / "new",
    )
    assert (len(new), shown(new)) == (1, shown(old).replace("2001", "!"))

    # A template that was given stays; a tokenizer's own goes with it.
    hub_file(name := "HuggingFaceTB/SmolLM2-135M-Instruct")
    kept = headrace.prepare(like=old.place, tokenizer=name, output=tmp_path / "kept")
    assert kept.info["chat"]["template"] == template
    own = prepare_chat(tmp_path, records, name="own")
    swapped = headrace.prepare(like=own.place, tokenizer=name, output=tmp_path / "swapped")
    assert "SmolLM" in swapped.info["chat"]["template"]


def test_inputs_on_a_store_with_keys_of_its_own(tmp_path, minio, bucket, monkeypatch):
    minio.client().put_object(Bucket=bucket, Key="a.jsonl", Body=jsonl(["a"]))
    keys = minio.environment()
    (tmp_path / "config").write_text(
        f"[profile other]\nendpoint_url = {keys['AWS_ENDPOINT_URL']}\n"
        f"aws_access_key_id = {keys['AWS_ACCESS_KEY_ID']}\n"
        f"aws_secret_access_key = {keys['AWS_SECRET_ACCESS_KEY']}\n"
    )
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    source = f"s3://{bucket}/a.jsonl?profile=other"
    command("prepare", source, "--tokenizer", "bytes", "-o", tmp_path / "old")
    command("prepare", "--like", tmp_path / "old", "-o", tmp_path / "new")
    assert files_of(tmp_path / "new") == files_of(tmp_path / "old")


def test_a_dataset_that_was_not_prepared_has_no_like(tmp_path):
    with pytest.raises(headrace.InputError, match="records no inputs"):
        headrace.prepare(like=ROOT / "tests/golden/v1/indexed", output=tmp_path / "new")


def test_a_tokenizer_is_found_from_another_folder_and_keeps_its_end_token(tmp_path, hub_file):
    write_tree(tmp_path, {"a.jsonl": jsonl(["A text"]), "sub/x": b""})
    settings = write_tree(tmp_path / "tok", {"tokenizer_config.json": b'{"eos_token": "!"}'})
    shutil.copy(hub_file("openai-community/gpt2"), settings)
    command("prepare", "a.jsonl", "--tokenizer", "tok", "-o", "old", cwd=tmp_path)
    command("prepare", "--like", "../old", "-o", "new", cwd=tmp_path / "sub")
    old, new = (headrace.Dataset(tmp_path / name).info for name in ("old", "sub/new"))
    assert new["fingerprint"] == old["fingerprint"]
    (settings / "tokenizer_config.json").write_text('{"eos_token": "?"}')
    done = command("prepare", "--like", "old", "-o", "other", cwd=tmp_path, status=1)
    assert "is no longer the tokenizer" in done.stderr
