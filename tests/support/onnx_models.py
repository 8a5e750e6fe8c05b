"""Builds small ONNX files for tests.

model = OnnxBuilder(opset=13)
x = model.input("x", (1, 3, 8, 8))
y = model.add("Relu", model.add("Conv", x, model.weights(4, 3, 3, 3), pads=[1, 1, 1, 1]))
path = model.save(tmp_path / "model.onnx", y)
"""

import numpy as np
from onnx import helper, numpy_helper, save


class OnnxBuilder:
    def __init__(self, opset=21, seed=0, prefix=""):
        """A `prefix` keeps the generated names of a subgraph apart from those around it."""
        self.prefix = prefix
        self.functions = []
        self.opsets = {"": opset}
        self.generator = np.random.default_rng(seed)
        self.nodes, self.inputs, self.initializers = [], [], []
        self._declared = {}

    def input(self, name, shape, dtype="float32"):
        """A dimension is a size, a symbol or None."""
        self.inputs.append(_declaration(name, shape, dtype))
        return name

    def weights(self, *shape):
        """Seeded random float32 weights, scaled to keep the activations near 1."""
        fan_in = np.prod(shape[1:]) if len(shape) > 1 else 4
        return (self.generator.standard_normal(shape) / np.sqrt(fan_in)).astype(np.float32)

    def constant(self, data, name=None):
        """Python's floats become float32, and its integers int64."""
        array = np.asarray(data)
        if array.dtype == np.float64 and not isinstance(data, np.ndarray | np.generic):
            array = array.astype(np.float32)
        name = name or f"{self.prefix}constant_{len(self.initializers)}"
        self.initializers.append(numpy_helper.from_array(array, name))
        return name

    def add(self, op, *inputs, name=None, outputs=1, domain="", **attributes):
        """Add a node, named like Conv_0 by default, and return its output's name or names.

        An input is a name, None if omitted, or a constant's data. `outputs` is a count or names.
        """
        default = f"{self.prefix}{op}_{len(self.nodes)}"
        if isinstance(outputs, int):
            outputs = [f"{default}:{position}" for position in range(outputs)]
        operands = [self._operand(operand) for operand in inputs]
        while operands and not operands[-1]:
            operands.pop()
        for key, value in attributes.items():
            if isinstance(value, np.ndarray):
                attributes[key] = numpy_helper.from_array(value)
        name = default if name is None else name
        self.nodes.append(
            helper.make_node(op, operands, outputs, name, domain=domain, **attributes)
        )
        self.opsets.setdefault(domain, 1)
        return outputs[0] if len(outputs) == 1 else outputs

    def declare(self, name, shape, dtype="float32"):
        """State an output's shape and type, which are otherwise left open."""
        self._declared[name] = _declaration(name, shape, dtype)
        return name

    def graph(self, *outputs):
        """Return the graph. Its outputs are the last node's, unless others are named."""
        declarations = [
            self._declared.get(name) or helper.make_empty_tensor_value_info(name)
            for name in outputs or self.nodes[-1].output
        ]
        return helper.make_graph(self.nodes, "test", self.inputs, declarations, self.initializers)

    def build(self, *outputs):
        opsets = [helper.make_opsetid(*entry) for entry in self.opsets.items()]
        return helper.make_model(
            self.graph(*outputs), opset_imports=opsets, ir_version=10, functions=self.functions
        )

    def save(self, path, *outputs):
        save(self.build(*outputs), path)
        return path

    def _operand(self, operand):
        if operand is None:
            return ""
        return operand if isinstance(operand, str) else self.constant(operand)


def _declaration(name, shape, dtype):
    element_type = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return helper.make_tensor_value_info(name, element_type, shape)
