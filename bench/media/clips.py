"""Eight exact, evenly spread frames of a 720p clip, beside PyAV and torchcodec; and what each part
of decoding a clip costs.

The clip is the cockatoo that Debian's python3-imageio ships, played forwards and then backwards,
and encoded by x264. Each contender opens it from memory and gives RGB frames of 224 by 224 pixels,
on one thread. They take turns, and the figures are medians of CPU time. Headrace and the seeking
PyAV are given the clip's timestamps and keyframes; torchcodec reads them each time, as Headrace
does where it also probes.
"""

import bisect
import io
import json
import statistics
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import av
import numpy as np

from bench.workspace import Workspace, print_table
from headrace import _core

_COCKATOO = Path("/usr/lib/python3/dist-packages/imageio/resources/images/cockatoo.mp4")
_HEIGHT, _WIDTH = 720, 1280
_SIDE = 224
_WANTED = 8
_SOUNDS = {"wav": "pcm_s16le", "flac": "flac", "mp3": "libmp3lame", "mp4": "aac", "ogg": "libopus"}


class _Clip(NamedTuple):
    data: bytes
    probe: _core.MediaProbe
    ticks: list[int]
    keyframes: list[int]

    @staticmethod
    def of(data: bytes) -> "_Clip":
        probe = _core.probe_media(data)
        with av.open(io.BytesIO(data), "r") as file:
            ticks = sorted(packet.pts for packet in file.demux(video=0) if packet.pts is not None)
        return _Clip(data, probe, ticks, json.loads(probe.describe())["keyframes"])

    @property
    def wanted(self) -> list[int]:
        return [(len(self.ticks) - 1) * number // (_WANTED - 1) for number in range(_WANTED)]


def _h264(pictures: Sequence[np.ndarray], options: dict[str, str]) -> bytes:
    """The pictures are planar 4:2:0, as PyAV lays it out."""
    file = io.BytesIO()
    with av.open(file, "w", "mp4") as output:
        stream: Any = output.add_stream("libx264", 20, options | {"preset": "fast"})
        stream.height, stream.width = len(pictures[0]) * 2 // 3, pictures[0].shape[1]
        for picture in pictures:
            output.mux(stream.encode(av.VideoFrame.from_ndarray(picture, "yuv420p")))
        output.mux(stream.encode())
    return file.getvalue()


def cockatoo(folder: Path, group: int) -> Path:
    """560 frames of H.264 in MP4, with a keyframe every `group`. It is made once."""
    path = folder / f"cockatoo-{group}.mp4"
    if path.exists():
        return path
    if not _COCKATOO.exists():
        raise SystemExit(f"{_COCKATOO} is missing: run tools/install-system-packages media")
    with av.open(_COCKATOO, "r") as source:
        pictures = [frame.to_ndarray(format="yuv420p") for frame in source.decode(video=0)]
    folder.mkdir(parents=True, exist_ok=True)
    data = _h264(pictures + pictures[::-1], {"g": str(group), "sc_threshold": "0"})
    path.with_suffix(".partial").write_bytes(data)
    return path.with_suffix(".partial").rename(path)


def _headrace(
    clip: _Clip, frames: Sequence[int], size: Sequence[int] = (_SIDE, _SIDE)
) -> np.ndarray:
    source = [_HEIGHT, _WIDTH]
    job = {"kind": "video", "frames": list(frames), "source": source, "region": [0, 0, *source]}
    view = {"scaled": size, "window": [0, 0, *size], "filter": "bilinear", "flipped": False}
    return _core.decode_media(clip.data, clip.probe, json.dumps(job | view)).reshape(-1, *size, 3)


def _headrace_probing(clip: _Clip, frames: Sequence[int]) -> np.ndarray:
    return _headrace(clip._replace(probe=_core.probe_media(clip.data)), frames)


def _pyav(clip: _Clip, frames: Sequence[int], *, seeks: bool) -> np.ndarray:
    results = []
    reformatter = av.video.reformatter.VideoReformatter()
    with av.open(io.BytesIO(clip.data), "r") as file:
        stream = file.streams.video[0]
        stream.codec_context.thread_count = 1
        decoded, last = file.decode(stream), 0
        for number in frames:
            key = clip.keyframes[bisect.bisect(clip.keyframes, number) - 1]
            if seeks and key > last:
                file.seek(clip.ticks[key], stream=stream)
                decoded = file.decode(stream)
            frame = next(each for each in decoded if each.pts == clip.ticks[number])
            small = reformatter.reformat(frame, _SIDE, _SIDE, "rgb24", threads=1)
            results.append(small.to_ndarray())
            last = number
    return np.stack(results)


def _torchcodec(clip: _Clip, frames: Sequence[int]) -> np.ndarray:
    import torch
    from torchcodec.decoders import VideoDecoder
    from torchcodec.transforms import Resize

    torch.set_num_threads(1)
    decoder = VideoDecoder(
        clip.data,
        dimension_order="NHWC",
        num_ffmpeg_threads=1,
        seek_mode="exact",
        transforms=[Resize((_SIDE, _SIDE))],
    )
    return np.asarray(decoder.get_frames_at(list(frames)).data)


def _cpu_seconds(calls: Mapping[str, Callable[[], object]], repeats: int) -> dict[str, float]:
    seconds: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(1 + repeats):
        for name, call in calls.items():
            start = time.process_time()
            call()
            seconds[name].append(time.process_time() - start)
    return {name: statistics.median(taken[1:]) for name, taken in seconds.items()}


def _race(workspace: Workspace, group: int) -> Iterator[list[str]]:
    clip = _Clip.of(cockatoo(workspace.folder, group).read_bytes())
    contenders: dict[str, Callable[[_Clip, Sequence[int]], np.ndarray]] = {
        "Headrace": _headrace,
        "Headrace, probing too": _headrace_probing,
        "PyAV in sequence": partial(_pyav, seeks=False),
        "PyAV, seeking by group": partial(_pyav, seeks=True),
    }
    if workspace.with_peers:
        contenders["torchcodec, exact"] = _torchcodec
    calls = {name: partial(each, clip, clip.wanted) for name, each in contenders.items()}
    ours = calls["Headrace"]().astype(float)
    for name, seconds in (all_seconds := _cpu_seconds(calls, workspace.repeats)).items():
        error = np.mean((calls[name]() - ours) ** 2, axis=(1, 2, 3)).max()
        likeness = f"{10 * np.log10(255**2 / error):.1f}" if error else "the same"
        ratio = seconds / all_seconds["Headrace"]
        yield [str(group), name, f"{seconds * 1e3:,.0f}", f"{ratio:.2f}", likeness]


def _video_costs(workspace: Workspace) -> Iterator[list[str]]:
    clip = _Clip.of(cockatoo(workspace.folder, 250).read_bytes())
    with av.open(io.BytesIO(clip.data), "r") as source:
        picture = next(source.decode(video=0)).to_ndarray()
    # These have next to nothing to decode.
    still = _Clip.of(_h264([picture] * 64, {"bf": "0"}))
    tiny = _Clip.of(_h264([np.zeros((24, 16), np.uint8)] * len(clip.ticks), {}))
    sizes = (_SIDE, _SIDE), (_HEIGHT, _WIDTH)
    calls: dict[str, Callable[[], object]] = {
        "probe": partial(_core.probe_media, clip.data),
        "open": partial(_headrace, tiny, [0], (1, 1)),
        "first": partial(_headrace, clip, [0]),
        "three": partial(_headrace, clip, clip.keyframes),
        "group": partial(_headrace, clip, [249]),
        "every": partial(_headrace, clip, range(250)),
    }
    for size in sizes:
        calls[f"one {size}"] = partial(_headrace, still, [63] * 64, size)
        calls[f"all {size}"] = partial(_headrace, still, range(64), size)
    ns = {name: 1e9 * each for name, each in _cpu_seconds(calls, 3 * workspace.repeats).items()}
    converting = {size: (ns[f"all {size}"] - ns[f"one {size}"]) / 63 for size in sizes}
    pixels = 249 * _HEIGHT * _WIDTH
    yield ["Probing the clip", f"{ns['probe']:,.0f}"]
    yield ["Opening a clip as long", f"{ns['open']:,.0f}"]
    yield ["Each keyframe sought and given", f"{(ns['three'] - ns['first']) / 2:,.0f}"]
    yield ["Each pixel on the way to a frame", f"{(ns['group'] - ns['first']) / pixels:.2f}"]
    decoding = ns["every"] - ns["first"] - 249 * converting[sizes[0]]
    yield ["Each pixel, where no frame can be skipped", f"{decoding / pixels:.2f}"]
    for (height, width), each in converting.items():
        yield [f"Converting a frame to {width} by {height}", f"{each:,.0f}"]


def _sound(container: str, codec: str, rate: int, seconds: int) -> bytes:
    """Noise under a tone, in two channels."""
    noise = np.random.default_rng(0).normal(0, 0.02, (2, seconds * rate))
    samples = (noise + 0.3 * np.sin(np.arange(seconds * rate) / 20)).astype(np.float32)
    file = io.BytesIO()
    with av.open(file, "w", container) as output:
        # At 128 kb/s, LAME's last frames overflow the buffer that PyAV's FFmpeg gives it.
        options = {"b": "64000"} if codec == "libmp3lame" else {}
        stream: Any = output.add_stream(codec, rate, options, layout="stereo")
        frame = av.AudioFrame.from_ndarray(samples, "fltp", "stereo")
        frame.sample_rate, frame.pts = rate, 0
        output.mux([*stream.encode(frame), *stream.encode()])
    return file.getvalue()


def _sound_costs(workspace: Workspace, container: str, codec: str) -> list[str]:
    rate, seconds = 48_000 if codec == "libopus" else 44_100, 30
    data = _sound(container, codec, rate, seconds)
    probe = _core.probe_media(data)

    def window(rate: int, channels: int, first: int, count: int) -> Callable[[], object]:
        job = {"kind": "audio", "rate": rate, "channels": channels}
        text = json.dumps(job | {"first_sample": first, "samples": count})
        return partial(_core.decode_media, data, probe, text)

    calls = {
        "open": window(16_000, 1, 0, 1),
        "as it is": window(rate, 2, 0, seconds * rate),
        "resampled": window(16_000, 1, 0, seconds * 16_000),
        "skipped": window(16_000, 1, seconds * 16_000 - 1, 1),
    }
    taken = _cpu_seconds(calls, 3 * workspace.repeats)
    opening = taken.pop("open")
    costs = [opening, *((each - opening) / seconds for each in taken.values())]
    return [json.loads(probe.describe())["format"], *(f"{each * 1e9:,.0f}" for each in costs)]


def run(workspace: Workspace) -> None:
    header = ["Frames a group", "Decoder", "CPU ms", "Over Headrace's", "Worst PSNR against it, dB"]
    print_table(header, [row for group in (24, 250) for row in _race(workspace, group)])
    print_table(["Of that H.264", "CPU ns"], list(_video_costs(workspace)))
    header = ["Stereo sound, CPU ns", "Opening", "A second as it is", "A second as 16 kHz mono"]
    rows = [_sound_costs(workspace, *each) for each in _SOUNDS.items()]
    print_table([*header, "A second before the window"], rows)
