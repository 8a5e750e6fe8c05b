"""Times xdl's CPU backend beside the fastest of its peers, interleaved in one run.

    python -m benchmarks.peers [--threads 1 2] [--rounds 5] [MODEL ...]

Run it from the repository's root, on a machine that is doing nothing else. The peers are ONNX
Runtime, LiteRT and, after `pip install openvino`, OpenVINO.
"""

import argparse
import importlib.util
import platform
import statistics
import sys
import time
from dataclasses import replace
from importlib.metadata import version

import onnxruntime
from ai_edge_litert.interpreter import Interpreter

import xdl
from tests.support.corpus import MODELS, OTHER_MODELS

KNOWN = {
    **OTHER_MODELS,
    **MODELS,
    "minilm.onnx": replace(OTHER_MODELS["minilm.onnx"], open_shape=(1, 128)),
}
BENCHMARKED = (
    "resnet18.onnx",
    "resnet50.onnx",
    "mobilenet_v2.onnx",
    "minilm.onnx",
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
SECONDS_PER_TURN = 0.1
# Every runtime's workers spin for a while after a run, and would slow the next runtime down.
SECONDS_TO_SETTLE = 0.15
HAS_OPENVINO = importlib.util.find_spec("openvino") is not None


def with_xdl(model, feed, threads):
    session = xdl.Session(model.path, shapes=model.shapes, threads=threads)
    return lambda: session.run(feed)


def with_onnxruntime(model, feed, threads):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    # Like the others, it is told the sizes that the file leaves open.
    for value in xdl.load(model.path).inputs if model.shapes else ():
        for symbol, size in zip(value.shape, feed[value.name].shape, strict=True):
            if isinstance(symbol, str):
                options.add_free_dimension_override_by_name(symbol, size)
    session = onnxruntime.InferenceSession(model.path, options, providers=["CPUExecutionProvider"])
    return lambda: session.run(None, feed)


def with_litert(model, feed, threads):
    """With its default delegate, XNNPACK. Like the others, it copies inputs in and outputs out."""
    interpreter = Interpreter(str(model.path), num_threads=threads)
    interpreter.allocate_tensors()
    inputs = [(detail["index"], feed[detail["name"]]) for detail in interpreter.get_input_details()]
    outputs = [detail["index"] for detail in interpreter.get_output_details()]

    def run():
        for index, array in inputs:
            interpreter.set_tensor(index, array)
        interpreter.invoke()
        return [interpreter.get_tensor(index) for index in outputs]

    return run


def with_openvino(model, feed, threads):
    """Return None for a model that it cannot read."""
    sys.modules["openvino_telemetry"] = None  # Or else importing it reports to its makers.
    import openvino

    core = openvino.Core()
    settings = {
        "INFERENCE_NUM_THREADS": threads,
        "INFERENCE_PRECISION_HINT": "f32",
        "PERFORMANCE_HINT": "LATENCY",
    }
    try:
        network = core.read_model(model.path)
        if network.is_dynamic():
            network.reshape({name: list(array.shape) for name, array in feed.items()})
        request = core.compile_model(network, "CPU", settings).create_infer_request()
    except Exception as error:  # Its frontends' errors have no other base.
        print(f"OpenVINO cannot run {model}: {type(error).__name__}", file=sys.stderr)
        return None
    return lambda: request.infer(feed, share_inputs=True)


def runtimes_for(model):
    native = {"onnx": {"ONNX Runtime": with_onnxruntime}, "tflite": {"LiteRT": with_litert}}
    optional = {"OpenVINO": with_openvino} if HAS_OPENVINO else {}
    return {"xdl": with_xdl, **native[model.format], **optional}


def one_turn(run, threads):
    """Return the median seconds of a run, over a short burst of them."""
    if threads > 1:
        time.sleep(SECONDS_TO_SETTLE)
    run()
    times, end = [], time.perf_counter() + SECONDS_PER_TURN
    while len(times) < 3 or time.perf_counter() < end:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def compare(model, threads, rounds):
    """Return the fastest peer, xdl's and its milliseconds, and their median ratio by round."""
    (feed,) = model.feeds(1)
    made = {name: make(model, feed, threads) for name, make in runtimes_for(model).items()}
    times = {name: [] for name, run in made.items() if run}
    for _ in range(rounds):
        for name, turns in times.items():
            turns.append(1000 * one_turn(made[name], threads))
    ours = times.pop("xdl")
    peer = min(times, key=lambda name: statistics.median(times[name]))
    ratios = [own / other for own, other in zip(ours, times[peer], strict=True)]
    return peer, *map(statistics.median, (ours, times[peer], ratios))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", nargs="*", default=BENCHMARKED, metavar="MODEL")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.models if name not in KNOWN]:
        parser.error(f"unknown model {unknown[0]}; choose from {', '.join(KNOWN)}")
    peers = ["onnxruntime", "ai-edge-litert", *["openvino"] * HAS_OPENVINO]
    versions = ", ".join(f"{name} {version(name)}" for name in peers)
    print(f"Measured on {platform.machine()}, with {versions}.")
    print("Cells are xdl ms / the fastest peer's ms = ratio, and that peer.\n")
    print("| Model |", " | ".join(f"Threads: {count}" for count in arguments.threads), "|")
    print("|---" * (1 + len(arguments.threads)) + "|")
    ratios = {threads: [] for threads in arguments.threads}
    for model in map(KNOWN.get, arguments.models):
        cells = []
        for threads in arguments.threads:
            peer, ours, theirs, ratio = compare(model, threads, arguments.rounds)
            ratios[threads].append(ratio)
            cells.append(f"{ours:.3g} / {theirs:.3g} = {ratio:.2f} ({peer})")
        print(f"| {model} |", " | ".join(cells), "|", flush=True)
    for label, summarise in (("Geometric mean", statistics.geometric_mean), ("Worst", max)):
        print(
            f"| **{label}** |",
            " | ".join(f"{summarise(row):.2f}" for row in ratios.values()),
            "|",
        )


if __name__ == "__main__":
    main()
