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
    "a word among numbers": ([1.5, 2.5, 3.5, "tbd"], 2),
    "a late leading zero": ([90210, 90211] * 600 + ["01234"], 2),
    "a doubtful mark": (['"1,234"', 5], 2),
    "numbers after a run of words": (["unknown"] * 1001 + [i / 8 for i in range(3000)], 2),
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
    ("array", "option"),
    [
        (pa.array([["a"], ["b"]]), "--text"),
        (pa.array([[1], [2]]), "--text"),
        (pa.array([[{"a": 1}], []]), "--ignore"),
        (pa.array([0, 1], pa.date32()), "--time"),
        (pa.array([0, 1], pa.time32("s")), "--categorical"),
        (pa.array([0, 1], pa.duration("s")), "--categorical"),
    ],
    ids=str,
)
def test_a_column_of_parquet_is_left_out_unless_it_is_named(tmp_path, array, option):
    pq.write_table(pa.table({"y": ["a", "b"], "z": [1, 2], "x": array}), tmp_path / "a.parquet")
    command = ["run", tmp_path / "a.parquet", "--label", "y"]
    assert re.search(r"column 'x' holds .* left out", invoke(*command).stderr)
    done = invoke(*command, option, "x")
    assert done.exit_code == 0 and "column 'x'" not in done.stderr


@pytest.mark.parametrize(
    ("known", "value"), [([1.5, 2.5], "5.1 kg"), ([True, False], "maybe"), (["a", "b"], ["a"])]
)
def test_scoring_a_value_that_the_model_cannot_take(tmp_path, known, value):
    snapshot = tmp_path / "model.arrow"
    invoke("run", column(tmp_path, known * 2), "--label", "y", "--model", snapshot)
    source = saved(tmp_path, json.dumps({"z": 1, "x": value}), "new.jsonl")
    follow(["predict", source, "--model", snapshot], 1 if isinstance(value, list) else 2)
