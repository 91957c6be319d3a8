"""A table's size limit, here made small, refuses before the memory is taken."""

import contextlib
import tracemalloc

import pytest

import stream_nb as nb
from stream_nb.errors import LimitError
from stream_nb.stores import tables
from tests.support.ways import Row, batch_of, by_row, refusal

LIMIT = 2_000_000

pytestmark = pytest.mark.filterwarnings("ignore:most numeric features are absent")


@pytest.fixture
def lower_limit(monkeypatch):
    """For the models that are made after it is called."""
    monkeypatch.setattr(tables, "SMALL_GRID", 1000)
    return lambda: monkeypatch.setattr(tables, "MAX_BYTES", LIMIT)


@contextlib.contextmanager
def taking_under(nbytes):
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < nbytes
    finally:
        tracemalloc.stop()


def numbers(features, classes):
    """100 classes take 3,200 bytes for each feature, so the limit is at about 600."""
    rows = [Row({}, label) for label in range(classes)]
    return [*rows, Row(dict.fromkeys(range(features), 1.0), 0)]


def test_a_grid_grows_no_further_than_the_limit(lower_limit):
    lower_limit()
    model = by_row(nb.NaiveBayes(), numbers(1, 100))
    with refusal(model, LimitError, "one table past the limit"), taking_under(1.1 * LIMIT):
        model.learn_one(dict.fromkeys(range(1000), 1.0), 0)


def test_a_merge_is_refused_before_the_table_grows(lower_limit):
    lower_limit()
    model, tall = (
        by_row(nb.NaiveBayes(), numbers(1, 100)),
        by_row(nb.NaiveBayes(), numbers(1000, 1)),
    )
    with refusal(model, nb.MergeError, "one table past the limit"), taking_under(LIMIT / 10):
        model += tall


def test_keys_that_both_hold_count_once_in_a_merge(lower_limit):
    lower_limit()
    model = by_row(nb.NaiveBayes(), numbers(500, 100))
    assert (model + model).class_counts[0] == 4


def test_a_snapshot_is_refused_before_the_table_grows(lower_limit):
    saved = by_row(nb.NaiveBayes(), numbers(1000, 100)).to_bytes()
    lower_limit()
    with taking_under(LIMIT / 2), pytest.raises(nb.SnapshotError, match="one table past the limit"):
        nb.from_bytes(saved)


@pytest.mark.slow
@pytest.mark.parametrize("family", [nb.Multinomial(), nb.Bernoulli()], ids=repr)
@pytest.mark.parametrize("half_life", [None, 1000])
def test_a_sparse_table_is_limited_by_its_filled_cells(family, half_life, lower_limit):
    lower_limit()
    words = [f"w{i}" for i in range(2000)]
    thin = [Row({word: 1}, place % 200) for place, word in enumerate(words)]
    full = [Row(dict.fromkeys(words, 1), label) for label in range(100)]
    model = by_row(nb.NaiveBayes(numeric=family, half_life=half_life), thin)  # 3.2 MB as a grid
    with refusal(model, LimitError, "one table past the limit"):
        model.learn_many(*batch_of(full))
    by_row(model, full[:50])
    with refusal(model, nb.MergeError, "one table past the limit"):
        model += by_row(model.clone(), full[50:])
    with pytest.raises(LimitError, match="one table past the limit"):
        by_row(model, full[50:])
    assert nb.from_bytes(model.to_bytes()).to_bytes() == model.to_bytes()


def test_the_classes_of_a_refused_batch_take_no_room_in_a_joint_gaussian():
    model = nb.NaiveBayes(numeric=nb.JointGaussian())
    rows = [Row({"x": 1.0}, label) for label in range(500)]
    with pytest.raises(nb.RecordError):
        model.learn_many(*batch_of([*rows, Row({"x": float("inf")}, 0)]))
    with taking_under(20e6):  # of the 260 MB that 500 classes would need
        model.learn_one(dict.fromkeys(range(128), 1.0), 0)
