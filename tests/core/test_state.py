"""Models that remember, and models with several entry points."""

import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

import xdl
from tests.core.toys import Toy, on
from xdl.cli import main
from xdl.ir import Builder
from xdl.plugin import Frontend, operator

SHAPE = (1, 4, 6, 6)
ONES = {"x": np.ones(SHAPE, np.float32)}


def accumulator(step=lambda builder, total: total, combine="Add"):
    """Adds its input to a total, and returns a step of that."""
    builder = Builder()
    total = builder.add(combine, builder.input("x", SHAPE), builder.input("before", SHAPE))
    y = builder.add("Identity", step(builder, total), name="y")
    graph = builder.graph(y, builder.add("Identity", total, name="after"))
    return replace(graph, state={"total": np.zeros(SHAPE, np.float32)})


def convolve(builder, total, size=3):
    weights = np.random.default_rng(0).random((4, 4, size, size), np.float32)
    return builder.add("Conv", total, weights, pads=[size // 2] * 4, layout="NCHW")


def level(session, feed=ONES):
    return session.run(feed)["y"].flat[0]


def test_state_is_carried_hidden_and_reset():
    session = xdl.Session(accumulator(), threads=1)
    assert [value.name for value in (*session.inputs, *session.outputs)] == ["x", "y"]
    session.run(ONES)["y"][...] = 99
    assert [level(session), level(session)] == [2, 3]
    session.reset()
    assert level(session) == 1


def test_threads_lose_no_update():
    session = xdl.Session(accumulator(), threads=1)
    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(level, [session] * 200)) == list(range(1, 201))


def test_a_run_that_fails_leaves_the_state():
    @operator("Small", shape=lambda x: x)
    def small(x):
        if x.max() > 10:
            raise ValueError("too large")
        return x

    graph = accumulator(lambda builder, total: builder.add("test:Small", total))
    session = xdl.Session(graph, plugins=[small])
    assert level(session) == 1
    with pytest.raises(xdl.ModelError, match="too large"):
        session.run({"x": ONES["x"] * 50})
    assert level(session) == 2


def test_calibration_sees_the_state_of_consecutive_frames():
    toy = Toy()
    session = xdl.Session(accumulator(), calibration=[ONES] * 3, **on(toy))
    ((graph, frames),) = toy.compiled
    position = [value.name for value in graph.inputs].index("before")
    assert [frame[position].max() for frame in frames] == [0, 1, 2]
    assert level(session) == 1


def test_tidl_follows_the_state_and_a_bundle_starts_afresh(tmp_path):
    graph, options = accumulator(convolve), {"partition_by_cost": False}
    exact = xdl.Session(graph, threads=1)
    session = xdl.Session(graph, "tidl", "AM68A", calibration=[ONES] * 4, options=options)
    assert session.plan.offloads
    assert session.plan.estimated_ms > 0
    runs = [session.run(ONES)["y"] for _ in range(2)]
    session.save(tmp_path / "a.xdl")
    runs.append(session.run(ONES)["y"])
    again = xdl.Session(tmp_path / "a.xdl")
    for result in runs:
        due = exact.run(ONES)["y"]
        np.testing.assert_allclose(result, due, atol=0.05 * due.max())
        np.testing.assert_array_equal(again.run(ONES)["y"], result)


def test_a_fixed_model_keeps_its_state(tmp_path):
    from xdl_fixing import fix

    def step(builder, total):
        return builder.add("GlobalMaxPool", convolve(builder, total), layout="NCHW")

    graph, options = accumulator(step), {"partition_by_cost": False}
    outcome = fix(graph, "tidl", "AM68A", options=options)
    assert outcome.applied
    before, after = xdl.Session(graph), xdl.Session(outcome.graph)
    for _ in range(2):
        np.testing.assert_allclose(level(after), level(before), rtol=1e-5)
    with pytest.raises(xdl.ModelError, match="keeps state"):
        fix(graph, "tidl", "AM68A", output=tmp_path / "fixed.onnx")


def test_state_that_does_not_fit_is_refused():
    with pytest.raises(xdl.ModelError, match="state does not fit"):
        xdl.Session(replace(accumulator(), state={"total": np.zeros(3, np.float32)}))


PLUGIN = """
from tests.core.test_state import Calculator
from xdl.plugin import hookimpl

@hookimpl
def xdl_frontends():
    return [Calculator()]
"""


class Calculator(Frontend):
    name = "calculator"

    def recognises(self, path, head):
        return head == b"calculator"

    def load(self, path):
        return self.load_signature(path, "Add")

    def load_signature(self, path, name):
        return replace(accumulator(combine=name), signatures=("Add", "Mul"))


@pytest.fixture
def calculator(tmp_path):
    (tmp_path / "model").write_text("calculator")
    (tmp_path / "calculator.py").write_text(PLUGIN)
    return tmp_path / "model", tmp_path / "calculator.py"


def test_signatures_share_their_state(calculator):
    model, plugin = calculator
    adding = xdl.Session(model, plugins=[plugin])
    multiplying, five = adding.signature("Mul"), {"x": ONES["x"] * 5}
    assert adding.signatures == multiplying.signatures == ("Add", "Mul")
    assert [level(adding), level(multiplying, five), level(adding)] == [1, 5, 6]
    multiplying.reset()
    assert level(adding) == 1
    assert level(xdl.Session(model, signature="Mul", plugins=[plugin]), five) == 0
    with pytest.raises(xdl.UsageError, match="Did you mean 'Mul'"):
        adding.signature("Mull")


def test_the_command_line_chooses_a_signature(calculator, capsys):
    model, plugin = map(str, calculator)
    assert main(["--plugin", plugin, "run", model, "--signature", "Mul", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["outputs"][0]["range"] == [0, 0]
    assert main(["--plugin", plugin, "check", model, "--signature", "Div"]) == 2
    assert "Add, Mul" in capsys.readouterr().err
