"""The streams that AdaptiveBayes is judged on, and the forest that it is judged against."""

import numpy as np
from harness import real_data
from river import forest

# Accuracy % and log loss of River 0.27's ARFClassifier: with its defaults and seed 1, and with 30
# trees, max_features=0.6 and one-hot input. Recorded once, under the same protocol.
FORESTS = {
    "electricity": [(89.1, 0.294), (89.7, 0.272)],
    "weather": [(77.8, 0.471), (79.0, 0.456)],
    "bank_marketing": [(89.9, 0.224), (90.6, 0.219)],
    "outdoor": [(82.2, 1.035), (78.5, 0.984)],
    "adult": [(83.4, 0.363), (84.1, 0.359)],
    "mushroom": [(99.6, 0.051), (98.3, 0.088)],
    "letter": [(49.8, 2.104), (61.0, 1.560)],
    "spambase": [(91.7, 0.301), (91.6, 0.286)],
}
IN_TIME_ORDER = {"electricity", "weather", "bank_marketing", "outdoor"}


def stream(name: str, most_rows: int | None = None):
    """Features and labels. Sets with no time order are shuffled, and cut to 20,000 rows."""
    table = real_data(name)
    if table is None:
        raise SystemExit(f"{name}.parquet is absent: set STREAM_NB_DATA to the folder that has it")
    if name not in IN_TIME_ORDER:
        table = table.take(np.random.default_rng(0).permutation(len(table))[:20_000])
    table = table.slice(0, most_rows)
    return table.drop_columns("label"), table["label"]


def new_forest(records: list[dict]) -> forest.ARFClassifier:
    nominal = {name for x in records for name, value in x.items() if isinstance(value, str)}
    return forest.ARFClassifier(seed=1, nominal_attributes=sorted(nominal) or None)
