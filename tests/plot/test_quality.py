import random

import pytest

import stream_nb as nb
from stream_nb import plot
from tests.plot.test_readable import LONG, assert_readable

pytestmark = pytest.mark.filterwarnings("error")
PICTURES = [plot.precision_recall, plot.calibration, plot.confusion]


def summary(names):
    rng = random.Random(0)
    codes = [rng.randrange(len(names)) for _ in range(1500)]
    return nb.run([{"x": rng.gauss(code, 0.7), "y": names[code]} for code in codes], label="y")


@pytest.mark.slow
@pytest.mark.parametrize("picture", PICTURES)
@pytest.mark.parametrize("names", [["$\\nope$", "_ok"], [LONG.format(n) for n in range(77)]])
def test_any_names_are_readable(picture, names):
    assert_readable(picture(summary(names)))


def test_the_pictures_show_the_reports_numbers():
    report = summary(["no", "yes"]).metrics
    (axes, _) = plot.confusion(report).axes
    assert [text.get_text() for text in axes.texts] == [f"{n:,}" for n in report.confusion.flat]
    figure = plot.precision_recall({"first": report, "second": report})
    recall, precision = figure.axes[0].lines[0].get_data()
    area = ((recall[1:] - recall[:-1]) * precision[1:]).sum()
    assert area == pytest.approx(report.average_precision, abs=0.005)
    assert figure.legends[0].texts[1].get_text().startswith("second: average precision")
    sure, right = plot.calibration(report).axes[0].lines[0].get_data()
    assert list(right) == [row["accuracy"] for row in report.calibration]
    assert min(sure) >= 0.5


@pytest.mark.parametrize("picture", PICTURES)
def test_nothing_to_draw_is_said(picture):
    (axes,) = picture(nb.Stream().summary()).axes
    assert "no record" in axes.texts[0].get_text()
    with pytest.raises(TypeError, match="needs a report"):
        picture(nb.NaiveBayes())
