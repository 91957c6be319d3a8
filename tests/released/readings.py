"""The models that are pinned as they were learned from files, and so remember how to read more.

Their files are written in the working directory.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import stream_nb as nb
from tests.released import cases
from tests.released.cases import ASKED, FILES, pick
from tests.released.files import read_lines, write_source


def marked(row, kind):
    """With markers of its own, `NA` is a category. `leak` would give the class away."""
    return {
        "id": f"e{row}",
        "t": 1000 + row,
        "x": ["-999", "tbd", "-999.0"][row % 3] if row % 2 else cases.numbers(row, kind)["x"],
        "region": ["NA", "EU", "APAC", "tbd"][kind + pick(row, 5, 2)],
        "zip": 10 + kind + pick(row, 6, 2),
        "ripe": str(cases.categories(row, kind)["ripe"]).upper(),
        "body": cases.text(row, kind),
        "leak": kind,
        "debug_level": kind,
    }


def european(row, kind):
    """The asked rows have no comma, so only the model knows that their dot marks thousands."""
    mass = f"{1 + kind}.{pick(row, 1, 900) + 100}"
    return {
        "day": f"{1 + row % 28}.{1 + row // 28}.2024",
        "Body Mass": mass if row in ASKED else f"{mass},5",
        "code": f"0{kind + pick(row, 2, 2)}",
        "note": f'"say \\"{"xyzw"[kind + pick(row, 3, 2)]}\\"; twice"',
        "hole": "NA" if row % 3 else kind + pick(row, 4, 3),
    }


def typed(row, kind):
    """Beside the nested record are a list and a date that are left out, and an empty column."""
    return cases.nested(row, kind) | {
        "grade": kind + pick(row, 13, 2),
        "shelf": kind + pick(row, 14, 2),
        "seen": [kind],
        "when": f"2024-03-{1 + row % 28:02}T09:30:00Z",
        "never": None,
    }


def listed(row, kind):
    """Release 0.1 split the strings of a list into words."""
    return {"t": 1e9 + 30 * row, "body": [cases.text(row, kind)]}


def by_run(source, **arguments):
    return nb.run(source, "y", **arguments).model


def by_train(source, model=None, **arguments):
    return nb.train(source, model, label="y", jobs=1, **arguments)


def by_two_jobs(source, **arguments):
    """They disagree on the markers, so the sum has both."""
    other = write_source(Path(f"other-{source}"), records(marked, range(200, 230)))
    return by_run(other, missing=["-999", "tbd", "EU"], **MARKED) + by_train(source, **arguments)


def on_the_first_release(source, **arguments):
    return by_run(source, base=FILES / "0.1" / "time_clock.arrow", **arguments)


def records(record, rows):
    kinds = [pick(row, 0, 3) for row in rows]
    return [record(row, kind) | {"y": "abc"[kind]} for row, kind in zip(rows, kinds, strict=True)]


@dataclass(frozen=True)
class Case:
    learn: Callable
    record: Callable
    suffix: str
    flags: dict
    model: Callable = lambda: None
    repeated_flags: dict = field(default_factory=dict)  # those that a model does not remember

    def source(self, rows):
        return write_source(Path(f"from-{rows[0]}{self.suffix}"), records(self.record, rows))

    def saved(self):
        return self.learn(self.source(cases.SAVED), model=self.model(), **self.flags)

    def shard(self):
        return by_run(self.source(cases.LATER), model=self.model(), **self.flags)

    def taught(self, learn, model):
        return learn(self.source(cases.LATER), model=model, **self.repeated_flags)

    def answers(self, model):
        """What `predict` says with no flag, as JSON."""
        nb.predict(self.source(ASKED), model, "answers.jsonl")
        asked = [json.loads(line)["probabilities"] for line in read_lines(Path("answers.jsonl"))]
        return {
            "classes": [repr(label) for label in model.classes],
            "weights": list(model.class_counts.values()),
            "probabilities": [[answer[label] for label in model.classes] for answer in asked],
            "families": {name: repr(family) for name, family in sorted(model.families.items())},
        }


MARKED = {"text": "body", "categorical": "zip", "ignore": ["leak", "debug_*", "id", "t"]}
MARKERS = {"missing": ["-999", "tbd"]}
ROLES = MARKED | MARKERS | {"id": "id", "time": "t", "ignore": ["leak", "debug_*"]}
TYPED = {"text": "tags", "categorical": ["grade", "shelf"], "string": "shelf"}
TIME = {"time": "t"}
CASES = {
    "run_markers": Case(by_run, marked, ".csv", ROLES),
    "run_nested": Case(by_run, typed, ".jsonl", TYPED),
    "run_adaptive": Case(
        by_run,
        marked,
        ".csv",
        ROLES,
        lambda: nb.AdaptiveBayes({"body": nb.Text(), "zip": nb.Categorical()}, forgets=False),
    ),
    "run_on_0.1": Case(
        on_the_first_release,
        listed,
        ".jsonl",
        TIME,
        lambda: nb.NaiveBayes({"body": nb.Text()}, half_life=90),
        TIME,
    ),
    "train_european": Case(by_train, european, ".txt", {"time": "day", "quotes": "backslash"}),
    "train_parquet": Case(by_train, typed, ".parquet", TYPED),
    "train_and_run": Case(by_two_jobs, marked, ".csv", MARKED | MARKERS),
}
