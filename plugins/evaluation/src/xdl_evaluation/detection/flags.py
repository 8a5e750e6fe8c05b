"""The flags that say how a detector's outputs become boxes, in `eval` and in `run --draw`."""

from __future__ import annotations

import click

OPTIONS = [
    click.Option(
        ["--decoder"],
        metavar="NAME",
        help="The layout of a detector's outputs, such as ssd, yolov8 or yolov5-raw.",
    ),
    click.Option(["--anchors"], metavar="W,H,...", help="Of raw YOLO heads, the finest first."),
    click.Option(["--min-score"], type=float, metavar="SCORE", help="Drop boxes that score less."),
    click.Option(
        ["--nms-iou"], type=float, metavar="IOU", help="Suppress boxes that overlap by more."
    ),
]
