"""`headrace index` on Parquet."""

import datetime
import decimal
import json
import random

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from clip_support import sound_bytes, video_bytes
from media_support import index, picture, refusal, text_of
from support import command

import headrace

IMAGES = [picture(i, 30 + 9 * i, 100, "PNG") for i in range(24)]
FILE = pa.struct({"bytes": pa.binary(), "path": pa.string()})


def index_table(tmp_path, columns, *flags, **options):
    pq.write_table(pa.table(columns), tmp_path / "a.parquet", **options)
    return index(tmp_path / "a.parquet", tmp_path / "out", *flags)


def test_shards_of_hugging_face_datasets(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_DATASETS_OFFLINE", "1")
    import datasets

    video, sound = video_bytes(), sound_bytes()
    rows = {
        "id": ["a", "b", "c"],
        "photo": [{"bytes": image, "path": None} for image in (IMAGES[0], b"oops", IMAGES[2])],
        "pages": [[{"bytes": image, "path": "p.png"} for image in IMAGES[:n]] for n in (2, 0, 1)],
        "ocr": [["one", "two"], [], ["é"]],
        "clip": [None, {"bytes": video, "path": "b.mp4"}, {"bytes": None, "path": "c.mp4"}],
        "speech": [{"bytes": sound, "path": "a.wav"}, None, None],
        "label": [1, 0, 1],
    }
    features = {
        "photo": datasets.Image(),
        "pages": datasets.List(datasets.Image()),
        "clip": datasets.Video(),
        "speech": datasets.Audio(),
        "label": datasets.ClassLabel(names=["cat", "dog"]),
    }
    made = datasets.Dataset.from_dict(rows)
    made = made.cast(datasets.Features(made.features | features))
    made.to_parquet(tmp_path / "a.parquet", batch_size=2)
    dataset, warnings = index(tmp_path / "*.parquet", tmp_path / "out", "--tokenizer", "bytes")
    assert list(dataset[0].items()) == [
        *{"__key__": "a", "photo": IMAGES[0], "pages.0": IMAGES[0], "pages.1": IMAGES[1]}.items(),
        *{"ocr.0": b"one", "ocr.1": b"two", "speech": sound, "label": b"1"}.items(),
    ]
    assert dataset[1] == {"__key__": "b", "photo": b"oops", "clip": video, "label": b"0"}
    kinds = [part["kind"] for part in dataset.parts(0).values()]
    assert kinds == ["image"] * 3 + ["text"] * 2 + ["audio", "other"]
    assert (dataset.parts(1)["photo"]["kind"], text_of(dataset, 2, "ocr.0")) == ("image", "é")
    assert len(dataset.parts(1)["clip"]["times"]) == 50
    assert "row 1, column photo" in warnings and "only the path 'c.mp4'" in warnings
    assert dataset.origin(2) == {"file": str(tmp_path / "a.parquet"), "row": 2}
    command("verify", dataset.place, "--decode")


@pytest.mark.parametrize("compression", ["none", "snappy", "zstd", "gzip"])
@pytest.mark.parametrize("version", ["1.0", "2.0"])
@pytest.mark.parametrize("dictionary", [False, True])
def test_every_way_of_writing(tmp_path, compression, version, dictionary):
    dice = random.Random(f"{compression} {version} {dictionary}")

    def maybe(value):
        return None if dice.random() < 0.2 else value

    def image():
        return maybe({"bytes": dice.choice(IMAGES), "path": maybe("a.png")})

    rows = [
        {
            "raw": dice.choice(IMAGES),
            "image": image(),
            "pages": maybe([image() for _ in range(dice.randrange(4))]),
            "notes": maybe(["ab\r\n" * dice.choice([0, 3, 40_000]) for _ in range(i % 3)]),
            "good": maybe(dice.random() < 0.5),
            "count": maybe(dice.randrange(-5, 5)),
        }
        for i in range(90)
    ]
    types = [pa.binary(), FILE, pa.list_(FILE), pa.list_(pa.string()), pa.bool_(), pa.int32()]
    schema = pa.schema(zip(rows[0], types, strict=True))
    dataset, _ = index_table(
        tmp_path,
        pa.Table.from_pylist(rows, schema.set(0, schema[0].with_nullable(False))),
        compression=compression,
        data_page_version=version,
        use_dictionary=dictionary,
        dictionary_pagesize_limit=300_000,
        row_group_size=50,
        write_batch_size=7,
        data_page_size=200_000,
        write_page_checksum=True,
    )

    def parts_of(name, value):
        if isinstance(value, list):
            return [p for i, one in enumerate(value) for p in parts_of(f"{name}.{i}", one)]
        if isinstance(value, dict):
            value = value["bytes"]
        if isinstance(value, int):
            value = str(int(value))
        return (
            [] if value is None else [(name, value.encode() if isinstance(value, str) else value)]
        )

    for i in dice.sample(range(90), 90):
        expected = [part for column in rows[i].items() for part in parts_of(*column)]
        assert list(dataset[i].items()) == [("__key__", str(i)), *expected]


def test_numbers_actions_and_what_is_left_out(tmp_path):
    columns = {
        "key": [7, None],
        "image": IMAGES[:2],
        "large": pa.array([2**64 - 1, 0], pa.uint64()),
        "small": pa.array([-3, 4], pa.int8()),
        "score": pa.array([0.1, float("nan")], pa.float32()),
        "exact": [1e-300, 2.5],
        "action_ids": [list(range(9000)), [1, None]],
        "action_text": ["[4, 5]", "jump"],
        "json": ["{}", "[]"],
        "srt": ["1\n00:00:01,000 --> 00:00:02,000\nHi", ""],
        "day": [datetime.date(2020, 1, 1)] * 2,
        "price": [decimal.Decimal("1.5")] * 2,
        "vector": [[0.5], [1.5]],
        "nested": [[["a"]], [["b"]]],
        "meta": [{"a": 1, "b": 2}] * 2,
        "last": ["a\r\n", "z"],
    }
    dataset, warnings = index_table(tmp_path, columns, "--tokenizer", "bytes")
    first = dataset[0]
    assert [first[name] for name in ("__key__", "large", "small", "score", "exact")] == [
        *["7", b"18446744073709551615", b"-3", b"0.1", b"1e-300"]
    ]
    assert (dataset[1]["__key__"], dataset[1]["score"]) == ("1", b"NaN")
    assert json.loads(first["action_ids"]) == dataset.tokens(0, "action_ids").tolist()
    assert dataset.tokens(0, "action_ids").tolist() == list(range(9000))
    assert "whole number" in dataset.parts(1)["action_ids"]["problem"]
    kinds = [part["kind"] for part in dataset.parts(0).values()]
    assert kinds == ["image", *["other"] * 4, "actions", "actions", "other", "subtitles", "text"]
    assert (text_of(dataset, 0, "last"), text_of(dataset, 1, "action_text")) == ("a\r\n", "jump")
    assert "5 columns left out" in warnings


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"compression": "brotli"}, "Brotli"),
        ({"compression": "lz4"}, "LZ4"),
        ({"use_dictionary": False, "column_encoding": "DELTA_BYTE_ARRAY"}, "a DELTA encoding"),
    ],
)
def test_what_cannot_be_read_is_refused(tmp_path, options, words):
    pq.write_table(pa.table({"image": IMAGES[:2]}), tmp_path / "a.parquet", **options)
    assert f"column image: is stored with {words}" in refusal(tmp_path, tmp_path / "out")


