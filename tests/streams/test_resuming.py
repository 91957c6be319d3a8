"""Checkpoints: what they carry over, and what they refuse."""

import gzip
import json
import shutil
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import stream_nb as nb
from stream_nb import StateError
from stream_nb.snapshot.files import read_table, write_table
from stream_nb.streams import job
from stream_nb.streams.folder import _checksum
from tests.streams.running import StopAfter, as_lines, events, read, with_late_labels, write

STREAM = with_late_labels(events(200), 30)
STREAM[332] = STREAM[332] | {"extra": 1.5}
COLUMNS = "id", "x", "c", "y", "extra"


def save(path):
    if path.suffix == ".parquet":
        table = pa.table({name: [record.get(name) for record in STREAM] for name in COLUMNS})
        pq.write_table(table, path, row_group_size=100)
    elif path.suffix == ".csv":
        lines = [";".join(str(record.get(name, "")) for name in COLUMNS) for record in STREAM]
        lines[100] = "broken"
        path.write_text("\r\n".join(["Title", ";".join(COLUMNS), *lines]).replace(".", ","))
    else:
        text = as_lines([*STREAM[:100], {"x": "broken"}, *STREAM[100:]]).encode()
        path.write_bytes(gzip.compress(text) if path.suffix == ".gz" else text)
    return path


def run_in(folder, source, **more):
    files = {"state": folder, "out": folder / "out.csv", "rejects": folder / "rejects.jsonl"}
    return nb.run(source, **{"label": "y", "id": "id", **files, **more})


def outcome(folder, summary):
    files = [(folder / name).read_bytes() for name in ("out.csv", "rejects.jsonl")]
    return summary, files, summary.model.to_bytes(), nb.load(folder).to_bytes()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["in.jsonl", "in.jsonl.gz", "in.csv", "in.parquet"])
def test_many_short_runs_equal_one_long_one(tmp_path, small_blocks, monkeypatch, name):
    source, whole, cut = save(tmp_path / name), tmp_path / "whole", tmp_path / "cut"
    expected = outcome(whole, run_in(whole, source))
    monkeypatch.setattr(job, "STEP_ROWS", 13)
    starts = set()
    for asks in range(1, 1000, 3):
        summary = run_in(cut, source, stop=StopAfter(asks))
        starts.add(summary.resumed_at)
        if not summary.interrupted:
            break
        if summary.records:
            with open(cut / "out.csv", "a") as out:
                out.write("as a kill would leave, half a li")
    assert len(starts) > 4
    assert outcome(cut, summary) == expected


@pytest.fixture
def halfway(tmp_path):
    """A source of which a run has read the half that there was."""
    source = write(tmp_path / "in.jsonl", STREAM[:200])
    run_in(tmp_path / "state", source)
    return tmp_path / "state", write(source, STREAM)


def test_a_file_that_has_grown_is_read_on(tmp_path, halfway):
    expected = outcome(tmp_path / "whole", run_in(tmp_path / "whole", halfway[1]))
    for resumed_at in 200, len(STREAM):
        summary = run_in(*halfway)
        assert summary.resumed_at == resumed_at
        assert outcome(halfway[0], summary) == expected


def test_the_folder_and_its_outputs_can_move(tmp_path, halfway):
    run_in(halfway[0].rename(tmp_path / "moved"), halfway[1])
    assert len((tmp_path / "moved" / "out.csv").read_text().splitlines()) == 201


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"label": "c"}, '`label` was "y" and is now "c"'),
        ({"model": nb.NaiveBayes(half_life=9)}, "half_life was not set"),
        ({"model": nb.GaussianNB()}, 'the model was "NaiveBayes"'),
    ],
)
def test_changed_settings_are_refused(halfway, change, message):
    with pytest.raises(StateError, match=message):
        run_in(*halfway, **change)


@pytest.mark.parametrize(
    ("name", "spoil", "message"),
    [
        ("in.jsonl", lambda text: text[:999], "truncated or replaced"),
        ("in.jsonl", lambda text: text.replace('"p"', '"q"', 1), "replaced or edited"),
        ("state/out.csv", lambda text: text[:-1], "no longer holds"),
        ("state/out.csv", lambda text: text[:-2] + "x\n", "no longer holds"),
        ("state/out.csv", lambda text: text.upper(), "would overwrite"),
    ],
)
def test_an_altered_file_is_refused_and_nothing_changes(tmp_path, halfway, name, spoil, message):
    (tmp_path / name).write_text(spoil((tmp_path / name).read_text()))
    before = {path: path.read_bytes() for path in halfway[0].iterdir()}
    with pytest.raises(ValueError, match=message):
        run_in(*halfway)
    assert {path: path.read_bytes() for path in halfway[0].iterdir()} == before


