"""Layers with weights or state against LiteRT's reference kernels, over consecutive runs."""

import os

import numpy as np
import pytest

import xdl
from tests.support.oracles import assert_agrees, litert_runner
from tests.tflite_frontend.random_layers import LAYERS, Layer

QUICK_SEEDS = 3
WIDE_SEEDS = int(os.environ.get("XDL_SEEDS", "12"))
every_layer = pytest.mark.parametrize(("op", "form"), sorted(LAYERS))


def check_layer(op, form, seed, folder, kernels):
    layer = Layer(form, seed)
    LAYERS[op, form](layer, op)
    path = layer.save(folder / f"{seed}.tflite")
    session = xdl.Session(path, threads=1, options=kernels and {"cpu:kernels": kernels})
    oracle, feeds = litert_runner(path), [layer.feed() for _ in range(3)]
    results = [session.run(feed) for feed in feeds]
    for feed, result in zip(feeds, results, strict=True):
        assert_agrees(result, oracle(feed))
    session.reset()
    np.testing.assert_equal(session.run(feeds[0]), results[0])


@every_layer
def test_reference_kernels_agree_with_litert(op, form, tmp_path):
    for seed in range(QUICK_SEEDS):
        check_layer(op, form, seed, tmp_path, "reference")


@pytest.mark.slow
@every_layer
def test_more_seeds_and_the_default_kernels_agree_with_litert(op, form, tmp_path):
    for seed in range(QUICK_SEEDS, WIDE_SEEDS):
        check_layer(op, form, seed, tmp_path, None if seed % 10 == QUICK_SEEDS else "reference")
