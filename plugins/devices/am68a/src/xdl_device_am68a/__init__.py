"""TI's AM68A."""

from xdl.plugin import ArmCores, hookimpl
from xdl_tidl import Accelerator, TidlDevice

__all__ = ["AM68A"]

AM68A = TidlDevice(
    name="AM68A",
    aliases=("J721S2", "TDA4AL", "TDA4VL"),
    arm=ArmCores("Cortex-A72", 2, 2000),
    accelerator=Accelerator(
        cores=1, mma_version=2, mma_size=64, tops=8, ddr_megatransfers=2666, ddr_bits=64
    ),
    preset={"advanced_options:quantization_scale_type": 4},
)


@hookimpl
def xdl_devices() -> list[TidlDevice]:
    return [AM68A]
