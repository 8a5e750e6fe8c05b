"""`xdl eval` against the counts that LiteRT's reference kernels gave."""

import json

import pytest

from tests.support.resources import corpus_file

_DATA = {"cifar10": "cifar10/test_500.npz", "imagenet": "imagenet", "digits": "digits"}
_QUICK = ["mnist_lstm_f32", "mnist_lstm_int8"]
_SLOW = [
    "tiny_resnet8_f32",
    "tiny_resnet8_int8",
    "mobilenet_v1_025_224_f32",
    "mobilenet_v1_025_224_uint8",
    "mobilenet_v2_224_uint8",
    "mobilenet_v2_224_int8",
]


def _entries():
    models = json.loads(corpus_file("manifest.json").read_text())["models"]
    return {entry["file"].removeprefix("models/"): entry for entry in models}


def test_every_labelled_classifier_is_covered():
    labelled = {name for name, entry in _entries().items() if entry.get("dataset")}
    covered = {f"{name}.tflite" for name in (*_QUICK, *_SLOW)}
    assert covered == {name for name in labelled if name.endswith(".tflite")}


@pytest.mark.parametrize(
    "name", [*_QUICK, *(pytest.param(name, marks=pytest.mark.slow) for name in _SLOW)]
)
def test_the_count_is_the_reference_runtimes(cli, name):
    entry = _entries()[f"{name}.tflite"]
    steps, flags = entry["preprocessing"], ["--threads 1"]
    if steps["resize"]:
        flags.append(f"--resize {steps['resize']['size']}")
    if set(steps["scale"]) != {1}:
        flags += [f"--{key} {','.join(map(str, steps[key]))}" for key in ("mean", "scale")]
    data = corpus_file(f"data/{_DATA[entry['dataset']]}")
    document = cli.json("eval", corpus_file(entry["file"]), "--data", data, *flags)
    counts = document["details"]["correct"]["accuracy_top1%"]["cpu"], document["data"]["evaluated"]
    assert counts == (entry["reference"]["correct"], entry["reference"]["total"])
    assert document["warnings"] == []
