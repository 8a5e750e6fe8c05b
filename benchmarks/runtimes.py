"""Times each runtime backend on a whole model, beside that runtime on the original file.

    python -m benchmarks.runtimes [--threads N] [BACKEND ...]

Run it from the repository's root, on a machine that is doing nothing else. The two take turns,
both from NumPy arrays to NumPy arrays, and the overhead is the median over the pairs of turns.
It exits with 1 if a backend adds 5% or more, or does not take the model as one partition.
"""

import argparse
import statistics
import sys
import time

import xdl
from tests.support.oracles import onnxruntime_session, random_feed
from tests.support.resources import model_file

LIMIT = 0.05
SECONDS = 3
ONNX_MODELS = ("resnet18.onnx", "mobilenet_v2.onnx")
TFLITE_MODELS = ("mobilenet_v2_224_int8.tflite", "mobilenet_v2_224_uint8.tflite")


def onnx_runtime(path, session, feed, threads):
    own = onnxruntime_session(path, threads)
    yield "the original file", lambda: own.run(None, feed)


def litert(path, session, feed, threads):
    from ai_edge_litert.interpreter import Interpreter

    own = Interpreter(str(path), num_threads=threads)
    own.allocate_tensors()
    inputs = [(each["index"], feed[each["name"]]) for each in own.get_input_details()]
    outputs = [each["index"] for each in own.get_output_details()]

    def run():
        for index, array in inputs:
            own.set_tensor(index, array)
        own.invoke()
        return [own.get_tensor(index) for index in outputs]

    yield "the original file", run


def apache_tvm(path, session, feed, threads):
    import onnx
    import tvm
    from tvm.relax.frontend.onnx import from_onnx

    def runner(function):
        return lambda: function(*map(tvm.runtime.tensor, feed.values())).numpy()

    module = from_onnx(onnx.load(path), {name: list(array.shape) for name, array in feed.items()})
    module = tvm.relax.transform.DecomposeOpsForInference()(module)
    target = {"kind": "llvm", "mcpu": tvm.target.codegen.llvm_get_system_cpu()}
    machine = tvm.relax.VirtualMachine(tvm.compile(module, tvm.target.Target(target)), tvm.cpu())
    yield "the original file, unscheduled", runner(machine["main"])
    # TVM's default build is so slow that it would hide any overhead.
    yield "xdl's own build", runner(session.plan.partitions[0].compiled.executable.function)


BACKENDS = {
    "onnxrt": (onnx_runtime, ONNX_MODELS),
    "tflitert": (litert, TFLITE_MODELS),
    "tvm": (apache_tvm, ONNX_MODELS),
}


def turn(run, threads):
    """Return the seconds of one run."""
    if threads > 1:
        time.sleep(0.1)  # The other side's workers may still be spinning.
        run()
    start = time.perf_counter()
    run()
    return time.perf_counter() - start


def race(ours, theirs, threads):
    """Return both medians, and the median overhead."""
    pairs, end = [], time.perf_counter() + SECONDS
    while len(pairs) < 2 or time.perf_counter() < end:
        order = 1 if len(pairs) % 2 else -1
        pairs.append([turn(run, threads) for run in (ours, theirs)[::order]][::order])
    pairs = pairs[1:]  # The first warms both up.
    medians = map(statistics.median, zip(*pairs, strict=True))
    return *medians, statistics.median(first / second for first, second in pairs) - 1


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("backends", nargs="*", metavar="BACKEND", help=", ".join(BACKENDS))
    parser.add_argument("--threads", type=int, default=1)
    arguments = parser.parse_args()
    threads, is_met = arguments.threads, True
    print("| Backend | Model | Start, s | xdl, ms | Runtime alone, ms | Added | Runtime alone on |")
    print("|---|---|---|---|---|---|---|")
    for backend in arguments.backends or BACKENDS:
        rivals, names = BACKENDS[backend]
        for name in names:
            path, start = model_file(name), time.perf_counter()
            session = xdl.Session(path, backend, threads=threads)
            feed = random_feed(session.plan.graph.inputs)
            session.run(feed)
            started = time.perf_counter() - start
            if [partition.backend for partition in session.plan.partitions] != [backend]:
                sys.exit(f"{backend} does not take {name} as one partition")
            for what, run in rivals(path, session, feed, threads):
                ours, theirs, added = race(lambda s=session, f=feed: s.run(f), run, threads)
                times = f"{started:.1f} | {1e3 * ours:.2f} | {1e3 * theirs:.2f} | {added:+.1%}"
                print(f"| {backend} | {name} | {times} | {what} |", flush=True)
                is_met &= added < LIMIT
    return 0 if is_met else 1


if __name__ == "__main__":
    sys.exit(main())
