"""Times xdl's CPU backend beside ONNX Runtime and LiteRT, interleaved in one run.

    python -m benchmarks.peers [--threads 1 2] [--rounds 7] [MODEL ...]

Run it from the repository's root, on a machine that is doing nothing else.
"""

import argparse
import platform
import statistics
import time
from importlib.metadata import version

import onnxruntime
from ai_edge_litert.interpreter import Interpreter

import xdl
from tests.support.corpus import MODELS

BENCHMARKED = (
    "resnet18.onnx",
    "resnet50.onnx",
    "mobilenet_v2.onnx",
    "ultraface_rfb_320.onnx",
    "fastestdet.onnx",
    "mobilenet_v1_025_224_f32.tflite",
    "blazeface_short_f16.tflite",
    "mobilenet_v2_224_int8.tflite",
    "ssd_mobilenet_v1_coco_uint8.tflite",
    "deeplabv3_mnv2_dm05_uint8.tflite",
    "tiny_resnet8_int8.tflite",
    "tiny_vww_int8.tflite",
    "tiny_kws_int8.tflite",
)
SECONDS_PER_TURN = 0.25
# Every runtime's workers spin for a while after a run, and would slow the next runtime down.
SECONDS_TO_SETTLE = 0.2


def with_xdl(path, feed, threads):
    session = xdl.Session(path, threads=threads)
    return lambda: session.run(feed)


def with_onnxruntime(path, feed, threads):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    return lambda: session.run(None, feed)


def with_litert(path, feed, threads):
    """With its default delegate, XNNPACK. Like the others, it copies inputs in and outputs out."""
    interpreter = Interpreter(str(path), num_threads=threads)
    interpreter.allocate_tensors()
    inputs = [(detail["index"], feed[detail["name"]]) for detail in interpreter.get_input_details()]
    outputs = [detail["index"] for detail in interpreter.get_output_details()]

    def run():
        for index, array in inputs:
            interpreter.set_tensor(index, array)
        interpreter.invoke()
        return [interpreter.get_tensor(index) for index in outputs]

    return run


PEERS = {"onnx": ("ONNX Runtime", with_onnxruntime), "tflite": ("LiteRT", with_litert)}


def one_turn(run):
    """Return the median seconds of a run, over a short burst of them."""
    time.sleep(SECONDS_TO_SETTLE)
    run()
    times, end = [], time.perf_counter() + SECONDS_PER_TURN
    while len(times) < 3 or time.perf_counter() < end:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def compare(model, threads, rounds):
    """Return xdl's and the peer's milliseconds, and the median of their ratio in each round."""
    (feed,) = model.feeds(1)
    runs = [make(model.path, feed, threads) for make in (with_xdl, PEERS[model.format][1])]
    turns = [[one_turn(run) for run in runs] for _ in range(rounds)]
    ours, theirs = (1000 * statistics.median(times) for times in zip(*turns, strict=True))
    return ours, theirs, statistics.median(own / peer for own, peer in turns)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", nargs="*", default=BENCHMARKED, metavar="MODEL")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--rounds", type=int, default=7)
    arguments = parser.parse_args()
    versions = ", ".join(f"{name} {version(name)}" for name in ("onnxruntime", "ai-edge-litert"))
    print(
        f"Measured on {platform.machine()}, with {versions}. Cells are xdl ms / peer ms = ratio.\n"
    )
    print("| Model | Peer |", " | ".join(f"Threads: {count}" for count in arguments.threads), "|")
    print("|---" * (2 + len(arguments.threads)) + "|")
    ratios = {threads: [] for threads in arguments.threads}
    for model in map(MODELS.get, arguments.models):
        cells = []
        for threads in arguments.threads:
            ours, theirs, ratio = compare(model, threads, arguments.rounds)
            ratios[threads].append(ratio)
            cells.append(f"{ours:.3g} / {theirs:.3g} = {ratio:.2f}")
        print(f"| {model} | {PEERS[model.format][0]} |", " | ".join(cells), "|", flush=True)
    for label, summarise in (("Geometric mean", statistics.geometric_mean), ("Worst", max)):
        print(
            f"| **{label}** | |",
            " | ".join(f"{summarise(row):.2f}" for row in ratios.values()),
            "|",
        )


if __name__ == "__main__":
    main()
