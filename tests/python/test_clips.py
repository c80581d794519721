import io
import itertools
import json
import random
from fractions import Fraction
from functools import cache

import av
import numpy as np
import pytest
from clip_support import (
    frames_of,
    pictures,
    samples_of,
    sound_bytes,
    tones,
    video_bytes,
)
from PIL import Image
from support import python

from headrace import Error, InputError, UsageError, _core


def facts_of(data):
    return json.loads(_core.probe_media(data).describe())


def video_job(facts, frames, **view):
    size = [facts["height"], facts["width"]]
    job = {"kind": "video", "source": size, "region": [0, 0, *size], "scaled": size} | view
    defaults = {"window": [0, 0, *job["scaled"]], "filter": "bilinear", "flipped": False}
    return defaults | job | {"frames": list(frames)}


def watch(data, frames=None, probe=None, **view):
    probe = probe or _core.probe_media(data)
    facts = json.loads(probe.describe())
    job = video_job(facts, range(len(facts["times"])) if frames is None else frames, **view)
    return _core.decode_media(data, probe, json.dumps(job)).reshape(-1, *job["window"][2:], 3)


def hear(data, rate, channels, first, count, probe=None):
    job = {"kind": "audio", "rate": rate, "channels": channels}
    text = json.dumps(job | {"first_sample": first, "samples": count})
    result = _core.decode_media(data, probe or _core.probe_media(data), text)
    return result.view(np.float32).reshape(channels, count)


def decibels(ours, theirs, peak=255):
    assert ours.shape == theirs.shape
    return 10 * np.log10(peak**2 / max(np.mean((ours.astype("f8") - theirs) ** 2), 1e-20))


def rgb_of(data):
    """Through 4:4:4, since PyAV's own conversion repeats the samples of colour."""
    frames = frames_of(data)
    if frames[0].format.name.startswith("yuv"):
        frames = [frame.reformat(format="yuv444p") for frame in frames]
    return np.stack([frame.to_ndarray(format="rgb24") for frame in frames])


def packets_of(data, only_keys=False):
    with av.open(io.BytesIO(data)) as clip:
        return [(p.pos, p.size) for p in clip.demux(video=0) if p.is_keyframe or not only_keys]


def spoil(data, start, size):
    return data[:start] + random.Random(0).randbytes(size) + data[start + size :]


def forget_reordering(packets):
    for number, packet in enumerate(packets):
        packet.pts = packet.dts = number
    return packets


IRREGULAR = np.cumsum(np.random.default_rng(0).integers(1, 90, 50))
OPEN = {"x264-params": "open-gop=1"}
VIDEOS = {
    "b-frames": {},
    "no b-frames": {"options": {"bf": "0"}},
    "open groups": {"options": OPEN},
    "refreshed in stripes": {"options": {"x264-params": "intra-refresh=1:ref=1"}},
    "interlaced": {"options": {"x264-params": "interlaced=1"}},
    "irregular": {"fps": 1000, "ticks": IRREGULAR},
    "late start": {"ticks": range(500, 550)},
    "edit list": {"ticks": range(-17, 33)},
    "fragments": {"muxer": {"movflags": "frag_keyframe+empty_moov"}},
    "negative offsets": {"muxer": {"movflags": "negative_cts_offsets"}},
    "wrong timestamps": {"edit": forget_reordering},
    "ten bits": {"pixels": "yuv420p10le"},
    "4:2:2": {"pixels": "yuv422p"},
    "matroska": {"container": "matroska", "fps": 1000, "ticks": IRREGULAR, "options": OPEN},
    "transport stream": {"container": "mpegts", "ticks": range(70, 120), "options": OPEN},
    "joined mid-group": {"container": "mpegts", "edit": lambda packets: packets[5:]},
    "flv": {"container": "flv", "sound": ("aac", tones(2), 16000)},
    "avi": {"container": "avi"},
    "avi, open groups": {"container": "avi", "codec": "mpeg4", "options": {"bf": "2"}},
    "avi, no b-frames": {"container": "avi", "codec": "mpeg4"},
    "mpeg-4": {"codec": "mpeg4", "options": {"bf": "2"}},
    "mpeg-2": {"container": "mpegts", "codec": "mpeg2video", "options": {"bf": "2"}},
    "hevc": {"codec": "libx265"},
    "vp8": {"container": "webm", "codec": "libvpx"},
    "vp9": {"container": "webm", "codec": "libvpx-vp9", "options": {"cpu-used": "8"}},
    "av1": {"codec": "libsvtav1", "frames": pictures(50, 64, 64), "options": {"preset": "12"}},
    "motion jpeg": {"container": "avi", "codec": "mjpeg", "pixels": "yuvj420p"},
    "gif": {"container": "gif", "codec": "gif", "pixels": "rgb8"},
}


