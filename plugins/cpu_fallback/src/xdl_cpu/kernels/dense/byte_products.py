"""Products of bytes on x86 without VNNI.

`pmaddubsw` multiplies twice as many operands as `pmaddwd`, but saturates, and its results are
cheapest to add in 16 bits. Both are wrong for large inputs that meet large weights, which is rare.
So they are used for each chunk of inputs that has a `proof`, and any other chunk is widened.
"""

from __future__ import annotations

import itertools

import numpy as np

from xdl_cpu.codegen.function import Function
from xdl_cpu.codegen.instructions import dot, pair_bytes
from xdl_cpu.codegen.values import Pointer, Vector
from xdl_cpu.kernels.dense.problem import WORD, Bytes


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
    if form.is_shifted:
        starts = [_spread(note.view(np.int16), lanes) for note in notes]
        sums = {(pixel, vector): starts[pixel] for pixel, vector in order}
    for step in range(form.steps):
        spreads: dict[int, Vector] = {}
        columns: dict[int, Vector] = {}
        for pixel, vector in order:
            if pixel not in spreads:
                spreads[pixel] = _spread(inputs[pixel] + step * WORD, lanes)
            if vector not in columns:
                columns[vector] = weights.load(step * step_size + vector * size, size)
            pairs = pair_bytes(spreads[pixel], columns[vector])
            earlier = sums.get((pixel, vector))
            sums[pixel, vector] = function.pinned(pairs if earlier is None else earlier + pairs)
    for position, spot in enumerate(sorted(sums)):
        widened = dot(function.target, sums[spot], sums[spot].like(1))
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
