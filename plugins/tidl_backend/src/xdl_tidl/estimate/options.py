"""The options that change an estimate, and nothing else."""

from __future__ import annotations

from xdl.plugin import Context, Option
from xdl_tidl.options import device_of

MEGAHERTZ = "dsp_megahertz"
INFERENCE_MODE = "advanced_options:inference_mode"
CORES = "advanced_options:num_cores"

ONE_CORE, SPREAD_BATCH, SPLIT_FRAME = 0, 1, 2

OPTIONS = (
    Option.integer(MEGAHERTZ, None, "The C7x clock for estimates. Each SoC has its own.", 1, 10000),
    Option.choice(
        INFERENCE_MODE,
        ONE_CORE,
        "For estimates: 0 uses one C7x, 1 spreads a batch over several, 2 splits each frame.",
        (ONE_CORE, SPREAD_BATCH, SPLIT_FRAME),
    ),
    Option.integer(CORES, 1, "For estimates: the C7x cores of inference modes 1 and 2.", 1),
)


def review(context: Context) -> None:
    """Say so where the cores that were asked for do not all count."""
    device, asked = device_of(context), context.options[CORES]
    if device.accelerator is None or asked == 1:
        return
    if asked > (cores := device.accelerator.cores):
        context.note(f"{device.name} has {cores} C7x, so estimates use that for {CORES} {asked}.")
    if cores > 1 and context.options[INFERENCE_MODE] == ONE_CORE:
        context.note(f"Estimates are for one C7x: {CORES} needs {INFERENCE_MODE} 1 or 2.")
