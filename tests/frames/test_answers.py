"""What the batch methods give back, and how they refuse."""

import math

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse

import stream_nb as nb
from tests.support.ways import LARGE, by_row, numbers, on_two_threads, refusal

FRAMES = [pd.DataFrame, pl.DataFrame, pa.table, pa.record_batch]
SIZES = {"x": [1.0, 9.0, 2.0, 8.0]}


def trained(X, labels="baba"):
    model = nb.NaiveBayes()
    model.learn_many(X, list(labels))
    return model


@pytest.mark.parametrize(
    "index", [pd.Index([7, 7, 3, 0], name="id"), pd.MultiIndex.from_product([["p", "q"], [2, 1]])]
)
def test_pandas_keeps_its_index_and_the_labels_types(index):
    X = pd.DataFrame(SIZES, index=index)
    model = trained(X, [7, "7", 7, "7"])
    for answer in (
        model.predict_proba_many(X),
        model.joint_log_likelihood_many(X),
        model.predict_learn_many(X, [7, "7", 7, "7"]),
    ):
        assert answer.index.identical(index)
        assert list(answer.columns) == [7, "7"]
    pd.testing.assert_series_equal(model.predict_many(X), pd.Series([7, "7", 7, "7"], index))


def test_labels_are_matched_by_position_and_not_by_index():
    model = nb.NaiveBayes()
    model.learn_many(pd.DataFrame(SIZES), pd.Series(list("baba"), index=[3, 2, 1, 0]))
    assert model.predict_one({"x": 1}) == "b"


@pytest.mark.parametrize(
    ("frame", "column"),
    [(pl.DataFrame, pl.Series), (pa.table, pa.ChunkedArray), (pa.record_batch, pa.Array)],
)
@pytest.mark.parametrize("labels", ["ba", (2, 1), (True, False), (2.5, 1.5), (b"b", b"a")])
def test_polars_and_arrow_name_their_columns_with_strings(frame, column, labels):
    X = frame(SIZES)
    model = trained(X, labels * 2)
    probabilities, predicted = model.predict_proba_many(X), model.predict_many(X)
    assert type(probabilities) is type(X)
    assert pa.table(probabilities).column_names == [str(label) for label in labels[::-1]]
    assert isinstance(predicted, column)
    values = predicted.to_list() if column is pl.Series else predicted.to_pylist()
    assert [(value, type(value)) for value in values] == [(y, type(y)) for y in labels * 2]


@pytest.mark.parametrize("frame", FRAMES[1:])
def test_labels_with_one_spelling_are_refused_before_anything_is_learned(frame):
    X = frame(SIZES)
    with pytest.raises(ValueError, match="7 and '7'"):
        trained(X, [7, "7", 7, "7"]).predict_proba_many(X)
    model = trained(X, [7] * 4)
    with refusal(model, ValueError, match="7 and '7'"):
        model.predict_learn_many(X, ["7"] * 4)


@pytest.mark.parametrize("matrix", [np.array, scipy.sparse.csr_array, lambda rows: rows])
@pytest.mark.parametrize("labels", ["ba", (2, 1), ((1, 2), (0, 3)), (2**70, 1)])
def test_a_matrix_gives_arrays_in_the_order_of_classes(matrix, labels):
    X = matrix([[size] for size in SIZES["x"]])
    model = trained(X, labels * 2)
    assert model.classes == list(labels[::-1])
    assert model.predict_proba_many(X).argmax(axis=1).tolist() == [1, 0, 1, 0]
    assert model.predict_many(X).tolist() == list(labels * 2)


@pytest.mark.parametrize("frame", FRAMES)
def test_an_untrained_model_has_no_answers(frame):
    X, model = frame(SIZES), nb.NaiveBayes()
    assert pa.chunked_array([pa.array(model.predict_many(X))]).null_count == 4
    assert model.predict_proba_many(X).shape[1] == 0


@pytest.mark.parametrize("frame", [*FRAMES, lambda columns: np.array([columns["x"]]).T])
def test_a_batch_with_no_rows(frame):
    X = frame(SIZES)
    model = trained(X)
    before = model.to_bytes()
    model.learn_many(X[:0], [])
    assert model.predict_learn_many(X[:0], []).shape == (0, 2)
    assert model.predict_proba_many(X[:0]).shape == (0, 2)
    assert len(model.predict_many(X[:0])) == 0
    assert model.to_bytes() == before


