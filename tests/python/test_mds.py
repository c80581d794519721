"""Mosaic MDS shards, read in place."""

import json
import shutil

import numpy as np
import pytest
from mds_support import GOLDEN_LIMIT, GOLDEN_SAMPLES, ids, write_mds
from support import ROOT, command, command_json, files_of, take

import headrace

GOLDEN = ROOT / "tests/golden/v1/mds"
INT32 = {"tokens": "ndarray:int32"}


def lists(rows):
    return [row.tolist() for row in rows]


def write_rows(folder, rows, columns=INT32, **options):
    return write_mds(
        folder, columns, [{"tokens": row, "text": "x" * len(row)} for row in rows], **options
    )


def edit_index(folder, edit):
    index = json.loads((folder / "index.json").read_text())
    edit(index)
    (folder / "index.json").write_text(json.dumps(index))


def batches(place, packing="best_fit"):
    shape = {"seq_len": 300, "global_batch": 4, "epochs": 1, "pad_id": 0, "packing": packing}
    return take(headrace.Loader({**shape, "sources": {"a": {"path": str(place)}}}))


@pytest.fixture
def rows():
    lengths = [*np.random.default_rng(1).integers(1, 600, 150), *[128] * 50, 65_535, 65_536, 2]
    return [ids(number, length, "int32") for number, length in enumerate(lengths)]


@pytest.mark.parametrize("name", GOLDEN_SAMPLES)
def test_what_mosaics_own_writer_made(name, tmp_path):
    columns, samples, rows = GOLDEN_SAMPLES[name]
    ours = write_mds(tmp_path / "ours", columns, samples, GOLDEN_LIMIT)
    assert files_of(ours) == files_of(GOLDEN / name)
    assert lists(headrace.Dataset(GOLDEN / name)) == lists(rows)
    command("index", GOLDEN / name, "-o", tmp_path / "indexed")
    assert lists(headrace.Dataset(tmp_path / "indexed")) == lists(rows)


@pytest.mark.parametrize("columns", [INT32, {"tokens": "ndarray", "text": "str"}])
def test_the_loader_gives_the_batches_of_a_megatron_pair(tmp_path, megatron, rows, columns):
    builder = megatron.IndexedDatasetBuilder(str(tmp_path / "pair.bin"), dtype=np.int32)
    for row in rows:
        builder.add_document(row, [len(row)])
    builder.finalize(str(tmp_path / "pair.idx"))
    pair = command_json("index", tmp_path / "pair", "-o", tmp_path / "indexed-pair")
    whole = write_rows(tmp_path / "whole", rows, columns)
    indexed = command_json("index", whole, "-o", whole)
    assert indexed["fingerprint"] == pair["fingerprint"]
    for packing in "best_fit", "whole":
        assert batches(whole, packing) == batches(tmp_path / "pair", packing)

    split = write_rows(tmp_path / "split", rows, columns, size_limit=340_000)
    before = files_of(split)
    info = command_json("inspect", split / "index.json")
    assert (info["kind"], info["mds"], info["checksums"]) == ("mds", {"column": "tokens"}, False)
    assert (info["documents"], info["tokens"]) == (len(rows), pair["tokens"])
    assert len(info["shards"]) > 2
    assert lists(headrace.Dataset(split)) == lists(rows)
    served = np.concatenate([np.array(batch[0]).ravel() for batch in batches(split)])
    assert np.array_equal(
        np.sort(served[served > 0]), np.sort((all := np.concatenate(rows))[all > 0])
    )
    assert "no checksums" in command("verify", split).stdout
    assert files_of(split) == before


def test_on_a_remote_store(tmp_path, bucket, rows):
    local = write_rows(tmp_path / "mds", rows, INT32 | {"text": "str"}, size_limit=340_000)
    remote = f"s3://{bucket}/mds"
    command("cp", "-r", local, remote)
    assert (
        command_json("inspect", remote)["fingerprint"]
        == headrace.Dataset(local).info["fingerprint"]
    )
    assert command_json("warm", remote)["bytes"] == sum(map(len, files_of(local).values()))
    command("index", remote, "-o", f"s3://{bucket}/indexed")
    command("index", remote, "-o", tmp_path / "indexed")
    for place in remote, f"s3://{bucket}/indexed", tmp_path / "indexed":
        assert batches(place) == batches(local)
        command("verify", place)


