"""Prints the table of 16-bit and mixed precision in docs/precision.md.

    python -m benchmarks.tidl_precision

Every tenth labelled image calibrates, and the others are scored. Results are emulated, and a SoC's
times estimated. The time that each session takes to make here goes to standard error.
"""

import sys
import time
import warnings

import numpy as np

import xdl
from tests.support.corpus import MODELS

FACTOR, DECIBELS = "advanced_options:mixed_precision_factor", "mixed_precision_decibels"
ROWS = [
    ("mobilenet_v2.onnx", "TDA4VM", {}),
    ("mobilenet_v2.onnx", "TDA4VM", {FACTOR: 1.1}),
    ("mobilenet_v2.onnx", "TDA4VM", {FACTOR: 1.3}),
    ("mobilenet_v2.onnx", "TDA4VM", {DECIBELS: 20}),
    ("mobilenet_v2.onnx", "TDA4VM", {"tensor_bits": 16}),
    *(
        (name, device, {"tensor_bits": 16})
        for name in ("resnet18.onnx", "resnet50.onnx")
        for device in ("TDA4VM", "AM68A")
    ),
]


def milliseconds(plan):
    return sum(each.estimate.milliseconds for each in plan.partitions if each.backend == "tidl")


def score(model, session):
    """Return the outputs, and how many answers are right."""
    scored = [(feed, index) for index, feed in enumerate(model.feeds()) if index % 10]
    results, labels = [session.run(feed) for feed, _ in scored], model.labels()
    answers = [model.predict(result) for result in results]
    right = int(np.sum(answers == labels[[index for _, index in scored]]))
    return np.float64([list(result.values()) for result in results]), right


def table_row(model, device, options, original):
    calibration, start = model.feeds()[::10], time.perf_counter()
    session = xdl.Session(model.path, device=device, calibration=calibration, options=options)
    print(f"made in {time.perf_counter() - start:.0f} s", file=sys.stderr)
    (outputs, right), (expected, right_in_float) = score(model, session), original
    decibels = 10 * np.log10(np.square(expected).sum() / np.square(outputs - expected).sum())
    factor = milliseconds(session.plan) / milliseconds(xdl.plan(model.path, device=device))
    asked = " ".join(f"`{key.rpartition(':')[2]}={value}`" for key, value in options.items())
    cells = [f"`{model.name}`", device, asked or "none", f"{factor:.2f}", f"{decibels:.1f}"]
    return f"| {' | '.join(cells)} | {right} ({right_in_float}) |"


def main():
    warnings.simplefilter("ignore", xdl.XdlWarning)
    print("| Model | SoC | Option | Time over 8-bit | dB | Right (in float) |")
    print("|---|---|---|--:|--:|--:|")
    originals = {}
    for name, device, options in ROWS:
        model = MODELS[name]
        if name not in originals:
            originals[name] = score(model, xdl.Session(model.path))
        print(table_row(model, device, options, originals[name]), flush=True)


if __name__ == "__main__":
    main()
