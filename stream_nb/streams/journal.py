"""What a stream has taken in since its last checkpoint, kept so that a crash loses none of it.

Each checkpoint begins a new file, and the files before it are deleted once it is on disk.
"""

from __future__ import annotations

import contextlib
import errno
import threading
import weakref
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

from stream_nb.location.disk import flush_folder, flush_to_disk
from stream_nb.notices import Notices
from stream_nb.sources import Reader, saved_count
from stream_nb.streams.checkpoints import Checkpoints, Part
from stream_nb.streams.entries import Action, EntryWriter
from stream_nb.streams.folder import Json, StateFolder
from stream_nb.streams.timer import CHECKPOINT_FAILED, Timer

if TYPE_CHECKING:
    from stream_nb.models.model import Model
    from stream_nb.streams.events import Learner

Actions = list[tuple[Any, ...]]  # each an `Action` and its arguments, as recovery.py takes them

FLUSH_SECONDS = 0.25
CHECKPOINT_BYTES = 32 << 20  # however seldom checkpoints were asked for
MOST_BYTES = 1 << 30  # while checkpoints are failing
_MOST_NOTED_COLUMNS = 200


@dataclass
class JournalState:
    first: int  # the number of the first file that the checkpoint does not wholly cover
    covered: int  # the bytes of that file that it does
    settings: Json  # of the stream that writes the entries after those


class Journal(Part[JournalState]):
    """Entries are added under the stream's lock. Any thread may `flush`, and a timer does.

    It takes none until a checkpoint has its settings. After a flush has failed it takes none until
    the next checkpoint, since a second flush may succeed without the data that the first one lost.
    """

    state_type = JournalState

    def __init__(
        self,
        folder: StateFolder,
        checkpoints: Checkpoints,
        learner: Learner,
        model: Model,
        settings: Json,
    ) -> None:
        self._folder, self._checkpoints, self._settings = folder, checkpoints, settings
        self._model, self.writer = model, EntryWriter(learner, model)
        self.writer.failure = OSError(errno.EAGAIN, "the first checkpoint could not be written")
        self._flushed = self._saved_entries = self._earlier_bytes = 0
        self._flushed_file: object = None
        self.last_error: OSError | None = None  # of the latest `append`
        self._noted: object = None  # what the readers had settled by the latest entry
        self.restore(JournalState(0, 0, settings))
        weakref.finalize(self, _flush_all, self.writer.files)  # if the stream is never closed
        self._flushing, self._timer = threading.Lock(), Timer(self._tend, FLUSH_SECONDS)

    def restore(self, state: JournalState) -> None:
        self._move_to(max([saved_count(state.first), *self._folder.journals()]) + 1)

    def _move_to(self, number: int) -> None:
        self._number = number
        self.writer.move_to(self._folder.journal_file(number))

    def begin(self) -> None:
        """Save what the entries will go on from. Questions are answered even if that fails."""
        self._checkpoints.is_consistent = True
        try:
            self._checkpoints.save()
        except OSError as error:
            self.writer.failure = error
            Notices().add(CHECKPOINT_FAILED, error=error)

    @property
    def size(self) -> int:
        return self._earlier_bytes + self.writer.size

    def changed_readings(
        self, readers: list[Reader], parts: Iterable[str], *, always: bool = False
    ) -> Actions:
        """Return an action with the states of these parts, if the readers have settled anything.

        Past a few hundred columns, as when words are keys, new ones wait for the next checkpoint.
        """
        settled = [_settled(reader) for reader in readers]
        if settled == self._noted and not always:
            return []
        for reader in readers:
            if reader.catalog.is_sampled and not reader.catalog.schema.is_closed:
                self._model.schema = reader.catalog.merged_into(self._model.schema)
        self._noted, catalog = settled, readers[-1].catalog
        label = catalog.readings.get(catalog.schema.label)
        return [(Action.STATES, self._checkpoints.states_of(parts), label)]

    def append(self, actions: Actions, *, maps: bool = True) -> None:
        """Add an entry, which then outlasts the process. After an OSError it is not there."""
        try:
            self.writer.append(actions, maps)
        except OSError as error:
            self._noted, self.last_error = None, OSError(*error.args)
            raise
        self.last_error = None

    def flush(self) -> None:
        """Return once every entry so far would outlast a power cut."""
        with self._flushing:
            writer = self.writer
            if (entries := writer.entries) == self._flushed:
                return
            if writer.failure is not None:
                raise OSError(*writer.failure.args)
            try:
                for file in (files := list(writer.files.values())):
                    flush_to_disk(file.fileno())
                if files and files[-1] is not self._flushed_file:
                    flush_folder(self._folder.path)
                    self._flushed_file = files[-1]
            except OSError as error:
                writer.failure = error
                raise
            self._flushed = entries

    def _tend(self) -> None:
        with contextlib.suppress(OSError):
            self.flush()
        timer, writer = self._checkpoints.timer, self.writer
        if timer is not None and timer.failure and self.size > MOST_BYTES and not writer.failure:
            writer.failure = OSError(errno.EFBIG, "the journal is full, as checkpoints are failing")
        if writer.failure or self.size > CHECKPOINT_BYTES:
            self._checkpoints.hurry()

    def capture(self) -> JournalState:
        """No new file is begun while checkpoints fail, or they would pile up."""
        writer = self.writer
        if writer.path in writer.files and (len(writer.files) == 1 or writer.failure):
            self._earlier_bytes += writer.size
            self._move_to(self._number + 1)
        self._captured, self._noted = (writer.entries, writer.failure), None
        return JournalState(self._number, writer.size, self._settings)

    def committed(self, state: JournalState) -> None:
        writer, (entries, failure) = self.writer, self._captured
        with self._flushing:
            for path in list(writer.files):
                if path != writer.path:
                    writer.files.pop(path).close()
            self._earlier_bytes, self._flushed = 0, max(self._flushed, entries)
            self._saved_entries = entries
            if writer.failure is failure:
                writer.failure = None
        self._folder.delete(
            path for number, path in self._folder.journals().items() if number < state.first
        )

    def close(self) -> None:
        """Flush what the last checkpoint did not take over, and leave no file if it took all."""
        self._timer.stop()
        with contextlib.suppress(OSError):  # That checkpoint's own error says more.
            self.flush()
        writer, files = self.writer, self.writer.files
        writer.move_to(writer.path)  # which lets go of its map
        for file in files.values():
            file.close()
        if writer.entries == self._saved_entries:
            self._folder.delete(list(files))


def _flush_all(files: dict[Path, BinaryIO]) -> None:
    for path, file in list(files.items()):
        with contextlib.suppress(OSError, ValueError):
            flush_to_disk(file.fileno())
            flush_folder(path.parent)


def _settled(reader: Reader) -> object:
    catalog = reader.catalog
    readings, schema = catalog.readings, catalog.schema
    counts = len(readings) <= _MOST_NOTED_COLUMNS and (len(readings), len(catalog.features))
    return counts, readings.get(schema.label), readings.get(schema.id), catalog.dates
