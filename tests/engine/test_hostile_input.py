"""Keys that fight back, numbers at the edge of a double, and threads that race."""

import contextlib
import math
import random
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

import stream_nb as nb
from tests.support.subjects import MODELLING, SUBJECTS, arrangements
from tests.support.ways import (
    Row,
    assert_same,
    assert_sound,
    batch_of,
    by_batch,
    by_row,
    numbers,
    on_two_threads,
    refusal,
    table_of,
)

ROLES = {
    "name": lambda key: Row({"new": "word", key: 1.0, "last": 2.0}, "new"),
    "value": lambda key: Row({"new": "word", "kind": key, "last": 2.0}, "new"),
    "in a tuple": lambda key: Row({"new": "word", "kind": (1, key), "last": 2.0}, "new"),
    "label": lambda key: Row({"new": "word", "last": 2.0}, key),
}
MODELS = [nb.NaiveBayes, nb.AdaptiveBayes]
NUMERIC = [name for name, (own, *_) in MODELLING.items() if own.takes != ("text",)]


class Trap:
    """Once armed, it runs the action in `__hash__` or in `__eq__`."""

    method = action = None

    def __hash__(self):
        if self.method == "hash":
            self.action()
        return id(type(self))

    def __eq__(self, other):
        if self.method == "eq":
            self.action()
        return self is other


@pytest.fixture(params=["hash", "eq"])
def arm(request):
    """Gives a key that collides with one already learned, and the function that arms it."""
    kind = type("OwnTrap", (Trap,), {})
    nb.NaiveBayes().learn_one({}, kind())

    def arm(action):
        kind.method, kind.action = request.param, staticmethod(action)

    yield kind(), arm
    kind.method = None


def trained(make):
    return by_row(make({"kind": nb.Categorical()}), numbers(a=[1, 2], b=[5, 7]))


@pytest.mark.slow
@pytest.mark.parametrize("make", MODELS)
@pytest.mark.parametrize("role", ROLES)
@pytest.mark.parametrize("is_batch", [False, True])
def test_a_key_that_raises(arm, make, role, is_batch):
    model, row = trained(make), ROLES[role](arm[0])
    X = pd.DataFrame([row.x] * 2, dtype=object)
    arm[1](lambda: 1 / 0)
    with refusal(model, ZeroDivisionError):
        model.learn_many(X, ["good", row.y]) if is_batch else model.learn_one(*row)
    assert_sound(model.predict_proba_one({"x": 3}))


@pytest.mark.slow
@pytest.mark.parametrize("make", MODELS)
@pytest.mark.parametrize("role", ["name", "value", "in a tuple"])
@pytest.mark.parametrize("change", ["empty", "grow"])
def test_a_key_that_changes_the_record(arm, make, role, change):
    model, (x, y, *_) = trained(make), ROLES[role](arm[0])
    arm[1](x.clear if change == "empty" else lambda: x.update(dict.fromkeys(range(99), 1.0)))
    with refusal(model, RuntimeError, "changed size"):
        model.learn_one(x, y)


@pytest.mark.parametrize("make", MODELS)
@pytest.mark.parametrize("role", ROLES)
def test_a_key_that_calls_the_model(arm, make, role):
    model, row = trained(make), ROLES[role](arm[0])
    arm[1](lambda: model.learn_one({"inner": 1.0}, "inner"))
    with refusal(model, RuntimeError, "within one of its own calls"):
        model.learn_one(*row)


@pytest.mark.slow
@pytest.mark.parametrize("make", MODELS)
@pytest.mark.parametrize(
    "value", [sys.float_info.max, -1e308, 10**101, -(10**400), 1 << 99_999], ids="abcde"
)
def test_a_huge_number_is_refused(make, value):
    model = trained(make)
    with refusal(model, match="'x'.*1e100"):
        model.learn_one({"x": value}, "a")
    with refusal(model, match="weight"):
        model.learn_one({"x": 1}, "a", value)


@pytest.mark.parametrize("role", ROLES)
def test_huge_integers_stay_apart_as_keys_up_to_a_limit(role):
    rows = [ROLES[role](key) for key in (2**64, 2**64 + 1, 10**300, 10**300 + 1)]
    model = by_row(trained(nb.NaiveBayes), rows)
    assert_same(nb.from_bytes(model.to_bytes()), model, [row.x for row in rows], tolerance=0)
    assert len({by_row(model.clone(), [row]).to_bytes() for row in rows}) == len(rows)
    with refusal(model, match="1024 bits"):
        model.learn_one(*ROLES[role](1 << 1_000_000))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*underflow")
@pytest.mark.parametrize("name", [*NUMERIC, "adaptive"])
@pytest.mark.parametrize("half_life", [None, 0.3])
def test_extreme_values_and_weights_give_sound_answers(name, half_life):
    values = [0, 1, 1e100, 9e99, 1e-100, 1e-160, 1e-308, 5e-324, 2**63, 10**99 + 1]
    for seed in range(25):
        rng = random.Random(seed)
        if name == "adaptive":
            model = nb.AdaptiveBayes()
        else:
            model = nb.NaiveBayes(numeric=rng.choice(MODELLING[name]), half_life=half_life)
        signs = [1] if name != "adaptive" and "counts" in MODELLING[name][0].takes else [1, -1]
        pool = [float(value * rng.choice(signs)) for value in rng.sample(values, 4)]
        weights = rng.sample([1, 1, 1e50, 1e-50, 1e-308, 5e-324], 2)
        for _ in range(12):
            row = Row(
                {key: rng.choice(pool) for key in "pq"}, rng.choice("ab"), rng.choice(weights)
            )
            rng.choice([by_row, by_batch])(model, [row])
            assert_sound(model.predict_proba_one({key: rng.choice(values) for key in "pq"}))
        assert_sound(nb.from_bytes((model + model).to_bytes()).predict_proba_one(row.x))


