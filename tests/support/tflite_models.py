"""Builds small TFLite files for tests, on LiteRT's own copy of the schema.

model = TfliteBuilder()
x = model.input((1, 8, 8, 3), "int8", scale=0.02, zero_point=-3)
y = model.tensor((1, 4, 4, 3), "int8", scale=0.02, zero_point=-3)
window = options("Pool2D", strideH=2, strideW=2, filterHeight=2, filterWidth=2)
model.add("MAX_POOL_2D", [x], [y], window)
path = model.save(tmp_path / "model.tflite")
"""

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from flatbuffers import flexbuffers

SAME, VALID = schema.Padding.SAME, schema.Padding.VALID
_LAST_BYTE_CODE = schema.BuiltinOperator.PLACEHOLDER_FOR_GREATER_OP_CODES


def options(table, **fields):
    """An options table, such as "Conv2D", with fields by the object API's names."""
    made = getattr(schema, f"{table}OptionsT")()
    for name, value in fields.items():
        assert hasattr(made, name), name
        setattr(made, name, value)
    return made


def _type_name(dtype):
    if isinstance(dtype, str) and dtype.isupper():
        return dtype
    return "STRING" if np.dtype(dtype).kind in "OSU" else np.dtype(dtype).name.upper()


def _stored(array):
    if array.dtype.kind not in "OU":
        return array.tobytes()
    strings = [string.encode() for string in array.ravel()]
    ends = np.cumsum([4 * (len(strings) + 2), *map(len, strings)])
    return np.int32([len(strings), *ends]).tobytes() + b"".join(strings)


class TfliteBuilder:
    """Tensors are their indices. `model` and `subgraph` are open, for tests of odd files."""

    def __init__(self, parent=None):
        """With a `parent`, this builds a further subgraph of its model, whose number is `index`."""
        self.subgraph = schema.SubGraphT()
        self.subgraph.tensors, self.subgraph.operators, self.subgraph.inputs = [], [], []
        self.subgraph.outputs = []
        self.model = parent.model if parent else schema.ModelT()
        if parent is None:
            self.model.version, self.model.subgraphs, self.model.signatureDefs = 3, [], []
            self.model.operatorCodes, self.model.buffers = [], [schema.BufferT()]
        self.index = len(self.model.subgraphs)
        self.model.subgraphs.append(self.subgraph)

    def returns(self, *outputs):
        """End a further subgraph, and give its number."""
        self.subgraph.outputs = list(outputs)
        return self.index

    def sign(self, key, inputs, outputs):
        """Make this subgraph a signature. Its inputs and outputs are tensors by name."""
        maps = [
            [schema.TensorMapT(name, index) for name, index in tensors.items()]
            for tensors in (inputs, outputs)
        ]
        self.model.signatureDefs.append(schema.SignatureDefT(*maps, key, self.index))

    def variable(self, *arguments, **keywords):
        index = self.tensor(*arguments, **keywords)
        self.subgraph.tensors[index].isVariable = True
        return index

    def tensor(self, shape=(), dtype="float32", scale=None, zero_point=0, axis=0, name=None):
        """Both runtimes derive the shapes of results, so those may be left out.

        A type in capitals is the schema's own, such as "RESOURCE".
        """
        tensor = schema.TensorT()
        tensor.name = f"t{len(self.subgraph.tensors)}" if name is None else name
        tensor.shape = list(shape)
        tensor.type = getattr(schema.TensorType, _type_name(dtype))
        if scale is not None:
            scales = np.atleast_1d(np.float32(scale))
            tensor.quantization = record = schema.QuantizationParametersT()
            record.scale, record.quantizedDimension = scales, axis
            record.zeroPoint = np.broadcast_to(zero_point, scales.shape).astype(np.int64)
        self.subgraph.tensors.append(tensor)
        return len(self.subgraph.tensors) - 1

    def input(self, *arguments, **keywords):
        self.subgraph.inputs.append(self.tensor(*arguments, **keywords))
        return self.subgraph.inputs[-1]

    def constant(self, data, **quantization):
        """Python's integers become int32, and its floats float32."""
        array = np.asarray(data)
        if not isinstance(data, np.ndarray | np.generic):
            array = array.astype(np.float32 if array.size and array.dtype.kind == "f" else np.int32)
        index = self.tensor(array.shape, array.dtype, **quantization)
        buffer = schema.BufferT()
        buffer.data = np.frombuffer(_stored(array), np.uint8)
        self.subgraph.tensors[index].buffer = len(self.model.buffers)
        self.model.buffers.append(buffer)
        return index

    def add(self, op, inputs, outputs, table=None):
        """Add a builtin by its name. An omitted input is -1."""
        operator = self._operator(getattr(schema.BuiltinOperator, op), inputs, outputs)
        kind = type(table).__name__.removesuffix("T")
        if hasattr(schema.BuiltinOptions2, kind):
            operator.builtinOptions2 = table
            operator.builtinOptions2Type = getattr(schema.BuiltinOptions2, kind)
        elif table is not None:
            operator.builtinOptions = table
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, kind)
        return outputs[0] if outputs else None

    def add_custom(self, name, inputs, outputs, **attributes):
        operator = self._operator(schema.BuiltinOperator.CUSTOM, inputs, outputs)
        operator.customOptions = np.frombuffer(flexbuffers.Dumps(attributes), np.uint8)
        self.model.operatorCodes[-1].customCode = name
        return outputs[0]

    def build(self, *outputs):
        """Return the file's bytes. Its outputs are the last operator's, unless others are given."""
        self.subgraph.outputs = list(outputs or self.subgraph.operators[-1].outputs)
        builder = flatbuffers.Builder()
        builder.Finish(self.model.Pack(builder), b"TFL3")
        return bytes(builder.Output())

    def save(self, path, *outputs):
        path.write_bytes(self.build(*outputs))
        return path

    def _operator(self, number, inputs, outputs):
        code, operator = schema.OperatorCodeT(), schema.OperatorT()
        code.builtinCode, code.deprecatedBuiltinCode = number, min(number, _LAST_BYTE_CODE)
        operator.opcodeIndex = len(self.model.operatorCodes)
        operator.inputs, operator.outputs = list(inputs), list(outputs)
        self.model.operatorCodes.append(code)
        self.subgraph.operators.append(operator)
        return operator


def with_every_result_as_output(source, path):
    """Write a copy of a model in which each operator's first result is an output."""
    opened = TfliteBuilder()
    opened.model = schema.ModelT.InitFromPackedBuf(source.read_bytes(), 0)
    opened.subgraph = opened.model.subgraphs[0]
    return opened.save(path, *(operator.outputs[0] for operator in opened.subgraph.operators))
