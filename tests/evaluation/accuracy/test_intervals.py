import numpy as np
import pytest

from xdl_evaluation.accuracy.intervals import bootstrap, tango, wilson


@pytest.mark.parametrize(
    ("successes", "count", "low", "high"),
    [(81, 263, 25.53, 36.62), (15, 148, 6.24, 16.05), (0, 20, 0, 16.11), (1, 29, 0.61, 17.18)],
)
def test_wilson_gives_the_table_of_newcombe_1998(successes, count, low, high):
    assert wilson(successes, count)[1:] == pytest.approx((low, high), abs=0.005)


@pytest.mark.parametrize(("lost", "gained", "count"), [(6, 4, 500), (12, 2, 50), (0, 3, 20)])
def test_tangos_limits_are_where_the_score_test_begins_to_reject(lost, gained, count):
    for limit in tango(lost, gained, count)[1:]:
        difference = limit / 100
        gains = np.linspace(max(0, -difference), (1 - difference) / 2, 100_001)[1:-1]
        losses = gains + difference
        likelihood = lost * np.log(losses) + gained * np.log(gains)
        likelihood += (count - lost - gained) * np.log(1 - gains - losses)
        variance = count * ((gains + losses)[likelihood.argmax()] - difference**2)
        score = (lost - gained - count * difference) / np.sqrt(variance)
        assert abs(score) == pytest.approx(1.96, abs=0.005)


def test_agreement_on_few_samples_does_not_prove_that_nothing_is_lost():
    assert tango(0, 0, 50) == pytest.approx((0, -7.13, 7.13), abs=0.005)
    assert tango(5, 0, 5)[::2] == (100, 100)


def test_the_bootstrap_is_paired():
    scores = np.random.default_rng(0).uniform(0, 90, 400)
    sides = [
        lambda weights: {"mean": np.average(scores + 2, weights=weights)},
        lambda weights: {"mean": np.average(scores, weights=weights)},
    ]
    (_, second), loss = bootstrap(sides, 400, 400)["mean"]
    assert second.high - second.low == pytest.approx(2 * 1.96 * scores.std() / 20, rel=0.15)
    assert loss == pytest.approx((2, 2, 2))
