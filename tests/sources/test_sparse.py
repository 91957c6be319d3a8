"""A batch with many columns is read by its cells, and nobody can tell."""

import logging
import random
import tempfile
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

import stream_nb as nb
from stream_nb.cells import text_column
from stream_nb.cli import main
from stream_nb.records.sparse_records import SparseRecords
from stream_nb.schema import batches, catalog, checks
from stream_nb.sources import Reader, ReadOptions
from stream_nb.sources.transport import chunks, text_feed
from stream_nb.streams import job
from tests.sources.reading import records_of, saved
from tests.streams.running import StopAfter, as_lines, read, with_late_labels, write

POOLS = {
    "n": [0, 1, -3, 2.5, 1e-7, -999, 12345.678],
    "c": ["red", "Red", "Köln", "Ko\u0308ln", "", "NA", "7", "7.0"],
    "b": [True, False],
    "t": ["tea at four", "gold", ["a", "b"], []],
    "d": ["2024-01-02", "2024-03-04T05:06:07"],
    "k": [1, 2, 3],
}
STRAYS = [None, "?", "word", "007", "A/5 21", 1e200, 2**70, True, [1], {"in": 1}, "2020-02-02"]
OPTIONS = [
    {},
    {"text": ["t0", "t1"], "categorical": ["k0", "k1", "c1"], "ignore": ["d*"]},
    {"numeric": ["n0", "c0"], "string": ["k0", "b0"], "missing": ["-999", "red"]},
]
DECLARED = {"n0": nb.Ignore(), "n1": nb.Categorical(), "t2": nb.Text()}
MODELS = [nb.NaiveBayes, nb.AdaptiveBayes, nb.MultinomialNB, nb.BernoulliNB]
RUNS = [
    *((lambda: None, options) for options in OPTIONS),
    *((model, {}) for model in MODELS),
    (nb.MultinomialNB, {"ignore": ["c*", "d*", "t*"]}),
    (lambda: nb.NaiveBayes(DECLARED), {}),
    (lambda: nb.NaiveBayes(DECLARED), {"numeric": ["n0"]}),
]
# Makes a few kilobytes meet the limits that many megabytes do.
SMALL = [
    (chunks, "CHUNK_BYTES", 1500),
    (text_feed, "SAMPLE_BYTES", 1500),
    (text_feed, "BATCH_BYTES_PER_COLUMN", 100),
    (text_column, "_LEAST_ENCODED_ROWS", 4),
    (batches, "SAMPLE_RECORDS", 8),
    (batches, "MOST_FILLED_IN", 12),
    (checks, "_FEWEST_VALUES", 6),
    (checks, "JUDGED_VALUES", 4),
    (checks, "_VALUES_OF_A_BATCH", 2),
]


def ragged_records(choose, count, strays):
    records = []
    for _ in range(count):
        record = {}
        for sort in choose.choices(list(POOLS), k=choose.randrange(7)):
            name = f"{sort.upper() if choose.random() < strays else sort}{choose.randrange(4)}"
            record[name] = choose.choice(STRAYS if choose.random() < strays else POOLS[sort])
        records.append(record | {"y": choose.choice("abc")})
    return records


def as_text(choose, records, form):
    if form == "jsonl":
        lines = as_lines(records).encode().splitlines()
    else:
        header = [*dict.fromkeys(name for record in records for name in record), "", ""]
        cells = [[str(x.get(name, "")).replace(",", "") for name in header] for x in records]
        lines = [",".join(row).encode() for row in [header, *cells]]
    for spoilt in choose.sample([b"{", lines[-1].replace(b"a", b"\xff")], choose.randrange(3)):
        lines.insert(choose.randrange(5, len(lines)), spoilt)
    return b"\n".join(lines) + b"\n"


def source_from(seed):
    """A file's name and its text."""
    choose = random.Random(seed)
    form, strays = choose.choice(["jsonl", "jsonl", "csv"]), choose.choice([0, 0.03, 0.2])
    records = ragged_records(choose, choose.choice([12, 60, 200]), strays)
    if choose.random() < 0.5:
        records = with_late_labels(records, 3)
    return f"in.{form}", as_text(choose, records, form)


SOURCES = st.integers(0, 10**6).map(source_from)


