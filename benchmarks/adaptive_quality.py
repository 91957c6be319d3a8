"""A figure is accuracy in % and log loss (clipped at 1e-6). No prediction counts as wrong.

At a delay of D, a label comes after D more rows, and the first D + 1 rows are not scored. Our
models go through `run`, and are not told D. A frozen model is `train` on the first 70% of the rows,
then `predict` on the rest. Sets that are not in time order are shuffled with seed 0 and cut to
20,000 rows. River's loop is `progressive_val_score` on a bare model, and scores every answered row.
One set of defaults serves all, and was chosen without the held-out sets.

LightGBM has raw columns and 100 trees (60 from ten classes). It is refitted on all labels after 25,
50, 100, 200, 400 and 700, then every 1,000 (2,000 on letter), and first answers with the classes'
frequencies. VW is Vowpal Wabbit with `--oaa K --probabilities --loss_function logistic -b 24`, and
`--ngram 2 -l 2` on text. The forest is River's `ARFClassifier`. No peer was tuned further, and the
trees go without the flights' two ids.
"""

import argparse
import json
import sys
import tempfile
from functools import partial
from pathlib import Path

import adaptive_data as data
import adaptive_peers as peers
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from adaptive_peers import FROZEN, classes_and_codes, figures, first_scored
from harness import Result, main
from river import evaluate, metrics

import stream_nb as nb

SHARD_ROWS = 4000


def answers(table: pa.Table, job) -> np.ndarray:
    """The probabilities that `job(folder, out)` writes, with a row of zeros for a null."""
    classes = classes_and_codes(table)[0]
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "out.jsonl")
        job(Path(folder), out)
        written = [json.loads(line)["probabilities"] or {} for line in out.read_text().splitlines()]
    return np.array([[given.get(label, 0.0) for label in classes] for given in written])


def saved(table: pa.Table, path: Path) -> Path:
    pq.write_table(table, path)
    return path


def with_late_labels(new_model, table: pa.Table, event_times, label_times) -> np.ndarray:
    ids = pa.array(np.arange(len(table)))
    halves = table.drop_columns("label"), table.select(["label"])
    records = pa.concat_tables(
        [half.append_column("id", ids) for half in halves], promote_options="default"
    ).take(np.argsort(np.concatenate([event_times, label_times]), kind="stable"))

    def job(folder: Path, out: Path) -> None:
        source = saved(records, folder / "records.parquet")
        nb.run(source, "label", id="id", model=new_model(table), out=out)

    return answers(table, job)


def frozen(new_model, table: pa.Table, shard_rows: int | None = None) -> np.ndarray:
    cut = first_scored(len(table), FROZEN)
    shard_rows = shard_rows or cut

    def job(folder: Path, out: Path) -> None:
        shards = [
            saved(table[start : min(start + shard_rows, cut)], folder / f"{start:09}.parquet")
            for start in range(0, cut, shard_rows)
        ]
        model = nb.train(shards, new_model(table), label="label", jobs=1)
        nb.predict(saved(table[cut:].drop_columns("label"), folder / "rest.parquet"), model, out)

    return np.pad(answers(table, job), [(cut, 0), (0, 0)])


def ours(new_model, table: pa.Table, delays) -> dict:
    rows = np.arange(len(table))
    return {
        delay: frozen(new_model, table)
        if delay == FROZEN
        else with_late_labels(new_model, table, rows, rows + delay)
        for delay in delays
    }


def adaptive(table: pa.Table) -> nb.AdaptiveBayes:
    return nb.AdaptiveBayes()


def textbook(table: pa.Table) -> nb.NaiveBayes:
    return nb.NaiveBayes({"text": nb.Text()} if "text" in table.column_names else None)


PEERS = {
    "NaiveBayes": partial(ours, textbook),
    "LightGBM": peers.refitted_lightgbm,
    "VW": peers.vowpal_wabbit,
    "forest": peers.river_forest,
}


def scores(learner, table: pa.Table, delays) -> dict:
    codes, results = classes_and_codes(table)[1], {}
    for delay, probabilities in learner(table, delays).items():
        first = first_scored(len(table), delay)
        results[delay] = figures(probabilities[first:], codes[first:])
    return results


def row(table: str, work: str, scored: dict, column: str = "stream_nb") -> list[Result]:
    """`scored` has our figures under None, and then each peer's."""
    shown = {who: f"{accuracy:.1f}/{loss:.3f}" for who, (accuracy, loss) in scored.items()}
    own = shown.pop(None)
    beside = shown.items() or [("", "")]
    return [Result(work, own, *peer, column=column, table=table) for peer in beside]


