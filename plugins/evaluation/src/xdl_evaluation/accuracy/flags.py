"""The tasks of `xdl eval`, and the flags that belong to only one of them."""

from __future__ import annotations

from collections.abc import Sequence

import click

from xdl_evaluation.detection import flags as detection
from xdl_evaluation.segmentation import flags as segmentation

TASKS = {
    "classification": "xdl_evaluation.accuracy.classification",
    "detection": "xdl_evaluation.detection.task",
    "segmentation": "xdl_evaluation.segmentation.task",
}
"""The module of each. It has a `Task` of the same name."""

_SCORES = click.Option(
    ["--scores"], metavar="OUTPUT", help="A classifier's output, if it has several."
)


def options_of(task: str) -> Sequence[click.Option]:
    own = {"detection": detection.OPTIONS, "segmentation": segmentation.OPTIONS}
    return own.get(task, [_SCORES])
