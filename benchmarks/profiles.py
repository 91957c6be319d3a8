"""`run --label-time` replays each stream, and the last 80% of its events are scored.

The peer is LightGBM with rolling features for each categorical column: label rates in three or four
windows set for that stream, a smoothed lifetime rate, event counts, the time since last seen, the
hour and weekday and, for fraud, the customer's usual amount. It is refitted 20 times on all labels
so far, and its time includes the features. It can be bettered: a separate build of the recipe had a
log loss of 0.461 on flights, 0.0215 on fraud and 0.511 on citi_bike (0.480 with our cross of
columns).

The flights leave out cancellations, and `tailnum` is the aircraft that really flew, which flatters
every model that follows entities. Their third class is an arrival over an hour behind its route's
usual. The defaults were chosen on the three streams of two classes.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import profiles_peer
from adaptive_data import whole
from harness import Result, best_of_turns, compare, duration, main
from sklearn.metrics import roc_auc_score

import stream_nb as nb

HOUR, DAY = 3600, 86_400
WINDOWS = {
    "flights": [HOUR, 3 * HOUR, DAY, 7 * DAY],
    "flights in three classes": [HOUR, 3 * HOUR, DAY, 7 * DAY],
    "citi_bike": [HOUR, DAY, 7 * DAY],
    "fraud_simulated": [DAY, 7 * DAY, 30 * DAY],
}
MODELS = {
    "`AdaptiveBayes`": (nb.AdaptiveBayes, None),
    "`NaiveBayes --profiles`": (nb.NaiveBayes, True),
    "`AdaptiveBayes --no-profiles`": (nb.AdaptiveBayes, False),
}
MEMORY = """
import sys, stream_nb as nb
from harness import resident_bytes
count, on = int(sys.argv[1]), sys.argv[2] == "True"
stream = nb.Stream(nb.NaiveBayes({"card": nb.Categorical(buckets=64)}), profiles=on)
for n in range(count):
    stream.learn({"card": f"card{n}", "amount": n % 1000}, n % 2, n)
print(resident_bytes())
"""


def events_of(name: str, rows: int | None) -> pd.DataFrame:
    events = whole(name.split()[0]).slice(0, rows).to_pandas()
    for column in events.select_dtypes(["datetime", "datetimetz"]):
        events[column] = events[column].dt.as_unit("s").astype("int64")
    if name.endswith("three classes"):
        taken = events["label_t"] - events["t"]
        usual = taken.groupby([events["origin"], events["dest"]]).transform("median")
        events.loc[(events["label"] == "late") & (taken > usual + HOUR), "label"] = "very late"
    return events.drop(columns=["hour", "weekday"], errors="ignore")


def replay(source: Path, model, profiles, out=None) -> float:
    start = time.process_time()
    nb.run(
        source, "label", model=model(), profiles=profiles, time="t", label_time="label_t", out=out
    )
    return time.process_time() - start


def figures(said: np.ndarray, truth: np.ndarray, seconds: float) -> dict[str, str]:
    scored = slice(len(truth) // 5, None)
    areas = [roc_auc_score(truth[scored] == k, said[scored, k]) for k in range(said.shape[1])]
    loss = profiles_peer.log_loss(said[scored], truth[scored])
    return {
        "log loss": f"{loss:#.3g}",
        "ROC AUC, CPU time of an event": f"{np.mean(areas):.3f}, {duration(seconds / len(truth))}",
    }


def quality(name: str, events: pd.DataFrame, source: Path) -> list[Result]:
    truth, classes = pd.factorize(events["label"])
    start, spender = time.process_time(), "customer" if "customer" in events else None
    said = profiles_peer.probabilities(events, truth, WINDOWS[name], spender)
    theirs, results = figures(said, truth, time.process_time() - start), []
    for title, (model, profiles) in MODELS.items():
        out = source.with_suffix(".jsonl")
        seconds = replay(source, model, profiles, out)
        said = pd.DataFrame(
            list(pd.read_json(out, lines=True, precise_float=True)["probabilities"])
        )
        ours = figures(said[list(classes)].fillna(0).to_numpy(), truth, seconds)
        results += [
            Result(name, ours[kind], "engineered LightGBM", theirs[kind], column=title, table=kind)
            for kind in ours
        ]
    return results


def memory(count: int) -> Result:
    here = Path(__file__).parent
    on, off = (
        int(subprocess.check_output([sys.executable, "-c", MEMORY, str(count), flag], cwd=here))
        for flag in ("True", "False")
    )
    return Result(f"memory of {count:,} entities", f"{(on - off) / 1e6:.0f} MB")


def measure(quick: bool) -> list[Result]:
    results, speeds = [], []
    with tempfile.TemporaryDirectory() as folder:
        for name in WINDOWS:
            events, source = events_of(name, 20_000 if quick else None), Path(folder, "a.parquet")
            events.to_parquet(source)
            results += quality(name, events, source)
            if " " not in name:
                works = [
                    lambda on=on, s=source: replay(s, nb.NaiveBayes, on) for on in (True, False)
                ]
                on, off = best_of_turns(*works, rounds=1 if quick else 3)
                speeds.append(compare(f"{name}, `run --profiles`", on, "itself, a plain run", off))
    return [*results, *speeds, memory(10_000 if quick else 1_000_000)]


if __name__ == "__main__":
    main(measure)
