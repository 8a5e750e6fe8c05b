"""What `xdl eval` adds to decoding and inference, and its memory at ten times the images.

    python benchmarks/evaluation.py

The models and the images are made here. The plain loop reads each image with the same
preprocessing, decodes any mask, runs the same session, and scores nothing. `eval` is timed from
its first sample to its finished results, and what comes before is shown apart. Times are the least
of several turns, on one thread. Memory is the command's peak resident size, in its own process.
The exit status is 1 if a limit is missed.
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from PIL import Image

import xdl
from xdl.cli import show_table
from xdl_evaluation import evaluate
from xdl_imaging import Pipeline, Preprocessing

MOST_ADDED = 0.20
MOST_GROWTH = 0.05
TURNS = 7
CLASSES = 10
TINY = (32, (16, 32, 64))
"""The side of the input, and the channels of each stage: the size of MLPerf Tiny's ResNet-8."""
LARGER = (224, (16, 32, 64, 128, 256))
DETECTOR = (352, (16, 32, 64, 128), 5 + CLASSES)
"""Then the channels of the output: FastestDet's layout."""
SEGMENTER = (512, (32, 64, 128), CLASSES)
STEPS = Preprocessing(scale=(1 / 255,))
# A child's own high-water mark: `getrusage` would report this process's, inherited at the fork.
PEAK = """
import re, sys
from xdl.cli import main
assert main(sys.argv[1:]) == 0
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1], file=sys.stderr)
"""


def write_model(path: Path, side: int, stages: tuple[int, ...], head: int | None = None) -> Path:
    """Write two convolutions for each stage, then a classifier or a map of `head` channels."""
    generator = np.random.default_rng(0)
    nodes, weights, last, depth = [], [], "image", 3
    for stage, channels in enumerate(stages):
        for stride in (2 if stage or side > 32 else 1, 1):
            name = f"conv{len(weights)}"
            kernel = generator.normal(0, (2 / 9 / depth) ** 0.5, (channels, depth, 3, 3))
            weights.append(numpy_helper.from_array(kernel.astype("f"), f"{name}_w"))
            window: dict[str, Any] = {"pads": [1] * 4, "strides": [stride] * 2}
            nodes.append(helper.make_node("Conv", [last, f"{name}_w"], [name], **window))
            nodes.append(helper.make_node("Relu", [name], [f"{name}_relu"]))
            last, depth = f"{name}_relu", channels
    if head is None:
        shape, dense = [1, CLASSES], generator.random((depth, CLASSES), "f")
        nodes.append(helper.make_node("GlobalAveragePool", [last], ["pooled"]))
        nodes.append(helper.make_node("Flatten", ["pooled"], ["flat"]))
        nodes.append(helper.make_node("MatMul", ["flat", "dense"], ["scores"]))
    else:
        shape = [1, head, *[side >> len(stages)] * 2]
        dense = generator.normal(0, depth**-0.5, (head, depth, 1, 1)).astype("f")
        nodes.append(helper.make_node("Conv", [last, "dense"], ["logits"]))
        nodes.append(helper.make_node("Sigmoid", ["logits"], ["scores"]))
    weights.append(numpy_helper.from_array(dense, "dense"))
    image = helper.make_tensor_value_info("image", TensorProto.FLOAT, [1, 3, side, side])
    scores = helper.make_tensor_value_info("scores", TensorProto.FLOAT, shape)
    graph = helper.make_graph(nodes, "classifier", [image], [scores], weights)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), path)
    return path


