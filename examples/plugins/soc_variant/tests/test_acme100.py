from pathlib import Path

import numpy as np
import pytest
import xdl_device_acme100 as plugin

import xdl
from xdl.testing import Builder

MODEL = Path(__file__).parents[1] / "model.onnx"


@pytest.mark.parametrize(
    ("device", "rule"),
    [("AM62A", "conv-stride-3"), ("ACME100", "acme-dilation"), ("roadrunner", "acme-dilation")],
)
def test_one_rule_more_and_one_fewer(device, rule):
    (refusal,) = xdl.plan(MODEL, device=device, plugins=[plugin]).refusals
    assert refusal.rule == rule


def test_what_it_offloads_stays_close_to_the_cpu():
    feed = {"x": np.random.default_rng(0).standard_normal((1, 4, 24, 24), np.float32)}
    session = xdl.Session(MODEL, device="ACME100", calibration=[feed], plugins=[plugin])
    assert [partition.backend for partition in session.plan.partitions] == ["tidl", "cpu"]
    expected = xdl.Session(MODEL).run(feed)["dilated"]
    tolerance = 0.02 * np.ptp(expected)  # Five steps of 8 bits.
    np.testing.assert_allclose(session.run(feed)["dilated"], expected, rtol=0, atol=tolerance)


@pytest.mark.parametrize(("options", "count"), [({}, 2), ({"max_num_subgraphs": 16}, 3)])
def test_its_default_limits_the_partitions_until_the_user_says_otherwise(options, count):
    builder = Builder()
    x = builder.input("x", (1, 4, 8, 8))
    for _ in range(3):
        x = builder.add("LogSoftmax", builder.add("Conv", x, np.ones((4, 4, 1, 1), np.float32)))
    plan = xdl.plan(builder.graph(x), device="ACME100", options=options, plugins=[plugin])
    assert [partition.backend for partition in plan.partitions].count("tidl") == count


def test_it_shows_its_own_clocks_and_memories():
    facts = plugin.ACME100.facts()
    assert "500 MHz" in facts["accelerator"]
    assert "L3 512 KiB" in facts["memory"]
