"""Earlier versions of a stream's model with its profiles, and going back to one.

A version is named by the number of labels that the stream had taken. A rollback does not turn that
count back, so no two versions have one name.
"""

from __future__ import annotations

import bisect
import copy
import math
import threading
import time
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from stream_nb.errors import StateError
from stream_nb.streams import editing
from stream_nb.streams.checkpoints import Part
from stream_nb.streams.folder import Checkpoint, StateFolder, Version
from stream_nb.streams.parts import ClockState, MetricsState, ModelPart, ModelState, RoomState
from stream_nb.streams.profiling import ProfilesPart, ProfilesState

if TYPE_CHECKING:
    from stream_nb.models.model import Model
    from stream_nb.streams.events import Learner

MOST_BYTES = 1 << 30
MOST_ROLLBACKS = 100
# The labels between two versions. The gap widens as a stream runs, and further for a large model.
NARROWEST_GAP, USUAL_GAP, RUN_PER_GAP = 100, 1000, 32
FILE_GAP, FILE_SECONDS = 1 << 15, 5  # Far from a file's end, most versions would soon be thinned.
# These keep the cost of copying and writing to a few hundredths of that of learning.
CELL_BYTES, ENTITY_BYTES = 16, 160
BYTES_PER_LABEL = 200  # that may be copied
PREPARED_BYTES = 4 << 20  # A larger model's copy gets its memory beforehand, on another thread.
ROWS_PER_SECOND = 10_000  # of its age, before a version is written; a row is a cell or an entity
LATER_ROWS_PER_SECOND = 200_000  # after its first second, as large copies wait in memory till then
CLOSING_ROWS, CLOSING_ROWS_PER_LABEL = 150_000, 0.25


@dataclass
class VersionsState:
    versions: list[Version] = field(default_factory=list)
    rollbacks: list[tuple[int, int]] = field(default_factory=list)  # each from and to a version

    def at(self, learned: int) -> Version | None:
        """Return the latest version by so many labels, but none that had been undone by then."""
        counts = [version.learned for version in self.versions]
        for left, restored in reversed(self.rollbacks):
            if left < learned and not any(left < count <= learned for count in counts):
                learned = restored
        place = bisect.bisect(counts, learned)
        return self.versions[place - 1] if place else None

    def listed(self) -> list[dict[str, Any]]:
        return [{"learned": each.learned, "saved_at": each.saved_at} for each in self.versions]


def thinned(
    versions: Sequence[Version], now: int, pinned: Collection[int], most_bytes: float
) -> list[Version]:
    """Leave, for any point, a version at most twice as far back as it, if there was one.

    Past `most_bytes`, those that leave the least gap go too. The first and the pinned always stay.
    """
    kept = list(versions[:1])
    for version, after in zip(versions[1:], [*versions[2:], None], strict=False):
        is_needed = after is None or now - kept[-1].learned > 2 * (now - after.learned)
        if is_needed or version.learned in pinned:
            kept.append(version)
    while sum(version.size for version in kept) > most_bytes:
        ages = [now - version.learned + USUAL_GAP for version in kept] + [USUAL_GAP]
        free = [place for place in range(1, len(kept)) if kept[place].learned not in pinned]
        if not free:
            break
        del kept[min(free, key=lambda place: ages[place - 1] / ages[place + 1])]
    return kept