def test_a_remote_folder_is_not_fetched_whole_just_to_open_it(tmp_path, bucket):
    local = write_rows(tmp_path / "mds", [ids(0, 9, "int32")], INT32 | {"text": "str"})
    edit_index(local, lambda index: index["shards"][0]["raw_data"].update(bytes=1 << 30))
    command("cp", "-r", local, f"s3://{bucket}/mds")
    with pytest.raises(headrace.Error, match=r"fetching 1.* GiB\nhint: .*headrace index"):
        headrace.Dataset(f"s3://{bucket}/mds")


def test_index_finds_damage_that_the_bare_folder_cannot(tmp_path, rows):
    folder = write_rows(tmp_path / "mds", rows)
    command("index", folder, "-o", tmp_path / "indexed")
    assert "match their checksums" in command("verify", tmp_path / "indexed").stdout
    for file in folder / "shard.00000.mds", tmp_path / "indexed/shard-00000.map":
        sound = file.read_bytes()
        middle = len(sound) // 2
        file.write_bytes(sound[:middle] + bytes([sound[middle] ^ 1]) + sound[middle + 1 :])
        command("verify", folder)
        assert file.name in command("verify", tmp_path / "indexed", status=1).stderr
        file.write_bytes(sound)
    stray = command("index", folder, "--tokenizer", "bytes", "-o", tmp_path / "other", status=1)
    assert "is id 7919" in stray.stderr


def test_folders_merged_by_an_index_or_by_a_pattern(tmp_path, rows):
    shards = []
    for part in 0, 1:
        folder = write_rows(tmp_path / f"mds/{part}", rows[part * 20 : part * 20 + 20])
        (shard,) = json.loads((folder / "index.json").read_text())["shards"]
        shard["raw_data"]["basename"] = f"{part}/shard.00000.mds"
        shards.append(shard)
    command("index", tmp_path / "mds/*", "-o", tmp_path / "indexed")
    (tmp_path / "mds/index.json").write_text(
        json.dumps({"version": 2, "shards": shards}), "utf-8-sig"
    )
    for place in "mds", "indexed":
        assert lists(headrace.Dataset(tmp_path / place)) == lists(rows[:40])
    command("index", tmp_path / "mds", "-o", tmp_path / "mds")
    assert lists(headrace.Dataset(shutil.move(tmp_path / "mds", tmp_path / "moved"))) == lists(
        rows[:40]
    )


@pytest.mark.parametrize(
    ("dtype", "length", "is_clear"),
    [("int64", 40, True), ("int32", 40, True), ("uint16", 40, False), ("int64", 3, False)],
)
def test_the_width_of_bytes_is_taken_only_where_it_is_clear(tmp_path, dtype, length, is_clear):
    rows = [ids(1, length, dtype), ids(2, 0, dtype), ids(3, length, dtype)]
    folder = write_rows(tmp_path / "mds", [row.tobytes() for row in rows], {"tokens": "bytes"})
    if is_clear:
        assert lists(headrace.Dataset(folder)) == lists(rows)
    else:
        with pytest.raises(headrace.InputError, match="--dtype"):
            headrace.Dataset(folder)
    command("index", folder, "--dtype", dtype, "-o", tmp_path / "indexed")
    assert lists(headrace.Dataset(tmp_path / "indexed")) == lists(rows)


def test_the_column_is_named_where_it_is_not_clear(tmp_path):
    sample = {"a": ids(1, 5, "int32"), "b": ids(2, 6, "int32"), "c": "text"}
    folder = write_mds(tmp_path / "mds", {"a": "ndarray", "b": "ndarray", "c": "str"}, [sample])
    with pytest.raises(headrace.InputError, match=r"'a' \(ndarray\), 'b'.*\n.*--column"):
        headrace.Dataset(folder)
    arguments = "index", folder, "-o", tmp_path / "indexed", "--column"
    assert "no column 'd'" in command(*arguments, "d", status=1).stderr
    assert "'c' is not a row of integers" in command(*arguments, "c", status=1).stderr
    assert "not one row of uint8" in command(*arguments, "b", "--dtype", "uint8", status=1).stderr
    command(*arguments, "b")
    assert lists(headrace.Dataset(tmp_path / "indexed")) == [sample["b"].tolist()]


