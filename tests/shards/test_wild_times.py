"""A few wrong times cannot move a model's clock, however the records are laid out."""

import numpy as np
import pyarrow as pa
import pyarrow.csv as csv
import pytest
from hypothesis import given
from hypothesis import strategies as st

import stream_nb as nb
from stream_nb.shards.times import Times, Timing
from tests.shards.support import assert_same_answers, cli, one_stream, records

START, HOUR, DAY = 1.6e9, 3600, 86_400
STEADY = START + 30.0 * np.arange(200)


def timed(times):
    return records(len(times)).append_column("at", pa.array(times))


def trained(folder, times, files=1, half_life=HOUR, base=None):
    folder.mkdir(exist_ok=True)
    table = timed(times)
    for number, rows in enumerate(np.array_split(np.arange(len(times)), files)):
        csv.write_csv(table.take(rows), folder / f"{number:02}.csv")
    model = base or nb.NaiveBayes(half_life=half_life)
    return nb.train(folder, model, label="label", time="at")


def assert_learned_at(model, times, half_life=HOUR):
    table = timed(times)
    expected = nb.NaiveBayes(half_life=half_life)
    expected.engine.trusts_times = True
    expected = one_stream(table, expected, time="at")
    assert_same_answers(model, expected, table.drop_columns("at"))


@pytest.mark.slow
@pytest.mark.parametrize("files", [1, 9, 40])
@pytest.mark.parametrize("rows", [[0], [77], [199], range(3, 200, 23)], ids=str)
@pytest.mark.parametrize("slip", [lambda t: t * 20, lambda t: t + 2 * DAY], ids=["ages", "days"])
def test_wild_times_are_learned_as_of_the_latest_sound_one(tmp_path, caplog, files, rows, slip):
    times, rows = STEADY.copy(), list(rows)
    times[rows] = slip(times[rows])
    model = trained(tmp_path, times, files)
    assert caplog.text.count(": the time ") == len(rows)
    assert len(caplog.records) == 1
    assert_learned_at(model, np.minimum(times, np.delete(times, rows).max()))


def test_the_warning_names_the_record(tmp_path, caplog):
    trained(tmp_path, np.where(np.arange(200) == 104, 4e9, STEADY), files=2)
    assert "01.csv, line 6: the time 4000000000:" in caplog.text


@pytest.mark.slow
def test_any_minority_in_milliseconds_is_converted(tmp_path, caplog):
    times = np.where(np.arange(200) % 8 == 0, STEADY * 1000, STEADY)
    assert_learned_at(trained(tmp_path, times, files=25), STEADY)
    assert not caplog.text


SOUND = {
    "a real gap": np.append(STEADY, STEADY[:10] + DAY),
    "shuffled": np.random.default_rng(0).permutation(np.append(STEADY, STEADY + 30 * DAY)),
    "sparse": START + np.random.default_rng(0).exponential(5 * DAY, 60).cumsum(),
    "bursts": START + np.add.outer(np.arange(12) * DAY, np.arange(4.0)).ravel(),
    "days": START + DAY * (np.arange(203) // 20),
    "few": START + np.array([0, 1, 2, 90 * DAY]),
    "far past": np.append(0, STEADY),
}


@pytest.mark.slow
@pytest.mark.parametrize("files", [1, 4])
@pytest.mark.parametrize("times", SOUND.values(), ids=SOUND)
def test_other_times_are_untouched(tmp_path, caplog, times, files):
    model = trained(tmp_path, times, files)
    assert not caplog.text
    assert_learned_at(model, times)


def test_a_base_vouches_for_the_time_that_it_has_reached(tmp_path, caplog):
    base = trained(tmp_path / "old", STEADY)
    later = trained(tmp_path / "later", STEADY[:3] + 9 * DAY, base=base)
    assert sum(later.class_counts.values()) == pytest.approx(3, abs=0.1)
    assert not caplog.text
    wrong = trained(tmp_path / "wrong", STEADY[-1:] * 1000, base=base)
    assert sum(wrong.class_counts.values()) == pytest.approx(sum(base.class_counts.values()) + 1)
    assert not caplog.text


@pytest.mark.slow
def test_a_pipe_is_judged_as_it_is_read(tmp_path):
    times = np.append(STEADY[0] * 1000, STEADY)
    csv.write_csv(timed(times), tmp_path / "all.csv")
    flags = ["--label", "label", "--time", "at", "--half-life", "3600", "--model"]
    result = cli("train", "-", *flags, tmp_path / "m", input=(tmp_path / "all.csv").read_text())
    assert "standard input, line 3: a wrong time had set the clock" in result.stderr
    weight = sum(nb.load(tmp_path / "m").class_counts.values())
    assert weight == pytest.approx(sum(0.5 ** ((STEADY[-1] - STEADY) / HOUR)) + 1, abs=1)


@given(
    steps=st.lists(st.sampled_from([0, 1, 5, 1e3, 1e6, 1e12]), max_size=40),
    many=st.sampled_from([0, 3000]),
    seed=st.integers(0, 99),
)
def test_the_judgement_is_the_same_for_any_order_and_split(steps, many, seed):
    times = START + np.cumsum([1.0] * many + steps)
    whole, total, rng = Times(), Times(), np.random.default_rng(seed)
    whole.add(times)
    for piece in np.array_split(rng.permutation(times), rng.integers(1, 9)):
        own = Times()
        for batch in np.array_split(piece, 2):
            own.add(batch)
        total += own
    assert Timing(10).revised(total) == Timing(10).revised(whole)


@pytest.mark.slow
@pytest.mark.parametrize("files", [1, 50])
def test_a_bare_half_life_on_timestamps_is_offered_days(tmp_path, caplog, files):
    times = START + np.random.default_rng(0).uniform(0, 30 * DAY, 100)
    trained(tmp_path, times, files, half_life=7)
    assert caplog.text.count("7d") == 1
    assert "'7s' for seconds" in caplog.text
    caplog.clear()
    trained(tmp_path, times, files, half_life="7s")
    assert_learned_at(trained(tmp_path, times, files, half_life="7d"), times, 7 * DAY)
    assert not caplog.text
