"""The published models that xdl is held to, with the inputs and labels that belong to each.

Images are prepared here with Pillow and NumPy, as the corpus's manifest says, so that nothing
under test has a hand in them.

    model = MODELS["resnet18.onnx"]
    session = xdl.Session(model.path, shapes=model.shapes)
    predictions = [model.predict(session.run(feed)) for feed in model.feeds(20)]
    accuracy = np.mean(predictions == model.labels(20))
"""

import functools
import json
from dataclasses import dataclass

import numpy as np
from PIL import Image

from tests.support.resources import corpus_file, model_file

_RANDOM_FEEDS = 4
# A tensor without a name goes by its index.
_UNNAMED_INPUTS = {"keyword_svdf_int8.tflite": "tensor_52"}


@dataclass(frozen=True)
class CorpusModel:
    """Making one touches no file, so that tests can be collected without the corpus."""

    name: str
    quantized: bool = False
    dataset: str | None = None
    """Where its labelled images come from: "imagenet", "cifar10" or "digits"."""
    open_shape: tuple[int, ...] | None = None
    """A shape for the inputs that the file leaves open."""

    def __str__(self):
        return self.name

    @property
    def format(self):
        return self.name.rpartition(".")[2]

    @property
    def path(self):
        return model_file(self.name)

    @property
    def shapes(self):
        """What to give `xdl.Session` as `shapes`."""
        inputs = _manifest()[self.name]["inputs"] if self.open_shape else ()
        return {spec["name"]: self.open_shape for spec in inputs} or None

    def feeds(self, count=None):
        """The labelled images if it has any, else the photos, else seeded random data."""
        if self._preprocessing["kind"] == "tokens":
            return [_sentences(self.open_shape, seed) for seed in range(count or _RANDOM_FEEDS)]
        if self._preprocessing["kind"] != "image":
            return [self._random_feed(seed) for seed in range(count or _RANDOM_FEEDS)]
        return [self.feed(image) for image in _images(self.dataset, count)]

    def labels(self, count=None):
        """The classes of `feeds(count)`."""
        if self.dataset == "cifar10":
            return _cifar10("test_500")["labels"][:count]
        if self.dataset == "imagenet":
            return np.array([label for _, label in _imagenet()[:count]])
        if self.dataset == "digits":
            return np.array([int(path.parent.name) for path in _digits()[:count]])
        raise ValueError(f"{self.name} has no labelled data")

    def calibration(self, count=20):
        """CIFAR-10 has images apart for this. For other models these are the first `feeds`."""
        if self.dataset != "cifar10":
            return self.feeds(count)
        pixels = _cifar10("calibration_100")["images"][:count]
        return [self.feed(Image.fromarray(image)) for image in pixels]

    def predict(self, outputs):
        """The data set's class that a classifier's outputs vote for."""
        (scores,) = outputs.values()
        return int(np.argmax(scores)) - self._preprocessing["label_offset"]

    def feed(self, image):
        """Prepare one Pillow image."""
        steps, spec = self._preprocessing, self._input
        pixels = np.asarray(_crop(_resize(image.convert("RGB"), steps["resize"]), steps["crop"]))
        if steps["channel_order"] == "BGR":
            pixels = pixels[..., ::-1]
        elif steps["channel_order"] == "grey":
            pixels = pixels[..., 0]
        x = (pixels - np.float32(steps["mean"])) * np.float32(steps["scale"])
        if steps["quantize"]:
            limits = np.iinfo(spec["dtype"])
            x = np.clip(np.rint(x / spec["scale"]) + spec["zero_point"], limits.min, limits.max)
        if spec["layout"] == "NCHW":
            x = x.transpose(2, 0, 1)
        return {spec["name"]: np.ascontiguousarray(x[None], spec["dtype"])}

    def _random_feed(self, seed):
        generator, spec = np.random.default_rng(seed), self._input
        if spec["dtype"] == "float32":
            return {spec["name"]: generator.standard_normal(spec["shape"], np.float32)}
        limits = np.iinfo(spec["dtype"])
        x = generator.integers(limits.min, limits.max, spec["shape"], spec["dtype"], endpoint=True)
        return {spec["name"] or _UNNAMED_INPUTS[self.name]: x}

    @property
    def _input(self):
        return _manifest()[self.name]["inputs"][0]

    @property
    def _preprocessing(self):
        return _manifest()[self.name]["preprocessing"]


