"""Writes the folder of the release that is installed: `python -P tests/released/write.py`.

A release's files are never written again, so a case that it has must keep its meaning.
"""

import json
import os
import pickle
import shutil
import sys
import threading
from pathlib import Path
from unittest import mock

import stream_nb as nb

sys.path.append(str(Path(__file__).resolve().parents[2]))  # for the cases, and not the package

from tests.released import cases, readings, states
from tests.released.cases import ASKED, LATER, SAVED
from tests.released.states import STOPPED_AT

FOLDER = cases.FILES / nb.__version__.rpartition(".")[0]
SCRATCH = Path("/tmp/released")  # A checkpoint holds the whole paths of its outputs.


def save(model, name):
    model.save(FOLDER / f"{name}.arrow")
    (FOLDER / f"{name}.pickle").write_bytes(pickle.dumps(model, 4))


def pin_model(name):
    save(model := cases.shard(name, SAVED), name)
    return {
        "saved": cases.answers(model, name),
        "merged": cases.answers(model + cases.shard(name, LATER), name),
        "taught": cases.answers(cases.taught(model, name, LATER), name),
    }


def pin_reading(name, case):
    save(model := case.saved(), name)
    return {
        "saved": case.answers(model),
        "merged": case.answers(model + case.shard()),
        "by_train": case.answers(case.taught(readings.by_train, model)),
        "by_run": case.answers(case.taught(readings.by_run, model)),
    }


def pin_estimator(name):
    estimator, (_, _, data) = cases.fitted(name, SAVED), cases.ESTIMATORS[name]
    (FOLDER / f"{name}.pickle").write_bytes(pickle.dumps(estimator, 4))
    asked, _ = data(ASKED)
    return {
        "saved": estimator.predict_proba(asked).tolist(),
        "merged": (estimator + cases.fitted(name, LATER)).predict_proba(asked).tolist(),
        "taught": estimator.partial_fit(*data(LATER)).predict_proba(asked).tolist(),
    }


class StopOnceLearned(threading.Event):
    """Stops a run whose file cannot grow, once a checkpoint has 15 labels."""

    def __init__(self, state):
        super().__init__()
        self.state = state

    def is_set(self):
        is_saved = (self.state / "checkpoint.arrow").exists()
        return is_saved and sum(nb.load(self.state).class_counts.values()) >= 15


def stop_part_way(name, case, folder):
    if name in ("parquet", "arrow"):
        with mock.patch("stream_nb.streams.job.STEP_PROBABILITIES", 1):  # 64 records at a time
            stop = StopOnceLearned(folder / "state")
            return case.go(folder, 0, None, stop=stop, checkpoint_every=0)
    stopped = case.go(folder, 0, STOPPED_AT)
    if name == "killed":  # Its output has run ahead of its checkpoint, and ends in half a line.
        shutil.copytree(folder / "state", "earlier")
        case.go(folder, STOPPED_AT, STOPPED_AT + 10)
        shutil.rmtree(folder / "state")
        os.rename("earlier", folder / "state")
        os.truncate(folder / case.out, (folder / case.out).stat().st_size - 9)
    return stopped


def pin_state(name, case):
    folder, uninterrupted = Path(name), Path(f"whole_{name}")
    folder.mkdir()
    uninterrupted.mkdir()
    stopped, whole = stop_part_way(name, case, folder), case.go(uninterrupted, 0, None)
    assert stopped["counts"]["predicted"] < whole["counts"]["predicted"]
    (folder / "state" / "lock").unlink()
    shutil.copytree(folder, FOLDER / "runs" / name)
    if "replies" in whole:
        del whole["replies"][: len(stopped["replies"])]
    return {
        "stopped_at": stopped["counts"].get("records"),
        "stopped": stopped.get("model"),
        "whole": whole,
    }


if __name__ == "__main__":
    FOLDER.mkdir()
    SCRATCH.mkdir()
    try:
        os.chdir(SCRATCH)
        recorded = {
            "models": {name: pin_model(name) for name in cases.MODELS},
            "readings": {name: pin_reading(name, case) for name, case in readings.CASES.items()},
            **{name: pin_estimator(name) for name in cases.ESTIMATORS},
            "runs": {name: pin_state(name, case) for name, case in states.CASES.items()},
        }
    finally:
        shutil.rmtree(SCRATCH)
    (FOLDER / "recorded.json").write_text(json.dumps(recorded, separators=(",", ":")) + "\n")
