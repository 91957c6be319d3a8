"""A model remembers how its data was read, and says when other data is not like it."""

import doctest
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import stream_nb as nb
from stream_nb.errors import SourceError
from stream_nb.schema import Column, Reading, Schema
from stream_nb.schema.schema import IGNORED, WEIGHT, kept
from stream_nb.scorer import Scorer
from stream_nb.sources import ReadOptions, options
from stream_nb.sources.resolving import reader_for, remember, resolve
from tests.sources.reading import records_of, saved
from tests.support.fuzzing import forge

FRUIT = "mass,colour,kind\n5.0,green,pear\n5.2,green,pear\n-1,green,pear\n7.5,purple,plum\n"


def learned(source, model=None, **reading):
    flags = ReadOptions(label="kind", **reading)
    model, _ = resolve(None, flags, model)
    reader = reader_for(source, model, flags)
    for rows in reader:
        model.learn_read(rows.frame, rows.labels)
        remember(model, reader)
    return model


def asked(source, model, **reading):
    return records_of(Scorer(model, options=ReadOptions(**reading)).reader(source))


def test_markers_last_through_a_snapshot_and_any_format(tmp_path):
    learned(saved(tmp_path, FRUIT), missing=["-1", "tbd"]).save(tmp_path / "model.arrow")
    model, query = nb.load(tmp_path / "model.arrow"), {"mass": -1.0, "colour": "tbd"}
    pq.write_table(pa.Table.from_pylist([query]), tmp_path / "new.parquet")
    for source in saved(tmp_path, "mass,colour\n-1.0,tbd\n"), [query], tmp_path / "new.parquet":
        assert asked(source, model) == [{}]
        assert asked(source, model, missing="x") == [query]


def test_advice_keeps_the_markers_in_use(tmp_path):
    model = learned(saved(tmp_path, FRUIT), missing="-1")
    with pytest.raises(nb.SourceError, match=r"missing=\['-1', 'tbd'\] or ignore='mass'"):
        asked(saved(tmp_path, "mass\ntbd\n"), model)


def test_a_merge_knows_the_markers_of_both(tmp_path):
    path = saved(tmp_path, FRUIT)
    model = learned(path, missing="-1") + learned(path)
    assert asked(saved(tmp_path, "mass\n-1\nNA\n2\n"), model) == [{}, {}, {"mass": 2}]


def test_a_category_that_looks_missing_is_found_in_csv(tmp_path):
    model = learned([{"region": "NA", "kind": "a"}, {"region": "EU", "kind": "b"}])
    path = saved(tmp_path, "region\nNA\n")
    assert asked(path, model) == [{"region": "NA"}]
    assert asked(path, model, missing="NA") == [{}]


def test_new_sentences_are_no_surprise_to_an_adaptive_model(caplog):
    model = nb.AdaptiveBayes()
    model.learn_one({"note": "tea at four"}, "a")
    assert asked([{"note": "tea at five"}], model) and not caplog.messages


def test_the_decimal_mark_serves_a_file_that_proves_none(tmp_path):
    model = learned(saved(tmp_path, "mass;kind\n1.234,5;a\n2,5;b\n"))
    assert asked(saved(tmp_path, "mass\tx\n1.250\t1\n"), model) == [{"mass": 1250}]
    assert asked(saved(tmp_path, "mass\tx\n1.250\t1\n"), model, decimal=".") == [{"mass": 1.25}]
    assert asked(saved(tmp_path, "mass,x\n1.250,1\n2.5,1\n"), model)[0] == {"mass": 1.25}


def test_ignored_columns_stay_out_of_further_training(tmp_path):
    path = saved(tmp_path, "n,t,leak,mass,kind\n1,5,a,2,a\n2,6,b,3,b\n")
    model = learned(path, id="n", time="t", ignore="leak")
    assert learned(path, model).families.keys() == {"mass"}
    assert learned(path, model, numeric="t").families.keys() == {"mass", "t"}


def test_hashed_codes_are_read_as_they_were(tmp_path):
    path = saved(tmp_path, "z,kind\n1,a\n2,b\n")
    model = learned(path, nb.NaiveBayes({"z": nb.Categorical(buckets=64)}))
    assert asked(path, model) == [{"z": "1"}, {"z": "2"}]


def test_accents_are_read_as_they_were_learned(tmp_path):
    for town in "Köln", "Ko\u0308ln":
        model = nb.NaiveBayes()
        model.learn_one({"town": town}, "a")
        pq.write_table(pa.table({"town": ["Ko\u0308ln"]}), tmp_path / "new.parquet")
        for source in [{"town": "Ko\u0308ln"}], tmp_path / "new.parquet":
            assert asked(source, model) == [{"town": town}]


def as_first_release(header):
    del header["schema"]
    header["format_version"] = 1


