"""The one-operator models of the frontends' and the kernels' own tests, for TIDL to meet."""

from functools import partial

from tests.cpu_fallback.operators import cases as kernels
from tests.mxnet_frontend.recorded import FIXTURES, names_in, read_case
from tests.onnx_frontend import random_operators as onnx
from tests.tflite_frontend.random_layers import LAYERS, Layer
from tests.tflite_frontend.random_operators import CASES
from tests.tflite_frontend.random_operators_extended import EXTENDED_CASES, ExtendedCase


def _onnx(build, op, opset, seed, folder):
    case = onnx.Case(opset, seed)
    build(case, op)
    return case.save(folder / "model.onnx"), case.feed


def _tflite(build, op, variant, seed, folder):
    case = ExtendedCase(variant, seed)
    build(case, op)
    return case.save(folder / "model.tflite"), case.feed


def _layer(build, op, form, seed, folder):
    layer = Layer(form, seed)
    build(layer, op)
    return layer.save(folder / "model.tflite"), layer.feed()


def _mxnet(archive, name, seed, folder):
    case = read_case(archive, name)
    return case.write(folder), case.feed


def _makers(make, table):
    return {f"{op} {form}": partial(make, build, op, form) for (op, form), build in table.items()}


# Each takes a seed and a folder, and returns a model's path and a feed.
MODELS = {
    "onnx": _makers(_onnx, onnx.CASES | onnx.QUANTIZED_CASES | kernels.CASES),
    "tflite": _makers(_tflite, CASES | EXTENDED_CASES),
    "tflite layers": _makers(_layer, LAYERS),
    "mxnet": {
        name: partial(_mxnet, FIXTURES / file, name)
        for file in ("operators.npz", "recurrent.npz")
        for name in names_in(FIXTURES / file)
    },
}