@pytest.mark.parametrize("X", [pd.DataFrame(index=range(3)), np.empty((3, 0))])
def test_a_batch_with_no_columns_gives_the_priors(X):
    np.testing.assert_allclose(trained(X, "aab").predict_proba_many(X), [[2 / 3, 1 / 3]] * 3)


def test_a_class_has_no_probability_until_it_is_learned():
    answer = nb.NaiveBayes().predict_learn_many(np.empty((4, 0)), list("bbab"))
    nan = math.nan
    np.testing.assert_allclose(answer, [[nan, nan], [nan, 1], [nan, 1], [1 / 3, 2 / 3]])


def test_the_callers_data_is_left_alone():
    X, y, w = (
        np.array([[1.0, math.nan], [2, 3]] * LARGE),
        np.arange(2 * LARGE) % 2,
        np.ones(2 * LARGE),
    )
    for array in (X, y, w):
        array.flags.writeable = False
    before, model = X.copy(), nb.NaiveBayes()
    with on_two_threads():
        model.learn_many(X, y, w)
        model.predict_proba_many(X)
    np.testing.assert_array_equal(X, before)


@pytest.mark.slow
@pytest.mark.parametrize("length", [5, LARGE])
@pytest.mark.parametrize("frame", FRAMES)
@pytest.mark.parametrize("method", ["learn_many", "predict_learn_many", "predict_proba_many"])
@pytest.mark.parametrize(
    ("family", "good", "bad", "reason"),
    [
        (nb.Gaussian(), 1.0, math.inf, "inf is infinite"),
        (nb.Gaussian(), 1.0, -1e101, "-1e\\+101 .*limit of 1e100"),
        (nb.Gaussian(), None, "tall", "'tall' is not a number"),
        (nb.Poisson(), 1, -2, "-2 is a negative count"),
        (nb.Multinomial(), 1, -2, "-2 is a negative count"),
        (nb.Categorical(), 1.0, math.inf, "inf is not finite"),
        (nb.Text(), None, 7, "7.* is not text"),
    ],
)
def test_a_bad_cell_is_named(length, frame, method, family, good, bad, reason):
    model = by_row(nb.NaiveBayes({"odd": family}), numbers(a=[1, 2], b=[3]))
    model.learn_one({"odd": good}, "a")
    X = frame({"x": [4.0] * length, "odd": [good] * (length - 2) + [bad, bad]})
    arguments = [X, ["new"] * length] if "learn" in method else [X]
    message = f"row {length - 2}: feature 'odd': the value {reason}"
    with on_two_threads(), refusal(model, match=message) as caught:
        getattr(model, method)(*arguments)
    assert (caught.value.row, caught.value.feature) == (length - 2, "odd")


@pytest.mark.parametrize("length", [5, LARGE])
@pytest.mark.parametrize(
    ("argument", "good", "bad", "reason"),
    [
        ("y", "a", None, "label None is missing"),
        ("y", 1.0, math.nan, "label .* is missing"),
        ("y", 1.0, math.inf, "label inf is not finite"),
        ("w", 1, -1, "weight -1 is not"),
        ("w", 1, None, "weight None is not"),
        ("w", 1.0, 1e51, "weight 1e\\+51 is not"),
        ("t", 1, None, "time None is missing"),
        ("t", 1.0, math.inf, "time inf is not"),
    ],
)
def test_a_bad_label_weight_or_time_is_named(length, argument, good, bad, reason):
    model = nb.NaiveBayes(half_life=5 if argument == "t" else None)
    arguments = {"y": ["a"] * length, argument: pa.array([good] * (length - 1) + [bad])}
    with on_two_threads(), refusal(model, match=f"row {length - 1}: the {reason}"):
        model.learn_many(np.ones((length, 2)), **arguments)


def test_a_bad_cell_of_a_sparse_matrix_is_named():
    X = scipy.sparse.lil_array((LARGE, 9))
    X[:, 2], X[2000, 7] = 1, -1
    model = nb.MultinomialNB()
    with on_two_threads(), refusal(model, match="row 2000: feature 7: the value -1"):
        model.learn_many(X, np.zeros(LARGE))


