"""Images to decode, and what Pillow makes of them."""

import io
import json
import struct
import zlib
from functools import cache
from importlib.resources import files

import numpy as np
from PIL import Image, ImageOps

from headrace import _core

# The top, left and two strides of each pass.
_ADAM7 = [
    (0, 0, 8, 8),
    (0, 4, 8, 8),
    (4, 0, 8, 4),
    (0, 2, 4, 4),
    (2, 0, 4, 2),
    (0, 1, 2, 2),
    (1, 0, 2, 1),
]


@cache
def photo(name):
    """One of scikit-image's."""
    return Image.open(files("skimage") / "data" / name).convert("RGB")


def encode(image, format, **options):
    file = io.BytesIO()
    image.save(file, format, **options)
    return file.getvalue()


def chunk(kind, data=b""):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def png_start(height, width, depth=8, colour=2, interlaced=False):
    header = struct.pack(">IIBBBBB", width, height, depth, colour, 0, 0, interlaced)
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header)


def write_png(pixels, interlaced=False, after=b""):
    """What Pillow cannot write: interlacing, 16-bit colour, and chunks after the pixels."""
    height, width, channels = pixels.shape
    pixels = pixels.astype(pixels.dtype.newbyteorder(">"))
    passes = [pixels[y::dy, x::dx] for y, x, dy, dx in _ADAM7] if interlaced else [pixels]
    rows = b"".join(b"\0" + row.tobytes() for each in passes for row in each if row.size)
    start = png_start(height, width, 8 * pixels.itemsize, [0, 4, 2, 6][channels - 1], interlaced)
    return start + chunk(b"IDAT", zlib.compress(rows)) + after + chunk(b"IEND")


def probe(data):
    return json.loads(_core.probe_media(data).describe())


def job_for(data, **view):
    """Boxes are a top, left, height and width. What is left out changes nothing."""
    facts = probe(data)
    job = {"kind": "image", "filter": "bilinear", "flipped": False, **view}
    job.setdefault("source", [facts["height"], facts["width"]])
    job.setdefault("region", [0, 0, *job["source"]])
    job.setdefault("scaled", job["region"][2:])
    job.setdefault("window", [0, 0, *job["scaled"]])
    return job


def decode(data, **view):
    job = job_for(data, **view)
    result = _core.decode_media(data, _core.probe_media(data), json.dumps(job))
    return result.reshape(*job["window"][2:], 3)


def _crop(image, top, left, height, width):
    return image.crop((left, top, left + width, top + height))


def by_pillow(data, **view):
    job = job_for(data, **view)
    image = ImageOps.exif_transpose(Image.open(io.BytesIO(data))).convert("RGBA")
    white = Image.new("RGB", image.size, "white")
    white.paste(image, mask=image)
    image = _crop(white, *job["region"])
    image = image.resize(job["scaled"][::-1], Image.Resampling[job["filter"].upper()])
    image = _crop(image, *job["window"])
    return np.asarray(ImageOps.mirror(image) if job["flipped"] else image)


def random_box(dice, height, width):
    high, wide = dice.randint(1, height), dice.randint(1, width)
    return [dice.randint(0, height - high), dice.randint(0, width - wide), high, wide]


def psnr(one, other):
    assert one.shape == other.shape
    return 10 * np.log10(255**2 / max(np.mean((one.astype(float) - other) ** 2), 1e-9))
