"""Models with nodes that TIDL refuses, and names that would be markup."""

from tests.support.onnx_models import OnnxBuilder

MARKUP = [
    "</script><script>window.ran = 1</script>",
    '"><img src=x onerror="window.ran = 1">',
    "<!--<script> &amp; {{ 7 * 7 }} ' `",
    ";".join(f"model/block_{number}/Conv2D" for number in range(300)),
]


def blocks(path, count, refused=(), names=()):
    """Residual blocks of a Conv and an Add. A Softplus follows those that are in `refused`."""
    model = OnnxBuilder()
    x = model.input("x", (1, 16, 64, 64))
    weights = model.constant(model.weights(16, 16, 3, 3))
    for block in range(count):
        name = names[block] if names else f"conv_{block}"
        y = model.add("Conv", x, weights, name=name, pads=[1] * 4)
        x = model.add("Add", x, y, name=f"add_{block}")
        if block in refused:
            x = model.add("Softplus", x, name=f"{name} softplus")
    return model.save(path)
