"""Letterboxes, filters and recipes, and the way from the tensor back to the picture."""

import zlib

import numpy as np
import pytest
from PIL import Image

import xdl
from tests.support.corpus import MODELS
from tests.support.resources import corpus_file
from xdl.ir import Quantization, Value
from xdl_imaging import Pipeline, Preprocessing
from xdl_imaging.recipes import RECIPES


def noise(*shape):
    return (np.arange(np.prod(shape)) ** 2 * 2654435761 >> 13).astype(np.uint8).reshape(shape)


def convert(pixels, shape, steps, dtype="uint8"):
    return Pipeline(steps, Value("x", np.dtype(dtype), shape)).convert(pixels)


# The CRC-32 of what cv2.resize returns in OpenCV 4.14, with INTER_LINEAR and INTER_AREA.
@pytest.mark.parametrize(
    ("shape", "size", "linear", "area"),
    [
        ((37, 53, 3), (20, 31), 0x50A4913B, 0xAE270E60),
        ((37, 53, 3), (64, 90), 0x1274E609, 0xB57457D7),
        ((37, 53, 1), (50, 17), 0x58AA60EA, 0x4DAA410C),
        ((36, 54, 3), (18, 27), 0x123801B4, 0x123801B4),
        ((36, 54, 4), (12, 9), 0x43CBB74D, 0x2295D8B6),
        ((1, 5, 3), (4, 3), 0xC430F6C7, 0xA2F2F294),
        ((200, 301, 3), (23, 37), 0x3E977F01, 0x8896E492),
    ],
)
def test_opencvs_filters_give_its_bytes(shape, size, linear, area):
    for name, expected in (("cv2-linear", linear), ("cv2-area", area)):
        steps = Preprocessing(interpolation=name)
        tensor, _ = convert(noise(*shape), (1, *size, shape[2]), steps)
        assert zlib.crc32(tensor.tobytes()) == expected


@pytest.mark.parametrize("name", ["bilinear", "bicubic", "lanczos", "nearest"])
def test_pillows_filters(name):
    pixels = noise(20, 30, 3)
    expected = Image.fromarray(pixels).resize((9, 7), Image.Resampling[name.upper()])
    tensor, _ = convert(pixels, (7, 9, 3), Preprocessing(interpolation=name))
    np.testing.assert_array_equal(tensor, expected)


@pytest.mark.parametrize(("corner", "top"), [(False, 2), (True, 0)])
def test_a_letterbox_has_its_place_and_its_colour(corner, top):
    steps = Preprocessing(
        resize_with_pad=True, pad_corner=corner, pad_color=(1, 2, 3), reverse_channels=True
    )
    expected = np.full((10, 10, 3), (3, 2, 1), np.uint8)
    expected[top : top + 5] = noise(5, 10, 3)[:, :, ::-1]
    np.testing.assert_array_equal(convert(noise(5, 10, 3), (10, 10, 3), steps)[0], expected)


@pytest.mark.parametrize(
    ("steps", "box", "expected"),
    [
        ({}, [10, 10, 30, 50], [40, 20, 120, 100]),
        ({"resize_with_pad": True}, [10, 13, 30, 50], [40, 4, 120, 100]),
        ({"resize_with_pad": True, "pad_corner": True}, [10, 13, 30, 20], [40, 52, 120, 80]),
        ({"resize": 50}, [0, 0, 50, 50], [50, 0, 150, 100]),
    ],
)
def test_boxes_go_back_to_the_picture(steps, box, expected):
    _, placement = convert(noise(100, 200, 3), (50, 50, 3), Preprocessing(**steps))
    assert placement.boxes_to_picture(np.array([box])).tolist() == [expected]
    assert placement.boxes_to_picture(np.empty((0, 4))).shape == (0, 4)


