"""What a streaming query's driver does with batch numbers, which needs no Spark."""

import pytest

import stream_nb as nb
from stream_nb.errors import StateError
from stream_nb.shards.frames import FrameTraining
from stream_nb.shards.micro_batches import MicroBatches
from tests.shards.support import assert_same_answers, one_stream

SIZE = 50


@pytest.fixture
def feed(table, tmp_path):
    def feed(batches, model=None, query="q", path="m", rows=table, time=None, **reading):
        """Start a driver, and say of each batch whether it was learned."""
        roles = {"label": "label", "weight": None, "time": time}
        training = FrameTraining(model, rows.column_names, roles, reading)
        driver = MicroBatches(training, str(tmp_path / path))
        parts = {n: rows[n * SIZE : (n + 1) * SIZE].to_batches() for n in batches}
        return [driver.add(query, n, lambda each, n=n: each.learn(parts[n])) for n in batches]

    return feed


def test_a_replayed_batch_and_the_first_model_count_once(feed, table, tmp_path):
    first = one_stream(table[-20:])
    assert feed([0, 1], first) == [True, True]
    assert feed([1, 2], first) == [False, True]
    expected = one_stream(table[: 3 * SIZE], one_stream(table[-20:]))
    assert_same_answers(nb.load(tmp_path / "m"), expected, table)
    assert sum(first.class_counts.values()) == 20


@pytest.mark.slow
def test_the_model_does_not_grow_with_the_batches(feed, tmp_path):
    feed(range(11))
    early = nb.load(tmp_path / "m")
    feed(range(11, 40))
    assert len(nb.load(tmp_path / "m").to_bytes()) == pytest.approx(len(early.to_bytes()), abs=16)
    with pytest.raises(nb.MergeError, match="a Spark stream"):
        nb.merge([early, nb.load(tmp_path / "m")])


def test_a_half_life_and_reading_options_hold_across_batches(feed, table, tmp_path):
    rows = table[: 3 * SIZE].append_column("t", [range(3 * SIZE)])
    for batch in range(3):
        feed([batch], nb.NaiveBayes(half_life=40), rows=rows, time="t", ignore=["wet"])
    expected = one_stream(rows.drop_columns("wet"), nb.NaiveBayes(half_life=40), time="t")
    assert_same_answers(nb.load(tmp_path / "m"), expected, table)


def test_empty_batches_keep_the_place(feed, table):
    assert feed([0, 1, 1], rows=table[:0]) == [True, True, False]


def test_a_model_and_a_checkpoint_that_disagree_are_refused_until_put_back(feed, tmp_path):
    path = tmp_path / "m"
    feed([0])
    older = path.read_bytes()
    feed([1, 2])
    latest = path.read_bytes()
    with pytest.raises(StateError, match=r"at batch 1, but .* up to batch 2"):
        feed([1])
    path.write_bytes(older)
    with pytest.raises(StateError, match=r"at batch 3, but .* up to batch 0"):
        feed([3])
    path.unlink()
    with pytest.raises(StateError, match="holds no model"):
        feed([3])
    path.write_bytes(latest)
    assert feed([3]) == [True]


def test_a_new_checkpoint_is_refused_until_it_has_a_new_path(feed, table, tmp_path):
    feed([0])
    with pytest.raises(StateError, match="not trained with this checkpoint"):
        feed([0], query="new")
    feed([0], nb.load(tmp_path / "m"), query="new", path="next", rows=table[SIZE:])
    assert_same_answers(nb.load(tmp_path / "next"), one_stream(table[: 2 * SIZE]), table)


def test_an_edited_model_keeps_its_place_and_its_settings(feed, table, tmp_path, caplog):
    feed([0])
    nb.load(tmp_path / "m").edit(drop_features=["wet"]).save(tmp_path / "m")
    assert feed([0, 1, 2]) == [False, True, True]
    expected = one_stream(table[: 3 * SIZE], nb.NaiveBayes(features={"wet": nb.Ignore()}))
    assert_same_answers(nb.load(tmp_path / "m"), expected, table)
    assert caplog.text.count("keeps its own settings") == 1
