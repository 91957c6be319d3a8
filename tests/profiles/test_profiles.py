import math
import re

import numpy as np
import pyarrow as pa
import pytest

import stream_nb as nb
from stream_nb.models.reasons import reasons, score
from stream_nb.profiles import stage
from stream_nb.streams import edit_state, saved_summary

START, MINUTE = 1_700_000_000, 60


def shops(count, *, classes=2, entities_tell=True, seed=0):
    """Each shop has a favourite class, which changes now and then. An event comes each minute."""
    rng = np.random.default_rng(seed)
    favourite = rng.integers(classes, size=12)
    for number in range(count):
        shop = int(rng.integers(12))
        if rng.random() < 0.02:
            favourite[shop] = rng.integers(classes)
        is_typical = entities_tell and rng.random() < 0.9
        code = favourite[shop] if is_typical else rng.integers(classes)
        x = {"shop": f"s{shop}", "size": float(rng.normal(code / classes))}
        yield x, f"c{code}", START + number * MINUTE


def calls(events, delay=lambda number, y: 5):
    """Each event and its label, in order of time."""
    steps = []
    for number, (x, y, t) in enumerate(events):
        steps += [(t, 0, number, x, y), (t + delay(number, y) * MINUTE, 1, number, None, y)]
    return sorted(steps, key=lambda step: step[:3])


def losses(stream, steps, sends=lambda y: True):
    found = []
    for t, is_label, number, x, y in steps:
        if not is_label:
            found.append(-math.log(max(stream.predict(x, number, t).get(y, 0), 1e-6)))
        elif sends(y):
            stream.label(number, y, t)
    return np.array(found)


@pytest.mark.parametrize("classes", [2, 3, 20])
def test_the_recent_past_of_an_entity_makes_answers_better(classes):
    steps = calls(shops(4000, classes=classes))
    plain, profiled = (losses(nb.Stream(profiles=on), steps)[1000:].mean() for on in (False, True))
    assert profiled < 0.8 * plain


def test_they_are_on_for_the_adaptive_model_wherever_events_have_times():
    steps = calls(shops(600))
    for model, is_on in (nb.AdaptiveBayes, True), (nb.NaiveBayes, False):
        losses(stream := nb.Stream(model()), steps)
        assert bool(stream.summary().profiles) == is_on
    stream = nb.Stream(nb.AdaptiveBayes())
    stream.learn_many([["a"], ["b"]], ["x", "y"])
    assert not stream.summary().profiles
    with pytest.raises(ValueError, match="needs `time`"):
        nb.run([{"y": 1}], "y", profiles=True)


HARDSHIPS = {
    "entities say nothing": ({"entities_tell": False}, lambda n, y: 5, {}),
    "labels at once": ({}, lambda n, y: 0, {}),
    "unequal speeds": ({}, lambda n, y: 2 if y == "c0" else 300, {}),
    "a class that is days late": (
        {"entities_tell": False},
        lambda n, y: 2 if y == "c0" else 1500,
        {},
    ),
    "silence": ({}, lambda n, y: 5, {"silence_means": "c0", "max_age": "30m"}),
    "outage": ({}, lambda n, y: 6320 - n if 2000 <= n < 6320 else 5, {}),
}


@pytest.mark.slow
@pytest.mark.parametrize("model", [nb.NaiveBayes, nb.AdaptiveBayes])
@pytest.mark.parametrize("hardship", HARDSHIPS)
def test_they_never_hurt(hardship, model):
    data, delay, options = HARDSHIPS[hardship]
    steps = calls(shops(7000, **data), delay)
    plain, profiled = (
        losses(
            nb.Stream(model(), profiles=on, **options), steps, lambda y: y != "c0" or not options
        )
        for on in (False, True)
    )
    for span in slice(500, None), slice(2000, 6320), slice(6320, None):
        assert profiled[span].mean() <= 1.02 * plain[span].mean()


def test_a_batch_gives_the_answers_of_its_rows():
    events = list(shops(1500))
    by_row, by_batch = nb.Stream(profiles=True), nb.Stream(profiles=True)
    for start in range(0, len(events), 10):
        xs, ys, ts = map(list, zip(*events[start : start + 10], strict=True))
        ids = list(range(start, start + 10))
        rows = [by_row.predict(*each) for each in zip(xs, ids, ts, strict=True)]
        frame = pa.Table.from_pylist(xs).select(["size", "shop"])
        batch = by_batch.predict_many(frame, ids, ts).to_pylist()
        assert batch == [pytest.approx(row, abs=1e-6) for row in rows] or not rows[0]
        for stream in by_row, by_batch:
            stream.label_many(ids, ys)
    assert by_batch.explain(xs[0], ts[-1])["c0"]["profiles"]


