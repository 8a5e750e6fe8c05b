"""How near ONNX Runtime, on `xdl export --format qdq`'s file, comes to the emulator.

python -m benchmarks.handoff
"""

import contextlib
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np

import xdl
from tests.support.corpus import MODELS
from tests.support.oracles import onnxruntime_runner
from xdl.cli import main as command_line

POWERS_OF_TWO = {"advanced_options:quantization_scale_type": 1}
CASES = [
    ("resnet18.onnx", "AM68A", {}),
    ("resnet18.onnx", "TDA4VM", POWERS_OF_TWO),
    ("mobilenet_v2.onnx", "AM68A", {}),
    ("mobilenet_v2.onnx", "TDA4VM", POWERS_OF_TWO),
    ("mobilenet_v2.onnx", "AM68A", {"advanced_options:mixed_precision_factor": 1.3}),
    ("ultraface_rfb_320.onnx", "AM68A", {}),
    ("fastestdet.onnx", "AM68A", {}),
]


def decibels(expected, actual):
    expected, actual = np.float64(expected), np.float64(actual)
    return 10 * np.log10(np.square(expected).sum() / np.square(actual - expected).sum())


def measure(name, device, options, folder, frames=10, images=30):
    """Return the first output's dB against float on other images: emulated, and from the file."""
    model = MODELS[name]
    feeds = model.feeds(frames + images)
    frames = min(frames, len(feeds) // 2)
    calibration, feeds = feeds[:frames], feeds[frames:]
    bundle, exported = folder / "model.xdl", folder / "qdq.onnx"
    with warnings.catch_warnings(action="ignore", category=xdl.XdlWarning):
        session = xdl.Session(
            model.path, device=device, calibration=calibration, options=options, threads=1
        )
    session.save(bundle)
    arguments = ["export", str(bundle), "--format", "qdq", "--threads", "1", "-o", str(exported)]
    with contextlib.redirect_stdout(sys.stderr):
        status = command_line(arguments)
    assert status == 0
    output = session.outputs[0].name
    runners = onnxruntime_runner(model.path), session.run, onnxruntime_runner(exported)
    original, *quantized = ([run(feed)[output] for feed in feeds] for run in runners)
    return [decibels(original, results) for results in quantized]


def main():
    print("| Model | SoC | Option | Emulator | QDQ in ONNX Runtime |\n|---|---|---|--:|--:|")
    for name, device, options in CASES:
        with tempfile.TemporaryDirectory() as folder:
            emulated, exported = measure(name, device, options, Path(folder))
        flags = ", ".join(f"`{key.split(':')[-1]}={value}`" for key, value in options.items())
        print(f"| `{name}` | {device} | {flags} | {emulated:.1f} | {exported:.1f} |", flush=True)


if __name__ == "__main__":
    main()
