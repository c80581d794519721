"""JPEG, PNG and WebP, against Pillow."""

import hashlib
import json
import random
import struct
import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from image_support import (
    by_pillow,
    chunk,
    decode,
    encode,
    job_for,
    photo,
    png_start,
    probe,
    psnr,
    random_box,
    write_png,
)
from PIL import Image
from support import ROOT, python

import headrace
from headrace import _core

GOLDEN = ROOT / "tests/golden/v1/images"
START_OF_FRAME, START_OF_SCAN, END = b"\xff\xc0", b"\xff\xda", b"\xff\xd9"


@pytest.fixture(autouse=True)
def nothing_is_printed(capfd):
    yield
    assert capfd.readouterr().err == ""


def cat(width=157, height=103):
    return photo("chelsea.png").resize((width, height))


def see_through():
    image = cat().convert("RGBA")
    image.putalpha(Image.radial_gradient("L").resize(image.size))
    return image


def inks():
    return Image.merge("CMYK", [*cat().split(), Image.radial_gradient("L").resize(cat().size)])


def with_header_byte(jpeg, marker, offset, value):
    at = jpeg.index(marker) + offset
    return jpeg[:at] + value + jpeg[at + len(value) :]


def sampled(factors, subsampling):
    """The same blocks, laid out as no encoder at hand would."""
    jpeg = encode(cat(128, 128), "JPEG", subsampling=subsampling)
    return with_header_byte(jpeg, START_OF_FRAME, 11, bytes([factors]))


def without_tables():
    """As in Motion JPEG, which implies the standard's."""
    jpeg = encode(cat(), "JPEG")
    return jpeg[: jpeg.index(b"\xff\xc4")] + jpeg[jpeg.index(START_OF_SCAN) :]


def grainy():
    noise = np.random.default_rng(0).integers(-20, 20, (103, 157, 3))
    return Image.fromarray(np.clip(noise + np.asarray(cat()), 0, 255).astype(np.uint8))


def animation(format, **options):
    return encode(cat(), format, save_all=True, append_images=[cat().rotate(90)], **options)


def small_first_frame(image):
    frames = [Image.new("RGBA", (200, 150)), Image.new("RGBA", (200, 150), "red")]
    frames[0].paste(image, (20, 30))
    return encode(frames[0], "WEBP", save_all=True, append_images=frames[1:])


def deep(image):
    return np.asarray(image).astype(np.uint16) * 256 + 200


