import numpy as np
import pytest

from stream_nb.metrics import Decision
from stream_nb.metrics.decision import top_places

ANSWER = {"a": 0.25, "b": 0.6, "c": 0.15}


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, "b"),
        ({"positive": "c"}, "b"),
        ({"positive": "c", "threshold": 0.15}, "c"),
        ({"positive": "c", "threshold": 0.16}, "b"),
        ({"positive": "b", "threshold": 0.9}, "a"),
        ({"positive": "unseen", "threshold": 0.1}, "b"),
        ({"min_probability": 0.6}, "b"),
        ({"min_probability": 0.61}, None),
        ({"positive": "c", "threshold": 0.1, "min_probability": 0.5}, None),
    ],
)
def test_the_rule(settings, expected):
    assert Decision(**settings).answer(ANSWER) == (expected, ANSWER)


def test_top_keeps_the_likeliest_without_rescaling():
    assert list(Decision(top=2).answer(ANSWER)[1].items()) == [("b", 0.6), ("a", 0.25)]


@pytest.mark.parametrize(
    ("positive", "labels"),
    [("1", [0, 1]), ("1", [1, "1"]), ("True", [False, True]), ("1", [0.0, 1.0]), (1, ["0", "1"])],
)
def test_text_finds_a_number_or_a_boolean(positive, labels):
    assert Decision(positive).positive_place(labels) == 1


@pytest.mark.parametrize(
    "settings",
    [{"threshold": 0.5}, {"positive": 1, "threshold": 50}, {"min_probability": float("nan")}],
)
def test_settings_are_checked(settings):
    with pytest.raises(ValueError, match=list(settings)[-1]):
        Decision(**settings)


@pytest.mark.parametrize(("top", "kept"), [(1, ["c"]), (2, ["b", "c"]), (3, ["b", "a", "c"])])
def test_top_always_keeps_the_answer(top, kept):
    decision, labels = Decision("c", 0.1, top=top), list(ANSWER)
    assert list(decision.answer(ANSWER)[1]) == kept
    _, probabilities, decided = decision.answers(labels, np.array([list(ANSWER.values())]))
    assert [labels[place] for place in top_places(probabilities, decided, top)[0]] == kept


@pytest.mark.parametrize(
    ("settings", "chances", "expected"),
    [
        ({}, [0.2, 0.4, 0.4 + 1e-12], "b"),
        ({}, [0.2, 0.4, 0.4 + 1e-8], "c"),
        ({"positive": "a", "threshold": 0.9}, [0.6, 0.2, 0.2 + 1e-12], "b"),
        ({"positive": "a", "threshold": 0.9}, [0.6, 0.2, 0.2 + 1e-8], "c"),
    ],
)
def test_the_first_of_those_that_tie_wins(settings, chances, expected):
    decision, labels = Decision(**settings), list("abc")
    assert decision.answer(dict(zip(labels, chances, strict=True)))[0] == expected
    assert labels[decision.answers(labels, np.array([chances])).decided[0]] == expected
