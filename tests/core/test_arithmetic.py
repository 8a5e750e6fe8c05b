"""The integer arithmetic against the same formulas in Python's exact numbers."""

import math
import pickle
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from xdl.ir import Quantization, Rescale, Rounding

SEEDED = settings(max_examples=200, derandomize=True, deadline=None, database=None)
HALF = Fraction(1, 2)
TIE_RULES = {
    Rounding.HALF_EVEN: round,
    Rounding.HALF_UP: lambda number: math.floor(number + HALF),
    Rounding.HALF_AWAY: lambda number: math.floor(abs(number) + HALF) * (-1 if number < 0 else 1),
}
away = TIE_RULES[Rounding.HALF_AWAY]
ACCUMULATORS = st.lists(
    st.integers(-300, 300) | st.integers(-(2**31), 2**31 - 1), min_size=1, max_size=20
)
# Powers of two make ties frequent.
RATIOS = st.builds(math.ldexp, st.just(0.5) | st.floats(0.5, 1), st.integers(-36, 6))


def saturate(number):
    return max(-(2**31), min(2**31 - 1, number))


def quantize_multiplier(ratio):
    fraction, exponent = math.frexp(ratio)
    multiplier = away(Fraction(fraction) * 2**31)
    if multiplier == 2**31:
        multiplier, exponent = 2**30, exponent + 1
    return (0, 0) if exponent < -31 else (multiplier, exponent)


def double_rounding(number, ratio):
    multiplier, exponent = quantize_multiplier(ratio)
    shifted = ((number << max(exponent, 0)) + 2**31) % 2**32 - 2**31
    high = saturate((shifted * multiplier + 2**30) >> 31)
    return away(Fraction(high, 2 ** max(-exponent, 0)))


def single_rounding(number, ratio):
    multiplier, exponent = quantize_multiplier(ratio)
    return (number * multiplier + 2 ** (30 - exponent)) >> (31 - exponent)


FORMULAS = {
    Rounding.DOUBLE: double_rounding,
    Rounding.HALF_UP: single_rounding,
    Rounding.HALF_AWAY: lambda number, ratio: away(Fraction(number * ratio)),
    Rounding.HALF_EVEN: lambda number, ratio: round(float(np.float32(number) * np.float32(ratio))),
}


@pytest.mark.parametrize("rounding", FORMULAS)
@SEEDED
@given(ACCUMULATORS, st.lists(RATIOS, min_size=1, max_size=3))
@example([-6, -5, -3, -2, -1, 1, 2, 3, 5, 6, 2**31 - 1, -(2**31)], [0.25, 1 - 2**-33, 0.0])
def test_rescaling_each_channel(rounding, numbers, ratios):
    expected = [
        [saturate(FORMULAS[rounding](number, ratio)) for number in numbers] for ratio in ratios
    ]
    accumulator = np.array([numbers] * len(ratios))
    rescale = Rescale.from_ratio(ratios, rounding)
    assert rescale.apply(accumulator, axis=0).tolist() == expected
    assert rescale.apply(accumulator.T).T.tolist() == expected


@SEEDED
@given(ACCUMULATORS, st.integers(0, 2**31 - 1), st.integers(0, 62))
def test_an_exact_multiplier_and_shift(numbers, multiplier, shift):
    expected = [math.floor(Fraction(number * multiplier, 2**shift) + HALF) for number in numbers]
    results = Rescale.exact(multiplier, shift, Rounding.HALF_UP).apply(np.array(numbers))
    assert results.tolist() == list(map(saturate, expected))


@SEEDED
@given(st.integers(-255, 255), st.floats(2**-12, 0.5))
def test_the_left_shift_of_a_tflite_addition(number, ratio):
    rescale = Rescale.from_ratio(ratio, Rounding.DOUBLE, left_shift=20)
    assert rescale.apply(np.array(number)).item() == double_rounding(number << 20, ratio)
    assert rescale.ratio.item() == pytest.approx(ratio * 2**20, rel=2**-30)


@SEEDED
@given(
    st.integers(-(2**63), 2**63 - 1) | st.integers(-(2**34), 2**34),
    st.integers(0, 2**31 - 1) | st.integers(0, 255),
    st.integers(31, 62),
    st.integers(0, 30),
)
def test_a_wide_accumulator_never_wraps(number, multiplier, shift, left):
    product = (number << left) * multiplier
    expected = {
        Rounding.HALF_UP: math.floor(Fraction(product, 2**shift) + HALF),
        Rounding.DOUBLE: away(Fraction((product + 2**30) >> 31, 2 ** (shift - 31))),
    }
    for rounding, wanted in expected.items():
        rescale = Rescale.exact(multiplier, shift, rounding, left)
        assert rescale.apply(np.array(number), wide=True).item() == saturate(wanted)
        assert rescale.apply(np.array([0, number]), wide=True).tolist() == [0, saturate(wanted)]


