"""The custom operators that TFLite itself ships."""

from __future__ import annotations

from xdl_tflite.operators.detection import OPTION_NAMES
from xdl_tflite.tflite_node import TfliteNode, Translator


def _detection_post_process(node: TfliteNode) -> None:
    # As nodes of their own, the conversions run on a fast kernel, and that of the anchors folds.
    reals = [
        node.emit("DequantizeLinear", value) if value.quantization else value
        for value in node.operands
    ]
    # The other keys are notes from TensorFlow's converter, such as _output_quantized.
    options = {name: node.options[name] for name in OPTION_NAMES if name in node.options}
    node.finish("DetectionPostProcess", *reals, domain="tflite", **options)


CUSTOMS: dict[str, Translator] = {"TFLite_Detection_PostProcess": _detection_post_process}
