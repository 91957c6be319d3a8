"""`half_life` and `unlearn_one` at their edges. The laws hold the rest to the exact answer."""

import datetime
import math
import random
import sys

import pytest

import stream_nb as nb
from tests.support.subjects import SUBJECTS, arrangements
from tests.support.ways import (
    Row,
    assert_same,
    assert_sound,
    by_batch,
    by_row,
    close,
    numbers,
    refusal,
)

every_subject = pytest.mark.parametrize(
    "subject", [arrangements(name)[0] for name in SUBJECTS], ids=SUBJECTS
)


def stream(subject, count, start, seed=0):
    rows = subject.rows(random.Random(seed), count)
    return [row._replace(t=start + i) for i, row in enumerate(rows)]


@every_subject
def test_a_long_stream_is_its_own_tail(subject):
    rows = [row._replace(t=None) for row in stream(subject, 3200, 0)]
    whole, tail = (by_batch(subject(half_life=2), run) for run in (rows, rows[-320:-160]))
    by_row(tail, rows[-160:])
    assert sum(whole.class_counts.values()) == close(1 / (1 - 2**-0.5))
    for row in rows[:5]:
        assert whole.predict_proba_one(row.x) == close(tail.predict_proba_one(row.x), 1e-5)


@pytest.mark.slow
@every_subject
@pytest.mark.parametrize("silence", [3e3, 1e4, 1e15])
@pytest.mark.parametrize("how", ["in order", "late", "merged"])
def test_a_long_silence_leaves_only_what_follows(subject, silence, how):
    old, new = stream(subject, 20, 0), stream(subject, 100, silence, seed=1)
    fresh = by_row(subject(half_life=5), new)
    if how == "merged":
        model = by_row(subject(half_life=5), old) + fresh
    else:
        place = 0 if how == "in order" else 10  # what has faded goes within 16 half-lives
        model = by_row(subject(half_life=5), new[:place] + old + new[place:])
    model = nb.from_bytes(model.to_bytes())
    assert model.class_counts == close(fresh.class_counts)
    for row in new[-10:]:
        assert_sound(model.predict_proba_one(row.x))
        assert model.predict_proba_one(row.x) == close(fresh.predict_proba_one(row.x), 1e-6)


def test_a_class_that_has_faded_away_stays_in_the_answer():
    model = by_row(nb.NaiveBayes(half_life=1), [Row({"x": 1}, "a", t=0), Row({"x": 2}, "b", t=1e9)])
    assert model.predict_proba_one({"x": 1}) == close({"a": 0, "b": 1})


@pytest.mark.parametrize(
    ("family", "record"),
    [
        (nb.Categorical(max_categories=2000), lambda i: {"id": f"user number {i}"}),
        (nb.Text(max_words=2000), lambda i: {"note": f"hello word{i}"}),
        (nb.Text(events="bernoulli", max_words=2000), lambda i: {"note": f"hello word{i}"}),
        (nb.Multinomial(max_words=2000), lambda i: {f"word{i}": 1}),
        (nb.Gaussian(), lambda i: {f"sensor{i}": 1.0}),
    ],
)
def test_what_has_faded_gives_its_memory_back(family, record):
    model, sizes = nb.NaiveBayes(numeric=family, nominal=family, half_life=10), []
    for start in (0, 8000):
        by_row(model, [Row(record(i), i % 2) for i in range(start, start + 8000)])
        sizes.append(sys.getsizeof(model))
    assert sizes[1] <= 1.3 * sizes[0]
    assert model.to_arrow().num_rows < 1000


def test_shards_without_times_count_as_they_stand_at_their_ends():
    one, other = (
        by_row(nb.NaiveBayes(half_life=1), [Row({}, y)] * n) for y, n in [("a", 2), ("b", 99)]
    )
    assert (one + other).class_counts == (other + one).class_counts == close({"a": 1.5, "b": 2})


@pytest.mark.parametrize(("first", "second"), [(None, 5), (5, None)])
def test_the_first_record_fixes_the_clock(first, second):
    model = by_row(nb.NaiveBayes(half_life=3), [Row({"x": 1}, "a", t=first)])
    for learn in (by_row, by_batch):
        with refusal(model, match="half_life counts"):
            learn(model, [Row({"x": 2}, "b", t=second)])
    with refusal(model, nb.MergeError, "half_life counts"):
        model += by_row(model.clone(), [Row({"x": 2}, "b", t=second)])


