import os
import signal
import time
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import stream_nb as nb
from stream_nb.shards import job
from stream_nb.sources import SourceError
from tests.shards.cluster_laws import ClusterLaws, check_one_reading_on, probabilities
from tests.shards.support import assert_same_answers, cli, one_stream, require
from tests.support.examples import public_names, run_example

distributed = require("distributed", "dask")

import dask  # noqa: E402
import dask.dataframe as dd  # noqa: E402
import psutil  # noqa: E402

import stream_nb.dask  # noqa: E402
from stream_nb.shards.backends import dask as backend  # noqa: E402


@pytest.fixture(scope="module")
def client():
    with backend.local_cluster(2) as cluster, distributed.Client(cluster) as client:
        yield client


@pytest.fixture
def frame(client, table):
    """Sorted by class, with empty partitions among the rest."""
    rows = table.sort_by("label").to_pandas()
    edges = [0, 0, *range(250, len(rows), 250), len(rows), len(rows)]
    return dd.from_map(lambda a, b: rows[a:b], edges[:-1], edges[1:], meta=rows[:0])


class TestDask(ClusterLaws):
    @pytest.fixture
    def cluster(self, client):
        def spread(table):
            return dd.from_pandas(table.to_pandas(types_mapper=pd.ArrowDtype), npartitions=2)

        def collect(frame):
            rows = frame.compute().sort_values("n")
            return pa.Table.from_pandas(rows, preserve_index=False).to_pylist()

        train, predict = stream_nb.dask.train, stream_nb.dask.predict
        return SimpleNamespace(
            name="dask", spread=spread, collect=collect, train=train, predict=predict
        )


@pytest.mark.parametrize("options", [{}, {"categorical": ["store"]}])
def test_a_partition_column_is_scored_as_it_was_learned(client, tmp_path, options):
    table = pa.table({"store": [10, 10, 11, 12], "label": ["a", "a", "b", "c"]})
    pq.write_to_dataset(table, tmp_path, partition_cols=["store"])
    model = nb.train(tmp_path, label="label", **options)
    scored = stream_nb.dask.predict(dd.read_parquet(tmp_path), model).compute()
    assert list(scored["prediction"]) == list(scored["label"])


def test_numbers_for_names_and_dicts_in_a_column(client):
    rows = pd.DataFrame({0: [1.0, 2.0, 8.0, 9.0], "user": [{"age": n} for n in (1, 2, 7, 9)]})
    with dask.config.set({"dataframe.convert-string": False}):
        frame = dd.from_pandas(rows.assign(y=list("aabb")), npartitions=2)
        model = stream_nb.dask.train(frame, label="y")
        assert set(model.families) == {0, "user.age"}
        for columns in [0], ["user"], [0, "user"]:
            scored = stream_nb.dask.predict(frame[columns], model).compute()
            assert list(scored["prediction"]) == list("aabb")


def of_objects(rows):
    with dask.config.set({"dataframe.convert-string": False}):
        return dd.from_pandas(rows, npartitions=2)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_columns_of_mixed_objects_agree_with_any_other_entry_point(client):
    def learn(model, records, folder):
        rows = records.pandas().assign(y=records.labels)
        frame = of_objects(rows.assign(t=records.times) if records.times else rows)
        return stream_nb.dask.train(frame, model, **records.options())

    def score(model, records, folder):
        scored = stream_nb.dask.predict(of_objects(records.pandas()), model)
        return probabilities(scored.compute().to_dict("records"), model)

    check_one_reading_on(learn, score, 8)