@pytest.mark.parametrize("steps", [{}, {"resize_with_pad": True}, {"resize": 16}])
def test_masks_go_back_to_the_picture(steps):
    classes = noise(2, 4).repeat(16, 0).repeat(16, 1)
    tensor, placement = convert(classes, (16, 16), Preprocessing(interpolation="nearest", **steps))
    expected = classes.copy()
    if "resize" in steps:
        expected[:, :16] = expected[:, 48:] = 255
    for mask in (tensor, tensor[::2, ::2]):
        np.testing.assert_array_equal(placement.mask_to_picture(mask, fill=255), expected)


@pytest.mark.parametrize(
    ("name", "side", "resized", "origin"),
    [
        ("torchvision", 224, (256, 341), (-16, -58)),
        ("torchvision", 299, (342, 456), (-22, -78)),
        ("torchvision", "open", (256, 341), (-16, -58)),
        ("torchvision-v2", 224, (232, 309), (-4, -42)),
        ("keras", 96, (110, 147), (-7, -25)),
        ("Ultralytics", "open", (480, 640), (80, 0)),
        ("yolox", 416, (312, 416), (0, 0)),
        ("mlperf_deeplab", 512, (512, 512), (0, 0)),
    ],
)
def test_a_recipe_follows_the_models_size(name, side, resized, origin):
    steps = Preprocessing.named(name)
    _, placement = convert(noise(375, 500, 3), (1, 3, side, side), steps, "float32")
    assert (placement.resized_size, placement.origin) == (resized, origin)


def test_torchvisions_recipe_is_its_transform():
    pixels = noise(300, 411, 3)
    # Resize(256) truncates 350.72, and CenterCrop(224) starts at 63.
    image = Image.fromarray(pixels).resize((350, 256), Image.Resampling.BILINEAR)
    cropped = np.asarray(image)[16:240, 63:287] / 255
    expected = (cropped - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    tensor, _ = convert(pixels, (1, 3, 224, 224), Preprocessing.named("torchvision"), "float32")
    np.testing.assert_allclose(tensor[0], expected.transpose(2, 0, 1), atol=1e-6)


@pytest.mark.parametrize("name", RECIPES)
def test_every_recipe_survives_a_bundle(name):
    assert Preprocessing.from_dict(RECIPES[name].to_dict()) == RECIPES[name]


@pytest.mark.parametrize(
    "steps",
    [
        Preprocessing(mean=(0, 0, 0), scale=(1, 1, 1)),
        Preprocessing(mean=(123, 116, 103), scale=(0.017,), input_optimization=True),
    ],
)
def test_a_uint8_input_may_take_the_pixels_despite_a_mean(steps):
    value = Value("x", np.dtype("uint8"), (5, 6, 3), quantization=Quantization(1 / 128, 128))
    np.testing.assert_array_equal(Pipeline(steps, value).convert(noise(5, 6, 3))[0], noise(5, 6, 3))


def test_a_lost_or_flattening_normalisation_is_pointed_out():
    with pytest.warns(xdl.XdlWarning, match="package's own model"):
        convert(noise(5, 6, 3), (5, 6, 3), Preprocessing(input_optimization=True), "float32")
    with pytest.warns(xdl.XdlWarning, match="the pixels become 0 to 1"):
        convert(noise(5, 6, 3), (5, 6, 3), Preprocessing.named("ultralytics"))


@pytest.mark.parametrize(
    "name", ["mobilenet_v1_025_224_uint8.tflite", "mobilenet_v1_025_224_f32.tflite"]
)
def test_the_keras_recipe_is_that_of_the_published_counts(name):
    model = MODELS[name]
    pipeline = Pipeline(Preprocessing.named("keras"), xdl.plan(model.path).graph.inputs[0])
    for path in sorted(corpus_file("data/imagenet/labels.txt").parent.glob("*/*.jpg"))[::10]:
        with Image.open(path) as image:
            (expected,) = model.feed(image).values()
        np.testing.assert_array_equal(pipeline.read(path)[0], expected, strict=True)
