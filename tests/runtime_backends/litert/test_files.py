"""Whole files and pieces of them, against LiteRT on the whole file."""

import os

import pytest

from tests.runtime_backends.litert.placing import (
    assert_identical,
    backends,
    cut_at_random,
    rules,
    session_for,
)
from tests.support.corpus import MODELS, OTHER_MODELS
from tests.support.oracles import litert_runner, random_feed
from tests.support.resources import model_file
from tests.tflite_frontend.random_operators import CASES
from tests.tflite_frontend.random_operators_extended import EXTENDED_CASES, ExtendedCase

SEEDS = int(os.environ.get("XDL_LITERT_SEEDS", 0))
EVERY_FILE = [name for name in (*MODELS, *OTHER_MODELS) if name.endswith(".tflite")]
SMALL_FILES = [
    *("tiny_resnet8_int8.tflite", "tiny_kws_hybrid.tflite", "ds_cnn_s_int16x8.tflite"),
    *("mnist_lstm_f32.tflite", "keyword_svdf_int8.tflite"),
]
EVERY_CASE = CASES | EXTENDED_CASES


@pytest.mark.parametrize("name", EVERY_FILE if SEEDS else SMALL_FILES)
def test_a_corpus_model_equals_litert_whole_and_cut_at_random(name):
    path = model_file(name)
    whole = session_for(path)
    assert backends(whole) == ["tflitert"]
    feeds = [random_feed(whole.inputs, seed) for seed in range(2)]
    expected = list(map(litert_runner(path), feeds))
    pieces = [cut_at_random(path, seed) for seed in range(SEEDS or 1)]
    assert {name for session in pieces for name in backends(session)} == {"share", "tflitert"}
    for session in (whole, *pieces):
        for feed, due in zip(feeds, expected, strict=True):
            assert_identical(session.run(feed), due)


@pytest.mark.parametrize("case", list(EVERY_CASE)[:: 1 if SEEDS else 25], ids=str)
def test_an_operator_that_it_takes_equals_litert(case, tmp_path):
    op, variant = case
    model = ExtendedCase(variant, 0)
    EVERY_CASE[case](model, op)
    path = model.save(tmp_path / "model.tflite")
    session = session_for(path)
    if backends(session) != ["tflitert"]:
        assert not rules(session) & {"changed-operator", "litert-rejects"}
        return
    assert_identical(session.run(model.feed), litert_runner(path)(model.feed))
