"""`prepare --chat`: the spellings of a conversation, the limits, and the masks in storage."""

import json
import subprocess
import time

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from chat_support import (
    CALL,
    CHATML,
    END,
    REWRITING,
    SYSTEM,
    TOOLS,
    WITH_TOOLS,
    assistant,
    losses,
    prepare_chat,
    shown,
    user,
    write_jsonl,
)
from support import HEADRACE, command, command_json, files_of, python, random_texts

import headrace

PAIR = [user("Q"), assistant("A")]
SHOWN = f"user: Q{END}\nassistant: «A{END}»\n"
SHAREGPT = [{"from": "human", "value": "Q"}, {"from": "gpt", "value": "A"}]


def conversations(count):
    texts = iter(random_texts(2 * count, 200, seed=1))
    return [{"messages": [user(next(texts)), assistant(next(texts))]} for _ in range(count)]


def test_every_spelling_of_a_conversation_reads_the_same(tmp_path):
    nan = float("nan")
    records = [
        {"messages": PAIR, "prompt": "other", "system": "other", "id": 10**30},
        {"conversations": SHAREGPT, "system": "", "tools": ""},
        {"conversation": PAIR},
        {"Messages": [{"Role": "USER ", "Content": "Q"}, {"From": "Model", "Value": "A"}]},
        {"messages": json.dumps(PAIR), "tools": nan},
        {"messages": [json.dumps(message) for message in PAIR]},
        {"messages": [user("Q"), assistant("A", tool_calls=None, weight=nan)]},
        {"messages": None, "prompt": "Q", "completion": "A"},
        {"prompt": PAIR[:1], "completion": PAIR[1:]},
        {"prompt": PAIR[:1], "completion": "A"},
    ]
    dataset = prepare_chat(tmp_path, records)
    assert [shown(dataset, number) for number in range(len(dataset))] == [SHOWN] * len(records)
    chosen = prepare_chat(tmp_path, [{"messages": [], "best": PAIR}], name="b", text_field="best")
    assert shown(chosen) == SHOWN


def test_sharegpts_system_prompt_and_tool_calls(tmp_path):
    turns = [
        {"from": "human", "value": "Rain?"},
        {"from": "function_call", "value": json.dumps(CALL["function"])},
        {"from": "observation", "value": "wet"},
        {"from": "gpt", "value": "Yes."},
    ]
    records = [
        {"messages": [SYSTEM, *WITH_TOOLS], "tools": TOOLS},
        {"conversations": turns, "system": SYSTEM["content"], "tools": json.dumps(TOOLS)},
    ]
    dataset = prepare_chat(tmp_path, records, REWRITING)
    assert shown(dataset, 0) == shown(dataset, 1)
    assert json.dumps(TOOLS, ensure_ascii=False) in shown(dataset)
    assert len(losses(dataset)) == 2


def test_numbers_and_the_order_of_keys_reach_the_template(tmp_path):
    tools = [{"z": 1.0, "a": [10**25, -(10**19), 1e-7, float("inf"), None], "m": '{"$number":"1"}'}]
    dataset = prepare_chat(tmp_path, [{"messages": PAIR, "tools": tools}], REWRITING)
    assert json.dumps(tools) in shown(dataset)


def test_a_role_that_the_template_names_is_taken(tmp_path):
    messages = [{"role": "narrator", "content": "N"}, *PAIR]
    assert "narrator\nN" in shown(prepare_chat(tmp_path, [messages], "{# 'narrator' #}" + CHATML))


def test_weight_0_takes_the_loss_off_a_turn(tmp_path):
    messages = [user("Q"), assistant("no", weight=0), user("Q"), assistant("yes", weight=1.0)]
    assert losses(prepare_chat(tmp_path, [messages])) == [f"yes{END}"]


def test_parquet_reads_as_jsonl_does(tmp_path):
    records = [
        {"messages": WITH_TOOLS, "tools": json.dumps(TOOLS), "other": 1},
        {"messages": PAIR, "tools": None, "other": 2},
    ]
    expected = prepare_chat(tmp_path, records, REWRITING)
    pq.write_table(pa.Table.from_pylist(records), tmp_path / "a.parquet")
    options = {"tokenizer": "bytes", "chat": True, "chat_template": tmp_path / "out.jinja"}
    dataset = headrace.prepare(tmp_path / "a.parquet", output=tmp_path / "a", **options)
    assert dataset.info["fingerprint"] == expected.info["fingerprint"]
    assert dataset.origin(1)["row"] == 1

    pq.write_table(
        pa.table({"Prompt": [b"Q", b"\xff"], "completion": ["A", "A"]}), tmp_path / "b.pq"
    )
    with pytest.raises(headrace.InputError, match=r"b\.pq, row 1: .*not UTF-8"):
        headrace.prepare(tmp_path / "b.pq", output=tmp_path / "b", **options)
    pq.write_table(pa.table({"text": ["Q"]}), tmp_path / "c.pq")
    with pytest.raises(headrace.InputError, match=r"no conversation; the file has \['text'\]"):
        headrace.prepare(tmp_path / "c.pq", output=tmp_path / "c", **options)