class VersionsPart(Part[VersionsState]):
    """This copies the model as labels come, and a checkpoint writes the copies that have lasted.

    `pinned` gives counts of labels, and the version that a rollback to each would restore is kept.
    """

    state_type = VersionsState

    def __init__(self, source: ModelPart, learner: Learner, learned: int) -> None:
        self.pinned: Callable[[], Iterable[int]] = tuple
        self.expected: int | None = None  # the count by the end of a file, or rather less
        self.profiles: ProfilesPart | None = None
        self.state, self._model, self._learner = VersionsState(), source.model, learner
        self._source = source
        self._preparing: threading.Thread | None = None
        self._began_at, self._scored_before = learned, learner.scoreboard.scored
        self._write_until: float = -1
        self._bytes_per_row: float = CELL_BYTES
        learner.pause, learner.pause_at = self.keep, self._scored_before + NARROWEST_GAP

    @property
    def learned(self) -> int:
        """Unlike the scoreboard, this counts the labels of a class that an edit has dropped."""
        return self._began_at + self._learner.scoreboard.scored - self._scored_before

    def keep(self, copied: Model | None = None) -> None:
        """Make the present state a version. The caller holds the stream's lock."""
        if self._preparing is not None:
            self._preparing.join()
        learned, versions = self.learned, self.state.versions
        with self._model.core.lock:
            cells = sum(engine.cell_count() for engine in self._model.core.engines().values())
        entities = len(self.profiles.stage.entities) if self.profiles else 0
        size, run = CELL_BYTES * cells + ENTITY_BYTES * entities, learned - self._began_at
        self._bytes_per_row = max(size / max(cells + entities, 1), CELL_BYTES)
        gap = min(max(run // RUN_PER_GAP, NARROWEST_GAP), USUAL_GAP)
        gap = max(gap, min(((self.expected or 0) - learned) // 2, run // 4, FILE_GAP))
        self._pause_after(max(gap, size // BYTES_PER_LABEL), prepares=size > PREPARED_BYTES)
        if versions and versions[-1].learned >= learned:
            return
        model = copy.copy(self._model) if copied is None else copied
        profiles = self.profiles and self.profiles.capture()

        def unsaved() -> Checkpoint:
            parts = {"model": vars(ModelState(model, {}))}
            return Checkpoint(parts | ({"profiles": vars(profiles())} if profiles else {}))

        versions.append(Version(learned, time.time(), size, unsaved=unsaved))
        self.state.versions = self._thinned(versions, MOST_BYTES)

    def _pause_after(self, gap: int, prepares: bool) -> None:
        learner = self._learner
        due = learner.scoreboard.scored + gap

        def prepare() -> bool:
            learner.pause, learner.pause_at = self.keep, due
            with suppress(RuntimeError):  # With no thread to be had, the copy is only slower.
                (thread := threading.Thread(target=self._source.prepare, name="stream_nb")).start()
                self._preparing = thread
            if learner.scoreboard.scored >= due:
                self.keep()
            return learner.scoreboard.scored < due

        learner.pause, learner.pause_at = (
            (prepare, due - gap // 4) if prepares else (self.keep, due)
        )

    def _thinned(self, versions: list[Version], most_bytes: float) -> list[Version]:
        last_rollback = self.state.rollbacks[-1] if self.state.rollbacks else ()
        pinned = filter(None, map(self.state.at, {*self.pinned(), *last_rollback}))
        now = self.learned
        return thinned(versions, now, {version.learned for version in pinned}, most_bytes)

    def write_until(self, learned: float) -> None:
        """Have the next checkpoint write these versions, however young they are."""
        self._write_until = learned

    def finish(self) -> None:
        """Have the last checkpoint write as many of the young versions as the run has paid for."""
        versions, labels = self.state.versions, self.learned - self._began_at
        last = max(sum(each.learned <= self._write_until for each in versions) - 1, 0)
        paid = self._bytes_per_row * (CLOSING_ROWS + CLOSING_ROWS_PER_LABEL * labels)
        versions[last:] = self._thinned(versions[last:], versions[last].size + paid)
        self.write_until(math.inf)

    def _due_at(self, version: Version) -> float:
        rows = version.size / self._bytes_per_row
        return version.saved_at + min(rows / ROWS_PER_SECOND, 1 + rows / LATER_ROWS_PER_SECOND)

    def capture(self) -> VersionsState:
        now, versions = time.time(), self.state.versions
        by = now if self.expected is None else now - FILE_SECONDS
        aged = [each.learned for each in versions if self._due_at(each) < by]
        self._write_until = max([self._write_until, *aged])
        if versions[-1].learned in aged and now - versions[-1].saved_at > 1:
            self.keep(self._source.captured())  # So labels that trickle in have versions too.
        due = [each for each in self.state.versions if each.learned <= self._write_until]
        return VersionsState(due, self.state.rollbacks)

    def restore(self, state: VersionsState) -> None:
        counts = [version.learned for version in state.versions]
        if counts != sorted({n for n in counts if 0 <= n <= self.learned}):
            raise ValueError("the versions do not match the count of labels")
        rollbacks = [(int(left), int(restored)) for left, restored in state.rollbacks]
        self.state = VersionsState(list(state.versions), rollbacks)
        self.write_until(max(counts, default=-1))


def roll_back(folder: StateFolder, checkpoint: Checkpoint, to: int) -> int:
    """Give a checkpoint the model and the profiles of a version, and return that one's name."""
    with folder.validating():
        state = VersionsState(**checkpoint.parts.get("versions", {}))
        metrics = checkpoint.state("metrics", MetricsState)
        learned = metrics.learned
    parts = checkpoint.parts
    present = Checkpoint({name: parts[name] for name in ("model", "profiles") if name in parts})
    if not state.rollbacks or state.rollbacks[-1][0] < learned:  # If not, it is a version already.
        if to >= learned:
            return learned
        earlier = [version for version in state.versions if version.learned < learned]
        state.versions = [*earlier, Version(learned, time.time(), 0, unsaved=lambda: present)]
    if (version := state.at(to)) is None:
        raise StateError(
            f"{folder.path} has no version by {to:,} labels: its oldest had learned "
            f"{state.versions[0].learned:,}"
        )
    restored = folder.load_version(version)
    with folder.validating():
        _restore_model(checkpoint, restored.state("model", ModelState).snapshot)
        if "profiles" in checkpoint:
            profiles = ProfilesPart(checkpoint.state("model", ModelState).snapshot, metrics.records)
            if "profiles" in restored:
                profiles.go_on_from(restored.state("profiles", ProfilesState))
            checkpoint.put("profiles", profiles.capture()())
        editing.settle_labels(checkpoint)
        checkpoint.parts["clock"]["in_doubt"] = ()  # The model may no longer hold those either.
    state.rollbacks = [*state.rollbacks, (learned, version.learned)][-MOST_ROLLBACKS:]
    checkpoint.put("versions", state)
    return version.learned


def _restore_model(checkpoint: Checkpoint, model: Model) -> None:
    """The source goes on where it was, and so is read as it has been."""
    state = checkpoint.state("model", ModelState)
    if model.settings != state.snapshot.settings:
        raise ValueError("a version has other settings than the model")
    model.schema = state.snapshot.schema
    if checkpoint.state("waiting_room", RoomState).counts["waiting"]:
        model.lineage += state.snapshot.lineage  # Those events will be learned, from any file.
    if delays := checkpoint.state("clock", ClockState).delays:
        model.core.rewind(delays["newest"])  # A wrong time may have been found out since.
    checkpoint.put("model", ModelState(model, state.given))
