"""A job's predictions and rejects, kept in step with its checkpoints."""

from __future__ import annotations

import os
from collections.abc import Callable, Hashable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from stream_nb.errors import StateError
from stream_nb.location import Location
from stream_nb.location.disk import PRIVATE
from stream_nb.metrics import Answers
from stream_nb.options import Option
from stream_nb.outputs.sinks import holds, whole_lines
from stream_nb.outputs.writers import Form, PredictionWriter, RejectWriter, Writer, delimiter_of
from stream_nb.sources import Position

if TYPE_CHECKING:
    import numpy as np

    from stream_nb.sources import Rows

W = TypeVar("W", bound=Writer)

OWN_REJECTS = "rejects.jsonl"
# Fewer predictions than this are not worth handing to another thread.
BACKGROUND_ROWS = 1000
EXPLAINED_ROWS = 256  # at a time, as an explanation is far larger than its record


class Outputs(ExitStack):
    """Nothing is touched until `open`, so a job that cannot start destroys no earlier output.

    `explain` gives what is written beside the answer for a record.
    """

    def __init__(
        self,
        out: Location | None,
        rejects: Location | None,
        kafka: Mapping[str, Any] | None,
        form: Form,
        explain: Callable[[Mapping[Any, Any]], Any] | None = None,
    ) -> None:
        super().__init__()
        named = {"out": out, "rejects": rejects}
        self.targets = {role: target for role, target in named.items() if target is not None}
        self._kafka, self._explain, self._form = kafka, explain, form
        self._columns = [form.id is not None, form.top, form.explains, [*form.classes], *form.keep]
        if out is not None:
            delimiter_of(out)  # which refuses a table, as that cannot be written bit by bit
        self._starts: dict[str, Position] = {}
        self._writers: dict[str, Writer] = {}
        self._writing: Future[None] | None = None
        self.is_open = self._owns_rejects = False
        self.predictions: PredictionWriter | None = None
        self.rejects: RejectWriter | None = None

    def set_aside_in(self, folder: Path | None) -> None:
        """Write the rejects, for which no file was named, in a state folder or else nowhere."""
        file = os.devnull if folder is None else folder / OWN_REJECTS
        self.targets["rejects"] = replace(Location.parse(file), mode=PRIVATE)
        self._owns_rejects = True

    def resume(self, saved: Mapping[str, Position], *, replays: bool) -> None:
        """Unless the source `replays` what came after the checkpoint, what was written stays."""
        for role, target in self.targets.items():
            if target.is_stream:
                continue
            path, position, is_blank = target.path, saved.get(role), not target.has_content()
            has_header = (
                position and _is_at(position, path) and delimiter_of(target) and not is_blank
            )
            remedy = f"give {Option(role)} a new file"
            columns = (position or {}).get("columns", self._columns)
            if role == "out" and has_header and columns != self._columns:
                raise StateError(f"{path} has the columns of other classes or flags; {remedy}")
            is_own = role == "rejects" and self._owns_rejects  # so it never stands in the way
            if not replays or (is_own and not (position and holds(path, position))):
                self._starts[role] = whole_lines(path)
            elif (
                position and (position["size"] or _is_at(position, path)) and holds(path, position)
            ):
                self._starts[role] = position
            elif position and _is_at(position, path) and not is_blank:
                raise StateError(
                    f"{path} no longer holds the {position['size']:,} bytes that the checkpoint "
                    f"has written there; put it back, move it away, or {remedy}"
                )
            elif not is_blank:
                raise StateError(
                    f"{path} was not written by the run that is being resumed, and would be "
                    f"overwritten; {remedy}"
                )

    def open(self, *, is_saved: bool) -> None:
        """Only outputs that checkpoints will name keep track of where they end."""
        self.is_open = True
        if is_saved:
            self._starts = {role: {"size": 0, "crc32": 0} for role in self.targets} | self._starts
        self.predictions = self._open("out", PredictionWriter, form=self._form)
        self.rejects = self._open("rejects", RejectWriter)
        self._background = self.enter_context(ThreadPoolExecutor(1))

    def _open(self, role: str, kind: type[W], **form: Any) -> W | None:
        if role not in self.targets:
            return None
        position = self._starts.get(role)
        writer = kind(self.targets[role], position=position, kafka=self._kafka, **form)
        self._writers[role] = self.enter_context(writer)
        return writer

    def write_answers(self, rows: Rows, events: np.ndarray, answers: Answers) -> None:
        """A file's lines are made and written on another core, while the next rows are learned."""
        self.wait()
        writer = self.predictions
        if writer is None:
            return
        if self._explain is not None:
            for start in range(0, len(events), EXPLAINED_ROWS):
                part = slice(start, start + EXPLAINED_ROWS)
                explanations = list(map(self._explain, rows[events[part]].frame.to_pylist()))
                writer.write(rows, events[part], answers.of(part), explanations)
        elif len(events) >= BACKGROUND_ROWS and not writer.target.is_stream:
            self._writing = self._background.submit(writer.write, rows, events, answers)
        else:
            writer.write(rows, events, answers)

    def write_answer(
        self,
        line: int,
        key: Any,
        x: Mapping[Any, Any],
        label: Hashable,
        probabilities: dict[Hashable, float],
    ) -> None:
        assert self.predictions is not None
        explanation = None if self._explain is None else self._explain(x)
        self.predictions.write_one(line, key, label, probabilities, explanation)

    def wait(self) -> None:
        """Finish the latest write. One that failed raises every time, so no checkpoint follows."""
        if self._writing is not None:
            self._writing.result()

    def bookmark(self) -> Callable[[], dict[str, Position]]:
        """Gives a function that makes the outputs durable, and says where the files ended now."""
        self.wait()
        writers = dict(self._writers)
        ends = {role: writer.sink.position() for role, writer in writers.items()}

        def sync() -> dict[str, Position]:
            for writer in writers.values():
                writer.sink.sync()
            return {
                role: end
                | {"path": os.path.abspath(writers[role].target.path), "columns": self._columns}
                for role, end in ends.items()
                if end
            }

        return sync


def _is_at(position: Position, path: str) -> bool:
    return position["path"] == os.path.abspath(path)
