"""A followed log gives each record once, however it is rotated and whenever the reader stops."""

import gzip
import json
import os
import random
import shutil
import time

import pytest

from stream_nb.notices import Notices
from stream_nb.sources import Reader, ReadOptions, SourceError
from stream_nb.sources.transport import log_feed, log_file

FORMS = ["jsonl", "csv", "csv with one header"]


@pytest.fixture(autouse=True)
def hurry(monkeypatch):
    monkeypatch.setattr(log_file, "GRACE_SECONDS", 0.0)
    monkeypatch.setattr(log_file, "POLL_SECONDS", 0.001)
    monkeypatch.setattr(log_feed, "POLL_SECONDS", 0.001)


class Log:
    """A writer of numbered records, and its logrotate."""

    def __init__(self, folder, form="jsonl"):
        self.path, self.form, self.count = folder / f"app.{form.split()[0]}", form, 0
        self.path.write_text("" if form == "jsonl" else "n,y\n")

    def write(self, count, path=None):
        line = '{"n": %d, "y": "a"}\n' if self.form == "jsonl" else "%d,a\n"
        with open(path or self.path, "a") as file:
            file.writelines(line % n for n in range(self.count, self.count + count))
        self.count += count

    def old(self, number, suffix=""):
        return self.path.with_name(f"{self.path.name}.{number}{suffix}")

    def rotate(self, how="rename"):
        for number in range(40, 0, -1):
            for suffix in "", ".gz":
                if self.old(number, suffix).exists():
                    self.old(number, suffix).rename(self.old(number + 1, suffix))
        (os.rename if how == "rename" else shutil.copy)(self.path, self.old(1))
        self.path.write_text("n,y\n" if self.form == "csv" else "")

    def compress(self, number=1):
        if self.old(number).exists():
            self.old(number, ".gz").write_bytes(gzip.compress(self.old(number).read_bytes()))
            shutil.copystat(self.old(number), self.old(number, ".gz"))
            self.old(number).unlink()


class Follower:
    def __init__(self, path, follow=True):
        self.path, self.seen, self.warnings, self.batches = path, [], [], None
        self.state, self.kept = None, 0
        self.restart(follow)

    def restart(self, follow=True):
        """As after a kill: all since the last checkpoint is forgotten."""
        if self.batches:
            self.batches.close()
        self.reader = Reader(
            self.path,
            ReadOptions(label="y", numeric="n"),
            follow=follow,
            notices=Notices(lambda notice: self.warnings.append(str(notice))),
        )
        if self.state:
            self.reader.restore(self.state)
        del self.seen[self.kept :]
        self.batches = self.reader.batches()
        self.checkpoint(self.reader.bookmark(), self.kept)

    def checkpoint(self, bookmark, kept):
        self.state, self.kept = json.loads(json.dumps(bookmark())), kept

    def step(self, share=1.0):
        """Take a batch, with a checkpoint after a share of it. Returns whether more is waiting."""
        rows = next(self.batches)
        if rows is None:
            return not self.reader.feed.is_idle
        assert not rows.faults
        if share is not None:
            done = round(share * len(rows))
            self.checkpoint(self.reader.bookmark(rows, done), len(self.seen) + done)
        self.seen += rows.features["n"].to_pylist() if len(rows) else []
        return True

    def read(self):
        deadline = time.monotonic() + 30
        while self.step() or self.step():
            assert time.monotonic() < deadline
        return self.seen


@pytest.mark.slow
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("seed", range(12 * int(os.environ.get("STREAM_NB_FUZZ", "1"))))
def test_any_order_of_writes_rotations_and_kills(tmp_path, small_blocks, form, seed):
    choose, log = random.Random(seed), Log(tmp_path, form)
    follower = Follower(log.path)
    actions = [
        (6, lambda: log.write(choose.choice([1, 2, 150]))),
        (2, lambda: log.rotate(choose.choice(["rename", "copytruncate"]))),
        (1, lambda: log.compress(choose.randint(1, 3))),
        (12, lambda: follower.step(choose.choice([None, 0, 0.5, 1]))),
        (2, follower.restart),
    ]
    weights, actions = zip(*actions, strict=True)
    for action in choose.choices(actions, weights, k=90):
        action()
    log.write(1)
    assert follower.read() == list(range(log.count))
    assert not follower.warnings


