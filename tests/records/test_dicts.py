"""CPython lays dicts out in several ways, and each is read as its items say."""

from collections import OrderedDict

import pytest

import stream_nb as nb


class Holder:
    """Its instances share their keys."""


def with_holes(items):
    record = {"first": 0.0} | items | {"last": 0.0}
    del record["first"], record["last"]
    record["b"] = record.pop("b")
    return record


def with_shared_keys(items):
    holder = Holder()
    for name, value in items.items():
        setattr(holder, name, value)
    return vars(holder)


def once_mixed(items):
    record = {0: 0.0} | items
    del record[0]
    return record


@pytest.mark.parametrize("make", [with_holes, with_shared_keys, once_mixed, OrderedDict])
@pytest.mark.parametrize("width", [0, 300])
def test_a_dict_is_read_whatever_its_layout(make, width):
    plain, other = nb.NaiveBayes(), nb.NaiveBayes()
    for n in range(6):
        items = {"a": n / 2, "b": n * n, "c": "xy"[n % 2]} | {f"f{i}": n * i for i in range(width)}
        assert other.predict_proba_one(make(items)) == pytest.approx(plain.predict_proba_one(items))
        plain.learn_one(items, n % 2)
        other.learn_one(make(items), n % 2)
    assert all(other.table(name) == plain.table(name) for name in items)