BAD = [
    ({"text": "Q"}, "there is no 'messages', 'conversations', or 'prompt' and 'completion'"),
    ({"prompt": "Q", "completion": None}, "'completion' (null)"),
    ({"prompt": "Q", "completion": 4}, "'completion' is not a string or a list"),
    ({"messages": "Q"}, "'messages' is not a list"),
    ({"messages": ["Q"]}, "item 0 of 'messages' is not an object"),
    ({"messages": [{"content": "Q"}]}, "message 0 of 'messages' has no role"),
    ({"messages": [user("Q"), assistant(None)]}, "message 1 of 'messages' has no content"),
    ({"messages": [user(4), assistant("A")]}, "not a string or a list of parts"),
    ({"messages": [user([{"type": "image"}])]}, "a part of the type 'image'"),
    ({"messages": [user(["Q"])]}, "a part that is not like"),
    ({"messages": [user("Q"), assistant("A", weight=0.5)]}, "neither 0 nor 1"),
    ({"messages": PAIR, "tools": "none"}, "'tools' is not a list"),
    ({"messages": PAIR, "chat_template_kwargs": []}, "is not an object"),
    ({"conversations": [{"from": "function_call", "value": "f()"}]}, "text is not JSON"),
    ({"messages": [user("\ud800"), assistant("A")]}, "half of a surrogate pair"),
    ({"messages": [{"role": "asistant", "content": "A"}, *PAIR]}, "has the role 'asistant'"),
    ({"messages": WITH_TOOLS}, "leaves out the call of 'weather' in message 1"),
]


def test_bad_conversations_are_named_or_skipped_and_logged(tmp_path):
    records = [PAIR, *(record for record, _ in BAD), PAIR]
    with pytest.raises(headrace.InputError, match=r"out\.jsonl:2: there is no 'messages'"):
        prepare_chat(tmp_path, records)
    dataset = prepare_chat(tmp_path, records, on_error="skip")
    assert [shown(dataset, number) for number in range(len(dataset))] == [SHOWN] * 2
    assert dataset.origin(1)["line"] == len(records)
    log = map(json.loads, (tmp_path / "out/skipped.jsonl").read_text().splitlines())
    for line, (entry, (_, cause)) in enumerate(zip(log, BAD, strict=True), 2):
        assert entry["line"] == line
        assert cause in entry["problem"]


def test_what_is_dropped_or_truncated_is_counted(tmp_path):
    exact, long_answer, long_question = (
        PAIR,
        [user("Q"), assistant("ABCD")],
        [user("Q" * 30), PAIR[1]],
    )
    records = [
        exact,
        long_answer,
        long_question,
        [user("Q")],
        [],
        [user("Q"), assistant("A", weight=0)],
    ]
    source = write_jsonl(tmp_path / "a.jsonl", [{"messages": messages} for messages in records])
    flags = "prepare", source, "--chat", "--tokenizer", "bytes", "--max-length", 23, "-o"
    keys = "dropped_too_long", "truncated", "dropped_no_loss", "loss_tokens"

    done = command(*flags, tmp_path / "drop")
    assert "Dropped 2 conversations of more than 23 tokens" in done.stderr
    assert "Dropped 3 conversations with no assistant token" in done.stderr
    dropped = headrace.Dataset(tmp_path / "drop")
    assert (len(dropped), len(dropped[0])) == (1, 23)
    assert [dropped.info["chat"][key] for key in keys] == [2, 0, 3, 2]

    chat = command_json(*flags, tmp_path / "cut", "--too-long", "truncate")["chat"]
    assert [chat[key] for key in keys] == [1, 1, 3, 5]
    assert shown(headrace.Dataset(tmp_path / "cut"), 1) == f"user: Q{END}\nassistant: «ABC»"
    described = command("inspect", tmp_path / "cut").stdout
    assert chat["template_hash"][:16] in described
    assert "23: 1 dropped, 1 truncated" in described

    done = command(*flags[:-2], 5, "-o", tmp_path / "none", status=1)
    assert "no documents (too long: 3, no assistant token: 3" in done.stderr


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        ("--max-length 5", "--max-length goes with --chat"),
        ("--chat --too-long truncate", "goes with --max-length"),
        ("--chat --max-length 5 --too-long split", "one of drop, truncate"),
        ("--chat --template-args [1]", "must be a JSON object"),
        ('--chat --template-args {"tools":1}', "cannot set 'tools'"),
        ("--chat --template-date soon", "like 2026-01-31"),
    ],
)
def test_wrong_usage(tmp_path, flags, complaint):
    source = write_jsonl(tmp_path / "a.jsonl", [{"messages": PAIR}])
    arguments = "prepare", source, "--tokenizer", "bytes", "-o", tmp_path / "out", *flags.split()
    assert complaint in command(*arguments, status=2).stderr


