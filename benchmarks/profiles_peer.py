"""LightGBM with a practitioner's features, each made only of what was known at the event's time."""

import numpy as np
import pandas as pd

REFITS = 20
MOST_RAW_VALUES = 120
MOST_TREES = 200
SETTINGS = {"learning_rate": 0.06, "num_leaves": 31, "min_data_in_leaf": 50, "lambda_l2": 10}
SETTINGS |= {"feature_fraction": 0.6, "verbose": -1, "num_threads": 1, "seed": 0}


class History:
    """Sums of some amounts by key, over any window that ends just before a time."""

    def __init__(self, keys, times, amounts):
        self._span = 4 * (np.ptp(times) + 1e8)  # Each key gets a stretch of one long timeline.
        places = keys * self._span + times
        order = np.argsort(places, kind="stable")
        self._places = places[order]
        self._sums = np.vstack([np.zeros(amounts.shape[1]), amounts[order].cumsum(axis=0)])

    def _before(self, keys, times):
        return np.searchsorted(self._places, keys * self._span + times)

    def within(self, keys, times, window=None):
        """The count, and the sums."""
        end, start = (self._before(keys, t) for t in (times, times - (window or self._span / 2)))
        return (end - start)[:, None], self._sums[end] - self._sums[start]

    def since_last(self, keys, times):
        end = self._before(keys, times)
        gap = keys * self._span + times - self._places[end - 1]
        return np.where((end > 0) & (gap < self._span / 2), gap, np.nan)[:, None]


def engineered(events: pd.DataFrame, truth: np.ndarray, windows: list[float], spender: str | None):
    """The features, and which of them are categories. `spender` also gets its usual `amount`."""
    t, raw = events["t"].to_numpy(float), events.drop(columns=["t", "label_t", "label"])
    numbers = raw.select_dtypes("number")
    keys = {name: pd.factorize(raw[name], use_na_sentinel=False)[0] for name in raw}
    keys = {name: codes for name, codes in keys.items() if name not in numbers}
    few = [codes[:, None] for codes in keys.values() if codes.max() < MOST_RAW_VALUES]
    columns = [*few, numbers.to_numpy(float), np.c_[t % 86_400 // 3600, t // 86_400 % 7]]
    is_class, overall = np.eye(truth.max() + 1)[truth][:, 1:], None
    for name, codes in {None: np.zeros(len(t), int), **keys}.items():
        labels = History(codes, events["label_t"].to_numpy(float), is_class)
        count, sums = labels.within(codes, t)
        overall = (sums + 0.5) / (count + 1) if overall is None else overall
        columns += [(sums + 10 * overall) / (count + 10), count]
        seen = History(codes, t, numbers.to_numpy(float))
        columns += [seen.within(codes, t, window)[0] for window in (windows[0], windows[-2])]
        columns.append(seen.since_last(codes, t))
        for window in windows:
            columns.append(mean(*labels.within(codes, t, window)))
            if name is not None and name == spender:
                usual = mean(*seen.within(codes, t, window))
                columns += [usual, numbers.to_numpy(float) / usual]
    return np.hstack(columns), list(range(len(few)))


def mean(count, sums):
    return sums / np.where(count > 0, count, np.nan)


def probabilities(events: pd.DataFrame, truth: np.ndarray, windows, spender=None) -> np.ndarray:
    """Refit on all the labels so far. Those since the last fit choose the number of trees."""
    import lightgbm

    X, categories = engineered(events, truth, windows, spender)
    t, label_t, classes = events["t"].to_numpy(), events["label_t"].to_numpy(), truth.max() + 1
    objective = {"objective": "multiclass", "num_class": classes}
    settings = SETTINGS | (objective if classes > 2 else {"objective": "binary"})
    answers, model = np.full((len(t), classes), 1 / classes), None
    was_known = np.zeros(len(t), bool)
    for rows in np.array_split(np.arange(len(t)), REFITS + 1)[1:]:
        is_known = label_t < t[rows[0]]
        if len(set(truth[is_known])) < classes:
            continue
        new, trees = is_known & ~was_known, MOST_TREES // 2
        if model is not None and new.any():
            trees = min(
                range(10, MOST_TREES + 1, 10),
                key=lambda count: log_loss(predicted(model, X[new], count), truth[new]),
            )
        data = lightgbm.Dataset(X[is_known], truth[is_known], categorical_feature=categories)
        model, was_known = lightgbm.train(settings, data, MOST_TREES), is_known
        answers[rows] = predicted(model, X[rows], trees)
    return answers


def predicted(model, X, trees):
    said = model.predict(X, num_iteration=trees, num_threads=1)
    return said if said.ndim == 2 else np.c_[1 - said, said]


def log_loss(said: np.ndarray, truth: np.ndarray) -> float:
    return float(-np.log(np.maximum(said[np.arange(len(truth)), truth], 1e-6)).mean())
