"""The kinds of plugin. Each has a folder under `templates`, which adds to `templates/common`."""

from __future__ import annotations

from typing import NamedTuple


class Kind(NamedTuple):
    """What differs in the common templates. The texts may use the templates' placeholders."""

    summary: str
    try_it: str
    """Arguments of `xdl` that show the plugin at work, from the package's folder."""
    usage: str
    """A paragraph of the README: how to use the plugin, and what to change first."""
    requirements: tuple[str, ...]
    """Beside xdl-core."""


KINDS = {
    "operator": Kind(
        summary="The operator ${name}, for xdl",
        try_it="ops ${name}",
        usage=(
            "It serves any ONNX node or TFLite custom operator called `${name}`.\n"
            "For now it computes Swish: put your own arithmetic in `compute`. Then change the\n"
            "rewrite to match, or delete it, and the operator runs on the CPU between partitions."
        ),
        requirements=("numpy",),
    ),
    "device": Kind(
        summary="The SoC ${name}, for xdl's TIDL backend",
        try_it="devices",
        usage=(
            "See what it offloads with `xdl check MODEL --device ${name}`.\n"
            "Its figures and its one extra rule are made up: put in those of your SoC."
        ),
        requirements=("xdl-tidl-backend",),
    ),
    "backend": Kind(
        summary="The backend ${name}, for xdl",
        try_it="ops Softmax",
        usage=(
            "Run a model with `xdl run MODEL --backend ${name}`.\n"
            "With `--backend tidl,${name}` it gets only what TIDL leaves.\n"
            "For now it computes a few float operators in NumPy: list yours in `KERNELS`, state\n"
            "your limits in `check`, and call your own compiler and runtime from `Program`."
        ),
        requirements=("numpy",),
    ),
    "frontend": Kind(
        summary="The model format ${name}, for xdl",
        try_it="run xor.json",
        usage=(
            "For now it reads dense networks from JSON files such as `xor.json`. Make\n"
            "`recognises` tell your format by its first bytes, and `read` build its graph."
        ),
        requirements=("numpy",),
    ),
}
