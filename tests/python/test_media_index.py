"""`headrace index` on tars and folders, and reading what it makes."""

import gzip
import io
import json
import os
import pickle
import random
import resource
import shutil
import subprocess
import tarfile

import numpy as np
import pytest
from clip_support import frames_of, sound_bytes, video_bytes
from media_support import (
    index,
    make_media,
    members_of,
    pairs,
    picture,
    refusal,
    tar_bytes,
    text_of,
    write_tars,
)
from support import ROOT, command, command_json, files_of, write_tree

import headrace


def index_tar(tmp_path, data, *flags):
    (tmp_path / "a.tar").write_bytes(data)
    return index(tmp_path / "a.tar", tmp_path / "out", *flags)


def refuse_tar(tmp_path, data, *flags):
    (tmp_path / "a.tar").write_bytes(data)
    return refusal(tmp_path / "a.tar", tmp_path / "out", *flags)


def flip(path, offset):
    data = bytearray(path.read_bytes())
    data[offset] ^= 1
    path.write_bytes(data)


def test_shards_of_webdataset_read_as_it_reads_them(tmp_path):
    import webdataset

    video, sound = video_bytes(), sound_bytes()
    with webdataset.ShardWriter(str(tmp_path / "%02d.tar"), maxcount=30, verbose=0) as writer:
        for i, sample in enumerate(pairs(70)):
            extra = {"cls": i, "json": {"n": i}, "SEG.PNG": picture(i, format="PNG")}
            writer.write(sample | extra | {"__key__": f"train.v1/{'é' * i}{i}"})
        writer.write({"__key__": "clip", "mp4": video, "wav": sound, "npy": np.arange(9000)})
    shards = sorted(map(str, tmp_path.glob("*.tar")))
    dataset, warnings = index(tmp_path / "*.tar", tmp_path / "out", "--tokenizer", "bytes")
    expected = [
        {name: value for name, value in sample.items() if name == "__key__" or name[0] != "_"}
        for sample in webdataset.WebDataset(shards, shardshuffle=False)
    ]
    assert [list(sample.items()) for sample in dataset] == [list(s.items()) for s in expected]
    assert warnings == ""
    kinds = {name: part["kind"] for name, part in (dataset.parts(4) | dataset.parts(-1)).items()}
    assert kinds == {"jpg": "image", "seg.png": "image", "txt": "text", "mp4": "video"} | {
        "wav": "audio",
        "cls": "other",
        "json": "other",
        "npy": "other",
    }
    assert (dataset.parts(4)["jpg"]["height"], dataset.parts(4)["jpg"]["width"]) == (40, 64)
    assert text_of(dataset, 4, "txt") == "caption 4!!!!"
    assert dataset.origin(-1) == {"file": shards[-1], "member": "clip.mp4"}

    clip, frames = dataset.parts(-1), frames_of(video)
    assert clip["mp4"]["times"] == pytest.approx([f.time - frames[0].time for f in frames])
    assert clip["mp4"]["keyframes"] == [i for i, frame in enumerate(frames) if frame.key_frame]
    assert (clip["wav"]["seconds"], clip["wav"]["rate"]) == (1, 16000)

    info = command_json("inspect", tmp_path / "out")
    assert info == dataset.info
    assert (info["documents"], info["files"], info["suffix_ids"]) == (71, 3, [256])
    assert info["tokens"] == sum(len(sample.get("txt", "")) for sample in expected)
    assert info["parts"]["image"]["count"] == 140
    assert info["parts"]["video"]["duration_us"]["total"] == 2_000_000
    assert "71 in 3 files" in command("inspect", tmp_path / "out").stdout
    assert "and decode" in command("verify", tmp_path / "out", "--decode").stdout


