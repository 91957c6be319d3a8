import json
import threading

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner

import stream_nb as nb
from stream_nb.cli import main
from stream_nb.streams import job
from tests.profiles.test_profiles import MINUTE, calls, shops

EVENTS = list(shops(1200))
DELAYS = np.random.default_rng(1).integers(0, 40, len(EVENTS)).tolist()
HISTORY = [
    x | {"y": y, "t": t, "known": t + delay * MINUTE}
    for (x, y, t), delay in zip(EVENTS, DELAYS, strict=True)
]
OPTIONS = {"label": "y", "time": "t", "label_time": "known", "profiles": True}


def as_it_came(**options):
    stream, answers = nb.Stream(profiles=True, **options), []
    for t, is_label, number, x, y in calls(EVENTS, lambda number, y: DELAYS[number]):
        if is_label:
            stream.label(number, y, t)
        else:
            answers.append(stream.predict(x, number, t))
    return stream, [pytest.approx(answer, abs=1e-6) for answer in answers]


def written(path):
    return [json.loads(line)["probabilities"] for line in path.read_text().splitlines()]


def saved(path, records=HISTORY):
    if path.suffix == ".parquet":
        pq.write_table(pa.Table.from_pylist(records), path)
    else:
        path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


@pytest.mark.parametrize("kind", ["list", "iterator", "a.parquet", "a.jsonl"])
@pytest.mark.parametrize("step", [64, 1 << 15])
def test_history_replays_as_it_came(tmp_path, monkeypatch, kind, step):
    monkeypatch.setattr(job, "STEP_ROWS", step)
    source = saved(tmp_path / kind) if "." in kind else HISTORY if kind == "list" else iter(HISTORY)
    summary = nb.run(source, out=tmp_path / "out.jsonl", **OPTIONS)
    stream, answers = as_it_came()
    assert written(tmp_path / "out.jsonl") == answers
    assert (summary.learned, summary.waiting, summary.orphans) == (len(EVENTS), 0, 0)
    assert summary.log_loss == pytest.approx(stream.summary().log_loss)
    assert set(summary.model.families) == {"shop", "size"}


def test_a_stopped_replay_goes_on_and_then_goes_live(tmp_path, monkeypatch):
    class Soon(threading.Event):
        looks = 0

        def is_set(self):
            self.looks += 1
            return self.looks > 12

    monkeypatch.setattr(job, "STEP_ROWS", 64)
    source, options = saved(tmp_path / "a.parquet"), OPTIONS | {"state": tmp_path / "state"}
    assert nb.run(source, out=tmp_path / "out.jsonl", stop=Soon(), **options).waiting > 0
    assert nb.run(source, out=tmp_path / "out.jsonl", **options).learned == len(EVENTS)
    assert written(tmp_path / "out.jsonl") == as_it_came()[1]

    x, _, t = EVENTS[-1]
    live = saved(tmp_path / "live.jsonl", [x | {"t": t + 3600, "id": "a"}])
    flags = ["--label", "y", "--time", "t", "--id", "id", "--new-source", "--out", "-"]
    result = CliRunner().invoke(main, ["run", str(live), "--state", options["state"], *flags])
    expected = as_it_came()[0].predict(x, "a", t + 3600)
    assert json.loads(result.stdout)["probabilities"] == pytest.approx(expected, abs=1e-6)


def test_a_label_with_no_time_is_a_bad_record(tmp_path):
    records = [r | {"known": None} if n == 5 else r for n, r in enumerate(HISTORY[:50])]
    with pytest.raises(nb.SourceError, match=r"line 6: the label 'c\d' has no time"):
        nb.run(saved(tmp_path / "a.jsonl", records), **OPTIONS)
    records[7] = records[7] | {"size": "wide"}
    source = saved(tmp_path / "a.jsonl", records)
    summary = nb.run(source, rejects=tmp_path / "bad.jsonl", **OPTIONS)
    assert (summary.learned, summary.rejected, summary.orphans) == (48, 2, 0)


def test_history_with_only_its_reports_is_labelled_by_silence():
    reports = [r | {"y": None, "known": None} if r["y"] == "c0" else r for r in HISTORY]
    summary = nb.run(reports, silence_means="c0", max_age="1h", **OPTIONS)
    of_age = [y for _, y, _ in EVENTS[: summary.learned]]
    assert len(of_age) > 1100
    assert summary.model.class_counts == {y: of_age.count(y) for y in ("c0", "c1")}


@pytest.mark.parametrize("options", [{"time": None, "profiles": None}, {"id": "shop"}])
def test_it_needs_times_and_no_ids(options):
    with pytest.raises(ValueError, match="`label_time` needs `time`, and no `id`"):
        nb.run(HISTORY, **OPTIONS | options)


@pytest.mark.parametrize("name", ["a.parquet", "a.jsonl"])
def test_the_label_of_an_event_of_no_weight_is_no_orphan(tmp_path, name):
    records = [record | {"w": number % 3} for number, record in enumerate(HISTORY[:90])]
    summary = nb.run(saved(tmp_path / name, records), weight="w", **OPTIONS)
    assert (summary.learned, summary.orphans) == (60, 0)
    assert sum(summary.model.class_counts.values()) == 90


def test_dicts_keep_their_weights():
    records = [record | {"w": 3} for record in HISTORY[:50]]
    assert sum(nb.run(records, weight="w", **OPTIONS).model.class_counts.values()) == 150
