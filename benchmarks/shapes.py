"""What a new input shape costs a session, and how its memory grows.

    python -m benchmarks.shapes [--shapes 24]

Each model is measured in fresh processes that share one kernel cache, which starts empty.
Times are the process's own, on one thread.
"""

from __future__ import annotations

import argparse
import gc
import multiprocessing
import os
import resource
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import xdl

MODELS = Path(__file__).parents[1] / "build" / "models"
Feed = dict[str, Any]


def sentence(length: int) -> Feed:
    names = ("input_ids", "attention_mask", "token_type_ids")
    return dict.fromkeys(names, np.ones((1, length), np.int64))


def image(width: int) -> Feed:
    return {"image": np.ones((1, 3, 96, width), np.float32)}


def minilm() -> xdl.ir.Graph:
    return xdl.load(MODELS / "minilm.onnx")


def mobilenet() -> xdl.ir.Graph:
    graph = xdl.load(MODELS / "mobilenet_v2.onnx")
    graph.inputs[0].name, graph.inputs[0].shape = "image", (1, 3, "height", "width")
    return graph


CASES: dict[str, tuple[Callable[[], xdl.ir.Graph], Callable[[int], Feed], range]] = {
    "MiniLM, 8 to 207 tokens": (minilm, sentence, range(8, 208)),
    "MobileNetV2, 96 by 160 to 956": (mobilenet, image, range(160, 960, 4)),
}


def milliseconds(session: xdl.Session, feed: Feed) -> float:
    start = time.process_time()
    session.run(feed)
    return 1000 * (time.process_time() - start)


def peak_mebibytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def serve(case: str, count: int) -> dict[str, float]:
    """Run some sizes twice each, in a shuffled order."""
    load, feed_of, sizes = CASES[case]
    session = xdl.Session(load(), threads=1)
    first, waits, runs, peaks = 0.0, [], [], []
    for size in np.random.default_rng(0).permutation(sizes)[:count].tolist():
        feed = feed_of(size)
        new, again = milliseconds(session, feed), milliseconds(session, feed)
        first = first or new - again
        waits.append(new - again)
        runs.append(again)
        peaks.append(peak_mebibytes())
    return {
        "first": first,
        "median": statistics.median(waits),
        "mean": statistics.mean(waits),
        "run": statistics.median(runs),
        "one": peaks[0],
        "half": peaks[len(peaks) // 2],
        "all": peaks[-1],
    }


def against_fixed(case: str) -> float:
    """Return an open session's time over that of sessions for one shape, as a geometric mean."""
    load, feed_of, sizes = CASES[case]
    graph, ratios = load(), []
    general = xdl.Session(graph, threads=1)
    for size in sizes[25::100]:
        feed = feed_of(size)
        shapes = {name: array.shape for name, array in feed.items()}
        fixed = xdl.Session(graph, shapes=shapes, threads=1)
        turns = [milliseconds(general, feed) / milliseconds(fixed, feed) for _ in range(9)]
        ratios.append(statistics.median(turns))
        gc.collect()
    return statistics.geometric_mean(ratios)


def in_a_new_process(function: Callable[..., Any], *arguments: object) -> Any:
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(function, arguments)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--shapes", type=int, default=24, help="of each model, up to 200")
    count = parser.parse_args().shapes
    if not 1 <= count <= 200:
        parser.error("--shapes must be from 1 to 200")
    for case in CASES:
        with tempfile.TemporaryDirectory() as folder:
            os.environ["XDL_CACHE_DIR"] = folder
            cold = in_a_new_process(serve, case, count)
            kernels = len(list(Path(folder).rglob("*.kernel")))
            warm = in_a_new_process(serve, case, count)
            ratio = in_a_new_process(against_fixed, case)
        print(f"{case}: {kernels} kernels for {count} shapes")
        for name, figures in (("empty", cold), ("full", warm)):
            waits = "the first shape waits {first:.0f} ms; median {median:.0f}, mean {mean:.0f}"
            print(f"  {name} cache: {waits.format(**figures)}")
        print(f"  a repeated shape runs in {warm['run']:.1f} ms, {ratio:.2f} of a fixed session's")
        memory = "{one:.0f} MiB after one shape, {half:.0f} after half, {all:.0f} after all"
        print(f"  peak memory: {memory.format(**warm)}")


if __name__ == "__main__":
    main()