def test_another_source_or_a_strange_output_is_refused(tmp_path, halfway):
    with pytest.raises(StateError, match="made from a text file"):
        run_in(halfway[0], STREAM)
    anothers = write(tmp_path / "precious", [{"prediction": "p", "probabilities": {"p": 1}}])
    with pytest.raises(StateError, match="would be overwritten"):
        run_in(*halfway, out=anothers)
    run_in(tmp_path / "other", save(tmp_path / "in.parquet"))
    pq.write_table(pq.read_table(tmp_path / "in.parquet")[1:], tmp_path / "in.parquet")
    with pytest.raises(ValueError, match="replaced or edited"):
        run_in(tmp_path / "other", tmp_path / "in.parquet")


def test_a_run_goes_on_after_a_bad_record_is_set_aside(tmp_path):
    source, state = save(tmp_path / "in.jsonl"), tmp_path / "state"
    with pytest.raises(ValueError, match="line 101"):
        run_in(state, source, rejects=None)
    summary = run_in(state, source)
    assert summary.resumed_at == 100
    assert outcome(state, summary) == outcome(
        tmp_path / "whole", run_in(tmp_path / "whole", source)
    )


def test_a_run_that_read_nothing_binds_no_settings(tmp_path):
    source = save(tmp_path / "in.csv")
    with pytest.raises(ValueError, match="no column for label="):
        run_in(tmp_path / "state", source, label="typo")
    assert run_in(tmp_path / "state", source).learned == 169


def test_what_cannot_be_replayed_carries_over(tmp_path):
    files = {"id": "id", "state": tmp_path, "out": tmp_path / "out.jsonl"}
    nb.run(iter(STREAM[:50]), "y", **files)
    with open(files["out"], "a") as out:
        out.write('{"id": "after the checkpoint"}\n{"id": "half')
    summary = nb.run(iter(STREAM[50:]), "y", **files)
    assert summary == nb.run(STREAM, "y", id="id")
    assert [line["id"] for line in read(files["out"])[39:42]] == [39, "after the checkpoint", 40]


def rewrite(folder, key, change, *, reseal=False):
    table = read_table(folder / "checkpoint.arrow")
    metadata = table.schema.metadata
    metadata[key] = change(metadata[key])
    if reseal:
        metadata[b"stream_nb.run.sha256"] = _checksum(metadata)
    write_table(table.replace_schema_metadata(metadata), folder / "checkpoint.arrow")


def test_a_newer_or_altered_state_is_refused(halfway):
    rewrite(halfway[0], b"stream_nb.run", lambda text: text.replace(b":200", b":201"))
    with pytest.raises(StateError, match="does not match its checksum"):
        run_in(*halfway)
    rewrite(halfway[0], b"stream_nb.run.version", lambda _: b"4")
    with pytest.raises(StateError, match=r"state format '4'.*upgrade"):
        run_in(*halfway)
    nb.NaiveBayes().save(halfway[0] / "checkpoint.arrow")
    with pytest.raises(StateError, match="not the checkpoint of a run"):
        run_in(*halfway)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("path", "value"),
    [
        ("waiting_room.counts", None),
        ("metrics", None),
        ("model", {}),
        ("metrics.scoreboard.majority", 99),
        ("metrics.scoreboard.counts", []),
        ("metrics.scoreboard", {"labels": [], "counts": [], "majority": -1, "previous": -1}),
        ("metrics.performance.history.width", 0),
        ("waiting_room.waiting", None),
        ("waiting_room.waiting.0.name", "../in.jsonl"),
        ("waiting_room.waiting.0.crc32", 7),
        ("source.bookmark.columns.readings", {"x": "purple"}),
        ("source.bookmark.columns.features", ["never read"]),
        ("source.bookmark.columns.decimal", 5),
        ("source.bookmark.position.mark.last_byte", 0.5),
        ("source.bookmark.position.layout.delimiter", "ab"),
        ("metrics.records", 2**63),
        ("metrics.records", 1),
    ],
)
def test_a_malformed_state_with_the_right_checksum_is_refused(halfway, path, value):
    def change(text):
        state = part = json.loads(text)
        *outer, last = path.split(".")
        for key in outer:
            part = part[int(key) if key.isdigit() else key]
        part[last] = value
        return json.dumps(state).encode()

    rewrite(halfway[0], b"stream_nb.run", change, reseal=True)
    with pytest.raises(StateError, match="is damaged"):
        run_in(*halfway)


def test_version_1_still_resumes(tmp_path):
    """The fixture is the checkpoint after three of these records. Never rewrite it."""
    shutil.copy(Path(__file__).with_name("state_v1.arrow"), tmp_path / "checkpoint.arrow")
    source = tmp_path / "in.csv"
    source.write_bytes(b"id,x,c,y\n1,1.5,p,a\n2,7,q,\n3,2.5,p,a\n2,,,b\n3,,,a\n4,2,p,a\n")
    summary = nb.run(source, "y", id="id", state=tmp_path)
    assert (summary.resumed_at, summary.records, summary.repeated) == (3, 6, 1)
    assert (summary.model.class_counts, summary.accuracy) == ({"a": 3, "b": 1}, 0.5)
    assert [row["mean"] for row in summary.model.table("x")] == [2, 7]
