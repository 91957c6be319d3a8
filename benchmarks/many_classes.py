"""1,500 classes with 25 words of their own each, and one record of each class.

Memory is the rise in a fresh process's peak. Our `predict_proba_one` mostly builds its answer.
"""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from functools import partial

from harness import Result, best_times, compare, main
from memory import peak_rise
from river import naive_bayes
from rows import learn

import stream_nb as nb

PEER = "River `MultinomialNB`"
WORDS = 25


def records(classes: int, *, as_text: bool = False) -> list[tuple[dict, int]]:
    words = [[f"class{label}word{i}" for i in range(WORDS)] for label in range(classes)]
    return [
        ({"text": " ".join(own)} if as_text else dict.fromkeys(own, 1), label)
        for label, own in enumerate(words)
    ]


def growth(kind: type, classes: int) -> int:
    model, stream = kind(), records(classes, as_text=kind is nb.AdaptiveBayes)
    return peak_rise(lambda: learn(model, stream))


def megabytes(kind: type, classes: int) -> str:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return f"{pool.submit(growth, kind, classes).result() / 1e6:.0f} MB"


def measure(quick: bool) -> list[Result]:
    classes = 300 if quick else 1500
    peer_size = megabytes(naive_bayes.MultinomialNB, classes)
    results = [
        Result(f"`{kind.__name__}`, memory", megabytes(kind, classes), PEER, peer_size)
        for kind in (nb.MultinomialNB, nb.AdaptiveBayes)
    ]
    ours, theirs, stream = nb.MultinomialNB(), naive_bayes.MultinomialNB(), records(classes)
    learn(ours, stream)
    learn(theirs, stream)
    x = stream[classes // 2][0]
    for method in "predict_proba_one", "predict_one":
        works = [partial(getattr(model, method), x) for model in (ours, theirs)]
        our_time, their_time = best_times(*works, rounds=1 if quick else 5)
        results.append(compare(f"`MultinomialNB`, `{method}`", our_time, PEER, their_time))
    return results


if __name__ == "__main__":
    main(measure)
