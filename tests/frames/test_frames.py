"""Every kind of frame and column gives what the same records would, one by one."""

import datetime
import math
import tracemalloc
from decimal import Decimal

import narwhals
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pytest
import scipy.sparse

import stream_nb as nb
from tests.support.ways import LARGE, Row, assert_same, by_row, on_two_threads

NUMBERS = [3, 0, 7, 1, 0, 100, 2, 5, 0, 1, 42]
HOLED = [3, 0, None, 1, 0, 100, None, 5, 0, 1, 42]
SIGNED = [-3, 0, None, 1, -100, 100, None, 5, 0, 1, 42]
WORDS = ["red", "", None, "a name of more than twelve bytes", "grün", "red", "7", None, "blue"]
FLAGS = [True, False, None, True, True, False, False]
TOKENS = [["tea", "jam"], [], None, ["tea", None, "Tea"], ["toast"]]
WIDTHS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
WIDTHS += ["float16", "float32", "float64"]


def full(values):
    return [value for value in values if value is not None]


def arrow(kind):
    return lambda values: pa.array(values).cast(kind)


def series(dtype):
    return lambda values: pd.Series(values, dtype=dtype)


def polars(dtype):
    return lambda values: pl.Series(values, dtype=dtype)


def masked(values):
    return np.ma.masked_equal([-1 if value is None else value for value in values], -1)


def unaligned(values):
    return np.frombuffer(b"\0" + np.array(values, float).tobytes(), float, offset=1)


def nulls_in_the_dictionary(values):
    return pa.array(values).dictionary_encode(null_encoding="encode")


def a_dictionary_for_each_chunk(values):
    return pa.chunked_array([pa.array(run).dictionary_encode() for run in (values[:9], values[9:])])


COLUMNS = {
    **{f"numpy {w}": (NUMBERS, lambda values, w=w: np.array(values, w)) for w in WIDTHS},
    **{f"arrow {w}": (HOLED, arrow(w)) for w in WIDTHS},
    **{f"arrow signed {w}": (SIGNED, arrow(w)) for w in WIDTHS if w[0] != "u"},
    "numpy long double": (NUMBERS, lambda values: np.array(values, np.longdouble)),
    "numpy big-endian": (NUMBERS, lambda values: np.array(values, ">f8")),
    "numpy reversed": (NUMBERS, lambda values: np.array(values[::-1], float)[::-1]),
    "numpy unaligned": (NUMBERS, unaligned),
    "numpy nan": (HOLED, lambda values: np.array(values, float)),
    "numpy masked": (HOLED, masked),
    "numpy bool": (full(FLAGS), np.array),
    "numpy unicode": (full(WORDS), np.array),
    "numpy unicode with NUL": (["a\0b", "a", "a\0c"], np.array),
    "numpy bytes": ([b"red", b"\xff", b"blue"], np.array),
    "numpy strings": (
        WORDS,
        lambda values: np.array(values, np.dtypes.StringDType(na_object=None)),
    ),
    "numpy objects": (WORDS, lambda values: np.array(values, object)),
    "arrow null": ([None], pa.array),
    "arrow bool": (FLAGS, pa.array),
    "arrow nan": ([1.5, math.nan, None, 2.0, 9.0], pa.array),
    "arrow huge": ([2**64 - 1, 2**63, 5, 2**63 + 2048], lambda values: pa.array(values, "uint64")),
    "arrow decimal": ([Decimal("0.10"), None, Decimal("-7.25"), Decimal("3.00")], pa.array),
    **{f"arrow {kind}": (WORDS, arrow(kind)) for kind in ("string", "large_string", "string_view")},
    **{
        f"arrow {kind}": ([b"red", None, b"\xff" * 20, b""], arrow(kind))
        for kind in ("binary", "large_binary", "binary_view")
    },
    "arrow fixed binary": ([b"ab", None, b"cd"], lambda values: pa.array(values, pa.binary(2))),
    **{f"arrow dictionary {w}": (WORDS, arrow(pa.dictionary(w, pa.string()))) for w in WIDTHS[:8]},
    "arrow dictionary of numbers": (HOLED, lambda values: pa.array(values).dictionary_encode()),
    "arrow dictionary with nulls": (WORDS, nulls_in_the_dictionary),
    "arrow dictionary per chunk": (WORDS, a_dictionary_for_each_chunk),
    "arrow run ends": (WORDS, lambda values: pc.run_end_encode(pa.array(values))),
    "arrow list": (TOKENS, pa.array),
    "arrow large list": (TOKENS, arrow(pa.large_list(pa.large_string()))),
    "arrow list view": (TOKENS, lambda values: pa.array(values, pa.list_view(pa.string()))),
    **{f"pandas {d}": (HOLED, series(d)) for d in ("Int8", "UInt64", "Float32", "Float64")},
    "pandas float": (HOLED, series(float)),
    "pandas arrow": (HOLED, series("int16[pyarrow]")),
    "pandas boolean": (FLAGS, series("boolean")),
    "pandas object": (WORDS, series(object)),
    "pandas str": (WORDS, series(None)),
    "pandas python strings": (WORDS, series("string[python]")),
    "pandas arrow strings": (WORDS, series("string[pyarrow]")),
    "pandas category": (WORDS, series("category")),
    "pandas category of numbers": (HOLED, series("category")),
    "pandas category of booleans": (FLAGS, series("category")),
    "pandas lists": (TOKENS, series(object)),
    "pandas sparse zeros": (NUMBERS, series(pd.SparseDtype(int, 0))),
    "pandas sparse holes": (HOLED, series(pd.SparseDtype(float, math.nan))),
    "pandas sparse zeros and holes": (HOLED, series(pd.SparseDtype(float, 0))),
    "pandas sparse ones": (NUMBERS, series(pd.SparseDtype(float, 1))),
    "pandas sparse booleans": (full(FLAGS), series(pd.SparseDtype(bool, False))),
    "pandas sparse strings": (WORDS, series(pd.SparseDtype(object))),
    **{
        f"polars {d}": (HOLED, polars(d))
        for d in (pl.UInt8, pl.Int64, pl.Int128, pl.UInt128, pl.Float32)
    },
    "polars bool": (FLAGS, polars(None)),
    "polars null": ([None], polars(None)),
    "polars string": (WORDS, polars(None)),
    "polars categorical": (WORDS, polars(pl.Categorical)),
    "polars enum": (WORDS, polars(pl.Enum(sorted(set(full(WORDS)))))),
    "polars object": (WORDS, polars(pl.Object)),
    "polars list": (TOKENS, polars(pl.List(pl.String))),
    "polars array": ([["tea", "jam"], ["tea", "tea"], None], polars(pl.Array(pl.String, 2))),
}


