import numpy as np
import pytest

import stream_nb as nb


def accuracy_and_loss(model, table):
    answers = model.predict_learn_many(table.drop_columns("label"), table["label"])
    probabilities = np.nan_to_num(np.column_stack([column.to_numpy() for column in answers]))
    truth = np.searchsorted(model.classes, table["label"].to_pylist())
    given = probabilities[np.arange(len(truth)), truth]
    return np.mean(probabilities.argmax(axis=1) == truth), -np.log(given.clip(1e-6)).mean()


def shuffled(table):
    return table.take(np.random.default_rng(0).permutation(len(table))[:20_000])


# The best figures of River's adaptive random forests: see benchmarks/adaptive_data.py.
@pytest.mark.parametrize(
    ("name", "order", "accuracy", "loss"),
    [
        ("electricity", None, 0.897, 0.272),
        ("weather", None, 0.790, 0.456),
        ("adult", shuffled, 0.841, 0.359),
        ("spambase", shuffled, 0.917, 0.286),
    ],
)
def test_beats_the_forests(real_data, name, order, accuracy, loss):
    table = order(real_data(name)) if order else real_data(name)
    ours = accuracy_and_loss(nb.AdaptiveBayes(), table)
    assert ours[0] > accuracy and ours[1] < loss


@pytest.mark.parametrize("name", ["sms_spam", "reuters_r8"])
@pytest.mark.parametrize("features", [None, {"text": nb.Text()}])
def test_beats_the_multinomial_on_text(real_data, name, features):
    table = shuffled(real_data(name))
    ours = accuracy_and_loss(nb.AdaptiveBayes(features), table)
    theirs = accuracy_and_loss(nb.NaiveBayes(nominal=nb.Text()), table)
    assert ours[0] >= theirs[0] and ours[1] < theirs[1]
