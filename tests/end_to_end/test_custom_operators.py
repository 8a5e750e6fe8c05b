"""A plugin's operator and its rewrite, in real ONNX and TFLite files, beside TIDL."""

import sys

import numpy as np
import pytest

import xdl
from tests.support.onnx_models import OnnxBuilder
from tests.support.oracles import assert_agrees, oracle_runner, random_feed
from tests.support.tflite_models import SAME, TfliteBuilder, options
from xdl.ir import Builder, Quantization, Value
from xdl.plugin import Backend

SHAPE = (1, 4, 6, 4)


def swish_function(x, *, beta):
    return x / (1 + np.exp(-beta * x))


def swish_in_steps(builder, x, *, beta):
    return builder.add("Mul", x, builder.add("Sigmoid", builder.add("Mul", x, beta)))


swish = xdl.operator("Swish1", domain="acme")(swish_function)
rewrite = xdl.rewrite(swish)(swish_in_steps)


def onnx_model(path, custom=True, quantized=False, op="Swish1"):
    """Conv, the operator, Conv. Without `custom` it is spelt out, for the oracle."""
    model = OnnxBuilder(opset=17)

    def requantize(x):
        parameters = (np.float32(1 / 32), np.int8(3))
        if not quantized:
            return x
        return model.add(
            "DequantizeLinear", model.add("QuantizeLinear", x, *parameters), *parameters
        )

    x = requantize(model.add("Conv", model.input("x", SHAPE), model.weights(4, 4, 1, 1), name="in"))
    if custom:
        x = model.add(op, x, domain="acme", name="act", beta=1.5)
    else:
        x = swish_in_steps(model, x, beta=1.5)
    model.add("Conv", requantize(x), model.weights(4, 4, 1, 1), name="out", outputs=["y"])
    return model.save(path / f"{custom}.onnx")


def tflite_model(path, dtype="float32", declared=SHAPE):
    """The operator between two pools that change nothing."""
    model = TfliteBuilder()
    quantization = {} if dtype == "float32" else {"scale": 1 / 32, "zero_point": 3}
    window = options("Pool2D", padding=SAME, strideH=1, strideW=1, filterHeight=1, filterWidth=1)
    x = model.input(SHAPE, dtype, name="x", **quantization)
    before, after, y = (
        model.tensor(shape, dtype, name=name, **quantization)
        for name, shape in (("in", SHAPE), ("act", declared), ("y", SHAPE))
    )
    model.add("MAX_POOL_2D", [x], [before], window)
    model.add_custom("Swish1", [before], [after], beta=1.5)
    model.add("MAX_POOL_2D", [after], [y], window)
    return model.save(path / "model.tflite")


def offloaded(path, *plugins, **arguments):
    inputs = xdl.Session(path, plugins=plugins).inputs
    frames = [random_feed(inputs, seed) for seed in range(20)]
    session = xdl.Session(path, "tidl", "AM68A", calibration=frames, plugins=plugins, **arguments)
    return session, frames[0]


def backends(session):
    return [partition.backend for partition in session.plan.partitions]


def decibels(actual, expected):
    return 10 * np.log10(np.sum(expected**2) / np.sum((actual - expected) ** 2))


@pytest.mark.parametrize("quantized", [False, True])
@pytest.mark.parametrize("domain", ["acme", None])
def test_an_onnx_node_agrees_with_its_standard_spelling(tmp_path, quantized, domain):
    operator = xdl.operator("Swish1", domain=domain)(swish_function)
    session = xdl.Session(onnx_model(tmp_path, quantized=quantized), plugins=[operator])
    feed = random_feed(session.inputs)
    assert_agrees(session.run(feed), oracle_runner(onnx_model(tmp_path, False, quantized))(feed))


@pytest.mark.parametrize("dtype", ["float32", "int8", "uint8"])
@pytest.mark.parametrize("domain", ["acme", None])
def test_the_same_operator_serves_a_tflite_custom_operator(tmp_path, dtype, domain):
    operator = xdl.operator("Swish1", domain=domain)(swish_function)
    session = xdl.Session(tflite_model(tmp_path, dtype), plugins=[operator])
    x = random_feed(session.inputs)["x"]
    if dtype == "float32":
        expected = swish_function(x, beta=1.5)
    else:
        expected = np.rint(swish_function((x.astype(float) - 3) / 32, beta=1.5) * 32) + 3
    assert_agrees(session.run({"x": x}), {"y": expected.astype(dtype)})


def test_domains_keep_namesakes_apart(tmp_path):
    other = xdl.operator("Swish1", domain="other")(swish_function)
    with pytest.raises(xdl.ModelError, match="acme:Swish1"):
        xdl.plan(onnx_model(tmp_path), plugins=[other])
    with pytest.raises(xdl.BackendError, match="both provide 'Swish1'"):
        xdl.plan(tflite_model(tmp_path), plugins=[swish, other])
    with pytest.raises(xdl.ModelError, match="acme:Relu"):
        xdl.plan(onnx_model(tmp_path, op="Relu"))