def framed(column):
    """A frame of the column's own library, in chunks where it can be, less its first 3 rows."""
    if isinstance(column, np.ndarray):
        return column[3:, None]
    if isinstance(column, pd.Series):
        return pd.DataFrame({"x": column})[3:]
    if isinstance(column, pl.Series):
        return pl.concat([column[3:12], column[12:]], rechunk=False).to_frame("x")
    table = pa.table({"x": column})
    return pa.concat_tables([table[3:12], table[:0], table[12:]])


def as_array(answer):
    if isinstance(answer, pa.Table | pa.RecordBatch):
        return np.column_stack(answer.columns)
    return np.asarray(answer)


def assert_like_the_loop(model, X, records, y):
    looped = model.clone()
    with on_two_threads():
        model.learn_many(X, y)
        scores = as_array(model.joint_log_likelihood_many(X))
    looped.schema = model.schema  # Only a frame can say that its integers are codes.
    by_row(looped, list(map(Row, records, y)))
    assert_same(model, looped, records[:3])
    expected = [list(looped.joint_log_likelihood(x).values()) for x in records]
    np.testing.assert_allclose(scores, expected, 1e-9, 1e-9)
    replayed = model.clone()
    replayed.predict_learn_many(X, y)
    assert_same(replayed, looped, records[:3], tolerance=0)