@pytest.mark.parametrize("format", [tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_long_names_and_what_is_no_sample(tmp_path, format):
    key = f"{'folder/' * 15}{'n' * 60}"
    folder = tarfile.TarInfo("folder")
    folder.type = tarfile.DIRTYPE
    others = [folder, ("__meta__/a.txt", b"x"), ("folder/._a.jpg", b"x"), ("README", b"x")]
    members = [(f"{key}.jpg", picture()), *others, (f"{key}.txt", b"")]
    dataset, warnings = index_tar(tmp_path, tar_bytes(members, format))
    assert list(dataset) == [{"__key__": key, "jpg": picture(), "txt": b""}]
    assert warnings.startswith("1 file passed over") and warnings.endswith("member README")


def test_a_tar_of_gnu_tar_that_parts_a_sample(tmp_path):
    write_tree(tmp_path, dict(members_of(pairs(2))))
    names = ["./00000.jpg", "./00001.jpg", "./00001.txt", "./00000.txt"]
    subprocess.run(["tar", "cf", "a.tar", *names], cwd=tmp_path, check=True)
    dataset, warnings = index(tmp_path / "a.tar", tmp_path / "out")
    assert [sample["__key__"] for sample in dataset] == ["./00000", "./00001", "./00000"]
    assert "1 sample with the key of an earlier one" in warnings


def test_a_dot_in_a_name_keeps_to_the_rule_and_is_named(tmp_path):
    song = sound_bytes(container="mp3", codec="libmp3lame")
    members = [("Track 2.0 (Clean).mp3", song), ("Track 2.0 (Clean).txt", b"la")]
    dataset, warnings = index_tar(tmp_path, tar_bytes(members))
    assert list(dataset) == [{"__key__": "Track 2", "0 (clean).mp3": song, "0 (clean).txt": b"la"}]
    assert dataset.parts(0)["0 (clean).mp3"]["kind"] == "audio"
    assert "member Track 2.0 (Clean).mp3 has the key 'Track 2'" in warnings


def test_a_tar_that_is_cut_anywhere_is_reported(tmp_path):
    data = tar_bytes(members_of(pairs(2)))
    with tarfile.open(fileobj=io.BytesIO(data)) as tar:
        members = tar.getmembers()
    end = members[-1].offset_data + 512
    for cut in [0, *(m.offset + at for m in members for at in (0, 100, 512, 515)), end, end + 99]:
        assert "a.tar: is cut off" in refuse_tar(tmp_path, data[:cut]), cut
    assert "after the member '00000.txt'" in refuse_tar(tmp_path, data[: members[2].offset])
    assert not (tmp_path / "out/manifest.json").exists()


def test_tars_that_cannot_be_read_in_place(tmp_path):
    data = tar_bytes(members_of(pairs(2)))
    assert "is compressed with gzip" in refuse_tar(tmp_path, gzip.compress(data))
    assert "is not a tar" in refuse_tar(tmp_path, picture())
    assert "several tars in one" in refuse_tar(tmp_path, data + data)
    second = data.index(b"00000.txt")
    damaged = data[:second] + b"x" + data[second + 1 :]
    assert f"no header at byte {second:,}" in refuse_tar(tmp_path, damaged)
    repeated = tar_bytes([("a.jpg", picture()), ("a.JPG", picture())])
    assert "a.JPG: the sample 'a' already has the field 'jpg'" in refuse_tar(tmp_path, repeated)
    for kind in tarfile.LNKTYPE, tarfile.SYMTYPE:
        link = tarfile.TarInfo("b.jpg")
        link.type, link.linkname = kind, "a.jpg"
        assert "b.jpg: is a link" in refuse_tar(tmp_path, tar_bytes([("a.jpg", picture()), link]))


def test_a_folder_is_grouped_and_in_natural_order(tmp_path):
    pages = {f"docs/7.page{n}.{e}": picture(n) for n in (10, 2, 1) for e in ["PNG"]}
    hidden = {".cache/1.jpg": b"x", "docs/.DS_Store": b"x", "LICENSE": b"x", "old.tar": b"x"}
    tree = {"docs/10.jpg": picture(), "docs/7.page2.txt": b"two"} | pages | hidden
    dataset, warnings = index(write_tree(tmp_path / "in", tree), tmp_path / "out")
    assert [list(sample.values()) for sample in dataset] == [
        ["docs/7", picture(1), picture(2), b"two", picture(10)],
        ["docs/10", picture()],
    ]
    assert list(dataset.parts(0)) == ["page1.png", "page2.png", "page2.txt", "page10.png"]
    assert dataset.origin(0) == {"file": str(tmp_path / "in/docs/7.page1.PNG")}
    assert "LICENSE" in warnings and "old.tar" in warnings


def test_what_lies_beside_tars_is_passed_over(tmp_path):
    source = write_tars(tmp_path / "in", pairs(3))
    write_tree(source, {"000.parquet": b"x", "000_stats.json": b"{}", "000.tar.idx": b"x"})
    dataset, warnings = index(source, tmp_path / "out")
    assert (list(dataset), warnings[:19]) == (pairs(3), "3 files passed over")


def test_more_files_than_descriptors(tmp_path):
    data = picture()
    source = write_tree(tmp_path / "in", {f"{i}.jpg": data for i in range(1500)})

    def limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (300, 300))

    command("index", source, "--output", tmp_path / "out", preexec_fn=limit)
    assert command_json("verify", tmp_path / "out", preexec_fn=limit)["bytes"] == 1500 * len(data)


def test_the_index_is_the_same_on_any_threads_and_moves_with_its_data(tmp_path):
    samples = pairs(700)
    one = make_media(tmp_path / "one", samples, "-j", "1", each=300)
    make_media(tmp_path / "many", samples, "-j", "7", each=300)
    assert files_of(tmp_path / "one") == files_of(tmp_path / "many")
    moved = headrace.MediaDataset((tmp_path / "many").rename(tmp_path / "moved"))
    order = random.Random(1).sample(range(700), 700)
    assert [moved[i] for i in order] == [samples[i] for i in order]
    assert "already holds a dataset" in refusal(tmp_path / "one", tmp_path / "one")

    loose = write_tree(tmp_path / "loose", dict(members_of(samples)))
    same = index(loose, loose, "--tokenizer", "bytes")[0].info["fingerprint"]
    assert same == one.info["fingerprint"]
    assert headrace.MediaDataset(loose.rename(tmp_path / "there"))[699] == samples[699]


def test_the_fingerprint_covers_content_order_and_tokens(tmp_path):
    a, b = pairs(2)
    variants = [[a, b], [b, a], [a, b | {"txt": b"caption 2!"}], [a, b | {"jpg": a["jpg"]}]]
    made = [make_media(tmp_path / str(i), samples) for i, samples in enumerate(variants)]
    made.append(index(tmp_path / "0/000.tar", tmp_path / "plain")[0])
    assert len({dataset.info["fingerprint"] for dataset in made}) == 5


def test_a_tokenizer_with_a_start_token(tmp_path):
    from tokenizers import Tokenizer, models, pre_tokenizers, processors

    words = ["<s>", "</s>", "?", "caption", "0", "1"]
    tokenizer = Tokenizer(models.WordLevel({word: i for i, word in enumerate(words)}, "?"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.add_special_tokens(words[:2])
    tokenizer.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 0)])
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    flags = ["--tokenizer", tmp_path / "tokenizer.json", "--eos-token", "</s>"]
    dataset, _ = index(write_tars(tmp_path / "in", pairs(2)), tmp_path / "out", *flags)
    assert [dataset.tokens(i, "txt").tolist() for i in range(2)] == [[3, 4], [3, 5, 2]]
    assert (dataset.info["prefix_ids"], dataset.info["suffix_ids"]) == ([0], [1])


