import io
import math
import subprocess
import sys
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
from scipy import stats

import stream_nb as nb
from stream_nb import plot
from tests.support.models import (
    KINDS,
    ODD_TEXTS,
    invoke,
    learned,
    mixed,
    named_with,
    trained,
)

pytestmark = pytest.mark.filterwarnings("error")


def panels(figure):
    figure.draw_without_rendering()
    return {axes.get_title("left"): axes for axes in figure.axes}


def bars(axes):
    names = [label.get_text() for label in axes.get_yticklabels()]
    return dict(zip(names, [bar.get_width() for bar in axes.patches], strict=True))


def texts_drawn(figure):
    """A formula would come out in pieces, and not as one text."""
    svg = io.BytesIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        figure.savefig(svg, format="svg")
    return [
        node.text or "" for node in ElementTree.fromstring(svg.getvalue()).findall(".//{*}text")
    ]


@pytest.mark.slow
def test_curves_are_the_learned_normal_densities(model):
    lines = panels(plot.features(model))["bill_length_mm"].lines
    learned_normals = [(38.791, 2.663), (48.834, 3.339), (47.505, 3.082)]
    for line, (mean, std) in zip(lines, learned_normals, strict=True):
        x, y = line.get_data()
        assert y == pytest.approx(stats.norm.pdf(x, mean, std), abs=1e-4)


def test_bars_are_the_likelihoods(model):
    axes = panels(plot.features(model, ["island"], classes=["Gentoo"]))["island"]
    expected = {"Torgersen": 1 / 127, "Biscoe": 125 / 127, "Dream": 1 / 127}
    assert bars(axes) == pytest.approx(expected)


def test_rates_are_poissons():
    model = trained("poisson")
    lines = panels(plot.features(model, ["visits"]))["visits"].lines
    for line, row in zip(lines, model.table("visits"), strict=True):
        x, y = line.get_data()
        assert y == pytest.approx(stats.poisson.pmf(x, row["rate"]))


@pytest.mark.slow
@pytest.mark.parametrize("family", [nb.Histogram(), nb.Pairs()], ids=lambda f: type(f).__name__)
@pytest.mark.parametrize("scale", [1e-30, 1, 1e30])
def test_a_histogram_is_a_density_despite_zeros_and_an_outlier(family, scale):
    values = np.random.default_rng(0).normal(1, 1, 2000).clip(0)
    model = nb.NaiveBayes(numeric=family)
    model.learn_many(scale * np.append(values, 1e6)[:, None], np.zeros(2001, int))
    x, y = panels(plot.features(model))["0"].lines[0].get_data()
    assert np.trapezoid(y, x) == pytest.approx(1, abs=0.03)
    assert x.max() < 10 * scale


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_every_feature_of_every_kind_of_model_is_drawn(kind):
    model = trained(kind)
    drawn = panels(plot.features(model))
    assert all(drawn[name].lines or drawn[name].patches for name in model.families)
    if kind == "adaptive":
        assert bars(drawn["trust in each view"]) == model.trust


@pytest.mark.slow
@pytest.mark.parametrize("kind", sorted(KINDS.keys() - {"unsmoothed"}))
def test_an_explanations_bars_add_up_to_the_log_odds(kind):
    model, x = trained(kind), mixed(1, seed=1)[0][0]
    ranked = sorted(model.predict_proba_one(x).items(), key=lambda item: -item[1])
    (winner, best), (rival, second) = ranked[:2]
    drawn = panels(plot.explanation(model, x, top=3))
    reasons = bars(drawn[f"Why {winner} and not {rival}"])
    assert len(reasons) == 5
    assert sum(reasons.values()) == pytest.approx(math.log(best / second))
    assert bars(drawn["Probability"]) == dict(ranked)


def test_a_class_that_is_ruled_out():
    pairs = [({"c": "red"}, "a"), ({"c": "blue"}, "b")]
    model = learned(nb.NaiveBayes(nominal=nb.Categorical(alpha=0)), pairs)
    assert "+∞" in texts_drawn(plot.explanation(model, {"c": "red"}))


