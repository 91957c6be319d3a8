"""Snapshots whose checksum is right, but whose statistics no learning could have given."""

import pytest

import stream_nb as nb
from tests.families.helpers import draw_rows, model_of
from tests.support.fuzzing import forge


def forged(family, statistic, changes):
    """Change the first row of a statistic."""

    def edit(rows):
        next(row for row in rows if row["statistic"] == statistic).update(changes)

    return forge(model_of(family, draw_rows(family, 40, holes=0.1)).to_arrow(), edit)


def test_the_forger_itself_does_no_damage():
    assert nb.from_arrow(forged(nb.Pairs(), "pairs", {})).classes == [0, 1, 2]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("family", "statistic", "changes", "reason"),
    [
        (nb.Histogram(8), "levels", {"value": "-1"}, "level of a grid"),
        (nb.Histogram(8), "levels", {"value": "99999999999"}, "level of a grid"),
        (nb.Histogram(8), "bins", {"value": "1e200"}, "does not fit"),
        (nb.Histogram(8), "bins", {"value": "x", "value_type": "str"}, "does not fit"),
        (nb.Histogram(8), "bins", {"weight": 1e9}, "exceed their totals"),
        (nb.Pairs(4), "pairs", {"value": '[1.0,"nobody",2.0]'}, "not learned"),
        (nb.Pairs(4), "margins", {"value": "3", "value_type": "int"}, "not learned"),
        (nb.Pairs(4), "categories", {"weight": 1e9}, "exceed their totals"),
        (nb.JointGaussian(), "comoments", {"value": "nobody"}, "not another feature"),
        (nb.JointGaussian(), "comoments", {"m2": 123.0}, "disagree"),
        (nb.JointGaussian(), "comoments", {"mean": float("inf")}, "out of range"),
    ],
)
def test_it_is_refused(family, statistic, changes, reason):
    with pytest.raises(nb.SnapshotError, match=reason):
        nb.from_arrow(forged(family, statistic, changes))