MODELS = {
    model.name: model
    for model in (
        CorpusModel("tiny_resnet8_f32.tflite", dataset="cifar10"),
        CorpusModel("tiny_resnet8_int8.tflite", quantized=True, dataset="cifar10"),
        CorpusModel("tiny_vww_f32.tflite"),
        CorpusModel("tiny_vww_int8.tflite", quantized=True),
        CorpusModel("tiny_kws_int8.tflite", quantized=True),
        CorpusModel("tiny_ad_f32.tflite"),
        CorpusModel("tiny_ad_int8.tflite", quantized=True),
        CorpusModel("mobilenet_v1_025_224_f32.tflite", dataset="imagenet"),
        CorpusModel("mobilenet_v1_025_224_uint8.tflite", quantized=True, dataset="imagenet"),
        CorpusModel("mobilenet_v2_224_uint8.tflite", quantized=True, dataset="imagenet"),
        CorpusModel("mobilenet_v2_224_int8.tflite", quantized=True, dataset="imagenet"),
        CorpusModel("ssd_mobilenet_v1_coco_uint8.tflite", quantized=True),
        CorpusModel("deeplabv3_mnv2_dm05_uint8.tflite", quantized=True),
        CorpusModel("blazeface_short_f16.tflite"),
        CorpusModel("tiny_resnet8_f32.onnx", dataset="cifar10"),
        CorpusModel("tiny_resnet8_qdq.onnx", quantized=True, dataset="cifar10"),
        CorpusModel("shufflenet_v2_int8.onnx", quantized=True, dataset="imagenet"),
        CorpusModel("ultraface_rfb_320.onnx"),
        CorpusModel("fastestdet.onnx"),
        CorpusModel("yunet_n_dynamic.onnx", open_shape=(1, 3, 320, 320)),
        CorpusModel("resnet18.onnx", dataset="imagenet"),
        CorpusModel("resnet50.onnx", dataset="imagenet"),
        CorpusModel("mobilenet_v2.onnx", dataset="imagenet"),
    )
}
"""Convolutional and dense networks, which an accelerator takes most of."""

OTHER_MODELS = {
    model.name: model
    for model in (
        CorpusModel("tiny_kws_hybrid.tflite"),
        CorpusModel("ds_cnn_s_int16x8.tflite", quantized=True),
        CorpusModel("mnist_lstm_f32.tflite", dataset="digits"),
        CorpusModel("mnist_lstm_int8.tflite", quantized=True, dataset="digits"),
        CorpusModel("keyword_svdf_int8.tflite", quantized=True),
        CorpusModel("mobileface_v3-symbol.json"),
        CorpusModel("minilm.onnx", open_shape=(1, 16)),
    )
}
"""Those with state, with other arithmetic, of another format or for text."""


def _sentences(shape, seed):
    """Random tokens of BERT's vocabulary, with the last two of each sentence masked."""
    tokens = np.random.default_rng(seed).integers(1000, 30000, shape)
    mask = np.ones_like(tokens)
    mask[:, -2:] = 0
    return {"input_ids": tokens, "attention_mask": mask, "token_type_ids": np.zeros_like(tokens)}


def _built(mean, deviation, label_offset):
    """A manifest entry for one of the full-size models, which are built and not listed."""
    preprocessing = {
        "kind": "image",
        "channel_order": "RGB",
        "resize": {"mode": "short_side", "size": 256},
        "crop": {"width": 224, "height": 224},
        "mean": mean,
        "scale": 1 / np.array(deviation),
        "quantize": None,
        "label_offset": label_offset,
    }
    spec = {"name": "image", "shape": [1, 3, 224, 224], "dtype": "float32", "layout": "NCHW"}
    return {"preprocessing": preprocessing, "inputs": [spec]}


@functools.cache
def _manifest():
    entries = json.loads(corpus_file("manifest.json").read_text())["models"]
    resnet = _built([123.675, 116.28, 103.53], [58.395, 57.12, 57.375], label_offset=0)
    return {
        **{entry["file"].removeprefix("models/"): entry for entry in entries},
        "minilm.onnx": {
            "preprocessing": {"kind": "tokens"},
            "inputs": [{"name": name} for name in _sentences((1, 2), 0)],
        },
        "resnet18.onnx": resnet,
        "resnet50.onnx": resnet,
        "mobilenet_v2.onnx": _built([127.5] * 3, [127.5] * 3, label_offset=1),
    }


@functools.cache
def _cifar10(part):
    with np.load(corpus_file(f"data/cifar10/{part}.npz")) as archive:
        return dict(archive)


@functools.cache
def _imagenet():
    listing = corpus_file("data/imagenet/ground_truth.txt")
    rows = [line.split() for line in listing.read_text().splitlines()]
    return [(listing.parent / relative, int(label)) for relative, label in rows]


def _digits():
    return sorted(corpus_file("data/digits").glob("*/*"))


def photo_paths():
    return sorted(corpus_file("data/photos").glob("*.jpg"))


def _images(dataset, count):
    if dataset == "cifar10":
        yield from map(Image.fromarray, _cifar10("test_500")["images"][:count])
        return
    if dataset == "imagenet":
        paths = [path for path, _ in _imagenet()]
    else:
        paths = _digits() if dataset == "digits" else photo_paths()
    for path in paths[:count]:
        with Image.open(path) as image:
            yield image


def _resize(image, step):
    if step is None:
        return image
    if step["mode"] == "stretch":
        return image.resize((step["width"], step["height"]), Image.Resampling.BILINEAR)
    if step["mode"] == "short_side":
        return _scaled(image, step["size"] / min(image.size))
    width, height = step["width"], step["height"]
    fitted = _scaled(image, min(width / image.width, height / image.height))
    letterbox = Image.new("RGB", (width, height))
    letterbox.paste(fitted, ((width - fitted.width) // 2, (height - fitted.height) // 2))
    return letterbox


def _scaled(image, factor):
    size = round(image.width * factor), round(image.height * factor)
    return image.resize(size, Image.Resampling.BILINEAR)


def _crop(image, step):
    if step is None:
        return image
    left, top = (image.width - step["width"]) // 2, (image.height - step["height"]) // 2
    return image.crop((left, top, left + step["width"], top + step["height"]))