def test_options_hold_where_arrow_cannot_hold_the_frame(client):
    rows = pd.DataFrame(
        {0: [1, -1, 3, 8, "tbd", 9], "shop": [7, 7, 7, 8, 8, 8], "row_id": range(6)}
    )
    frame = of_objects(rows.assign(y=list("aaabbb")))
    options = {"missing": ["-1", "tbd"], "string": ["shop"], "ignore": ["row_*"]}
    model, tidy = stream_nb.dask.train(frame, label="y", **options), nb.NaiveBayes()
    records = [{0: x, "shop": s} for x, s in zip([1, None, 3, 8, None, 9], "777888", strict=True)]
    for x, y in zip(records, "aaabbb", strict=True):
        tidy.learn_one(x, y)
    assert model.families == tidy.families
    expected = [pytest.approx(tidy.predict_proba_one(x)) for x in records]
    for each, reading in (model, {}), (tidy, {"missing": options["missing"]}):
        scored = stream_nb.dask.predict(frame, each, **reading).compute()
        assert probabilities(scored.to_dict("records"), each) == expected


def test_the_local_cluster_listens_on_loopback_only(client):
    processes = [psutil.Process(), *map(psutil.Process, client.run(os.getpid).values())]
    sockets = [socket for process in processes for socket in process.net_connections()]
    assert {socket.laddr.ip for socket in sockets if socket.status == "LISTEN"} == {"127.0.0.1"}


def test_files_give_the_single_stream_and_only_one_result_comes_back(client, shards, table):
    with distributed.get_task_stream(client) as tasks:
        model = nb.train(shards, label="label", engine="dask")
    assert_same_answers(model, one_stream(table), table)
    assert sum("add" in str(task["key"]) for task in tasks.data) == 3  # Two branches and a root.


def test_the_command_uses_a_cluster_by_its_address(client, shards, table, tmp_path):
    path, address = tmp_path / "model.arrow", client.scheduler.address
    flags = ["--label", "label", "--model", path, "--engine", "dask", "--cluster", address]
    with distributed.get_task_stream(client) as tasks:
        result = cli("train", shards, *flags)
    assert result.returncode == 0, result.stderr
    assert any("learn_piece" in str(task["key"]) for task in tasks.data)
    assert_same_answers(nb.load(path), one_stream(table), table)


def test_the_command_starts_a_cluster_of_its_own(shards, table, tmp_path):
    flags = ["--label", "label", "--model", tmp_path / "m", "--engine", "dask", "--jobs", 1]
    result = cli("train", shards, *flags)
    assert result.returncode == 0, result.stderr
    assert_same_answers(nb.load(tmp_path / "m"), one_stream(table), table)


def test_the_workers_fill_and_use_a_cache(client, shards, table, tmp_path, caplog, monkeypatch):
    caplog.set_level("INFO", "stream_nb")
    monkeypatch.setattr("stream_nb.shards.cache.MOST_UNGROUPED", 4)
    for _ in range(2):
        model = nb.train(shards, label="label", engine="dask", cache=tmp_path / "cache")
        assert_same_answers(model, one_stream(table), table)
    assert " 0 files read" not in caplog.messages[0] and " 0 files read" in caplog.messages[-1]


def test_cross_validation_is_the_local_one(client, shards):
    here, there = (nb.cross_validate(shards, label="label", engine=e) for e in ("local", "dask"))
    assert there.confusion.tolist() == here.confusion.tolist()
    assert there.log_loss == pytest.approx(here.log_loss)


def test_a_bad_record_fails_the_job_by_name(client, shards, tmp_path):
    bad = pa.table({"width": [1.0, np.inf], "label": ["ash", "ash"]})
    pq.write_table(bad, tmp_path / "bad.parquet")
    with pytest.raises(SourceError, match=r"bad\.parquet, row 2: .*'width'"):
        nb.train([shards, tmp_path], label="label", engine="dask")


def test_a_frame_gives_the_single_stream_every_time(frame, table):
    expected = one_stream(table)
    for scheduler in None, "threads":  # Threads share each result between tasks.
        with dask.config.set(scheduler=scheduler):
            model = stream_nb.dask.train(frame, label="label")
        assert_same_answers(model, expected, table)
    with pytest.raises(nb.MergeError):
        model + model


