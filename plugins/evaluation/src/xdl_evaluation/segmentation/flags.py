"""The flags of `eval` for segmenters."""

from __future__ import annotations

from pathlib import Path

import click

OPTIONS = [
    click.Option(
        ["--masks"],
        type=click.Path(path_type=Path, readable=False),
        metavar="FOLDER",
        help="A segmenter's true masks, named like their images.",
    ),
    click.Option(
        ["--ignore"], metavar="VALUE[,...]", help="Mask values that are not scored. Default: 255."
    ),
]
