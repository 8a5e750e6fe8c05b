"""Image resizing."""

from __future__ import annotations

from xdl.ir import Method
from xdl_tflite.tflite_node import TfliteNode, Translator, arithmetic


def _resize(node: TfliteNode, method: Method, half_pixel: str, **attributes: str) -> None:
    aligned, centred = node.option("align_corners"), node.option("half_pixel_centers")
    if aligned and centred:
        raise node.unsupported("has both align_corners and half_pixel_centers")
    x = node.input(0)
    if x.dtype != node.output.dtype:
        raise node.invalid(f"turns {x.dtype} into {node.output.dtype}")
    coordinates = "align_corners" if aligned else half_pixel if centred else "asymmetric"
    node.finish(
        "Resize",
        *(x, None, None, node.input(1)),
        axes=(1, 2),
        coordinate_transformation_mode=coordinates,
        stepped=1,
        using=arithmetic(method),
        **attributes,
    )


def _bilinear(node: TfliteNode) -> None:
    method = Method.FIXED_POINT if node.input(0).dtype == "int8" else Method.RAW
    _resize(node, method, "half_pixel", mode="linear")


def _nearest(node: TfliteNode) -> None:
    rounding = "round_prefer_ceil" if node.option("align_corners") else "floor"
    _resize(node, Method.RAW, "tf_half_pixel_for_nn", mode="nearest", nearest_mode=rounding)


BUILTINS: dict[str, Translator] = {
    "RESIZE_BILINEAR": _bilinear,
    "RESIZE_NEAREST_NEIGHBOR": _nearest,
}