KINDS = {
    "jpeg 4:2:0": lambda: encode(cat(), "JPEG"),
    "jpeg 4:2:2": lambda: encode(cat(), "JPEG", subsampling=1),
    "jpeg 4:4:4": lambda: encode(cat(), "JPEG", subsampling=0),
    "jpeg 4:4:0": lambda: sampled(0x12, subsampling=1),
    "jpeg 4:1:1": lambda: sampled(0x41, subsampling=2),
    "jpeg grey": lambda: encode(cat().convert("L"), "JPEG"),
    "jpeg grey 2x2": lambda: encode(cat().convert("L"), "JPEG", subsampling=2),
    "jpeg rgb": lambda: encode(cat(), "JPEG", keep_rgb=True),
    "jpeg cmyk": lambda: encode(inks(), "JPEG"),
    "jpeg ycck": lambda: with_header_byte(encode(inks(), "JPEG"), b"Adobe", 11, b"\2"),
    "jpeg progressive": lambda: encode(cat(), "JPEG", progressive=True),
    "jpeg restarts": lambda: encode(cat(), "JPEG", restart_marker_blocks=3),
    "jpeg own tables": lambda: encode(cat(), "JPEG", optimize=True, quality=95),
    "jpeg no tables": without_tables,
    "jpeg full blocks": lambda: encode(grainy(), "JPEG", quality=100, subsampling=0),
    "jpeg long restarts": lambda: encode(grainy(), "JPEG", quality=100, restart_marker_rows=5),
    "jpeg sparse blocks": lambda: encode(grainy(), "JPEG", qtables=[[1] + [255] * 62 + [1]] * 2),
    "jpeg of two pictures": lambda: animation("MPO"),
    "jpeg of a pixel": lambda: encode(cat(1, 1), "JPEG"),
    "png": lambda: encode(cat(), "PNG"),
    "png grey": lambda: encode(cat().convert("L"), "PNG"),
    "png 1-bit": lambda: encode(cat().convert("1"), "PNG"),
    "png palette": lambda: encode(cat().quantize(13), "PNG"),
    "png palette alpha": lambda: encode(see_through().quantize(99), "PNG"),
    "png clear colour": lambda: encode(cat(), "PNG", transparency=cat().getpixel((9, 9))),
    "png alpha": lambda: encode(see_through(), "PNG"),
    "png grey alpha": lambda: encode(see_through().convert("LA"), "PNG"),
    "png 16-bit": lambda: write_png(deep(cat())),
    "png 16-bit alpha": lambda: write_png(deep(see_through())),
    "png interlaced": lambda: write_png(np.asarray(see_through()), interlaced=True),
    "png interlaced tiny": lambda: write_png(np.asarray(cat(3, 2)), interlaced=True),
    "png animated": lambda: animation("PNG"),
    "webp": lambda: encode(cat(), "WEBP"),
    "webp lossless": lambda: encode(cat(), "WEBP", lossless=True),
    "webp alpha": lambda: encode(see_through(), "WEBP"),
    "webp lossless alpha": lambda: encode(see_through(), "WEBP", lossless=True),
    "webp animated": lambda: animation("WEBP"),
    "webp small first frame": lambda: small_first_frame(cat()),
    "webp small first frame alpha": lambda: small_first_frame(see_through()),
}
FORMATS = ["jpeg 4:2:0", "jpeg progressive", "png", "png interlaced", "webp", "webp lossless"]


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_and_every_crop_of_it_has_pillows_pixels(kind):
    data = KINDS[kind]()
    whole = by_pillow(data)
    facts = probe(data)
    assert (facts["kind"], facts["format"]) == ("image", kind.split()[0])
    assert np.array_equal(decode(data), whole)
    dice = random.Random(kind)
    for _ in range(150):
        top, left, height, width = region = random_box(dice, *whole.shape[:2])
        expected = whole[top : top + height, left : left + width]
        assert np.array_equal(decode(data, region=region), expected), region


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_shrinks_as_in_pillow_and_a_window_is_part_of_the_whole(kind):
    data = KINDS[kind]()
    dice = random.Random(kind)
    for scaled in [50, 70], [24, 30], [11, 13], [5, 7]:
        whole = decode(data, scaled=scaled)
        assert psnr(whole, by_pillow(data, scaled=scaled)) > 45, scaled
        for _ in range(10):
            top, left, height, width = window = random_box(dice, *scaled)
            expected = whole[top : top + height, left : left + width]
            assert np.array_equal(decode(data, scaled=scaled, window=window), expected), window


def test_16_bit_grey_keeps_its_high_byte():
    """Pillow clips it to white."""
    grey = cat().convert("L")
    assert np.array_equal(decode(write_png(deep(grey)[..., None])), grey.convert("RGB"))


def random_view(dice, height, width):
    scaled = [dice.randint(1, 250), dice.randint(1, 250)]
    return {
        "region": random_box(dice, height, width),
        "scaled": scaled,
        "window": random_box(dice, *scaled),
        "filter": dice.choice(["bilinear", "bicubic"]),
        "flipped": dice.random() < 0.5,
    }


def test_any_view_differs_from_pillows_only_by_rounding():
    data = encode(cat(), "PNG")
    for seed in range(300):
        view = random_view(random.Random(seed), 103, 157)
        assert np.abs(decode(data, **view).astype(int) - by_pillow(data, **view)).max() <= 2, seed


@pytest.mark.parametrize(
    "name", ["astronaut.png", "coffee.png", "motorcycle_left.png", "grass.png", "rocket.jpg"]
)
@pytest.mark.parametrize("filter", ["bilinear", "bicubic"])
def test_photographs_scaled_in_the_decoder_stay_above_45_db(name, filter):
    image = photo(name)
    dice = random.Random(name)
    for subsampling in 0, 2:
        data = encode(image, "JPEG", quality=90, subsampling=subsampling)
        for shrink in 1.2, 2, 2.5, 3, 3.5, 4, 5, 6, 7, 8, 10, 12, 14, 16:
            side = int(400 / shrink)
            corner = dice.randint(0, image.height - 400), dice.randint(0, image.width - 400)
            view = {"region": [*corner, 400, 400], "scaled": [side, side], "filter": filter}
            assert psnr(decode(data, **view), by_pillow(data, **view)) > 45, view


