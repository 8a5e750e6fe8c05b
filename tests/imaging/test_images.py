"""From image files to tensors."""

import json

import numpy as np
import pytest
from PIL import Image

import xdl
from tests.support.corpus import MODELS, photo_paths
from xdl.ir import Quantization, Value
from xdl_imaging import Preprocessing, read_image
from xdl_imaging.reader import ImageReader

PIXELS = np.random.default_rng(0).integers(0, 256, (6, 8, 3), np.uint8)
GREY = PIXELS[:, :, 0]


def wanted(shape, dtype="uint8", **fields):
    return Value("x", np.dtype(dtype), shape, **fields)


@pytest.fixture
def read(tmp_path):
    def save_and_read(image, value, name="image.png", saving=None, **steps):
        image = image if isinstance(image, Image.Image) else Image.fromarray(image)
        image.save(tmp_path / name, **saving or {})
        return read_image(tmp_path / name, value, Preprocessing(**steps))

    return save_and_read


@pytest.mark.parametrize(
    ("shape", "source", "expected"),
    [
        ((1, 3, 6, 8), PIXELS, PIXELS.transpose(2, 0, 1)[None]),
        ((1, 6, 8, 3), PIXELS, PIXELS[None]),
        (("N", "H", "W", 3), PIXELS, PIXELS[None]),
        ((2, 6, 8, 3), PIXELS, np.stack([PIXELS, PIXELS])),
        ((3, 6, 8), PIXELS, PIXELS.transpose(2, 0, 1)),
        ((6, 8, 3), PIXELS, PIXELS),
        ((1, 6, 8, 4), PIXELS, np.dstack([PIXELS, np.full_like(GREY, 255)])[None]),
        ((1, 6, 8, 3), GREY, np.dstack([GREY] * 3)[None]),
        ((1, 1, 6, 8), GREY, GREY[None, None]),
        ((1, 6, 8), GREY, GREY[None]),
        (("N", 6, 8), GREY, GREY[None]),
        ((6, 8), GREY, GREY),
    ],
)
def test_the_shape_gives_the_layout(read, shape, source, expected):
    np.testing.assert_array_equal(read(source, wanted(shape)), expected, strict=True)


def test_a_stated_layout_settles_an_ambiguous_shape(read):
    corner = PIXELS[:3, :3]
    last, first = (read(corner, wanted((1, 3, 3, 3), layout=at))[0] for at in ("NHWC", "NCHW"))
    np.testing.assert_array_equal(last, corner)
    np.testing.assert_array_equal(first, corner.transpose(2, 0, 1))


@pytest.mark.parametrize("shape", [None, (10,), (1, 640), (1, 8, 6, 6), (1, 3, 0, 0), (1,) * 5])
def test_other_shapes_are_not_images(read, shape):
    with pytest.raises(xdl.InputError, match="not that of an image"):
        read(PIXELS, wanted(shape))


@pytest.mark.parametrize("name", ["a.BMP", "a.tiff", "a.ppm", "a.webp"])
def test_lossless_formats(read, tmp_path, name):
    result = read(PIXELS, wanted((6, 8, 3)), name, {"lossless": True})
    np.testing.assert_array_equal(result, PIXELS)
    assert ImageReader().recognises(tmp_path / name, (tmp_path / name).read_bytes())


def test_colour_becomes_luminance(read):
    assert read(np.uint8([[[255, 0, 0], [0, 255, 0]]]), wanted((1, 1, 1, 2))).tolist() == [
        [[[76, 150]]]
    ]


def test_alpha_is_dropped_before_resizing(read):
    image = Image.new("RGBA", (4, 4), (10, 20, 30, 0))
    assert read(image, wanted((1, 1, 1, 3))).ravel().tolist() == [10, 20, 30]


@pytest.mark.parametrize("name", ["a.png", "a.gif"])
def test_a_palette_gives_colours(read, name):
    image = Image.fromarray(np.uint8([[0, 1]]))
    image.putpalette([9, 8, 7, 200, 100, 50])
    result = read(image, wanted((1, 1, 2, 3)), name, {"transparency": 0})
    assert result.ravel().tolist() == [9, 8, 7, 200, 100, 50]


@pytest.mark.parametrize("name", ["a.png", "a.tiff", "a.pgm"])
def test_sixteen_bits_are_scaled_and_not_clipped(read, name):
    result = read(GREY.astype(np.uint16) * 257, wanted((6, 8)), name)
    np.testing.assert_array_equal(result, GREY)


def test_float_samples_are_refused(read):
    with pytest.raises(xdl.InputError, match="neither 8 nor 16 bits"):
        read(GREY.astype(np.float32), wanted((6, 8)), "a.tiff")


