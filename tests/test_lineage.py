"""However a model was made, learning or merging its records again is refused."""

import gzip
import random
import shutil
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner

import stream_nb as nb
from stream_nb.cli import main
from stream_nb.errors import MergeError, SourceError


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(name, numbers):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    columns = {"x": [n / 7 for n in numbers], "y": ["ab"[n % 2] for n in numbers]}
    text = "x,y\n" + "".join(f"{x},{y}\n" for x, y in zip(*columns.values(), strict=True))
    if name.endswith(".parquet"):
        pq.write_table(pa.table(columns), name)
    else:
        Path(name).write_bytes((gzip.compress if name.endswith(".gz") else bytes)(text.encode()))
    return name


def by_run(source, base=None, **options):
    return nb.run(source, "y", base=base, **options).model


def by_train(source, base=None, **options):
    return nb.train(source, base and nb.load(base), label="y", **options)


def by_python(source, base=None):
    model = nb.load(base) if base else nb.NaiveBayes()
    for line in Path(source).read_text().split()[1:]:
        model.learn_one({"x": float(line[:-2])}, line[-1])
    return model


def by_stream(source, base=None):
    with nb.Stream(base=base, state=f"{source}.state") as stream:
        stream.learn({"x": len(Path(source).read_text())}, "a")
    return nb.load(f"{source}.state")


def weight(model):
    return sum(model.class_counts.values())


@pytest.mark.parametrize("first", [by_run, by_train])
@pytest.mark.parametrize("second", [by_run, by_train])
@pytest.mark.parametrize(
    ("name", "again", "numbers"),
    [
        ("a.csv", "a.csv", range(50)),
        ("a.csv", "copy.csv", range(50)),
        ("a.csv", "a.csv", range(60)),
        ("a.csv", "a.csv", [99, *range(1, 50)]),
        ("a.csv", "rotated.csv.gz", range(60)),
        ("a.parquet", "a.parquet", range(60)),
    ],
)
def test_learned_records_are_refused_however_they_come_again(first, second, name, again, numbers):
    first(write(name, range(50))).save("base.arrow")
    with pytest.raises(MergeError, match=f"{again} .*allow_duplicates"):
        second(write(again, numbers), "base.arrow")
    with pytest.raises(MergeError):
        second(again) + nb.load("base.arrow")
    assert weight(second(again, "base.arrow", allow_duplicates=True)) == 50 + len(numbers)


@pytest.mark.parametrize("learn", [by_run, by_train])
def test_new_records_under_an_old_name_are_learned(learn):
    learn(write("export.csv", range(50))).save("base.arrow")
    assert weight(learn(write("export.csv", range(50, 80)), "base.arrow")) == 80


@pytest.mark.parametrize("learn", [by_run, by_train])
def test_an_export_of_few_different_records_is_told_by_their_order(learn):
    monday, tuesday = (random.Random(day).choices(range(8), k=50) for day in (1, 2))
    learn(write("export.csv", monday)).save("base.arrow")
    assert weight(learn(write("export.csv", tuesday), "base.arrow")) == 100
    for again in monday + tuesday, monday[3:], [9, *monday]:
        with pytest.raises(MergeError, match=r"export\.csv has changed"):
            learn(write("export.csv", again), "base.arrow")


@pytest.mark.parametrize("learn", [by_run, by_train])
@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_files_that_only_begin_alike_are_told_apart(learn, kind):
    monday, tuesday = ([*range(18), *range(start, start + 90)] for start in (100, 200))
    learn(write(f"monday.{kind}", monday)).save("base.arrow")
    learn(write(f"tuesday.{kind}", tuesday), "base.arrow").save("base.arrow")
    assert weight(nb.load("base.arrow")) == 216
    for again in monday[:19], monday[:17] + monday[19:], [*tuesday, 999]:
        with pytest.raises(MergeError, match="has the records of"):
            learn(write(f"renamed.{kind}", again), "base.arrow")


def test_a_small_file_that_has_grown_is_refused():
    model = nb.train(write("log.csv", [1]), label="y")
    with pytest.raises(MergeError, match=r"log\.csv has changed"):
        nb.train(write("log.csv", [1, 2]), model, label="y")


@pytest.mark.parametrize("first", [by_run, by_train, by_python, by_stream])
@pytest.mark.parametrize("second", [by_run, by_train, by_python, by_stream])
def test_two_models_of_one_base_do_not_merge(first, second):
    first(write("base.csv", range(4))).save("base.arrow")
    second(write("one.csv", [5]), "base.arrow").save("one.arrow")
    second(write("two.csv", [6, 7]), "base.arrow").save("two.arrow")
    for pair in ["one.arrow", "two.arrow"], ["one.arrow", "base.arrow"]:
        with pytest.raises(MergeError, match="holds"):
            nb.merge_snapshots(pair)
        with pytest.raises(MergeError, match="both models hold"):
            nb.merge(map(nb.load, pair))
    assert weight(nb.load("one.arrow") + by_train("two.csv")) == weight(nb.load("one.arrow")) + 2


