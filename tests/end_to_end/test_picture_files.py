"""`kiln detect` sees the pixels that Pillow sees, in every kind of JPEG and PNG file."""

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps

NOISE = Image.fromarray(np.random.default_rng(0).integers(0, 256, (21, 34, 4), np.uint8))
KINDS = {
    "png-1-bit": ("PNG", "1", {}),
    "png-grey": ("PNG", "L", {}),
    "png-grey-alpha": ("PNG", "LA", {}),
    "png-palette": ("PNG", "P", {}),
    "png-4-bit-palette-alpha": ("PNG", "P", {"bits": 4, "transparency": 3}),
    "png-colour-key": ("PNG", "RGB", {"transparency": (1, 2, 3)}),
    "png-alpha": ("PNG", "RGBA", {}),
    "jpeg": ("JPEG", "RGB", {}),
    "jpeg-grey": ("JPEG", "L", {}),
    "jpeg-progressive": ("JPEG", "RGB", {"progressive": True}),
    "jpeg-cmyk": ("JPEG", "CMYK", {}),
}
# Builds of libjpeg may round differently.
TOLERANCE = {"PNG": 0, "JPEG": 2}


@pytest.fixture
def picture(tmp_path):
    """Without an extension, so that its annotated copy is a PNG file and loses nothing."""
    return tmp_path / "picture"


@pytest.fixture
def assert_reads_as(kiln, demo_engine, picture, tmp_path):
    def check(expected, tolerance=0):
        kiln.call("detect", demo_engine, "--data", picture, "--threshold", 1, "--save", "out")
        with Image.open(tmp_path / "out" / "picture.png") as saved:
            actual = np.asarray(saved, int)
        np.testing.assert_allclose(actual, np.asarray(expected, int), atol=tolerance, rtol=0)

    return check


@pytest.mark.parametrize(("file_format", "mode", "options"), KINDS.values(), ids=KINDS)
def test_colour_models(assert_reads_as, picture, file_format, mode, options):
    if mode == "P":
        source = NOISE.convert("RGB").quantize(16)
    elif mode == "CMYK":
        source = Image.frombytes(mode, NOISE.size, NOISE.tobytes())
    else:
        source = NOISE.convert(mode)
    source.save(picture, file_format, **options)
    with Image.open(picture) as written:
        assert_reads_as(written.convert("RGB"), TOLERANCE[file_format])


def test_16_bit_png(assert_reads_as, picture):
    levels = np.arange(256, dtype=np.uint16).reshape(16, 16)
    Image.fromarray(levels * 257).save(picture, "PNG")
    assert_reads_as(np.dstack([levels] * 3))


@pytest.mark.parametrize("file_format", ["JPEG", "PNG"])
@pytest.mark.parametrize("orientation", range(2, 9))
def test_exif_orientation(assert_reads_as, picture, file_format, orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Make] = "a tag that comes first"
    exif[ExifTags.Base.Orientation] = orientation
    NOISE.convert("RGB").save(picture, file_format, exif=exif)
    with Image.open(picture) as written:
        assert_reads_as(ImageOps.exif_transpose(written), TOLERANCE[file_format])