@pytest.mark.parametrize("t", [math.nan, math.inf, 1e308, 10**400, "noon"], ids="abcde")
def test_a_bad_time_is_refused(t):
    model = by_row(nb.NaiveBayes(half_life=3), [Row({"x": 1}, "a", t=0)])
    with refusal(model, match="the time"):
        model.learn_one({"x": 2}, "b", t=t)


def test_datetimes_are_seconds():
    noon, hour = datetime.datetime(2024, 3, 1, 12), datetime.timedelta(hours=1)
    abroad = noon.replace(tzinfo=datetime.timezone(-2 * hour))
    model = by_row(nb.NaiveBayes(half_life=hour), [Row({}, "a", t=noon), Row({}, "b", t=abroad)])
    assert model.class_counts == close({"a": 0.25, "b": 1})


@every_subject
def test_a_wrong_label_is_corrected_by_its_time(subject):
    rows = stream(subject, 60, 0)
    wrong = rows[45]._replace(y="wrong")
    model = by_row(subject(half_life=3), [*rows[:45], wrong, *rows[46:]])
    with refusal(model, match="t is missing"):
        model.unlearn_one(wrong.x, wrong.y)
    model.unlearn_one(*wrong)
    model.learn_one(*rows[45])
    assert_same(model, by_row(subject(half_life=3), rows), [row.x for row in rows[:5]], 1e-6)


def test_forgetting_by_records_cannot_be_undone():
    model = by_row(nb.NaiveBayes(half_life=3), numbers(a=[1, 2]))
    with refusal(model, match="cannot unlearn"):
        model.unlearn_one({"x": 2}, "a")


@pytest.mark.slow
@every_subject
@pytest.mark.parametrize("change", [{"y": "never"}, {"w": 99}])
def test_what_was_never_learned_cannot_be_unlearned(subject, change):
    rows = stream(subject, 9, 0)
    model = by_row(subject(), rows)
    with refusal(model, match="cannot unlearn"):
        model.unlearn_one(*rows[0]._replace(**change))


@pytest.mark.parametrize("x", [{"x": 50}, {"new": 1}, {"x": 1, "colour": "blue"}])
def test_a_value_that_the_class_cannot_hold_is_named(x):
    rows = [Row({"x": value, "colour": "red"}, "a") for value in (1, 2, 3)]
    model = by_row(nb.NaiveBayes(), [*rows, Row({"colour": "blue"}, "b")])
    with refusal(model, match=f"cannot unlearn feature '{list(x)[-1]}'"):
        model.unlearn_one(x, "a")


@pytest.mark.parametrize("outlier", [1e2, 1e4, 1e6])
def test_unlearning_an_outlier_costs_the_square_of_its_distance(outlier):
    model = by_row(nb.NaiveBayes(), numbers(a=[-1, outlier, 0, 1]))
    model.unlearn_one({"x": outlier}, "a")
    assert model.table("x")[0]["std"] == close(1, 1e-15 * outlier**2)


def test_unlearning_an_outlier_that_swamped_the_rest_restores_their_spread():
    model = by_row(nb.NaiveBayes(), numbers(a=[-1, 1e12, 0, 1]))
    model.unlearn_one({"x": 1e12}, "a")
    assert [model.table("x")[0][field] for field in ("weight", "mean", "std")] == [3, 0, 1]


@pytest.mark.parametrize("family", [nb.Gaussian(), nb.JointGaussian()])
@pytest.mark.parametrize("values", [[0, 0, 0, -1.3, 41], [0, 0, 0, 0, 2, 1000]])
def test_unlearning_down_to_one_record_leaves_no_spread(family, values):
    model = by_row(nb.NaiveBayes(numeric=family), numbers(a=values))
    for value in [values[-1], *values[1:-1]]:
        model.unlearn_one({"x": value}, "a")
    assert [model.table("x")[0][field] for field in ("weight", "mean", "std")] == [1, 0, 0]
    model = by_row(model.clone(), numbers(a=values))
    for value in values[::-1]:
        model.unlearn_one({"x": value}, "a")
    assert model.to_bytes() == model.clone().to_bytes()
