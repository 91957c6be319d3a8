import itertools
import json

import numpy as np
import pyarrow as pa
import pytest

import stream_nb as nb
from tests.adaptive.streams import as_records, mixed, trained

RECORDS, LABELS = mixed(600)
QUERIES, ANSWERS = mixed(1500, seed=1)


def weights_of(model):
    header = json.loads(model.to_arrow().schema.metadata[b"stream_nb"])
    return {(role, key): rest for role, key, *rest in header["state"]["weights"]}


def counts_of(model, view):
    rows = [row for row in model.to_arrow().to_pylist() if row["view"] == view]
    return {(r["statistic"], r["feature"], r["value"], r["label"]): r["weight"] for r in rows}


def shards(*edges):
    return [trained(RECORDS[a:b], LABELS[a:b]) for a, b in itertools.pairwise(edges)]


@pytest.mark.slow
def test_the_empty_model_is_the_identity():
    (model,) = shards(0, 100)
    for total in model + nb.AdaptiveBayes(), nb.AdaptiveBayes() + model:
        assert total.to_bytes() == model.to_bytes()


@pytest.mark.slow
@pytest.mark.parametrize("view", ["plain", "histogram", "pairs"])
def test_views_that_never_forget_merge_exactly(view):
    single = counts_of(trained(RECORDS, LABELS), view)
    assert single
    assert counts_of(nb.merge(shards(0, 1, 200, 200, 600)), view) == single


@pytest.mark.slow
def test_weights_are_averaged_in_proportion_to_their_records():
    small, large = shards(0, 100, 600)
    merged = weights_of(small + large)
    for key, (value, _, records) in weights_of(small).items():
        other, _, others = weights_of(large)[key]
        assert merged[key][0] == pytest.approx(
            np.average([value, other], weights=[records, others])
        )
        assert merged[key][2] == records + others


def test_order_and_grouping_do_not_matter():
    a, b, c = shards(0, 100, 350, 600)
    one, other = (a + b) + c, c + (b + a)
    for x in QUERIES[:50]:
        assert one.predict_proba_one(x) == pytest.approx(other.predict_proba_one(x), abs=1e-9)


@pytest.mark.slow
def test_shards_come_within_a_point_of_one_stream():
    records, labels = mixed(6000, seed=2)
    parts = [trained(records[i::6], labels[i::6]) for i in range(6)]
    merged, single = (
        np.mean(np.array(model.predict_many(pa.Table.from_pylist(QUERIES))) == ANSWERS)
        for model in (nb.merge(parts), trained(records, labels))
    )
    assert merged > single - 0.01 > 0.7


def test_shards_of_one_class_each_predict_with_the_first_weights():
    parts = [
        trained(
            *zip(*[(x, y) for x, y in zip(RECORDS, LABELS, strict=True) if y == only], strict=True)
        )
        for only in "cab"
    ]
    model = nb.merge(parts)
    assert model.trust["recent"] == model.trust["last labels"] == 0
    assert np.mean([model.predict_one(x) == y for x, y in zip(QUERIES, ANSWERS, strict=True)]) > 0.7


def test_a_merge_drops_the_views_that_the_union_is_too_wide_for():
    rng, labels = np.random.default_rng(0), [0, 1] * 10
    left = trained(as_records(rng.normal(size=(20, 20))), labels)
    right = trained(
        [{f"x{k}": v for k, v in x.items()} for x in as_records(rng.normal(size=(20, 20)))], labels
    )
    assert "pairs" in left.trust and "pairs" in right.trust
    total = left + right
    assert "pairs" not in total.trust and "joint" in total.trust
    assert (left + total).trust.keys() == total.trust.keys()


def test_a_conflict_changes_nothing():
    (model,) = shards(0, 50)
    before = model.to_bytes()
    with pytest.raises(nb.MergeError, match="size"):
        model += trained([{"size": "large"}], ["new"])
    with pytest.raises(nb.MergeError, match="features"):
        model += nb.AdaptiveBayes({"id": nb.Ignore()})
    with pytest.raises(nb.MergeError, match="NaiveBayes"):
        model += nb.NaiveBayes()
    assert model.to_bytes() == before
