"""Erf and Gelu against the C library's error function."""

import math

import numpy as np
import pytest

import xdl
from xdl.ir import Builder


def run(op, x, kernels="reference", **attributes):
    builder = Builder()
    graph = builder.graph(builder.add(op, builder.input("x", x.shape, x.dtype), **attributes))
    (result,) = xdl.Session(graph, options={"cpu:kernels": kernels}).run({"x": x}).values()
    return result


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_erf_is_as_exact_as_its_type(dtype):
    x = np.concatenate([np.linspace(-7, 7, 20011), np.geomspace(1e-30, 1, 500)]).astype(dtype)
    expected = np.array([math.erf(number) for number in x.tolist()]).astype(dtype)
    np.testing.assert_array_max_ulp(run("Erf", x), expected, maxulp=4 if dtype is np.float64 else 1)


def test_generated_erf_and_gelu_are_exact_to_a_few_places():
    x = np.concatenate([np.linspace(-7, 7, 20011), np.geomspace(1e-30, 1, 500)]).astype(np.float32)
    expected = np.float32([math.erf(number) for number in x.tolist()])
    np.testing.assert_array_max_ulp(run("Erf", x, "generated"), expected, maxulp=6)
    expected = [number / 2 * math.erfc(-number / math.sqrt(2)) for number in x.tolist()]
    np.testing.assert_allclose(run("Gelu", x, "generated"), expected, rtol=5e-6)


def test_erf_of_special_numbers():
    x = np.float32([np.nan, np.inf, -np.inf, 3e38, 0])
    np.testing.assert_array_equal(run("Erf", x), np.float32([np.nan, 1, -1, 1, 0]), strict=True)
    assert run("Erf", np.array(0.5, np.float32)) == np.float32(math.erf(0.5))


def test_gelu_refuses_an_unknown_approximation():
    with pytest.raises(xdl.ModelError, match="none or tanh"):
        run("Gelu", np.ones(2, np.float32), approximate="sigmoid")
