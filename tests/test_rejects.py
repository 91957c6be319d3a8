"""One way finds the bad rows of a batch, whoever refuses them."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stream_nb.errors import RecordError, SourceError
from stream_nb.rejects import Rejects
from stream_nb.sources import Reader, ReadOptions


def read(values):
    reader = Reader([{"n": value} for value in values], ReadOptions(numeric=["n"]))
    [rows] = filter(None, reader.batches())
    return rows


def taking(rows, taken, names_row=True):
    """All or nothing, as a model takes a batch. It refuses a negative number."""

    def work(run):
        numbers = rows[run].features["n"].to_pylist()
        for row, number in enumerate(numbers):
            if number < 0:
                raise RecordError("negative", "n", row if names_row else None)
        taken.extend(numbers)

    return work


@given(
    st.lists(st.sampled_from([1, 2, 3, -1, "many"]), min_size=1, max_size=40),
    st.none() | st.integers(1, 5),
    st.booleans(),
)
def test_each_row_is_taken_or_set_aside_once_and_in_order(values, most, names_row):
    rows, taken, rejects = read(values), [], Rejects(allowed=True)
    rejects.isolate(rows, taking(rows, taken, names_row), most)
    assert taken == [value for value in values if value in (1, 2, 3)]
    bad = [line for line, value in enumerate(values, 1) if value in (-1, "many")]
    assert [reject.place[0][1] for reject in rejects.held] == bad


def test_where_none_is_allowed_the_first_raises_after_the_rows_before_it():
    rows, taken = read([1, 2, -1, "many", 3]), []
    with pytest.raises(SourceError, match=r" 3: negative \(`rejects` sets"):
        Rejects(allowed=False).isolate(rows, taking(rows, taken))
    assert taken == [1, 2]


def test_the_sum_is_saved_in_order_with_each_record_once(tmp_path):
    rows, total = read([-1, -2, -3]), Rejects(allowed=True)
    for row in 2, 0, 2:
        part = Rejects(allowed=True)
        part.add(rows, row, "negative")
        total += part
    total.save(tmp_path / "bad.jsonl")
    written = map(json.loads, (tmp_path / "bad.jsonl").read_text().splitlines())
    assert [json.loads(line["record"]) for line in written] == [{"n": -1}, {"n": -3}]
    assert total.count == 2
