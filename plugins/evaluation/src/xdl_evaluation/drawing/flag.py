"""`--draw`, and the detector's flags that go with it."""

from __future__ import annotations

import copy
from pathlib import Path

import click

from xdl import UsageError
from xdl.plugin import Flag, Outcome, Request, check_destination
from xdl_evaluation.detection.flags import OPTIONS

_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".webp")


class DrawFlag(Flag):
    name = "draw"
    commands = ("run",)
    edits_model = False

    def option(self) -> click.Option:
        return click.Option(
            ["--draw"],
            type=click.Path(path_type=Path, readable=False),
            metavar="FILE.png",
            help="Draw a detector's boxes, or a segmenter's mask, on the input image.",
        )

    def prepare(self, request: Request, value: Path) -> None:
        if value.suffix.lower() not in _SUFFIXES:
            raise UsageError(
                f"Cannot draw into '{value}'", f"Name a {' or '.join(_SUFFIXES)} file."
            )
        check_destination(value, [request.path])

    def finish(self, outcome: Outcome, value: Path) -> None:
        from xdl_evaluation.drawing.outcome import draw_outcome

        draw_outcome(outcome, value)


class _Setting(Flag):
    """One of the detector's options, which `--draw` finds in the outcome."""

    commands = ("run",)
    edits_model = False

    def __init__(self, declared: click.Option) -> None:
        self.name = str(declared.name)
        self._declared = declared

    def option(self) -> click.Option:
        return copy.copy(self._declared)

    def finish(self, outcome: Outcome, value: object) -> None:
        if DrawFlag.name not in outcome.flags:
            outcome.document["warnings"].append(
                f"No effect without --draw: {self._declared.opts[0]}."
            )


def drawing_flags() -> list[Flag]:
    return [DrawFlag(), *map(_Setting, OPTIONS)]
