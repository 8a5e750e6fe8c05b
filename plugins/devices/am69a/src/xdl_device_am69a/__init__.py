"""TI's AM69A."""

from xdl.plugin import ArmCores, hookimpl
from xdl_tidl import Accelerator, TidlDevice

__all__ = ["AM69A"]

AM69A = TidlDevice(
    name="AM69A",
    aliases=("J784S4", "TDA4AH", "TDA4AP", "TDA4VH", "TDA4VP"),
    arm=ArmCores("Cortex-A72", 8, 2000),
    accelerator=Accelerator(
        cores=4, mma_version=2, mma_size=64, tops=32, ddr_megatransfers=2666, ddr_bits=128
    ),
    preset={"advanced_options:quantization_scale_type": 4},
)


@hookimpl
def xdl_devices() -> list[TidlDevice]:
    return [AM69A]