@cache
def video(name):
    return video_bytes(**VIDEOS[name])


@pytest.mark.parametrize("name", VIDEOS)
def test_a_frame_by_seeking_equals_that_frame_in_sequence(name, capfd):
    data, theirs = video(name), rgb_of(video(name))
    capfd.readouterr()
    probe = _core.probe_media(data)
    ours = watch(data, probe=probe)
    assert len(ours) == len(theirs) >= 33
    assert min(map(decibels, ours, theirs)) > 36
    dice = random.Random(0)
    choices = [[frame] for frame in range(len(ours))]
    choices += [sorted(dice.choices(range(len(ours)), k=dice.randint(2, 9))) for _ in range(30)]
    for frames in choices:
        assert np.array_equal(watch(data, frames, probe), ours[frames]), frames
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("name", ["b-frames", "irregular", "late start", "edit list", "matroska"])
def test_probing_gives_the_times_and_the_keyframes(name):
    facts, frames = facts_of(video(name)), frames_of(video(name))
    assert [facts[key] for key in ("kind", "format", "height", "width")] == [
        "video",
        "h264",
        48,
        64,
    ]
    assert facts["times"] == pytest.approx([frame.time - frames[0].time for frame in frames])
    keyframes = {number for number, frame in enumerate(frames) if frame.key_frame}
    assert facts["keyframes"] == sorted({0} | keyframes)
    assert facts["times"][-1] < facts["seconds"] < facts["times"][-1] + 0.1
    assert facts["rate"] == facts["channels"] == 0


@pytest.mark.parametrize("name", ["b-frames", "matroska", "flv", "avi", "hevc", "vp9"])
def test_damage_is_refused_where_it_is_decoded_and_nowhere_else(name):
    data, probe = video(name), _core.probe_media(video(name))
    keyframes = json.loads(probe.describe())["keyframes"]
    with av.open(io.BytesIO(data)) as clip:
        packet = bytes([packet for packet in clip.demux(video=0) if packet.is_keyframe][2])
    damaged = spoil(data, data.index(packet[-30:]) + 30 - len(packet) + 2, len(packet) - 2)
    around = [1, keyframes[3], keyframes[3] + 5]
    assert np.array_equal(watch(damaged, around, probe), watch(data, around, probe))
    for _ in range(2):
        with pytest.raises(InputError, match=r"damaged|missing"):
            watch(damaged, [keyframes[2] + 4], probe)


@pytest.mark.parametrize("name", ["b-frames", "open groups"])
def test_damage_inside_a_slice_is_not_concealed(name):
    start, size = packets_of(video(name), only_keys=True)[2]
    with pytest.raises(InputError, match="damaged near frame"):
        watch(spoil(video(name), start + 12, size - 12), [33])


def test_a_frame_that_nothing_refers_to_is_decoded_only_if_it_is_wanted():
    data = video_bytes(options={"bf": "1"})
    start, size = packets_of(data)[2]
    damaged, probe = spoil(data, start + 10, size - 10), _core.probe_media(data)
    assert np.array_equal(watch(damaged, [2, 5], probe), watch(data, [2, 5]))
    with pytest.raises(InputError, match="damaged"):
        watch(damaged, [1], probe)


