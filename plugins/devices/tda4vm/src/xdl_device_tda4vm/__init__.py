"""TI's TDA4VM."""

from xdl.plugin import ArmCores, hookimpl
from xdl_tidl import Accelerator, TidlDevice

__all__ = ["TDA4VM"]

TDA4VM = TidlDevice(
    name="TDA4VM",
    aliases=("J721E", "AM68PA"),
    arm=ArmCores("Cortex-A72", 2, 2000),
    accelerator=Accelerator(
        cores=1, mma_version=1, mma_size=64, tops=8, l2_kib=448, l3_kib=7968, ddr_megatransfers=4266
    ),
    preset={"advanced_options:quantization_scale_type": 0},
)


@hookimpl
def xdl_devices() -> list[TidlDevice]:
    return [TDA4VM]