def test_a_part_is_what_its_bytes_are(tmp_path):
    png = picture(format="PNG")
    sample = {"__key__": "a", "jpg": png, "data": png, "mp4": sound_bytes(), "raw": b"\xff\xfb12"}
    parts = make_media(tmp_path, [sample]).parts(0)
    assert [part["kind"] for part in parts.values()] == ["image", "image", "audio", "other"]


def test_parts_that_cannot_be_read_are_kept_skipped_or_fatal(tmp_path):
    samples = pairs(10)
    for sample in samples[2:9]:
        sample["jpg"] = sample["jpg"][:30]
    source = write_tars(tmp_path / "in", samples)
    kept, warnings = index(source, tmp_path / "kept")
    assert list(kept) == samples
    assert ["problem" in kept.parts(i)["jpg"] for i in (1, 2)] == [False, True]
    assert (kept.parts(2)["jpg"]["kind"], kept.info["parts"]["image"]["problems"]) == ("image", 7)
    assert warnings.startswith("7 parts that cannot be read")
    assert "00002.jpg" in warnings and "00008.jpg" not in warnings
    assert command_json("verify", kept.place, "--decode")["unreadable"] == 7

    skipped, _ = index(source, tmp_path / "skipped", "--on-error", "skip")
    assert (list(skipped), skipped.info["skipped"]) == ([*samples[:2], samples[9]], 7)
    assert "member 00002.jpg: " in refusal(source, tmp_path / "x", "--on-error", "fail")
    command("index", source, "--output", tmp_path / "x", "--on-error", "maybe", status=2)


