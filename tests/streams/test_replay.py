"""A long batch is replayed a column at a time, and a short one row by row, to the same bits."""

import signal
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pyarrow import csv

import stream_nb as nb
from stream_nb.adaptive import pool
from stream_nb.streams import job

ROWS = 1500


def now_and_then(rng, usual, unusual):
    return np.where(rng.random(ROWS) < 0.004, unusual, usual)


COLUMNS = {
    "normal": lambda rng, y: rng.normal(y),
    "offset": lambda rng, y: 1e12 + rng.normal(y),
    "flag": lambda rng, y: (rng.random(ROWS) < 0.2 * y).astype(float),
    "rating": lambda rng, y: rng.integers(5, size=ROWS),
    "constant": lambda rng, y: np.full(ROWS, 3.5),
    "sentinel": lambda rng, y: now_and_then(rng, rng.normal(y), 2147483647),
    "overflowing": lambda rng, y: now_and_then(rng, rng.normal(y) * 1e-100, 1e99),
    "refused": lambda rng, y: now_and_then(rng, rng.normal(y), 1e200),
    "colour": lambda rng, y: np.char.add("c", (y + rng.integers(3, size=ROWS)).astype(str)),
    "rare": lambda rng, y: np.char.add("r", rng.zipf(2.5, ROWS).astype(str)),
    "phrase": lambda rng, y: now_and_then(rng, np.where(y, "here", "there"), "over the hill"),
    "late": lambda rng, y: np.where(np.arange(ROWS) < 700, np.nan, rng.normal(y)),
    "drifting": lambda rng, y: rng.normal(y * np.sign(np.arange(ROWS) - 900)),
    "truth": lambda rng, y: rng.random(ROWS) < 0.5,
}
MODELS = [
    {},
    {"priors": "uniform"},
    {"nominal": nb.Categorical(alpha=0)},
    {"nominal": nb.Categorical(max_categories=6)},
    {"nominal": nb.Categorical(buckets=4), "numeric": nb.Gaussian(ddof=0, keep_outliers=True)},
    {"features": {"rating": nb.Categorical(alpha=2), "normal": nb.Gaussian(ddof=0)}},
    {"features": {"rating": nb.Poisson()}},
]
ADAPTIVE_MODELS = [
    {},
    {"forgets": False},
    {"features": {"rare": nb.Categorical(max_categories=6), "phrase": nb.Text()}},
]


@st.composite
def tables(draw):
    rng = np.random.default_rng(draw(st.integers(0, 1000)))
    classes, holes = draw(st.sampled_from([1, 2, 3, 11])), draw(st.sampled_from([0, 0.01, 0.3]))
    y = rng.integers(classes, size=ROWS)
    y[1000:] = now_and_then(rng, y, classes)[1000:] if draw(st.booleans()) else y[1000:]
    names = draw(st.lists(st.sampled_from(list(COLUMNS)), min_size=1, max_size=5, unique=True))
    columns = {n: pa.array(COLUMNS[n](rng, y), mask=rng.random(ROWS) < holes) for n in names}
    labels = np.char.add("class", y.astype(str)) if draw(st.booleans()) else y
    return pa.table(columns | {"y": pa.array(labels, mask=rng.random(ROWS) < holes / 20)})


def outcome(source, model, options, step):
    out, rejects = source.with_name("out.jsonl"), source.with_name("rejects.jsonl")
    with mock.patch.object(job, "STEP_ROWS", step):
        summary = nb.run(source, "y", model=model, out=out, rejects=rejects, **options)
    written = out.read_text().splitlines(), rejects.read_text()
    return *written, summary.model.to_arrow(), summary.history, summary.log_loss, summary.records


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "choices"), [(nb.NaiveBayes, MODELS), (nb.AdaptiveBayes, ADAPTIVE_MODELS)]
)
@settings(max_examples=60)
@given(
    st.data(),
    tables(),
    st.sampled_from([{}, {"min_probability": 0.6}]),
    st.sampled_from([(csv.write_csv, "in.csv"), (pq.write_table, "in.parquet")]),
)
def test_columns_give_the_answers_and_the_model_that_rows_do(
    kind, choices, data, table, options, form
):
    arguments = data.draw(st.sampled_from(choices))
    declared = arguments.get("features", {})
    arguments = arguments | {
        "features": {n: declared[n] for n in table.column_names & declared.keys()}
    }
    with tempfile.TemporaryDirectory() as folder:
        write, name = form
        write(table, source := Path(folder) / name)
        by_tile, by_row = (outcome(source, kind(**arguments), options, n) for n in (ROWS, 400))
        assert by_tile == by_row


@pytest.mark.parametrize("kind", [nb.NaiveBayes, nb.AdaptiveBayes])
def test_a_notice_names_the_last_row_of_a_batch(kind, tmp_path, caplog):
    colours = [f"c{row % 6}" for row in range(ROWS - 1)] + ["new"]
    pq.write_table(pa.table({"colour": colours, "y": np.arange(ROWS) % 2}), tmp_path / "in.parquet")
    model = kind(features={"colour": nb.Categorical(max_categories=6)})
    nb.run(tmp_path / "in.parquet", "y", model=model)
    assert f"row {ROWS}: feature 'colour' has passed its limit" in caplog.text


@pytest.mark.slow
@pytest.mark.parametrize("starts_threads", [True, False])
def test_members_keep_up_through_long_tiles_and_a_late_column(starts_threads, tmp_path):
    rng, rows = np.random.default_rng(0), 12_000
    y = rng.integers(2, size=rows)
    columns = {f"a long name {i}": rng.normal(y) for i in range(3)}
    columns |= {"tag": rng.zipf(1.5, rows).astype(str), "y": y}
    columns["a column that comes late"] = pa.array(rng.normal(y), mask=np.arange(rows) < 7000)
    pq.write_table(pa.table(columns), source := tmp_path / "in.parquet")
    start = pool.start_new_thread if starts_threads else mock.Mock(side_effect=RuntimeError)
    with mock.patch.object(pool, "start_new_thread", wraps=start) as starting:
        by_tile = outcome(source, nb.AdaptiveBayes(), {}, rows)
    assert starting.called
    assert by_tile == outcome(source, nb.AdaptiveBayes(), {}, 400)


def test_ctrl_c_within_a_tile_waits_until_the_frame_is_taken():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=ROWS)
    X = rng.normal(y[:, None], size=(ROWS, 2))
    calm, interrupted = nb.Stream(nb.AdaptiveBayes()), nb.Stream(nb.AdaptiveBayes())
    calm.learn_many(X, y)
    interrupt = mock.patch.object(
        pool, "start_new_thread", lambda *_: signal.raise_signal(signal.SIGINT)
    )
    with interrupt, pytest.raises(KeyboardInterrupt):
        interrupted.learn_many(X, y)
    assert interrupted.summary().learned == ROWS
    assert interrupted.model.to_arrow() == calm.model.to_arrow()
