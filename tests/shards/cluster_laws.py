"""What Dask and Spark frames must both do. A subclass supplies the fixture `cluster`.

It has `spread(table)`, which makes a frame, `collect(frame)`, which gives its rows as dicts in
the order of the column `n`, and the module's `train` and `predict`.
"""

import json
from functools import partial

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import stream_nb as nb
from stream_nb.shards import cache
from tests.support.entry_points import LEARNERS, SCORERS, check_one_reading

MESSY = [
    {
        "Mass": -999.0 if n % 5 == 0 else 10.0 * (n % 3) + n % 4,
        "user": {"country": ["fr", "de", None][n % 3], "plan": {"paid": n % 4 == 0}},
        "tags": [["Gold Member"], ["gold", "member"], []][n % 2 + (n % 7 == 0)],
        "store": 10 + n % 3 + n % 2,
        "Sepal.Length": n % 3 + n % 5 / 2,
        "label": "abc"[(n + n // 37) % 3],
        "n": n,
    }
    for n in range(60)
]
READING = {"missing": ["-999"], "text": ["tags"], "string": ["store"], "ignore": ["n"]}


def probabilities(rows, model):
    return [{label: row[f"probability_{label}"] for label in model.classes} for row in rows]


def check_one_reading_on(learn, score, examples):
    """Each example goes into the cluster by any entry point, and another comes out by any."""
    entry_points = LEARNERS | {"cluster": learn}, SCORERS | {"cluster": score}

    @settings(max_examples=examples)
    @given(st.data(), st.sampled_from([*LEARNERS]), st.sampled_from([*SCORERS]))
    def law(data, learner, scorer):
        check_one_reading(data.draw, learner, "cluster", *entry_points)
        check_one_reading(data.draw, "cluster", scorer, *entry_points)

    law()


class ClusterLaws:
    @pytest.mark.filterwarnings("ignore::RuntimeWarning")
    def test_a_frame_agrees_with_any_other_entry_point(self, cluster):
        def learn(model, records, folder):
            return cluster.train(cluster.spread(records.table()), model, **records.options())

        def score(model, records, folder):
            table = records.arrow().append_column("n", [range(len(records.labels))])
            scored = cluster.predict(cluster.spread(table), model)
            return probabilities(cluster.collect(scored), model)

        check_one_reading_on(learn, score, settings().max_examples // 8)

    def test_a_messy_record_means_the_same_in_a_file_and_in_a_frame(self, cluster, tmp_path):
        path, out = tmp_path / "messy.jsonl", tmp_path / "out.jsonl"
        path.write_text("".join(json.dumps(record) + "\n" for record in MESSY))
        table = pa.Table.from_pylist(MESSY)
        from_file = nb.train(path, label="label", **READING)
        nb.predict(path, from_file, out)
        expected = [json.loads(line)["probabilities"] for line in out.read_text().splitlines()]
        assert len({round(answer["a"], 6) for answer in expected}) > 20

        from_frame = cluster.train(cluster.spread(table), label="label", **READING)
        shouted = cluster.spread(table.rename_columns({"Mass": "MASS", "user": "User"}))
        for model in from_file, from_frame:
            answers = probabilities(cluster.collect(cluster.predict(shouted, model)), model)
            assert answers == [pytest.approx(answer, abs=1e-9) for answer in expected]

        both = cluster.train(shouted, from_file, label="label")
        twice = nb.train(path, from_file, label="label", allow_duplicates=True)
        assert both.families == twice.families
        for name in twice.families:
            assert both.table(name) == [pytest.approx(row) for row in twice.table(name)]

    def test_names_and_labels_may_have_dots_and_answers_follow_a_decision(self, cluster):
        sizes = [0.0, 1.0, 2.0, 3.0, 2.5, 3.5, 4.5, 5.5]
        table = pa.table({"Sepal.Length": sizes, "y": [0.0] * 4 + [1.0] * 4, "n": range(8)})
        model = cluster.train(cluster.spread(table.drop_columns("n")), label="y")
        chances = [model.predict_proba_one({"Sepal.Length": size})[1.0] for size in sizes]
        frame = cluster.spread(table.rename_columns({"Sepal.Length": "sepal.length"}))

        rows = cluster.collect(cluster.predict(frame, model, positive=1.0, threshold=0.1))
        assert [row["probability_1.0"] for row in rows] == pytest.approx(chances)
        assert [row["prediction"] for row in rows] == [float(p >= 0.1) for p in chances]
        rows = cluster.collect(cluster.predict(frame, model, min_probability=0.8, top=1))
        expected = [None if 0.2 < p < 0.8 else float(p > 0.5) for p in chances]
        assert [row["prediction"] for row in rows] == expected
        assert set(expected) == {None, 0.0, 1.0}
        assert [row["probability_1.0"] is None for row in rows] == [p < 0.5 for p in chances]

    def test_labels_and_weights_keep_their_meaning(self, cluster):
        columns = {"x": [1.0, 2.0, 8.0, 9.0], "w": [1, 2, 3, 4], "y": [b"a", b"a", b"b", b"b"]}
        model = cluster.train(cluster.spread(pa.table(columns)), label="y", weight="w")
        assert (model.class_counts, list(model.families)) == ({b"a": 3, b"b": 7}, ["x"])

    def test_a_frame_with_none_of_the_features_is_refused_at_once(self, cluster, model):
        with pytest.raises(ValueError, match="none of the model's features"):
            cluster.predict(cluster.spread(pa.table({"n": [1, 2]})), model)

    def test_an_adaptive_model_answers_as_one_that_has_stopped_learning(self, cluster, table):
        model, rows = nb.AdaptiveBayes(), table[:600].sort_by("label")
        model.learn_many(rows.drop_columns("label"), rows["label"])
        asked = table[600:620].drop_columns("label")
        scored = cluster.predict(cluster.spread(asked.append_column("n", [range(20)])), model)
        expected = model.predict_proba_many(asked).to_pylist()
        assert probabilities(cluster.collect(scored), model) == list(map(pytest.approx, expected))

    def test_rejects_and_wild_times_come_back_from_the_workers(self, cluster, tmp_path, caplog):
        for day in "12":
            lines = [f"{1.7e9 + i},{i % 3},a" for i in range(20)]
            text = "\n".join(["t,x,y", *lines, f"3.4e9,{day},a", "1,2,3,4"])
            (tmp_path / f"{day}.csv").write_text(text)
        arguments = {"label": "y", "time": "t", "engine": cluster.name, "rejects": tmp_path / "bad"}
        model = nb.train(tmp_path / "*.csv", nb.NaiveBayes(half_life="1d"), **arguments)
        assert model.class_counts == {"a": pytest.approx(42, abs=0.1)}
        assert "2.csv, line 22: the time" in caplog.text
        written = map(json.loads, (tmp_path / "bad").read_text().splitlines())
        assert [(r["file"][-5:], r["line"]) for r in written] == [("1.csv", 23), ("2.csv", 23)]

    def test_the_workers_keep_a_cache(self, cluster, tmp_path, caplog):
        caplog.set_level("INFO", "stream_nb")
        for day in range(cache.MOST_UNGROUPED + 2):
            (tmp_path / f"{day}.csv").write_text(f"x,y\n{day},a\n{day / 3},b\n")
        job = partial(nb.train, tmp_path / "*.csv", label="y")
        job(engine=cluster.name, cache=tmp_path / "cache")
        (tmp_path / "1.csv").write_text("x,y\n5,c\n")
        (tmp_path / "2.csv").unlink()
        model = job(engine=cluster.name, cache=tmp_path / "cache")
        assert "1 file read, 32 reused and 1 dropped" in caplog.text
        assert model.table("x") == list(map(pytest.approx, job().table("x")))
        job(cache=tmp_path / "cache")
        assert "0 files read, 33 reused and 0 dropped" in caplog.text

    def test_a_frames_times_are_judged_across_its_partitions(self, cluster):
        times = 1.7e9 + 60.0 * np.arange(300) + 30_000 * (np.arange(300) >= 145)
        given = times.copy()
        given[[0, 170]] *= 1000
        given[40] += 1e8
        times[40] = times[-1]
        frame = cluster.spread(pa.table({"t": given, "x": times % 7, "y": np.arange(300) % 3}))
        model = cluster.train(frame, nb.NaiveBayes(half_life=3600), label="y", time="t")
        weights = np.bincount(np.arange(300) % 3, 0.5 ** ((times[-1] - times) / 3600))
        assert model.class_counts == pytest.approx(dict(enumerate(weights)))

    def test_a_bare_half_life_of_days_is_refused_on_dates(self, cluster):
        dates = pa.array([1_700_000_000] * 9, pa.timestamp("s", "UTC"))
        frame = cluster.spread(pa.table({"t": dates, "x": [1.0] * 9, "y": ["a"] * 9}))
        with pytest.raises(nb.RecordError, match="half_life='7d'"):
            cluster.train(frame, nb.NaiveBayes(half_life=7), label="y", time="t")

    def test_workers_on_another_release_are_refused(self, cluster, shards, monkeypatch):
        frame = cluster.spread(pa.table({"x": [1.0], "y": ["a"]}))
        message = rf"a worker has stream_nb {nb.__version__}, but this program has stream_nb 99"
        monkeypatch.setattr(nb, "__version__", "99")
        with pytest.raises(ValueError, match=message):
            nb.train(shards, label="label", engine=cluster.name)
        with pytest.raises(ValueError, match=message):
            cluster.train(frame, label="y")
