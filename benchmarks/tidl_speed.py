"""Times the TIDL backend on this machine, against xdl's goals. It says nothing of a board.

    python -m benchmarks.tidl_speed

The check and each calibration are whole processes, and a calibration starts with an empty kernel
cache. Emulated and float frames take turns in one process. The exit status is 1 on a missed goal.
"""

import argparse
import itertools
import json
import os
import resource
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import time
from pathlib import Path

import xdl
from tests.support.corpus import MODELS

DEVICES = ("TDA4VM", "AM68A")
CALIBRATED = MODELS["resnet18.onnx"]
FEW_FRAMES, MANY_FRAMES, TURNS = 20, 200, 40


def check_seconds():
    program = Path(sysconfig.get_path("scripts"), "xdl")
    command = [program, "check", MODELS["resnet50.onnx"].path, "--device", "all"]

    def once():
        start = time.perf_counter()
        subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
        return time.perf_counter() - start

    return statistics.median(once() for _ in range(3))


def calibrate(device, count):
    """Calibrate in this process, and print the cost. Images repeat, so that few are held here."""
    start = time.perf_counter()
    feeds = itertools.islice(itertools.cycle(CALIBRATED.feeds(FEW_FRAMES)), count)
    xdl.Session(CALIBRATED.path, device=device, calibration=feeds)
    kibibytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(json.dumps([time.perf_counter() - start, kibibytes * 1024 / 1e9]))


def calibration_cost(device, count):
    """Return seconds and peak gigabytes."""
    command = [sys.executable, "-m", __spec__.name, "--calibrate", device, str(count)]
    with tempfile.TemporaryDirectory() as cache:
        variables = {**os.environ, "XDL_CACHE_DIR": cache}
        return json.loads(subprocess.check_output(command, env=variables))


def emulated_over_float(model, device):
    feeds = model.feeds(FEW_FRAMES)
    sessions = (
        xdl.Session(model.path, device=device, calibration=feeds, threads=1),
        xdl.Session(model.path, threads=1),
    )

    def seconds(session):
        start = time.perf_counter()
        session.run(feeds[0])
        return time.perf_counter() - start

    turns = [[seconds(session) for session in sessions] for _ in range(TURNS)]
    return statistics.median(emulated / in_float for emulated, in_float in turns)


def figures():
    """Yield what was measured, its figure, and the goal that it must stay under."""
    yield "`xdl check --device all` on ResNet-50, seconds", check_seconds(), 5
    for device in DEVICES:
        seconds, gigabytes = calibration_cost(device, FEW_FRAMES)
        yield f"ResNet-18 on {device}, {FEW_FRAMES} images, seconds", seconds, 30
        yield "the same, peak GB", gigabytes, 2
        more = calibration_cost(device, MANY_FRAMES)[1]
        yield f"peak memory on {MANY_FRAMES} images over that", more / gigabytes, 1.1
    for name in ("resnet18.onnx", "resnet50.onnx", "mobilenet_v2.onnx"):
        ratio = emulated_over_float(MODELS[name], "AM68A")
        yield f"an emulated frame of `{name}` over a float one", ratio, 1.5


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--calibrate", nargs=2, help=argparse.SUPPRESS)
    if asked := parser.parse_args().calibrate:
        return calibrate(asked[0], int(asked[1]))
    print("| Measured | | Goal | |\n|---|--:|--:|---|")
    missed = 0
    for name, figure, goal in figures():
        missed += figure >= goal
        print(f"| {name} | {figure:.2f} | {goal} | {'met' if figure < goal else 'MISSED'} |")
    return int(missed > 0)


if __name__ == "__main__":
    sys.exit(main())