def test_tidl_does_not_take_a_namesake_of_a_listed_operator(tmp_path):
    namesake = xdl.operator("Relu", domain="acme")(swish_function)
    (refusal,) = xdl.plan(onnx_model(tmp_path, op="Relu"), "tidl", plugins=[namesake]).refusals
    assert (refusal.node, refusal.rule) == ("act", "unsupported-operator")


MODELS = {
    "onnx": onnx_model,
    "qdq": lambda path: onnx_model(path, quantized=True),
    "tflite": tflite_model,
    "int8": lambda path: tflite_model(path, "int8"),
}


@pytest.mark.parametrize("make", MODELS.values(), ids=MODELS)
@pytest.mark.parametrize(
    ("plugins", "layout"), [([swish], ["tidl", "cpu", "tidl"]), ([swish, rewrite], ["tidl"])]
)
def test_it_runs_between_partitions_and_its_rewrite_joins_them(tmp_path, make, plugins, layout):
    path = make(tmp_path)
    session, feed = offloaded(path, *plugins)
    assert backends(session) == layout
    assert session.plan.partitions[len(layout) // 2].source_names.count("act") == 1
    assert any("swish_in_steps" in note for note in session.plan.notes) == (rewrite in plugins)
    actual, expected = session.run(feed)["y"], xdl.Session(path, plugins=[swish]).run(feed)["y"]
    assert actual.dtype == expected.dtype
    assert np.array_equal(actual, expected) or decibels(actual * 1.0, expected * 1.0) > 25


def test_each_node_of_a_rewrite_is_a_layer_of_its_own(tmp_path):
    (partition,) = xdl.plan(onnx_model(tmp_path), "tidl", plugins=[swish, rewrite]).partitions
    types = [layer.type.removeprefix("TIDL_").removesuffix("Layer") for layer in partition.layers]
    assert types == ["Convolution", "EltWise", "Sigmoid", "EltWise", "Convolution"]


def test_a_rewrite_can_be_declined_denied_or_turned_off(tmp_path):
    path = onnx_model(tmp_path)
    declining = xdl.rewrite(swish)(lambda builder, x, beta: None)
    for session, _ in (
        offloaded(path, swish, declining),
        offloaded(path, swish, rewrite, options={"rewrites": 0}),
        offloaded(path, swish, rewrite, options={"deny_list:layer_name": "act"}),
    ):
        assert backends(session) == ["tidl", "cpu", "tidl"]


def test_a_backend_that_takes_the_operator_gets_it_whole(tmp_path):
    class Native(Backend):
        name, operators, compile = "native", {"acme:Swish1"}, None

    plan = xdl.plan(onnx_model(tmp_path), "tidl,native", plugins=[swish, rewrite, Native()])
    assert [partition.backend for partition in plan.partitions] == ["tidl", "native", "tidl"]


@pytest.mark.parametrize(
    ("body", "problem"),
    [
        (lambda b, x, beta: swish_in_steps(b, x, beta=1.0), "differs from the operator's function"),
        (lambda b, x, beta: b.add("Min", swish_in_steps(b, x, beta=beta), 6.0), "differs"),
        (lambda b, x, beta: b.add("Sqrt", x), "differs .* by up to inf"),
        (lambda b, x, beta: b.add("Flatten", x), "gives float32 1x96"),
        (lambda b, x, beta: [x, x], "2 results where 1"),
        (lambda b, x, beta: b.add("Nothing", x), "no plugin provides: Nothing"),
        (lambda b, x, beta: b.add("Add", x, np.ones(5, np.float32)), "do not broadcast"),
        (lambda b, x, beta: 3, "returned 3"),
        (lambda b, x: x, "beta"),
    ],
)
def test_a_wrong_rewrite_is_an_error_that_names_it(tmp_path, body, problem):
    wrong = xdl.rewrite(swish, name="wrong")(body)
    with pytest.raises(xdl.BackendError, match=f"rewrite 'wrong' .*'act'.*{problem}"):
        xdl.plan(onnx_model(tmp_path), "tidl", plugins=[swish, wrong])


def test_a_rewrite_with_constants_several_outputs_and_a_clamp():
    @xdl.operator("Both")
    def both(x, y, gain):
        return x * gain + y, x

    @xdl.rewrite(both)
    def apart(builder, x, y, gain):
        return builder.add("Add", builder.add("Mul", x, gain), y), x

    builder = Builder()
    x = builder.input("x", SHAPE)
    gain = builder.constant(np.int8([[[10, 20, 30, 40]]]), Quantization(0.05))
    node = builder.add_node("Both", [x, x, gain], [Value("y"), Value("z")], clamp=(-1, 2))
    session, feed = offloaded(builder.graph(*node.outputs), both, apart)
    assert backends(session) == ["tidl"]
    outputs = session.run(feed)
    assert decibels(outputs["y"], np.clip(feed["x"] * [1.5, 2, 2.5, 3], -1, 2)) > 25
    assert decibels(outputs["z"] + 1e-9, feed["x"].astype(float)) > 25


@pytest.mark.parametrize(
    ("function", "rule", "problem"),
    [
        (lambda x, beta: x[..., 0], lambda x, beta: x, "float32 1x4x6 for 'act'"),
        (lambda x, beta: x.astype(float), lambda x, beta: x.shape, "float64 1x4x6x4 for 'act'"),
        (lambda x, beta: x[..., 0], None, "float32 1x4x6 for 'act'"),
        (lambda x, beta: x > 0, None, "bool 1x4x6x4 for 'act'"),
        (lambda x, beta: (x, x), None, "2 results where 1"),
        (lambda x, beta: None, None, "object scalar"),
        (lambda x, beta: x, lambda x, beta: "same", "'same'"),
    ],
)
def test_a_wrong_result_is_an_error_that_names_the_plugin(tmp_path, function, rule, problem):
    operator = xdl.operator("Swish1", shape=rule)(function)
    feed = {"x": np.ones(SHAPE, np.float32)}
    with pytest.raises(xdl.BackendError, match=f"lugin 'Swish1' .*returned {problem}"):
        xdl.Session(tflite_model(tmp_path), plugins=[operator]).run(feed)


def test_a_drift_into_float64_is_blamed_on_the_plugin_and_not_on_the_next_node(tmp_path):
    operator = xdl.operator("Swish1")(lambda x, beta: x * np.float64(beta))
    with pytest.raises(xdl.BackendError, match="Plugin 'Swish1' returned float64"):
        xdl.plan(onnx_model(tmp_path), plugins=[operator])


def test_a_shape_that_the_converter_left_out_is_found(tmp_path):
    plan = xdl.plan(tflite_model(tmp_path, declared=()), plugins=[swish])
    assert plan.graph.outputs[0].shape == SHAPE


def test_an_attribute_that_the_function_lacks_names_the_plugin(tmp_path):
    with pytest.raises(xdl.ModelError, match=r"Plugin 'Swish1' cannot compute node 'act'.*beta"):
        xdl.plan(onnx_model(tmp_path), plugins=[xdl.operator("Swish1")(lambda x: x)])


def test_a_rule_that_returns_its_input_does_not_mean_its_contents():
    builder = Builder()
    total = builder.add("Add", builder.input("x", (1,)), builder.add("Twice", [4.0]), name="y")
    twice = xdl.operator("Twice", shape=lambda x: x)(lambda x: 2 * x)
    assert xdl.Session(builder.graph(total), plugins=[twice]).run({"x": [1]})["y"].tolist() == [9]


def single(*inputs, dtype="float32", shape=(1, 8), kind="Mine", declared=None):
    """A graph of one node from 'x' to 'y'."""
    builder = Builder()
    y = builder.add(kind, builder.input("x", shape, dtype), *inputs, name="y")
    y.dtype = declared
    return builder.graph(y)


def insists_on_positives(x):
    assert (x > 0).all()
    return x


@pytest.mark.parametrize(
    ("function", "rule", "x"),
    [
        (lambda x: x[x > 1e4], None, np.float32([1, 2e4, 3e4])),
        (lambda x: x[x == 7], None, np.int64([7, 1, 7])),
        (lambda x: x[x < 1e4], lambda x: (None,), np.float32([1, 2e4, 3])),
        (lambda x: np.int32([{2: 5, 3: 6}[key] for key in x]), None, np.int64([2, 3])),
        (insists_on_positives, None, np.float32([1, 2])),
    ],
)
def test_functions_of_which_samples_tell_little(function, rule, x):
    operator = xdl.operator("Mine", shape=rule)(function)
    session = xdl.Session(single(dtype=x.dtype, shape=x.shape), plugins=[operator])
    np.testing.assert_array_equal(session.run({"x": x})["y"], function(x), strict=True)


@pytest.mark.parametrize(
    ("function", "rule", "problem"),
    [
        (lambda x: x[x < 1e4], None, "returns None, if the shape depends on the data"),
        (lambda x: x[x > 0].astype(float), None, "returned float64"),
        (lambda x: x[x > 0].astype(float), lambda x: None, "returned float64"),
        (lambda x: "text", lambda x: None, "returned <U4"),
        (lambda x: x, lambda x: (-1,), "with None for a size"),
        (lambda x: sys.exit(0), None, "SystemExit"),
        (lambda x: sys.exit(0), lambda x: x, "SystemExit"),
    ],
)
def test_faults_that_depend_on_the_data_name_the_plugin(function, rule, problem):
    graph = single(shape=(2,), declared=np.dtype("float32"))
    plugins = [xdl.operator("Mine", shape=rule)(function)]
    with pytest.raises(xdl.BackendError, match=f"lugin 'Mine'.*{problem}"):
        xdl.Session(graph, plugins=plugins).run({"x": [1, 2e4]})


def test_an_operator_without_inputs_may_have_a_bare_shape():
    builder = Builder()
    y = builder.add("Add", builder.input("x", (2,)), builder.add("Ramp", size=2), name="y")
    ramp = xdl.operator("Ramp", shape=lambda size: (size,))(lambda size: np.arange(size, dtype="f"))
    session = xdl.Session(builder.graph(y), plugins=[ramp])
    assert session.run({"x": [1, 1]})["y"].tolist() == [1, 2]


def test_a_failing_count_of_macs_names_the_plugin():
    with pytest.raises(xdl.XdlError, match="Plugin 'Mine'"):
        xdl.plan(single(), plugins=[xdl.operator("Mine", macs=lambda node: {}[0])(np.tanh)])


def into(source, kind, name="expand"):
    return xdl.rewrite(source, name=name)(lambda builder, x: builder.add(kind, x))


TANHS = [xdl.operator(name)(np.tanh) for name in ("Mine", "Other")]


def plan_with(*rewrites, kind="Mine", device="AM68A", operators=TANHS):
    return xdl.plan(single(shape=SHAPE, kind=kind), "tidl", device, plugins=[*operators, *rewrites])


def test_a_rewrite_may_use_what_another_of_its_name_rewrites():
    plan = plan_with(into("Other", "Tanh"), into("Mine", "Other"))
    assert [(node.kind, node.name) for node in plan.graph.nodes] == [("Tanh", "y")]
    assert plan.offloads


def test_rival_rewrites_are_an_error_for_those_who_use_the_operator():
    rivals = [into("Mine", "Tanh"), into("Mine", "Tanh")]
    assert plan_with(*rivals, kind="Tanh").offloads
    with pytest.raises(xdl.BackendError, match="both provide 'expand'"):
        plan_with(*rivals)


@pytest.mark.parametrize(
    ("rewrites", "device"),
    [
        ([into("Mine", "Other")], "AM68A"),
        ([into("Mine", "Other"), into("Other", "Mine")], "AM68A"),
        ([into("Mine", "Tanh")], "AM62"),
    ],
)
def test_a_rewrite_that_offloads_nothing_leaves_the_operator_alone(rewrites, device):
    plan = plan_with(*rewrites, device=device)
    assert [node.kind for node in plan.graph.nodes] == ["Mine"]
    assert not any("Rewrote" in note for note in plan.notes)


def test_a_rewrite_finds_its_operator_by_the_models_name_or_says_which_to_write():
    assert plan_with(into("acme:Mine", "Tanh"), kind="acme:Mine").offloads
    operators = [xdl.operator("Mine", domain="acme")(np.tanh)]
    (warning,) = plan_with(into("Mine", "Tanh"), kind="acme:Mine", operators=operators).warnings
    assert "Write 'acme:Mine'" in warning


def test_a_rewrite_that_is_right_on_part_of_the_domain():
    assert not plan_with(into("Mine", "Tanh")).warnings
    capped = xdl.operator("Mine")(lambda x: np.clip(x, 0, 255))
    (warning,) = plan_with(into(capped, "Relu"), operators=[capped]).warnings
    assert "inputs in the hundreds" in warning
    for graph, function in (
        (single(dtype="int32"), lambda x: np.minimum(x, 3)),
        (single(shape=(1,)), lambda x: np.where(abs(x - 2) < 0.5, 0, x)),
    ):
        plugins = [xdl.operator("Mine")(function), into("Mine", "Identity")]
        with pytest.raises(xdl.BackendError, match="differs from the operator's function"):
            xdl.plan(graph, "tidl", plugins=plugins)


def test_a_rewrite_gets_the_operators_defaults():
    @xdl.operator("Mine")
    def affine(x, bias=None, *, gain=2.0):
        return x * gain

    @xdl.rewrite(affine)
    def product(builder, x, bias, *, gain):
        return builder.add("Mul", x, gain) if bias is None else None

    assert plan_with(product, operators=[affine]).offloads


def test_a_result_in_another_byte_order_is_made_native():
    swapped = xdl.operator("Mine")(lambda x: x.astype(x.dtype.newbyteorder()))
    y = xdl.Session(single(shape=(2,)), plugins=[swapped]).run({"x": [1, 2]})["y"]
    np.testing.assert_array_equal(y, np.float32([1, 2]), strict=True)