def exif_of(orientation, endian="<"):
    exif = Image.Exif()
    exif.endian = endian
    exif[0x10F], exif[0x112] = "A maker", orientation
    return exif.tobytes()


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP"])
@pytest.mark.parametrize("orientation", range(10))
def test_exif_orientations_come_out_upright(format, orientation):
    data = encode(cat(), format, exif=exif_of(orientation, "<>"[orientation % 2]))
    whole = decode(data)
    assert whole.shape[:2] == ((157, 103) if 5 <= orientation <= 8 else (103, 157))
    assert np.array_equal(whole, by_pillow(data))
    for seed in range(10):
        view = random_view(random.Random(seed), *whole.shape[:2])
        assert psnr(decode(data, **view), by_pillow(data, **view)) > 45, seed
    view = {"region": [3, 5, 97, 90], "scaled": [20, 19]}
    assert psnr(decode(data, **view), by_pillow(data, **view)) > 45


def test_exif_after_a_pngs_pixels_counts_and_damaged_exif_does_not():
    pixels = np.asarray(cat())
    exif = exif_of(8)[6:]
    assert np.array_equal(decode(write_png(pixels, after=chunk(b"eXIf", exif))), np.rot90(pixels))
    for damaged in b"", exif[:9], exif[:28], exif[:4] + b"\xff" * 40, b"XX" + exif[2:]:
        assert np.array_equal(decode(write_png(pixels, after=chunk(b"eXIf", damaged))), pixels)


def test_files_larger_than_one_piece_of_input():
    noise = Image.fromarray(np.random.default_rng(0).integers(0, 256, (800, 800, 3), np.uint8))
    jpeg = encode(noise, "JPEG", quality=100, subsampling=0)
    comments = (b"\xff\xfe\xff\xff" + bytes(65533)) * 20
    for data in [
        jpeg[:2] + comments + jpeg[2:],
        encode(noise.resize((1300, 1300), 0), "JPEG", quality=90, progressive=True),
        encode(noise, "WEBP", quality=100, method=0),
    ]:
        assert np.array_equal(decode(data), by_pillow(data))


def test_harmless_oddities_are_accepted():
    jpeg, png, webp = (KINDS[kind]() for kind in ("jpeg 4:2:0", "png", "webp"))
    restarts = KINDS["jpeg restarts"]()
    for plain, odd in [
        (restarts, restarts.replace(b"\xff\xd3", b"junk" * 9000 + b"\xff\xff\xff\xd3")),
        (jpeg, jpeg.replace(START_OF_SCAN, b"junk" + START_OF_SCAN)),
        (jpeg, jpeg[:-2] + b"junk" * 9 + END),
        (jpeg, jpeg + b"a video that a phone appended"),
        (jpeg, with_header_byte(jpeg, b"JFIF", 5, b"\7")),
        (png, png[:-12]),
        (png, png + b"junk"),
        (png, png[:33] + chunk(b"tEXt", bytes(9_000_000)) + png[33:]),
        (png, png[:33] + chunk(b"iCCP", b"a\0\0junk") + chunk(b"gAMA", b"\0\0\1\0") + png[33:]),
        (webp, webp + b"junk"),
    ]:
        assert np.array_equal(decode(odd), decode(plain))


@pytest.mark.parametrize("kind", FORMATS)
def test_a_truncated_file_is_refused_even_if_the_crop_is_above_the_cut(kind):
    data = KINDS[kind]()
    probed = _core.probe_media(data)
    job = json.dumps(job_for(data, region=[0, 0, 4, 4]))
    for length in [*range(12, 700, 7), *range(700, len(data) - 12, 97), len(data) - 13]:
        with pytest.raises(headrace.InputError, match="is truncated"):
            _core.decode_media(data[:length], probed, job)


def test_damage_is_named():
    jpeg, png, webp = (KINDS[kind]() for kind in ("jpeg 4:2:0", "png", "webp lossless"))
    restarts = KINDS["jpeg restarts"]()
    for data, message in [
        (jpeg[:1500] + END, "the JPEG's pixel data ends too soon"),
        (jpeg[:1500] + b"\xff\0" * 9 + jpeg[1500:], "holds a code that its tables lack"),
        (KINDS["jpeg progressive"]()[:-99] + END, "cannot be decoded: .* premature end of data"),
        (restarts.replace(b"\xff\xd3", b"\xff\xd6"), "lacks restart marker 3"),
        (with_header_byte(jpeg, START_OF_FRAME, 5, b"\0\0"), "Empty JPEG image"),
        (png[:-40] + b"?" + png[-39:], r"the PNG's IDAT chunk at byte \d+ fails its checksum"),
        (png_start(2, 2) + chunk(b"IDAT", zlib.compress(bytes(7))) + chunk(b"IEND"), "Not enough"),
        (png_start(2, 2, depth=3) + png[33:], "the PNG cannot be decoded: Invalid IHDR"),
        (webp[:30] + bytes(len(webp) - 30), "the WebP is damaged in its pixels"),
        (webp[:20] + bytes(len(webp) - 20), "the WebP is damaged in its header"),
    ]:
        with pytest.raises(headrace.InputError, match=message):
            decode(data)
    with pytest.raises(headrace.InputError, match="157 pixels wide and 103 high, and not 9 and 8"):
        decode(jpeg, source=[8, 9])
    with pytest.raises(headrace.InputError, match="it is not a JPEG, PNG or WebP image"):
        _core.decode_media(b"GIF89a", _core.probe_media(png), json.dumps(job_for(png)))


