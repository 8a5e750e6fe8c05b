"""A node of the file, as a translator sees it."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from onnx import AttributeProto, NodeProto, helper

from xdl import ModelError
from xdl.ir import Node, Source, Value
from xdl_onnx.scope import Scope
from xdl_onnx.tensors import EXPORT_AGAIN, read_tensor, text


class OnnxNode:
    """A translator takes the attributes that it understands, and emits IR nodes.

    The loader refuses any attribute that is left, so none can be ignored by oversight.
    """

    def __init__(self, proto: NodeProto, source: Source, opset: int, scope: Scope) -> None:
        self.source = source
        self.opset = opset
        """The version of the node's own domain."""
        self.scope = scope
        self.inputs = [scope.value(name) if name else None for name in _trim(proto.input)]
        self.outputs = [scope.value(name) if name else Value("") for name in _trim(proto.output)]
        self.attributes = {text(item.name): self._decode(item) for item in proto.attribute}
        self.emitted: list[Node] = []

    def __str__(self) -> str:
        return f"Node '{self.source.name}' ({self.source.op})"

    def input(self, position: int) -> Value:
        value = self.optional_input(position)
        if value is None:
            raise self.invalid(f"lacks input {position}")
        return value

    def optional_input(self, position: int) -> Value | None:
        return self.inputs[position] if position < len(self.inputs) else None

    def take(self, *names: str) -> dict[str, Any]:
        """Remove and return those of these attributes that the node has."""
        return {name: self.attributes.pop(name) for name in names if name in self.attributes}

    def take_one(self, name: str, default: Any = None) -> Any:
        return self.attributes.pop(name, default)

    def take_as_input(self, name: str, dtype: DTypeLike = "int64") -> Value | None:
        """Turn an attribute into the constant input that later opsets have in its place."""
        if name not in self.attributes:
            return None
        return self.constant(name, np.array(self.attributes.pop(name), dtype))

    def take_default(self, name: str, default: Any) -> None:
        """Accept an attribute only with the one value that is implemented."""
        if (given := self.attributes.pop(name, default)) != default:
            raise self.unsupported(f"has {name}={given}")

    def drop_output(self, position: int, what: str) -> None:
        """Remove the optional outputs from `position` on, provided that nothing reads them."""
        if any(self.scope.is_read(value) for value in self.outputs[position:]):
            raise self.unsupported(f"has its {what} output in use")
        del self.outputs[position:]

    def constant(self, role: str, data: ArrayLike) -> Value:
        return Value.constant(f"{self.source.name}/{role}", data)

    def emit(self, op: str, *inputs: Value | None, **attributes: Any) -> Value:
        """Add a step on the way to the outputs, and return its result."""
        result = Value(f"{self.source.name}/{op}_{len(self.emitted)}")
        self._append(op, inputs, [result], attributes)
        return result

    def finish(self, op: str, *inputs: Value | None, **attributes: Any) -> None:
        """Add the node that writes the outputs."""
        self._append(op, inputs, self.outputs, attributes)

    def unsupported(self, problem: str) -> ModelError:
        cause = f"{self} {problem}, which xdl does not support"
        return ModelError(cause, "Export the model without it.")

    def invalid(self, problem: str) -> ModelError:
        return ModelError(f"{self} {problem}", EXPORT_AGAIN)

    def _append(
        self,
        op: str,
        inputs: Iterable[Value | None],
        outputs: list[Value],
        attributes: dict[str, Any],
    ) -> None:
        self.emitted.append(
            Node(op, _trim_absent(inputs), outputs, attributes, sources=[self.source])
        )

    def _decode(self, attribute: AttributeProto) -> Any:
        if attribute.type == AttributeProto.UNDEFINED or attribute.ref_attr_name:
            raise self.invalid(f"has no value for its attribute '{text(attribute.name)}'")
        decoded = helper.get_attribute_value(attribute)
        items = decoded if isinstance(decoded, list) else [decoded]
        if attribute.type in (AttributeProto.TENSOR, AttributeProto.TENSORS):
            items = [read_tensor(tensor, self.scope.folder) for tensor in items]
        elif attribute.type in (AttributeProto.STRING, AttributeProto.STRINGS):
            items = [text(item) for item in items]
        return tuple(items) if isinstance(decoded, list) else items[0]


Translator = Callable[[OnnxNode], None]


def direct(*attributes: str) -> Translator:
    """Translate an operator that means the same in the IR, with these attributes."""
    return lambda node: node.finish(node.source.op, *node.inputs, **node.take(*attributes))


def _trim(names: Iterable[str]) -> list[str]:
    return _trim_absent(map(text, names))


def _trim_absent(items: Iterable[Any]) -> list[Any]:
    """Drop the omitted operands at the end of a list."""
    kept = list(items)
    while kept and not kept[-1]:
        kept.pop()
    return kept