def test_a_model_of_calls_still_adds_to_itself_and_saves_the_same():
    model = by_python(write("a.csv", range(4)))
    model.save("a.arrow")
    loaded = nb.load("a.arrow")
    assert weight(model + model) == weight(loaded + loaded) == 8
    assert loaded.to_bytes() == model.to_bytes()


def test_a_resumed_run_lists_its_growing_file_once():
    for size in 20, 30, 30:
        model = by_run(write("log.csv", range(size)), state="state")
        assert (weight(model), len(model.lineage)) == (size, 1)
    by_run(write("next.csv", range(30, 40)), state="state", new_source=True)
    with pytest.raises(MergeError, match=r"log\.csv is already in the model"):
        by_run("log.csv", state="state", new_source=True)
    assert weight(nb.load("state")) == 40


@pytest.mark.parametrize("size", [20, 30])
def test_a_new_source_that_is_the_old_one_is_refused(size):
    by_run(write("log.csv", range(20)), state="state")
    with pytest.raises(MergeError, match=r"log\.csv .*allow_duplicates"):
        by_run(write("log.csv", range(size)), state="state", new_source=True)
    assert weight(by_run("log.csv", state="state")) == size
    twice = by_run("log.csv", state="state", new_source=True, allow_duplicates=True)
    assert weight(twice) == 2 * size


def test_a_file_that_was_only_answered_is_not_listed():
    model = by_run(write("a.csv", range(4)))
    Path("questions.csv").write_text("x,y\n0.5,\n0.7,\n")
    for _ in range(2):
        assert nb.run("questions.csv", "y", model=model).predicted == 2
    assert len(model.lineage) == 1


def test_a_run_that_took_nothing_lists_nothing():
    model = nb.NaiveBayes()
    with pytest.raises(SourceError):
        nb.run(write("a.csv", range(4)), "z", model=model)
    assert weight(nb.run("a.csv", "y", model=model).model) == 4


@pytest.mark.parametrize("learn", [by_run, by_train])
def test_a_partition_may_gain_a_file_but_not_be_written_again(learn):
    nb.train(write("t/night=5/old.parquet", range(40)), label="y").save("base.arrow")
    assert weight(learn(write("t/night=5/new.parquet", range(40, 50)), "base.arrow")) == 50
    Path("t/night=5/old.parquet").unlink()
    with pytest.raises(MergeError, match=r"partition of .*new\.parquet .*old\.parquet; train"):
        learn("t/night=5/new.parquet", "base.arrow")


@pytest.mark.parametrize("source", ["t", "t/night=5", "t/*/*.parquet", "."])
def test_a_delta_table_is_refused_but_not_its_files(source):
    file = write("t/night=5/part.parquet", range(4))
    write("t/_delta_log/0.json", [])
    with pytest.raises(SourceError, match=r"/t is a Delta Lake table.*DataFrame"):
        nb.train(source, label="y")
    assert weight(nb.train([file], label="y")) == 4


def test_an_iceberg_table_is_refused():
    write("t/data/part.parquet", range(4))
    write("t/metadata/v1.metadata.json", [])
    with pytest.raises(SourceError, match="/t is an Iceberg table"):
        nb.train("t", label="y")


def test_a_run_replaces_only_a_model_of_its_own_source():
    def run(source):
        return CliRunner().invoke(main, ["run", source, "--label", "y", "--model", "m.arrow"])

    for size in 20, 20, 30:
        assert run(write("a.csv", range(size))).exit_code == 0
    assert run(shutil.copy("a.csv", "copy.csv")).exit_code == 0
    assert "--base" in run(write("b.csv", range(40, 45))).stderr
    assert weight(nb.load("m.arrow")) == 30


@pytest.mark.parametrize("learn", [by_train, by_python])
def test_a_run_replaces_a_model_that_was_built_on_its_base(learn):
    def run(source, base):
        flags = ["--label", "y", "--base", base, "--model", "m.arrow"]
        return CliRunner().invoke(main, ["run", source, *flags])

    learn(write("a.csv", range(4))).save("base.arrow")
    learn(write("z.csv", range(4, 9))).save("other.arrow")
    for name, numbers in ("b.csv", range(10, 20)), ("c.csv", range(20, 40)):
        assert run(write(name, numbers), "base.arrow").exit_code == 0
    assert "holds a trained model" in run("b.csv", "other.arrow").stderr
    assert weight(nb.load("m.arrow")) == 24
