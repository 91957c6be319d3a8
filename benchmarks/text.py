"""Raw text, predicted then learned a document at a time, beside River's `BagOfWords` pipeline.

Long documents are bound by cache misses in the vocabulary.
"""

import numpy as np
from harness import Result, best_times, compare, main, real_data
from river import feature_extraction, naive_bayes
from rows import per_record, predict_then_learn

import stream_nb as nb

PEER = "River"


def accuracy(model, records) -> float:
    right = 0
    for x, y in records:
        right += model.predict_one(x) == y
        model.learn_one(x, y)
    return 100 * right / len(records)


def beside_river(name: str, quick: bool) -> list[Result]:
    table = real_data(name)
    if table is None:
        return []
    order = np.random.default_rng(0).permutation(len(table))[: 500 if quick else None]
    records = [({"text": row["text"]}, row["label"]) for row in table.take(order).to_pylist()]

    def river():
        return feature_extraction.BagOfWords(on="text") | naive_bayes.MultinomialNB()

    def swapped():
        return feature_extraction.BagOfWords(on="text") | nb.MultinomialNB()

    def ours():
        return nb.NaiveBayes({"text": nb.Text()})

    raw, piped, theirs = per_record(predict_then_learn, [ours, swapped, river], records, quick)
    right = (f"{accuracy(make_model(), records):.1f}%" for make_model in (ours, river))
    return [
        compare(name, raw, PEER, theirs, column="`Text()`"),
        compare(name, piped, PEER, theirs, column="our `MultinomialNB` in the pipeline"),
        Result(f"{name}, accuracy", next(right), PEER, next(right), column="`Text()`"),
    ]


def work_with_vocabulary(make_model, words: int, rows: int):
    """Predicts then learns records of 20 words, drawn by Zipf's law, once all have been seen."""
    rng = np.random.default_rng(0)
    model = make_model()
    for first in range(0, words, 20):
        model.learn_one({f"w{word}": 1 for word in range(first, first + 20)}, first // 20 % 5)
    ranks = np.exp(rng.uniform(0, np.log(words), size=(rows, 20))).astype(int)
    records = [({f"w{word}": 1 for word in row}, i % 5) for i, row in enumerate(ranks.tolist())]
    return lambda: predict_then_learn(model, records)


def measure(quick: bool) -> list[Result]:
    results = [*beside_river("sms_spam", quick), *beside_river("reuters_r8", quick)]
    rows = 1000 if quick else 10_000
    for model in nb.MultinomialNB, nb.BernoulliNB, nb.ComplementNB:
        works = [work_with_vocabulary(model, words, rows) for words in (1000, 100_000)]
        small, large = (seconds / rows for seconds in best_times(*works))
        headings = {"column": "100,000 words", "table": "records of 20 words"}
        results.append(
            compare(f"`{model.__name__}`", large, "itself, 1,000 words", small, **headings)
        )
    return results


if __name__ == "__main__":
    main(measure)
