"""Models that give prepared outputs, chosen by the colour of the picture."""

import numpy as np
import onnx
from onnx import helper, numpy_helper
from PIL import ExifTags, Image

STEP = 8
"""Picture `n` has `n * STEP` of red, which survives JPEG."""


def save_scripted_model(path, size, outputs):
    """`outputs` has a first axis with one entry for each picture. `size` is the input's."""
    constants = {"red": np.array([0]), "step": np.float32(STEP), "one": np.array([1])}
    nodes = [
        helper.make_node("Gather", ["image", "red"], ["reds"], axis=1),
        helper.make_node("ReduceMax", ["reds"], ["most"], keepdims=0),
        helper.make_node("Div", ["most", "step"], ["steps"]),
        helper.make_node("Round", ["steps"], ["rounded"]),
        helper.make_node("Cast", ["rounded"], ["number"], to=onnx.TensorProto.INT64),
        helper.make_node("Reshape", ["number", "one"], ["row"]),
    ]
    declared = []
    for name, table in outputs.items():
        table = table.astype(np.float32) if table.dtype.kind == "f" else table
        constants[f"all {name}"] = table
        nodes.append(helper.make_node("Gather", [f"all {name}", "row"], [name]))
        kind = helper.np_dtype_to_tensor_dtype(table.dtype)
        declared.append(helper.make_tensor_value_info(name, kind, (1, *table.shape[1:])))
    image = helper.make_tensor_value_info("image", onnx.TensorProto.FLOAT, (1, 3, *size))
    weights = [numpy_helper.from_array(np.asarray(at), name) for name, at in constants.items()]
    graph = helper.make_graph(nodes, "scripted", [image], declared, weights)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)]), path)


def save_picture(path, number, size, orientation=1):
    """Write the picture that selects entry `number`. `size` is its stored height and width."""
    path.parent.mkdir(parents=True, exist_ok=True)
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    Image.new("RGB", size[::-1], (number * STEP, 90, 90)).save(path, exif=exif, quality=95)
