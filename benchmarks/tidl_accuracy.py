"""Prints the table of emulated accuracy in docs/tidl.md.

    python -m benchmarks.tidl_accuracy [MODEL ...]

Every tenth labelled image calibrates, and the others are scored. The original model runs on
xdl's CPU backend. Nothing here runs on TI's hardware.
"""

import argparse
import warnings
from dataclasses import dataclass

import numpy as np

import xdl
from tests.support.corpus import MODELS

# The other SoCs with an accelerator quantize as AM68A does.
COLUMNS = {
    "AM68A": ("AM68A", {}),
    "TDA4VM": ("TDA4VM", {}),
    "TDA4VM, type 1": ("TDA4VM", {"advanced_options:quantization_scale_type": 1}),
}


@dataclass(frozen=True)
class Score:
    outputs: np.ndarray
    correct: int
    warned: bool

    def decibels_against(self, original):
        noise = np.square(self.outputs - original.outputs).sum()
        return 10 * np.log10(np.square(original.outputs).sum() / noise)


def score(model, device=None, options=None):
    """Score a model on a device's emulator, or without one on the CPU."""
    feeds, labels = model.feeds(), model.labels()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", xdl.XdlWarning)
        session = xdl.Session(model.path, device=device, calibration=feeds[::10], options=options)
    scored = [index for index in range(len(feeds)) if index % 10]
    results = [session.run(feeds[index]) for index in scored]
    (output,) = session.outputs
    outputs = np.stack([result[output.name] for result in results])
    if output.quantization:
        outputs = output.quantization.dequantize(outputs)
    correct = int(np.sum([model.predict(result) for result in results] == labels[scored]))
    return Score(outputs.astype(np.float64), correct, bool(session.plan.warnings))


def table_row(model):
    original = score(model)
    cells = [f"`{model.name}`", str(len(original.outputs)), str(original.correct)]
    for device, options in COLUMNS.values():
        emulated = score(model, device, options)
        cells.append(f"{emulated.correct}{' (warns)' if emulated.warned else ''}")
        cells.append(f"{emulated.decibels_against(original):.1f}")
    return f"| {' | '.join(cells)} |"


def main():
    labelled = [name for name, model in MODELS.items() if model.dataset]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", metavar="MODEL", help=", ".join(labelled))
    names = parser.parse_args().models or labelled
    if unknown := set(names) - set(labelled):
        parser.error(f"no labelled data for {', '.join(sorted(unknown))}")
    print("| Model | Images | Original |" + "".join(f" {name} | dB |" for name in COLUMNS))
    print("|---|" + "--:|" * (2 + 2 * len(COLUMNS)))
    for name in names:
        print(table_row(MODELS[name]), flush=True)


if __name__ == "__main__":
    main()