@pytest.mark.parametrize(
    ("known", "expected"), [("Gold Member", "Gold Member"), (["Gold Member"], ["Gold Member"])]
)
def test_a_released_model_has_its_lists_read_as_before(known, expected):
    model = nb.NaiveBayes({"tags": nb.Text()})
    model.learn_one({"tags": known}, "a")
    assert asked([{"tags": ["Gold Member"]}], model) == [{"tags": ["Gold Member"]}]
    model = nb.from_arrow(forge(model.to_arrow(), edit_header=as_first_release))
    assert asked([{"tags": ["Gold Member"]}], model) == [{"tags": expected}]


def test_a_text_can_mix_strings_and_lists():
    records = [{"tags": "Gold Member", "kind": "a"}, {"tags": ["Gold Member"], "kind": "b"}]
    model = learned(records, text="tags")
    assert {row["value"] for row in model.table("tags")} == {"gold", "member", "Gold Member"}


def test_a_vocabulary_is_matched_whatever_the_case(tmp_path, caplog):
    model = nb.MultinomialNB()
    model.learn_one({"tea": 2}, "a")
    assert asked([{"Tea": 1}, {"tea": 2, "who": "me"}], model) == [{"tea": 1}, {"tea": 2}]
    with pytest.raises(nb.SourceError, match="none of the model's features"):
        asked(saved(tmp_path, "jam,rye\n1,2\n"), model)
    assert asked([{"jam": 1}], model) == [{}] and "are the priors" in caplog.text


@pytest.mark.parametrize("text", ["a,b\n1,2\n", '{"a": 1}\n'])
def test_the_wrong_file_gives_no_rows(tmp_path, model, text):
    with pytest.raises(nb.SourceError, match="none of the model's features"):
        next(iter(Scorer(model).reader(saved(tmp_path, text, "data"))))


def test_the_wrong_stream_is_named_before_its_end(model, caplog):
    reader = Scorer(model).reader(iter([{"a": 1}] * 101))
    with pytest.raises(nb.SourceError, match="none of the model's features"):
        for number, record in enumerate(reader.dicts()):
            assert ("are the priors" in caplog.text) == (number == 100)
            reader.read_dict(record)


@pytest.mark.parametrize("before", [0, 400_000])
def test_mostly_unknown_values_get_one_warning(tmp_path, caplog, before):
    model = learned(saved(tmp_path, FRUIT))
    asked(saved(tmp_path, "mass,colour\n" + "1,green\n1,purple\n1,blue\n" * 50), model)
    assert not caplog.messages
    text = "mass,colour\n" + "1,green\n" * before + "1,GREEN\n" * (before or 2)
    assert list(Scorer(model).reader(saved(tmp_path, text)))
    (message,) = caplog.messages
    assert "'colour', such as 'GREEN'" in message and "'green'" in message


def test_a_second_spelling_of_a_label_is_refused_however_late(tmp_path):
    with pytest.raises(SourceError, match=r"'pear\.' beside 'pear'"):
        learned(saved(tmp_path, FRUIT + "5.5,green,pear\n" * 5000 + "5,green,pear.\n"))


def test_a_reader_can_take_up_another_model():
    old, new = learned([{"a": 1, "kind": "x"}]), learned([{"b": "7", "kind": "x"}])
    reader = Scorer(old).reader(iter(()))
    assert reader.read_dict({"a": 1, "b": 7})[0] == {"a": 1}
    reader.use(Scorer(new).schema)
    assert reader.read_dict({"a": 1, "b": 7})[0] == {"b": "7"}


COLUMNS = st.sampled_from(
    [
        *(IGNORED, WEIGHT, Column(keeps_type=True), Column(splits_lists=True)),
        *(Column(reading=reading) for reading in (Reading.NUMERIC, Reading.CATEGORY)),
    ]
)
SCHEMAS = st.builds(
    kept,
    st.dictionaries(st.sampled_from("abc"), COLUMNS),
    st.sets(st.sampled_from([None, "-1", "x"])),
    st.sets(st.sampled_from(".,")),
)


@given(SCHEMAS, SCHEMAS, SCHEMAS)
def test_uniting_is_order_free(a, b, c):
    assert (a + b) + c == c + (b + a) == a + (b + c)
    assert a + Schema() == a
    assert Schema.from_json(json.loads(json.dumps((a + b).to_json()))) == a + b


@pytest.mark.parametrize(
    "value",
    [[], {}, *(Schema().to_json() | part for part in [{"missing": [1]}, {"columns": {"a": 1}}])],
)
def test_a_malformed_schema_is_refused(value):
    with pytest.raises(ValueError, match="malformed"):
        Schema.from_json(value)


def test_docstring_examples():
    outcome = doctest.testmod(options)
    assert outcome.attempted and not outcome.failed
