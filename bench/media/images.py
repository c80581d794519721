"""A JPEG's random resized crop to 224 pixels, on one core.

A contender takes the corpus, and gives a function that goes through it once and returns the
processor's seconds. They take turns, after a round to warm up. All but the loader take the same
crops, and all but it and `webdataset` have the JPEGs in memory. PSNR is against Pillow's whole
decode, crop and bilinear resize.
"""

import io
import json
import math
import random
import statistics
import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
import webdataset
from PIL import Image

import headrace
from bench.media import photos
from bench.media.photos import Box, Photo
from bench.workspace import NATIVE, Workspace, one_core, output_of, print_table
from headrace import _core

SIDE = 224
_SIZES = {"Small": (1000, False), "Large": (250, True)}


class Corpus(NamedTuple):
    tar: Path
    crops: list[tuple[Photo, Box]]


Crop = Callable[[Photo, Box], Any]  # Gives height, width and colour.
Pass = Callable[[], float]


class Contender(NamedTuple):
    name: str
    prepare: Callable[[Corpus], Pass]
    crop: Crop | None = None  # For its PSNR.


def seconds_for(results: Iterable[object]) -> float:
    """Of all this process's threads."""
    start = time.process_time()
    for _ in results:
        pass
    return time.process_time() - start


def _in_memory(name: str, crop: Crop) -> Contender:
    return Contender(
        name, lambda corpus: lambda: seconds_for(crop(*each) for each in corpus.crops), crop
    )


def _bare_loop(corpus: Corpus) -> Pass:
    lines = [(photo.offset, len(photo.jpeg), *box) for photo, box in corpus.crops]
    np.savetxt(crops := corpus.tar.with_name("crops.txt"), lines, fmt="%d")
    return lambda: float(output_of(NATIVE / "bench_bare_images", corpus.tar, SIDE, crops))


def _headrace(photo: Photo, box: Box) -> np.ndarray:
    job = {
        "kind": "image",
        "source": [photo.height, photo.width],
        "region": box,
        "scaled": [SIDE, SIDE],
        "window": [0, 0, SIDE, SIDE],
        "filter": "bilinear",
        "flipped": False,
    }
    result = _core.decode_media(photo.jpeg, _core.probe_media(photo.jpeg), json.dumps(job))
    return np.reshape(result, (SIDE, SIDE, 3))


def _loader(corpus: Corpus) -> Pass:
    """From its construction to its end. It draws crops of its own, from the same distribution."""
    recipe = {
        "global_batch": 50,
        "epochs": 4,
        "sources": {"photos": {"path": str(photos.indexed(corpus.tar))}},
        "media": {"image": {"size": SIDE, "crop": "random_resized", "flip": True}},
    }

    def results() -> Iterator[object]:
        with headrace.Loader(recipe) as loader:
            for batch in loader:
                yield batch.media.images, [sample.fields["txt"] for sample in batch.media.samples]

    return lambda: seconds_for(results()) / 4


def _resized(image: Image.Image, box: Box) -> np.ndarray:
    return np.asarray(image.crop(box.corners).resize((SIDE, SIDE), Image.Resampling.BILINEAR))


def _pillow(photo: Photo, box: Box) -> np.ndarray:
    return _resized(Image.open(io.BytesIO(photo.jpeg)), box)


def _pillow_draft(photo: Photo, box: Box) -> np.ndarray:
    """The smallest scale that leaves the crop 224 pixels or more."""
    image = Image.open(io.BytesIO(photo.jpeg))
    least = math.ceil(photo.width * SIDE / box.width), math.ceil(photo.height * SIDE / box.height)
    drafted = image.draft("RGB", least)
    scale = drafted[1][2] / photo.width if drafted else 1
    left, top, right, bottom = (each * scale for each in box.corners)
    part = left, top, right, bottom
    return np.asarray(image.resize((SIDE, SIDE), Image.Resampling.BILINEAR, part))


def _webdataset(corpus: Corpus) -> Pass:
    def results() -> Iterator[np.ndarray]:
        shard = webdataset.WebDataset(str(corpus.tar), shardshuffle=False)
        samples = shard.decode("pil").to_tuple("jpg", "txt")
        for (image, _), (_, box) in zip(samples, corpus.crops, strict=True):
            yield _resized(image, box)

    return lambda: seconds_for(results())


# Late, so that the other benchmarks run without the `bench` group.
_module = cache(import_module)


def _torch(decoders: str, photo: Photo, box: Box) -> Any:
    """`resized_crop` is what v2.RandomResizedCrop calls once it has drawn its box."""
    image = _module(decoders).decode_jpeg(torch.frombuffer(photo.jpeg, dtype=torch.uint8))
    transforms = _module("torchvision.transforms.v2.functional")
    return transforms.resized_crop(image, *box, [SIDE, SIDE], antialias=True).permute(1, 2, 0)


_BARE = Contender("Bare C++ loop", _bare_loop)
CONTENDERS = [
    Contender("Headrace's loader, end to end", _loader),
    _in_memory("Headrace's decoder", _headrace),
    _BARE,
    _in_memory("torchvision", partial(_torch, "torchvision.io")),
    _in_memory("torchcodec, torchvision's crop", partial(_torch, "torchcodec.decoders")),
    _in_memory("Pillow with `draft`", _pillow_draft),
    _in_memory("Pillow", _pillow)._replace(crop=None),
    Contender("`webdataset` with Pillow", _webdataset),
]


def _psnr(crop: Crop | None, corpus: Corpus, references: list[np.ndarray]) -> str:
    """The mean is of the squared errors, since an exact image has no PSNR."""
    if crop is None:
        return ""
    errors = [
        np.mean((np.asarray(crop(*each), float) - reference) ** 2)
        for each, reference in zip(corpus.crops, references, strict=True)
    ]
    with np.errstate(divide="ignore"):
        mean, worst = 10 * np.log10(255**2 / np.array([np.mean(errors), max(errors)]))
    return f"{mean:.1f}, {worst:.1f}"


def _rows(workspace: Workspace, size: str) -> Iterator[list[str]]:
    count, is_large = _SIZES[size]
    tar = photos.shard(workspace.folder, max(round(count * workspace.scale), 1), is_large=is_large)
    dice = random.Random(0)
    crops = [(each, photos.random_crop(dice, each.height, each.width)) for each in photos.read(tar)]
    corpus = Corpus(tar, crops)
    with one_core():
        passes = [contender.prepare(corpus) for contender in CONTENDERS]
        rounds = [[each() for each in passes] for _ in range(1 + workspace.repeats)]
    rates = len(crops) / np.median(rounds[1:], axis=0)
    references = [_pillow(*each) for each in crops]
    kilobytes = statistics.mean(len(photo.jpeg) for photo, _ in crops) / 1000
    for contender, rate in zip(CONTENDERS, rates, strict=True):
        yield [
            f"{size}, {kilobytes:.0f} kB",
            contender.name,
            f"{rate:,.0f}",
            f"{rate / rates[CONTENDERS.index(_BARE)]:.0%}",
            _psnr(contender.crop, corpus, references),
        ]


def run(workspace: Workspace) -> None:
    torch.set_num_threads(1)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The given buffer is not writable")
        warnings.filterwarnings("ignore", category=DeprecationWarning)  # torchvision's decoder.
        rows = [row for size in _SIZES for row in _rows(workspace, size)]
    header = ["JPEGs", "Contender", "Images/s", "Of the bare loop", "PSNR in dB: mean, worst"]
    print_table(header, rows)
