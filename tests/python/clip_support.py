"""Small clips made by PyAV, and what PyAV decodes from them."""

import io
from fractions import Fraction

import av
import numpy as np

_LAYOUTS = {1: "mono", 2: "stereo", 3: "3.0", 6: "5.1"}
_QUIET = {"libx265": {"x265-params": "log-level=none:pools=none:frame-threads=1"}}


def pictures(count, height=48, width=64, seed=0):
    """RGB frames of smooth colours that drift, so that no two are alike."""
    rows, columns = np.mgrid[:height, :width]
    times = np.arange(count)[:, None, None]
    phases = np.random.default_rng(seed).uniform(0, 6, 3)
    waves = [
        np.sin(columns / (7 + 2 * colour) + rows / (17 - 5 * colour) + times / (4 + colour) + phase)
        for colour, phase in enumerate(phases)
    ]
    return (128 + 100 * np.stack(waves, -1)).astype(np.uint8)


def tones(seconds, rate=16000, channels=1, seed=0):
    """Float32 [channels, samples]: in each channel a rising tone of its own."""
    times = np.arange(round(seconds * rate)) / rate
    pitches = np.random.default_rng(seed).uniform(200, 900, (channels, 1))
    return (0.4 * np.sin(2 * np.pi * pitches * times * (1 + times / (2 * seconds)))).astype("f4")


def add_sound(container, codec, samples, rate, start=0.0, options=None):
    """Adds the track, and returns its packets for the caller to mux."""
    layout = _LAYOUTS[len(samples)]
    stream = container.add_stream(codec, rate, options, layout=layout)
    frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(samples), "fltp", layout)
    frame.sample_rate, frame.time_base, frame.pts = rate, Fraction(1, rate), round(start * rate)
    return [*stream.encode(frame), *stream.encode()]


def sound_bytes(
    samples=None, rate=16000, *, container="wav", codec="pcm_s16le", options=None, muxer=None
):
    """By default one second of WAV."""
    samples = tones(1, rate) if samples is None else samples
    file = io.BytesIO()
    with av.open(file, "w", container, options=muxer) as output:
        output.mux(add_sound(output, codec, samples, rate, options=options))
    return file.getvalue()


def video_bytes(
    frames=None,
    *,
    container="mp4",
    codec="libx264",
    fps=25,
    group=12,
    ticks=None,
    pixels="yuv420p",
    options=None,
    muxer=None,
    sound=None,
    adjust=None,
    edit=None,
):
    """By default two seconds of H.264 in MP4, with B-frames and a keyframe every `group` frames.

    `ticks` are the frames' times, in units of 1 / `fps`. `sound` is the arguments of `add_sound`
    after the first. `adjust` may change the stream before encoding, and `edit` the list of packets.
    """
    frames = pictures(50) if frames is None else frames
    settings = {"g": str(group), **_QUIET.get(codec, {})}
    if codec == "libx264":
        settings |= {"preset": "veryfast", "sc_threshold": "0", "b_strategy": "0"}
    file = io.BytesIO()
    with av.open(file, "w", container, options=muxer) as output:
        stream = output.add_stream(codec, fps, options=settings | (options or {}))
        stream.height, stream.width = frames[0].shape[:2]
        stream.pix_fmt, stream.thread_count = pixels, 1
        if adjust:
            adjust(stream)
        heard = add_sound(output, *sound) if sound else []
        packets = []
        for number, picture in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(picture, "rgb24")
            frame.pts = number if ticks is None else int(ticks[number])
            frame.time_base = Fraction(1, fps)
            packets += stream.encode(frame)
        packets += stream.encode()
        output.mux([*(edit(packets) if edit else packets), *heard])
    return file.getvalue()


def frames_of(data):
    """PyAV's frames, in sequence."""
    with av.open(io.BytesIO(data)) as clip:
        return list(clip.decode(video=0))


def samples_of(data, rate=None):
    """PyAV's float32 [channels, samples], resampled in one piece."""
    resampler = av.AudioResampler("fltp", rate=rate)
    with av.open(io.BytesIO(data)) as clip:
        frames = [part for frame in clip.decode(audio=0) for part in resampler.resample(frame)]
    return np.concatenate([frame.to_ndarray() for frame in frames + resampler.resample(None)], 1)
