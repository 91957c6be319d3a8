"""Puts a stream's parts together, and has each go on from the checkpoint."""

from __future__ import annotations

import math
import re
import time
from collections.abc import Hashable

import numpy as np

from stream_nb.alarms.expected import expected_of
from stream_nb.alarms.watch import Watch
from stream_nb.durations import has_unit
from stream_nb.metrics.labels import find_label
from stream_nb.models import AdaptiveBayes
from stream_nb.notices import Code, Notices, to_log
from stream_nb.sources import Reader, Reading
from stream_nb.streams.checkpoints import Checkpoints
from stream_nb.streams.events import Learner, Scoreboard, WaitingRoom
from stream_nb.streams.journal import Journal
from stream_nb.streams.options import ROOM_BYTES, Settings
from stream_nb.streams.parts import (
    ClockPart,
    MetricsPart,
    ModelPart,
    ModelState,
    PacePart,
    RoomPart,
)
from stream_nb.streams.performance import Performance
from stream_nb.streams.profiling import ProfilesPart
from stream_nb.streams.starting import Start
from stream_nb.streams.summary import Summary
from stream_nb.streams.versions import VersionsPart

UNKNOWN_SILENCE = Code(
    "unknown silent label",
    "{about[silence_means]} is not among the model's classes, {classes!r}, so it will be learned "
    "as a new one",
)


