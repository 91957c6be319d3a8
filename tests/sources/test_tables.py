"""Parquet and Arrow files give the same answers whatever their encodings and layouts."""

import datetime
import json
import uuid

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import stream_nb as nb
from stream_nb.sources import Reader, ReadOptions
from tests.sources.reading import read

ROWS = range(1200)
TABLE = pa.table(
    {
        "id": [f'e"{n}' for n in ROWS],
        "x": [None if n % 17 == 0 else n % 3 + n % 7 / 4 for n in ROWS],
        "n": [n % 5 for n in ROWS],
        "flag": [None if n % 11 == 0 else "NY"[n % 3 == 1] for n in ROWS],
        "ok": [n % 4 == 0 for n in ROWS],
        "y": ["abc"[n % 3] for n in ROWS],
    }
)


def encoded(strings, numbers, floats, **more):
    encodings = dict.fromkeys(["id", "flag", "y"], strings) | {"n": numbers, "x": floats}
    encodings["ok"] = "PLAIN" if strings == "PLAIN" else "RLE"
    return lambda path: pq.write_table(
        TABLE, path, use_dictionary=False, column_encoding=encodings, **more
    )


def laid_out(change):
    def write(path):
        table = pa.table({name: change(TABLE[name].chunk(0)) for name in TABLE.column_names})
        with pa.ipc.new_file(path, table.schema) as writer:
            writer.write_table(table, 500)

    return write


def with_categories():
    return pl.from_arrow(TABLE).cast({"flag": pl.Categorical, "y": pl.Enum(["c", "b", "a"])})


WRITERS = {
    "plain": encoded("PLAIN", "PLAIN", "PLAIN", compression="none"),
    "delta": encoded("DELTA_BYTE_ARRAY", "DELTA_BINARY_PACKED", "PLAIN", compression="gzip"),
    "delta lengths and split": encoded(
        *("DELTA_LENGTH_BYTE_ARRAY", "BYTE_STREAM_SPLIT", "BYTE_STREAM_SPLIT"),
        data_page_version="2.0",
        compression="zstd",
    ),
    "a full dictionary": lambda path: pq.write_table(
        TABLE, path, row_group_size=500, dictionary_pagesize_limit=9, write_batch_size=9
    ),
    "as Spark": lambda path: pq.write_table(
        TABLE, path, flavor="spark", version="1.0", store_schema=False
    ),
    "pandas": lambda path: TABLE.to_pandas().astype({"y": "category"}).to_parquet(path),
    "pandas feather": lambda path: pd.DataFrame(TABLE.to_pydict()).to_feather(path),
    "pandas CSV": lambda path: TABLE.to_pandas().to_csv(path),
    "polars": lambda path: with_categories().write_parquet(path),
    "polars views": lambda path: pl.from_arrow(TABLE).write_ipc(path),
    "polars categories": lambda path: with_categories().write_ipc_stream(path),
    "polars CSV": lambda path: with_categories().write_csv(path),
    "polars JSON": lambda path: with_categories().write_ndjson(path),
    "run ends": laid_out(pc.run_end_encode),
    "nulls in dictionaries": laid_out(lambda array: array.dictionary_encode("encode")),
}


def answers(path):
    out = path.with_name("out.jsonl")
    ran = nb.run(path, "y", id="id", out=out).model
    ids = [json.loads(line)["id"] for line in out.read_text().splitlines()]
    trained = nb.train(path, label="y", ignore=["id"], jobs=1)
    nb.predict(path, trained, id="id", out=out)
    return ran.table("x"), ran.table("flag"), ids, out.read_text()


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    path = tmp_path_factory.mktemp("tables") / "data"
    pq.write_table(TABLE, path)
    return answers(path)


@pytest.mark.slow
@pytest.mark.parametrize("writer", WRITERS)
def test_every_way_to_write_a_table(tmp_path, expected, writer):
    WRITERS[writer](tmp_path / "data")
    moments, counts, ids, predictions = answers(tmp_path / "data")
    assert moments == [pytest.approx(row) for row in expected[0]]
    assert (counts, ids) == expected[1:3]
    for line, wanted in zip(predictions.splitlines(), expected[3].splitlines(), strict=True):
        found, wanted = json.loads(line), json.loads(wanted)
        assert found["id"] == wanted["id"]
        assert found["probabilities"] == pytest.approx(wanted["probabilities"])


def test_uuids_and_far_int96_dates(tmp_path):
    key, when = uuid.UUID(int=2**127 + 255), datetime.datetime(2500, 1, 2, tzinfo=datetime.UTC)
    table = pa.table({"id": pa.array([key.bytes], pa.uuid()), "t": [when]})
    pq.write_table(table, tmp_path / "data", use_deprecated_int96_timestamps=True)
    (rows,) = Reader(tmp_path / "data", ReadOptions(id="id", time="t"))
    assert (rows.ids.to_pylist(), rows.times.tolist()) == ([str(key)], [when.timestamp()])


@pytest.mark.slow
@pytest.mark.parametrize("form", ["late", "delta", "listed", "dictionary"])
def test_long_strings_that_repeat_take_bounded_memory(tmp_path, form):
    texts = pa.array(["short", *(letter * 10_000 for letter in "abcd")])
    codes = [1] * 12_000 if form != "late" else [0] * 2000 + [1, 2, 3, 4] * 2500
    column = pa.DictionaryArray.from_arrays(pa.array(codes, pa.int32()), texts)
    more = {"store_schema": form == "dictionary"}
    if form == "delta":
        column = column.cast(pa.string())
        more |= {"use_dictionary": False, "column_encoding": "DELTA_BYTE_ARRAY"}
    elif form == "listed":
        column = pa.ListArray.from_arrays(range(len(codes) + 1), column)
    pq.write_table(pa.table({"body": column}), tmp_path / "data", **more)
    del column
    before, count = pa.total_allocated_bytes(), 0
    for rows in Reader(tmp_path / "data", ReadOptions(text="body")):
        count += len(rows)
        assert len(rows) < 4000
        assert pa.total_allocated_bytes() - before < 80e6
    assert count == 12_000


def test_batches_in_memory_are_read_as_a_file_is(tmp_path):
    pq.write_table(TABLE, tmp_path / "data")
    assert read(TABLE.to_reader(500), label="y") == read(tmp_path / "data", label="y")
