import json
from datetime import datetime
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import stream_nb as nb
from stream_nb.errors import RecordError
from stream_nb.sources import SourceError
from tests.shards.cluster_laws import ClusterLaws
from tests.shards.support import assert_same_answers, cli, one_stream, require
from tests.support.examples import public_names, run_example

require("pyspark", "spark", program="java")

from pyspark.sql import functions  # noqa: E402

import stream_nb.spark  # noqa: E402
from stream_nb.shards.backends import spark as backend  # noqa: E402
from tests.shards.streaming_laws import StreamingLaws, check_late_labels  # noqa: E402


@pytest.fixture(scope="module")
def session():
    with backend.local_session(2) as session:
        yield session


@pytest.fixture(scope="module")
def frame(session, table):
    """Each class is in one partition, so that at least two of the five are empty."""
    return session.createDataFrame(table).repartition(5, "label").cache()


def test_the_command_starts_a_session_of_its_own(shards, table, tmp_path):
    flags = ["--label", "label", "--model", tmp_path / "m", "--engine", "spark", "--jobs", 1]
    result = cli("train", shards, *flags)
    assert result.returncode == 0, result.stderr
    assert_same_answers(nb.load(tmp_path / "m"), one_stream(table), table)


def test_the_local_session_listens_on_loopback_only(session):
    psutil = pytest.importorskip("psutil")
    sockets = psutil.Process(session.sparkContext._gateway.proc.pid).net_connections()
    hosts = {socket.laddr.ip for socket in sockets if socket.status == "LISTEN"}
    assert {host.removeprefix("::ffff:") for host in hosts} == {"127.0.0.1"}


def test_files_on_the_users_session_give_the_single_stream(session, shards, table):
    report = nb.cross_validate(shards, label="label", engine="spark")
    assert_same_answers(report.model, one_stream(table), table)
    assert report.confusion.tolist() == nb.cross_validate(shards, label="label").confusion.tolist()
    assert session.range(3).count() == 3  # It is left running.


def test_the_workers_fill_and_use_a_cache(session, shards, table, tmp_path, caplog, monkeypatch):
    caplog.set_level("INFO", "stream_nb")
    monkeypatch.setattr("stream_nb.shards.cache.MOST_UNGROUPED", 4)
    for _ in range(2):
        model = nb.train(shards, label="label", engine="spark", cache=tmp_path / "cache")
        assert_same_answers(model, one_stream(table), table)
    assert " 0 files read" not in caplog.messages[0] and " 0 files read" in caplog.messages[-1]


def test_a_bad_record_fails_the_job_by_name(session, shards, tmp_path):
    bad = pa.table({"width": [1.0, np.inf], "label": ["ash", "ash"]})
    pq.write_table(bad, tmp_path / "bad.parquet")
    with pytest.raises(SourceError, match=r"^\S*bad\.parquet, row 2: .*'width'.*$"):
        nb.train([shards, tmp_path], label="label", engine="spark")


def test_a_frame_gives_the_single_stream(frame, table):
    assert_same_answers(stream_nb.spark.train(frame, label="label"), one_stream(table), table)


@pytest.mark.parametrize(
    ("column", "name", "kind"),
    [
        ("map('k', width) AS extra", "extra", "MAP"),
        ("parse_json('[1]') AS extra", "extra", "VARIANT"),
        ("named_struct('tags', map('k', width)) AS extra", "extra.tags", "MAP"),
    ],
)
def test_a_map_or_a_variant_is_refused_by_name_until_ignored(frame, table, column, name, kind):
    wider = frame.coalesce(1).selectExpr("*", column)
    with pytest.raises(ValueError, match=f"'{name}' is a {kind}.*ignore='{name}'"):
        stream_nb.spark.train(wider, label="label")
    model = stream_nb.spark.train(wider, label="label", ignore=name)
    assert_same_answers(model, one_stream(table), table)
    scored = stream_nb.spark.predict(wider.limit(1), model)
    assert scored.head().prediction in model.classes