def test_a_class_with_no_spread_is_a_line():
    model = learned(nb.NaiveBayes(), [({"x": 5}, "a"), ({"x": 4}, "b"), ({"x": 8}, "b")])
    assert set(panels(plot.features(model))["x"].lines[0].get_xdata()) == {5}


@pytest.mark.slow
def test_a_large_model_says_what_was_left_out():
    model = nb.NaiveBayes()
    model.learn_many(np.random.default_rng(0).normal(size=(600, 40)), np.arange(600) % 15)
    assert "10 of 15 classes, 12 of 40 features" in texts_drawn(plot.features(model))


def test_accuracy_shows_a_drift():
    records = [{"x": i % 2, "y": (i % 2 == 0) ^ (i >= 3000)} for i in range(4000)]
    summary = nb.run(records, label="y")
    for given in (summary, summary.to_dict()):
        stretches, *_, so_far = plot.accuracy(given).axes[0].lines
        x, y = stretches.get_data()
        assert y[x < 2800].min() > 0.9 and y[x > 3200].max() == 0
        assert so_far.get_ydata()[-1] == pytest.approx(summary.accuracy)


@pytest.mark.slow
@pytest.mark.parametrize("count", [0, 1, 2, 30])
def test_accuracy_of_a_short_run(count):
    summary = nb.run([{"x": 1, "y": None}] + [{"x": 1, "y": "a"}] * count, label="y")
    drawn = texts_drawn(plot.accuracy(summary))
    assert ("model so far" if summary.history else "no record had a label to score") in drawn


@pytest.mark.slow
@pytest.mark.parametrize("text", ODD_TEXTS)
def test_users_text_stays_text(text):
    model, x = named_with(text)
    shown = text if text.isprintable() else ascii(text)[1:-1]
    assert texts_drawn(plot.features(model)).count(shown) == 3
    assert {shown, f"c = {shown}", f"Why {shown} and not other"} <= set(
        texts_drawn(plot.explanation(model, x))
    )
    run = nb.run([{"x": 1, "y": "a"}] * 3, label="y").to_dict() | {"source": text}
    assert f"Accuracy on {shown}" in texts_drawn(plot.accuracy(run))


def test_a_notebook_gets_a_picture(model):
    assert plot.features(model, ["island"])._repr_png_().startswith(b"\x89PNG")


@pytest.mark.slow
@pytest.mark.parametrize(
    "name, start",
    [
        ("a.png", b"\x89PNG"),
        ("a.SVG", b"<?xml"),
        ("a.pdf", b"%PDF"),
    ],
)
def test_inspect_draws(snapshot, name, start):
    done = invoke("inspect", snapshot, "--feature", "island", "--plot", snapshot.parent / name)
    assert (done.exit_code, done.stderr) == (0, "")
    assert (snapshot.parent / name).read_bytes().startswith(start)


def test_mistakes_are_named(model, snapshot):
    for name in ("a.pgf", "a"):
        assert ".png, .svg" in invoke("inspect", snapshot, "--plot", snapshot.parent / name).stderr
    snapshot = snapshot.rename(snapshot.with_suffix(".png"))
    assert "cannot be both" in invoke("inspect", snapshot, "--plot", snapshot).stderr
    assert list(snapshot.parent.iterdir()) == [snapshot]
    with pytest.raises(ValueError, match="no features yet"):
        plot.features(nb.NaiveBayes())
    with pytest.raises(ValueError, match="Emperor"):
        plot.features(model, classes=["Emperor"])
    with pytest.raises(ValueError, match="two classes"):
        plot.explanation(nb.NaiveBayes(), {})
    with pytest.raises(TypeError, match="summary of a `run`"):
        plot.accuracy(model)


@pytest.mark.slow
def test_without_matplotlib_only_plots_are_refused(snapshot):
    script = (
        "import sys; sys.modules['matplotlib'] = None; from stream_nb.cli import main;"
        "main(sys.argv[1:3], standalone_mode=False); main()"
    )
    done = subprocess.run(
        [sys.executable, "-c", script, "inspect", snapshot, "--plot", snapshot.parent / "a.png"],
        capture_output=True,
        text=True,
    )
    assert "3 classes" in done.stdout
    assert done.returncode == 1 and "'plot' extra" in done.stderr and "Traceback" not in done.stderr
