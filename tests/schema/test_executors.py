"""Dicts are read one at a time as a batch of them would be, and keep their types."""

import json
from collections import OrderedDict
from datetime import UTC, datetime
from decimal import Decimal
from types import MappingProxyType

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import stream_nb as nb
from stream_nb.sources import Reader, ReadOptions

VALUES = st.sampled_from(
    [
        *(None, 0, 7, -999, 2**70, 1.5, 7.0, -999.0, float("nan"), float("inf"), True, False),
        *("a", "7", "007", "1.5", "1,5", "-999", "NA", "?", "true", "Ko\u0308ln", "a b", ""),
        *(["Tea", None], {"k": 1}, {"k": "a"}, "2024-03-01", "1/25/2024", "A/5 21"),
    ]
)
OPTIONS = st.sampled_from(
    [
        *({}, {"missing": ["-999", "a"]}, {"decimal": ","}, {"label": "x", "string": "x"}),
        *({option: "x"} for option in ("numeric", "text", "string", "ignore", "time")),
    ]
)


def reader(source=None, **options):
    return Reader(iter(()) if source is None else source, ReadOptions(**options))


def one_by_one(source, **options):
    dicts, read = reader(source, **options), []
    for record in dicts.dicts():
        try:
            features, label, _, time = dicts.read_dict(record)
            read.append((features, label, time))
        except nb.RecordError:
            read.append("refused")
    return read


def in_batches(path, **options):
    read = []
    for rows in filter(None, Reader(path, ReadOptions(**options)).batches()):
        for row, x in enumerate(rows.features.to_pylist() or [{}] * len(rows)):
            label = None if rows.labels is None else rows.labels[row].as_py()
            time = None if rows.times is None or np.isnan(rows.times[row]) else rows.times[row]
            features = {name: value for name, value in x.items() if value is not None}
            read.append("refused" if row in rows.faults else (features, label, time))
    return read


@pytest.mark.slow
@settings(max_examples=150)
@given(st.lists(st.dictionaries(st.sampled_from("xz"), VALUES), min_size=1, max_size=5), OPTIONS)
def test_a_list_of_dicts_reads_as_its_json_lines_do(tmp_path_factory, records, options):
    path = tmp_path_factory.getbasetemp() / "dicts.jsonl"
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    assert one_by_one(records, **options) == in_batches(path, **options)


def test_keys_keep_their_type():
    records = [{0: 1.5, ("a", 1): "x", "c": 7, "y": 7}, {"0": 2, "c": "7", "y": ("b", 2)}]
    assert one_by_one(iter(records), label="y", categorical="c") == [
        ({0: 1.5, ("a", 1): "x", "c": 7}, 7, None),
        ({"0": 2, "c": "7"}, ("b", 2), None),
    ]


def test_other_libraries_values_are_plain_ones():
    record = {"a": np.float32(0.5), "b": np.int64(2), "c": Decimal("1.25"), "d": np.str_("x")}
    record |= {"e": np.bool_(True), "f": np.float32("nan"), "g": MappingProxyType({"h": 1})}
    plain = {"a": 0.5, "b": 2, "c": 1.25, "d": "x", "e": True, "g.h": 1}
    assert one_by_one(iter([record, OrderedDict(record)])) == [(plain, None, None)] * 2


def test_times_in_any_form():
    moment = datetime(2024, 3, 1, 9, 30, tzinfo=UTC)
    forms = [moment, moment.replace(tzinfo=None), moment.isoformat(), moment.timestamp()]
    forms += [np.datetime64("2024-03-01T09:30", "ns"), str(int(moment.timestamp()))]
    read = one_by_one(iter({"t": form} for form in forms), time="t")
    assert [time for _, _, time in read] == [moment.timestamp()] * 6


def test_an_id_takes_the_type_of_the_first():
    dicts = reader(id="id")
    assert [dicts.read_dict({"id": key})[2] for key in (7, "7", "e1", (1, 2))] == [
        7,
        7,
        "e1",
        (1, 2),
    ]


def test_a_list_is_sampled_ahead_and_an_iterator_is_not():
    records = [{"zip": 90210}, {"zip": "none given"}, {"zip": "SW1"}]
    assert one_by_one(records)[0] == ({"zip": "90210"}, None, None)
    assert one_by_one(iter(records))[1] == "refused"


def test_a_refused_record_changes_nothing():
    dicts = reader(time="t")
    dicts.read_dict({"x": 1})
    before = dicts.bookmark()()
    with pytest.raises(nb.RecordError, match="column 'x' holds 'word'"):
        dicts.read_dict({"new": "a", "t": "1/25/2024", "x": "word"})
    assert dicts.bookmark()() == before


def test_records_can_be_taken_back():
    dicts = reader()
    dicts.read_dict({"x": 1})
    dicts.mark()
    dicts.read_dict({"new": 1})
    dicts.undo()
    assert dicts.read_dict({"x": 2, "NEW": "a"})[0] == {"x": 2, "NEW": "a"}


def test_names_match_whatever_their_case_but_only_once():
    dicts = reader(numeric="body_mass")
    assert dicts.read_dict({" Body Mass": 1})[0] == {"body_mass": 1}
    with pytest.raises(nb.RecordError, match="appears twice"):
        dicts.read_dict({" Body Mass": 1, "body_mass": 2})


def test_records_past_a_limit_are_refused():
    cycle = {}
    cycle["again"] = cycle
    for record, why in [
        (cycle, "32 levels"),
        ({"n" * 2000: 1}, "1024 bytes"),
        (dict.fromkeys(range(10_001), 1), "10,000 different fields"),
        ({"x": 10**5000}, "not a finite number"),
    ]:
        with pytest.raises(nb.RecordError, match=why):
            reader().read_dict(record)


def test_dicts_get_the_notices_that_a_file_does(caplog):
    one_by_one(iter({"day": "2024-03-01", "x": i / 8 if i else "unknown"} for i in range(100)))
    assert "'day' holds timestamps" in caplog.text and "numeric='x'" in caplog.text
