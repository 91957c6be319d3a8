"""A state folder keeps earlier versions of its model, and a rollback restores one."""

import bisect
import itertools
import json
import math
import os
import shutil
import stat
import threading

import pyarrow as pa
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

import stream_nb as nb
from stream_nb.cli import main
from stream_nb.scorer import ScorerFile
from stream_nb.streams import edit_state, rollback_state, saved_summary, versions
from stream_nb.streams.folder import StateFolder, Version
from tests.streams.running import events, learned_by, write

RECORDS = events(600)


def teach(stream, records, start=0):
    for t, record in enumerate(records, start):
        stream.learn({"x": record["x"], "c": record["c"]}, record["y"], t)


def taught(records, model=None):
    stream = nb.Stream(model)
    teach(stream, records)
    return learned_by(stream.model)


def counts(summary):
    return [version["learned"] for version in summary.versions]


def command(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def opened(path, model=None, **options):
    return nb.Stream(model, state=path, checkpoint_every=math.inf, **options)


def assert_near_enough(kept, now, points):
    for point in points:
        assert now - kept[bisect.bisect(kept, point) - 1] <= 2 * (now - point), point


@given(st.lists(st.integers(1, 10) | st.integers(1, 10**6), max_size=120), st.data())
def test_thinning_leaves_a_version_at_most_twice_as_far_back_as_any_that_there_was(steps, data):
    taken, kept = [0, *itertools.accumulate(steps)], []
    pinned = data.draw(st.sets(st.sampled_from(taken), max_size=3))
    for now in taken:
        kept = versions.thinned([*kept, Version(now, 0, 1)], now, pinned, math.inf)
    names = [version.learned for version in kept]
    assert_near_enough(names, now + data.draw(st.integers(0, 10**6)), taken)
    assert pinned <= set(names) and len(names) <= 2 * math.log2(now + 1) + 2 + 2 * len(pinned)


@given(st.sets(st.integers(1, 10**6), max_size=30), st.integers(0, 30), st.data())
def test_thinning_keeps_to_its_bytes_but_for_the_first_and_the_pinned(later, most, data):
    taken = [0, *sorted(later)]
    pinned = data.draw(st.sets(st.sampled_from(taken), max_size=3))
    kept = versions.thinned([Version(n, 0, 1) for n in taken], taken[-1], pinned, most)
    assert {0, *pinned} <= {version.learned for version in kept}
    assert len(kept) <= max(most, len({0, *pinned}))


@pytest.mark.slow
@pytest.mark.parametrize("how", ["loop", "batch", "file"])
def test_versions_need_no_checkpoint_between_them(tmp_path, how):
    records, state = events(5000 if how == "loop" else 100_000), tmp_path / "state"
    table = pa.Table.from_pylist(records)
    if how == "file":
        nb.run(write(tmp_path / "a.jsonl", records), "y", state=state, checkpoint_every=math.inf)
    else:
        with opened(state) as stream:
            if how == "loop":
                teach(stream, records)
            else:
                stream.learn_many(table.drop(["y"]), table["y"])
    kept, gap = counts(saved_summary(state)), 200 if how == "loop" else 1000
    assert_near_enough(kept, len(records), range(0, len(records) - gap, 7))
    assert len(kept) == len(list(state.glob("version-*"))) < 25
    assert {stat.S_IMODE(path.stat().st_mode) for path in state.glob("version-*")} == {0o600}
    assert rollback_state(state, kept[3] + 1) == (kept[3], len(records))
    assert sum(nb.load(state).class_counts.values()) == kept[3]


def test_labels_that_trickle_in_have_versions(tmp_path, monkeypatch):
    monkeypatch.setattr(versions.time, "time", itertools.count(10**9, 60).__next__)
    with opened(tmp_path) as stream:
        for record in RECORDS[:3]:
            teach(stream, [record])
            stream.checkpoint()
        assert counts(stream.summary()) == [0, 1, 2, 3]


def test_memory_is_got_ready_on_another_thread_and_the_versions_are_the_same(tmp_path, monkeypatch):
    threads, prepare = [], versions.ModelPart.prepare
    monkeypatch.setattr(versions, "PREPARED_BYTES", -1)
    with opened(tmp_path) as stream:
        monkeypatch.setattr(
            versions.ModelPart,
            "prepare",
            lambda part: threads.append(threading.current_thread()) or prepare(part),
        )
        teach(stream, RECORDS[:380])
        stream.checkpoint()  # It prepares a copy of its own, while one is ready for a version.
        teach(stream, RECORDS[380:], 380)
        assert stream.rollback(450) == 400
        assert learned_by(stream.model) == taught(RECORDS[:400])
    assert len(threads) >= 5 and threading.current_thread() not in threads


@pytest.mark.parametrize("make", [nb.NaiveBayes, lambda: nb.NaiveBayes(half_life=50)])
def test_a_rollback_changes_only_the_model_and_can_be_undone(tmp_path, make):
    with opened(tmp_path, make()) as stream:
        model = stream.model
        teach(stream, RECORDS)
        stream.predict({"c": "p"}, id="late", t=600)
        before = stream.summary()
        assert stream.rollback(450) == 400
        assert stream.model is model and learned_by(model) == taught(RECORDS[:400], make())
        assert stream.summary() == before
        assert learned_by(nb.load(tmp_path)) == learned_by(model)
        assert stream.rollback(0) == 0 and stream.predict({"c": "p"}, t=600) == {}
        assert stream.rollback(600) == 600
        assert learned_by(model) == taught(RECORDS, make())
        assert stream.label("late", "new") == "learned" and "new" in model.classes


def test_what_was_undone_stays_undone(tmp_path):
    with opened(tmp_path) as stream:
        teach(stream, RECORDS[:200])
        teach(stream, [record | {"y": "wrong"} for record in RECORDS[:100]])
        assert stream.rollback(200) == 200
        teach(stream, RECORDS[:10])
        assert stream.rollback(305) == 200
        stream.learn_many([["p"]] * 20_000, ["a"] * 20_000)
        assert stream.rollback(310) == 310 and "wrong" not in stream.model.classes
        assert stream.rollback(10**9) == 310


@pytest.mark.slow
def test_an_alarm_keeps_the_last_version_from_before_it(tmp_path):
    records = events(12_000)
    with opened(tmp_path) as stream:
        teach(stream, [*records[:10_000], *(record | {"x": 0} for record in records[10_000:])])
        since = stream.summary().alarms[0]["since"]
        version = max(count for count in counts(stream.summary()) if count <= since)
    with opened(tmp_path) as stream:
        table = pa.Table.from_pylist(records * 20)
        stream.learn_many(table.drop(["y"]), table["y"])
        assert 8000 <= stream.rollback(since) == version <= 10_000


def test_a_label_from_before_a_rollback_is_not_taken_back_from_the_restored_model(tmp_path):
    with opened(tmp_path) as stream:
        teach(stream, RECORDS[:100])
        stream.predict({"c": "p"}, id=1, t=100)
        stream.label(1, "a")
        stream.rollback(100)
        assert stream.label(1, "b") != "corrected"
        assert learned_by(stream.model) == taught(RECORDS[:100])


@pytest.mark.slow
def test_the_profiles_go_back_with_an_adaptive_model(tmp_path):
    with opened(tmp_path, nb.AdaptiveBayes()) as stream:
        teach(stream, RECORDS[:300])
    with opened(tmp_path) as stream:
        model, profiles = learned_by(stream.model), stream.summary().profiles
        stream.predict({"c": "z"}, id=1, t=300)
        teach(stream, [record | {"c": "z"} for record in RECORDS], 300)
        assert stream.summary().profiles != profiles
        assert stream.rollback(300) == 300
        assert (learned_by(stream.model), stream.summary().profiles) == (model, profiles)
        assert stream.label(1, "a") == "learned"


def test_a_kill_at_any_step_of_a_rollback_leaves_the_one_state_or_the_other(tmp_path, monkeypatch):
    copies = []

    def after_a_kill(step):
        def do(*arguments, **keywords):
            copies.append(shutil.copytree(tmp_path / "live", tmp_path / str(len(copies))))
            return step(*arguments, **keywords)

        return do

    with opened(tmp_path / "live") as stream:
        teach(stream, RECORDS[:150])
        with monkeypatch.context() as patch:
            for name in "replace", "unlink":
                patch.setattr(os, name, after_a_kill(getattr(os, name)))
            stream.rollback(100)
        teach(stream, RECORDS[100:120])
        last = shutil.copytree(tmp_path / "live", tmp_path / "last")
    sizes = [sum(nb.load(copy).class_counts.values()) for copy in copies]
    assert set(sizes) == {150, 100} and sizes == sorted(sizes, reverse=True)
    assert learned_by(nb.load(last)) == taught(RECORDS[:120])
    assert rollback_state(last, 150) == (150, 170)
    assert learned_by(nb.load(last)) == taught(RECORDS[:150])


def test_a_rollback_that_cannot_be_saved_changes_nothing(tmp_path, monkeypatch):
    def full_disk(folder, checkpoint, save=StateFolder.save):
        if checkpoint.parts["versions"]["rollbacks"]:
            raise OSError("the disk is full")
        save(folder, checkpoint)

    with opened(tmp_path) as stream:
        teach(stream, RECORDS[:150])
        monkeypatch.setattr(StateFolder, "save", full_disk)
        with pytest.raises(OSError, match="full"):
            stream.rollback(100)
        teach(stream, RECORDS[150:160])
    assert learned_by(nb.load(tmp_path)) == taught(RECORDS[:160])


def test_other_threads_go_on_through_rollbacks(tmp_path):
    with opened(tmp_path) as stream:
        teach(stream, RECORDS[:150])
        done, answers = threading.Event(), set()

        def ask():
            while not done.is_set():
                answers.add(tuple(stream.model.predict_proba_one({"c": "p"})))

        (thread := threading.Thread(target=ask)).start()
        for to in 0, 150:
            stream.rollback(to)
        done.set()
        thread.join()
    assert answers and answers <= {(), ("a", "b", "c")}


def test_the_command_keeps_the_position_and_frees_the_file_that_it_undoes(tmp_path):
    good, bad = (write(tmp_path / f"{n}.jsonl", events(300, n)) for n in range(2))
    state = tmp_path / "state"
    first = nb.run(good, "y", state=state).model
    nb.run(bad, "y", state=state, new_source=True)
    replica = ScorerFile(state)
    assert "--to 600 undoes" in command("rollback", state, "--to", 300).output
    assert replica.reload() and learned_by(replica.scorer.model) == learned_by(first)
    assert nb.load(state).lineage == first.lineage
    assert learned_by(nb.run(bad, "y", state=state).model) == learned_by(first)
    listed = json.loads(command("inspect", state, "--json").output)["run"]["versions"]
    assert {0, 300, 600} <= {version["learned"] for version in listed}
    assert "Versions" in command("inspect", state).output
    mended = write(tmp_path / "mended.jsonl", events(310, 1))
    assert nb.run(mended, "y", state=state, new_source=True).learned == 910


def test_refusals(tmp_path):
    with pytest.raises(nb.StateError, match="keeps versions"):
        nb.Stream().rollback(0)
    with opened(tmp_path) as stream:
        teach(stream, RECORDS[:150])
        with pytest.raises(ValueError, match="to must be"):
            stream.rollback(-1)
        refused = command("rollback", tmp_path, "--to", 0)
        assert refused.exit_code and "in use" in refused.output
    with pytest.raises(ValueError, match="closed"):
        stream.rollback(0)
    next(tmp_path.glob("version-100-*")).write_bytes(b"ARROW1")
    with pytest.raises(nb.StateError, match=r"version of 100 labels .* damaged"):
        rollback_state(tmp_path, 100)
    assert rollback_state(tmp_path, 99) == (0, 150)


def test_versions_follow_an_edit_and_a_damaged_one_is_deleted(tmp_path, caplog):
    with opened(tmp_path) as stream:
        teach(stream, [*RECORDS[:250], RECORDS[0] | {"y": "test"}])
    next(tmp_path.glob("version-100-*")).unlink()
    edit = {"drop_features": ["x"], "rename_classes": {"a": "A"}, "priors": "uniform"}
    edit_state(tmp_path, drop_classes=["test"], **edit)
    assert "100 labels cannot be edited" in caplog.text
    assert counts(saved_summary(tmp_path)) == [0, 200]
    with opened(tmp_path) as stream:
        stream.rollback(200)
        teach(expected := nb.Stream(), RECORDS[:200])
        assert learned_by(stream.model) == learned_by(expected.model.edit(**edit))


def test_the_labels_of_a_dropped_class_still_count_in_the_names(tmp_path):
    with opened(tmp_path) as stream:
        teach(stream, RECORDS[:250])
    edit_state(tmp_path, drop_classes=["a"])
    with opened(tmp_path) as stream:
        teach(stream, RECORDS[:110])
        assert counts(stream.summary())[-2:] == [250, 350]
        assert (stream.rollback(200), stream.rollback(360)) == (200, 360)


def test_versions_follow_the_options_of_a_resumed_run(tmp_path):
    source, state = write(tmp_path / "a.jsonl", RECORDS), tmp_path / "state"
    nb.run(source, "y", state=state)
    nb.run(source, "y", state=state, ignore=["x"])
    rollback_state(state, 599)
    assert list(nb.load(state).families) == ["c"]
