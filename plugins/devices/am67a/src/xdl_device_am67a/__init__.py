"""TI's AM67A."""

from xdl.plugin import ArmCores, hookimpl
from xdl_tidl import Accelerator, TidlDevice

__all__ = ["AM67A"]

AM67A = TidlDevice(
    name="AM67A",
    aliases=("J722S", "TDA4AEN"),
    arm=ArmCores("Cortex-A53", 4, 1400),
    accelerator=Accelerator(
        cores=2, mma_version=2, mma_size=32, tops=4, l2_kib=224, ddr_megatransfers=3200
    ),
    preset={"advanced_options:quantization_scale_type": 4},
)


@hookimpl
def xdl_devices() -> list[TidlDevice]:
    return [AM67A]
