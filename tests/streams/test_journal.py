"""What has returned, or was answered, outlasts its process. A copy of a live folder is a kill."""

import datetime
import decimal
import errno
import os
import shutil
import signal
import subprocess
import sys
import threading
import uuid

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.sparse
from click.testing import CliRunner

import stream_nb as nb
from stream_nb.cli import main
from stream_nb.scorer import ScorerFile
from stream_nb.streams import folder as folder_module
from stream_nb.streams import journal, saved_summary
from stream_nb.streams.entries import Action, EntryWriter, read_entries
from tests.released.cases import FILES
from tests.streams.running import (
    as_lines,
    events,
    invoke,
    learned_by,
    read,
    wait_for,
    with_late_labels,
    write,
)
from tests.streams.test_stream import push

NEVER = {"checkpoint_every": 1e6}
NOON = datetime.datetime(2024, 3, 1, 12, 0, 0, 123456)


def killed(tmp_path, name="killed"):
    return shutil.copytree(tmp_path / "live", tmp_path / name)


def assert_survives(stream, tmp_path, **options):
    """Every door finds the live stream's own model and summary, and a restart does too."""
    copy, expected = killed(tmp_path), stream.summary()
    assert expected.records and list(copy.glob("journal-*"))
    for folder in tmp_path / "live", copy:
        assert nb.load(folder).to_bytes() == stream.model.to_bytes()
        assert saved_summary(folder).metrics == expected.metrics
    with nb.Stream(state=copy, **options) as resumed:
        assert resumed.summary() == expected
    assert not list(copy.glob("journal-*"))
    return copy


@pytest.mark.filterwarnings("ignore:.*holds timestamps")
@pytest.mark.parametrize("kind", [nb.NaiveBayes, nb.AdaptiveBayes])
@pytest.mark.parametrize("options", [{}, {"max_age": 30, "silence_means": "a"}])
def test_every_call_is_kept(tmp_path, kind, options):
    records = with_late_labels(events(400), 10)
    with nb.Stream(kind(), state=tmp_path / "live", **NEVER, **options) as stream:
        push(stream, records[:100])
        stream.checkpoint()
        push(stream, records[100:])
        stream.predict({"x": 1.0})
        stream.learn({"x": 2.0, "seen": "2024-03-01T12:00:00"}, "d")
        with pytest.raises(nb.RecordError):
            stream.learn({"x": "a word"}, "refused")
        stream.label_many([398, 399, 1000], ["a", "b", "c"])
        assert_survives(stream, tmp_path, **options)


def test_the_profiles_are_kept(tmp_path):
    with nb.Stream(state=tmp_path / "live", profiles=True, **NEVER) as stream:
        for key, x in enumerate(events(600)):
            stream.predict({"x": x["x"], "c": x["c"]}, id=key, t=60 * key)
            stream.label(key - 3, x["y"], t=60 * key)
        with nb.Stream(state=assert_survives(stream, tmp_path)) as resumed:
            assert resumed.summary().profiles
            assert resumed.predict({"c": "q"}, t=36_000) == stream.predict({"c": "q"}, t=36_000)


def test_odd_ids_times_and_values_are_kept(tmp_path):
    x = {0: np.float32(0.5), ("a", 1): b"7", "big": 2**70, "price": decimal.Decimal("1.25")}
    x |= {"user": {"country": "fr"}, "tags": np.array(["a", "b"]), "odd": "\ud800", "na": pd.NA}
    ids = [uuid.UUID(int=7), np.int64(3), 2**80, b"7", ("a", 7)]
    model = nb.NaiveBayes({"tags": nb.Text(), "odd": nb.Text()}, half_life="1h")
    with nb.Stream(model, state=tmp_path / "live", max_age="2h", **NEVER) as stream:
        for minutes, key in enumerate(ids):
            stream.predict(x, id=key, t=NOON + datetime.timedelta(minutes=minutes))
        assert stream.label(ids[0], ("label", 1), t=np.datetime64(NOON)) == "learned"
        copy = assert_survives(stream, tmp_path, max_age="2h")
        with nb.Stream(state=copy, max_age="2h") as resumed:
            for each in stream, resumed:
                assert each.label_many(ids[1:], [True] * 4) == ["learned"] * 4
        assert learned_by(resumed.model) == learned_by(stream.model)