@pytest.mark.slow
@pytest.mark.parametrize("length", [25, LARGE // 2])
@pytest.mark.parametrize("name", COLUMNS)
def test_a_column(name, length):
    pattern, make = COLUMNS[name]
    values = [pattern[i % len(pattern)] for i in range(length + 3)]
    X, y = framed(make(values)), ["abac"[i % 4] for i in range(length)]
    records = [{0 if isinstance(X, np.ndarray) else "x": value} for value in values[3:]]
    if isinstance(pattern[0], list):
        assert_like_the_loop(nb.NaiveBayes({"x": nb.Text()}), X, records, y)
        return
    assert_like_the_loop(nb.NaiveBayes(), X, records, y)
    if not isinstance(pattern[0], Decimal):
        assert_like_the_loop(nb.CategoricalNB(), X, records, y)


@pytest.mark.slow
@pytest.mark.parametrize("length", [25, LARGE // 2])
@pytest.mark.parametrize(
    "name", [name for name, (pattern, _) in COLUMNS.items() if pattern in (HOLED, NUMBERS, WORDS)]
)
def test_a_column_of_labels_or_weights(name, length):
    pattern, make = COLUMNS[name]
    values = [full(pattern)[i % len(full(pattern))] for i in range(length)]
    weights = [1] * length if pattern is WORDS else values
    model = nb.NaiveBayes()
    with on_two_threads():
        model.learn_many(
            np.ones((length, 1)), make(values), None if pattern is WORDS else make(values)
        )
    rows = [Row({0: 1}, y, w) for y, w in zip(values, weights, strict=True)]
    assert_same(model, by_row(nb.NaiveBayes(), rows), [])


@pytest.mark.parametrize("length", [25, LARGE])
def test_pandas_columns_of_every_kind_together(length):
    chosen = {n: c for n, c in COLUMNS.items() if n.startswith("pandas") and c[0] is not TOKENS}
    values = {n: [c[0][i % len(c[0])] for i in range(length)] for n, c in chosen.items()}
    X = pd.DataFrame({name: make(values[name]) for name, (_, make) in chosen.items()})
    records = [dict(zip(values, row, strict=True)) for row in zip(*values.values(), strict=True)]
    for numeric in (nb.Gaussian(), nb.Multinomial(), nb.Bernoulli(), nb.Poisson()):
        model = nb.NaiveBayes({"pandas sparse ones": nb.Ignore()}, numeric=numeric)
        assert_like_the_loop(model, X, records, [i % 3 for i in range(length)])


@pytest.mark.slow
@pytest.mark.parametrize("width", [1, 3, 4, 5, 64, 65, 130])
@pytest.mark.parametrize("classes", [1, 8, 9])
@pytest.mark.parametrize("order", "CF")
def test_a_matrix_of_any_width(width, classes, order):
    rng = np.random.default_rng(0)
    X = np.asarray(rng.normal(1e6, 3, (LARGE // 2, width)), order=order)
    X[5, -1] = math.nan
    records = [dict(enumerate(row)) for row in X.tolist()]
    assert_like_the_loop(nb.NaiveBayes(), X, records, rng.integers(classes, size=len(X)))


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["csr", "csc", "coo", "lil", "dok", "dia", "bsr"])
@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int64, np.float32])
@pytest.mark.parametrize("make", [nb.GaussianNB, nb.CategoricalNB, nb.MultinomialNB])
def test_a_sparse_matrix(kind, dtype, make):
    dense = np.resize(np.array(NUMBERS, dtype), (20, 4))
    X = scipy.sparse.coo_array(dense).asformat(kind)
    records = [dict(enumerate(row)) for row in dense.tolist()]
    assert_like_the_loop(make(), X, records, [i % 3 for i in range(20)])


@pytest.mark.parametrize("make", [nb.GaussianNB, nb.BernoulliNB])
def test_a_sparse_matrix_with_repeats_disorder_and_stored_zeros(make):
    X = scipy.sparse.csr_array(([1.0, 2, 4, 0, 3], [2, 0, 2, 1, 0], [0, 3, 5, 5]), shape=(3, 3))
    records = [dict(enumerate(row)) for row in X.toarray().tolist()]
    assert_like_the_loop(make(), X, records, ["a", "b", "a"])
    assert X.indices.tolist() == [2, 0, 2, 1, 0]


@pytest.mark.parametrize("library", ["scipy", "pandas"])
def test_sparse_integers_that_a_double_cannot_tell_apart(library):
    values = [2**53 + 1, 0, 2**53, 2**63 - 1]
    X = scipy.sparse.csr_array(np.array(values)[:, None])
    X = X if library == "scipy" else pd.DataFrame({0: pd.arrays.SparseArray(values)})
    assert_like_the_loop(nb.GaussianNB(), X, [{0: value} for value in values], list("abab"))
    with pytest.raises(nb.RecordError, match=r"row 0: .*sparse"):
        nb.CategoricalNB().learn_many(X, list("abab"))


def test_a_sparse_matrix_is_never_made_dense():
    size = 50_000
    X, y, model = scipy.sparse.eye_array(size, format="csr"), np.arange(size) % 2, nb.BernoulliNB()
    tracemalloc.start()
    model.learn_many(X, y)
    predicted = model.predict_many(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 300 * size  # the model and its copies; dense, a row alone takes 8 * size
    assert np.array_equal(predicted, y)


@pytest.mark.parametrize(
    "make",
    [
        lambda columns: pa.RecordBatch.from_pydict(columns),
        lambda columns: narwhals.from_native(pl.DataFrame(columns)),
        lambda columns: np.rec.fromarrays(list(columns.values()), names=list(columns)),
    ],
)
def test_other_frames(make):
    columns = {"size": [1.0, 2.0, 7.0, 9.0], "colour": ["red", "red", "blue", "red"]}
    assert_like_the_loop(
        nb.NaiveBayes(), make(columns), pa.table(columns).to_pylist(), list("aabb")
    )


@pytest.mark.parametrize("threads", [1, 2, 3])
def test_a_batch_large_enough_for_threads_by_itself(threads):
    rng = np.random.default_rng(0)
    y = np.sort(rng.integers(3, size=600_000))
    X = pa.table({"size": rng.normal(y, 1), "kind": pa.array(["p", "q", "r"]).take(y % 2)})
    model = nb.NaiveBayes()
    nb.set_threads(threads)
    try:
        model.learn_many(X, y)
        probabilities = model.predict_proba_many(X)
    finally:
        nb.set_threads(None)
    assert list(model.class_counts.values()) == np.bincount(y).tolist()
    for row in model.table("size"):
        own = X["size"].to_numpy()[y == row["label"]]
        assert (row["mean"], row["std"]) == pytest.approx((own.mean(), own.std(ddof=1)), abs=1e-12)
    for row in [*range(0, len(y), 9973), len(y) - 1]:
        expected = model.predict_proba_one(X.slice(row, 1).to_pylist()[0])
        got = probabilities.slice(row, 1).to_pylist()[0]
        assert list(got.values()) == pytest.approx(list(expected.values()), rel=1e-9)


START = datetime.datetime(2024, 3, 1, 12)
MOMENTS = [START + datetime.timedelta(hours=hours) for hours in (0, 48, 24, 72)]
ZONED = [moment.replace(tzinfo=datetime.UTC) for moment in MOMENTS]


@pytest.mark.parametrize(
    "times",
    [
        MOMENTS,
        [moment.date() for moment in MOMENTS],
        [moment - START for moment in MOMENTS],
        [moment.timestamp() for moment in ZONED],
        *[np.array(MOMENTS, f"datetime64[{unit}]") for unit in ("D", "s", "ns")],
        *[pa.array(MOMENTS, pa.timestamp(unit)) for unit in ("s", "ms", "us", "ns")],
        pa.array([moment.date() for moment in MOMENTS]),
        pa.array(MOMENTS).dictionary_encode(),
        pd.Series(MOMENTS),
        pd.Series(ZONED).dt.tz_convert("Asia/Tokyo"),
        pd.DatetimeIndex(MOMENTS),
        pl.Series(ZONED),
    ],
)
def test_a_column_of_times(times):
    model = nb.NaiveBayes(half_life=datetime.timedelta(days=1))
    model.learn_many(np.ones((4, 1)), list("abcd"), t=times)
    assert model.class_counts == pytest.approx({"a": 1 / 8, "b": 1 / 2, "c": 1 / 4, "d": 1})


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_named_time_column_is_no_feature(frame):
    X = frame({"when": MOMENTS, "size": [1, 2, 8, 9]})
    model = nb.NaiveBayes(half_life=86_400)
    model.learn_many(X, list("aabb"), t="when")
    assert list(model.families) == ["size"]
    assert model.class_counts == pytest.approx({"a": 5 / 8, "b": 5 / 4})
    assert model.predict_proba_many(X).shape == (4, 2)
    assert model.predict_one({"when": START, "size": 1}) == "a"


def test_pandas_is_read_alike_without_its_private_iterator(monkeypatch):
    frame = pd.DataFrame(
        {
            "plain": [1.5, 2.5, 4.0],
            "nullable": pd.array([1, None, 3], "Int64"),
            "objects": pd.Series(["a", None, True], dtype=object),
            "coded": pd.Categorical(["x", "y", None]),
            "sparse": pd.arrays.SparseArray([0, 2, 0]),
        }
    )
    direct, public = nb.NaiveBayes(), nb.NaiveBayes()
    direct.learn_many(frame, [0, 0, 1])
    monkeypatch.delattr(pd.DataFrame, "_iter_column_arrays")
    public.learn_many(frame, [0, 0, 1])
    assert set(direct.families) == set(frame.columns)
    assert public.to_bytes() == direct.to_bytes()


def test_an_unused_polars_column_may_hold_what_arrow_cannot():
    plain, model = pl.DataFrame({"x": [1.0, 2.0, 8.0, 9.0], "y": list("aabb")}), nb.NaiveBayes()
    model.learn_many(plain.drop("y"), plain["y"])
    hashes = pl.Series([2**128 - 1, 0, None, 7], dtype=pl.UInt128)
    frame = plain.with_columns(hash=hashes).with_columns(pair=pl.struct("hash", "x"))
    assert model.predict_proba_many(frame).equals(model.predict_proba_many(plain))
    assert nb.evaluate(frame, model, label="y") == nb.evaluate(plain, model, label="y")
