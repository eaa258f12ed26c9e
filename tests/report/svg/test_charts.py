from datetime import UTC, datetime
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from regrow.report.html.document import standalone
from regrow.report.html.markup import joined, plain, shortened, tag, text_width
from regrow.report.stats.holdout import HoldoutPredictions
from regrow.report.svg.axes import Axis
from regrow.report.svg.charts import bars
from regrow.report.wording import shown

quickly = settings(derandomize=True, deadline=None, max_examples=150)


@quickly
@given(st.text(st.characters(exclude_characters="\t\n")))
def test_any_text_stays_text(text):
    element = ElementTree.fromstring(str(tag("p", text, title=text)))
    assert (element.text or "", element.get("title"), len(element)) == (plain(text), plain(text), 0)
    assert ElementTree.fromstring(standalone(bars({text: 1.0}, text))).tag.endswith("svg")


@quickly
@given(st.text("客户iW_ 7", max_size=200), st.integers(40, 300))
def test_a_shortened_name_fits_and_keeps_its_ends(text, width):
    short = shortened(text, width)
    assert text_width(short) <= width
    assert (short[:1], short[-1:]) == (text[:1], text[-1:])


@quickly
@given(st.floats(-1e12, 1e12), st.floats(0, 1e12), st.integers(2, 10), st.booleans())
def test_an_axis_has_a_few_distinct_ticks(low, span, most, log):
    axis = Axis.over([low, low + span, None], log=log)
    values, labels = zip(*axis.ticks(most), strict=True)
    assert 2 <= len(set(labels)) == len(labels) <= 2 * most + 1
    assert list(map(axis.position, values)) == sorted(map(axis.position, values))


@pytest.mark.parametrize(
    ("days", "labels"), [(1500, ["2021", "2023"]), (100, ["Feb 2020", "Apr 2020"]), (4, ["Jan 02", "Jan 04"])]
)
def test_times_are_marked_by_the_calendar(days, labels):
    start = datetime(2020, 1, 1, tzinfo=UTC).timestamp()
    assert [label for _, label in Axis(start, start + days * 86_400, unit="time").ticks(3)] == labels


def test_values_read_well():
    assert [shown(value) for value in (None, 2013, 45_678.9, -0.12345)] == ["–", "2013", "45,679", "−0.1235"]
    assert (shown(-0.0), shown(7061.0)) == ("0", "7,061")
    assert [shown(value, "share") for value in (0, 0.00004, 0.25, 0.9999)] == [
        "0%",
        "0.004%",
        "25.0%",
        "99.99%",
    ]


def test_bars_are_in_proportion():
    chart = ElementTree.fromstring(str(joined(bars({"a": 4, "b": -1}, ""))))
    long, short = ({name: float(bar.get(name)) for name in ("x", "width")} for bar in chart.iter("rect"))
    assert long["width"] == pytest.approx(4 * short["width"], abs=0.1)
    assert short["x"] + short["width"] == pytest.approx(long["x"], abs=0.1)


def test_the_threshold_and_the_level_of_probabilities_are_heeded():
    target = np.tile([0.0, 0, 0, 1], 500)
    fair, low = (
        HoldoutPredictions("binary", ["no", "yes"], 0.3, target, scale * (0.2 + target / 5))
        for scale in (1, 0.5)
    )
    assert fair.confusion.tolist() == [[1500, 0], [0, 500]]
    assert fair.calibration_warning() is None
    assert "expected 12.5% to be “yes”, and 25.0% were" in low.calibration_warning()
    assert "finds no “yes” row" in low.summary()
