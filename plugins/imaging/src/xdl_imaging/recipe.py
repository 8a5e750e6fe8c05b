"""Preprocessing, settled for one input of a model: its defaults filled in, and checked."""

from __future__ import annotations

import warnings

import numpy as np

from xdl import InputError, XdlWarning
from xdl.ir import Value, format_shape
from xdl.plugin import Array, printable
from xdl_imaging.axes import Axes
from xdl_imaging.preprocessing import Preprocessing

_OpenSize = tuple[int | None, int | None]
_CHANNEL_NAMES = {1: ("grey", "grey"), 3: ("RGB", "BGR"), 4: ("RGBA", "BGRA")}
# Calibrated ranges often stop a little short of black and white.
_MOST_LEVELS_LOST = 0.25


class Recipe:
    """The steps from pixels to one input. In a size, None keeps the image's own side."""

    def __init__(self, preprocessing: Preprocessing, wanted: Value) -> None:
        self.preprocessing = preprocessing
        self.axes = Axes.of(wanted)
        self._name = wanted.name
        self._dtype = wanted.static_dtype
        # By TensorFlow's convention, a uint8 input's quantization is its normalisation.
        takes_pixels = self._dtype == np.uint8 and not preprocessing.normalises
        self._quantization = None if takes_pixels else wanted.quantization
        model_size = (self.axes.height, self.axes.width)
        self.resize: int | _OpenSize | None = preprocessing.resize
        if self.resize is None and preprocessing.crop is None and any(model_size):
            self.resize = model_size
        self.crop: _OpenSize = preprocessing.crop or model_size
        if any(due not in (None, side) for due, side in zip(model_size, self.crop, strict=True)):
            raise InputError(
                f"The crop is {format_shape(self.crop)}, "
                f"but input '{wanted.name}' takes {format_shape(model_size)}",
                "Leave --crop out, or give that height and width.",
            )
        self._mean = self._per_channel("mean", preprocessing.mean or (0,))
        self._scale = self._per_channel("scale", preprocessing.scale or (1,))
        self._check_range()

    def to_tensor(self, pixels: Array) -> Array:
        """Finish pixels that have their final size, as rows, columns and channels."""
        if self.preprocessing.reverse_channels and self.axes.channels > 1:
            pixels = pixels[:, :, [2, 1, 0, 3][: self.axes.channels]]
        values = self._normalise(pixels)
        if self._quantization is not None:
            return self._quantization.quantize(self.axes.arrange(values), self._dtype)
        if self._dtype.kind != "f":
            values = np.rint(values)
        return self.axes.arrange(values.astype(self._dtype))

    def __str__(self) -> str:
        steps = self._describe_geometry()
        steps.append(_CHANNEL_NAMES[self.axes.channels][self.preprocessing.reverse_channels])
        if self.preprocessing.normalises:
            steps.append(f"(pixel - {_listed(self._mean)}) * {_listed(self._scale)}")
        else:
            steps.append("pixels 0 to 255 (no --mean or --scale)")
        if self._quantization is not None:
            scale, zero_point = self._quantization.scale[0], self._quantization.zero_point[0]
            steps.append(f"quantized with scale {scale:g} and zero point {zero_point}")
        if self.axes.batch > 1:
            steps.append(f"repeated to a batch of {self.axes.batch}")
        return ", ".join([*steps, f"{self._dtype} {self.axes.order}"])

    def _describe_geometry(self) -> list[str]:
        steps = []
        if isinstance(self.resize, int):
            steps.append(f"short side resized to {self.resize}")
        elif self.resize is not None:
            verb = "resized and padded" if self.preprocessing.resize_with_pad else "resized"
            steps.append(f"{verb} to {format_shape(self.resize)}")
        if any(self.crop) and self.crop != self.resize:
            steps.append(f"centre cropped to {format_shape(self.crop)}")
        return steps or ["not resized"]

    def _normalise(self, pixels: Array) -> Array:
        return np.asarray((pixels.astype(np.float32) - self._mean) * self._scale)

    def _per_channel(self, flag: str, values: tuple[float, ...]) -> Array:
        if len(values) not in (1, self.axes.channels):
            raise InputError(
                f"--{flag} has {len(values)} values, "
                f"but input '{self._name}' has {self.axes.channels} channel(s)",
                "Give one value, or one for each channel.",
            )
        return np.array(values, np.float32)

    def _check_range(self) -> None:
        """Make sure that the input's type can hold black, white and the levels between."""
        if self._dtype.kind not in "iuf":
            cause = f"Input '{self._name}' is {self._dtype}, which cannot hold an image"
            raise InputError(cause, "Give it a .npy file.")
        limits = np.finfo(self._dtype) if self._dtype.kind == "f" else np.iinfo(self._dtype)
        ends = np.array([limits.min, limits.max], np.float64)
        if self._quantization is not None:
            ends = (ends - self._quantization.zero_point[0]) * self._quantization.scale[0]
        levels = self._normalise(np.arange(256)[:, None])
        lost = np.mean(~((levels >= ends[0]) & (levels <= ends[1])))
        cause = (
            f"Input '{self._name}' ({self._dtype}) holds {ends[0]:.3g} to {ends[1]:.3g}, "
            f"but the pixels become {levels.min():.3g} to {levels.max():.3g}"
        )
        remedy = "Give the --mean and --scale that the model was trained with."
        if lost and self._quantization is None:
            raise InputError(cause, remedy)
        if lost > _MOST_LEVELS_LOST:
            warnings.warn(printable(f"{cause}. {remedy}"), XdlWarning, stacklevel=2)


def _listed(values: Array) -> str:
    text = ", ".join(f"{value:g}" for value in values)
    return f"[{text}]" if len(values) > 1 else text
