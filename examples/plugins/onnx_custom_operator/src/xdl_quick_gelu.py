"""QuickGelu, `x * sigmoid(a * x)`, as an exporter might write it in a domain of its own."""

import numpy as np

import xdl

XDL_INTERFACE = 1


@xdl.operator("QuickGelu", domain="acme")
def quick_gelu(x, *, alpha=1.702):
    # The sigmoid by way of tanh, which cannot overflow as exp does.
    return x * (0.5 + 0.5 * np.tanh(0.5 * alpha * x))


@xdl.rewrite(quick_gelu)
def as_sigmoid(builder, x, *, alpha):
    scaled = builder.add("Mul", x, np.asarray(alpha, x.dtype))
    return builder.add("Mul", x, builder.add("Sigmoid", scaled))
