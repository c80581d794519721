"""The texts, subtitles and actions that go with media."""

import json

import pytest
from media_support import make_media, text_of

SRT = """1
00:00:01,000 --> 00:00:02,500
Déjà <i>vu</i>
again

2
00:01:03,250 --> 01:00:00,000
{\\an8}a < b

3
01:00:00,000 --> 01:00:01,000
42
"""
VTT = """WEBVTT - a title
Kind: captions

STYLE
::cue { color: red }

intro
00:01.000 --> 00:02.500 align:start position:0%
\x20
<v Ann>Déjà<00:00:01.500><c> vu</c>
again

NOTE nobody
says this

01:00:00.000 --> 01:00:01.000
42

last
01:03.250 --> 01:00:00.000
a &lt; b
"""
CUES = [(1, 2.5, "Déjà vu\nagain\n"), (63.25, 3600, "a < b\n"), (3600, 3601, "42\n")]


def index_each(tmp_path, name, files):
    return make_media(tmp_path, [{"__key__": str(i), name: data} for i, data in enumerate(files)])


def cues_of(dataset, sample, name):
    ids = iter(dataset.tokens(sample, name).tolist())
    return [
        (cue["start"], cue["end"], [next(ids) for _ in range(cue["tokens"])])
        for cue in dataset.parts(sample)[name]["cues"]
    ]


def test_text_is_read_as_prepare_reads_it(tmp_path):
    files = [b"\xef\xbb\xbfa\r\nb", b"x" * 50_000, "a".encode("utf-16"), b"caf\xe9", b"a\0"]
    dataset = index_each(tmp_path, "txt", files)
    assert [sample["txt"] for sample in dataset] == files
    assert [text_of(dataset, i, "txt") for i in (0, 1)] == ["a\nb", "x" * 50_000]
    for i, words in (2, "UTF-16"), (3, "not UTF-8"), (4, "NUL"):
        assert words in dataset.parts(i)["txt"]["problem"]


@pytest.mark.parametrize(("name", "text"), [("en.srt", SRT), ("vtt", VTT)])
def test_subtitles_as_people_save_them(tmp_path, name, text):
    saved = [
        text,
        "\ufeff" + text.replace("\n", "\r\n"),
        text.replace("\n", "\r"),
        text.replace("\n", " \n").rstrip(),
        text.replace("\n\n", "\n\n\n") + "\n\n",
        text.replace(" --> ", "->").replace(",", "."),
    ]
    if text == SRT:
        saved += [text.replace("\n\n", "\n"), text.replace("\n", "\n\n"), "A title\n\n" + text]
    dataset = index_each(tmp_path, name, [one.encode() for one in saved])
    expected = [(start, end, list(words.encode())) for start, end, words in CUES]
    assert [cues_of(dataset, i, name) for i in range(len(saved))] == [expected] * len(saved)


def test_subtitles_that_cannot_be_read(tmp_path):
    cases = {
        SRT.replace("00:01:03,250", "00:01:xx"): "line 7: the times are not like",
        SRT.replace("00:00:02,500", "00:00:00,500"): "line 2: the cue ends before it starts",
        "just words": "no line has times",
    }
    dataset = index_each(tmp_path, "srt", [text.encode() for text in cases])
    for i, words in enumerate(cases.values()):
        assert words in dataset.parts(i)["srt"]["problem"]


def test_actions(tmp_path):
    timed = [{"start": 2, "end": 2.5, "tokens": [70_000]}, {"start": 0.1, "tokens": [1, 2.0]}]
    good = [[5, 6, 7], timed, [], {"label": "run"}]
    bad = {"[0.5]": "whole number", "[1,": "actions", '[{"tokens": [1]}]': "start"}
    files = [json.dumps(value).encode() for value in good] + [text.encode() for text in bad]
    dataset = index_each(tmp_path, "actions.json", files)
    assert (dataset.tokens(0, "actions.json").tolist(), cues_of(dataset, 0, "actions.json")) == (
        [5, 6, 7],
        [],
    )
    assert cues_of(dataset, 1, "actions.json") == [(0.1, 0.1, [1, 2]), (2, 2.5, [70_000])]
    assert [dataset.parts(i)["actions.json"]["kind"] for i in (2, 3)] == ["actions", "other"]
    for i, words in enumerate(bad.values(), len(good)):
        assert words in dataset.parts(i)["actions.json"]["problem"]