def compared(title: str, sets: dict, delays: list, suitable: list[str], chosen) -> list[Result]:
    """A row for each set and one for their mean, at each delay."""
    learners = {None: partial(ours, adaptive)}
    learners |= {name: PEERS[name] for name in suitable if name in chosen}
    scored = {
        name: {who: scores(learner, table, delays) for who, learner in learners.items()}
        for name, table in sets.items()
    }
    results = []
    for delay in delays:
        heading = f"{title}, {delay if delay == FROZEN else f'delay {delay:,}'}"
        for name, table in sets.items():
            results += row(heading, name, {who: scored[name][who][delay] for who in learners})
            if delay == 0 and name in data.IN_TIME_ORDER:
                repeats = 100 * np.mean(np.diff(classes_and_codes(table)[1]) == 0)
                guess = "previous label", f"{repeats:.1f}"
                results.append(Result(name, results[-1].ours, *guess, table=heading))
        means = {who: np.mean([scored[name][who][delay] for name in sets], 0) for who in learners}
        results += row(heading, "**mean**", means)
    return results


def streams(names: list[str], most: int | None) -> dict[str, pa.Table]:
    return {name: data.stream(name, most) for name in names}


def in_time_order(most, chosen) -> list[Result]:
    sets = streams(data.IN_TIME_ORDER, most)
    return compared("in time order", sets, [0, 100, 1000, FROZEN], [*PEERS], chosen)


def rivers_accuracy(table: pa.Table, delay: int, *, forgets: bool) -> float:
    pairs = zip(table.drop_columns("label").to_pylist(), table["label"].to_pylist(), strict=True)
    model, metric = nb.AdaptiveBayes(forgets=forgets), metrics.Accuracy()
    return 100 * evaluate.progressive_val_score(pairs, model, metric, delay=delay or None).get()


def rivers_loop(most, chosen) -> list[Result]:
    sets, results = streams(data.IN_TIME_ORDER, most), []
    for delay in 0, 100, 1000:
        scored = {
            name: [rivers_accuracy(table, delay, forgets=f) for f in (True, False)]
            for name, table in sets.items()
        }
        scored["**mean**"] = np.mean([*scored.values()], 0)
        headings = {
            "column": f"delay {delay:,}",
            "table": "River's loop: accuracy (`forgets=False`)",
        }
        for name, (own, plain) in scored.items():
            results.append(Result(name, f"{own:.1f} ({plain:.1f})", **headings))
    return results


def shuffled(most, chosen) -> list[Result]:
    return compared("shuffled", streams(data.SHUFFLED, most), [0, FROZEN], [*PEERS], chosen)


def text(most, chosen) -> list[Result]:
    return compared("texts", streams(data.TEXTS, most), [0], ["NaiveBayes", "VW"], chosen)


def real_delays(most, chosen) -> list[Result]:
    table = data.whole("flights").slice(0, most)
    times = [table[name].to_numpy() for name in data.FLIGHT_TIMES]
    table = table.drop_columns(data.FLIGHT_TIMES)
    models = {None: adaptive} | ({"NaiveBayes": textbook} if "NaiveBayes" in chosen else {})
    codes = classes_and_codes(table)[1]
    scored = {
        who: figures(with_late_labels(model, table, *times), codes) for who, model in models.items()
    }
    return row("labelled on landing", f"all {len(table):,} flights", scored)


def others(most, chosen) -> list[Result]:
    rows, suitable = most or 5000, ["NaiveBayes", "LightGBM", "forest"]
    return [
        *compared("held out", data.held_out(rows), [0, FROZEN], suitable, chosen),
        *compared("from River", data.river_sets(rows), [0], suitable, chosen),
        *compared("drifting", data.drifting(2 * rows), [0, 100], suitable, chosen),
    ]


def shards(most, chosen) -> list[Result]:
    results = []
    for name, table in streams(["adult", "letter", "magic", "banking77"], most).items():
        cut, codes = first_scored(len(table), FROZEN), classes_and_codes(table)[1]
        by_class = pa.concat_tables([table[:cut].sort_by("label"), table[cut:]])
        whole = figures(frozen(adaptive, table)[cut:], codes[cut:])
        for how, given in {f"shards of {SHARD_ROWS:,}": table, "sorted by class": by_class}.items():
            own = figures(frozen(adaptive, given, SHARD_ROWS)[cut:], codes[cut:])
            results += row("frozen", name, {None: own, "itself, one stream": whole}, how)
    return results


PARTS = {
    part.__name__: part
    for part in (in_time_order, rivers_loop, real_delays, shuffled, text, others, shards)
}


def measure(quick: bool, parts=PARTS, chosen=PEERS) -> list[Result]:
    return [result for name in parts for result in PARTS[name](1200 if quick else None, chosen)]


if __name__ == "__main__":
    # The peers take about a quarter of an hour, so these choose some peers and some parts.
    parser = argparse.ArgumentParser(add_help=False)
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=list(PEERS))
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    subset, sys.argv[1:] = parser.parse_known_args()

    def measure_subset(quick: bool) -> list[Result]:
        return measure(quick, subset.parts, subset.peers)

    main(measure_subset)
