"""Each flag that a message about a column offers is followed, and the job then finishes."""

import json
import re
import shlex

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.sources.reading import saved
from tests.support.models import invoke

FLAG = r"--[a-z]+ (?:'[^']*'|[,.](?= |$)|[\w.-]*\w)"


def offers(message):
    """Flags that stand together are one offer."""
    return [shlex.split(offer) for offer in re.findall(rf"{FLAG}(?: {FLAG})*", message)]


def follow(command, count):
    """Follow each offer of the command's first message, and see that nothing more is said."""
    message = invoke(*command).stderr.splitlines()[0].partition(" (--rejects")[0]
    assert len(offers(message)) == count, message
    for offer in offers(message):
        done = invoke(*command, *offer)
        assert done.exit_code == 0 and "column 'x'" not in done.stderr, (offer, done.stderr)


def column(tmp_path, values):
    rows = "".join(f"{'ab'[i % 2]},{i % 3},{value}\n" for i, value in enumerate(values))
    return saved(tmp_path, f"y,z,x\n{rows}")


CASES = {
    "US dates": (["1/25/2019", "2/1/2019"], 3),
    "dates in doubt": (["1/2/2019", "3/2/2019"], 3),
    "dates in words": (["3 Feb 2019", "4 Feb 2019 9:00"], 3),
    "dates that no clock reads": (["2019-02-03 9:00 CEST", "2019-02-04 9:00 CEST"], 2),
    "tickets": (["PC 17599", *range(1000, 1009)], 2),
    "a word among numbers": ([1.5, 2.5, 3.5, "tbd"], 2),
    "leading zeros": (["01234", "90210"], 2),
    "a late leading zero": ([90210, 90211] * 600 + ["01234"], 2),
    "a doubtful mark": (['"1,234"', 5], 2),
    "numbers after a run of words": (["unknown"] * 1001 + [i / 8 for i in range(30)], 2),
    "ids": (range(100), 1),
}


@pytest.mark.slow
@pytest.mark.parametrize("command", ["run", "train"])
@pytest.mark.parametrize("case", CASES)
def test_learning_from_csv(tmp_path, case, command):
    values, count = CASES[case]
    output = ["--model", tmp_path / "model.arrow", "--jobs", 1] if command == "train" else []
    follow([command, column(tmp_path, values), "--label", "y", *output], count)


def test_files_that_disagree(tmp_path):
    files = saved(tmp_path, "y,x\na,1\nb,2\n", "a.csv"), saved(tmp_path, "y,x\na,tbd\n", "b.csv")
    command = ["train", *files, "--label", "y", "--model", tmp_path / "model.arrow", "--jobs", 1]
    ignore, string, numeric = offers(invoke(*command).stderr)
    for offer in ignore, string, [*numeric, "--missing", "tbd"]:
        assert invoke(*command, *offer).exit_code == 0


@pytest.mark.parametrize(
    ("array", "count"),
    [
        (pa.array([["a"], ["b"]]), 1),
        (pa.array([[1], [2]]), 1),
        (pa.array([[{"a": 1}], []]), 0),
        (pa.array([0, 1], pa.date32()), 3),
        (pa.array([0, 1], pa.time32("s")), 2),
        (pa.array([0, 1], pa.duration("s")), 2),
    ],
    ids=str,
)
def test_learning_from_parquet(tmp_path, array, count):
    pq.write_table(pa.table({"y": ["a", "b"], "z": [1, 2], "x": array}), tmp_path / "a.parquet")
    follow(["run", tmp_path / "a.parquet", "--label", "y"], count)


@pytest.mark.parametrize(
    ("known", "value"), [([1.5, 2.5], "$5.1"), ([True, False], "maybe"), (["a", "b"], ["a"])]
)
def test_scoring_a_value_that_the_model_cannot_take(tmp_path, known, value):
    snapshot = tmp_path / "model.arrow"
    invoke("run", column(tmp_path, known * 2), "--label", "y", "--model", snapshot)
    source = saved(tmp_path, json.dumps({"z": 1, "x": value}), "new.jsonl")
    follow(["predict", source, "--model", snapshot], 1 if isinstance(value, list) else 2)