def write_folders(root: Path, side: int, count: int) -> Path:
    """Write one JPEG for each class, under many names."""
    generator = np.random.default_rng(0)
    for label in range(CLASSES):
        first = root / str(label) / "0.jpg"
        first.parent.mkdir(parents=True)
        blobs = Image.fromarray(generator.integers(0, 256, (8, 8, 3), np.uint8))
        blobs.resize((side, side), Image.Resampling.BICUBIC).save(first, quality=90)
        for number in range(1, count // CLASSES):
            os.link(first, first.with_name(f"{number}.jpg"))
    return root


def write_boxes(path: Path, images: Path, side: int) -> Path:
    """Write COCO JSON with seven objects in each image, as COCO has on average."""
    generator = np.random.default_rng(0)
    files = [
        {"id": number, "file_name": str(file), "height": side, "width": side}
        for number, file in enumerate(sorted(images.glob("*/*.jpg")))
    ]
    objects = [
        {"image_id": file["id"], "category_id": kind, "bbox": box.tolist()}
        for file in files
        for kind, box in enumerate(generator.uniform(0, side / 2, (7, 4)))
    ]
    kinds = [{"id": kind} for kind in range(CLASSES)]
    path.write_text(json.dumps({"images": files, "annotations": objects, "categories": kinds}))
    return path


def write_masks(root: Path, images: Path, side: int) -> Path:
    generator = np.random.default_rng(0)
    for image in images.glob("*/*.jpg"):
        path = root / image.relative_to(images).with_suffix(".png")
        path.parent.mkdir(parents=True, exist_ok=True)
        blocks = Image.fromarray(generator.integers(0, CLASSES, (8, 8), np.uint8))
        blocks.resize((side, side), Image.Resampling.NEAREST).save(path)
    return root


def write_archive(path: Path, side: int, count: int) -> Path:
    images = np.random.default_rng(0).integers(0, 256, (count, side, side, 3), np.uint8)
    np.savez(path, images=images, labels=np.arange(count) % CLASSES)
    return path


def time_plain_loop(model: Path, data: Path, masks: Path | None) -> float:
    session = xdl.Session(model, threads=1)
    pipeline = Pipeline(STEPS, session.inputs[0])
    paths = sorted(data.glob("*/*.jpg"))
    started = time.perf_counter()
    if paths:
        for path in paths:
            session.run({"image": pipeline.read(path)[0]})
        for path in masks.glob("*/*.png") if masks else ():
            with Image.open(path) as mask:
                mask.load()
    else:
        for pixels in np.load(data)["images"]:
            session.run({"image": pipeline.convert(pixels)[0]})
    return time.perf_counter() - started


def time_eval(model: Path, data: Path, **settings: Any) -> tuple[float, float]:
    """Return the seconds before the first sample, and from it on."""
    marks = [time.perf_counter()]

    def mark(items: Iterable[Any], description: str, total: int | None) -> Iterator[Any]:
        marks.append(time.perf_counter())
        return iter(items)

    evaluate(model, data, preprocessing=STEPS, threads=1, progress=mark, **settings)
    # Random weights score at chance, so a second loop tries other normalisations on a few samples.
    # It starts once the results are complete, and a model that works never has it.
    started, first, finished, *_ = *marks, time.perf_counter()
    return first - started, finished - first


def peak_megabytes(model: Path, data: Path) -> float:
    words = ["eval", str(model), "--data", str(data), "--scale", "1/255", "--threads", "1"]
    done = subprocess.run([sys.executable, "-c", PEAK, *words], capture_output=True, check=True)
    return int(done.stderr.split()[-1]) / 1024


def main(folder: Path) -> int:
    tiny = write_model(folder / "tiny.onnx", *TINY)
    larger = write_model(folder / "larger.onnx", *LARGER)
    files, rows = write_folders(folder / "few", 32, 1000), write_archive(folder / "a.npz", 32, 1000)
    detector = write_model(folder / "detector.onnx", *DETECTOR)
    segmenter = write_model(folder / "segmenter.onnx", *SEGMENTER)
    scenes, few_scenes = write_folders(folder / "c", 560, 200), write_folders(folder / "s", 560, 60)
    boxes = {"data": write_boxes(folder / "boxes.json", scenes, 560), "decoder": "fastestdet"}
    masks = {"masks": write_masks(folder / "masks", few_scenes, 560)}
    cases: list[tuple[str, Path, Path, int, dict[str, Any]]] = [
        ("32x32, JPEG files", tiny, files, 1000, {}),
        ("32x32, .npz", tiny, rows, 1000, {}),
        ("224x224, JPEG files", larger, write_folders(folder / "large", 256, 60), 60, {}),
        ("352x352, a detector", detector, scenes, 200, boxes),
        ("512x512, a segmenter", segmenter, few_scenes, 60, masks),
    ]
    table, is_met = [], True
    for name, model, data, count, settings in cases:
        given = {"data": data, **settings}
        turns = [
            (time_plain_loop(model, data, given.get("masks")), *time_eval(model, **given))
            for _ in range(TURNS)
        ]
        plain, setup, whole = np.min(turns, axis=0)
        is_met &= whole / plain - 1 <= MOST_ADDED
        times = [f"{1000 * seconds:.3f}" for seconds in (plain / count, whole / count)]
        table.append([name, *times, f"{whole / plain - 1:+.1%}", f"{1000 * setup:.0f}"])
    show_table(table, ["Input", "Plain, ms an image", "eval", "Added", "Before the first, ms"])
    print()
    table = []
    for name, few, many in [
        ("JPEG files", files, write_folders(folder / "many", 32, 10_000)),
        (".npz", rows, write_archive(folder / "many.npz", 32, 10_000)),
    ]:
        small, large = peak_megabytes(tiny, few), peak_megabytes(tiny, many)
        is_met &= large / small - 1 <= MOST_GROWTH
        table.append([name, f"{small:.1f}", f"{large:.1f}", f"{large / small - 1:+.1%}"])
    show_table(table, ["Data", "MiB at 1,000 images", "at 10,000", "Growth"])
    return 0 if is_met else 1


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        sys.exit(main(Path(temporary)))
