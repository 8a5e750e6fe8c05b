"""TIDL on C7x/MMA: which nodes it takes, and an integer emulator of them (docs/tidl.md).

    rules -> lowering to TIDL's layers -> calibration -> quantized graph -> emulator

A SoC's package needs only what this module exports.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from xdl.plugin import Backend, hookimpl
from xdl_tidl.device import Accelerator, DeviceRule, TidlDevice, device_rule

if TYPE_CHECKING:
    from xdl_tidl.handoff import ti_list, ti_settings, ti_wide_layers

__all__ = [
    "Accelerator",
    "DeviceRule",
    "TidlDevice",
    "device_rule",
    "ti_list",
    "ti_settings",
    "ti_wide_layers",
]


def __getattr__(name: str) -> Any:
    """Every command imports this module, so the lowering waits until it is asked for."""
    if name not in __all__:
        raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
    from xdl_tidl import handoff

    return getattr(handoff, name)


@hookimpl
def xdl_backends() -> list[Backend]:
    from xdl_tidl.backend import TidlBackend

    return [TidlBackend()]
