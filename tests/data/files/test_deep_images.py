"""Files that hold more than one 8-bit picture. They are written here byte by byte."""

import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from fedlabelnoise import InputError
from fedlabelnoise.data.files.images import open_image

SHADES = np.random.default_rng(0).permutation(np.linspace(0, 255, 36).astype(int)).reshape(3, 4, 3)
DEEP = 1_000 + 3 * SHADES  # a dim picture, whose high bytes take four values


def png(pixels):
    def chunk(kind, body):
        return (
            struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))
        )

    height, width, channels = pixels.shape
    header = struct.pack(">IIBBBBB", width, height, 16, {2: 4, 3: 2, 4: 6}[channels], 0, 0, 0)
    rows = zlib.compress(b"".join(b"\0" + row.astype(">u2").tobytes() for row in pixels))
    return (
        b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", rows) + chunk(b"IEND", b"")
    )


def tiff(pixels, order, deflate=False):
    body = pixels.astype(f"{order}u2").tobytes()
    body = zlib.compress(body) if deflate else body
    height, width, _ = pixels.shape
    tags = {256: width, 257: height, 258: 16, 259: 8 if deflate else 1, 262: 2, 273: 122, 277: 3}
    tags |= {278: height, 279: len(body)}
    entries = b"".join(struct.pack(f"{order}HHIHH", k, 3, 1, v, 0) for k, v in tags.items())
    start = {"<": b"II", ">": b"MM"}[order] + struct.pack(f"{order}HIH", 42, 8, len(tags))
    return start + entries + bytes(4) + body


def opened(tmp_path, content):
    (path := tmp_path / "image").write_bytes(content)
    return np.asarray(open_image(path))


@pytest.mark.parametrize(
    "content",
    [
        png(DEEP),
        tiff(DEEP, "<"),
        tiff(DEEP, ">"),
        tiff(DEEP, "<", deflate=True),
        tiff(DEEP, ">", deflate=True),
        b"P6 4 3 65535\n" + DEEP.astype(">u2").tobytes(),
    ],
    ids=["png", "little", "big", "little deflated", "big deflated", "ppm"],
)
def test_sixteen_bit_colour_spans_its_range(tmp_path, content):
    assert np.array_equal(opened(tmp_path, content), SHADES)


@pytest.mark.parametrize("grey", [False, True])
def test_sixteen_bit_transparency_is_white(tmp_path, grey):
    shades = SHADES.reshape(3, 12, 1) if grey else SHADES
    alpha = np.full((*shades.shape[:2], 1), 65_535)
    alpha[0, 0] = 0
    expected = np.where(alpha, shades, 255) + np.zeros(3, int)
    assert np.array_equal(opened(tmp_path, png(np.dstack([1_000 + 3 * shades, alpha]))), expected)


def test_a_tiff_with_several_pages_is_refused(tmp_path):
    pages = [Image.new("L", (4, 4), shade) for shade in (10, 20, 30)]
    pages[0].save(tmp_path / "stack.tif", save_all=True, append_images=pages[1:])
    with pytest.raises(InputError, match="3 pages"):
        open_image(tmp_path / "stack.tif")


def test_a_thumbnail_is_no_page(tmp_path):
    thumbnail = Image.new("L", (2, 2), 99)
    thumbnail.encoderinfo = {"tiffinfo": {254: 1}}
    Image.new("L", (4, 4), 10).save(tmp_path / "a.tif", save_all=True, append_images=[thumbnail])
    assert np.array_equal(open_image(tmp_path / "a.tif"), np.full((4, 4, 3), 10))