class StreamParts:
    """This is all that a stream consists of. Whoever uses it holds the lock of its `checkpoints`.

    With no `start` it is for replaying a journal, whose notices were told the first time.
    """

    def __init__(self, checkpoints: Checkpoints, settings: Settings, start: Start | None) -> None:
        replays = start is None
        model, given, resumes = start or (checkpoints.state("model", ModelState).snapshot, {}, True)
        self.model, self.checkpoints = model, checkpoints
        self.reading, self.decision = settings.reading, settings.decision
        self.notices, self.readers = Notices(None) if replays else Notices(), list[Reader]()
        performance = Performance()
        self.watch = Watch(model, (lambda _: None) if replays else to_log)
        self.learner = learner = self._new_learner(settings, performance)
        self._model_part = ModelPart(model, given, self.readers)
        self.metrics = MetricsPart(learner, performance, self.decision, self.notices)
        self._clock = ClockPart(learner, self.notices)
        room = RoomPart(learner, settings.waiting, self.notices)
        checkpoints.add("model", self._model_part, resumes=resumes)
        checkpoints.add("metrics", self.metrics, resumes=resumes)
        checkpoints.add("clock", self._clock, resumes=resumes)
        checkpoints.add("pace", PacePart(learner.pace), resumes=resumes)
        checkpoints.add("waiting_room", room, resumes=resumes)
        if not resumes:
            self._check_silence(settings.waiting.silence_means)
            learner.scoreboard.start_from(model.class_counts)
        self._add_watch(performance, resumes)
        self.profiles = self._add_profiles(settings.profiles, resumes)
        self.versions = self._add_versions(performance, resumes, replays)
        self.journal = self._add_journal(settings)
        self._resumed_at = learner.records
        self._started, self._ended = time.perf_counter(), math.inf
        checkpoints.start(lambda: learner.records, self._model_part.prepare)
        checkpoints.is_consistent = False  # A job or a server has parts of its own to add.

    def _add_watch(self, performance: Performance, resumes: bool) -> None:
        if not (was_watched := resumes and self.checkpoints.has("watch")):
            self.watch.expect(expected_of(self.model), learns=True)
        self.checkpoints.add("watch", self.watch, resumes=was_watched)
        # The scoreboard no longer counts the labels of a class that was dropped.
        self.watch.learned_before = performance.history.scored - self.learner.scoreboard.scored

    def _add_versions(
        self, performance: Performance, resumes: bool, replays: bool
    ) -> VersionsPart | None:
        """The state that a stream opens with is always one, as the start of a run is."""
        if self.checkpoints.folder is None:
            return None
        self.learner.scoreboard.flush()
        part = VersionsPart(self._model_part, self.learner, performance.history.scored)
        part.profiles, part.pinned = self.profiles, self.watch.starts
        self.checkpoints.add("versions", part, resumes=resumes and self.checkpoints.has("versions"))
        if not (replays and part.state.versions):
            part.keep()
        part.write_until(math.inf if replays else part.learned)
        return part

    def _add_journal(self, settings: Settings) -> Journal | None:
        checkpoints = self.checkpoints
        if checkpoints.folder is None:
            return None
        written = settings.written()
        journal = Journal(checkpoints.folder, checkpoints, self.learner, self.model, written)
        checkpoints.resources.callback(journal.close)
        checkpoints.add("journal", journal, resumes=checkpoints.has("journal"))
        return journal

    def _new_learner(self, settings: Settings, performance: Performance) -> Learner:
        core, waiting = self.model.core, settings.waiting
        room = WaitingRoom(waiting.max_waiting, ROOM_BYTES, waiting.age, settings.holds)

        def show(outcomes: np.ndarray, seen: int) -> None:
            learned = performance.history.scored + seen
            self.watch.see_outcomes(outcomes[seen:], scoreboard.labels, learned)

        scoreboard = Scoreboard(core, self.decision, show, performance.add, performance.amend)
        learner = Learner(core, room, scoreboard, self.notices)
        learner.watch = self.watch
        if has_unit(waiting.max_age):
            learner.require_times()
            learner.clock.counts_seconds = True
        learner.is_saved = self.checkpoints.folder is not None
        has_readers = self.reading.label is not None
        if waiting.silence_means is not None:
            learner.silence_means(waiting.silence_means, self._typed if has_readers else None)
        core.evict_at_limits(True)
        return learner

    def _add_profiles(self, wanted: bool | None, resumes: bool) -> ProfilesPart | None:
        were_kept = resumes and self.checkpoints.has("profiles")
        if not (were_kept or isinstance(self.model, AdaptiveBayes) if wanted is None else wanted):
            self.checkpoints.drop("profiles")
            return None
        part = ProfilesPart(self.model, self.learner.records)
        self.checkpoints.add("profiles", part, resumes=were_kept)
        self.learner.profiles = part.stage
        return part

    def _typed(self, label: Hashable) -> Hashable:
        """A flag gives text, but "0" has to be the 0 of a column of numbers."""
        known, name = self.learner.scoreboard.labels, self.reading.label or ""
        if not isinstance(label, str):
            return label
        if (place := find_label(label, known)) >= 0:
            return known[place]
        if self.readers[-1].readings.get(name) == Reading.CATEGORY or name in self.reading.string:
            return label
        if re.fullmatch(r"-?(0|[1-9][0-9]{0,17})(\.0*)?", label):
            return int(label.partition(".")[0])
        return {"true": True, "false": False}.get(label.lower(), label)

    def _check_silence(self, label: Hashable) -> None:
        """A model's one class may be that of the reports, which silence is meant to differ from."""
        classes = self.model.classes
        if label is not None and len(classes) > 1 and find_label(label, classes) < 0:
            self.notices.add(UNKNOWN_SILENCE, label, classes=classes)

    def summary(self) -> Summary:
        self._model_part.remember_readings()
        figures = self.metrics.figures()
        figures["alarms"] = self.watch.alarms()
        if self.profiles is not None:
            figures["profiles"] = self.profiles.busiest(self.learner.scoreboard.labels)
        if self.versions is not None:
            figures["versions"] = self.versions.state.listed()
        seconds = min(time.perf_counter(), self._ended) - self._started
        return Summary(model=self.model, resumed_at=self._resumed_at, seconds=seconds, **figures)

    def take_up_version(self) -> None:
        """Go on from a checkpoint that has been rolled back."""
        model = self.checkpoints.state("model", ModelState).snapshot
        model.core.evict_at_limits(True)
        self.learner.use_core(model.core)
        self.model.take_over(model)
        assert self.versions is not None
        self.versions.profiles = self.profiles = self._add_profiles(bool(self.profiles), True)
        for name in "clock", "waiting_room", "versions":
            self.checkpoints.restore(name)

    def finish(self) -> None:
        """Ready each part for the last checkpoint."""
        self._ended = time.perf_counter()
        self._clock.finish()
        self.metrics.review(is_final=True)
        self._model_part.remember_readings()
        if self.versions is not None:
            self.versions.finish()
