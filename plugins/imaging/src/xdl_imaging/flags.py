"""One flag for each field of `Preprocessing`."""

from __future__ import annotations

import re

import click

from xdl_imaging.preprocessing import Size


def make_flags() -> list[click.Option]:
    return [
        click.Option(
            ["--resize"],
            type=_side_or_size,
            metavar="SIDE|HxW",
            help="Resize images to this short side, or this size. Default: the model's size.",
        ),
        click.Option(
            ["--resize-with-pad"],
            is_flag=True,
            help="Keep an image's aspect ratio, and pad it with black.",
        ),
        click.Option(
            ["--crop"],
            type=_size,
            metavar="SIDE|HxW",
            help="Cut this from the centre. Default after --resize: the model's size.",
        ),
        click.Option(["--reverse-channels"], is_flag=True, help="Give the model BGR, not RGB."),
        click.Option(
            ["--mean"],
            type=_numbers,
            metavar="M[,M,M]",
            help="Subtract this from the pixels, which are 0 to 255.",
        ),
        click.Option(
            ["--scale"],
            type=_numbers,
            metavar="S[,S,S]",
            help="Then multiply by this. Fractions will do: 1/255.",
        ),
    ]


def _side_or_size(text: str) -> int | Size:
    match = re.fullmatch(r"\s*(\d+)\s*(?:[xX,]\s*(\d+)\s*)?", text)
    if match is None:
        raise ValueError(f"'{text}' is not a size. Write it as 256, or as 240x320.")
    return (int(match[1]), int(match[2])) if match[2] else int(match[1])


def _size(text: str) -> Size:
    size = _side_or_size(text)
    return (size, size) if isinstance(size, int) else size


def _numbers(text: str) -> tuple[float, ...]:
    try:
        fractions = [item.partition("/") for item in re.split(r"[,\s]+", text.strip(" []()"))]
        return tuple(float(top) / float(bottom if bar else 1) for top, bar, bottom in fractions)
    except (ValueError, ZeroDivisionError):
        example = "Write them as 127.5, as 1/255 or as 123.7,116.3,103.5."
        raise ValueError(f"'{text}' is not a list of numbers. {example}") from None
