"""Resizes, pads and crops a picture, as its placement says."""

from __future__ import annotations

import numpy as np
from PIL import Image

from xdl.plugin import Array
from xdl_imaging import opencv
from xdl_imaging.geometry import Placement
from xdl_imaging.preprocessing import Preprocessing, Size

_OPENCV = {"cv2-linear": opencv.resize_linear, "cv2-area": opencv.resize_area}


def fit(image: Image.Image, placement: Placement, steps: Preprocessing) -> Array:
    """Return uint8 rows, columns and channels of the tensor's size."""
    resized = _resize(image, placement.resized_size, steps.interpolation)
    (top, left), (height, width) = placement.origin, placement.tensor_size
    seen = resized[max(-top, 0) : height - top, max(-left, 0) : width - left]
    if seen.shape[:2] == placement.tensor_size:
        return seen
    color = (steps.pad_color * 3)[:3]
    blank = Image.new("RGB", (1, 1), color).convert(image.mode).resize((width, 1))
    canvas = np.repeat(np.atleast_3d(np.asarray(blank)), height, axis=0)
    canvas[max(top, 0) :, max(left, 0) :][: seen.shape[0], : seen.shape[1]] = seen
    return canvas


def _resize(image: Image.Image, size: Size, interpolation: str) -> Array:
    if size == (image.height, image.width):
        return np.atleast_3d(np.asarray(image))
    if interpolation in _OPENCV:
        return _OPENCV[interpolation](np.atleast_3d(np.asarray(image)), size)
    resized = image.resize((size[1], size[0]), Image.Resampling[interpolation.upper()])
    return np.atleast_3d(np.asarray(resized))