def test_a_frame_with_weights_is_added_to_a_model(frame, table):
    base = one_stream(table)
    model = stream_nb.dask.train(frame.assign(w=2.0), base, label="label", weight="w")
    assert_same_answers(model, one_stream(pa.concat_tables([table] * 3)), table)
    assert sum(base.class_counts.values()) == len(table)
    with pytest.raises(ValueError, match="no column 'kind' for its label"):
        stream_nb.dask.train(frame, label="kind")


@pytest.mark.parametrize("reading", [{}, {"ignore": ["note"]}])
def test_weights_go_by_position_and_stay_weights(tmp_path, reading):
    rows = pd.DataFrame({"x": [1.0, 2.0, 8.0], "w": [1.0, 2.0, 4.0], "y": list("aab"), "note": "n"})
    frame = dd.from_pandas(rows.set_index(pd.Index([0.5, 7.5, 9.5])), npartitions=1)
    model = stream_nb.dask.train(frame, label="y", weight="w", **reading)
    assert model.class_counts == {"a": 3, "b": 4}
    rows.to_csv(tmp_path / "more.csv", index=False)
    more = nb.train(tmp_path / "more.csv", nb.from_bytes(model.to_bytes()), label="y")
    assert more.class_counts == {"a": 6, "b": 8}
    assert "w" not in more.families


def test_scoring_keeps_the_frame_and_adds_the_models_answers(frame, table):
    model = one_stream(table)
    lazy = stream_nb.dask.predict(frame.assign(seen=np.datetime64("2024-03-01")), model)
    scored = lazy.compute()
    assert list(scored.index) == list(range(len(table)))
    assert scored.dtypes.to_dict() == lazy.dtypes.to_dict()
    features = scored[["width", "depth", "colour", "wet"]]
    assert list(scored["prediction"]) == list(model.predict_many(features))
    expected = model.predict_proba_many(features)
    for label in model.classes:
        np.testing.assert_allclose(scored[f"probability_{label}"], expected[label], atol=1e-12)
    with pytest.raises(ValueError, match="already has a column 'prediction'"):
        stream_nb.dask.predict(lazy, model)
    with pytest.raises(ValueError, match="learned nothing"):
        stream_nb.dask.predict(frame, nb.NaiveBayes())


def test_a_worker_killed_midway_loses_and_repeats_nothing(
    client, shards, table, tmp_path, monkeypatch
):
    learn_piece = job.learn_piece

    def dying(piece, **arguments):
        """The first worker to reach its third piece dies, with two results in its memory."""
        result = learn_piece(piece, **arguments)
        time.sleep(0.05)
        with open(tmp_path / f"{os.getpid()}.pieces", "a") as marks:
            marks.write(".")
            third = marks.tell() == 3
        if third:
            try:
                (tmp_path / "killed").touch(exist_ok=False)
            except FileExistsError:
                return result
            os.kill(os.getpid(), signal.SIGKILL)
        return result

    monkeypatch.setattr(job, "learn_piece", dying)
    model = nb.train(shards, label="label", engine="dask")
    assert (tmp_path / "killed").exists()
    assert sum(marks.stat().st_size for marks in tmp_path.glob("*.pieces")) > len(model.lineage)
    assert_same_answers(model, one_stream(table), table)


@pytest.mark.parametrize("function", public_names(stream_nb.dask))
def test_the_docstrings_example_runs(function, client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_example(function)


def test_times_are_read_where_arrow_cannot_hold_the_frame(client):
    times = pd.to_datetime(["2024-03-01", "2024-03-02"])
    frame = dd.from_pandas(pd.DataFrame({0: [1.0, 2.0], "t": times, "y": ["a", "b"]}), 2)
    model = stream_nb.dask.train(frame, nb.NaiveBayes(half_life="1d"), label="y", time="t")
    assert model.class_counts == pytest.approx({"a": 0.5, "b": 1})
    with pytest.raises(nb.RecordError, match="half_life='7d'"):
        stream_nb.dask.train(frame, nb.NaiveBayes(half_life=7), label="y", time="t")
