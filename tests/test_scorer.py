"""A scorer answers as its model did when it was made, and leaves that model alone."""

import json

import pyarrow as pa
import pytest

import stream_nb as nb
from stream_nb.metrics import Decision
from stream_nb.scorer import Scorer


def trained(kind=nb.NaiveBayes):
    model = kind()
    for n in range(40):
        model.learn_one({"size": n % 4 + 2.0 * (n % 2)}, "ab"[n % 2])
    return model


@pytest.mark.parametrize("kind", [nb.NaiveBayes, nb.AdaptiveBayes])
def test_what_the_model_learns_later_does_not_count(kind):
    model = trained(kind)
    scorer = Scorer(model)
    before = scorer.answer({"size": 2.5})
    model.learn_one({"size": 2.5}, "c")
    assert scorer.answer({"size": 2.5}) == before
    assert scorer.labels == ["a", "b"]


@pytest.mark.parametrize(
    "decision", [Decision(), Decision("b", 0.01), Decision(min_probability=0.9)]
)
def test_a_frame_gets_the_answers_of_its_records(decision):
    scorer, sizes = Scorer(trained(), decision), [0.0, 1.5, 2.5, 5.0, None]
    labels, probabilities, decided = scorer.score(pa.record_batch({"size": sizes}))
    for size, row, place in zip(sizes, probabilities, decided, strict=True):
        label, expected = scorer.answer({"size": size})
        assert label == (labels[place] if place >= 0 else None)
        assert list(row) == pytest.approx(list(expected.values()))


@pytest.mark.parametrize("source", ["dicts", "file"])
def test_a_flagged_line_has_its_answers_probability_under_top(tmp_path, source):
    (tmp_path / "file").write_text('{"size": 2.0}\n')
    records = [{"size": 2.0}] if source == "dicts" else tmp_path / "file"
    model, out = trained(), tmp_path / "out.jsonl"
    chance = model.predict_proba_one({"size": 2.0})["b"]
    assert 0.01 < chance < 0.5
    nb.predict(records, model, out, positive="b", threshold=0.01, top=1)
    line = json.loads(out.read_text())
    assert line == {"prediction": "b", "probabilities": {"b": pytest.approx(chance)}}


def test_scoring_with_a_live_streams_model_leaves_it_making_room(tmp_path):
    records = [{"user": f"u{n}", "y": "ab"[n % 2]} for n in range(60)]
    with nb.Stream(nb.NaiveBayes(nominal=nb.Categorical(max_categories=20))) as stream:
        for record in records[:10]:
            stream.learn({"user": record["user"]}, record["y"])
        before = stream.model.to_bytes()
        assert nb.predict(records, stream.model, tmp_path / "out.jsonl") == 60
        assert nb.evaluate(records, stream.model, label="y").count == 60
        assert stream.model.to_bytes() == before
        for record in records[10:]:
            stream.learn({"user": record["user"]}, record["y"])
        assert stream.model.class_counts == {"a": 30, "b": 30}