@pytest.mark.parametrize(
    ("encoding", "odd", "cause"),
    [
        ("ndarray", ids(1, 6, "uint16"), "sample 1, 'tokens' is not one row of int32"),
        ("ndarray", ids(1, 6, "float32"), "sample 1, 'tokens' is not one row of int32"),
        ("ndarray:int32", ids(1, 6, "int32").reshape(2, 3), "sample 1, .* not a row of int32"),
        ("ndarray:int32", ids(1, 6, "int32").reshape(1, 1, 1, 2, 3), "sample 1, .* not one row"),
    ],
)
def test_a_sample_of_another_type_or_shape_is_never_misread(tmp_path, encoding, odd, cause):
    rows = [ids(0, 4, "int32"), odd]
    with pytest.raises(headrace.CorruptError, match=cause):
        list(headrace.Dataset(write_rows(tmp_path / "mds", rows, {"tokens": encoding})))


def test_compressed_shards_are_read_once_they_lie_decompressed(tmp_path):
    folder = write_rows(tmp_path / "mds", [row := ids(0, 4, "int32")])
    packed = {"basename": "shard.00000.mds.zstd", "bytes": 1, "hashes": {}}
    edit_index(folder, lambda index: index["shards"][0].update(compression="zstd", zip_data=packed))
    assert lists(headrace.Dataset(folder)) == [row.tolist()]
    (folder / "shard.00000.mds").rename(folder / packed["basename"])
    with pytest.raises(headrace.Error, match=r"mds\.zstd: is compressed.*\nhint: decompress"):
        headrace.Dataset(folder)


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda index: index.pop("shards"), "not the index of Mosaic MDS shards"),
        (lambda index: index.update(version=3), "has version 3"),
        (lambda index: index.update(shards=[]), "lists no samples"),
        (lambda index: index["shards"][0].update(format="json"), "format 'json'"),
        (lambda index: index["shards"][0].update(samples=2), "not an MDS shard of the 2 samples"),
        (lambda index: index["shards"][0].update(column_sizes=[]), "differ in length"),
        (lambda index: index["shards"][0].update(column_sizes=[8]), "do not fit its size"),
        (lambda index: index["shards"][0]["raw_data"].update(bytes=9999), "is cut short"),
        (lambda index: index["shards"][0]["raw_data"].update(basename="../x"), "below the folder"),
        (lambda index: index["shards"][0]["raw_data"].update(basename="gone"), "gone"),
        (
            lambda index: index["shards"][0].update(column_encodings=["ndarray:int32:2,2"]),
            "not a row",
        ),
    ],
)
def test_a_wrong_index_is_refused(tmp_path, edit, cause):
    folder = write_rows(tmp_path / "mds", [ids(0, 4, "int32")])
    edit_index(folder, edit)
    assert cause in command("inspect", folder, status=1).stderr


def test_a_state_knows_the_shards_content(tmp_path):
    def loader(name, number):
        folder = write_rows(tmp_path / name, [ids(number, 40, "int32")])
        return headrace.Loader(
            {"seq_len": 8, "global_batch": 1, "sources": {"a": {"path": folder}}}
        )

    state = loader("first", 1).state_dict()
    loader("same", 1).load_state_dict(state)
    with pytest.raises(headrace.StateError, match="changed"):
        loader("other", 2).load_state_dict(state)


@pytest.mark.parametrize(
    ("other", "value", "name"), [("bytes", b"12345678", "extra"), ("int", 1, "attention_mask")]
)
def test_the_only_array_is_not_always_the_tokens(tmp_path, other, value, name):
    sample = {"ids": value, name: ids(1, 5, "int32")}
    folder = write_mds(tmp_path / "mds", {"ids": other, name: "ndarray:int32"}, [sample])
    with pytest.raises(headrace.InputError, match="not clear which column"):
        headrace.Dataset(folder)


def test_a_merged_index_of_two_widths_is_refused(tmp_path):
    shards = []
    for dtype in "int32", "int64":
        samples = [{"tokens": ids(1, 64, dtype).tobytes()}]
        folder = write_mds(tmp_path / dtype, {"tokens": "bytes"}, samples)
        shards += json.loads((folder / "index.json").read_text())["shards"]
        shards[-1]["raw_data"]["basename"] = f"{dtype}/{shards[-1]['raw_data']['basename']}"
    (tmp_path / "index.json").write_text(json.dumps({"version": 2, "shards": shards}))
    with pytest.raises(headrace.InputError, match="has int64 tokens"):
        headrace.Dataset(tmp_path)
