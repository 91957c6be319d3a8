"""Tokens and buckets."""

import os
import subprocess
import sys

import pytest

import stream_nb as nb
from tests.conftest import ROOT
from tests.support.reference import bucket
from tests.support.subjects import MODELLING
from tests.support.ways import Row, by_row, refusal

HASHING = {
    name: family
    for name, variants in MODELLING.items()
    for family in variants
    if getattr(family, "buckets", None)
}


def words(document, way, **settings):
    model = way.learn(nb.NaiveBayes({"x": nb.Text(**settings)}), [Row({"x": document}, "a")])
    return {row["value"]: row["count"] for row in model.table("x")}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("document", "expected"),
    [
        ("Tea, TEA and\ttea_2!", {"tea": 2, "and": 1, "tea_2": 1}),
        ("caf\u00e9 cafe\u0301 \uff23\uff21\uff26\uff25", {"cafe": 3}),
        ("Straße STRASSE", {"strasse": 2}),
        ("绿茶ok", {"绿": 1, "茶": 1, "ok": 1}),
        ("£5🙂🙂", {"£": 1, "5": 1, "🙂": 2}),
        ("हिन्दी", {"हिन्दी": 1}),
        ("soft\u00adly\u200bnow\0then", {"softly": 1, "now": 1, "then": 1}),
        ("a" * 500, {"a" * 128: 1}),
        (["As Is", "As Is", None], {"As Is": 2}),
    ],
    ids=range(9),
)
def test_tokens(way, document, expected):
    assert words(document, way) == expected


def test_runs_are_formed_after_stop_words_are_dropped(way):
    found = words("Tea and jam, AND toast", way, ngrams=(2, 3), stop_words=["And"])
    assert found == {"tea jam": 1, "jam toast": 1, "tea jam toast": 1}


def test_the_hash_is_the_documented_one(way):
    tokens = ["tea", "a token of more than eight bytes", "茶"]
    assert words(tokens, way, buckets=1 << 20) == {bucket(t, 1 << 20): 1 for t in tokens}


@pytest.mark.slow
def test_the_hash_is_the_same_in_another_process():
    program = """if True:
        import stream_nb as nb
        model = nb.NaiveBayes({"x": nb.Categorical(buckets=1 << 20)})
        for key in ["tea", b"tea", 7, 7.5, True, 2**70, ("tea", 7)]:
            model.learn_one({"x": key}, "a")
        buckets = [row["value"] for row in model.table("x")]
    """
    here = {}
    exec(program, here)
    there = subprocess.check_output(
        [sys.executable, "-c", f"{program}\nprint(buckets)"],
        cwd=ROOT,
        env=os.environ | {"PYTHONHASHSEED": "12345"},
        text=True,
    )
    assert there.strip() == str(here["buckets"])
    assert len(here["buckets"]) == 7


def test_an_object_with_no_stable_hash_has_no_bucket():
    model = nb.NaiveBayes({"x": nb.Categorical(buckets=8)})
    with refusal(model, match="'x'.*stable across processes"):
        model.learn_one({"x": frozenset("a")}, "a")


def one_word(family, i):
    return {f"word{i}": 1} if "counts" in family.takes else {"x": f"word{i}"}


def knowing(family, size):
    model = nb.NaiveBayes(numeric=family, nominal=family)
    return by_row(model, [Row(one_word(family, i), i % 2) for i in range(size)])


@pytest.mark.parametrize("family", HASHING.values(), ids=HASHING)
def test_buckets_cap_memory(family):
    assert sys.getsizeof(knowing(family, 5000)) <= 2 * sys.getsizeof(knowing(family, 50))


@pytest.mark.parametrize("events", ["multinomial", "bernoulli"])
def test_a_text_that_was_just_read_is_learned_like_any_other(events):
    """Its rows are remembered, and must not outlive a refusal, an unlearning or its own field."""
    family = nb.Text(events=events, ngrams=2)
    model, plain = (nb.NaiveBayes({"title": family, "body": family}) for _ in range(2))
    model.learn_one({"body": "one two three four five"}, "a")
    with pytest.raises(nb.RecordError):
        model.learn_one({"body": "red tea", "n": float("inf")}, "a")
    model.learn_one({"body": "red tea"}, "a")
    model.predict_one({"body": "green tea"})
    model.learn_one({"body": "green tea", "title": "green tea"}, "b")
    model.predict_one({"body": "one two three four five"})
    model.unlearn_one({"body": "one two three four five"}, "a")
    model.learn_one({"body": "one two three four five"}, "b")
    plain.learn_one({"body": "red tea"}, "a")
    plain.learn_one({"title": "green tea"}, "b")
    plain.learn_one({"body": "one two three four five"}, "b")
    plain.learn_one({"body": "green tea"}, "b")
    for field in "title", "body":
        assert sorted(map(str, model.table(field))) == sorted(map(str, plain.table(field)))


def test_a_first_text_that_is_only_a_stop_word_has_no_words():
    model = nb.NaiveBayes({"body": nb.Text(stop_words=["the"])})
    model.learn_one({"body": "the"}, "a")
    assert model.families == {}
