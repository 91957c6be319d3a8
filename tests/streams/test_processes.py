"""Real processes: pipes, growing files, signals, full disks and kills."""

import json
import resource
import signal
import threading
from functools import partial

import pytest

import stream_nb as nb
from stream_nb import StateError
from tests.streams.running import as_lines, events, lines_in, read, started, wait_for, write


def learned(state):
    return (state / "checkpoint.arrow").exists() and sum(nb.load(state).class_counts.values())


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_slow_pipe_gets_each_answer_and_a_signal_saves_all(tmp_path, number):
    flags = "--label", "y", "--out", "-", "--state", tmp_path, "--checkpoint-every", 1000
    with started("-", *flags) as process:
        process.stdin.write("x,y\n")
        for line, prediction in ("1,a", None), ("9,b", "a"), ("8,", "b"):
            print(line, file=process.stdin, flush=True)
            assert json.loads(process.stdout.readline())["prediction"] == prediction
        with pytest.raises(StateError, match="in use by another run"):
            nb.run([], "y", state=tmp_path)
        process.send_signal(number)
        assert process.wait() == 0
        assert "3 records, 3 predicted, 2 learned" in process.stderr.read()
    assert learned(tmp_path) == 2


def test_the_function_holds_a_signal_back_until_its_checkpoint(tmp_path):
    def records():
        yield from events(5)
        signal.raise_signal(signal.SIGINT)
        yield from events(5)

    with pytest.raises(KeyboardInterrupt):
        nb.run(records(), "y", state=tmp_path, checkpoint_every=1000)
    assert learned(tmp_path) >= 5


def test_following_waits_out_half_a_line(tmp_path):
    source, out, state = tmp_path / "in.csv", tmp_path / "out.jsonl", tmp_path / "state"
    source.write_text("y,x\na,1\nb,12")
    stop = threading.Event()
    arguments = {"follow": True, "out": out, "state": state, "checkpoint_every": 0, "stop": stop}
    thread = threading.Thread(target=nb.run, args=(source, "y"), kwargs=arguments)
    thread.start()
    try:
        wait_for(lambda: learned(state))
        assert lines_in(out) == 1
        with open(source, "a") as file:
            file.write("34\n")
        wait_for(lambda: learned(state) == 2)
    finally:
        stop.set()
        thread.join()
    assert [row["mean"] for row in nb.load(state).table("x")] == [1, 1234]


@pytest.mark.slow
def test_following_goes_on_after_a_truncation(tmp_path):
    source, out = write(tmp_path / "in.jsonl", events(9)), tmp_path / "out.jsonl"
    with started(source, "--label", "y", "--follow", "--out", out) as process:
        wait_for(lambda: lines_in(out) == 9)
        write(source, events(2, seed=1))
        wait_for(lambda: lines_in(out) == 11)
        assert any("11 records" in line for line in process.stderr)  # its line in the log
        process.terminate()
        assert process.wait() == 0


@pytest.mark.slow
@pytest.mark.parametrize("full", ["out.jsonl", ".arrow"])
@pytest.mark.usefixtures("no_bytecode")
def test_a_full_disk_leaves_the_last_checkpoint_whole(tmp_path, full):
    records = [record | {"c": f"c{i}"} for i, record in enumerate(events(5000))]
    source, state = write(tmp_path / "in.jsonl", records[:50]), tmp_path / "state"
    out = tmp_path / "out.jsonl" if full == "out.jsonl" else None
    nb.run(source, "y", state=state, out=out)
    source.write_text(as_lines(records))

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (60_000, 60_000))

    flags = ["--label", "y", "--state", state] + ["--out", out] * bool(out)
    with started(source, *flags, preexec_fn=limit_file_size) as process:
        assert process.wait() == 1
        assert f"{full}: File too large" in process.stderr.read()
    assert learned(state) == 50
    expected = nb.run(source, "y", out=tmp_path / "whole.jsonl")
    assert nb.run(source, "y", state=state, out=out) == expected
    assert not out or read(out) == read(tmp_path / "whole.jsonl")


@pytest.mark.slow
@pytest.mark.usefixtures("no_bytecode")
def test_a_failed_last_write_is_reported_without_a_checkpoint_too(tmp_path):
    source = write(tmp_path / "in.jsonl", events(5000))
    limit = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (60_000, 60_000))
    flags = "--label", "y", "--out", tmp_path / "out.jsonl"
    with started(source, *flags, preexec_fn=limit) as process:
        assert process.wait() == 1
        assert "out.jsonl: File too large" in process.stderr.read()


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["file", "holding", "following"])
def test_kills_at_random_moments(tmp_path, kills, kind):
    tally = getattr(kills, f"kill_{kind}_runs")(8, 20_000, tmp_path)
    assert tally.kills >= 8 and not tally.faults


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["stream_programs", "piped_runs"])
def test_kills_lose_nothing_that_was_acknowledged(tmp_path, kills, kind):
    tally = getattr(kills, f"kill_{kind}")(5, 10_000, tmp_path)
    assert tally.kills == 5 and tally.after_progress and not tally.faults
