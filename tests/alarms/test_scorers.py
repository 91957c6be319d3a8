import logging
import os
import re

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import stream_nb as nb
from stream_nb.metrics import Decision
from stream_nb.serve.answering import AnsweringService
from stream_nb.sources import ReadOptions
from tests.alarms.events import FAULTS, active, broken, events
from tests.serve.support import client_of, learning


@pytest.fixture(scope="module", params=[nb.NaiveBayes, nb.AdaptiveBayes])
def model(request):
    model, table = request.param(), events(5000)
    model.learn_many(table.drop_columns(["y", "visit"]), table["y"])
    return model


def alarms_of(caplog, *arguments):
    with caplog.at_level(logging.WARNING):
        nb.predict(*arguments)
    return [line for line in caplog.messages if re.search("alarm( ended)?: (?!.*prediction)", line)]


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize(("count", "out"), [(600, "out.jsonl"), (3000, "out.parquet")])
def test_predict_compares_a_file_with_what_the_model_learned(
    tmp_path, caplog, model, fault, count, out
):
    pq.write_table(broken(events(count, 1), fault), tmp_path / "in.parquet")
    (alarm,) = alarms_of(caplog, tmp_path / "in.parquet", model, tmp_path / out)
    assert repr(FAULTS[fault][0]) in alarm and "the model learned" in alarm


def test_predict_is_silent_on_records_like_the_models(caplog, model):
    assert alarms_of(caplog, events(8000, 1).to_pylist(), model, os.devnull) == []


def test_a_constant_is_no_change_for_the_rounding_of_its_mean(caplog):
    records, model = [{"rate": 0.1 * 7}] * 1100, nb.NaiveBayes()
    for n, x in enumerate(records):
        model.learn_one(x, n % 7 % 3)
    assert alarms_of(caplog, records, model, os.devnull) == []


def test_a_column_that_moves_in_long_runs_raises_one_alarm_which_ends(tmp_path, caplog):
    table = events(40_000)
    table = table.append_column("day", pa.array([f"d{n}" for n in np.arange(40_000) // 2000 % 7]))
    pq.write_table(table, tmp_path / "in.parquet")
    model = nb.run(tmp_path / "in.parquet", label="y", ignore=["visit"]).model
    alarms = alarms_of(caplog, tmp_path / "in.parquet", model, os.devnull)
    assert [line.partition(":")[0] for line in alarms] == ["alarm", "alarm ended"]


def send(client, route, table):
    bodies = [{"label": x.pop("y"), "features": x} for x in table.to_pylist()]
    bodies = bodies if route == "/learn" else [{"features": each["features"]} for each in bodies]
    client.post(route, json=bodies).raise_for_status()
    return active(client.get("/summary").json()["alarms"])


def test_a_replica_raises_an_alarm_each_time_that_a_field_breaks(tmp_path, model):
    model.save(tmp_path / "model.arrow")
    with client_of(
        AnsweringService(tmp_path / "model.arrow", ReadOptions(), Decision(), False)
    ) as client:
        for turn in range(2):
            assert send(client, "/predict", broken(events(1000, turn), "zeroed")) == ["age"]
            assert 'stream_nb_alarm{feature="age",kind="feature"} 1' in client.get("/metrics").text
            assert send(client, "/predict", events(3000, turn)) == []
            assert 'stream_nb_alarm{feature="age",kind="feature"} 0' in client.get("/metrics").text


def test_a_replica_follows_a_smaller_model_that_has_forgotten_a_value(tmp_path, model):
    model.save(tmp_path / "model.arrow")
    service = AnsweringService(tmp_path / "model.arrow", ReadOptions(), Decision(), False)
    with client_of(service) as client:
        send(client, "/predict", broken(events(1000), "zeroed"))
        assert send(client, "/predict", events(3000, 1)) == []
        assert '"town2"' in client.get("/status").text
        smaller, table = nb.NaiveBayes(), events(2000).drop_columns("visit")
        smaller.learn_many(table.drop_columns("y"), table["y"])
        smaller.edit(drop_values={"town": ["town2"]}).save(tmp_path / "model.arrow")
        service._reload()
        assert '"town2"' not in client.get("/status").text
        assert "age" in send(client, "/predict", broken(events(1000, 2), "zeroed"))
        assert 'stream_nb_alarm{feature="age",kind="feature"} 1' in client.get("/metrics").text


def test_a_server_shows_a_category_only_on_the_page_which_needs_the_token(tmp_path):
    with client_of(learning(tmp_path)) as client:
        assert send(client, "/learn", events(4000)) == []
        assert send(client, "/learn", broken(events(1000, 1), "constant")) == ["town"]
        assert all("town0" not in client.get(path).text for path in ("/summary", "/metrics"))
        pictures = client.get("/status").json()["distributions"]
    assert (pictures[0]["feature"], pictures[0]["bins"][0]) == ("town", "town0")
    assert pictures[0]["recent"][0] == 1 and pictures[0]["usual"][0] == pytest.approx(0.3, abs=0.05)
    assert len(pictures) == 6
    for picture in pictures:
        assert sum(picture["usual"]) == pytest.approx(1) == sum(picture["recent"])
        assert len(picture["bins"]) <= 12
