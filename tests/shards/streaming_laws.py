"""Structured Streaming on a classic session and on Connect. A subclass has a `session`."""

from datetime import UTC, datetime, timedelta

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyspark.errors import StreamingQueryException
from pyspark.sql import functions

import stream_nb as nb
import stream_nb.spark
from tests.shards.support import assert_same_answers, one_stream


def arrive(folder, rows):
    folder.mkdir(exist_ok=True)
    pq.write_table(rows, folder / f"{len(list(folder.iterdir()))}.parquet")


def streamed(session, folder):
    return session.readStream.schema(session.read.parquet(str(folder)).schema).parquet(str(folder))


def drain(writer):
    writer.trigger(availableNow=True).start().awaitTermination()


def train(frame, folder):
    places = {"path": folder / "model", "checkpoint": folder / "checkpoint[1]"}
    drain(stream_nb.spark.train_stream(frame, label="label", **places))
    return nb.load(folder / "model")


class StreamingLaws:
    def test_a_stream_goes_on_past_a_bad_record_once_it_is_filtered(self, session, table, tmp_path):
        arrive(tmp_path / "in", table[:100])
        arrive(tmp_path / "in", table[:1].set_column(4, "label", pa.nulls(1, pa.string())))
        frame = streamed(session, tmp_path / "in")
        with pytest.raises(StreamingQueryException, match=r"RecordError: .*label"):
            train(frame, tmp_path)
        model = train(frame.where("label IS NOT NULL"), tmp_path)
        assert_same_answers(model, one_stream(table[:100]), table)

    def test_a_stream_is_scored(self, session, table, tmp_path):
        arrive(tmp_path / "in", table[:50])
        model, frame = one_stream(table), streamed(session, tmp_path / "in")
        writer = stream_nb.spark.predict(frame, model).writeStream.format("parquet")
        drain(writer.options(path=tmp_path / "out", checkpointLocation=tmp_path / "checkpoint"))
        expected = model.predict_proba_many(table[:50].drop_columns("label"))["oak"].to_pylist()
        scored = pq.read_table(tmp_path / "out")
        assert scored["probability_oak"].to_pylist() == pytest.approx(expected)


def check_late_labels(session, table, tmp_path):
    """The join is the manual's. Labels come late, too late and twice, and a batch is replayed."""
    rows, noon = table[:60], datetime(2024, 3, 1, 12, tzinfo=UTC)
    delays = [timedelta(minutes=30 if n < 50 else 90) for n in range(60)]
    answers = pa.table({"event_id": range(60), "labelled_at": [noon + delay for delay in delays]})
    answers = answers.append_column("label", rows["label"])
    asked = rows.drop_columns("label").append_column("id", [range(60)])
    arrive(tmp_path / "events", asked.append_column("at", [[noon] * 60]))
    arrive(tmp_path / "labels", answers[:20])

    events = streamed(session, tmp_path / "events").withWatermark("at", "10 minutes")
    labels = streamed(session, tmp_path / "labels").withWatermark("labelled_at", "10 minutes")
    labels = labels.dropDuplicatesWithinWatermark(["event_id"])
    in_time = "id = event_id AND labelled_at BETWEEN at AND at + INTERVAL 1 HOUR"
    labelled = events.join(labels, functions.expr(in_time))
    labelled = labelled.drop("id", "event_id", "at", "labelled_at")

    assert_same_answers(train(labelled, tmp_path), one_stream(rows[:20]), table)
    commits = tmp_path / "checkpoint[1]" / "commits"
    last = max(int(path.name) for path in commits.glob("[0-9]*"))
    for path in commits / f"{last}", commits / f".{last}.crc":
        path.unlink()
    arrive(tmp_path / "labels", answers[15:])
    assert_same_answers(train(labelled, tmp_path), one_stream(rows[:50]), table)