def test_a_restart_changes_no_answer(tmp_path):
    steps = calls(shops(1500))
    whole = losses(nb.Stream(profiles=True), steps)
    parts = []
    for start in range(0, len(steps), 701):
        with nb.Stream(state=tmp_path, profiles=None if start else True) as stream:
            parts.append(losses(stream, steps[start : start + 701]))
    np.testing.assert_allclose(np.concatenate(parts), whole, atol=1e-6)
    assert saved_summary(tmp_path).profiles == stream.summary().profiles != []


def test_a_mere_question_changes_nothing():
    steps = calls(shops(800))
    asked, left = nb.Stream(profiles=True), nb.Stream(profiles=True)
    for stream in asked, left:
        losses(stream, steps[:1000])
    for number in range(300):
        asked.predict({"shop": f"s{number}", "new": "a"}, t=steps[1000][0])
    assert losses(asked, steps[1000:]).tolist() == losses(left, steps[1000:]).tolist()


def test_the_parts_add_up_to_the_score_and_are_in_words():
    steps = calls(shops(2000, classes=3))
    losses(stream := nb.Stream(profiles=True), steps)
    x, t = {"shop": "s3", "size": 9.5}, steps[-1][0]
    explained = stream.explain(x, t)
    scores = np.array([score(part) for part in explained.values()])
    expected = np.exp(scores - np.logaddexp.reduce(scores))
    assert list(stream.predict(x, t=t).values()) == pytest.approx(expected, abs=1e-6)
    assert expected != pytest.approx(list(stream.model.predict_proba_one(x).values()), abs=1e-3)
    found = reasons(x, explained["c0"], explained["c1"], 100)
    assert sum(reason.evidence for reason in found) == pytest.approx(scores[0] - scores[1])
    titles = "\n".join(explained["c0"]["profiles"])
    assert re.search(r"shop s3: \d+% c0 in the last (\d+ hours|hour), usually \d+%", titles)
    assert re.search(r"shop s3: size 9.5, usually -?0\.\d", titles)


def test_faded_entities_make_room(monkeypatch):
    monkeypatch.setattr(stage, "MOST_ENTITIES", 400)
    events = [(x | {"order": f"o{t}"}, y, t) for x, y, t in shops(3000)]
    plain, profiled = (nb.Stream(profiles=on) for on in (False, True))
    assert (
        losses(profiled, calls(events))[1000:].mean() < losses(plain, calls(events))[1000:].mean()
    )
    assert 300 <= len(profiled.parts.learner.profiles.entities) <= 400


def test_one_wild_time_does_not_last():
    events = list(shops(4000))
    clean = losses(nb.Stream(profiles=True), calls(events))[2500:].mean()
    steps = [(1e15 if step[2] == 1500 else step[0], *step[1:]) for step in calls(events)]
    assert losses(nb.Stream(profiles=True), steps)[2500:].mean() < 1.05 * clean


@pytest.mark.parametrize(
    ("edit", "are_kept"),
    [
        ({"rename_classes": {"c0": "zero"}}, True),
        ({"rename_classes": {"c0": "c1"}}, False),
        ({"drop_features": ["shop"]}, False),
    ],
)
def test_an_edit_keeps_the_profiles_unless_they_no_longer_fit(tmp_path, edit, are_kept):
    steps = calls(shops(900, classes=3))
    with nb.Stream(state=tmp_path, profiles=True) as stream:
        losses(stream, steps[:1000])
    edit_state(tmp_path, **edit)
    assert bool(saved_summary(tmp_path).profiles) == are_kept
    with nb.Stream(state=tmp_path, profiles=True) as stream:
        assert np.isfinite(losses(stream, steps[1000:])).all()


@pytest.mark.parametrize(
    ("settings", "categories", "numbers"),
    [
        ({}, ["body", "open"], ["code"]),
        ({"features": {"body": nb.Text(), "code": nb.Categorical()}}, ["code", "open"], []),
        ({"numeric": nb.Categorical()}, ["body", "code", "open"], []),
        ({"nominal": nb.Ignore()}, [], ["code"]),
    ],
)
def test_they_take_each_column_as_the_model_does(settings, categories, numbers):
    stream = nb.Stream(nb.NaiveBayes(**settings), profiles=True)
    stream.learn({"body": "tea", "code": 7, "open": True}, "a", START)
    fields = stream.parts.learner.profiles.fields
    assert (fields.categories, fields.numbers) == (categories, numbers)
