"""TI's option keys: lists, limits, and the keys that are ignored or refused."""

import numpy as np
import pytest

import xdl
from tests.support.tflite_models import VALID, TfliteBuilder, options
from tests.tidl_backend.models import assert_emulates, broken_rules, placement

SCALE_TYPE = "advanced_options:quantization_scale_type"


@pytest.fixture
def network(model):
    x = model.conv(model.input("x", (1, 3, 10, 10)), 3, 4, name="first")
    x = model.add("MaxPool", model.add("Relu", x, name="relu"), kernel_shape=(3, 3), name="pool")
    model.conv(x, 4, 4, name="last")
    return model


@pytest.mark.parametrize(
    "given",
    [
        {"deny_list:layer_type": "MaxPool"},
        {"deny_list:layer_type": ["maxpool"]},
        {"deny_list": " MaxPool, "},
        {"deny_list:layer_name": "pool"},
        {"allow_list:layer_name": "first, relu,last"},
    ],
)
def test_lists_place_nodes(network, given):
    plan = network.plan(options=given)
    assert placement(plan) == [("tidl", ["first", "relu"]), ("cpu", ["pool"]), ("tidl", ["last"])]
    (refusal,) = plan.refusals
    assert next(iter(given)) in refusal.observed
    assert not plan.warnings


def test_a_denied_activation_does_not_fuse(network):
    plan = network.plan(options={"deny_list:layer_type": "Relu"})
    assert placement(plan) == [("tidl", ["first"]), ("cpu", ["relu"]), ("tidl", ["pool", "last"])]


def test_a_name_inside_a_qdq_unit_denies_the_whole_unit(model):
    x = model.quantized(model.input("x", (1, 8)), 0.1, np.int8(0))
    x = model.add("Relu", model.add("Add", x, x, name="add"), name="relu")
    model.quantized(x, 0.1, np.int8(0))
    assert model.plan().offloads
    assert not model.plan(options={"deny_list:layer_name": "relu"}).offloads


@pytest.mark.parametrize("entry", ["17", 17, "MAX_POOL_2D", "MaxPool2d", "3, 17"])
def test_tflite_types_go_by_number_or_name(tmp_path, entry):
    model = TfliteBuilder()
    x = model.add("TANH", [model.input((1, 4, 4, 2))], [model.tensor(name="tanh")])
    window = options("Pool2D", padding=VALID, strideH=2, strideW=2, filterHeight=2, filterWidth=2)
    model.add("MAX_POOL_2D", [x], [model.tensor(name="pool")], window)
    path = model.save(tmp_path / "model.tflite")
    plan = xdl.plan(path, "tidl", options={"deny_list:layer_type": entry})
    assert placement(plan) == [("tidl", ["tanh"]), ("cpu", ["pool"])]


@pytest.mark.parametrize(
    ("key", "entry", "nearest"),
    [
        ("deny_list:layer_type", "MaxPooling", "MaxPool"),
        ("deny_list:layer_name", "frist", "first"),
        ("allow_list:layer_name", "Last", "last"),
    ],
)
def test_an_entry_that_matches_nothing_is_warned_of(network, key, entry, nearest):
    (warning,) = network.plan(options={key: entry}).warnings
    assert f"'{entry}' in {key}" in warning
    assert f"Did you mean '{nearest}'?" in warning


def test_allow_and_deny_lists_exclude_each_other(network):
    with pytest.raises(xdl.UsageError, match="cannot be combined"):
        network.plan(options={"allow_list:layer_name": "first", "deny_list:layer_type": "Relu"})


@pytest.mark.parametrize(("given", "kept"), [({}, 16), ({"max_num_subgraphs": 3}, 3)])
def test_only_the_most_valuable_partitions_stay(model, given, kept):
    x = model.input("x", (1, 1, 4, 4))
    for width in range(1, 21):
        x = model.add("Ceil", model.conv(x, width, width + 1, (1, 1), name=f"conv{width}"))
    plan = model.plan(options=given)
    offloaded = [names for backend, names in placement(plan) if backend == "tidl"]
    assert offloaded == [[f"conv{width}"] for width in range(21 - kept, 21)]
    assert "partition-count" in broken_rules(plan)


def test_a_large_partition_is_split(network):
    plan = network.plan(options={"advanced_options:max_num_subgraph_nodes": 2})
    assert placement(plan) == [("tidl", ["first", "relu", "pool"]), ("tidl", ["last"])]