def test_verify_with_decode_finds_what_a_header_hides(tmp_path):
    png = picture(format="PNG")
    dataset = make_media(tmp_path, [*pairs(1), {"__key__": "cut", "png": png[: len(png) // 2]}])
    command("verify", dataset.place)
    (problem,) = command_json("verify", dataset.place, "--decode", status=1)["problems"]
    assert "member cut.png: cannot be decoded" in problem


def test_a_long_clip_is_streamed_and_checked_in_pieces(tmp_path):
    sound = sound_bytes(np.random.default_rng(1).random((2, 48000 * 95), "f4"), 48000)
    assert len(sound) > 17 << 20
    dataset = make_media(tmp_path, [{"__key__": "long", "wav": sound}])
    assert (dataset[0]["wav"] == sound, dataset.parts(0)["wav"]["seconds"]) == (True, 95)
    command("verify", tmp_path, "--decode")
    again = headrace.prepare(tmp_path / "000.tar", media=True, output=tmp_path / "again")
    assert again[0]["wav"] == sound
    flip(tmp_path / "000.tar", len(sound) - 1000)
    assert "member long.wav" in command("verify", tmp_path, status=1).stderr


def test_damage_to_the_data_is_an_error_and_never_data(tmp_path):
    samples = pairs(6)
    dataset = make_media(tmp_path, samples, each=2)
    flip(tmp_path / "000.tar", (tmp_path / "000.tar").read_bytes().index(samples[1]["jpg"]) + 700)
    flip(tmp_path / "000.tar", (tmp_path / "000.tar").read_bytes().index(samples[0]["txt"]))
    os.truncate(tmp_path / "001.tar", (tmp_path / "001.tar").read_bytes().index(b"00003.jpg"))
    (tmp_path / "002.tar").unlink()
    assert [dataset[0], dataset[2]] == [samples[0], samples[2]]
    with pytest.raises(headrace.CorruptError, match=r"member 00001\.jpg: its bytes are not"):
        dataset[1]
    with pytest.raises(headrace.CorruptError, match=r"001\.tar: is cut short"):
        dataset[3]
    with pytest.raises(headrace.NotFoundError, match=r"002\.tar"):
        dataset[4]
    problems = command_json("verify", tmp_path, status=1)["problems"]
    subjects = [p.removeprefix(f"{tmp_path}/").split(": ")[0] for p in problems]
    assert subjects == [f"000.tar, member {name}" for name in ("00000.txt", "00001.jpg")] + [
        "001.tar",
        "002.tar",
    ]
    write_tars(tmp_path, samples, each=2)
    assert list(dataset) == samples


def test_damage_to_the_index(tmp_path):
    make_media(tmp_path / "good", pairs(300))
    size = (tmp_path / "good/index-00000.dat").stat().st_size
    for name, at in [("dat", 0), ("dat", size // 2), ("dat", size - 1), ("sum", 5)]:
        copy = shutil.copytree(tmp_path / "good", tmp_path / f"{name}{at}")
        flip(copy / f"index-00000.{name}", at)
        with pytest.raises(headrace.CorruptError, match="do not match their checksum"):
            list(headrace.MediaDataset(copy))
        assert len(command_json("verify", copy, status=1)["problems"]) == 1
    os.truncate(copy / "index-00000.dat", size - 1)
    assert "is cut short" in command("inspect", copy, status=1).stderr

    manifest = json.loads((copy / "manifest.json").read_text())
    for change, words in [({"tokens": 1}, "checksum"), ({"version": 2}, "newer Headrace")]:
        (copy / "manifest.json").write_text(json.dumps(manifest | change))
        with pytest.raises(headrace.Error, match=words):
            headrace.MediaDataset(copy)


def test_the_python_class(tmp_path):
    dataset = make_media(tmp_path, pairs(3))
    assert list(pickle.loads(pickle.dumps(dataset))) == pairs(3)
    if (child := os.fork()) == 0:
        os._exit(0 if list(dataset) == pairs(3) else 1)
    assert os.waitpid(child, 0)[1] == 0
    with pytest.raises(IndexError):
        dataset[3]
    with pytest.raises(headrace.UsageError, match="has no part 'text'"):
        dataset.tokens(0, "text")
    with pytest.raises(headrace.InputError, match="is of a media dataset"):
        headrace.Dataset(tmp_path)
    with pytest.raises(headrace.NotFoundError, match="is no media dataset"):
        headrace.MediaDataset(ROOT / "tests/golden/v1/prepared")
