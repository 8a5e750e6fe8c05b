"""TI's AM62, which has Arm cores and no accelerator."""

from xdl.plugin import ArmCores, hookimpl
from xdl_tidl import TidlDevice

__all__ = ["AM62"]

AM62 = TidlDevice(name="AM62", arm=ArmCores("Cortex-A53", 4, 1400), tidl_offload=False)


@hookimpl
def xdl_devices() -> list[TidlDevice]:
    return [AM62]