class Warnings(logging.Handler):
    def __init__(self):
        super().__init__()
        self.messages = []

    def emit(self, record):
        self.messages.append(record.getMessage())


def both_ways(source, work, most_columns=catalog.MAX_COLUMNS):
    """What `work(path)` gives, and its warnings, on a dense reading and on a sparse one."""
    (name, text), outcomes = source, []
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        for module, constant, value in SMALL:
            patch.setattr(module, constant, value)
        patch.setattr(catalog, "MAX_COLUMNS", most_columns)
        # With a thread that reads ahead, it is a race which of two warnings is given.
        patch.setattr(Reader, "batches", lambda reader, **_: reader._read_all())
        for is_sparse in False, True:
            patch.setattr(text_feed, "is_sparse", lambda _, answer=is_sparse: answer)
            patch.setattr(logging.getLogger("stream_nb"), "handlers", [warnings := Warnings()])
            for earlier in list(Path().iterdir()):
                earlier.unlink()
            try:
                outcome = work(saved(Path(), text, name))
            except ValueError as error:
                outcome = str(error)
            outcomes.append((outcome, sorted(warnings.messages)))
    return outcomes


def close_to(value):
    """Columns and rows are summed in different orders."""
    if isinstance(value, dict):
        return {key: close_to(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(map(close_to, value))
    return pytest.approx(value, rel=1e-6, abs=1e-9) if isinstance(value, float) else value


@pytest.mark.slow
@given(SOURCES, st.sampled_from(OPTIONS), st.sampled_from([10, 1000]), st.booleans())
def test_rows_faults_and_bookmarks_are_the_same(source, options, most_columns, has_constant):
    def work(path):
        constants = {"day": "monday", "n3": "4", "gap": "NA"} if has_constant else None
        reader, seen = Reader(path, ReadOptions(label="y", **options), constants=constants), []
        for rows in filter(None, reader.batches(ahead=False)):
            bookmarks = [reader.bookmark(rows, done)() for done in (0, len(rows) // 2, len(rows))]
            tables = rows.features.to_pydict(), rows.labels.to_pylist()
            seen.append((tables, rows.features.schema.names, rows.faults, bookmarks))
        return seen

    dense, sparse = both_ways(source, work, most_columns)
    assert sparse == dense


@pytest.mark.slow
@given(SOURCES, st.sampled_from(RUNS))
def test_runs_are_the_same(source, run):
    make_model, options = run

    def work(path):
        files = {"out": Path("out.jsonl"), "rejects": Path("rejects.jsonl")}
        late = {"id": "id"} if b"id" in source[1] else {}
        summary = nb.run(path, "y", model=make_model(), **files, **late, **options)
        return summary, summary.model.to_bytes(), [file.read_bytes() for file in files.values()]

    dense, sparse = both_ways(source, work)
    assert sparse == dense


@pytest.mark.slow
@given(SOURCES, SOURCES)
def test_training_and_predicting_are_the_same(source, other):
    def command(*arguments):
        done = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
        told = [line for line in done.stderr.splitlines() if line.startswith(("Warning", "Error"))]
        return done.exit_code, sorted(told)

    def work(path):
        asked = saved(Path(), other[1], f"other.{other[0]}")
        flags = "--label", "y", "--ignore", "c3", "--jobs", 1, "--rejects", "unlearned.jsonl"
        told = [command("train", path, "--model", "model.arrow", *flags)]
        for out, *more in ["out.jsonl"], ["why.jsonl", "--explain"]:
            flags = "--rejects", f"rejected-{out}", *more
            told.append(command("predict", asked, "--model", "model.arrow", "--out", out, *flags))
        written = sorted({*Path().glob("*.jsonl")} - {path, asked})
        return told, {file.name: read(file) for file in written}

    dense, sparse = both_ways(source, work)
    assert sparse == close_to(dense)


def wide_records(count, keys=600):
    choose = random.Random(0)
    return [
        {f"k{k}": choose.random() + y if k % 3 else "pqr"[y] for k in choose.sample(range(keys), 8)}
        | {"y": "ab"[y]}
        for y in choose.choices(range(2), k=count)
    ]


@pytest.mark.slow
def test_a_wide_run_resumes_to_the_last_bit(tmp_path, monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 20_000)
    monkeypatch.setattr(text_feed, "SAMPLE_BYTES", 20_000)
    source = write(tmp_path / "in.jsonl", with_late_labels(wide_records(500), 20))
    assert isinstance(next(iter(Reader(source))).frame, SparseRecords)

    def run_in(folder, **more):
        summary = nb.run(source, "y", id="id", state=folder, out=folder / "out.csv", **more)
        return summary, summary.model.to_bytes(), (folder / "out.csv").read_bytes()

    expected, stops = run_in(tmp_path / "whole"), 0
    monkeypatch.setattr(job, "STEP_ROWS", 70)
    while run_in(tmp_path / "cut", stop=StopAfter(2 + stops))[0].interrupted:
        stops += 1
    assert stops > 2 and run_in(tmp_path / "cut") == expected


@pytest.mark.slow
def test_the_order_of_features_does_not_depend_on_the_batches(tmp_path, monkeypatch):
    monkeypatch.setattr(text_feed, "SAMPLE_BYTES", 1)
    monkeypatch.setattr(text_feed, "BATCH_BYTES_PER_COLUMN", 0)
    monkeypatch.setattr(batches, "SAMPLE_RECORDS", 1)
    path, orders = write(tmp_path / "in.jsonl", wide_records(100)), []
    for size in 300, 1000, 100_000:
        monkeypatch.setattr(chunks, "CHUNK_BYTES", size)
        orders.append([list(record) for record in records_of(Reader(path))])
    assert orders[0] == orders[1] == orders[2]


@pytest.mark.parametrize("count", [10, 60])
def test_each_column_of_a_wide_file_is_judged_by_its_own_values(tmp_path, count):
    columns = {
        "row": lambda row: row + 1,
        "shuffled": lambda row: row if row in (0, count - 1) else 7,
        "amount": lambda row: f"1.{100 + row}.000",
        "address": lambda row: f"192.168.100.{100 + row}",
        "note": lambda row: "fine" if row else "1.5",
    } | {f"x{place}": lambda row: f"{row},5" for place in range(40)}
    lines = [columns, *([str(cell(row)) for cell in columns.values()] for row in range(count))]
    reader = Reader(saved(tmp_path, "".join(";".join(x) + "\n" for x in lines).encode(), "in.csv"))
    (rows,) = reader
    others = {"address": "category", "note": "category"}
    others["row"] = "row number" if count == 60 else "numeric"
    assert reader.readings == dict.fromkeys(columns, "numeric") | others
    assert isinstance(rows.frame, SparseRecords) and rows.frame.to_pylist()[1]["x0"] == 1.5


def test_a_model_leaves_out_what_it_ignores(tmp_path):
    (rows,) = Reader(write(tmp_path / "in.jsonl", wide_records(300, 60)), ReadOptions(label="y"))
    dense, sparse = (nb.NaiveBayes({"k0": nb.Ignore(), "k1": nb.Ignore()}) for _ in range(2))
    dense.learn_many(rows.features, rows.labels)
    sparse.learn_many(rows.frame, rows.labels)
    assert isinstance(rows.frame, SparseRecords) and sparse.to_arrow() == dense.to_arrow()


@pytest.mark.slow
def test_one_wide_record_costs_only_its_own_cells(tmp_path):
    records = [{"x": 2 * row} for row in range(70_000)]
    records[2000] = {f"k{key}": 1 for key in range(9000)}
    reader = Reader(write(tmp_path / "in.jsonl", records), constants={"day": "monday"})
    all_rows = list(filter(None, reader.batches()))
    assert len(all_rows) < 5 and sum(rows.cells for rows in all_rows) < 2 * 70_000 + 9000
    read = [x for rows in all_rows for x in rows.frame.to_pylist()]
    assert read == [x | {"day": "monday"} for x in records]


def test_iterating_gives_tables_of_a_bounded_size(tmp_path, monkeypatch):
    monkeypatch.setattr("stream_nb.sources.rows.MAX_DENSE_CELLS", 20_000)
    path = write(tmp_path / "in.jsonl", records := wide_records(200))
    assert max(len(rows) * rows.features.num_columns for rows in Reader(path)) < 21_000
    assert records_of(Reader(path, ReadOptions(label="y"))) == records