def test_killed_it_goes_on_and_equals_an_unbroken_run(tmp_path):
    odd = [{"messages": []}, {"bad": 1}, {"messages": [user(END), assistant("A" * 999)]}]
    source = write_jsonl(tmp_path / "a.jsonl", (conversations(100) + odd) * 40)
    flags = "--chat", "--max-length", "400", "--too-long", "truncate", "--on-error", "skip"
    arguments = "prepare", source, "--tokenizer", "bytes", "--shard-size", "16k", *flags, "-o"
    out = tmp_path / "out"
    with subprocess.Popen([HEADRACE, *arguments, out]) as process:
        while not (out / "shard-00009.bin").exists():
            assert process.poll() is None
            time.sleep(0.001)
        process.kill()
    (out / "shard-00007.mask").unlink()
    assert "Resuming after 7 finished shards" in command(*arguments, out).stderr
    command(*arguments, tmp_path / "unbroken", "--threads", 1)
    assert files_of(out) == files_of(tmp_path / "unbroken")


def test_the_mask_is_part_of_the_content_and_is_verified(tmp_path):
    first, second = ([user("Q"), assistant("A", weight=w), *PAIR] for w in (0, 1))
    ours, theirs = prepare_chat(tmp_path, [first]), prepare_chat(tmp_path, [second], name="other")
    assert ours[0].tolist() == theirs[0].tolist()
    assert ours.info["fingerprint"] != theirs.info["fingerprint"]
    mask = tmp_path / "out/shard-00000.mask"
    assert mask.read_bytes() == (0b11 << 43).to_bytes(6, "little")
    command("verify", ours.place)
    mask.write_bytes((tmp_path / "other/shard-00000.mask").read_bytes())
    assert "shard-00000.mask: bytes 0 to 6" in command("verify", ours.place, status=1).stderr
    with pytest.raises(headrace.CorruptError, match="checksum"):
        headrace.Dataset(ours.place).mask(0)
    mask.unlink()
    assert "shard-00000.mask" in command("inspect", ours.place, status=1).stderr


def test_text_has_loss_on_every_token(make_dataset):
    dataset = make_dataset("text", ["ab"])
    assert (dataset.mask(-1).tolist(), dataset.info["chat"]) == ([True] * 3, None)


def test_masks_are_written_copied_and_warmed_on_a_remote_store(tmp_path, minio, bucket):
    local = prepare_chat(tmp_path, conversations(50), shard_size="8k")
    command("cp", "-r", local.place, f"s3://{bucket}/copy")
    made = headrace.prepare(like=local.place, output=f"s3://{bucket}/made")
    for remote in made, headrace.Dataset(f"s3://{bucket}/copy"):
        assert [shown(remote, n) for n in range(50)] == [shown(local, n) for n in range(50)]
        command("verify", remote.place)
    size = sum(map(len, files_of(tmp_path / "out").values()))
    assert command_json("warm", f"s3://{bucket}/copy")["bytes"] == size
    minio.client().delete_object(Bucket=bucket, Key="copy/shard-00001.mask")
    assert "shard-00001.mask" in command("inspect", f"s3://{bucket}/copy", status=1).stderr


def test_it_needs_no_transformers(tmp_path, hub_file):
    hub_file(name := "HuggingFaceTB/SmolLM2-135M-Instruct")
    script = """import sys; sys.modules["transformers"] = None
import headrace
dataset = headrace.prepare(sys.argv[1], tokenizer=sys.argv[2], output=sys.argv[3], chat=True)
print(dataset.mask(0).sum())"""
    source = write_jsonl(tmp_path / "a.jsonl", [{"messages": PAIR}])
    assert python(script, source, name, tmp_path / "out").stdout == "2\n"
