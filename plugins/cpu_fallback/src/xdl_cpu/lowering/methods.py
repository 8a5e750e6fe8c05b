"""The user's say in how convolutions are computed."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Methods:
    """The options of these names. A method applies to the layers that it can compute."""

    convolution: str = "auto"
    depthwise: str = "auto"
    fast_math: bool = False
