"""ACME100, an imaginary SoC: an AM62A that is slower, smaller, and has other limits."""

from xdl.plugin import ArmCores
from xdl_device_am62a import AM62A
from xdl_tidl import device_rule

XDL_INTERFACE = 1


@device_rule("acme-dilation", on="Conv", allowed="dilation 1", fix="Use a dense kernel.")
def dense_kernels_only(node):
    dilation = max(node.attributes["dilations"])
    return f"dilation {dilation}" if dilation > 1 else None


ACME100 = AM62A.variant(
    "ACME100",
    aliases=("Roadrunner",),
    arm=ArmCores("Cortex-A53", count=2, megahertz=1000),
    megahertz=500,
    l3_kib=512,
    preset={"max_num_subgraphs": 2},
    extra_rules=[dense_kernels_only],
    waived_rules=["conv-stride-3"],
)


def xdl_devices():
    return [ACME100]
