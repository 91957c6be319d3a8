"""What `train` and `merge` have to say is said once, and their remedies work."""

import bz2

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import stream_nb as nb
from stream_nb.sources import SourceError


@pytest.fixture
def write(tmp_path):
    def write(name, text):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return write


def visits(start, stop):
    return "user,x,label\n" + "".join(f"u{i},{i % 7},{'ab'[i % 2]}\n" for i in range(start, stop))


@pytest.mark.parametrize("each", [30, 80], ids=["in the merge", "in one file"])
def test_an_id_column_makes_room_at_its_limit(write, caplog, each):
    files = [write(f"{n}.csv", visits(n * each, n * each + each)) for n in range(2)]
    model = nb.NaiveBayes(nominal=nb.Categorical(max_categories=50))
    trained = nb.train(files, model, label="label")
    assert trained.class_counts == {"a": each, "b": each}
    assert 0 < len({row["value"] for row in trained.table("user")}) <= 50
    assert caplog.text.count("max_categories") == 1
    assert nb.cross_validate(files, model, label="label").count == 2 * each
    assert list(nb.train(files, model, label="label", ignore=["user"]).families) == ["x"]


@pytest.mark.parametrize("kind", [nb.NaiveBayes, nb.AdaptiveBayes])
def test_ignoring_a_feature_of_the_base_drops_it(write, caplog, kind):
    old, new, newer = (write(f"{n}.csv", visits(n * 9, n * 9 + 9)) for n in range(3))
    base = nb.train(old, kind(), label="label")
    model = nb.train(new, base, label="label", ignore=["User"])
    assert "user" not in model.families and not caplog.messages
    assert "user" in base.families
    model = nb.train(newer, model, label="label")
    expected = nb.train([old, new, newer], kind(), label="label", ignore=["user"])
    assert list(model.families) == ["x"]
    assert model.table("x") == [pytest.approx(row) for row in expected.table("x")]


def test_the_base_says_how_the_new_files_are_read(write):
    old = write("old.csv", "mass;note;label\n1,5;x;a\n-999;y;a\n")
    new = write("new.csv", "mass,note,label\n2.5,z,a\n-999,z,a\n")
    base = nb.train(old, label="label", missing=["-999"], ignore=["note"])
    model = nb.train(new, nb.from_bytes(base.to_bytes()), label="label")
    assert list(model.families) == ["mass"]
    assert model.table("mass")[0]["mean"] == 2
    assert nb.train(new, base, label="label", missing=["?"]).table("mass")[0]["mean"] < 0


def test_an_outlier_in_each_file_is_left_out_with_no_warning(write, tmp_path, caplog, recwarn):
    for name in "ab":
        lines = [f"{i % 10 + 10 * (i % 2)},{i % 2}" for i in range(400)]
        lines[300] = "2147483647,0"
        write(f"{name}.csv", "\n".join(["x,label", *lines, f"{ord(name) % 5},0"]))
    rows = nb.train(tmp_path, label="label").table("x")
    assert [row["left_out"] for row in rows] == [{2147483647: 2}, {}]
    assert not caplog.records
    assert not recwarn.list


def test_a_second_spelling_of_a_label_in_a_merge_gets_one_warning(write, tmp_path, caplog):
    for number, label in enumerate(["yes", "yes."]):
        file = write(f"{number}.csv", f"colour,label\nred,{label}\n")
        nb.train(file, label="label").save(file.with_suffix(".arrow"))
    nb.merge_snapshots(tmp_path / "*.arrow")
    [warning] = caplog.messages
    assert "'yes' and 'yes.' are two classes" in warning


def test_a_partition_named_na_is_a_category(tmp_path):
    table = pa.table({"region": ["NA", "EU", None], "label": ["a", "b", "b"]})
    pq.write_to_dataset(table, tmp_path, partition_cols=["region"])
    model = nb.train(tmp_path, label="label")
    assert {row["value"] for row in model.table("region")} == {"NA", "EU"}


def test_compressed_files_without_a_header(tmp_path):
    (tmp_path / "1.csv.bz2").write_bytes(bz2.compress(b"1.5,pear\n2.5,plum\n"))
    (tmp_path / "2.csv.zst").write_bytes(pa.compress(b"3.5,pear\n", "zstd", asbytes=True))
    with pytest.raises(SourceError, match="`columns`"):
        nb.train(tmp_path, label="label")
    model = nb.train(tmp_path, label="label", columns=["mass", "label"])
    assert model.class_counts == {"pear": 2, "plum": 1}


def test_folds_of_string_views(tmp_path):
    words = pa.array(["red", "green", None] * 20, pa.string_view())
    table = pa.table({"colour": words, "label": words})
    with pa.ipc.new_file(tmp_path / "views.arrow", table.schema) as writer:
        writer.write_table(table)
    assert nb.cross_validate(tmp_path, label="label").confusion.tolist() == [[20, 0], [0, 20]]


def test_a_category_of_the_base_stays_one_when_a_file_has_only_digits(write):
    base = nb.train(write("old.csv", "size,label\nS,a\nM,a\n38,b\n"), label="label")
    model = nb.train(write("new.csv", "Size,label\n38,b\n40,b\n"), base, label="label")
    assert {row["value"] for row in model.table("size")} == {"S", "M", "38", "40"}
