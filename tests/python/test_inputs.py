"""What `prepare` reads, and what it says of bad input."""

import gzip
import json
import os

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import zstandard
from support import command, command_json, files_of, jsonl, random_texts, texts_of

import headrace

TEXTS = ["plain", "naïve 日本語 🙂", 'quote " and \\ and\nnewline\r\n', " ", "\x00"]


@pytest.fixture
def prepare(tmp_path):
    def run(name, content, **options):
        (tmp_path / name).write_bytes(content)
        return headrace.prepare(
            tmp_path / name, tokenizer="bytes", output=tmp_path / "out", **options
        )

    return run


def parquet(values, kind=None, name="text", **options):
    sink = pa.BufferOutputStream()
    table = pa.table({"id": range(len(values)), name: pa.array(values, kind)})
    pq.write_table(table, sink, **options)
    return sink.getvalue().to_pybytes()


CLEAN = jsonl(TEXTS)
FORMS = {
    "a.jsonl": CLEAN,
    "bom-crlf-blank.JSONL": b"\xef\xbb\xbf\r\n" + CLEAN.replace(b"}\n", b"} \r\n\r\n"),
    "no-last-newline.ndjson": CLEAN[:-1],
    "odd-numbers.json": CLEAN.replace(b"{", b'{"a": [NaN, -Infinity, 1%s], ' % (b"0" * 30)),
    "a.json.gz": gzip.compress(CLEAN),
    "members.jsonl.gz": gzip.compress(CLEAN[:9]) + gzip.compress(CLEAN[9:]) + bytes(20),
    "secretly-gzip.jsonl": gzip.compress(CLEAN),
    "frames.jsonl.zst": zstandard.compress(CLEAN[:9]) + zstandard.compress(CLEAN[9:]),
    "a.parquet": parquet(TEXTS, row_group_size=2),
    "large.PARQUET": parquet(TEXTS, pa.large_string(), compression="zstd"),
    "dictionary.parquet": parquet(TEXTS, pa.dictionary(pa.int32(), pa.string())),
    "binary.parquet": parquet([text.encode() for text in TEXTS]),
}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_reads_like_a_clean_file(prepare, name):
    assert texts_of(prepare(name, FORMS[name])) == TEXTS


@pytest.mark.parametrize("compress", [bytes, gzip.compress, zstandard.compress])
def test_lines_longer_than_any_buffer(prepare, compress):
    texts = ["x" * 3_000_000, *random_texts(3000, 500, seed=1)]
    assert texts_of(prepare("a.jsonl", compress(jsonl(texts)))) == texts


BAD_LINES = {
    b'{"text": "unclosed': "not JSON",
    b'{"text": "a"} {"text": "b"}': "not JSON",
    b'{"text": "\\ud800"}': "surrogate",
    b'{"text": "caf\xe9"}': "not UTF-8",
    b'["text"]': "not an object",
    b'{"Text": "a"}': "'text' is missing; the line has ['Text']",
    b'{"text": null}': "'text' is null",
    b'{"text": 5}': "not a string",
    b'{"a": ' + b"[" * 5000 + b"]" * 5000 + b"}": "nested",
}


@pytest.mark.parametrize(("line", "cause"), BAD_LINES.items(), ids=range(len(BAD_LINES)))
def test_a_bad_line_is_named_or_skipped_and_logged(prepare, tmp_path, line, cause):
    content = jsonl(["a"]) + b"\n" + line + b"\n" + jsonl(["b"])
    with pytest.raises(headrace.InputError, match=r"a\.jsonl:3: ") as raised:
        prepare("a.jsonl", content)
    assert cause in str(raised.value)
    assert not (tmp_path / "out").exists()

    dataset = prepare("a.jsonl", content, on_error="skip")
    assert texts_of(dataset) == ["a", "b"]
    assert dataset.info["provenance"]["skipped_bad"] == 1
    logged = json.loads((tmp_path / "out/skipped.jsonl").read_text())
    assert (logged["file"], logged["line"]) == (str(tmp_path / "a.jsonl"), 3)
    assert cause in logged["problem"]