def lossless(frames, **more):
    return video_bytes(frames, container="mov", codec="png", pixels="rgb24", **more)


@pytest.mark.parametrize("filter_name", ["bilinear", "bicubic"])
def test_a_view_is_pillows_crop_resize_crop_and_flip(filter_name):
    dice = random.Random(1)
    frames = pictures(1, 90, 121) + np.random.default_rng(0).integers(0, 20, (1, 90, 121, 3), "u1")
    data = lossless(frames)
    assert np.array_equal(watch(data, filter=filter_name), frames)

    def box(height, width):
        top, left = dice.randrange(height), dice.randrange(width)
        return top, left, dice.randint(1, height - top), dice.randint(1, width - left)

    def crop(image, top, left, height, width):
        return image.crop((left, top, left + width, top + height))

    for _ in range(60):
        region, scaled = box(90, 121), (dice.randint(1, 130), dice.randint(1, 130))
        view = {"region": region, "scaled": scaled, "window": box(*scaled)}
        view |= {"flipped": dice.random() < 0.5, "filter": filter_name}
        image = crop(Image.fromarray(frames[0]), *region)
        image = image.resize(scaled[::-1], Image.Resampling[filter_name.upper()])
        theirs = np.asarray(crop(image, *view["window"]))[:, :: -1 if view["flipped"] else 1]
        assert np.abs(watch(data, **view)[0].astype(int) - theirs).max() <= 1, view


def test_an_odd_crop_of_subsampled_colour_stays_in_place():
    whole = watch(video("b-frames"), [3])
    part = watch(video("b-frames"), [3], region=[5, 7, 31, 41], scaled=[31, 41])
    assert np.array_equal(part[:, 1:-1, 1:-1], whole[:, 6:35, 8:47])


