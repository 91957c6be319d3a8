"""What each column is taken for, and what is refused where that is in doubt."""

import pickle
import re
from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import stream_nb as nb
from stream_nb.sources import Reader, Reading, ReadOptions, SourceError
from stream_nb.sources.options import unite_readings
from tests.sources.reading import PENGUINS, read, records_of, saved


def column(tmp_path, values, name="x"):
    return saved(tmp_path, f"y,{name}\n" + "".join(f"a,{value}\n" for value in values))


@pytest.mark.slow
@pytest.mark.parametrize(("filler", "value"), [("", 2.5), ("7", 2.5), ("", "red")])
def test_a_column_can_be_empty_or_whole_for_a_million_rows(tmp_path, filler, value):
    path = saved(tmp_path, "y,x\n" + f"a,{filler}\n" * 1_000_000 + f"a,{value}\n")
    *_, last = Reader(path, ReadOptions(label="y"))
    assert last.features["x"][-1].as_py() == value
    assert last.place(len(last) - 1) == {"line": 1_000_002}


@pytest.mark.parametrize("before", [3, 5000])
def test_a_word_among_numbers_is_refused(tmp_path, before):
    path = column(tmp_path, ["1.5"] * before + ["tbd"])
    with pytest.raises(SourceError, match=f"line {before + 2}: .*'tbd'.*categorical='x'"):
        read(path, label="y")
    assert read(path, label="y", categorical="x")[-1]["x"] == "tbd"
    assert read(path, label="y", missing="tbd")[-1] == {"y": "a"}


def test_a_late_leading_zero_is_refused(tmp_path):
    path = column(tmp_path, ["90210"] * 2000 + ["01234"])
    with pytest.raises(SourceError, match=r"leading zero.*categorical='x' or numeric='x'"):
        read(path, label="y")
    assert read(path, label="y", numeric="x")[-1]["x"] == 1234


def test_a_doubtful_decimal_mark_is_refused(tmp_path):
    path = column(tmp_path, ['"1,234"'])
    with pytest.raises(SourceError, match="decimal=','"):
        read(path, label="y")
    assert [read(path, decimal=mark)[0]["x"] for mark in ".,"] == [1234, 1.234]


@pytest.mark.parametrize(
    ("values", "what"),
    [(range(100), "numbers of the rows"), (["2024-03-01T09:30Z", "3 Feb 2019"], "timestamps")],
)
def test_a_column_that_is_left_out_is_named(tmp_path, caplog, values, what):
    assert read(column(tmp_path, values), label="y")[0] == {"y": "a"}
    (message,) = caplog.messages
    assert re.search(f"column 'x' holds .*{what} and is left out", message)


def test_numbers_after_a_long_run_of_a_word_are_refused(tmp_path):
    with pytest.raises(SourceError, match=r"holds numbers; pass numeric='x' missing='unknown'"):
        nb.run(column(tmp_path, ["unknown"] * 1500 + [i / 8 for i in range(3000)]), "y")


def test_ordinary_columns_get_no_advice(caplog):
    assert len(read(PENGUINS, label="species")) == 344
    assert not caplog.messages


@pytest.mark.parametrize(
    ("labels", "expected"),
    [("0 1.0", [0, 1]), ("true False", [True, False]), ("01 2", ["01", "2"]), ("a 2", ["a", "2"])],
)
def test_labels_keep_a_type(tmp_path, labels, expected):
    found = [
        record["y"] for record in read(column(tmp_path, labels.split(), "k"), label="k", ignore="y")
    ]
    assert [(type(label), label) for label in found] == [(type(e), e) for e in expected]


def test_large_ids_are_exact(tmp_path):
    path = saved(tmp_path, '{"id": 9007199254740993}\n{"id": -5}\n', "data.jsonl")
    (rows,) = Reader(path, ReadOptions(id="id"))
    assert rows.ids.to_pylist() == [2**53 + 1, -5]


def test_times_are_seconds(tmp_path):
    moment = datetime(2024, 3, 1, 9, 30, tzinfo=UTC)
    pq.write_table(pa.table({"x": [moment] * 3}), tmp_path / "data.parquet")
    text = column(tmp_path, ["2024-03-01T10:30:00+01:00", "2024-03-01 09:30", moment.timestamp()])
    for path in text, tmp_path / "data.parquet":
        (rows,) = Reader(path, ReadOptions(time="x"))
        assert rows.times.tolist() == [moment.timestamp()] * 3
        assert "x" not in rows.features.schema.names


def test_a_misspelt_column_gets_a_suggestion():
    with pytest.raises(SourceError, match=r"label='specie'; did you mean 'species'\?"):
        read(PENGUINS, label="specie")


def test_readings_can_be_imposed_on_another_file(tmp_path):
    first = Reader(saved(tmp_path, "zip,size\n01234,1\n", "first.csv"))
    records_of(first)
    readings = pickle.loads(pickle.dumps(first.readings))
    second = Reader(saved(tmp_path, "ZIP,other\n90210,2\n"), readings=readings)
    assert records_of(second) == [{"zip": "90210", "other": 2}]


def test_other_columns_can_be_passed_over(tmp_path):
    path = saved(tmp_path, "Size,note\n1,2\n3,a word\n4,5\n")
    reader = Reader(path, readings={"size": Reading.NUMERIC}, only_readings=True)
    assert records_of(reader) == [{"size": 1}, {"size": 3}, {"size": 4}]


def test_readings_unite_unless_they_conflict():
    empty, numeric, category = (
        {"x": r} for r in (Reading.EMPTY, Reading.NUMERIC, Reading.CATEGORY)
    )
    assert unite_readings({"a": empty, "b": numeric, "c": empty}) == numeric
    with pytest.raises(SourceError, match="numeric in b but as category in c"):
        unite_readings({"a": empty, "b": numeric, "c": category})


def test_row_groups_keep_their_row_numbers(tmp_path):
    pq.write_table(pa.table({"x": range(10)}), tmp_path / "data.parquet", row_group_size=4)
    blocks = list(Reader(tmp_path / "data.parquet", row_groups=[0, 2]))
    assert [rows.places["row"].tolist() for rows in blocks] == [[1, 2, 3, 4], [9, 10]]
    assert blocks[1].features["x"].to_pylist() == [8, 9]
