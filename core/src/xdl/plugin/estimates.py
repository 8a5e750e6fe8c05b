"""What a backend's estimate of a partition is. Nothing in one is measured."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True)
class LayerEstimate:
    """One layer's share."""

    name: str
    type: str
    milliseconds: float
    figures: Mapping[str, int] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Estimate:
    """One run of a partition on the device."""

    milliseconds: float
    basis: str
    """What kind of figure it is, and for which clock and SDK."""
    figures: Mapping[str, int] = field(default_factory=dict)
    """Counts by name, such as "cycles" and "ddr_bytes"."""
    layers: Sequence[LayerEstimate] = ()
    summary: str = ""
    """The chief figures beside the time, in a line."""
    omits: str = ""
    """What the time leaves out, if anything, as the end of "It leaves out ..."."""
