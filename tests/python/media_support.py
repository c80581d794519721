"""Small media datasets."""

import io
import tarfile

import numpy as np
from PIL import Image
from support import command, command_json

import headrace


def picture(seed=0, height=40, width=56, format="JPEG"):
    """The bytes of an image of noise, which no codec makes much smaller."""
    pixels = np.random.default_rng(seed).integers(0, 256, (height, width, 3), dtype=np.uint8)
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, format)
    return file.getvalue()


def pairs(count, first=0):
    """Samples of an image, whose size varies, and a caption."""
    return [
        {
            "__key__": f"{i:05}",
            "jpg": picture(i, 32 + 8 * (i % 3), 32 + 8 * (i % 5)),
            "txt": f"caption {i}{'!' * (i % 7)}".encode(),
        }
        for i in range(first, first + count)
    ]


def members_of(samples):
    """The (name, bytes) of each file, by WebDataset's rule."""
    return [
        (f"{sample['__key__']}.{name}", data)
        for sample in samples
        for name, data in sample.items()
        if name != "__key__"
    ]


def tar_bytes(members, format=tarfile.PAX_FORMAT):
    """Each member is a (name, bytes), or a TarInfo."""
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w", format=format) as tar:
        for member in members:
            if isinstance(member, tarfile.TarInfo):
                tar.addfile(member)
                continue
            info = tarfile.TarInfo(member[0])
            info.size = len(member[1])
            tar.addfile(info, io.BytesIO(member[1]))
    return file.getvalue()


def write_tars(folder, samples, each=1000):
    folder.mkdir(parents=True, exist_ok=True)
    for number, first in enumerate(range(0, len(samples), each)):
        members = members_of(samples[first : first + each])
        (folder / f"{number:03}.tar").write_bytes(tar_bytes(members))
    return folder


def index(source, output, *flags):
    """The dataset, and the command's warnings as one text."""
    result = command_json("index", source, "--output", output, *flags)
    return headrace.MediaDataset(output), "\n".join(result["warnings"])


def refusal(source, output, *flags):
    """What `index` says as it fails."""
    return command("index", source, "--output", output, *flags, status=1).stderr


def make_media(folder, samples, *flags, each=1000):
    """Tars in `folder`, indexed there with the `bytes` tokenizer."""
    return index(write_tars(folder, samples, each), folder, "--tokenizer", "bytes", *flags)[0]


def text_of(dataset, sample, name):
    return bytes(dataset.tokens(sample, name).tolist()).decode()
