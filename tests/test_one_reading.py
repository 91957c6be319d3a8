"""Learn by any entry point and score by any other: the answers agree.

Dask and Spark keep the same law in tests/shards/cluster_laws.py.
"""

from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import stream_nb as nb
from tests.support.entry_points import FIRST, LEARNERS, SCORERS, Records, check_one_reading

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::RuntimeWarning")]


@pytest.mark.parametrize(
    ("learner", "scorer"),
    [*((name, "any") for name in LEARNERS), *(("any", name) for name in SCORERS)],
)
@settings(max_examples=settings().max_examples // 4)
@given(data=st.data())
def test_any_entry_point_agrees_with_any_other(learner, scorer, data):
    learner = data.draw(st.sampled_from([*LEARNERS])) if learner == "any" else learner
    scorer = data.draw(st.sampled_from([*SCORERS])) if scorer == "any" else scorer
    check_one_reading(data.draw, learner, scorer)


@pytest.mark.parametrize("learner", [name for name in LEARNERS if name != "sklearn"])
def test_every_entry_point_refuses_dates_under_a_bare_half_life(learner, tmp_path):
    days = [datetime(2024, 3, day, tzinfo=UTC) for day in (1, 2)]
    model = nb.NaiveBayes(half_life=7)
    with pytest.raises(ValueError, match="give the half-life a unit"):
        LEARNERS[learner](model, Records([FIRST] * 2, ["a", "b"], days), tmp_path)
    assert not model.classes


@pytest.mark.parametrize("scorer", ["predict_one", "Stream.predict"])
def test_a_model_with_no_schema_takes_the_names_of_one_record_exactly(scorer, tmp_path):
    learned = Records([{"colour": "red"}, {"colour": "green"}], ["a", "b"])
    model = LEARNERS["learn_one"](nb.NaiveBayes(), learned, tmp_path)
    asked = Records([{"colour": "red"}], ["a"], is_respelled=True)
    assert SCORERS[scorer](model, asked, tmp_path) == [{"a": 0.5, "b": 0.5}]


def test_the_label_may_be_named_in_another_spelling_than_the_model_remembers(tmp_path):
    (source := tmp_path / "in.csv").write_text("colour,Fruit\nred,cherry\ngreen,lime\n")
    model = nb.run(source, "Fruit").model
    assert nb.evaluate(source, model, label="fruit").accuracy == 1
