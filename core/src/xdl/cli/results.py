"""A run's outputs: summarised, ranked, labelled and saved."""

from __future__ import annotations

import codecs
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from xdl.cli.console import Document, show_table
from xdl.errors import InputError
from xdl.ir import Value, format_shape
from xdl.loading import read_head
from xdl.plugin import Array, write_atomically

_TOP = 5
_IMAGENET_CLASSES = 1000


def read_labels(path: Path) -> list[str]:
    """Return a text file's lines, blank ones included."""
    is_utf16 = read_head(path, "labels file", InputError)[:2] in (codecs.BOM_LE, codecs.BOM_BE)
    text = path.read_text("utf-16" if is_utf16 else "utf-8-sig", errors="replace")
    if "\0" in text or not text.strip():
        raise InputError(f"'{path}' is not a list of labels", "Give text, one label on each line.")
    return [line.strip() for line in text.rstrip().split("\n")]


def _fit_labels(lines: list[str], classes: int) -> list[str] | None:
    # A blank line is spacing, unless the count says that it stands for an unnamed class.
    labels = lines if len(lines) == classes else [line for line in lines if line]
    if (len(labels), classes) == (_IMAGENET_CLASSES, _IMAGENET_CLASSES + 1):
        # TensorFlow's ImageNet models put one more class first.
        return ["background", *labels]
    return labels if len(labels) == classes else None


def describe_output(value: Value, array: Array, lines: list[str] | None) -> Document:
    """Summarise an output in real numbers. A vector of scores is ranked too."""
    real = value.quantization.dequantize(array) if value.quantization else array
    document: Document = {"name": value.name, "dtype": str(array.dtype), "shape": array.shape}
    document["first"] = real.ravel()[:_TOP].tolist()
    document["range"] = [real.min().item(), real.max().item()] if real.size else None
    # Of a batch, the first item. Its other axes may only be padding, as in 1x1000x1x1.
    scores = np.squeeze(real[0] if real.ndim > 1 and len(real) else real)
    if real.dtype.kind == "f" and scores.ndim == 1 and scores.size > 1:
        labels = _fit_labels(lines, scores.size) if lines else None
        document["top"] = [
            {"index": index, "label": labels and labels[index], "score": scores[index].item()}
            for index in np.argsort(-scores, kind="stable")[:_TOP].tolist()
        ]
    return document


def show_outputs(outputs: Sequence[Document]) -> None:
    """Print the best scores where they are labelled or stand alone, and else a summary."""
    print()
    for output in outputs:
        title = f"Output {output['name']} ({output['dtype']} {format_shape(output['shape'])})"
        top = output.get("top")
        if top and (top[0]["label"] is not None or len(outputs) == 1):
            is_batch = len(output["shape"]) > 1 and output["shape"][0] > 1
            print(f"{title}, top {len(top)}{' of the first row' if is_batch else ''}:")
            rows = [(f"  {at['index']}", f"{at['score']:.6g}", at["label"] or "") for at in top]
            show_table(rows, ("  Class", "Score", "" if top[0]["label"] is None else "Label"))
        elif output["range"]:
            first = ", ".join(f"{number:.6g}" for number in output["first"])
            least, most = output["range"]
            print(f"{title}: from {least:.6g} to {most:.6g}; begins {first}")
        else:
            print(f"{title}: empty")


def save_outputs(path: Path, outputs: Mapping[str, Array]) -> None:
    """Write a .npz. `numpy.savez` would take some names for its keywords."""
    with write_atomically(path) as partial, zipfile.ZipFile(partial, "w") as archive:
        for name, array in outputs.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)
