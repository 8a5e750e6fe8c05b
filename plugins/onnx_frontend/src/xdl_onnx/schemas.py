"""Checks a standard node against ONNX's own definition of its operator in its opset."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import Any

from onnx import NodeProto, defs

from xdl_onnx.onnx_node import OnnxNode
from xdl_onnx.tensors import text


@dataclass(frozen=True)
class _Schema:
    inputs: range
    outputs: range
    attribute_types: dict[str, Any]
    required: frozenset[str]


def check_against_schema(node: OnnxNode, proto: NodeProto) -> None:
    schema = _schema(node.source.op, node.opset)
    if schema is None:
        raise node.invalid(f"is not an operator of opset {node.opset}")
    if len(node.inputs) not in schema.inputs or len(node.outputs) not in schema.outputs:
        counts = f"{len(node.inputs)} inputs and {len(node.outputs)} outputs"
        raise node.invalid(f"cannot have {counts} in opset {node.opset}")
    for name in sorted(schema.required - node.attributes.keys()):
        raise node.invalid(f"lacks the attribute '{name}'")
    for attribute in proto.attribute:
        name = text(attribute.name)
        if name not in schema.attribute_types:
            raise node.invalid(f"cannot have the attribute '{name}' in opset {node.opset}")
        if attribute.type != int(due := schema.attribute_types[name]):
            raise node.invalid(f"has an attribute '{name}' that is not of type {due.name}")


@functools.cache
def _schema(op: str, opset: int) -> _Schema | None:
    try:
        schema = defs.get_schema(op, opset)
    except defs.SchemaError:
        return None
    attributes = schema.attributes
    return _Schema(
        range(schema.min_input, schema.max_input + 1),
        range(schema.min_output, schema.max_output + 1),
        {name: attribute.type for name, attribute in attributes.items()},
        frozenset(name for name, attribute in attributes.items() if attribute.required),
    )
