"""Recipes of media, and batches in a form that compares with ==."""

import io
import itertools

import numpy as np
from PIL import Image

import headrace

IMAGE, VIDEO, AUDIO, OPEN, CLOSE = range(300, 305)


def recipe_of(dataset, media=None, **keys):
    return {
        "seed": 3,
        "global_batch": 8,
        "sources": {"pairs": {"path": dataset.place}},
        "media": media or {"image": {"size": 16, "crop": "random_resized", "flip": True}},
    } | keys


def rows_of(batch):
    """Each row's ids, labels, samples and results."""
    media = batch.media
    results = {"image": media.images, "video": media.videos, "audio": media.audio}
    return [
        (
            np.asarray(batch["input_ids"][row]).tolist(),
            np.asarray(batch["labels"][row]).tolist(),
            [(s.source, s.document, s.replaces) for s in media.samples if s.row == row],
            [
                (i.hash, np.asarray(results[i.kind][i.number]).tobytes())
                for i in media.items
                if i.row == row
            ],
        )
        for row in range(len(batch["input_ids"]))
    ]


def steps_of(recipe, steps=None, world_size=1, state=None, **options):
    """Global batches."""
    loaders = [headrace.Loader(recipe, rank, world_size, **options) for rank in range(world_size)]
    for loader in loaders if state else []:
        loader.load_state_dict(state)
    return [
        [row for batch in batches for row in rows_of(batch)]
        for batches in itertools.islice(zip(*loaders, strict=True), steps)
    ]


def documents_of(steps):
    return [document for rows in steps for row in rows for _, document, _ in row[2]]


def by_pillow(data, transform):
    top, left, height, width = transform["region"]
    image = (
        Image.open(io.BytesIO(data)).convert("RGB").crop((left, top, left + width, top + height))
    )
    pixels = np.asarray(image.resize(transform["scaled"][::-1], Image.Resampling.BILINEAR))
    top, left, height, width = transform["window"]
    return pixels[top : top + height, left : left + width][:, :: -1 if transform["flipped"] else 1]


def undecodable(seed=0):
    """A PNG whose header is sound."""
    file = io.BytesIO()
    Image.fromarray(np.random.default_rng(seed).integers(0, 256, (40, 40, 3), np.uint8)).save(
        file, "PNG"
    )
    data = file.getvalue()
    return data[:41] + b"\xff" * (len(data) - 53) + data[-12:]
