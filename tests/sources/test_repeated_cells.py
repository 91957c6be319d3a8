"""A long column of categories is read by its distinct cells, which must change no answer."""

import json

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import stream_nb as nb
from stream_nb.cells import text_column
from stream_nb.cells.scanners import number_distinct
from stream_nb.records import arrays
from stream_nb.sources import Reader, ReadOptions

WORDS = ["a", "NA", "", "?", "7", "caf\u00e9", "cafe\u0301", "12345678", "123456789", None, 7, True]


@given(st.lists(st.tuples(st.text("a\0", max_size=18), st.integers(1, 2))), st.data())
def test_cells_are_numbered_by_text_and_tag_as_they_first_appear(cells, data):
    offsets, heap = arrays.string_parts(arrays.from_strings([text for text, _ in cells]))
    tags, most = (
        np.array([tag for _, tag in cells], np.uint8),
        data.draw(st.integers(0, len(cells))),
    )
    found = number_distinct(heap, offsets[:-1], offsets[1:], tags, most)
    distinct = list(dict.fromkeys(cells))
    expected = list(map(distinct.index, cells)), list(map(cells.index, distinct))
    assert (found and (found[0].tolist(), found[1].tolist())) == (
        expected if len(distinct) <= most else None
    )


def write_records(path, *, with_faults):
    random = np.random.default_rng(0)
    records = [
        {"word": WORDS[word], "code": f"c{code}", "x": word + code, "label": "ab"[word % 2]}
        for word, code in random.integers([len(WORDS), 400], size=(3000, 2)).tolist()
    ]
    if with_faults:
        records[2000]["word"] = ["a", "list"]
        records[2500] |= {"code": "new", "x": 1e300}
        records[2501] |= {"code": "newer"}
        records[2502] |= {"code": "new"}
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def test_repeats_are_read_as_a_dictionary(tmp_path):
    source = write_records(tmp_path / "in.jsonl", with_faults=False)
    first = next(iter(Reader(source, ReadOptions(label="label"))))
    assert pa.types.is_dictionary(first.features["code"].type)


@pytest.mark.slow
@pytest.mark.parametrize("with_faults", [False, True])
@pytest.mark.parametrize("missing", [None, ["?", "7"]])
@pytest.mark.parametrize(
    "new_model",
    [
        nb.NaiveBayes,
        nb.AdaptiveBayes,
        lambda: nb.NaiveBayes(half_life=3),
        lambda: nb.NaiveBayes(nominal=nb.Pairs()),
        lambda: nb.NaiveBayes(nominal=nb.Categorical(max_categories=390)),
    ],
)
def test_a_run_answers_the_same(tmp_path, monkeypatch, new_model, missing, with_faults):
    source = write_records(tmp_path / "in.jsonl", with_faults=with_faults)
    out, rejects = tmp_path / "out.jsonl", tmp_path / "rejects.jsonl"

    def written():
        nb.run(source, "label", model=new_model(), out=out, rejects=rejects, missing=missing)
        return out.read_text().splitlines(), rejects.read_text().splitlines()

    by_distinct_cells = written()
    monkeypatch.setattr(text_column, "_LEAST_ENCODED_ROWS", 10**6)
    assert by_distinct_cells == written()
    assert len(by_distinct_cells[0]) > 2000


@pytest.mark.parametrize("make_model", [nb.NaiveBayes, nb.AdaptiveBayes])
def test_a_dictionary_that_no_family_takes_is_missing_or_refused(make_model):
    model, labels = make_model(), ["a", "b"]
    model.learn_many(pa.table({"c": pa.nulls(2).dictionary_encode(), "x": [1.0, 9.0]}), labels)
    assert list(model.families) == ["x"]
    days = pa.table({"c": pa.array([0, 0], pa.date32()).dictionary_encode(), "x": [1.0, 9.0]})
    assert model.predict_many(days) == model.predict_many(days.select(["x"]))
    with pytest.raises(nb.RecordError, match="is not a number, a string or a boolean"):
        model.learn_many(days, labels)