@pytest.mark.parametrize("split", [1, LARGE // 2, LARGE - 1])
def test_numbers_then_strings_in_one_column(split):
    X = pd.DataFrame({"x": [1.5] * split + ["tall"] * (LARGE - split)}, dtype=object)
    model = nb.NaiveBayes()
    with on_two_threads(), refusal(model, match=f"row {split}: feature 'x'.*Categorical"):
        model.learn_many(X, ["a"] * LARGE)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ((pd.DataFrame(SIZES), ["a"]), ValueError, "4 rows, but y has 1"),
        ((pd.DataFrame(SIZES), list("abab"), [1]), ValueError, "4 rows, but w has 1"),
        ((pd.DataFrame(SIZES), "abab"), TypeError, "y must be one column"),
        ((pd.DataFrame(SIZES), None), TypeError, "y must be one column"),
        ((pd.DataFrame(SIZES), np.ones((4, 2))), ValueError, "one dimension"),
        ((pd.DataFrame(SIZES), list("abab"), None, "when"), ValueError, "'when'"),
        ((pd.DataFrame([[1, 2]], columns=["x", "x"]), ["a"]), ValueError, "'x' appears twice"),
        ((pd.DataFrame([[1, 2]], columns=[7, 7.0]), ["a"]), ValueError, "appears twice"),
        ((np.ones(4), list("abab")), ValueError, "rows and columns"),
        ((np.ones((1, 1), complex), ["a"]), ValueError, "is not a number"),
        (([[1, 2], [3]], list("ab")), ValueError, "rows and columns"),
        (([{"x": 1}], ["a"]), TypeError, "not list"),
        ((pd.Series([1.0]), ["a"]), TypeError, "not Series"),
        ((pl.LazyFrame(SIZES), list("abab")), TypeError, "not LazyFrame"),
    ],
)
def test_a_malformed_batch(arguments, error, message):
    model = nb.NaiveBayes()
    with refusal(model, error, message):
        model.learn_many(*arguments)


@pytest.mark.parametrize("kind", [scipy.sparse.csr_array, scipy.sparse.csc_array])
@pytest.mark.parametrize(
    ("part", "place", "value"), [("indices", 1, 10**6), ("indices", 0, -5), ("indptr", 1, 10**6)]
)
def test_a_corrupt_sparse_matrix(kind, part, place, value):
    X, model = kind(np.eye(3)), nb.MultinomialNB()
    getattr(X, part)[place] = value
    with refusal(model, ValueError):
        model.learn_many(X, list("abc"))


def test_a_corrupt_arrow_column():
    codes = pa.DictionaryArray.from_arrays(pa.array([0, 9]), pa.array(["p"]), safe=False)
    offsets = np.array([0, 1, 2], np.int32)
    strings = pa.Array.from_buffers(
        pa.string(), 2, [None, pa.py_buffer(offsets), pa.py_buffer(b"pq")]
    )
    tables = [pa.table({"x": codes}), pa.table({"x": strings})]
    offsets[1] = 10**9
    for X in tables:
        model = nb.NaiveBayes()
        with refusal(model, match="corrupt"):
            model.learn_many(X, ["a", "b"])


def test_answers_share_no_columns():
    model = nb.NaiveBayes()
    model.learn_many(pd.DataFrame({"x": [1.0, 2.0]}), [1, 2])
    first = model.predict_proba_many(pd.DataFrame({"x": [1.0]}))
    first.columns.name = "mine"
    second = model.predict_proba_many(pd.DataFrame({"x": [1.0]}))
    assert second.columns.name is None
    assert not np.shares_memory(first.columns.values, second.columns.values)


def test_arrow_strings_that_end_past_their_buffer():
    offsets = np.array([0, 1, 2], np.int32)
    strings = pa.Array.from_buffers(
        pa.string(), 2, [None, pa.py_buffer(offsets), pa.py_buffer(b"pq")]
    )
    X, model = pa.table({"x": strings}), nb.NaiveBayes()
    offsets[2] = 10**9
    with refusal(model, ValueError, match="offsets"):
        model.learn_many(X, ["a", "b"])
