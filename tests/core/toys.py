"""A backend whose verdicts a test dictates, and short ways to build graphs and plugins."""

from types import SimpleNamespace

import numpy as np

from xdl.ir import Graph, Node, Source, Value
from xdl.plugin import Backend, Executable, Limits, Refusal, evaluate_graph, hookimpl

FLOAT = np.dtype("float32")
REFERENCE = {"cpu:kernels": "reference"}


def plugin(**provided):
    """A plugin that provides these lists: `plugin(backends=[...], operators=[...])`."""

    def hook(items):
        return hookimpl(lambda: items)

    return SimpleNamespace(**{f"xdl_{role}": hook(items) for role, items in provided.items()})


class Toy(Backend):
    """Takes the nodes that `takes` likes, and runs them on the reference kernels."""

    def __init__(
        self, takes=lambda node: True, name="toy", limits=None, vetoes=lambda nodes: False
    ):
        self.name, self._takes, self._vetoes = name, takes, vetoes
        self._limits = limits or Limits()
        self.compiled = []
        """The graph and the calibration frames of each partition."""

    def check(self, node, context):
        if not self._takes(node):
            yield Refusal.of(node, "taste", node.op, "something else", "Change it.")

    def limits(self, context):
        return self._limits

    def veto(self, nodes, context):
        refusals = [Refusal.of(node, "veto", "this group", "another", "None.") for node in nodes]
        return refusals if self._vetoes(nodes) else []

    def compile(self, graph, context, calibration):
        self.compiled.append((graph, None if calibration is None else list(calibration)))
        return Evaluator(graph, context.operators)


class Evaluator(Executable):
    executor = "a toy"

    def __init__(self, graph, operators):
        self._graph, self._operators = graph, operators

    def run(self, inputs):
        return evaluate_graph(self._graph, self._operators, inputs)


def refusing(*operators, **settings):
    """A toy that takes all but these operators."""
    return Toy(lambda node: node.op not in operators, **settings)


def on(*backends, **provided):
    """The arguments of `Session` and `plan` that offer a model to these backends."""
    return {
        "backend": ",".join(backend.name for backend in backends) or "cpu",
        "plugins": [plugin(backends=backends, **provided)],
        "options": REFERENCE,
    }


def layout_of(plan):
    return [(partition.backend, partition.source_names) for partition in plan.partitions]


def listed_names(plan):
    return [name for partition in plan.partitions for name in partition.source_names]


def kinds(plan):
    return [node.kind for node in plan.graph.nodes]


class Builder:
    """Builds a graph call by call. A node and its result are named alike."""

    def __init__(self):
        self.inputs, self.nodes = [], []

    def input(self, name, shape, dtype=FLOAT, quantization=None):
        self.inputs.append(Value(name, np.dtype(dtype), shape, quantization))
        return self.inputs[-1]

    def add(self, op, *operands, name=None, source=None, domain="", **attributes):
        name = name or f"{op}_{len(self.nodes)}"
        inputs = [
            operand if operand is None or isinstance(operand, Value) else constant(operand)
            for operand in operands
        ]
        sources = [source or Source("test", op, name)]
        node = Node(op, inputs, [Value(name)], attributes, domain=domain, sources=sources)
        self.nodes.append(node)
        return node.outputs[0]

    def graph(self, *outputs):
        return Graph(self.inputs, list(outputs), self.nodes)


def constant(data):
    array = np.asarray(data)
    return Value.constant("constant", array.astype(FLOAT) if array.dtype.kind == "f" else array)


def chain(*operators, shape=(1, 4)):
    """A graph from 'x' to 'y' through these one-input operators."""
    builder = Builder()
    value = builder.input("x", shape)
    for op in operators[:-1]:
        value = builder.add(op, value)
    return builder.graph(builder.add(operators[-1], value, name="y"))


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(FLOAT)
