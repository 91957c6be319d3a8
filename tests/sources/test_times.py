"""Dates that prove their order are read, and the others get the cause."""

from datetime import UTC, datetime, timedelta

import pyarrow as pa
import pytest

from stream_nb.sources import Reader, ReadOptions, SourceError
from tests.sources.reading import saved


def times(tmp_path, values, **options):
    path = saved(tmp_path, "t;x\n" + "".join(f"{value};1\n" for value in values))
    return [t for rows in Reader(path, ReadOptions(time="t", **options)) for t in rows.times]


def at(*parts):
    return datetime(*parts, tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    "values",
    [
        ["3/2/2021", "3/14/2021 9:05 PM"],
        ["02/03/21", "14/03/21 21:05:00"],
        ["2.3.2021", "14.03.2021 21:05"],
        ["2021/3/2", "2021/03/14 22:05 +01:00"],
        ["2-Mar-21", "Sun, 14 Mar 2021 21:05:00 GMT"],
        ["March 2, 2021 12:00 AM", "Mar 14 2021, 21:05"],
        ["20210302", "20210314210500"],
    ],
)
def test_dates_are_read(tmp_path, values):
    assert times(tmp_path, values) == [at(2021, 3, 2), at(2021, 3, 14, 21, 5)]


def test_a_date_in_doubt_needs_its_order(tmp_path):
    with pytest.raises(SourceError, match=r"line 3: .*'3/2/2021'.*dates='day-first'"):
        times(tmp_path, ["2/2/2021", "3/2/2021"])
    assert times(tmp_path, ["3/2/2021"], dates="day-first") == [at(2021, 2, 3)]
    assert times(tmp_path, ["3/2/2021"], dates="month-first") == [at(2021, 3, 2)]


def test_orders_cannot_be_mixed(tmp_path):
    with pytest.raises(SourceError, match=r"'14/3/2021', which is not a month-first date"):
        times(tmp_path, ["3/14/2021", "14/3/2021"])


def test_numbers_are_dates_only_if_the_first_all_are(tmp_path):
    assert times(tmp_path, [20210331, 20210332]) == [20210331, 20210332]
    values = [20210331] * 1000 + [20210332]
    with pytest.raises(SourceError, match="dates='numbers'"):
        times(tmp_path, values)
    assert times(tmp_path, values, dates="numbers") == values


def test_the_order_is_kept_in_a_bookmark():
    first, second = (Reader(iter(()), ReadOptions(time="t")) for _ in range(2))
    first.read_dict({"t": "14/3/2021"})
    second.restore(first.bookmark()())
    assert second.read_dict({"t": "1/4/2021"})[3] == at(2021, 4, 1)


def test_durations_are_seconds_in_a_table_as_in_dicts():
    records = [{"t": timedelta(milliseconds=1500)}, {"t": timedelta(days=1)}]
    for source in records, pa.Table.from_pylist(records).to_reader():
        [rows] = Reader(source, ReadOptions(time="t"))
        assert rows.times.tolist() == [1.5, 86400]
