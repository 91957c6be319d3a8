import html.parser
import json

import numpy as np
import pytest

import stream_nb as nb
from tests.support.models import KINDS, ODD_TEXTS, PENGUINS, invoke, learned, named_with, trained


def lines_of(report):
    return [line.split() for line in str(report).splitlines()]


class Page(html.parser.HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.texts = set(), []
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)

    def handle_data(self, text):
        self.texts.append(text)


def test_the_penguins(snapshot):
    lines = lines_of(invoke("inspect", snapshot).stdout)
    assert lines[0] == ["NaiveBayes:", "3", "classes,", "5", "features"]
    assert ["Adelie", "152", "0.44186", "0.44186"] in lines
    assert ["Chinstrap", "68", "48.8338", "3.33926"] in lines
    assert ["Biscoe", "44", "0", "124"] in lines
    assert any(line[:3] == ["Chinstrap", "island:", "Dream"] for line in lines)


def test_json_holds_the_models_own_tables(model, snapshot):
    printed = invoke("inspect", snapshot, "--json", "--feature", "body_mass_g", "--top", 2).stdout
    report = json.loads(printed)
    assert [feature["rows"] for feature in report["features"]] == [model.table("body_mass_g")]
    assert [len(row["top_features"]) for row in report["classes"]] == [2, 2, 2]
    assert report["omitted_features"] == 4


def test_a_state_folder(tmp_path):
    nb.run(PENGUINS, label="species", state=tmp_path / "state")
    assert ["Gentoo", "124"] in [
        line[:2] for line in lines_of(invoke("inspect", tmp_path / "state").stdout)
    ]


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_model(kind):
    model = trained(kind)
    before, report = model.to_bytes(), nb.inspect(model)
    assert [feature["name"] for feature in report.features] == list(model.families)
    assert all(feature["rows"] for feature in report.features)
    assert {row["label"]: row["weight"] for row in report.classes} == model.class_counts
    assert sum(row["prior"] for row in report.classes) == pytest.approx(1)
    assert json.loads(json.dumps(report.to_dict(), allow_nan=False))["model"] == report.model
    for feature in report.features:
        title = f"{feature['name']} ({feature['family']})"
        assert title in str(report) and title in Page(model._repr_html_()).texts
    assert "e-324" not in str(report)
    assert model.to_bytes() == before


def test_adaptive_shows_its_trust():
    model = trained("adaptive")
    assert nb.inspect(model).trust == model.trust
    assert ["histogram", f"{model.trust['histogram']:.6g}"] in lines_of(nb.inspect(model))
    assert "Trust" not in str(nb.inspect(trained("textbook")))


def test_set_priors_are_shown_beside_the_shares():
    model = learned(nb.NaiveBayes(priors={"a": 0.1, "b": 0.9}), [({}, label) for label in "aaab"])
    assert ["a", "3", "0.75", "0.1"] in lines_of(nb.inspect(model))


def test_joined_bins_keep_every_count():
    model = trained("histogram")
    rows = nb.inspect(model, ["size"], top=4).features[0]["rows"]
    assert len({row["low"] for row in rows}) == 4
    for label, weight in model.class_counts.items():
        assert sum(row["count"] for row in rows if row["label"] == label) == weight


def test_a_large_model_gets_a_small_report_that_says_what_it_left_out():
    rng, y = np.random.default_rng(0), np.arange(1200) % 60
    X = rng.normal(size=(1200, 100))
    X[:, 77] += y
    model = nb.NaiveBayes()
    model.learn_many(X, y)
    report = nb.inspect(model)
    assert 77 in [feature["name"] for feature in report.features]
    assert "and 10 more classes" in str(report) and "and 70 more features" in str(report)


def test_a_wide_count_table_goes_on_underneath():
    model = learned(nb.NaiveBayes(), [({"c": f"v{i}"}, f"class number {i}") for i in range(30)])
    text = str(nb.inspect(model))
    assert max(map(len, text.splitlines())) <= 100
    assert "and 20 more values" in text


def test_an_arrays_columns_can_be_named(tmp_path):
    learned(nb.NaiveBayes(), [({0: 1.0, 1: 2.0}, "a")]).save(tmp_path / "m.arrow")
    assert "\n1 (Gaussian)" in invoke("inspect", tmp_path / "m.arrow", "--feature", 1).stdout


@pytest.mark.parametrize("kind", [nb.NaiveBayes, nb.AdaptiveBayes, nb.MultinomialNB])
def test_an_empty_model(kind):
    assert Page(kind()._repr_html_()).texts == [f"{kind.__name__} has learned nothing yet."]


@pytest.mark.parametrize("text", ODD_TEXTS)
def test_users_text_stays_text(text):
    (model, x), (tame, _) = named_with(text), named_with("tame")
    printed = f"{nb.inspect(model)}\n{model.debug_one(x)}"
    expected = f"{nb.inspect(tame)}\n{tame.debug_one({'tame': 1.0, 'c': 'tame'})}"
    assert printed.replace("\n", "").isprintable()
    assert printed.count("\n") == expected.count("\n")
    page = Page(model._repr_html_())
    assert page.tags == Page(tame._repr_html_()).tags
    assert text in page.texts or not text.isprintable()
    assert "mathjax_ignore" in model._repr_html_()


def test_mistakes_are_named(snapshot):
    refused = invoke("inspect", snapshot, "--feature", "beak")
    assert refused.exit_code == 1 and "no feature 'beak'" in refused.stderr
    assert "not a snapshot" in invoke("inspect", PENGUINS).stderr
    with pytest.raises(TypeError, match="`load`"):
        nb.inspect(snapshot)
