"""The fitted constants. `scripts/fit_estimates.py` writes them into constants.json."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from importlib import resources


@dataclass(frozen=True, kw_only=True)
class Costs:
    """C7x cycles for one unit of each thing that a partition does."""

    matrix: float
    """A step of the MMA: the inverse of its utilisation, once tiles are rounded up."""
    window: float
    """One tap of a depthwise convolution or a pool, over one vector."""
    vector: float
    """A vector that any other layer reads or writes."""
    transfer: float
    """A vector to or from DDR."""
    group: float
    """Starting one group of a grouped convolution."""
    layer: float
    """Starting a layer."""
    boundary: float
    """A byte that enters or leaves the partition, once it is quantized."""
    call: float
    """Calling the partition from the Arm cores."""

    def scaled(self, factor: float) -> Costs:
        return Costs(**{name: cost * factor for name, cost in vars(self).items()})


@dataclass(frozen=True, kw_only=True)
class ArmCosts:
    """What a runtime achieves on Arm cores."""

    cycles_per_mac: Mapping[str, float]
    """By model of core, for ONNX Runtime."""
    macs_per_element: float
    """Reading or writing an element takes as long as this many multiply-accumulates."""
    tflite: float
    """TFLite's time over ONNX Runtime's."""
    copy_ns: float
    """An element that is only streamed. It is the boundary's cost, the one copy that TI timed."""


@dataclass(frozen=True, kw_only=True)
class Constants:
    costs: Costs
    sdks: Mapping[str, float]
    """The SDKs that the costs are for, each with a factor on all of them."""
    arm: ArmCosts

    def nearest_sdk(self, sdk: str) -> str:
        """Return the fitted SDK that stands in for this one."""
        return min(self.sdks, key=lambda fitted: abs(float(fitted) - float(sdk)))


@cache
def fitted() -> Constants:
    """Return the committed constants."""
    data = json.loads(resources.files(__package__).joinpath("constants.json").read_text("utf-8"))
    return Constants(costs=Costs(**data["costs"]), sdks=data["sdks"], arm=ArmCosts(**data["arm"]))
