"""Operators that TI lists and that xdl does not model."""

import pytest

import xdl
from xdl.ir import Builder


@pytest.mark.parametrize(("sdk", "words"), [("11.2", "lists TopK, but"), ("9.0", "has no TopK")])
def test_the_refusal_does_not_blame_tidl_for_what_xdl_lacks(sdk, words):
    builder = Builder()
    graph = builder.graph(*builder.add_node("TopK", [builder.input("x", (1, 9)), [2]], 2).outputs)
    (refusal,) = xdl.plan(graph, "tidl", "AM68A", options={"sdk": sdk}).refusals
    assert words in refusal.observed
