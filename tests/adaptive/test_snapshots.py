"""A saved model opens for good, and state that no stream could have given is refused."""

import json
import math
from pathlib import Path

import pyarrow as pa
import pytest

import stream_nb as nb
from stream_nb.snapshot.columns import METADATA_KEY, NUMBERS, TEXTS, Coded, checksum
from tests.adaptive.streams import mixed, trained

HERE = Path(__file__).parent


def test_a_model_saved_in_format_1_answers_and_learns_as_it_did():
    """If this fails the recipe has changed, and old files need the old one. Do not save it anew."""
    model = nb.load(HERE / "format_1.arrow")
    for x, y, answer in json.loads((HERE / "format_1.json").read_text()):
        assert model.predict_proba_one(x) == pytest.approx(answer, abs=1e-6)
        model.learn_one(x, y)


def forged(change):
    """A snapshot with the right checksum, after `change(header, rows)`."""
    table = trained(*mixed(12)).to_arrow()
    header, rows = json.loads(table.schema.metadata[METADATA_KEY]), table.to_pylist()
    change(header, rows)
    types = dict.fromkeys(TEXTS, pa.large_string()) | dict.fromkeys(NUMBERS, pa.float64())
    columns = {name: pa.array([row[name] for row in rows], types[name]) for name in types}
    coded = {name: Coded.of(columns[name]) for name in TEXTS if name != "value"}
    header["checksum"] = checksum(header, coded, columns)
    return pa.table(columns, metadata={METADATA_KEY: json.dumps(header)})


def test_the_forger_itself_does_no_damage():
    assert nb.from_arrow(forged(lambda header, rows: None)).trust == trained(*mixed(12)).trust


@pytest.mark.slow
@pytest.mark.parametrize(
    "weight",
    [
        ["view", '"prior"', math.nan, 1, 1],
        ["view", '"prior"', 1e300, 1, 1],
        ["view", '"prior"', 1, -1, 1],
        ["view", '"prior"', 1, 1, 0],
        ["view", '"prior"', "1", 1, 1],
        ["view", "{", 1, 1, 1],
        ["view", '"prior"', 1],
        ["error", '"usual"', -0.05, 0, 1],
        ["other", '"prior"', 1, 1, 1],
    ],
)
def test_an_unsound_weight_is_refused(weight):
    def add_weight(header, rows):
        header["state"] = {"weights": [*header["state"]["weights"], weight]}

    with pytest.raises(nb.SnapshotError, match="damaged"):
        nb.from_arrow(forged(add_weight))


@pytest.mark.slow
@pytest.mark.parametrize("state", [None, {}, {"weights": 3}])
def test_missing_weights_are_refused(state):
    with pytest.raises(nb.SnapshotError, match="damaged"):
        nb.from_arrow(forged(lambda header, rows: header.update(state=state)))


@pytest.mark.slow
@pytest.mark.parametrize("view", ["plain", "joint", "recent"])
def test_views_that_disagree_on_the_classes_are_refused(view):
    def lose_a_class(header, rows):
        rows[:] = [row for row in rows if (row["view"], row["label"]) != (view, "a")]

    with pytest.raises(nb.SnapshotError, match="classes of its view"):
        nb.from_arrow(forged(lose_a_class))


def test_a_view_that_forgets_by_time_is_refused():
    with pytest.raises(nb.SnapshotError, match="does not count records"):
        nb.from_arrow(forged(lambda header, rows: header["clocks"]["recent"].update(counts="time")))


@pytest.mark.slow
@pytest.mark.parametrize(
    "change",
    [
        lambda state: state["sets"].pop(),
        lambda state: state["sets"][0][0].__setitem__(0, math.inf),
        lambda state: state["sets"][0][0].pop(),
        lambda state: state["sets"][0][1].append(1.0),
        lambda state: state["sets"][0].__setitem__(2, -1),
        lambda state: state["blend"].update(delay=-1),
        lambda state: state["blend"].update(losses=[0.0]),
        lambda state: state["blend"]["overall"].update(squares=math.nan),
    ],
)
def test_unsound_sets_of_weights_are_refused(change):
    with pytest.raises(nb.SnapshotError, match="damaged"):
        nb.from_arrow(forged(lambda header, rows: change(header["state"])))


@pytest.mark.slow
@pytest.mark.parametrize("change", [{"value": "-1"}, {"value": "999999"}, {"mean": math.inf}])
def test_unsound_corrections_are_refused(change):
    def spoil(header, rows):
        next(row for row in rows if row["statistic"] == "errors").update(change)

    with pytest.raises(nb.SnapshotError, match="damaged"):
        nb.from_arrow(forged(spoil))


def test_a_model_saved_in_format_1_takes_up_the_new_views_in_time():
    model = nb.load(HERE / "format_1.arrow")
    assert not model.trust.keys() & {"tiles", "phrases"}
    names = {"size": "new size", "mass": "new mass", "note": "new note"}
    records, labels = mixed(900)
    for row, (x, y) in enumerate(zip(records, labels, strict=True)):
        model.learn_one({new: x[old] for old, new in names.items()}, y)
        if row == 400:
            assert model.trust["tiles"] == model.trust["phrases"] == 0
    assert model.trust["phrases"] != 0
    assert model.trust["last labels"] != 0
