"""Products of bytes on x86 without VNNI, in 16-bit sums that are proved not to overflow.

`pmaddubsw` multiplies twice as many operands as `pmaddwd`, but saturates, and its results are
cheapest to add in 16 bits. Both are wrong for large inputs that meet large weights, which is rare.
By the Cauchy-Schwarz inequality, a sum is at most the norm of its inputs times that of its weights.
So packing finds the largest norm that each sum's inputs may have, and the kernel holds each input
against that limit once, however many output channels read it. A chunk that fails is widened.

A chunk is the 8 or 16 input channels of one turn of the inner loop. It feeds two 16-bit lanes of
each output channel: the first takes inputs 0, 1, 4, 5 and so on, and the second takes the others.
In scratch, each pixel's inputs are followed by as many bytes of notes. A chunk's note is two words:
what its lanes start from to undo the weights' shift, and one that is zero if both lanes are proved.
"""

from __future__ import annotations

import functools
import itertools

import numpy as np

from xdl.plugin import Array
from xdl_cpu.codegen.function import Function
from xdl_cpu.codegen.instructions import dot, pair_bytes
from xdl_cpu.codegen.values import Index, Pointer, Vector
from xdl_cpu.kernels.base import fitting_lanes
from xdl_cpu.kernels.dense.problem import WORD, Bytes

_LARGEST_SUM = 2**15 - 1
# Norms are kept as a quarter of their square, in a saturating uint16.
_SATURATED = 2**16 - 1
# Two signed inputs that add up to no more than this saturate with no unsigned weights.
_LARGEST_PAIR = 128


