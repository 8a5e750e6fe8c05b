"""Activations, softmax, and the losses, which at inference are their activation alone."""

from __future__ import annotations

from functools import partial

from xdl.ir import Value
from xdl_mxnet.mxnet_node import MxnetNode, Translator, require

_ACTIVATIONS = {
    "relu": "Relu",
    "sigmoid": "Sigmoid",
    "tanh": "Tanh",
    "softrelu": "Softplus",
    "softsign": "Softsign",
    "mish": "Mish",
}


def _activation(node: MxnetNode) -> Value:
    require(node.has("act_type"), "it lacks the attribute act_type")
    return node.add(_ACTIVATIONS[node.choice("act_type", *_ACTIVATIONS)], node.input())


def _leaky_relu(node: MxnetNode) -> Value:
    x, slope = node.input(), node.number("slope", 0.25)
    match node.choice("act_type", "leaky", "prelu", "elu", "selu", "gelu", "rrelu"):
        case "leaky":
            return node.add("LeakyRelu", x, alpha=slope)
        case "prelu":
            slopes = node.input(1)
            if node.rank(1) == 1 and node.rank() > 2:
                slopes = node.reshape(slopes, (-1, *[1] * (node.rank() - 2)))
            return node.add("PRelu", x, slopes)
        case "elu":
            return node.add("Elu", x, alpha=slope)
        case "rrelu":
            bounds = node.number("lower_bound", 0.125), node.number("upper_bound", 0.334)
            return node.add("LeakyRelu", x, alpha=sum(bounds) / 2)
        case other:
            return node.add(other.capitalize(), x)


def _hard_sigmoid(node: MxnetNode) -> Value:
    alpha, beta = node.number("alpha", 0.2), node.number("beta", 0.5)
    return node.add("HardSigmoid", node.input(), alpha=alpha, beta=beta)


def _clip(node: MxnetNode) -> Value:
    low, high = (node.constant(node.number(name)) for name in ("a_min", "a_max"))
    return node.add("Clip", node.input(), low, high)


def _softmax(kind: str, node: MxnetNode) -> Value:
    require(len(node.inputs) == 1, "xdl does not read use_length")
    x = node.input()
    if (temperature := node.number("temperature", 1)) != 1:
        x = node.add("Div", x, node.constant(temperature))
    return node.add(kind, x, axis=node.integer("axis", -1))


def _softmax_of_each_sample(node: MxnetNode) -> Value:
    if node.rank() == 2:
        return node.add("Softmax", node.input(), axis=1)
    rows = node.add("Flatten", node.input(), axis=1)
    return node.reshape(node.add("Softmax", rows, axis=1), node.shape())


def _softmax_output(node: MxnetNode) -> Value:
    if node.flag("multi_output"):
        return node.add("Softmax", node.input(), axis=1)
    if node.flag("preserve_shape"):
        return node.add("Softmax", node.input(), axis=-1)
    return _softmax_of_each_sample(node)


def _softmax_activation(node: MxnetNode) -> Value:
    axes = {"instance": -1, "channel": 1}
    return node.add("Softmax", node.input(), axis=axes[node.choice("mode", *axes)])


def _dropout(node: MxnetNode) -> Value:
    node.choice("mode", "training")
    return node.input()


TABLE: dict[str, Translator] = {
    "Activation": _activation,
    "LeakyReLU": _leaky_relu,
    "hard_sigmoid": _hard_sigmoid,
    "clip": _clip,
    "softmax": partial(_softmax, "Softmax"),
    "log_softmax": partial(_softmax, "LogSoftmax"),
    "SoftmaxOutput Softmax": _softmax_output,
    "SoftmaxActivation": _softmax_activation,
    "LogisticRegressionOutput": lambda node: node.add("Sigmoid", node.input()),
    "LinearRegressionOutput MAERegressionOutput SVMOutput": MxnetNode.input,
    "_copy identity BlockGrad stop_gradient MakeLoss make_loss": MxnetNode.input,
    "Dropout": _dropout,
}