def test_exif_turns_the_image_upright(read):
    exif = Image.Exif()
    exif[0x0112] = 6
    result = read(np.rot90(PIXELS), wanted(("H", "W", 3)), saving={"exif": exif})
    np.testing.assert_array_equal(result, PIXELS)


def test_the_crop_is_centred_and_rounds_down(read):
    for steps in ({"crop": (5, 5)}, {"resize": 6}, {"resize": (6, 8)}):
        np.testing.assert_array_equal(
            read(PIXELS, wanted((1, 5, 5, 3)), **steps)[0], PIXELS[:5, 1:6]
        )


def test_padding_keeps_the_aspect_ratio(read):
    result = read(GREY, wanted((10, 8)), resize_with_pad=True)
    np.testing.assert_array_equal(result, np.pad(GREY, [(2, 2), (0, 0)]))


@pytest.mark.parametrize(
    ("dtype", "quantization", "steps", "expected"),
    [
        ("float32", None, {}, [0, 100, 255]),
        ("float16", None, {"mean": (100,), "scale": (0.5,)}, [-50, 0, 77.5]),
        ("uint8", Quantization(1 / 128, 128), {}, [0, 100, 255]),
        ("uint8", Quantization(0.02, 100), {"mean": (100,), "scale": (0.01,)}, [50, 100, 178]),
        ("int8", Quantization(1, -128), {}, [-128, -28, 127]),
        ("int8", Quantization(1 / 255, -128), {"scale": (1 / 255,)}, [-128, -28, 127]),
        ("int8", None, {"mean": (128,)}, [-128, -28, 127]),
    ],
)
def test_the_inputs_type(read, dtype, quantization, steps, expected):
    value = wanted((1, 1, 1, 3), dtype, quantization=quantization, layout="NCHW")
    result = read(np.uint8([[0, 100, 255]]), value, **steps)
    assert (result.dtype, result.ravel().tolist()) == (dtype, expected)


def test_pixels_that_do_not_fit_the_type_are_pointed_out(read):
    with pytest.raises(xdl.InputError, match="holds -128 to 127, but the pixels become 0 to 255"):
        read(GREY, wanted((6, 8), "int8"))
    with pytest.warns(xdl.XdlWarning, match="holds 0 to 1, but the pixels become 0 to 255"):
        read(GREY, wanted((6, 8), "int8", quantization=Quantization(1 / 255, -128)))


def test_the_description_survives_json():
    steps = Preprocessing(resize=(4, 6), crop=(2, 3), reverse_channels=True, mean=(1, 2.5, 3))
    stored = json.loads(json.dumps(steps.to_dict()))
    assert stored == {
        "version": 1,
        "resize": [4, 6],
        "resize_with_pad": False,
        "crop": [2, 3],
        "reverse_channels": True,
        "mean": [1, 2.5, 3],
        "scale": None,
    }
    assert Preprocessing.from_dict(stored) == steps


@pytest.mark.parametrize(
    "change",
    [
        {"version": 2},
        {"sharpen": 1},
        {"crop": [0, 2]},
        {"resize": "256"},
        {"mean": []},
        {"reverse_channels": "no"},
        {"resize": 256, "resize_with_pad": True},
    ],
)
def test_a_description_that_is_not_understood_is_refused(change):
    with pytest.raises(xdl.UsageError):
        Preprocessing.from_dict({"version": 1, **change})


@pytest.mark.parametrize(
    ("name", "steps"),
    [
        ("mobilenet_v1_025_224_uint8.tflite", {"resize": 256}),
        (
            "mobilenet_v1_025_224_f32.tflite",
            {"resize": 256, "mean": (127.5,), "scale": (1 / 127.5,)},
        ),
        ("tiny_vww_int8.tflite", {"scale": (1 / 255,)}),
        (
            "blazeface_short_f16.tflite",
            {"resize_with_pad": True, "mean": (127.5,), "scale": (1 / 127.5,)},
        ),
        ("ultraface_rfb_320.onnx", {"mean": (127,), "scale": (1 / 128,)}),
        ("fastestdet.onnx", {"reverse_channels": True, "scale": (1 / 255,)}),
    ],
)
def test_published_models_get_what_their_manifest_says(name, steps):
    model = MODELS[name]
    (value,) = xdl.plan(model.path).graph.inputs
    for path in photo_paths():
        with Image.open(path) as image:
            (expected,) = model.feed(image).values()
        actual = read_image(path, value, Preprocessing(**steps))
        np.testing.assert_array_equal(actual, expected, strict=True)