def limits(form: Bytes, weights: Array, shift: int) -> Array:
    """Return a limit for each pair of inputs. Weights are by group, output or tap, and input."""
    if form.inputs == "int8":
        norms = _largest_norms(form, weights)
    else:
        # No input is negative, so only the weights of one sign push a sum towards each end.
        norms = np.maximum(
            *(_largest_norms(form, pick(weights, 0)) for pick in (np.maximum, np.minimum))
        )
        # The limit must also keep a pair of the stored weights from saturating.
        norms += abs(shift) * 2**0.5
    return np.asarray(((_LARGEST_SUM / norms) ** 2 // 4).clip(max=_SATURATED - 1), np.uint16)


def _largest_norms(form: Bytes, weights: Array) -> Array:
    squares = np.square(weights, dtype=np.int32).reshape(-1)
    largest = []
    for lane in range(2):
        places = [place for place in range(form.chunk) if place // 2 % 2 == lane]
        sums = functools.reduce(np.add, (squares[place :: form.chunk] for place in places))
        largest.append(sums.reshape(*weights.shape[:2], -1).max(axis=1))
    return np.asarray(np.stack(largest * form.steps, axis=-1).clip(1) ** 0.5, np.float64)


def write_notes(
    function: Function,
    form: Bytes,
    pixels: Pointer,
    count: Index,
    channels: int,
    shift: Vector | None,
    limits: Pointer,
) -> None:
    lanes = fitting_lanes(channels, function.target.lanes * WORD)
    for pixel in function.range(0, count):
        for start in function.covering(channels, lanes):
            place = pixels + (pixel * (2 * channels) + start)
            # Fewer bytes than a vector are repeated to fill the narrowest one.
            filled = [lane % lanes for lane in range(max(lanes, 16))]
            inputs = place.load(0, lanes).shuffle(filled)
            limit = limits.load(start, lanes).shuffle(filled).view(np.uint16)
            place.store(channels, _notes(form, inputs, limit, shift)[:lanes])


def _notes(form: Bytes, inputs: Vector, limit: Vector, shift: Vector | None) -> Vector:
    sizes = inputs
    if form.inputs == "int8":
        sizes = inputs.replaced(inputs < 0, -inputs).view(np.uint8)
    quarters = _half_rounded_up(_half_rounded_up(sizes)).view(np.int8)
    squares = pair_bytes(sizes, quarters).view(np.uint16)
    pairs = pair_bytes(inputs, inputs.view(form.weights).like(1))
    if form.inputs == "int8":
        is_large = pairs.replaced(pairs < 0, -pairs) > _LARGEST_PAIR
        squares = squares.replaced(is_large, _SATURATED)
    for distance in (2, 4)[: form.steps // 2]:
        partners = [lane ^ distance for lane in range(pairs.lanes)]
        squares = squares.intrinsic("uadd.sat", squares.shuffle(partners))
        pairs += pairs.shuffle(partners)
    notes = squares.intrinsic("usub.sat", limit).view(np.int32)
    if shift is not None:
        starts = (pairs * shift).view(np.int32)
        notes = starts.shuffle(
            (lane + lane % 2 * notes.lanes for lane in range(notes.lanes)), notes
        )
    return notes.view(inputs.dtype)


def _half_rounded_up(sizes: Vector) -> Vector:
    return ((sizes.astype(np.uint16) + 1) >> 1).astype(np.uint8)


def add_chunk(
    function: Function,
    form: Bytes,
    totals: list[Vector],
    inputs: list[Pointer],
    channels: int,
    weights: Pointer,
    step_size: int,
    shift: Vector | None,
) -> None:
    """Add the products of a chunk of each pixel to the totals, which are by pixel and vector."""
    notes = [(pointer + channels).view(np.int32) for pointer in inputs]
    excess, *others = (note.load(1) for note in notes)
    for other in others:
        excess |= other
    for is_proved in function.usually(excess.equals(0), carrying=totals):
        if is_proved:
            _add_in_16_bits(function, form, totals, inputs, notes, weights, step_size)
            continue
        for step in function.range(0, form.steps, carrying=totals):
            words = [pointer + step * WORD for pointer in inputs]
            _add_widened(function, totals, words, weights + step * step_size, shift)


def _add_in_16_bits(
    function: Function,
    form: Bytes,
    totals: list[Vector],
    inputs: list[Pointer],
    notes: list[Pointer],
    weights: Pointer,
    step_size: int,
) -> None:
    lanes, vectors = totals[0].lanes, len(totals) // len(inputs)
    size = lanes * WORD
    order = list(itertools.product(range(len(inputs)), range(vectors)))
    if vectors > len(inputs):
        # The operands of the outer loop pass through one register, so let them be the many.
        order.sort(key=lambda spot: spot[1])
    sums: dict[tuple[int, int], Vector] = {}
    for step in range(form.steps):
        spreads: dict[int, Vector] = {}
        columns: dict[int, Vector] = {}
        for pixel, vector in order:
            if pixel not in spreads:
                spreads[pixel] = _spread(inputs[pixel] + step * WORD, lanes)
            if vector not in columns:
                columns[vector] = weights.load(step * step_size + vector * size, size)
            pairs = pair_bytes(spreads[pixel], columns[vector])
            sums[pixel, vector] = function.pinned(sums[pixel, vector] + pairs if step else pairs)
    for pixel, note in enumerate(notes):
        start = _spread(note.view(np.int16), lanes) if form.is_shifted else 0
        for vector in range(vectors):
            whole, position = sums[pixel, vector] + start, pixel * vectors + vector
            widened = dot(function.target, whole, whole.like(1))
            totals[position] = function.pinned(totals[position] + widened)


def _add_widened(
    function: Function,
    totals: list[Vector],
    inputs: list[Pointer],
    weights: Pointer,
    shift: Vector | None,
) -> None:
    lanes, vectors = totals[0].lanes, len(totals) // len(inputs)
    size = lanes * WORD
    added = 0 if shift is None else shift
    for half in range(2):
        columns = [_widened(weights.load(v * size, size), half) + added for v in range(vectors)]
        for pixel, pointer in enumerate(inputs):
            spread = _widened(_spread(pointer, lanes), half)
            for position, column in enumerate(columns, pixel * vectors):
                totals[position] = function.pinned(
                    totals[position] + dot(function.target, spread, column)
                )


def _spread(pointer: Pointer, lanes: int) -> Vector:
    return pointer.view(np.int32).load().splat(lanes).view(pointer.dtype)


def _widened(bytes_: Vector, half: int) -> Vector:
    """Return the even bytes or the odd ones, as int16."""
    shorts = bytes_.view(f"{bytes_.dtype.kind}2")
    return ((shorts if half else shorts << 8) >> 8).view(np.int16)
