"""Numbers and costs read the same everywhere, and never pass for 0 or 1."""

import math

from hypothesis import given
from hypothesis import strategies as st

from runreg.layout.numbers import dollars, number, percent, significant

from support.stores import scored
from support.viewer import viewing


def test_numbers_have_three_places_and_more_where_they_would_mislead():
    values = (0.5, 1, -0.0, 0.9996, -0.9996, 1.0004, 0.99999996, 0.0004, 8e-05, 2.9996, 1e-9, 1e12, math.nan, None)
    expected = "0.500 1.000 0.000 0.9996 -0.9996 1.0004 0.99999996 0.0004 0.00008 2.9996 1e-09 1e+12 nan -"
    assert list(map(number, values)) == expected.split()
    assert [significant(value, 3) for value in (0.9996, 1200, 0.5, math.inf)] == ["0.9996", "1200", "0.5", "inf"]
    assert list(map(percent, (0.9996, 0.0004, 1, 0.5))) == [">99.9%", "<0.1%", "100.0%", "50.0%"]


def test_a_cost_has_no_exponent():
    costs = (8e-05, 1.234e-9, 0.0123, 0.99996, 1, 12.304, 0, None)
    expected = "$0.00008 $0.0000000012 $0.0123 $0.99996 $1.00 $12.30 $0.0000 -"
    assert list(map(dollars, costs)) == expected.split()


@given(st.floats(1e-300, 1e-3) | st.floats(1e-10, 1e-2).map(lambda gap: 1 - gap), st.integers(1, 6))
def test_no_other_value_reads_as_0_or_1(value, digits):
    for text in (number(value, digits), significant(value, digits), dollars(value)[1:], number(1 + value + 1e-10)):
        assert float(text) not in (0, 1)


def test_the_terminal_and_the_viewer_agree(sqlite_place):
    with sqlite_place.open() as registry, registry.start_run("e", model="m") as run:
        episode = run.record(scored(0.9996, usage={"input_tokens": 1, "output_tokens": 1, "cost": 8e-05}), task="t")
    with viewing(sqlite_place) as viewer:
        for text in (sqlite_place.runs("show", run.id).out, viewer.get(f"/runs/{run.id}").text):
            assert "0.9996" in text
            assert "$0.00008" in text
    assert "0.9996" in sqlite_place.runs("show", episode.id).out