@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
@pytest.mark.parametrize("is_mirrored", [False, True])
def test_frames_are_upright(degrees, is_mirrored):
    frames = pictures(1)
    data = lossless(frames, adjust=lambda stream: stream.set_display_rotation(degrees, is_mirrored))
    upright = np.rot90(frames, degrees // 90, (1, 2))[:, :, :: -1 if is_mirrored else 1]
    assert np.array_equal(watch(data), upright)
    view = {"region": [3, 5, 30, 20], "scaled": [13, 11], "window": [1, 2, 9, 7], "flipped": True}
    assert decibels(watch(data, **view), watch(lossless(upright.copy()), **view)) > 55


def test_pixels_that_are_not_square_are_stretched():
    def widen(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(3, 2)

    frames = pictures(2)
    stretched = watch(video_bytes(frames, adjust=widen))
    assert decibels(stretched, watch(video_bytes(frames), scaled=[48, 96])) > 50


@pytest.mark.parametrize("pixels", ["yuv444p", "yuv444p10le"])
@pytest.mark.parametrize("is_full", [False, True])
@pytest.mark.parametrize(
    ("space", "red", "blue"), [(1, 0.2126, 0.0722), (2, 0.299, 0.114), (9, 0.2627, 0.0593)]
)
def test_the_colour_matrix_and_range_are_honoured(pixels, is_full, space, red, blue):
    def label(stream):
        stream.codec_context.colorspace, stream.codec_context.color_range = space, 1 + is_full

    data = video_bytes(pictures(1), pixels=pixels, adjust=label)
    kind, unit = ("u2", 4) if "10" in pixels else ("u1", 1)
    y, u, v = (
        np.frombuffer(plane, kind).reshape(48, -1)[:, :64].astype(float)
        for plane in frames_of(data)[0].planes
    )
    y = y / (256 * unit - 1) if is_full else (y / unit - 16) / 219
    u, v = ((c - 128 * unit) / (256 * unit - 1 if is_full else 224 * unit) for c in (u, v))
    r, b = y + 2 * (1 - red) * v, y + 2 * (1 - blue) * u
    exact = np.stack([r, (y - red * r - blue * b) / (1 - red - blue), b], -1).clip(0, 1) * 255
    assert np.abs(watch(data)[0] - exact).max() < 0.51


@pytest.mark.parametrize("pixels", ["gray", "gray16be", "monob", "pal8", "rgba", "rgb48be"])
def test_other_kinds_of_pixel_become_rgb(pixels):
    if pixels == "pal8":  # PyAV cannot choose a palette.
        file = io.BytesIO()
        image = Image.fromarray(pictures(1)[0]).quantize()
        image.save(file, "PNG")

        def replace(packets):
            new = av.Packet(file.getvalue())
            new.stream, new.time_base, new.is_keyframe = packets[0].stream, Fraction(1, 25), True
            new.pts, new.dts, new.duration = 0, 0, 1
            return [new]

        data = lossless(pictures(1), edit=replace)
    else:
        data = video_bytes(pictures(1), container="mov", codec="png", pixels=pixels)
    assert decibels(watch(data), rgb_of(data)) > 45


def test_joined_clips_of_two_sizes_play_one_after_the_other():
    parts = [video_bytes(pictures(20, side, side), container="mpegts") for side in (32, 64)]
    joined = b"".join(parts)
    # The second's counters of continuity do not follow the first's.
    renumbered, counts = bytearray(joined), {}
    for at in range(0, len(joined), 188):
        track = int.from_bytes(joined[at + 1 : at + 3], "big") & 0x1FFF
        counts[track] = counts.get(track, -1) + 1
        renumbered[at + 3] = joined[at + 3] & 0xF0 | counts[track] % 16
    expected = np.concatenate([watch(part, scaled=[32, 32]) for part in parts])
    assert np.array_equal(watch(bytes(renumbered)), expected)
    assert np.array_equal(watch(bytes(renumbered), [33]), expected[[33]])


SOUNDS = {
    "wav": ("wav", "pcm_s16le", 44100),
    "wav of bytes": ("wav", "pcm_u8", 22050),
    "wav of floats": ("wav", "pcm_f32le", 48000),
    "aiff": ("aiff", "pcm_s24be", 44100),
    "flac": ("flac", "flac", 44100),
    "mp3": ("mp3", "libmp3lame", 44100),
    "thin mp3": ("mp3", "libmp3lame", 24000),
    "m4a": ("mp4", "aac", 32000),
    "adts": ("adts", "aac", 32000),
    "opus": ("ogg", "libopus", 48000),
    "webm": ("webm", "libopus", 48000),
}


@cache
def sound(name):
    container, codec, rate = SOUNDS[name]
    seconds = 2 if codec in ("aac", "libopus") else 8
    # At 128 kb/s, LAME's last frames overflow the buffer that PyAV's FFmpeg gives it.
    options = {"thin mp3": {"b": "8000"}, "mp3": {"b": "64000"}}.get(name)
    samples = tones(seconds, rate, 2)
    return sound_bytes(samples, rate, container=container, codec=codec, options=options)


@pytest.mark.parametrize("name", SOUNDS)
def test_a_sound_has_pyavs_samples(name):
    rate, theirs, facts = SOUNDS[name][2], samples_of(sound(name)), facts_of(sound(name))
    assert (facts["kind"], facts["rate"], facts["channels"]) == ("audio", rate, 2)
    slack = {"m4a": 1024, "webm": 48}.get(name, 0.9)
    assert facts["seconds"] * rate == pytest.approx(theirs.shape[1], abs=slack)
    length = min(theirs.shape[1], int(facts["seconds"] * rate))
    assert decibels(hear(sound(name), rate, 2, 0, length), theirs[:, :length], 1) > 70
    assert not hear(sound(name), rate, 2, theirs.shape[1] + int(slack), 3000).any()
    for new_rate in 16000, 50001:
        theirs = samples_of(sound(name), new_rate)[:, :-2000]
        ours = hear(sound(name), new_rate, 2, 0, theirs.shape[1])
        assert decibels(ours[:, 100:], theirs[:, 100:], 1) > 55


@pytest.mark.parametrize("name", SOUNDS)
@pytest.mark.parametrize("rate", [16000, 44100, 50001])
def test_a_sound_resampled_in_pieces_has_the_same_samples(name, rate):
    data, probe = sound(name), _core.probe_media(sound(name))
    length = int((json.loads(probe.describe())["seconds"] + 0.2) * rate)
    whole = hear(data, rate, 1, 0, length, probe)
    cuts = sorted(
        {0, 1, length - rate // 5 - 3, length, *random.Random(0).sample(range(length), 9)}
    )
    pieces = [hear(data, rate, 1, a, b - a, probe) for a, b in itertools.pairwise(cuts)]
    assert np.array_equal(np.concatenate(pieces, 1), whole)
    assert not whole[:, -rate // 10 :].any()
    assert not hear(data, rate, 1, 3600 * rate, 10, probe).any()


def test_resampling_removes_what_the_new_rate_cannot_hold():
    high = np.sin(2 * np.pi * 10_000 * np.arange(44100) / 44100).astype("f4")[None]
    data = sound_bytes(high, 44100, codec="pcm_f32le")
    assert np.abs(hear(data, 16000, 1, 1000, 10_000)).max() < 1e-4


def test_channels_are_mixed_down_and_up():
    def mixed(samples, channels):
        return hear(sound_bytes(samples, codec="pcm_f32le"), 16000, channels, 0, 1600)

    six = tones(0.1, channels=6)
    assert np.array_equal(mixed(six[:1], 2), six[[0, 0]])
    assert np.allclose(mixed(six[:2], 1), six[:2].mean(0), atol=1e-6)
    assert np.array_equal(mixed(six[:2], 3), [*six[:2], np.zeros(1600)])
    sides = (six[:2] + 0.5**0.5 * (six[2] + six[4:])) / (1 + 2**0.5)
    assert np.allclose(mixed(six, 2), sides, atol=1e-6)
    assert np.allclose(mixed(six, 1), sides.mean(0), atol=1e-6)


@pytest.mark.parametrize(
    ("container", "codec"), [("mov", "pcm_s16le"), ("matroska", "flac"), ("mp4", "aac")]
)
@pytest.mark.parametrize(("first_frame", "sound_start"), [(0, 0), (10, 0), (0, 0.4), (25, 1.4)])
def test_a_videos_sound_starts_at_its_first_frame(container, codec, first_frame, sound_start):
    samples = tones(2)
    ticks, track = range(first_frame, first_frame + 50), (codec, samples, 16000, sound_start)
    data = video_bytes(container=container, ticks=ticks, sound=track)
    facts = facts_of(data)
    assert (facts["kind"], facts["rate"], facts["channels"]) == ("video", 16000, 1)
    start = 16000 + round((first_frame / 25 - sound_start) * 16000)
    expected = np.pad(samples, [(0, 0), (16000, 0)])[:, start : start + 20_000]
    assert decibels(hear(data, 16000, 1, 0, 20_000), expected, 1) > 35


def test_a_gap_in_a_videos_sound_is_silence():
    samples, file = tones(2), io.BytesIO()
    whole = video_bytes(container="matroska", sound=("pcm_s16le", samples[:, :8000], 16000))
    with av.open(io.BytesIO(whole)) as source, av.open(file, "w", "matroska") as output:
        streams = [output.add_stream_from_template(stream) for stream in source.streams]
        packets = [packet for packet in source.demux() if packet.size]
        late = av.Packet((samples[0, 8000:16000] * 32768).round().astype("i2").tobytes())
        late.pts, late.dts, late.time_base, late.stream = 1, 1, Fraction(1), streams[1]
        for packet in packets:
            packet.stream = streams[packet.stream.index]
        output.mux([*packets, late])
    expected = np.concatenate([samples[:, :8000], np.zeros((1, 8000)), samples[:, 8000:16000]], 1)
    assert decibels(hear(file.getvalue(), 16000, 1, 0, 24_000), expected, 1) > 80


def test_an_mp3_with_cover_art_and_tags_is_a_sound():
    cover = io.BytesIO()
    Image.fromarray(pictures(1)[0]).save(cover, "JPEG")

    def sized(body):
        return bytes(len(body) >> shift & 127 for shift in (21, 14, 7, 0)) + body

    picture = sized(b"\0image/jpeg\0\3\0" + cover.getvalue())
    tag = b"ID3\4\0\0" + sized(b"APIC" + picture[:4] + b"\0\0" + picture[4:])
    bare = sound_bytes(container="mp3", codec="libmp3lame", muxer={"id3v2_version": "0"})
    data = tag + bare + b"LYRICSBEGIN la la la 000021LYRICS200"
    with av.open(io.BytesIO(data)) as clip:
        assert clip.streams.video
    assert facts_of(data)["kind"] == "audio"
    assert np.array_equal(hear(data, 16000, 1, 0, 20_000), hear(bare, 16000, 1, 0, 20_000))


def test_damaged_sound_is_refused():
    data, probe = sound("flac"), _core.probe_media(sound("flac"))
    damaged = spoil(data, len(data) // 4, 8)
    with pytest.raises(InputError, match="sound is damaged"):
        hear(damaged, 44100, 2, 0, 8 * 44100, probe)
    late = 44100, 2, 7 * 44100, 1000, probe
    assert np.array_equal(hear(damaged, *late), hear(data, *late))
    with pytest.raises(InputError, match="not finite"):
        hear(sound_bytes(np.full((1, 99), np.nan, "f4"), codec="pcm_f32le"), 8000, 1, 0, 10)


@pytest.mark.parametrize(
    "name", ["b-frames", "fragments", "matroska", "transport stream", "flv", "avi", "gif", *SOUNDS]
)
@pytest.mark.parametrize("share", [0.01, 0.61, 0.98])
def test_a_file_cut_short_is_refused(name, share):
    data = sound(name) if name in SOUNDS else video(name)
    if "mp3" in name:  # Its header gives its length only to within a few frames.
        share = min(share, 0.9)
    if name == "fragments":  # An index that nothing needs ends it.
        data = data[: data.rindex(b"mfra") - 4]
    with pytest.raises(InputError):
        _core.probe_media(data[: int(len(data) * share) | 1])


def test_a_wav_that_was_written_to_a_pipe_is_whole():
    data = sound_bytes()
    at = data.index(b"data") + 4
    piped = data[:4] + b"\xff" * 4 + data[8:at] + b"\xff" * 4 + data[at + 4 :]
    assert facts_of(piped) == facts_of(data)
    assert np.array_equal(hear(piped, 16000, 1, 0, 17_000), hear(data, 16000, 1, 0, 17_000))


@pytest.mark.parametrize("name", ["BMP", "TIFF", "AVIF"])
def test_other_still_images_are_refused_with_the_list_of_formats(name):
    file = io.BytesIO()
    Image.fromarray(pictures(1)[0]).save(file, name)
    with pytest.raises(InputError, match=f"(?i){name}.*the formats are JPEG, PNG and WebP"):
        _core.probe_media(file.getvalue())


def test_a_list_of_other_files_is_refused(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "part.ts").write_bytes(video("transport stream"))
    playlist = b"#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\npart.ts\n#EXT-X-ENDLIST\n"
    for data in playlist, b"ffconcat version 1.0\nfile part.ts\n", b"no clip at all":
        with pytest.raises(InputError, match="the formats are"):
            _core.probe_media(data)


def test_clips_past_the_limits_are_refused():
    data = video("avi, no b-frames")
    at = data.index(b"strf") + 12
    with pytest.raises(InputError, match="frames are 9000 by 9000, and the limits are"):
        _core.probe_media(data[:at] + (9000).to_bytes(4, "little") * 2 + data[at + 8 :])
    with pytest.raises(InputError, match=r"lasts \d+ seconds, and the limit is 86400"):
        _core.probe_media(video_bytes(pictures(2), container="matroska", fps=1, ticks=[0, 90_000]))
    with pytest.raises(InputError, match="at 800000 Hz, and the limits are"):
        _core.probe_media(sound_bytes(tones(0.01, 800_000), 800_000))


def test_a_job_that_does_not_fit_its_clip_is_refused():
    with pytest.raises(UsageError, match="frame 50 is wanted, and the video has 50"):
        watch(video("b-frames"), [50])
    with pytest.raises(InputError, match="it has no sound"):
        hear(video("b-frames"), 16000, 1, 0, 10)
    with pytest.raises(UsageError, match="over 1024 times below"):
        hear(sound("wav"), 10, 1, 0, 10)


def test_a_codec_without_a_decoder_is_not_the_files_fault():
    data = video("matroska").replace(b"V_MPEG4/ISO/AVC", b"V_AVS2".ljust(15, b"\0"))
    with pytest.raises(Error, match="FFmpeg has no decoder of avs2") as caught:
        _core.probe_media(data)
    assert not isinstance(caught.value, InputError)


@pytest.mark.parametrize(("box", "offset"), [(b"stco", 8), (b"stsz", 40)])
def test_a_size_too_large_to_be_real_is_the_files_fault(box, offset):
    data = video("b-frames")
    at = data.index(box) + offset
    with pytest.raises(InputError, match="damaged"):
        _core.probe_media(data[:at] + b"\x38" + data[at + 1 :])


def test_a_host_without_ffmpeg_is_told_what_to_install(tmp_path, monkeypatch):
    for major in range(59, 70):
        (tmp_path / f"libavformat.so.{major}").touch()
    (tmp_path / "sound").write_bytes(sound_bytes())
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    script = """
import sys, headrace
try:
    headrace._core.probe_media(open(sys.argv[1], "rb").read())
except headrace.Error as error:
    print(type(error).__name__, error, getattr(error, "hint", ""))
"""
    said = python(script, tmp_path / "sound").stdout
    assert said.startswith("Error video and sound need FFmpeg's libraries")
    assert "apt-get install libavformat" in said


CHILD = """
import ctypes, hashlib, json, os, re, resource, sys
from pathlib import Path
from headrace import _core

def loaded():
    return re.findall(r"/\\S*libavutil\\S*", Path("/proc/self/maps").read_text())

assert not loaded()
job, clips = sys.argv[1], [Path(path).read_bytes() for path in sys.argv[2:]]
probes = [_core.probe_media(data) for data in clips]

def digests():
    results = [_core.decode_media(data, probe, job) for data, probe in zip(clips, probes)]
    return [hashlib.sha256(result).hexdigest() for result in results]
"""


def in_child(script, tmp_path, job, clips):
    for number, data in enumerate(clips):
        (tmp_path / str(number)).write_bytes(data)
    return python(CHILD + script, json.dumps(job), *(tmp_path / str(n) for n in range(len(clips))))


def test_frames_are_the_same_without_vector_instructions(tmp_path):
    names = "b-frames", "ten bits", "mpeg-4", "mpeg-2", "hevc", "vp8", "vp9", "motion jpeg"
    script = """
usual = digests()
ctypes.CDLL(loaded()[0]).av_force_cpu_flags(0)
assert digests() == usual
"""
    job = video_job(facts_of(video("b-frames")), range(0, 50, 3))
    in_child(script, tmp_path, job, [video(name) for name in names])


def test_a_lack_of_memory_is_not_the_files_fault(tmp_path):
    data = video_bytes(np.zeros((3, 2048, 2048, 3), "u1"), options={"preset": "ultrafast"})
    script = """
used = int(Path("/proc/self/statm").read_text().split()[0]) * os.sysconf("SC_PAGE_SIZE")
results = set()
for spare in range(1, 60, 2):
    resource.setrlimit(resource.RLIMIT_AS, (used + (spare << 20), resource.RLIM_INFINITY))
    try:
        results |= set(digests())
    except MemoryError:
        results.add("no memory")
assert "no memory" in results and len(results) == 2, results
"""
    in_child(script, tmp_path, video_job(facts_of(data), [2], scaled=[8, 8]), [data])
