"""A Stream under any sequence of calls, crashes and restarts, beside the documented rules."""

import math
import shutil
import tempfile
from pathlib import Path

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

import stream_nb as nb
from stream_nb.streams import job
from tests.streams.rules import Rules
from tests.streams.running import learned_by, read, write

IDS, LABELS, STEPS = st.integers(0, 5), st.sampled_from("abc"), st.integers(-2, 3)
FEATURES = st.fixed_dictionaries({"n": st.integers(0, 6)}, optional={"c": st.sampled_from("pq")})
LIMITS = st.fixed_dictionaries(
    {
        "max_waiting": st.integers(1, 8),
        "max_age": st.integers(1, 9),
        "silence_means": st.sampled_from([None, "quiet"]),
        "hold_labels": st.booleans(),
    }
) | st.fixed_dictionaries({"max_waiting": st.integers(1, 8)})


def new_model():
    return nb.NaiveBayes(features={"n": nb.Poisson()})


def rules_for(limits, is_timed):
    names = "max_waiting", "max_age", "silence_means", "hold_labels"
    return Rules(new_model(), *map(limits.get, names), is_timed)


def assert_agrees(summary, rules):
    expected, learned = rules.figures(), rules.counts["learned"]
    assert {name: getattr(summary, name) for name in expected} == expected
    assert learned_by(summary.model) == learned_by(rules.model)
    if learned:
        assert summary.accuracy == summary.metrics.accuracy == rules.counts["hits"] / learned
        answered = rules.counts["answered"]
        assert summary.log_loss == (
            pytest.approx(rules.counts["loss"] / answered) if answered else None
        )


class Machine(RuleBasedStateMachine):
    @initialize(limits=LIMITS, is_timed=st.booleans())
    def open(self, limits, is_timed):
        self.root, self.limits, self.is_timed = Path(tempfile.mkdtemp()), limits, is_timed
        self.rules, self.folders = rules_for(limits, is_timed), 0
        self.resume(None)
        self.checkpoint()

    def resume(self, folder):
        """From a copy of the folder as it is on disk, which is all that a crash leaves."""
        self.folders += 1
        state = self.root / str(self.folders)
        if folder is not None:
            shutil.copytree(folder, state)
            self.stream.close()
        self.state = state
        self.stream = nb.Stream(new_model(), state=state, checkpoint_every=1e6, **self.limits)

    @property
    def now(self):
        return max(self.rules.now, 0)

    def times(self, step):
        """The `t` for the stream, and what the rules age by."""
        if not self.is_timed:
            return None, self.rules.counts["records"]
        t = self.now + step
        return t, t

    @rule(x=FEATURES, key=st.none() | IDS, step=STEPS)
    def predict(self, x, key, step):
        t, age = self.times(step)
        assert self.stream.predict(x, id=key, t=t) == self.rules.event(x, None, key, age)[1]

    @rule(key=IDS, y=LABELS, step=STEPS)
    def label(self, key, y, step):
        t, age = self.times(step)
        assert self.stream.label(key, y, t=t) == self.rules.label(key, y, age, age)

    @rule(x=FEATURES, y=LABELS, step=STEPS)
    def learn(self, x, y, step):
        t, age = self.times(step)
        self.stream.learn(x, y, t=t)
        self.rules.event(x, y, None, age)

    @rule(events=st.lists(st.tuples(FEATURES, IDS), min_size=1, max_size=4))
    def predict_many(self, events):
        times = []
        for x, key in events:
            t, age = self.times(1)
            times.append(t)
            self.rules.event(x, None, key, age)
        columns = {name: [x.get(name) for x, _ in events] for name in "nc"}
        ids = [key for _, key in events]
        self.stream.predict_many(pa.table(columns), ids, t=times if self.is_timed else None)

    @rule(x=FEATURES, key=IDS, step=STEPS)
    def be_refused(self, x, key, step):
        with pytest.raises(nb.RecordError, match="negative"):
            self.stream.predict(x | {"n": -1}, id=key, t=self.now + step if self.is_timed else None)

    @precondition(lambda self: self.is_timed and self.rules.now > -math.inf)
    @rule(x=FEATURES, key=IDS, count=st.integers(1, 9))
    def meet_wrong_times(self, x, key, count):
        now = self.rules.now
        for _ in range(count):
            self.stream.predict(x, id=key, t=now + 1e15)
            self.rules.event(x, None, key, now)
        self.stream.predict(x, id=key, t=now)
        self.rules.event(x, None, key, now)

    @precondition(lambda self: self.is_timed and self.rules.now > -math.inf)
    @rule(y=LABELS)
    def cross_a_gap(self, y):
        """By the tenth record beyond it, the gap has been followed."""
        t = self.now + 10**6
        for _ in range(10):
            self.stream.label(f"beyond {t}", y, t=t)
            self.rules.label(f"beyond {t}", y, t, t)

    @rule()
    def checkpoint(self):
        self.stream.checkpoint()

    @rule()
    def crash(self):
        self.resume(self.state)

    @rule()
    def restart(self):
        self.checkpoint()
        self.crash()

    @invariant()
    def agrees(self):
        assert_agrees(self.stream.summary(), self.rules)

    def teardown(self):
        if hasattr(self, "stream"):
            self.stream.close()
            shutil.rmtree(self.root)


TestMachine = pytest.mark.slow(Machine.TestCase)
TestMachine.settings = settings(stateful_step_count=40)

TIMES = st.integers(0, 5)  # never so far apart as to be doubted
EVENTS = st.fixed_dictionaries(
    {"n": st.integers(-1, 6), "at": TIMES},
    optional={"id": IDS, "y": LABELS, "c": st.sampled_from("pq")},
)
WAITING = st.fixed_dictionaries({"n": st.integers(0, 6), "at": TIMES, "id": IDS})
LATE_LABELS = st.fixed_dictionaries({"id": IDS, "y": LABELS, "at": TIMES})


@pytest.mark.slow
@settings(max_examples=4 * settings().max_examples)
@given(
    st.lists(EVENTS | WAITING | LATE_LABELS, min_size=8, max_size=40),
    LIMITS,
    st.booleans(),
    st.sampled_from([None, 1, 3, 1000]),
)
def test_a_run_follows_the_same_rules(tmp_path_factory, records, limits, is_timed, step):
    """From dicts, or from a file in steps of any size."""
    folder, rules, lines = tmp_path_factory.getbasetemp(), rules_for(limits, is_timed), []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(job, "STEP_ROWS", step)
        summary = nb.run(
            write(folder / "late-in.jsonl", records) if step else iter(records),
            **{"label": "y", "model": new_model(), "id": "id", **limits},
            **{"time" if is_timed else "ignore": "at"},
            **{"out": folder / "late.jsonl", "rejects": folder / "late-rejects.jsonl"},
        )
    for number, record in enumerate(records):
        key, y, age = record.get("id"), record.get("y"), record["at"] if is_timed else number
        x = {name: record[name] for name in ("n", "c") if name in record}
        if x.get("n", 0) < 0:
            rules.counts["records"] += 1
        elif x:
            prediction, probabilities = rules.event(x, y, key, age)
            lines.append({"id": key, "prediction": prediction, "probabilities": probabilities})
        else:
            rules.label(key, y, age, age)
    assert read(folder / "late.jsonl") == lines
    assert_agrees(summary, rules)