COLUMNS = {"x": [0.5, None, 2.5, 0.0], "n": [1, 2, 0, 4], "c": ["p", "é", None, "p"]}
MATRIX = np.array([[0, 1.5], [2, 0], [0, 0], [3, 1]])


@pytest.mark.parametrize(
    "X",
    [
        pa.table(COLUMNS | {"tags": [["a", "b"], [], None, ["a"]], "in": [{"ner": True}] * 4}),
        pd.DataFrame(COLUMNS).astype({"n": "category"}),
        pd.DataFrame({"x": pd.arrays.SparseArray([0, 1.5, 0, 2], fill_value=0), "c": COLUMNS["c"]}),
        MATRIX,
        scipy.sparse.csr_array(MATRIX),
    ],
    ids=["arrow", "pandas", "sparse pandas", "numpy", "scipy"],
)
def test_a_frame_of_any_library_is_kept(tmp_path, X):
    model = nb.NaiveBayes({"tags": nb.Text()}, half_life="1h")
    times = [NOON + datetime.timedelta(minutes=row) for row in range(4)]
    with nb.Stream(model, state=tmp_path / "live", **NEVER) as stream:
        stream.predict_many(X)
        stream.learn_many(X, ["a", "b", "a", 7], t=times)
        if isinstance(X, pa.Table | np.ndarray):
            stream.predict_many(X, ids=[uuid.UUID(int=n) for n in range(4)], t=times)
            assert stream.label(uuid.UUID(int=3), "b") == "learned"
        assert_survives(stream, tmp_path)


def test_a_merge_and_a_replica_see_the_journal(tmp_path):
    with nb.Stream(state=tmp_path / "live", **NEVER) as stream:
        stream.learn({"x": 1}, "a")
        replica = ScorerFile(tmp_path / "live")
        assert replica.scorer.labels == ["a"]
        stream.learn_many(np.ones((10_000, 1)), ["b"] * 10_000)
        wait_for(replica.reload)
        assert replica.scorer.labels == ["a", "b"]
        assert nb.merge_snapshots([killed(tmp_path)]).class_counts == {"a": 1, "b": 10_000}


def test_a_reader_keeps_the_files_of_its_checkpoint(tmp_path):
    with nb.Stream(state=tmp_path, **NEVER) as stream:
        stream.learn({"x": 1}, "a")
        with folder_module.StateFolder(tmp_path).reading():
            stream.checkpoint()
            assert list(tmp_path.glob("journal-*"))
        assert nb.load(tmp_path).class_counts == {"a": 1}
    assert not list(tmp_path.glob("journal-*"))


def test_a_call_is_flushed_with_no_checkpoint(tmp_path, monkeypatch):
    flushed = threading.Event()
    monkeypatch.setattr(journal, "flush_to_disk", lambda _: flushed.set())
    with nb.Stream(state=tmp_path, **NEVER) as stream:
        stream.learn({"x": 1}, "a")
        assert flushed.wait(30)


def full_disk(*_):
    raise OSError(errno.ENOSPC, "No space left on device")


def test_a_call_that_cannot_be_kept_changes_nothing_but_a_question_is_answered(
    tmp_path, monkeypatch
):
    with nb.Stream(state=tmp_path / "live", **NEVER) as stream:
        stream.learn({"x": 1}, "a")
        stream.checkpoint()
        with monkeypatch.context() as patch:
            patch.setattr(os, "pwrite", full_disk)
            with pytest.raises(OSError, match=r"No space.*journal"):
                stream.learn({"x": 2}, "b")
            with pytest.raises(OSError, match="No space"):
                stream.predict_many([[1]], ids=[1])
            assert stream.summary().records == 1
            assert stream.predict({"x": 1}) == {"a": 1}
        stream.learn({"x": 3}, "c")
        assert nb.load(killed(tmp_path)).classes == stream.model.classes == ["a", "c"]


def test_failing_checkpoints_leave_no_files_behind_and_lose_nothing(tmp_path, monkeypatch):
    with nb.Stream(state=tmp_path / "live", **NEVER) as stream:
        listings = []
        with monkeypatch.context() as patch:
            patch.setattr(folder_module, "write_table", full_disk)
            for key in range(5):
                stream.predict({"x": key}, id=key)
                stream.label(key - 1, "a")
                with pytest.raises(OSError, match="No space"):
                    stream.checkpoint()
                listings.append(sorted(os.listdir(tmp_path / "live")))
        assert listings[1] == listings[-1]
        assert saved_summary(killed(tmp_path, "failing")).learned == 4
        stream.checkpoint()
        stream.label(4, "b")
        assert_survives(stream, tmp_path)


