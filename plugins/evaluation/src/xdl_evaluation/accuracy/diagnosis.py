"""What is likely wrong when a classifier is little better than a guess."""

from __future__ import annotations

from collections import Counter

import numpy as np

from xdl.plugin import Array
from xdl_evaluation.datasets.classes import Classes

# Near chance is less than this share of the way from chance to a perfect score.
_NEAR = 0.1
_FEWEST_SAMPLES = 5
_PREPROCESSING = (
    "check --mean and --scale first, then --reverse-channels, --resize and --crop, "
    "or give the model's --recipe"
)


def diagnose(truths: Array, predictions: Array, classes: Classes) -> list[str]:
    """Return warnings about the CPU's predictions. One below 0 stands for no class."""
    warnings = []
    if invalid := int((predictions < 0).sum()):
        warnings.append(f"On the CPU, {invalid} sample(s) gave NaN or no class: counted as wrong.")
    accuracy = float(np.mean(truths == predictions))
    chance = 1 / (classes.count or max(2, int(truths.max()) + 1))
    answer, votes = Counter(predictions.tolist()).most_common(1)[0]
    # On lopsided data, one answer to everything scores well above chance.
    is_stuck = votes == len(truths) and accuracy < 1 - _NEAR
    threshold = chance + _NEAR * (1 - chance)
    if len(truths) < _FEWEST_SAMPLES or answer < 0 or (accuracy > threshold and not is_stuck):
        return warnings
    if votes > 0.75 * len(truths) and np.mean(truths == answer) < votes / len(truths) - _NEAR:
        reason = (
            f"{votes / len(truths):.0%} of the samples get {classes.name(answer)}, "
            f"so the preprocessing is likely wrong: {_PREPROCESSING}."
        )
    else:
        reason = _blame_labels(truths, predictions, classes, threshold) or (
            f"No label offset explains it, so suspect the preprocessing: {_PREPROCESSING}. "
            "Or the data's classes are not the model's: see --labels."
        )
    comparison = "no better than one answer to everything" if is_stuck else "near or below chance"
    verdict = f"Top-1 on the CPU is {accuracy:.1%}, {comparison} ({chance:.1%} at random)."
    return [*warnings, f"{verdict} {reason}"]


def _blame_labels(
    truths: Array, predictions: Array, classes: Classes, threshold: float
) -> str | None:
    """Tell whether the predictions follow the truth, under another numbering."""
    count = len(truths)
    shift, explained = Counter((predictions - truths).tolist()).most_common(1)[0]
    pairs = Counter(zip(truths.tolist(), predictions.tolist(), strict=True))
    renaming: dict[int, int] = {}
    for (truth, prediction), repeats in pairs.most_common():
        if repeats > 1 and truth not in renaming and prediction not in renaming.values():
            renaming[truth] = prediction
    renamed = sum(pairs[pair] for pair in renaming.items())
    if shift and explained > max(2, 2 * threshold * count) and explained >= 0.9 * renamed:
        remedy = f"give --label-offset {classes.offset + shift}"
        if classes.matched_by == "name":
            remedy = f"the lines of --labels are likely off by {abs(shift)}"
        return f"With every class moved by {shift:+} it would be {explained / count:.1%}: {remedy}."
    if len(renaming) > 1 and renamed > max(0.5, (1 + threshold) / 2 - _NEAR) * count:
        return (
            f"With the classes in another order it would be {renamed / count:.1%}: "
            "give --labels, with the data's names in the model's order."
        )
    return None