@pytest.mark.parametrize("family", [nb.Gaussian(), nb.JointGaussian()])
@pytest.mark.parametrize("learn", [by_row, by_batch])
def test_a_far_and_faint_value_does_not_round_away_those_after_it(family, learn):
    rows = [Row({"x": 1e20}, "a", 1e-45), *numbers(a=[1.0, 3.0])]
    with on_two_threads():
        (row,) = learn(nb.NaiveBayes(numeric=family), rows).table("x")
    assert (row["mean"], row["std"] ** 2) == pytest.approx((2, 2 + 1e-5))


@pytest.mark.parametrize("count", [10**6, 10**10, 10**16])
def test_a_large_poisson_count_is_all_but_normal(count):
    rows = numbers(a=[count], b=[count + math.isqrt(count)])
    scores = by_row(nb.NaiveBayes(numeric=nb.Poisson()), rows).joint_log_likelihood({"x": count})
    peak = math.log(0.5 / math.sqrt(2 * math.pi * count))
    assert scores == pytest.approx({"a": peak, "b": peak - 0.5}, abs=1e-3)


def test_a_decimal_too_large_for_its_own_arithmetic_is_refused():
    model = trained(nb.NaiveBayes)
    with refusal(model, match="'kind'.*not finite"):
        model.learn_one({"kind": Decimal("1e999999999")}, "a")


def test_an_object_array_may_be_emptied_while_it_is_read(arm):
    X = np.array([[f"a string made at run time {i}", arm[0]] for i in range(50)], object)
    model = nb.CategoricalNB()
    arm[1](lambda: X.fill(None))
    model.learn_many(X, ["a"] * 50)
    assert len(model.table(0)) == 50


def test_numbers_whose_squares_underflow_are_not_skipped_in_silence():
    model = by_row(nb.NaiveBayes(), numbers(a=[1e-308, 2e-308], b=[7e-308, 9e-308]))
    with pytest.warns(RuntimeWarning, match="'x'.*Rescale"):
        assert model.predict_proba_one({"x": 1e-308}) == {"a": 0.5, "b": 0.5}


@contextlib.contextmanager
def racing(*readers):
    """Runs each reader over and over, with the threads switching as often as they can."""
    done, interval = threading.Event(), sys.getswitchinterval()

    def repeat(reader):
        reader()
        while not done.wait(0.001):
            reader()

    sys.setswitchinterval(1e-5)
    with on_two_threads(), ThreadPoolExecutor(len(readers)) as pool:
        running = [pool.submit(repeat, reader) for reader in readers]
        try:
            yield
        finally:
            done.set()
            sys.setswitchinterval(interval)
    for reader in running:
        reader.result()


def test_racing_writers_lose_nothing():
    subject = arrangements(SUBJECTS[-1])[0]
    rows = subject.rows(random.Random(0), 244, labels=12)
    model, X = by_row(subject(), rows[:4]), table_of([row.x for row in rows[:9]])
    writers = [
        lambda run: by_row(model, run),
        lambda run: by_batch(model, run),
        lambda run: model.predict_learn_many(*batch_of(run)),
        lambda run: model.__iadd__(by_row(subject(), run)),
    ]
    with (
        racing(
            lambda: assert_sound(model.predict_proba_one(rows[0].x)),
            lambda: model.predict_proba_many(X),
            lambda: nb.from_bytes(model.to_bytes()),
            lambda: (model.explain_one(rows[1].x), model.top_features()),
        ),
        ThreadPoolExecutor(4) as pool,
    ):
        list(pool.map(lambda i: writers[i % 4](rows[4 + 10 * i : 14 + 10 * i]), range(24)))
    assert_same(model, by_row(subject(), rows), [rows[0].x])


@pytest.mark.slow
def test_no_reader_sees_half_a_record_or_half_a_batch():
    model = by_row(nb.NaiveBayes(), [Row({"p": 0.0, "q": "0"}, "a")] * 3)

    def check(seen):
        weights = {seen.class_counts["a"], seen.table("p")[0]["weight"]}
        assert weights == {sum(row["count"] for row in seen.table("q"))}
        assert weights.pop() % 3 == 0

    with racing(
        lambda: check(nb.from_bytes(model.to_bytes())), lambda: check(model + model.clone())
    ):
        for i in range(100):
            model.learn_one({"p": math.sqrt(i), "q": str(i)}, "a", 3)
            by_batch(model, [Row({"p": 1.0, "q": f"batch {i}"}, "a")] * 3)
    assert model.class_counts == {"a": 603}


def test_two_models_merging_into_each_other_do_not_deadlock():
    one, other = (by_row(nb.NaiveBayes(), numbers(a=[1])) for _ in range(2))
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda pair: pair[0].__iadd__(pair[1]), [(one, other), (other, one)] * 30))
    assert min(one.class_counts["a"], other.class_counts["a"]) > 30


def test_a_python_int_keeps_its_digits_in_every_record():
    model = nb.NaiveBayes()
    for _ in range(3):
        model.learn_one({"stamp": 1_700_000_001}, "a")
    assert (model.table("stamp")[0]["mean"], model.table("stamp")[0]["std"]) == (1_700_000_001, 0)
