import shutil
import weakref

import pytest

import stream_nb as nb
from stream_nb.errors import MergeError, SnapshotError
from stream_nb.shards import merging
from tests.shards.support import assert_same_answers, one_stream


@pytest.fixture
def snapshots(shards, tmp_path):
    """One for each shard. The first is of an empty one."""
    folder = tmp_path / "snapshots"
    folder.mkdir()
    for number, shard in enumerate(sorted(shards.iterdir())):
        nb.train(shard, label="label").save(folder / f"{number}.arrow")
    return folder


@pytest.mark.slow
@pytest.mark.parametrize("form", ["{}", "{}/*.arrow", "file://{}"])
def test_snapshots_add_up_to_the_single_stream(snapshots, table, form):
    assert_same_answers(nb.merge_snapshots(form.format(snapshots)), one_stream(table), table)


def test_a_snapshot_under_another_name_is_refused(snapshots, tmp_path):
    both = [snapshots / "1.arrow", shutil.copy(snapshots / "1.arrow", tmp_path / "copy.arrow")]
    with pytest.raises(MergeError, match=r"copy\.arrow .*1-ash\.parquet, and so does .*1\.arrow"):
        nb.merge_snapshots(both)
    twice = nb.merge_snapshots(both, allow_duplicates=True)
    assert twice.class_counts == {"ash": 2 * nb.load(both[0]).class_counts["ash"]}


@pytest.mark.slow
def test_a_snapshot_inside_an_earlier_merge_is_refused(snapshots, tmp_path):
    nb.merge_snapshots(snapshots).save(tmp_path / "week.arrow")
    with pytest.raises(MergeError, match=r"3-elm\.csv, and so does .*week\.arrow"):
        nb.merge_snapshots([tmp_path / "week.arrow", snapshots / "3.arrow"])


def test_a_model_that_train_did_not_make_is_a_shard_too(table, tmp_path):
    one_stream(table[:5]).save(tmp_path / "own.arrow")
    nb.merge_snapshots(tmp_path / "own.arrow").save(tmp_path / "merged.arrow")
    with pytest.raises(MergeError, match=r"own\.arrow"):
        nb.merge_snapshots(tmp_path)


def test_of_a_state_folder_only_the_checkpoint_counts(table, tmp_path):
    one_stream(table).save(tmp_path / "checkpoint.arrow")
    (tmp_path / "lock").touch()
    assert_same_answers(nb.merge_snapshots(tmp_path), one_stream(table), table)


def test_a_conflicting_or_damaged_snapshot_is_named(snapshots, table):
    one_stream(table[:5], nb.NaiveBayes(priors="uniform")).save(snapshots / "4.arrow")
    with pytest.raises(MergeError, match=r"/4\.arrow cannot be merged"):
        nb.merge_snapshots(snapshots)
    (snapshots / "4.arrow").write_bytes((snapshots / "3.arrow").read_bytes()[:-9])
    with pytest.raises(SnapshotError, match=r"/4\.arrow"):
        nb.merge_snapshots(snapshots)


def test_only_a_few_snapshots_are_in_memory_at_once(snapshots, monkeypatch):
    loaded, most, load = [], [], merging.load

    def watched(file):
        model = load(file)
        loaded.append(weakref.ref(model))
        most.append(sum(reference() is not None for reference in loaded))
        return model

    monkeypatch.setattr(merging, "load", watched)
    nb.merge_snapshots(snapshots)
    assert len(loaded) > 10
    assert max(most) <= 3


def trained_apart(folder, *texts):
    for number, text in enumerate(texts):
        (folder / f"{number}.csv").write_text(text)
        nb.train(folder / f"{number}.csv", label="y").save(folder / f"{number}.arrow")
    return folder / "*.arrow"


def test_numbers_in_one_snapshot_and_text_in_another_name_both(tmp_path):
    snapshots = trained_apart(tmp_path, "x,y\n1,a\n", "z,y\n1,a\n", "x,y\nred,a\n")
    with pytest.raises(nb.MergeError, match=r"2\.arrow.*'x'.*0\.arrow"):
        nb.merge_snapshots(snapshots)


@pytest.mark.parametrize(
    ("second", "warning"),
    [
        ("mass,y\n2,1\n3,other\n", "1 and '1' are two classes"),
        ("Mass,y\n2,1\n", "'mass' and 'Mass' are two features"),
        ("mass,y\n2,2\n", None),
    ],
)
def test_jobs_that_read_a_column_differently_get_a_warning(tmp_path, caplog, second, warning):
    nb.merge_snapshots(trained_apart(tmp_path, "mass,y\n1,1\n", second))
    assert warning in caplog.text if warning else not caplog.text
