import itertools
import random

import pytest

from xdl_evaluation.report import scales
from xdl_evaluation.report.layout import BOX_HEIGHT, BOX_WIDTH, ROW_GAP, lay_out


@pytest.mark.parametrize("seed", range(20))
def test_edges_run_down_and_nothing_covers_a_box(seed):
    choose = random.Random(seed)
    inputs = [choose.sample(range(box), min(box, choose.randrange(4))) for box in range(50)]
    layout = lay_out(inputs)
    places = layout.places
    for one, other in itertools.combinations(places, 2):
        assert abs(one.x - other.x) > BOX_WIDTH or abs(one.y - other.y) > BOX_HEIGHT
    ends = {}
    for box, sources in enumerate(inputs):
        assert 0 < places[box].x < layout.width - BOX_WIDTH
        assert 0 < places[box].y < layout.height - BOX_HEIGHT
        for source in sources:
            drop = places[box].y - places[source].y
            assert drop > BOX_HEIGHT
            if drop > BOX_HEIGHT + ROW_GAP:
                ends[places[source]] = max(ends.get(places[source], 0), places[box].y)
    for source in ends:
        assert not any(place.x <= source.lane <= place.x + BOX_WIDTH for place in places)
    for one, other in itertools.combinations(ends, 2):
        assert one.lane != other.lane or ends[one] <= other.y or ends[other] <= one.y


def test_a_mask_that_feeds_every_block_takes_one_lane():
    inputs = [[], [], [0, 1], *([box - 1, 1] for box in range(3, 5000))]
    layout = lay_out(inputs)
    assert sum(place.lane is not None for place in layout.places) == 1
    assert layout.width < 3 * BOX_WIDTH


@pytest.mark.parametrize("values", [[0, 0], [71.3], [-3, 48.2], [0.001, 0.0013], [0, 1e6]])
def test_an_axis_spans_its_values_in_a_few_ticks(values):
    ticks = scales.linear(values, 0, 100).ticks
    assert ticks[0] <= min(values) <= max(values) <= ticks[-1]
    assert 2 <= len(ticks) <= 8