@pytest.mark.parametrize(
    ("name", "compress"), [("a.jsonl.gz", gzip.compress), ("a.jsonl.zst", zstandard.compress)]
)
def test_a_compressed_file_cut_short(prepare, name, compress):
    texts = random_texts(3000, 500, seed=2)
    whole = compress(jsonl(texts))
    for size in 0, 1, 5, len(whole) // 2, len(whole) - 1:
        with pytest.raises(headrace.InputError, match=rf"{name}:\d+: .*cut short"):
            prepare(name, whole[:size])
    dataset = prepare(name, whole[: len(whole) // 2], on_error="skip")
    assert 1000 < len(dataset) < 2000
    assert texts_of(dataset) == texts[: len(dataset)]
    assert dataset.info["provenance"]["skipped_bad"] == 1


@pytest.mark.parametrize(
    "whole",
    [gzip.compress(CLEAN, 0), zstandard.ZstdCompressor(-9, write_checksum=True).compress(CLEAN)],
    ids=["gzip", "zstd"],
)
def test_damage_that_only_the_last_checksum_finds_is_never_skipped(prepare, tmp_path, whole):
    with pytest.raises(headrace.CorruptError, match=r"a\.jsonl: .* damaged"):
        prepare("a.jsonl", whole.replace(b"plain", b"plane"), on_error="skip")
    assert not (tmp_path / "out").exists()


BAD_FILES = {
    "utf16.jsonl": (CLEAN.decode().encode("utf-16"), "UTF-16"),
    "pretty.json": (
        json.dumps([{"text": "a"}], indent=2).encode(),
        "one whole object on each line",
    ),
    "empty.jsonl": (b"\n", "no documents"),
    "latin1.txt": (b"caf\xe9", "not UTF-8"),
    "picture.png": (b"\x89PNG\0\0", "not text"),
    "table.csv": (b"text\na\nb\n", "--format text"),
    "part-0000": (CLEAN, "--format jsonl"),
    "a.jsonl.1": (CLEAN.replace(b"text", b"body"), "--format jsonl"),
    "cut.parquet": (parquet(TEXTS)[:-9], "cut short"),
    "other.parquet": (parquet(TEXTS, name="content"), r"missing; the file has \['id', 'content'\]"),
    "numbers.parquet": (parquet([1, 2]), "not a string"),
    "null.parquet": (parquet(["a", None]), "row 1: the field 'text' is null"),
    "latin1.parquet": (parquet([b"caf\xe9"]), "row 0: the text is not UTF-8"),
}


@pytest.mark.parametrize("name", BAD_FILES)
def test_a_bad_file_is_named(prepare, name):
    content, cause = BAD_FILES[name]
    with pytest.raises(headrace.InputError, match=f"{name}.*{cause}"):
        prepare(name, content)


def test_empty_texts_are_skipped_and_counted(prepare):
    dataset = prepare("a.jsonl", jsonl(["", "a", "", "b"]))
    assert texts_of(dataset) == ["a", "b"]
    assert dataset.info["provenance"]["skipped_empty"] == 2
    assert [dataset.origin(i)["line"] for i in range(2)] == [2, 4]


@pytest.mark.parametrize(("keep", "expected"), [(False, "a\nb\r"), (True, "a\r\nb\r")])
def test_a_text_file_is_one_document(prepare, keep, expected):
    assert texts_of(prepare("a.txt", b"\xef\xbb\xbfa\r\nb\r", keep_crlf=keep)) == [expected]


def test_documents_follow_the_inputs_and_lead_back_to_them(tmp_path):
    odd = os.fsdecode(b"in/sub/caf\xe9.md")
    files = {
        "z.parquet": parquet(["p0", "", "p2"], name="body"),
        "in/b.jsonl": b'{"body": "b1"}\n\n{"body": "b3"}\n{"body": "b4"}',
        "in/a.txt": b"a",
        odd: b"c",
        "in/.hidden": b"no",
        "in/_SUCCESS": b"no",
    }
    (tmp_path / "in/sub").mkdir(parents=True)
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    flags = "--tokenizer", "bytes", "--text-field", "body", "--output", "in/out", "--shard-size", 9
    info = command_json("prepare", "*.parquet", "in", "in/**/*.txt", *flags, cwd=tmp_path)
    assert (info["documents"], info["tokens"]) == (7, 19)
    dataset = headrace.Dataset(tmp_path / "in/out")
    assert texts_of(dataset) == ["p0", "p2", "a", "b1", "b3", "b4", "c"]
    assert [dataset.origin(i) for i in range(6)] == [
        {"file": str(tmp_path / "z.parquet"), "row": 0},
        {"file": str(tmp_path / "z.parquet"), "row": 2},
        {"file": str(tmp_path / "in/a.txt"), "line": 1},
        *({"file": str(tmp_path / "in/b.jsonl"), "line": line} for line in (1, 3, 4)),
    ]


def test_an_input_that_matches_nothing(tmp_path):
    done = command(
        "prepare", "no*.jsonl", "--tokenizer", "bytes", "-o", "out", cwd=tmp_path, status=1
    )
    assert "no*.jsonl: no such file" in done.stderr


def test_an_output_is_never_overwritten(prepare, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/shard-00000.bin").write_text("mine")
    with pytest.raises(headrace.ExistsError, match="not empty"):
        prepare("a.jsonl", CLEAN)
    assert files_of(tmp_path / "out") == {"shard-00000.bin": b"mine"}

    (tmp_path / "out/shard-00000.bin").unlink()
    prepare("a.jsonl", CLEAN)
    before = files_of(tmp_path / "out")
    assert len(prepare("a.jsonl", CLEAN)) == len(TEXTS)
    for content, options in (CLEAN.replace(b"plain", b"PLAIN"), {}), (CLEAN, {"eos": False}):
        with pytest.raises(headrace.ExistsError, match="already holds a dataset"):
            prepare("a.jsonl", content, **options)
    assert files_of(tmp_path / "out") == before
