"""A frame means what its records do, and says when it is not what the model learned."""

import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import stream_nb as nb

NESTED = [
    {"n": 1.0, "user": {"country": "fr", "home": {"rooms": 2}}},
    {"n": 2.0, "user": None},
    {"n": 3.0, "user": {"country": None, "home": {"rooms": 5}}},
    {"n": 5.0, "user": {"country": "de", "home": None}},
]
LABELS = ["a", "b", "b", "a"]
pytestmark = pytest.mark.filterwarnings("error")
each_library = pytest.mark.parametrize(
    "frame",
    [
        pa.Table.from_pylist,
        pl.DataFrame,
        pd.DataFrame,
        lambda rows: pa.Table.from_pylist(rows).to_pandas(types_mapper=pd.ArrowDtype),
        lambda rows: pa.Table.from_pylist(rows).to_pandas(strings_to_categorical=True),
    ],
)


def trained(model, rows=NESTED):
    for x, y in zip(rows, LABELS, strict=True):
        model.learn_one(x, y)
    return model


@each_library
@pytest.mark.parametrize("ignored", [[], ["user"], ["user.home"], ["user.country"]])
def test_nested_columns_are_nested_records(frame, ignored):
    by_row = trained(nb.NaiveBayes(dict.fromkeys(ignored, nb.Ignore())))
    model = by_row.clone()
    model.learn_many(frame(NESTED), LABELS)
    assert set(model.families) == set(by_row.families)
    assert ("user.home.rooms" in model.families) == (ignored in ([], ["user.country"]))
    expected = [by_row.predict_proba_one(x)["a"] for x in NESTED[1:]]
    np.testing.assert_allclose(model.predict_proba_many(frame(NESTED)[1:])["a"], expected)


def test_a_record_that_holds_itself_is_refused_by_row():
    loop = {}
    loop["again"] = loop
    with pytest.raises(nb.RecordError, match=r"row 1.*32 levels"):
        nb.NaiveBayes().learn_many(pd.DataFrame({"x": [{"a": 1}, loop]}), ["a", "b"])


@each_library
@pytest.mark.parametrize("kind", [nb.NaiveBayes, nb.AdaptiveBayes])
def test_a_frame_with_none_of_the_features_is_refused(frame, kind):
    model, wrong = trained(kind()), frame([{"m": 1.0}])
    for ask in model.predict_many, model.predict_proba_many, model.joint_log_likelihood_many:
        with pytest.raises(nb.RecordError, match=r"none of the model's features.*'m'"):
            ask(wrong)
    assert len(model.predict_many(wrong[:0])) == 0
    assert len(model.predict_many(frame([{"m": None}]))) == 1
    assert len(kind().predict_many(wrong)) == 1


def test_documents_may_have_no_known_word():
    model = trained(nb.MultinomialNB(), [{"tea": 1}] * 4)
    assert len(model.predict_many(pd.DataFrame({"jam": [1]}))) == 1


@each_library
def test_mostly_unknown_values_get_one_warning(frame):
    model = trained(nb.NaiveBayes(), [{"colour": c} for c in ["red", "green"] * 2])
    model.predict_many(frame([{"colour": c} for c in ["red", None, "pink", "green"] * 9]))
    shouted = frame([{"colour": c} for c in ["RED", "GREEN", None] * 9])
    with pytest.warns(RuntimeWarning, match=r"'colour'.*'RED'.*knows.*'red'"):
        model.predict_many(shouted)
    model.predict_many(shouted)


@each_library
def test_a_number_that_meant_missing_still_does(frame, tmp_path):
    (tmp_path / "in.csv").write_text("mass,y\n1,a\n-999,a\n7,b\n8,b\n")
    model = nb.run(tmp_path / "in.csv", "y", missing=["-999"]).model
    blank, marked = (
        model.predict_proba_many(frame([{"mass": 1}, {"mass": x}])) for x in (None, -999)
    )
    assert list(blank["a"]) == list(marked["a"])


def test_counts_of_words_in_a_gaussian_get_a_warning():
    counts = pd.DataFrame(np.where(np.eye(500), 1, np.nan)).add_prefix("word")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        nb.NaiveBayes().learn_many(counts, ["a", "b"] * 250)
    assert ["MultinomialNB" in str(each.message) for each in caught] == [True]
    assert caught[0].filename == __file__
