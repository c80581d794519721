"""Corpora of JPEGs cut from the photographs that scikit-image and Debian's mate-backgrounds ship.

Each sample is a random part of a photograph, shrunk to its size and never enlarged, so that it is
as detailed as a camera's picture. The quality is 90, with colour at half resolution.
"""

import io
import math
import random
import tarfile
from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

from PIL import Image

from bench.workspace import HEADRACE, output_of

_WALLPAPERS = Path("/usr/share/backgrounds/mate/nature")
_SKIMAGE = "astronaut.png", "coffee.png", "motorcycle_left.png", "ihc.png", "rocket.jpg"
_QUALITY = 90


class Box(NamedTuple):
    top: int
    left: int
    height: int
    width: int

    @property
    def corners(self) -> tuple[int, int, int, int]:
        """As Pillow takes them."""
        return self.left, self.top, self.left + self.width, self.top + self.height


class Photo(NamedTuple):
    offset: int  # In the tar.
    jpeg: bytes
    height: int
    width: int


def random_crop(dice: random.Random, height: int, width: int) -> Box:
    """ImageNet's: 8% to all of the area, and 3:4 to 4:3, in ten tries."""
    for _ in range(10):
        area = height * width * dice.uniform(0.08, 1)
        aspect = math.exp(dice.uniform(math.log(3 / 4), math.log(4 / 3)))
        high, wide = round(math.sqrt(area / aspect)), round(math.sqrt(area * aspect))
        if 0 < high <= height and 0 < wide <= width:
            return Box(dice.randint(0, height - high), dice.randint(0, width - wide), high, wide)
    high, wide = min(height, round(width * 4 / 3)), min(width, round(height * 4 / 3))
    return Box((height - high) // 2, (width - wide) // 2, high, wide)


def _originals() -> list[Path]:
    if not (wallpapers := sorted(_WALLPAPERS.glob("*.jpg"))):
        raise SystemExit(f"{_WALLPAPERS} is empty: run tools/install-system-packages media")
    return wallpapers + [Path(str(files("skimage") / "data" / name)) for name in _SKIMAGE]


def _size(dice: random.Random, is_large: bool) -> tuple[int, int]:
    if is_large:
        aspect = dice.choice([4 / 3, 3 / 2, 16 / 10])
        height = math.sqrt(dice.uniform(2e6, 3e6) / aspect)
        return round(height * aspect), round(height)
    return dice.choice([(500, 375), (500, 375), (500, 333), (375, 500)])


def _samples(count: int, is_large: bool) -> Iterator[tuple[bytes, str]]:
    dice = random.Random(0)
    originals = [(path.stem, Image.open(path).convert("RGB")) for path in _originals()]
    for _ in range(count):
        width, height = _size(dice, is_large)
        name, photo = dice.choice(
            [each for each in originals if each[1].width >= width and each[1].height >= height]
        )
        most = min(photo.width / width, photo.height / height)
        zoom = dice.uniform(max(1, most / 2), most)
        high, wide = int(height * zoom), int(width * zoom)
        box = Box(
            dice.randint(0, photo.height - high), dice.randint(0, photo.width - wide), high, wide
        )
        jpeg = io.BytesIO()
        part = photo.resize((width, height), Image.Resampling.LANCZOS, box.corners)
        part.save(jpeg, "JPEG", quality=_QUALITY)
        yield jpeg.getvalue(), f"A photograph called {name}, {width} by {height} pixels."


def shard(folder: Path, count: int, *, is_large: bool) -> Path:
    """A WebDataset tar of `jpg` and `txt`, made once. Small is about 500 by 375 pixels, as in
    ImageNet, and large is 2 to 3 megapixels."""
    path = folder / f"photos-{'large' if is_large else 'small'}-{count}" / "00000.tar"
    if path.exists():
        return path
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(".partial")
    with tarfile.open(partial, "w") as tar:
        for number, (jpeg, caption) in enumerate(_samples(count, is_large)):
            for field, data in ("jpg", jpeg), ("txt", caption.encode()):
                member = tarfile.TarInfo(f"{number:06}.{field}")
                member.size = len(data)
                tar.addfile(member, io.BytesIO(data))
    return partial.rename(path)


def indexed(tar: Path) -> Path:
    if not (index := tar.with_name("index")).exists():
        output_of(HEADRACE, "index", tar, "--output", index)
    return index


def read(path: Path) -> list[Photo]:
    data = path.read_bytes()
    with tarfile.open(path) as tar:
        places = [(each.offset_data, each.size) for each in tar if each.name.endswith(".jpg")]
    jpegs = {offset: data[offset : offset + size] for offset, size in places}
    return [Photo(at, jpeg, *Image.open(io.BytesIO(jpeg)).size[::-1]) for at, jpeg in jpegs.items()]