@SEEDED
@given(st.integers(-(2**47), 2**47 - 1) | st.integers(-(2**33), 2**33), RATIOS)
def test_the_rescale_of_tflites_16_bit_convolutions(number, ratio):
    multiplier, exponent = quantize_multiplier(ratio)
    short = min((multiplier + 2**15) >> 16, 32767)
    expected = (number * short + 2 ** (14 - exponent)) >> (15 - exponent)
    rescale = Rescale.exact(short, 15 - exponent, Rounding.HALF_UP)
    assert rescale.apply(np.array(number), wide=True).item() == saturate(expected)


@pytest.mark.parametrize(
    ("multiplier", "shift", "left", "rounding"),
    [
        ([1], [63], [0], Rounding.HALF_UP),
        ([1], [-1], [0], Rounding.HALF_UP),
        ([1], [30], [0], Rounding.DOUBLE),
        ([1], [31], [31], Rounding.DOUBLE),
        ([-1], [31], [0], Rounding.DOUBLE),
        ([2**31], [31], [0], Rounding.HALF_UP),
        ([1], [-128], [0], Rounding.HALF_EVEN),
        ([1], [-(2**63)], [0], Rounding.HALF_AWAY),
        ([-1], [0], [0], Rounding.HALF_AWAY),
        ([1, 1], [0], [0], Rounding.HALF_UP),
        ([[1]], [[0]], [[0]], Rounding.HALF_UP),
        ([], [], [], Rounding.HALF_UP),
        ([1.0], [0], [0], Rounding.HALF_UP),
        ([1], [0], [0], "half_up"),
    ],
)
def test_a_senseless_rescale_cannot_be_built(multiplier, shift, left, rounding):
    with pytest.raises(ValueError, match=r"rescale|ratio|rounding"):
        Rescale(*map(np.array, (multiplier, shift, left)), rounding)


@pytest.mark.parametrize("ratio", [-1.0, math.nan, math.inf, 2.0**40])
def test_a_ratio_beyond_the_integers_is_refused(ratio):
    with pytest.raises(ValueError, match="ratio"):
        Rescale.from_ratio(ratio, Rounding.DOUBLE)


@pytest.mark.parametrize("rounding", TIE_RULES)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_ties_and_their_nearest_neighbours(rounding, dtype):
    ties = np.array([*np.arange(-4, 4, 0.5), 2**23 + 1, -(2**23) - 1, 2**52 + 1], dtype)
    reals = np.concatenate([ties, np.nextafter(ties, np.inf), np.nextafter(ties, -np.inf)])
    rounded = rounding.apply(reals)
    assert rounded.dtype == dtype
    assert rounded.tolist() == [TIE_RULES[rounding](Fraction(real)) for real in reals.tolist()]


@pytest.mark.parametrize("rounding", TIE_RULES)
@SEEDED
@given(st.integers(-1200, 1200), st.sampled_from([0.5, 0.1, 0.37]), st.integers(-128, 127))
def test_quantizing_divides_in_float32(rounding, quarters, scale, zero_point):
    steps = Fraction(float(np.float32(quarters / 4) / np.float32(scale)))
    expected = max(-128, min(127, TIE_RULES[rounding](steps) + zero_point))
    assert Quantization(scale, zero_point).quantize(quarters / 4, np.int8, rounding) == expected


@pytest.mark.parametrize("rounding", TIE_RULES)
@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.int32, np.int64])
def test_infinities_saturate_and_nan_is_the_lowest(rounding, dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    results = Quantization(1e-3, 3).quantize([-np.inf, np.nan, 3e38, np.inf], dtype, rounding)
    assert results.tolist() == pytest.approx([low, low, high, high], rel=1e-15)


def test_quantization_along_an_axis():
    quantization = Quantization([0.5, 2], [1, -1], axis=0)
    integers = np.array([[-128, 1, 127], [-128, 1, 127]], np.int8)
    reals = quantization.dequantize(integers)
    assert reals.tolist() == [[-64.5, 0, 63], [-254, 4, 256]]
    np.testing.assert_array_equal(quantization.quantize(reals, np.int8), integers, strict=True)
    assert len({quantization, pickle.loads(pickle.dumps(quantization)), Quantization(0.5, 1)}) == 2


@pytest.mark.parametrize(
    "arguments", [(0,), (-1,), (math.nan,), (1e60,), ([],), ([1, 2],), ([1, 2], [0, 0, 0], 0)]
)
def test_senseless_parameters_are_refused(arguments):
    with pytest.raises(ValueError, match="scale"):
        Quantization(*arguments)