def test_names_that_spark_takes_for_one_are_refused(frame, table):
    model = one_stream(table[:50])
    twice = frame.selectExpr("*", "depth AS width")
    with pytest.raises(ValueError, match="two columns named 'width'"):
        stream_nb.spark.train(twice, label="label")
    with pytest.raises(ValueError, match="two columns named 'width'"):
        stream_nb.spark.predict(twice, model)
    with pytest.raises(ValueError, match="already has a column 'Prediction'"):
        stream_nb.spark.predict(frame.withColumnRenamed("label", "Prediction"), model)
    with pytest.raises(ValueError, match="'probability_Oak' and 'probability_oak'"):
        stream_nb.spark.predict(frame, model.edit(rename_classes={"elm": "Oak"}))


def test_a_frame_with_weights_is_added_to_a_model(frame, table):
    weighted = frame.coalesce(1).withColumn("w", functions.lit(2.0))
    model = stream_nb.spark.train(weighted, one_stream(table), label="label", weight="w")
    assert_same_answers(model, one_stream(pa.concat_tables([table] * 3)), table)


def test_a_frame_without_rows_gives_the_empty_model(frame):
    assert stream_nb.spark.train(frame.limit(0), label="label").class_counts == {}


def test_a_frames_bad_cell_is_a_record_error(frame):
    infinite = frame.coalesce(1).withColumn("width", functions.lit(float("inf")))
    with pytest.raises(RecordError, match="'width'"):
        stream_nb.spark.train(infinite, label="label")


def test_scoring_keeps_the_frame_and_adds_the_models_answers(frame, table):
    model = one_stream(table)
    dated = frame.withColumn("seen", functions.lit(datetime(2024, 3, 1)))
    scored = stream_nb.spark.predict(dated, model).toArrow()
    assert len(scored) == len(table)
    assert scored.column_names[:7] == [*dated.columns, "prediction"]
    for row in scored.to_pylist():
        x = {name: row[name] for name in ("width", "depth", "colour", "wet")}
        assert row["prediction"] == model.predict_one(x)
        ours = {label: row[f"probability_{label}"] for label in model.classes}
        assert ours == pytest.approx(model.predict_proba_one(x), abs=1e-9)


def test_late_labels_are_joined_by_spark(session, table, tmp_path):
    with_few_state_stores = session.newSession()
    with_few_state_stores.conf.set("spark.sql.shuffle.partitions", 1)
    check_late_labels(with_few_state_stores, table, tmp_path)


def test_a_stream_and_a_frame_are_sent_to_their_own_functions(session, frame):
    with pytest.raises(ValueError, match="train_stream"):
        stream_nb.spark.train(session.readStream.format("rate").load(), label="value")
    with pytest.raises(ValueError, match="not a stream"):
        stream_nb.spark.train_stream(frame, label="label", path="m", checkpoint="c")


class TestSpark(ClusterLaws, StreamingLaws):
    @pytest.fixture
    def cluster(self, session):
        def spread(table):
            return session.createDataFrame(table).coalesce(1)

        def collect(frame):
            return frame.toArrow().sort_by("n").to_pylist()

        train, predict = stream_nb.spark.train, stream_nb.spark.predict
        return SimpleNamespace(
            name="spark", spread=spread, collect=collect, train=train, predict=predict
        )


@pytest.mark.parametrize("format", ["parquet", "csv", "json"])
def test_files_as_spark_writes_them(session, table, tmp_path, format):
    sayings = ['say "hi", twice', "back\\slash", "plain", None]
    rows = table[:200].append_column("saying", [sayings * 50])
    dated = session.createDataFrame(rows).withColumn("at", functions.lit(datetime(2024, 3, 1)))
    dated.coalesce(1).write.format(format).save(str(tmp_path / "written"))
    [part] = (tmp_path / "written").glob("part-*")
    reading = {"time": "at", "columns": dated.columns} if format == "csv" else {"time": "at"}
    expected = one_stream(rows)
    assert_same_answers(nb.train(tmp_path / "written", label="label", **reading), expected, rows)
    assert_same_answers(nb.run(part, label="label", **reading).model, expected, rows)
    nb.predict(part, expected, tmp_path / "out.jsonl", **reading)
    lines = (tmp_path / "out.jsonl").read_text().splitlines()
    for line, x in zip(lines, rows.drop_columns("label").to_pylist(), strict=True):
        assert json.loads(line)["probabilities"] == pytest.approx(expected.predict_proba_one(x))


@pytest.mark.parametrize("function", public_names(stream_nb.spark))
def test_the_docstrings_example_runs(function, session, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_example(function, spark=session)