def flip(path, bit):
    data = bytearray(path.read_bytes())
    data[bit // 8] ^= 1 << bit % 8
    path.write_bytes(data)


@pytest.mark.slow
def test_any_flipped_bit_in_a_journal_costs_one_call_and_is_told(tmp_path, caplog):
    with nb.Stream(state=tmp_path / "live", **NEVER) as stream:
        for y in "abc":
            stream.learn({}, y)
        (path,), size = killed(tmp_path).glob("journal-*"), stream.parts.journal.size
    for bit in range(0, 8 * size, 5):
        flip(path, bit)
        caplog.clear()
        assert nb.load(path.parent).classes == sorted({*"abc"} - {"abc"[3 * bit // 8 // size]})
        assert f"{path} is damaged" in caplog.text
        flip(path, bit)


def test_a_journal_that_cannot_be_replayed_is_named(tmp_path):
    with nb.Stream(state=tmp_path / "live", **NEVER) as stream:
        stream.learn({"x": 1}, "a")
        stream.checkpoint()
        stream.parts.journal.append([(99, "an action of a later release")])
        (path,) = killed(tmp_path).glob("journal-*")
    with pytest.raises(nb.StateError, match=f"{path.name} cannot be replayed.*Move it away"):
        nb.Stream(state=path.parent)
    path.unlink()
    with nb.Stream(state=path.parent) as resumed:
        assert resumed.model.classes == ["a"]


@pytest.mark.parametrize("place", [b"ARROW1", b"stream_nb.run.version", b'"records"', b"Gaussian"])
def test_a_damaged_checkpoint_is_named_and_its_spare_restores_all(tmp_path, place):
    with nb.Stream(state=tmp_path / "live", **NEVER) as stream:
        push(stream, with_late_labels(events(30), 5))
        stream.checkpoint()
        stream.label(29, "d")
        file = killed(tmp_path) / "checkpoint.arrow"
    file.write_bytes(file.read_bytes().replace(place, place[:2] + b"~" + place[3:]))
    for door in nb.load, saved_summary, lambda folder: nb.Stream(state=folder):
        with pytest.raises(nb.StateError, match=r"checkpoint.arrow.*Copy .*checkpoint.spare over"):
            door(file.parent)
    shutil.copy(file.with_suffix(".spare"), file)
    with nb.Stream(state=file.parent) as resumed:
        assert resumed.summary() == stream.summary()


@pytest.mark.parametrize("name", ["waiting", "labelled", "entities", "waiting of 0.2"])
def test_a_damaged_file_beside_the_checkpoint_is_named_and_can_be_given_up(tmp_path, name):
    state = tmp_path / "killed"
    if name == "waiting of 0.2":
        shutil.copytree(FILES / "0.2" / "runs" / "jsonl" / "state", state)
    else:
        with nb.Stream(state=tmp_path / "live", profiles=True, **NEVER) as stream:
            for key, x in enumerate(events(400)):
                stream.predict({"c": x["c"]}, id=key, t=key)
                stream.label(max(key - 3, 0), x["y"])
            stream.checkpoint()
            stream.learn({"c": "p"}, "in the journal", t=400)
            killed(tmp_path)
    expected, path = nb.load(state).class_counts, min(state.glob(f"{name.split()[0]}-*"))
    flip(path, 4 * path.stat().st_size)
    with pytest.raises(nb.StateError, match=f"{path.name} .* Put an empty file in its place"):
        nb.Stream(state=state)
    path.write_bytes(b"")
    for _ in range(2):
        with nb.Stream(state=state) as resumed:
            assert resumed.model.class_counts == expected
            assert bool(resumed.summary().waiting) != name.startswith("waiting")


def test_with_no_spare_the_model_of_a_damaged_checkpoint_is_a_base(tmp_path):
    state = shutil.copytree(FILES / "0.2" / "runs" / "jsonl" / "state", tmp_path / "state")
    expected, file = nb.load(state).class_counts, state / "checkpoint.arrow"
    file.write_bytes(file.read_bytes().replace(b'"predicted"', b'"predicteD"'))
    with pytest.raises(nb.StateError, match=r"model is whole, and base=.*checkpoint.arrow"):
        nb.Stream(state=state)
    with nb.Stream(state=tmp_path / "new", base=file) as stream:
        assert stream.model.class_counts == expected


PROGRAM = """
import os, sys, stream_nb as nb
stream = nb.Stream(state=sys.argv[1], checkpoint_every=1e6)
for key in range(250):
    stream.predict({"x": key}, id=key)
    stream.label(key, key % 2)
if int(sys.argv[2]):
    os.kill(os.getpid(), int(sys.argv[2]))
"""


@pytest.mark.slow
@pytest.mark.parametrize("number", [0, signal.SIGTERM, signal.SIGKILL])
def test_a_program_that_never_closes_its_stream_loses_nothing(tmp_path, number):
    ended = subprocess.run([sys.executable, "-c", PROGRAM, tmp_path, str(int(number))], check=False)
    assert ended.returncode == -number
    assert nb.load(tmp_path).class_counts == {0: 125, 1: 125}


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_a_forked_child_is_refused_and_holds_no_lock(tmp_path):
    stream, (told, tell), (ends, end) = nb.Stream(state=tmp_path, **NEVER), os.pipe(), os.pipe()
    stream.learn({"x": 1}, "a")
    if not (child := os.fork()):
        try:
            with pytest.raises(nb.StateError, match="stream-nb serve"):
                stream.learn({"x": 2}, "b")
            with pytest.raises(nb.StateError, match="stream-nb serve"):
                stream.checkpoint()
            stream.close()
            os.write(tell, b"refused")
            os.read(ends, 1)
        finally:
            os._exit(0)
    try:
        os.close(tell)
        assert os.read(told, 10) == b"refused"
        with pytest.raises(nb.StateError, match="in use"):
            nb.Stream(state=tmp_path)
        stream.learn({"x": 3}, "c")
        stream.parts.checkpoints.folder._lock.close()  # as the parent's death would
        with nb.Stream(state=tmp_path) as resumed:
            assert resumed.model.classes == ["a", "c"]
    finally:
        os.write(end, b".")
        os.waitpid(child, 0)
        for descriptor in told, ends, end:
            os.close(descriptor)


@pytest.mark.parametrize("options", [{}, {"max_age": 12, "silence_means": "0"}])
def test_an_iterable_goes_on_from_its_last_record(tmp_path, options):
    records = [
        x | {"y": "abc".index(x["y"]), "code": "x7"[n > 0]} for n, x in enumerate(events(60))
    ]
    records = with_late_labels(records, 5)
    records[7:7] = [{"id": "bad", "x": "a word"}, "no dict"]
    options = options | {"id": "id", "rejects": os.devnull}

    def until_killed():
        yield from records[:40]
        killed(tmp_path)

    nb.run(until_killed(), "y", state=tmp_path / "live", **NEVER, **options)
    assert nb.load(tmp_path / "killed").to_bytes() == nb.load(tmp_path / "live").to_bytes()
    summary = nb.run(iter(records[40:]), "y", state=tmp_path / "killed", **options)
    assert summary == nb.run(iter(records), "y", **options)
    assert (summary.resumed_at, summary.rejected) == (40, 2)


def piped(pipe, records, until, *arguments, **options):
    """Run with these records in a named pipe, which stays open until `until` has returned."""

    def feed():
        with open(pipe, "w") as file:
            file.write(as_lines(records))
            file.flush()
            until()

    if not pipe.exists():
        os.mkfifo(pipe)
    (thread := threading.Thread(target=feed)).start()
    try:
        return nb.run(*arguments, **options)
    finally:
        thread.join()


@pytest.mark.parametrize("width", [0, 400])
def test_a_pipe_keeps_all_that_it_answered(tmp_path, width):
    records = [x | {f"word{n % width}": 1} if width else x for n, x in enumerate(events(900))]
    records = with_late_labels(records, 20)
    records[500:500] = [{"id": "bad", "x": "a word"}, {"id": "worse", "x": 1e300, "y": "a"}]
    live, pipe = tmp_path / "live", tmp_path / "in.jsonl"

    def kill():
        wait_for(lambda: getattr(saved_summary(live), "records", 0) == len(records))
        killed(tmp_path)

    summary = piped(pipe, records, kill, pipe, "y", id="id", state=live, **NEVER)
    assert list((tmp_path / "killed").glob("journal-*")) and summary.rejected == 2
    assert nb.load(tmp_path / "killed").to_bytes() == summary.model.to_bytes()
    assert piped(pipe, [], int, pipe, "y", id="id", state=tmp_path / "killed") == summary


def test_a_file_of_labels_beside_a_pipe_is_not_read_twice(tmp_path):
    records = [x | {"id": key, "t": key} for key, x in enumerate(events(200))]
    labels = [{"id": x["id"], "t": x["t"] + 3, "y": x.pop("y")} for x in records]
    options = {"id": "id", "time": "t", "labels": write(tmp_path / "labels.jsonl", labels)}
    live, pipe = tmp_path / "live", tmp_path / "in.jsonl"

    def kill():
        wait_for(lambda: getattr(saved_summary(live), "learned", 0) == 200)
        killed(tmp_path)

    summary = piped(pipe, records, kill, pipe, "y", state=live, **NEVER, **options)
    resumed = piped(pipe, [], int, pipe, "y", state=tmp_path / "killed", **options)
    assert (resumed.records, resumed.repeated) == (summary.records, 0) == (400, 0)


def test_a_file_needs_no_journal(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "pwrite", full_disk)
    assert nb.run(write(tmp_path / "in.jsonl", events(9)), "y", state=tmp_path / "s").learned == 9


def test_a_killed_server_of_the_last_release_is_seen_by_every_door(tmp_path):
    state = shutil.copytree(FILES / "0.2" / "runs" / "serve" / "state", tmp_path / "state")
    summary, checkpointed = saved_summary(state), nb.load(state / "checkpoint.arrow")
    assert summary.records > 29 and summary.model.class_counts != checkpointed.class_counts
    assert CliRunner().invoke(main, ["edit", str(state), "--drop-feature", "x"]).exit_code == 0
    assert not list(state.glob("journal-*"))
    assert nb.load(state).class_counts == summary.model.class_counts


@pytest.mark.parametrize("has_state", [True, False])
def test_a_followed_log_goes_on_past_a_bad_line(tmp_path, caplog, has_state):
    source, out = tmp_path / "in.jsonl", tmp_path / "out.jsonl"
    source.write_text(as_lines(events(3)) + '{"x": 1,\n' + as_lines(events(4)))
    state = tmp_path / "state" if has_state else None
    for _ in range(2):
        stop = threading.Event()
        threading.Thread(
            target=lambda stop=stop: (wait_for(lambda: "line 4" in caplog.text), stop.set())
        ).start()
        summary = nb.run(source, "y", follow=True, state=state, out=out, stop=stop)
        assert (summary.learned, summary.rejected) == (7, 1)
        if not has_state:
            return
        assert [reject["line"] for reject in read(state / "rejects.jsonl")] == [4]


@pytest.mark.parametrize(("bad", "status"), [(3, 0), (4, 1)])
def test_a_run_that_rejects_most_records_fails_but_keeps_its_model(tmp_path, bad, status):
    source, model = tmp_path / "in.jsonl", tmp_path / "model.arrow"
    source.write_text(as_lines(events(3)) + "{\n" * bad)
    result = invoke(source, "--label", "y", "--rejects", tmp_path / "bad.jsonl", "--model", model)
    assert (result.exit_code, "most records" in result.stderr) == (status, bool(status))
    assert sum(nb.load(model).class_counts.values()) == 3


def test_a_frame_whose_text_is_not_utf8_waits_and_is_kept(tmp_path):
    text = pa.array([b"caf\xe9", "café".encode()]).view(pa.string())
    with nb.Stream(
        nb.NaiveBayes({"c": nb.Categorical()}), state=tmp_path / "live", **NEVER
    ) as stream:
        stream.predict_many(pa.table({"c": text}), ids=[1, 2])
        assert stream.label_many([1, 2], ["a", "b"]) == ["learned"] * 2
        assert stream.model.predict_one({"c": "café"}) == "b"
        assert_survives(stream, tmp_path)


def test_entries_of_any_size_have_the_checksum_that_zlib_finds(tmp_path):
    stream, path = nb.Stream(), tmp_path / "entries"
    writer = EntryWriter(stream.parts.learner, stream.model)
    writer.move_to(path)
    entries = [[(Action.SKIP, np.random.default_rng(size).bytes(size))] for size in range(1100)]
    for actions in entries:
        writer.append(actions)
    writer.files[path].close()
    assert list(read_entries(path.read_bytes(), 0)) == entries
