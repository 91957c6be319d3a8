"""Many classes, long names and wide numbers, in pictures and in `debug_one`."""

import itertools
import random

import pytest

import stream_nb as nb
from stream_nb import plot
from stream_nb.tables import PAGE_WIDTH, text_width
from tests.conftest import ROOT
from tests.support.models import invoke

pytestmark = pytest.mark.filterwarnings("error")

LONG = "complaint_about_an_international_transfer_of_kind_{}_that_awaits_review"


def crowded_model(classes):
    rng = random.Random(0)
    model = nb.NaiveBayes({"note": nb.Text(), "visits": nb.Poisson()})
    for number in range(6 * classes):
        label = number % classes
        x = {
            LONG.format("fee"): rng.gauss(2000 * label, 150_000),
            LONG.format("tax"): rng.gauss(-1e-7 * label, 1e-6),
            "desk": LONG.format(rng.randrange(20)),
            "note": f"{'W' * 50}{label % 9} {'W' * 50}x hello",
            "visits": 150_000 + 300 * label,
        }
        model.learn_one(x, LONG.format(label))
    return model, x


def assert_readable(figure):
    """Every text is inside the picture and clear of the others, and no list repeats a name."""
    figure.draw_without_rendering()
    lists = [legend.get_texts() for legend in figure.legends]
    lists.append([axes._left_title for axes in figure.axes])
    for axes in figure.axes:
        for axis in axes.xaxis, axes.yaxis:
            low, high = sorted(axis.get_view_interval())
            ticks = zip(axis.get_majorticklocs(), axis.get_ticklabels(), strict=True)
            lists += [[label for place, label in ticks if low <= place <= high], [axis.label]]
    for texts in lists:
        assert len({text.get_text() for text in texts}) == len(texts)
    boxes = [(text.get_window_extent(), text) for texts in lists for text in texts]
    boxes = [(box, text) for box, text in boxes if text.get_text()]
    for box, text in boxes:
        assert figure.bbox.contains(*box.min) and figure.bbox.contains(*box.max), text
    for (one, first), (other, second) in itertools.combinations(boxes, 2):
        assert not one.overlaps(other), (first, second)


@pytest.mark.slow
@pytest.mark.parametrize("names", [None, ["note"]])
def test_features(names):
    assert_readable(plot.features(crowded_model(77)[0], names))


def test_explanation():
    assert_readable(plot.explanation(*crowded_model(77)))


def test_accuracy():
    run = nb.run([{"x": 1, "y": "a"}] * 60, label="y").to_dict()
    assert_readable(plot.accuracy(run | {"source": "W" * 100}))


@pytest.mark.parametrize("classes", [2, 12, 77])
def test_debug_one_fits_a_page_and_names_the_winner_in_full(classes):
    model, x = crowded_model(classes)
    text = model.debug_one(x)
    assert max(map(text_width, text.splitlines())) <= PAGE_WIDTH
    assert model.predict_one(x) in text
    assert text.count(LONG.format("")[:50]) == (5 if classes == 77 else classes)
    assert ("72 more classes" in text) == (classes == 77)
    titles = [line[:48] for line in text.split("\n\n")[1].splitlines()]
    assert len(set(titles)) == len(titles)


def test_a_report_tells_its_classes_apart():
    lines = str(nb.inspect(crowded_model(12)[0])).split("\n\n")[1].splitlines()[2:]
    assert len({line.split()[0] for line in lines}) == 12


@pytest.mark.slow
def test_a_name_is_checked_without_writing_anything(tmp_path):
    run = "run", ROOT / "docs" / "penguins.csv", "--label", "species", "--state", tmp_path / "state"
    for name, cause in ("a.eps", ".png, .svg"), ("absent/a.png", "no folder"):
        result = invoke(*run, "--plot", tmp_path / name)
        assert result.exit_code and cause in result.stderr
    assert not list(tmp_path.iterdir())
    assert invoke(*run, "--plot", tmp_path / "state" / "a.PNG").exit_code == 0
    assert (tmp_path / "state" / "a.PNG").read_bytes().startswith(b"\x89PNG")
