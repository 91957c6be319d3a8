"""`train` gives the model of one stream, however the records are sorted or spread over files."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

import stream_nb as nb
from stream_nb.adaptive.runs import Runs, is_by_class
from stream_nb.shards import adaptive


def correlated(count, seed=0):
    """Only the weights can tell that the correlation, and not either feature, shows the class."""
    rng = np.random.default_rng(seed)
    labels, x = rng.integers(2, size=count), rng.normal(size=count)
    z = x * (2 * labels - 1) + rng.normal(scale=0.5, size=count)
    return pa.table({"x": x, "z": z, "y": labels})


TABLE, UNSEEN = correlated(2400), correlated(1500, seed=1)
SORTED = TABLE.sort_by("y")
ZEROS = TABLE["y"].to_pylist().count(0)


@pytest.fixture
def write(tmp_path):
    def write(*tables, suffix="parquet"):
        writer = pq.write_table if suffix == "parquet" else pyarrow.csv.write_csv
        start = len(list(tmp_path.iterdir()))
        paths = [tmp_path / f"{start + n:03}.{suffix}" for n in range(len(tables))]
        for table, path in zip(tables, paths, strict=True):
            writer(table, path)
        return paths

    return write


def train(files, model=None, **options):
    return nb.train(files, model or nb.AdaptiveBayes(), label="y", **options)


def one_stream(table):
    model = nb.AdaptiveBayes()
    model.learn_many(table.drop_columns("y"), table["y"])
    return model


def chances(model):
    return model.predict_proba_many(UNSEEN.drop_columns("y"))["1"].to_numpy()


def log_loss(model):
    return -np.log(np.abs(1 - UNSEEN["y"].to_numpy() - chances(model))).mean()


def in_runs():
    labels = np.repeat(np.random.default_rng(0).integers(2, size=120), 20)
    return TABLE.set_column(2, "y", pa.array(labels))


@pytest.mark.parametrize("table", [TABLE, in_runs()], ids=["shuffled", "in time order"])
def test_small_files_are_one_stream_in_one_job_or_night_by_night(write, table):
    files = write(table[:500], table[500:1800], table[1800:])
    nightly = None
    for file in files:
        nightly = train(file, nightly and nb.from_bytes(nightly.to_bytes()))
    for model in train(files), nightly:
        np.testing.assert_allclose(chances(model), chances(one_stream(table)), atol=1e-9)


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
@pytest.mark.parametrize(
    "tables",
    [
        [SORTED],
        [SORTED[:ZEROS], SORTED[ZEROS:]],
        [pa.concat_tables([TABLE[:1200].sort_by("y"), TABLE[1200:].sort_by("y")])],
        [TABLE[start : start + 200].sort_by("y") for start in range(0, 2400, 200)],
    ],
    ids=["sorted", "split", "two exports", "each file sorted"],
)
def test_records_by_class_are_interleaved_repeatably(write, tables, suffix):
    files = write(*tables, suffix=suffix)
    model = train(files)
    assert log_loss(model) < log_loss(one_stream(TABLE)) + 0.01 < log_loss(one_stream(SORTED))
    assert model.to_bytes() == train(files).to_bytes()


def test_a_sorted_stream_is_interleaved_too(write, monkeypatch):
    with write(SORTED, suffix="csv")[0].open() as file:
        monkeypatch.setattr("sys.stdin", file)
        assert log_loss(train("-")) < log_loss(one_stream(TABLE)) + 0.01


@pytest.mark.parametrize("limit", [("BUNDLE_RECORDS", 800), ("INTERLEAVED_BYTES", 90_000)])
@pytest.mark.parametrize("files", [1, 8])
def test_a_large_sorted_job_is_shared_out_and_counts_each_record_once(
    write, monkeypatch, limit, files
):
    monkeypatch.setattr(adaptive, *limit)
    held, learn = [], adaptive.learn_in_order

    def watched(core, batches, order):
        held.append(len(order))
        learn(core, batches, order)

    monkeypatch.setattr(adaptive, "learn_in_order", watched)
    paths = write(*[SORTED.slice(start, 2400 // files) for start in range(0, 2400, 2400 // files)])
    model = train(paths, jobs=2)
    assert len(held) == 3 and max(held) <= 900
    assert model.class_counts == {0: ZEROS, 1: 2400 - ZEROS}
    assert log_loss(model) < log_loss(one_stream(TABLE)) + 0.02
    assert model.to_bytes() == train(paths, jobs=1).to_bytes()


def test_a_large_job_is_the_sum_of_runs_of_its_files(write, monkeypatch):
    monkeypatch.setattr(adaptive, "BUNDLE_RECORDS", 1200)
    model = train(write(*[TABLE[start : start + 400] for start in range(0, 2400, 400)]))
    expected = one_stream(TABLE[:1200]) + one_stream(TABLE[1200:])
    np.testing.assert_allclose(chances(model), chances(expected), atol=1e-9)


def test_a_night_of_one_class_does_not_move_the_weights_of_the_base(write):
    base = train(write(TABLE))
    model = train(write(SORTED[:300]), base)
    assert model.class_counts[0] == base.class_counts[0] + 300
    assert model.trust == base.trust


def test_bad_records_of_a_sorted_file_are_named_and_set_aside(write, tmp_path):
    x = SORTED["x"].to_numpy().copy()
    x[[7, 2000]] = 1e300
    (file,) = write(SORTED.set_column(0, "x", pa.array(x)))
    with pytest.raises(nb.SourceError, match="row 8: "):
        train(file)
    model = train(file, rejects=(rejects := tmp_path / "rejects.jsonl"))
    assert [json.loads(line)["row"] for line in rejects.read_text().splitlines()] == [8, 2001]
    assert sum(model.class_counts.values()) == 2398


def test_cross_validation_keeps_the_model_of_one_stream_and_hides_each_fold(write):
    files = write(TABLE)
    report = nb.cross_validate(files, nb.AdaptiveBayes(), label="y", folds=4)
    assert report.model.to_bytes() == train(files).to_bytes()
    assert report.log_loss == pytest.approx(log_loss(report.model), abs=0.04)
    ids = TABLE.select(["y"]).append_column("id", pa.array([f"n{n}" for n in range(2400)]))
    assert nb.cross_validate(write(ids), nb.AdaptiveBayes(), label="y").accuracy < 0.55
    with pytest.raises(ValueError, match="too few for 5 folds"):
        nb.cross_validate(write(TABLE[:3]), nb.AdaptiveBayes(), label="y")


@pytest.mark.parametrize(
    ("codes", "expected"),
    [
        (np.repeat(np.arange(50), 6), True),
        (np.tile(np.repeat([0, 1], 500), 10), True),
        (np.tile(np.repeat([0, 1], 20), 50), False),
        (np.isin(np.arange(5000), [10, 700, 3000]).astype(int), False),
        (np.repeat([0, 1], 24), False),
        (np.zeros(100, int), False),
    ],
    ids=["many classes", "many exports", "spells", "a rare class", "a short day", "one class"],
)
def test_what_counts_as_sorted(codes, expected):
    runs = Runs.of(range(50), codes[:33])
    runs += Runs.of(range(50), codes[33:])
    assert runs == Runs.of(range(50), codes)
    assert is_by_class([runs]) == expected