@pytest.fixture
def log(tmp_path):
    log = Log(tmp_path)
    log.write(3)
    return log


@pytest.fixture
def follower(log):
    follower = Follower(log.path)
    assert follower.read() == [0, 1, 2]
    yield follower
    follower.batches.close()


@pytest.mark.parametrize("stopped", [False, True])
def test_a_writer_may_stay_on_the_old_file_for_a_moment(log, follower, monkeypatch, stopped):
    monkeypatch.setattr(log_file, "GRACE_SECONDS", 20.0)
    log.rotate()
    log.write(1)
    if stopped:
        follower.restart()
    for _ in range(10):
        follower.step()
    log.write(1, log.old(1))
    monkeypatch.setattr(log_file, "GRACE_SECONDS", 0.0)
    assert follower.read() == [0, 1, 2, 4, 3]
    assert not follower.warnings
    log.write(1, log.old(1))
    follower.read()
    assert "could not be recovered" in follower.warnings[0]


@pytest.mark.parametrize("stopped", [False, True])
def test_a_truncation_without_a_copy_is_told_and_read_through(log, follower, stopped):
    log.write(2)
    log.path.write_text("")
    log.write(20)
    if stopped:
        follower.restart()
    assert follower.read() == [0, 1, 2, *range(5, 25)]
    follower.restart()
    follower.read()
    (warning,) = follower.warnings
    assert "from its line 4 on could not be recovered" in warning


def test_a_copy_that_lacks_the_last_records_is_not_read_again(log, follower):
    shutil.copy(log.path, log.old(1))
    log.write(2)
    follower.read()
    log.path.write_text("")
    log.write(1)
    assert follower.read() == list(range(6))


def test_files_between_are_read_when_ours_is_gone(log, follower):
    for _ in range(2):
        log.rotate()
        log.write(2)
    log.old(2).unlink()
    follower.restart()
    assert follower.read() == list(range(7))
    assert len(follower.warnings) == 1


def test_files_rotated_before_the_first_run_are_history(log):
    log.rotate()
    log.write(1)
    follower = Follower(log.path)
    log.compress()
    log.rotate()
    log.write(1)
    assert follower.read() == [3, 4]


@pytest.mark.parametrize(
    "names",
    [
        ["app.jsonl-20240229", "app.jsonl-20240301", "app.jsonl-20240302"],
        ["app.2024-02-29.jsonl", "app.2024-03-01.jsonl", "app.2024-03-02.jsonl"],
        ["app.jsonl.9", "app.jsonl.10", "app.jsonl.11"],
        ["yesterday", "app.jsonl.2", "app.jsonl.1"],
    ],
)
def test_other_names(log, follower, names):
    for age, name in enumerate(names):
        log.write(1)
        os.utime(log.path.rename(log.path.with_name(name)), (age, age))
    follower.restart()  # While the log itself is missing.
    log.write(1)
    assert follower.read() == list(range(7))
    assert not follower.warnings


def test_files_with_the_same_records_are_each_read(log, follower):
    for _ in range(2):
        log.rotate()
        shutil.copy(log.old(1), log.path)
    follower.restart()
    assert follower.read() == [0, 1, 2] * 3


def test_a_file_that_is_half_compressed_counts_once(log, follower):
    log.rotate()
    log.write(2)
    log.rotate()
    log.write(1)
    log.old(1, ".gz").write_bytes(gzip.compress(log.old(1).read_bytes())[:-9])
    assert follower.read() == list(range(6))


def test_a_damaged_file_between_is_told_and_passed_over(log, follower):
    for _ in range(2):
        log.rotate()
        log.write(1)
    log.compress()
    log.old(1, ".gz").write_bytes(log.old(1, ".gz").read_bytes()[:-12])
    assert follower.read() == [0, 1, 2, 4]
    (warning,) = follower.warnings
    assert "app.jsonl.1.gz is a damaged gzip file" in warning


def test_the_hole_that_a_writer_leaves_after_copytruncate(log, follower):
    with open(log.path, "r+b") as writer:
        writer.seek(0, os.SEEK_END)
        log.rotate("copytruncate")
        writer.write(b'{"n": 3, "y": "a"}\n')
    assert follower.read() == [0, 1, 2, 3]


