"""Opset 23's attention, written for the older opsets that TI's tools read."""

import numpy as np
import pytest

import xdl
import xdl_onnx
from tests.onnx_frontend.checks import assert_like_onnxruntime, normal
from tests.support.onnx_models import OnnxBuilder

SEEN = normal(3, 5) > 0
HEADS = {"q_num_heads": 4, "kv_num_heads": 2}


@pytest.mark.parametrize(
    ("mask", "past", "attributes"),
    [
        (None, 0, {"is_causal": 1}),
        (None, 2, {"is_causal": 1, "scale": 0.3, "softcap": 0.7}),
        (SEEN & [[True], [False], [True]], 2, {}),
        (normal(2, 1, 3, 5), 2, {}),
    ],
)
def test_attention(tmp_path, mask, past, attributes):
    model = OnnxBuilder(23)
    feed = {"q": normal(2, 3, 32), "k": normal(2, 3, 16, seed=1), "v": normal(2, 3, 16, seed=2)}
    operands = [model.input(name, data.shape) for name, data in feed.items()]
    cache = [normal(2, 2, past, 8, seed=seed) for seed in (3, 4) if past]
    model.add("Attention", *operands, mask, *cache, outputs=1 + len(cache), **HEADS, **attributes)
    assert_like_onnxruntime(model.save(tmp_path / "model.onnx"), feed, opsets=(11, 21))


def test_scores_as_an_output_need_the_operator_itself(tmp_path):
    model = OnnxBuilder(23)
    x = model.input("x", (1, 2, 3, 4))
    model.add("Attention", x, x, x, outputs=["y", "", "", "scores"])
    graph = xdl.load(model.save(tmp_path / "model.onnx", "y", "scores"))
    with pytest.raises(xdl.ModelError, match="Choose opset 23"):
        xdl_onnx.save(graph, tmp_path / "written.onnx", opset=21)


@pytest.mark.parametrize("interleaved", [0, 1])
@pytest.mark.parametrize("has_positions", [False, True])
def test_rotary_embedding(tmp_path, interleaved, has_positions):
    model, rows = OnnxBuilder(23), (9,) if has_positions else (2, 3)
    operands = [model.input("x", (2, 4, 3, 8)), normal(*rows, 3), normal(*rows, 3, seed=1)]
    operands += [np.arange(2, 8).reshape(2, 3)] * has_positions
    model.add("RotaryEmbedding", *operands, interleaved=interleaved, rotary_embedding_dim=6)
    path = model.save(tmp_path / "model.onnx")
    assert_like_onnxruntime(path, {"x": normal(2, 4, 3, 8)}, opsets=(11, 21))