def test_snappy_is_read_in_fragments_and_whole_pages_are_warned_of(tmp_path):
    images = [picture(i, 100, 100, "PNG") for i in range(60)]
    _, warnings = index_table(tmp_path, {"image": images}, compression="zstd")
    assert "prepare --media" in warnings
    (tmp_path / "s").mkdir()
    dataset, warnings = index_table(tmp_path / "s", {"image": images}, compression="snappy")
    assert warnings == ""
    # One page holds them all, so those that still read have not read the damage.
    data = bytearray((tmp_path / "s/a.parquet").read_bytes())
    data[data.index(images[30][9000:9020])] ^= 1
    (tmp_path / "s/a.parquet").write_bytes(data[: len(data) * 3 // 4])
    assert [dataset[i]["image"] for i in (0, 25, 35)] == [images[i] for i in (0, 25, 35)]
    with pytest.raises(headrace.CorruptError, match="row 30, column image: its bytes are not"):
        dataset[30]


def test_damaged_files(tmp_path):
    file = tmp_path / "a.parquet"
    pq.write_table(pa.table({"image": IMAGES[:3]}), file, write_page_checksum=True)
    data = file.read_bytes()
    for damaged, words in [
        (data[:-100], "is cut short, or is not Parquet"),
        (data[:-4] + b"PARE", "is encrypted"),
        (data[:-8] + b"\xff\xff\xff\x7fPAR1", "is damaged"),
        (data[:999] + b"?!" + data[1001:], "column image: is damaged: a page does not match"),
    ]:
        file.write_bytes(damaged)
        assert words in refusal(file, tmp_path / "out")


def test_an_index_of_several_files(tmp_path):
    count = 2**18 + 70
    dataset, warnings = index_table(tmp_path, {"n": np.arange(count) * 3})
    assert f"{count:,} samples with no image, video or sound" in warnings
    assert len(list((tmp_path / "out").glob("*.dat"))) == 2
    for i in 0, 31, 32, 2**18 - 1, 2**18, count - 1:
        assert dataset[i] == {"__key__": str(i), "n": b"%d" % (3 * i)}