def test_a_new_file_may_have_other_columns(tmp_path):
    log = Log(tmp_path, "csv")
    log.write(1)
    follower = Follower(log.path)
    follower.read()
    log.rotate()
    log.path.write_text("y,extra,n\na,0,1\n")
    assert follower.read() == [0, 1]


def test_following_takes_over_from_a_run_that_did_not(log):
    log.rotate()
    log.write(2)
    follower = Follower(log.path, follow=False)
    follower.step()
    for _ in range(2):
        log.write(1)
        log.rotate()
    log.write(1)
    follower.restart(follow=False)
    with pytest.raises(SourceError, match="`follow` if it is a rotated log"):
        follower.read()
    follower.restart()
    assert follower.read() == list(range(3, 8))


def test_a_growing_gzip_file(tmp_path):
    path = tmp_path / "app.jsonl.gz"
    path.write_bytes(b"")
    follower = Follower(path)
    for n in 0, 2:
        with open(path, "ab") as file:
            file.writelines(gzip.compress(b'{"n": %d, "y": 1}\n' % k) for k in (n, n + 1))
        assert follower.read() == list(range(n + 2))
        follower.restart()


def sed(path, old, new):
    path.with_name("sed0").write_text(path.read_text().replace(old, new))
    path.with_name("sed0").rename(path)


@pytest.mark.parametrize("stopped", [False, True])
@pytest.mark.parametrize("old", ['"n": 0', '"n": 2'])
def test_an_edited_log_is_refused_and_nothing_is_read_twice(log, follower, old, stopped):
    sed(log.path, old, '"n": 77')
    if stopped:
        follower.restart()
    with pytest.raises(SourceError, match=r"edited or moved away.*line 4.*new_source"):
        follower.read()
    assert follower.seen == [0, 1, 2]


@pytest.mark.parametrize("stopped", [False, True])
def test_an_edit_that_leaves_what_was_read_is_followed(log, follower, stopped):
    sed(log.path, "absent", "")
    log.write(2)
    if stopped:
        follower.restart()
    assert follower.read() == list(range(5))


@pytest.mark.parametrize("stopped", [False, True])
@pytest.mark.parametrize("how", ["rename", "copytruncate"])
def test_a_log_behind_a_link(tmp_path, log, how, stopped):
    (tmp_path / "links").mkdir()
    (link := tmp_path / "links" / "current").symlink_to(log.path)
    (follower := Follower(link)).read()
    for _ in range(3):
        log.write(1)
        log.rotate(how)
    log.write(1)
    if stopped:
        follower.restart()
    assert follower.read() == list(range(7))
    assert not follower.warnings


def test_a_link_that_is_moved_on_each_day(tmp_path, log):
    def begin(day):
        log.write(2, tmp_path / f"web-2024-03-0{day}.jsonl")
        link.unlink(missing_ok=True)
        link.symlink_to(f"web-2024-03-0{day}.jsonl")

    link = tmp_path / "web.jsonl"
    begin(1)
    begin(2)
    (follower := Follower(link)).read()
    log.write(1, link)
    begin(3)
    begin(4)
    follower.restart()
    assert follower.read() == list(range(5, 12))


@pytest.mark.parametrize("stopped", [False, True])
@pytest.mark.parametrize("how", ["rename", "copytruncate"])
def test_a_log_that_is_rotated_into_a_subfolder(tmp_path, log, how, stopped):
    (tmp_path / "old").mkdir()
    log.old = lambda number, suffix="": tmp_path / "old" / f"app.jsonl.{number}{suffix}"
    log.rotate(how)
    log.write(1)
    (follower := Follower(log.path)).read()
    for _ in range(3):
        log.write(1)
        log.rotate(how)
    log.compress(2)
    log.write(1)
    while stopped and len(follower.seen) < 5:
        follower.restart()
        before = len(follower.seen)
        while len(follower.seen) == before:
            follower.step()
    assert follower.read() == list(range(3, 8))
    assert not follower.warnings


def test_a_log_that_was_rotated_out_of_sight_is_refused(tmp_path_factory, log, follower):
    log.write(1)
    away = log.path.rename(tmp_path_factory.mktemp("away") / "app.jsonl.1")
    log.write(1)
    follower.restart()
    with pytest.raises(SourceError, match="Put its rotated files beside it"):
        follower.read()
    away.rename(log.old(1))
    follower.restart()
    assert follower.read() == list(range(5))
