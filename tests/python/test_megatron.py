"""Both directions, against megatron-core itself."""

import numpy as np
import pytest
import torch
from support import command, command_json, files_of, random_texts, take

import headrace

DOCUMENTS = [
    np.arange(length) % 100 + number % 20 for number, length in enumerate(range(1, 400, 3))
]


@pytest.fixture
def write_pair(megatron, tmp_path):
    def write(name="pair", dtype=np.uint16, documents=DOCUMENTS, sentences=1):
        (tmp_path / "theirs").mkdir(exist_ok=True)
        prefix = tmp_path / "theirs" / name
        builder = megatron.IndexedDatasetBuilder(f"{prefix}.bin", dtype=dtype)
        for document in documents:
            for sentence in np.array_split(document, sentences) if len(document) else []:
                builder.add_item(torch.from_numpy(sentence))
            builder.end_document()
        builder.finalize(f"{prefix}.idx")
        return prefix

    return write


def loader_of(path):
    return headrace.Loader(
        {"seq_len": 128, "global_batch": 4, "epochs": 1, "sources": {"a": {"path": path}}}
    )


@pytest.mark.parametrize("dtype", ["uint16", "int32"])
def test_megatron_reads_our_shards(megatron, make_dataset, dtype):
    texts = random_texts(200, 300, seed=1)
    shards = make_dataset("ours", texts, dtype=dtype, shard_size="20k").info["shards"]
    assert len(shards) > 1
    read = []
    for prefix in shards:
        theirs = megatron.IndexedDataset(prefix)
        assert theirs.document_indices.tolist() == list(range(len(theirs) + 1))
        read += [theirs[i].tolist() for i in range(len(theirs))]
    assert read == [[*text.encode(), 256] for text in texts]


@pytest.mark.parametrize("sentences", [1, 3])
@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.int16, np.uint16, np.int32, np.int64])
def test_we_read_its_pairs_in_place(write_pair, dtype, sentences):
    documents = [DOCUMENTS[0][:0], *DOCUMENTS]
    prefix = write_pair(dtype=dtype, documents=documents, sentences=sentences)
    before = files_of(prefix.parent)
    assert [ids.tolist() for ids in headrace.Dataset(prefix)] == [d.tolist() for d in documents]
    tokens = 0
    for batch in loader_of(f"{prefix}.idx"):
        for s in batch.segments:
            expected = documents[s.document][s.offset : s.offset + s.length]
            assert (
                batch["input_ids"][s.row, s.start : s.start + s.length].tolist()
                == expected.tolist()
            )
            tokens += s.length
    assert tokens == sum(map(len, documents))
    assert files_of(prefix.parent) == before


def test_as_many_documents_as_sequences_need_not_be_one_for_one(write_pair):
    prefix = write_pair(documents=[np.arange(0), np.arange(4)], sentences=2)
    assert [ids.tolist() for ids in headrace.Dataset(prefix)] == [[], [0, 1, 2, 3]]


def test_index_gives_a_pair_checksums_without_a_copy(write_pair, tmp_path):
    prefix = write_pair()
    before = files_of(prefix.parent)
    assert "no checksums" in command("verify", prefix).stdout
    assert command_json("verify", prefix)["checksums"] is False

    command("index", prefix, "--output", tmp_path / "indexed", "--tokenizer", "bytes")
    assert set(files_of(tmp_path / "indexed")) == {"manifest.json", "shard-00000.sum"}
    assert files_of(prefix.parent) == before
    assert "match their checksums" in command("verify", tmp_path / "indexed").stdout
    assert command_json("inspect", tmp_path / "indexed")["lengths"]["longest"] == 397
    assert [b.segments for b in loader_of(tmp_path / "indexed")] == [
        b.segments for b in loader_of(prefix)
    ]
    command("index", prefix, "--output", tmp_path / "indexed", status=1)

    with prefix.with_suffix(".bin").open("r+b") as file:
        file.seek(10_000)
        file.write(b"\xff")
    assert (
        "pair.bin: bytes 8,192 to 12,288"
        in command("verify", tmp_path / "indexed", status=1).stderr
    )
    with pytest.raises(headrace.CorruptError, match=r"pair\.bin"):
        take(loader_of(tmp_path / "indexed"))


def test_index_joins_pairs_and_checks_their_ids(write_pair, tmp_path):
    write_pair("a")
    write_pair("b", documents=[np.array([300])])
    pattern = tmp_path / "theirs/*.idx"
    done = command("index", pattern, "-o", tmp_path / "no", "--tokenizer", "bytes", status=1)
    assert "b.bin: token 0 is id 300" in done.stderr
    assert (
        command_json("index", pattern, "-o", tmp_path / "both")["documents"] == len(DOCUMENTS) + 1
    )
    assert headrace.Dataset(tmp_path / "both")[-1].tolist() == [300]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda index: index[:-5], "cut short"),
        (lambda index: b"TNTIDX\0\0" + index[8:], "not a Megatron index"),
        (lambda index: index[:9] + b"\2" + index[10:], "version 2"),
        (lambda index: index[:17] + b"\7" + index[18:], "no integer type"),
        (lambda index: index[:17] + b"\4" + index[18:], "not a pair"),
        (lambda index: index[:18] + b"\xff" * 8 + index[26:], "cut short"),
    ],
)
def test_a_cut_or_foreign_index(write_pair, change, cause):
    index = write_pair().with_suffix(".idx")
    index.write_bytes(change(index.read_bytes()))
    with pytest.raises(headrace.CorruptError, match=rf"pair\.idx.*{cause}"):
        loader_of(index)
    assert cause in command("inspect", index, status=1).stderr
