"""Which layers are bad, and why. What a layer inherited counts only if none is bad by itself."""

from __future__ import annotations

import bisect
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any

Layer = dict[str, Any]

# The error is then an eighth of the signal. Sound 8-bit layers keep 25 dB and more.
_RUINED_DECIBELS = 18.0
# One input of a Concat may be fainter than the whole, and no harm done.
_RUINED_SLICE_DECIBELS = 10.0
# Above this lies float32's rounding, which differs from layer to layer by any factor.
_EXACT_DECIBELS = 80.0
# A layer stands out if it is this far below the worst quarter of its like, and below its format.
_OUTLIER_DECIBELS = 20.0
# Where storing the reference's result makes over half the noise, the format is the cause.
_HALF_DECIBELS = 3.0
_NOTABLE_SATURATION = 1e-3
_NOT_NUMBERS_DECIBELS = -199.0


def mark_bad_layers(layers: Sequence[Layer]) -> None:
    """Give each layer `bad` and `reason`, by its own error."""
    groups: dict[object, list[float]] = defaultdict(list)
    for layer in layers:
        # A quantized layer that is exact only moves data, and sets no standard.
        if layer["bits"] is None or layer["own_snr_db"] < _EXACT_DECIBELS:
            bisect.insort(groups[layer["backend"], layer["bits"]], layer["own_snr_db"])
    is_after_a_bad_one = False
    for layer in layers:
        ratios = groups[layer["backend"], layer["bits"]]
        finding = _finding(layer, _usual(layer["own_snr_db"], ratios))
        # Calibration gives a layer an error that offsets an earlier one, as by its bias.
        if is_after_a_bad_one and layer["snr_db"] > layer["inherited_snr_db"]:
            finding = None
        is_after_a_bad_one |= finding is not None
        layer["bad"] = finding is not None
        layer["reason"] = finding and "; ".join([finding, *_causes(layer)])


def mark_accumulation(layers: Sequence[Layer], snr: float, causes: Collection[str]) -> None:
    """Where sound layers ruin a model together, mark the one at which it is first too much."""
    if snr >= _RUINED_DECIBELS or any(layer["bad"] for layer in layers):
        return
    for layer in layers:
        if layer["tensor"] in causes and layer["snr_db"] < _RUINED_DECIBELS:
            layer["bad"] = True
            layer["reason"] = (
                f"there the errors so far leave {layer['snr_db']:.1f} dB, though its own leaves "
                f"{layer['own_snr_db']:.1f}. {_accumulation(layers)}"
            )
            return


def _accumulation(layers: Sequence[Layer]) -> str:
    worst = sorted(layers, key=own_decibels)[:3]
    names = ", ".join(f"'{layer['name']}' ({layer['own_snr_db']:.1f} dB)" for layer in worst)
    text = f"No one layer is at fault; the least exact are {names}"
    own = rounding = 0.0
    for layer in layers:
        if layer["storage_snr_db"] is not None and layer["own_snr_db"] < _EXACT_DECIBELS:
            own += 10 ** (-layer["own_snr_db"] / 10)
            rounding += 10 ** (-max(layer["own_snr_db"], layer["storage_snr_db"]) / 10)
    if not own:
        return text
    share = f"{rounding / own:.0%} of the layers' own noise"
    return f"{text}. Storing results makes {share}, and weights and sums make the rest"


def _usual(own: float, ratios: Sequence[float]) -> float | None:
    """Return the lower quartile of the other layers, given that of all in order."""
    if len(ratios) < 2:
        return None
    place = (len(ratios) - 1) // 4
    return ratios[place + 1] if own <= ratios[place] else ratios[place]


def _finding(layer: Layer, usual: float | None) -> str | None:
    own, part = layer["own_snr_db"], layer["worst_slice"]
    if own < _NOT_NUMBERS_DECIBELS:
        return "it gives NaN, infinity, another shape, or numbers where only zeros are due"
    if own < _RUINED_DECIBELS:
        return f"its own error leaves {own:.1f} dB"
    if part and part["own_snr_db"] < _RUINED_SLICE_DECIBELS:
        place = f"{part['start']}:{part['stop']} on axis {part['axis']}"
        return f"its own error leaves {part['own_snr_db']:.1f} dB of '{part['name']}' ({place})"
    standards = [each for each in (usual, layer["storage_snr_db"]) if each is not None]
    if not standards or own >= min(_EXACT_DECIBELS, min(standards) - _OUTLIER_DECIBELS):
        return None
    if usual is None:
        return f"its own error leaves {own:.1f} dB"
    others = "are exact" if usual >= _EXACT_DECIBELS else f"keep {usual:.0f} dB"
    return f"its own error leaves {own:.1f} dB, where most such layers {others}"


def _causes(layer: Layer) -> list[str]:
    causes = []
    storage, part = layer["storage_snr_db"], layer["worst_slice"]
    if part and storage is not None and part["own_snr_db"] < _RUINED_SLICE_DECIBELS:
        causes.append(f"its inputs share one {layer['bits']}-bit scale")
    elif storage is not None and storage > layer["own_snr_db"] + _HALF_DECIBELS:
        causes.append(f"its result's format allows {storage:.0f} dB, so its weights or sums err")
    elif storage is not None and layer["saturated"] < _NOTABLE_SATURATION:
        causes.append(f"{layer['bits']} bits are too coarse for its result's range")
    if (layer["saturated"] or 0) >= _NOTABLE_SATURATION:
        causes.append(f"{layer['saturated']:.1%} of its result is beyond the calibrated range")
    if layer["dead_channels"]:
        causes.append(f"{layer['dead_channels']} of {layer['channels']} channels are dead")
    return causes


def own_decibels(layer: Layer) -> float:
    """Return the figure by which layers are ranked: a ruined slice counts as the whole."""
    part = layer["worst_slice"]
    is_ruined = part and part["own_snr_db"] < _RUINED_SLICE_DECIBELS
    return float(min(layer["own_snr_db"], part["own_snr_db"]) if is_ruined else layer["own_snr_db"])


def summarise(layers: Sequence[Layer], snr: float, tensor: str, target: float) -> str:
    """Say in a few sentences what the figures mean."""
    bad = [layer for layer in layers if layer["bad"]]
    if not bad and all(layer["max_error"] == 0 for layer in layers):
        return f"The two sides are identical in all {len(layers)} layers."
    result = f"The model keeps {snr:.1f} dB, at {tensor}."
    if bad:
        first, later = bad[0], f" {len(bad) - 1} later layer(s) are bad too." * (len(bad) > 1)
        name = f"'{first['name']}' ({first['op']}, on {first['backend']})"
        return f"{result} The first bad layer is {name}: {first['reason']}.{later}"
    if snr >= target:
        differing = next(layer for layer in layers if layer["max_error"] != 0)
        where = f" The sides first differ at '{differing['name']}'." * (differing is not layers[0])
        return f"{result} No layer is bad.{where}"
    return f"{result} {_accumulation(layers)}."
