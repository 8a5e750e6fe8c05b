"""Images as the command line's inputs."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from xdl.ir import Value
from xdl.plugin import Array, Reader
from xdl_imaging.axes import is_picture, readings
from xdl_imaging.folders import has_signature
from xdl_imaging.preprocessing import Preprocessing

if TYPE_CHECKING:
    import click

    from xdl.cli import Job
    from xdl_imaging.pipeline import Pipeline


def read_image(
    path: str | os.PathLike[str], wanted: Value, preprocessing: Preprocessing | None = None
) -> Array:
    """Return an image file in the size, layout and type of `wanted`, one of `Session.inputs`."""
    from xdl_imaging.pipeline import Pipeline

    return Pipeline(preprocessing or Preprocessing(), wanted).read(path)[0]


def pipeline_of(job: Job, wanted: Value) -> Pipeline:
    """Return the pipeline that a command's flags, or its bundle, describe for an input."""
    return _pipeline(wanted, job.files.use(ImageReader.name, wanted))


class ImageReader(Reader):
    name = "image"
    description = "PNG, JPEG, BMP, GIF, WebP, TIFF and PNM images"

    def flags(self) -> Sequence[click.Option]:
        from xdl_imaging.flags import make_flags

        return make_flags()

    def recognises(self, path: Path, head: bytes) -> bool:
        return has_signature(head)

    def read(self, path: Path, wanted: Value, settings: Mapping[str, Any]) -> Array:
        return _pipeline(wanted, settings).read(path)[0]

    def adapt(self, array: Array, wanted: Value, settings: Mapping[str, Any]) -> Array | None:
        if not is_picture(array) or not readings(wanted):
            return None
        return _pipeline(wanted, settings).convert(array)[0]

    def listed(self, path: Path, head: bytes) -> Sequence[Path] | None:
        from xdl_imaging.lists import is_list, read_list

        return [entry.path for entry in read_list(path)] if is_list(head) else None

    def describe(self, wanted: Value, settings: Mapping[str, Any]) -> str:
        return str(_pipeline(wanted, settings))

    def label_offset(self, settings: Mapping[str, Any]) -> int | None:
        return _settle(settings).label_offset

    def store(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        return _settle(settings).to_dict()

    def restore(self, stored: Mapping[str, Any]) -> Mapping[str, Any]:
        from xdl_imaging.flags import STORED

        return {STORED: Preprocessing.from_dict(stored)}


def _settle(settings: Mapping[str, Any]) -> Preprocessing:
    from xdl_imaging.flags import settle

    return settle(settings)


def _pipeline(wanted: Value, settings: Mapping[str, Any]) -> Pipeline:
    from xdl_imaging.pipeline import Pipeline

    return Pipeline(_settle(settings), wanted)
