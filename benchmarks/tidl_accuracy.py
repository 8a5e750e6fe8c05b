"""Prints the table of emulated accuracy in docs/quantization.md, or checks xdl's goals.

    python -m benchmarks.tidl_accuracy [MODEL ...]
    python -m benchmarks.tidl_accuracy --goals

Every tenth labelled image calibrates, and the others are scored. The original model runs on
xdl's CPU backend. Nothing here runs on TI's hardware. The exit status is 1 if a goal is missed.
"""

import argparse
import functools
import sys
import warnings
from dataclasses import dataclass, field

import numpy as np

import xdl
from tests.support.corpus import MODELS

# The other SoCs with an accelerator quantize as AM68A does.
COLUMNS = {
    "AM68A": ("AM68A", {}),
    "TDA4VM": ("TDA4VM", {}),
    "Type 1": ("TDA4VM", {"advanced_options:quantization_scale_type": 1}),
    "Level 9": ("TDA4VM", {"accuracy_level": 9}),
    "Level 0": ("TDA4VM", {"accuracy_level": 0}),
}
MOST_POINTS_LOST = 4


@dataclass(frozen=True)
class Score:
    outputs: np.ndarray
    correct: int
    warned: bool

    def decibels_against(self, original):
        noise = np.square(self.outputs - original.outputs).sum()
        return 10 * np.log10(np.square(original.outputs).sum() / noise)

    def points_below(self, original):
        return 100 * (original.correct - self.correct) / len(self.outputs)


@dataclass(frozen=True)
class Goal:
    model: str
    device: str
    least_decibels: float = 0
    options: dict = field(default_factory=dict)
    warns: bool = False
    """Whether the goal is a warning, and not accuracy."""

    def check(self):
        """Return whether it is met, and a row of the table."""
        original = original_score(MODELS[self.model])
        emulated = score(MODELS[self.model], self.device, self.options)
        decibels, lost = emulated.decibels_against(original), emulated.points_below(original)
        is_accurate = decibels >= self.least_decibels and lost <= MOST_POINTS_LOST
        is_met = emulated.warned if self.warns else is_accurate and not emulated.warned
        cells = [
            f"`{self.model}`",
            self.device,
            " ".join(f"`{key}={value}`" for key, value in self.options.items()),
            "a warning" if self.warns else f"{self.least_decibels or 'any'} dB",
            f"{decibels:.1f}",
            f"{emulated.correct} ({original.correct}){' warns' if emulated.warned else ''}",
            "met" if is_met else "MISSED",
        ]
        return is_met, f"| {' | '.join(cells)} |"


# On MMA v2 the decibels are those of ONNX Runtime's per-channel quantizer.
GOALS = [
    *(
        Goal(model, device, least)
        for device in ("AM68A", "AM62A")
        for model, least in (
            ("resnet18.onnx", 31),
            ("mobilenet_v2.onnx", 21.4),
            ("resnet50.onnx", 0),
        )
    ),
    Goal("resnet18.onnx", "TDA4VM", 24),
    Goal("mobilenet_v2.onnx", "TDA4VM", warns=True),
    Goal("mobilenet_v2.onnx", "TDA4VM", 20, {"mixed_precision_decibels": 20}),
    *(
        Goal(model, device, 40, {"tensor_bits": 16})
        for device in ("TDA4VM", "AM68A")
        for model in ("resnet18.onnx", "resnet50.onnx")
    ),
]


@functools.lru_cache(maxsize=1)
def _feeds(model):
    return model.feeds()


def score(model, device=None, options=None):
    """Score a model on a device's emulator, or without one on the CPU."""
    feeds, labels = _feeds(model), model.labels()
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


@functools.cache
def original_score(model):
    return score(model)


def table_row(model):
    original = original_score(model)
    cells = [f"`{model.name}`", str(len(original.outputs)), str(original.correct)]
    for device, options in COLUMNS.values():
        emulated = score(model, device, options)
        cells.append(f"{emulated.correct}{' (warns)' if emulated.warned else ''}")
        cells.append(f"{emulated.decibels_against(original):.1f}")
    return f"| {' | '.join(cells)} |"


def check_goals():
    print(
        f"Each goal in dB also asks for no warning, and at most {MOST_POINTS_LOST} points lost.\n"
    )
    print("| Model | SoC | Options | Goal | dB | Right (in float) | |")
    print("|---|---|---|---|--:|--:|---|")
    missed = 0
    for goal in GOALS:
        is_met, row = goal.check()
        missed += not is_met
        print(row, flush=True)
    return int(missed > 0)


def main():
    labelled = [name for name, model in MODELS.items() if model.dataset]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", metavar="MODEL", help=", ".join(labelled))
    parser.add_argument("--goals", action="store_true", help="check the goals instead")
    arguments = parser.parse_args()
    if arguments.goals:
        return check_goals()
    names = arguments.models or labelled
    if unknown := set(names) - set(labelled):
        parser.error(f"no labelled data for {', '.join(sorted(unknown))}")
    print("| Model | Images | Original |" + "".join(f" {name} | dB |" for name in COLUMNS))
    print("|---|" + "--:|" * (2 + 2 * len(COLUMNS)))
    for name in names:
        print(table_row(MODELS[name]), flush=True)
    return 0


if __name__ == "__main__":
    sys.exit(main())
