"""TIDL on C7x/MMA: which nodes it takes, and an integer emulator of them (docs/tidl.md).

    rules -> lowering to TIDL's layers -> calibration -> quantized graph -> emulator

A SoC's package needs only what this module exports.
"""

from __future__ import annotations

from xdl.plugin import Backend, hookimpl
from xdl_tidl.device import Accelerator, DeviceRule, TidlDevice, device_rule

__all__ = ["Accelerator", "DeviceRule", "TidlDevice", "device_rule"]


@hookimpl
def xdl_backends() -> list[Backend]:
    from xdl_tidl.backend import TidlBackend

    return [TidlBackend()]
