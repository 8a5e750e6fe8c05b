"""The description of preprocessing: plain data, which does not depend on the model."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from xdl import UsageError

VERSION = 1
LARGEST_SIDE = 16384

Size = tuple[int, int]
"""Height, then width, as in a tensor's shape."""


@dataclass(frozen=True, kw_only=True)
class Preprocessing:
    """What happens to an image's pixels, 0 to 255, in the order of these fields."""

    resize: int | Size | None = None
    """The short side, or both sides. With neither this nor `crop`, the model's size."""
    resize_with_pad: bool = False
    """Keep the aspect ratio, and centre the image on black, where it would be stretched."""
    crop: Size | None = None
    """Cut from the centre. After `resize`, the default is the model's size."""
    reverse_channels: bool = False
    """BGR in place of RGB."""
    mean: tuple[float, ...] | None = None
    """Subtracted: one value, or one for each channel in the order that the model gets them."""
    scale: tuple[float, ...] | None = None
    """Multiplied by, like `mean`."""

    def __post_init__(self) -> None:
        if not (self.resize is None or _is_side(self.resize) or _is_size(self.resize)):
            raise _invalid("resize", self.resize, f"a side or two, from 1 to {LARGEST_SIDE}")
        if not (self.crop is None or _is_size(self.crop)):
            raise _invalid("crop", self.crop, f"a height and a width, from 1 to {LARGEST_SIDE}")
        for name, values in (("mean", self.mean), ("scale", self.scale)):
            if not (values is None or _are_numbers(values)):
                raise _invalid(name, values, "one finite number, or one for each channel")
        for name in ("resize_with_pad", "reverse_channels"):
            if not isinstance(getattr(self, name), bool):
                raise _invalid(name, getattr(self, name), "true or false")
        if self.resize_with_pad and isinstance(self.resize, int):
            cause = "Resizing the short side leaves nothing to pad"
            raise UsageError(cause, "Give --resize HEIGHTxWIDTH, or leave it out.")

    @property
    def normalises(self) -> bool:
        """Whether a mean or a scale is given."""
        return self.mean is not None or self.scale is not None

    def to_dict(self) -> dict[str, Any]:
        """Return the description as JSON values, with its version."""
        fields = {
            name: list(value) if isinstance(value, tuple) else value
            for name, value in dataclasses.asdict(self).items()
        }
        return {"version": VERSION, **fields}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Preprocessing:
        """Undo `to_dict`. What this version does not know is an error, never ignored."""
        fields: dict[str, Any] = {
            name: tuple(value) if isinstance(value, list) else value
            for name, value in stored.items()
        }
        version = fields.pop("version", None)
        if version != VERSION:
            cause = f"The preprocessing has version {version}, and this reads version {VERSION}"
            raise UsageError(cause, "Upgrade xdl-imaging.")
        known = [field.name for field in dataclasses.fields(cls)]
        if unknown := [name for name in fields if name not in known]:
            cause = f"The preprocessing has an unknown step, '{unknown[0]}'"
            raise UsageError(cause, f"The steps are: {', '.join(known)}.")
        return cls(**fields)


def _is_side(value: object) -> bool:
    return type(value) is int and 1 <= value <= LARGEST_SIDE


def _is_size(value: object) -> bool:
    return isinstance(value, tuple) and len(value) == 2 and all(map(_is_side, value))


def _are_numbers(values: object) -> bool:
    if not isinstance(values, tuple) or not values:
        return False
    return all(isinstance(value, int | float) and math.isfinite(value) for value in values)


def _invalid(name: str, value: object, expected: str) -> UsageError:
    return UsageError(f"The preprocessing's {name} cannot be {value!r}", f"Give {expected}.")