@pytest.mark.parametrize("kind", FORMATS)
def test_damage_has_the_same_outcome_on_any_thread_after_any_other_image(kind):
    data = KINDS[kind]()
    probed = _core.probe_media(data)

    def outcome(seed):
        dice = random.Random(seed)
        damaged = bytearray(data)
        for _ in range(3):
            damaged[dice.randrange(dice.choice([700, len(data)]))] = dice.randrange(256)
        job = job_for(data, region=random_box(dice, 103, 157), scaled=[dice.randint(1, 40)] * 2)
        try:
            return _core.decode_media(bytes(damaged), probed, json.dumps(job)).tobytes()
        except headrace.InputError as error:
            return str(error)

    with ThreadPoolExecutor(3) as threads:
        backwards = list(threads.map(outcome, reversed(range(200))))
    assert [outcome(seed) for seed in range(200)] == backwards[::-1]


def claiming(jpeg, height, width, marker=START_OF_FRAME):
    return with_header_byte(jpeg, marker, 5, struct.pack(">HH", height, width))


def test_limits():
    pixels = chunk(b"IDAT", zlib.compress(b"")) + chunk(b"IEND")
    webp = KINDS["webp"]()
    for data in [
        claiming(KINDS["jpeg 4:2:0"](), 12_000, 12_000),
        png_start(1, 65_501) + pixels,
        png_start(2**31 - 1, 2**20) + pixels,
        webp[:26] + struct.pack("<HH", 16_000, 16_000) + webp[30:],
    ]:
        with pytest.raises(headrace.InputError, match="limits are 65500 a side and 134217728 in"):
            probe(data)

    jpeg = KINDS["jpeg progressive"]()
    second = jpeg.index(b"\xff\xc4", jpeg.index(START_OF_SCAN))
    first_scan = jpeg[jpeg.index(START_OF_SCAN) : second]
    assert np.array_equal(decode(jpeg[:second] + first_scan * 90 + jpeg[second:]), decode(jpeg))
    with pytest.raises(headrace.InputError, match="more than 100 scans"):
        decode(jpeg[:second] + first_scan * 91 + jpeg[second:])


def test_large_images_stream_and_a_lack_of_memory_is_not_the_images_fault(tmp_path):
    large = Image.new("L", (6000, 6000), 77)
    webp = KINDS["webp lossless"]()
    images = {
        "baseline": encode(large, "JPEG"),
        "plain": encode(large, "PNG", compress_level=1),
        "progressive": claiming(KINDS["jpeg progressive"](), 9000, 9000, b"\xff\xc2"),
        "interlaced": png_start(9000, 9000, interlaced=True) + chunk(b"IDAT") + chunk(b"IEND"),
        "webp": webp[:21] + struct.pack("<I", 8999 << 14 | 8999) + webp[25:],
    }
    for name, data in images.items():
        (tmp_path / name).write_bytes(data)
        (tmp_path / f"{name}.json").write_text(json.dumps(job_for(data, scaled=[224, 224])))
    script = """
import resource, sys
from pathlib import Path
from headrace import _core
used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 2**24, -1))
for path in map(Path, sys.argv[1:]):
    data, job = path.read_bytes(), path.with_suffix(".json").read_text()
    try:
        print(*set(_core.decode_media(data, _core.probe_media(data), job).tolist()))
    except MemoryError:
        print("memory")
"""
    done = python(script, *(tmp_path / name for name in images))
    assert done.stdout.split() == ["77", "77", "memory", "memory", "memory"]


def test_results_of_transform_version_1():
    for case in json.loads((GOLDEN / "results.json").read_text()):
        data = (GOLDEN / case["file"]).read_bytes()
        result = decode(data, **case["view"])
        assert psnr(result, by_pillow(data, **case["view"])) > 45, case
        assert hashlib.sha256(result.tobytes()).hexdigest()[:32] == case["sha256"], case
