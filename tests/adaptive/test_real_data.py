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


# The better of River's adaptive random forest with its defaults, and with 30 trees.
@pytest.mark.slow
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


@pytest.mark.slow
@pytest.mark.parametrize("name", ["sms_spam", "reuters_r8"])
@pytest.mark.parametrize("features", [None, {"text": nb.Text()}])
def test_beats_the_multinomial_on_text(real_data, name, features):
    table = shuffled(real_data(name))
    ours = accuracy_and_loss(nb.AdaptiveBayes(features), table)
    theirs = accuracy_and_loss(nb.NaiveBayes(nominal=nb.Text()), table)
    assert ours[0] >= theirs[0] and ours[1] < theirs[1]


@pytest.mark.slow
@pytest.mark.parametrize(("name", "least"), [("banking77", 0.825), ("reuters_r8", 0.95)])
def test_text_gains_from_its_corrections(real_data, name, least):
    assert accuracy_and_loss(nb.AdaptiveBayes(), shuffled(real_data(name)))[0] > least


def frozen_accuracy(model, table):
    predicted = model.predict_many(table.drop_columns("label"))
    return np.mean(np.array(predicted) == np.array(table["label"]))


def taught(model, table):
    model.learn_many(table.drop_columns("label"), table["label"])
    return model


@pytest.mark.slow
@pytest.mark.parametrize("name", ["electricity", "flights"])
def test_once_frozen_it_is_no_worse_than_the_textbook(real_data, name):
    table = real_data(name)[:50_000]
    table = table.select(
        [column for column in table.column_names if column not in ("t", "label_t")]
    )
    cut = int(0.7 * len(table))
    ours, theirs = (
        frozen_accuracy(taught(model, table[:cut]), table[cut:])
        for model in (nb.AdaptiveBayes(), nb.NaiveBayes())
    )
    assert ours > theirs - 0.015


@pytest.mark.slow
def test_shards_of_4000_rows_come_within_a_point_with_many_classes(real_data):
    table = shuffled(real_data("letter"))
    shards = [taught(nb.AdaptiveBayes(), table[at : at + 4000]) for at in (0, 4000, 8000)]
    merged, single = (
        frozen_accuracy(model, table[12_000:])
        for model in (nb.merge(shards), taught(nb.AdaptiveBayes(), table[:12_000]))
    )
    assert merged > single - 0.01