@pytest.mark.parametrize(("device", "given"), [("AM62", {}), ("AM68A", {"tidl_offload": False})])
def test_without_offload_every_node_says_why_and_nothing_is_calibrated(network, device, given):
    session = network.session(device, options=given)
    plan = session.plan
    assert not plan.offloads
    assert [(refusal.node, refusal.rule) for refusal in plan.refusals] == [
        (name, "tidl_offload") for name in ("first", "relu", "pool", "last")
    ]
    assert ("AM62 has no accelerator" in plan.refusals[0].observed) == (device == "AM62")
    (feed,) = network.feeds(1)
    ((name, expected),) = network.oracle()(feed).items()
    assert session.run(feed)[name] == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("sdk", ["11.2", 11.2, "11.02", "11_02_04_00", "11.2.0", "r11.2", "11.2.x"])
def test_sdk_spellings(network, sdk):
    assert network.plan(options={"sdk": sdk}).offloads


@pytest.mark.parametrize(
    ("key", "value", "reason"),
    [
        ("sdk", "11.20", "11.2"),
        ("sdk", "latest", "11.2"),
        ("tensor_bits", 12, "8, 16, 32"),
        ("max_num_subgraphs", 17, "1 to 16"),
        ("advanced_options:output_feature_16bit_names_list", "lats", "Did you mean 'last'"),
        ("advanced_options:mixed_precision_factor", 0.5, "above 1"),
        ("advanced_options:enable_custom_layers", 1, "TI's firmware"),
        (SCALE_TYPE, 2, "0, 1, 3, 4"),
        (SCALE_TYPE, 3, "TDA4VM cannot execute"),
        (SCALE_TYPE, 4, "TDA4VM cannot execute"),
        ("calibration_frames", 5, "advanced_options:calibration_frames"),
    ],
)
def test_what_cannot_be_honoured_is_refused_with_the_reason(network, key, value, reason):
    with pytest.raises(xdl.UsageError, match=reason):
        network.plan("TDA4VM", {key: value})


def test_a_typical_configuration_for_tis_tools_is_accepted_and_nothing_is_dropped_unsaid(network):
    neutral = {
        "tensor_bits": 8,
        "accuracy_level": 1,
        "advanced_options:output_feature_16bit_names_list": "",
        "advanced_options:params_16bit_names_list": [],
        "advanced_options:mixed_precision_factor": -1,
        "object_detection:meta_arch_type": -1,
        "deny_list:layer_type": "",
    }
    ignored = {
        "tidl_tools_path": "tools",
        "artifacts_folder": "artifacts",
        "debug_level": 0,
        "advanced_options:add_data_convert_ops": 3,
    }
    plan = network.plan(options={**neutral, **ignored})
    assert not plan.refusals
    notes = " ".join(note for note in plan.notes if "ignores" in note)
    assert [key for key in {**neutral, **ignored} if key in notes] == list(ignored)


@pytest.mark.parametrize(
    ("device", "scale_type", "said"),
    [
        ("TDA4VM", 0, "symmetric, per tensor, requantized by a bare shift"),
        ("TDA4VM", 1, "power-of-two scales"),
        ("AM68A", 0, "symmetric, per tensor, requantized by an 8-bit multiplier"),
        ("AM68A", 1, "power-of-two scales"),
        ("AM68A", 3, "asymmetric, per channel"),
    ],
)
def test_scale_types(network, device, scale_type, said):
    # Powers of two cost up to one bit, which is 6 dB.
    least = 24 if scale_type == 1 else 30
    session = assert_emulates(network, device, least=least, options={SCALE_TYPE: scale_type})
    assert said in session.plan.partitions[0].details["quantization"]


def test_calibration_frames_limits_the_data(model):
    model.add("Relu", model.input("x", (1, 64)))
    small, large = model.feeds(2)
    large["x"] *= 100
    key = "advanced_options:calibration_frames"
    (limited,) = model.session("AM68A", [small, large], {key: 1}).run(large).values()
    assert limited.max() == pytest.approx(small["x"].max(), rel=0.01)
    session = model.session("AM68A", [small, large], {key: 20})
    assert next(iter(session.run(large).values())).max() == pytest.approx(
        large["x"].max(), rel=0.01
    )
    assert any("the data has only 2" in note for note in session.plan.notes)
    assert any("at least 10" in note for note in session.plan.notes)
