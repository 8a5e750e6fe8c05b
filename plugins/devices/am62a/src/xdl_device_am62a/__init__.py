"""TI's AM62A."""

from xdl.plugin import ArmCores, hookimpl
from xdl_tidl import Accelerator, TidlDevice

__all__ = ["AM62A"]

AM62A = TidlDevice(
    name="AM62A",
    arm=ArmCores("Cortex-A53", 4, 1200),
    accelerator=Accelerator(
        cores=1,
        mma_version=2,
        mma_size=32,
        tops=2,
        megahertz=850,
        l2_kib=224,
        l3_kib=1024,
        ddr_megatransfers=3733,
    ),
    preset={"advanced_options:quantization_scale_type": 4},
)


@hookimpl
def xdl_devices() -> list[TidlDevice]:
    return [AM62A]
