"""The one graph dialect that every frontend writes and every backend reads (docs/ir.md)."""

from xdl.ir.arithmetic import Arithmetic, Method, Rescale, Rounding
from xdl.ir.builder import Builder
from xdl.ir.graph import CUSTOM_DOMAIN, Graph, Layout, Node, Shape, Source, Value, format_shape
from xdl.ir.quantization import Quantization

__all__ = [
    "CUSTOM_DOMAIN",
    "Arithmetic",
    "Builder",
    "Graph",
    "Layout",
    "Method",
    "Node",
    "Quantization",
    "Rescale",
    "Rounding",
    "Shape",
    "Source",
    "Value",
    "format_shape",
]
