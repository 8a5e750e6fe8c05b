"""Backends that are no accelerators: they share out what would run on the CPU."""

import numpy as np
import pytest

import xdl
from tests.core.toys import Builder, Toy, chain, layout_of, normal, on, refusing
from xdl.plugin import Estimate, Limits, Rewrite


class Timed(Toy):
    """Every node takes 1 ms here, and 10 ms on the CPU."""

    def estimate(self, graph, context):
        return Estimate(milliseconds=len(graph.nodes), basis="dictated")

    def estimate_fallback(self, graph, context):
        return Estimate(milliseconds=10 * len(graph.nodes), basis="dictated")


def runtime(*refused, name="runtime", **settings):
    backend = refusing(*refused, name=name, **settings)
    backend.is_accelerator = False
    return backend


def backends(plan):
    return [partition.backend for partition in plan.partitions]


def reasons(plan):
    return [(each.op, each.backend, each.rule, each.of_partition) for each in plan.refusals]


def test_its_share_is_not_offloaded_but_explained_and_estimated():
    builder = Builder()
    product = builder.add("MatMul", builder.input("x", (1, 4)), normal(4, 2))
    graph = builder.graph(builder.add("Gemm", product, normal(2, 3)))
    plan = xdl.plan(graph, **on(Timed(lambda node: node.op == "MatMul"), runtime()))
    assert [(each.backend, each.is_offloaded) for each in plan.partitions] == [
        ("toy", True),
        ("runtime", False),
    ]
    assert (plan.offloaded_macs, plan.total_macs, plan.boundary_bytes) == (8, 14, 24)
    assert reasons(plan) == [("Gemm", "toy", "taste", False)]
    assert plan.estimated_ms == 11


def test_alone_it_offloads_nothing():
    plan = xdl.plan(chain("Neg", "Abs", "Neg"), **on(runtime("Abs")))
    assert backends(plan) == ["runtime", "cpu", "runtime"]
    assert (plan.offloads, plan.delegates, plan.estimated_ms) == (False, True, None)
    assert reasons(plan) == [("Abs", "runtime", "taste", False)]


def test_named_first_it_chooses_first():
    plan = xdl.plan(chain("Neg", "Abs"), **on(runtime("Abs"), Toy()))
    assert (backends(plan), plan.refusals) == (["runtime", "toy"], [])


def test_returned_partitions_go_to_the_next_backend_that_takes_them():
    toy = refusing("Tanh", limits=Limits(partitions=0))
    choices = on(toy, runtime("Abs", "Sin"), runtime("Sin", name="other"))
    session = xdl.Session(chain("Neg", "Tanh", "Abs", "Sin"), **choices)
    assert layout_of(session.plan) == [
        ("runtime", ["Neg_0", "Tanh_1"]),
        ("other", ["Abs_2"]),
        ("cpu", ["y"]),
    ]
    assert [each for each in reasons(session.plan) if each[0] == "Sin"] == [
        ("Sin", "toy", "partition-count", True),
        ("Sin", "runtime", "taste", True),
        ("Sin", "other", "taste", True),
    ]
    x = normal(1, 4)
    np.testing.assert_allclose(session.run({"x": x})["y"], np.sin(np.abs(np.tanh(x))), atol=1e-6)


def test_a_returned_node_is_refused_if_any_fused_part_is():
    builder = Builder()
    product = builder.add("MatMul", builder.input("x", (1, 4)), normal(4, 2))
    graph = builder.graph(builder.add("Relu", product))
    plan = xdl.plan(graph, **on(Toy(vetoes=lambda nodes: True), runtime("Relu")))
    assert backends(plan) == ["cpu"]
    assert ("Relu", "runtime", "taste", True) in reasons(plan)


@pytest.mark.parametrize(
    ("refused", "expected"), [(["Neg"], ("toy", "Mul")), (["Neg", "Mul"], ("runtime", "Neg"))]
)
def test_its_nodes_are_rewritten_only_if_they_then_offload(refused, expected):
    rewrite = Rewrite("as_product", "Neg", lambda builder, x: builder.add("Mul", x, -1.0))
    plan = xdl.plan(chain("Neg"), **on(refusing(*refused), runtime(), rewrites=[rewrite]))
    assert [(each.backend, each.nodes[0].op) for each in plan.partitions] == [expected]


@pytest.mark.parametrize("seed", range(20))
def test_naming_one_changes_nothing_of_what_is_offloaded(seed):
    random, builder = np.random.default_rng(seed), Builder()
    values = [builder.input("x", (1, 4))]
    for op in random.choice(["Neg", "Tanh", "Sin", "Add", "Max"], 25):
        operands = random.choice(len(values), 2 if op in ("Add", "Max") else 1)
        values.append(builder.add(str(op), *(values[index] for index in operands)))
    graph = builder.graph(*values[-8:])
    toy = refusing("Tanh", "Max", "Sin", limits=Limits(partitions=2))
    alone, mixed = (xdl.Session(graph, **on(toy, *more)) for more in ([], [runtime("Sin", "Add")]))
    first, second = (
        [each.source_names for each in session.plan.partitions if each.is_offloaded]
        for session in (alone, mixed)
    )
    assert first == second
    np.testing.assert_equal(mixed.run({"x": normal(1, 4)}), alone.run({"x": normal(1, 4)}))
