"""A text file that is followed as it grows, and through its rotations.

The position is a point in one file, and the fingerprints of the rotated files that need no
reading. Whenever a file ends, the next is the oldest rotated one without a fingerprint, or else
the log itself. So nothing rests on having seen a rotation happen, and a kill at any moment is safe.
"""

from __future__ import annotations

import os
from collections.abc import Collection, Generator, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace

from stream_nb.cells.scanners import Scan
from stream_nb.errors import SourceError
from stream_nb.notices import Code, Notices
from stream_nb.sources.options import ReadOptions
from stream_nb.sources.transport import compression
from stream_nb.sources.transport.feed import (
    POLL_SECONDS,
    Position,
    RawBatch,
    new_source_remedy,
    saved_count,
)
from stream_nb.sources.transport.log_file import LogFile, Truncated, without_hole
from stream_nb.sources.transport.resume_point import Mark, ResumePoint
from stream_nb.sources.transport.rotation import (
    HEAD_BYTES,
    Fingerprint,
    Log,
    Sibling,
    sort_out,
)
from stream_nb.sources.transport.text_feed import TextFeed

Opened = tuple[LogFile, Iterator[bytes]]
_OUT_OF_REACH = (FileNotFoundError, PermissionError, SourceError)

UNREADABLE = Code("unreadable log", "{subject}; any unread records in it could not be recovered")
TRUNCATED = Code(
    "truncated log",
    "no file beside it holds all that was read, so any records from its line {line:,} on could "
    "not be recovered; reading goes on with what was written since",
)
LATE_WRITE = Code(
    "late write",
    "a rotated file was written to after the next had been begun, and those records could not be "
    "recovered; have the writer reopen the log sooner",
    recurs=True,
)


@dataclass(frozen=True)
class Trail:
    """Which of a log's files are behind us. The keys of its JSON are part of the state format."""

    passed: tuple[Fingerprint, ...] = ()
    opening: Fingerprint | None = None
    """The current file up to the end of its first record, once that has been read."""
    inode: int = 0

    def to_json(self) -> Position:
        opening = self.opening and list(self.opening)
        return {"passed": list(map(list, self.passed)), "opening": opening, "inode": self.inode}

    @classmethod
    def from_json(cls, saved: Position) -> Trail:
        def fingerprint(pair: list[int]) -> Fingerprint:
            return Fingerprint(*map(saved_count, pair))

        opening = saved["opening"] and fingerprint(saved["opening"])
        return cls(tuple(map(fingerprint, saved["passed"])), opening, int(saved["inode"]))


class LogFeed(TextFeed):
    live = True

    def __init__(
        self, path: str, options: ReadOptions, expected: Collection[str], notices: Notices
    ) -> None:
        super().__init__(path, options, expected)
        self.notices, self._log = notices, Log(path)
        self._head = b""
        self._known_heads: dict[tuple[int, int, int], bytes] = {}
        self._left: LogFile | None = None  # The file before this one, watched for late writes.
        if not (rotated := self._log.rotated()):
            os.stat(path)  # It may be missing only for the moment of a rotation.
        history = self._heads(rotated).values()
        trail = Trail(tuple(map(Fingerprint.of_whole, history)))
        self.start = ResumePoint(Mark(), None).to_json() | {"log": trail.to_json()}

    def check_position(self, position: Position) -> None:
        super().check_position(position)
        if "log" in position:
            Trail.from_json(position["log"])

    def batches(self) -> Generator[RawBatch | None, None, None]:
        assert self.start is not None
        point = ResumePoint.from_json(self.start)
        saved = self.start.get("log")
        self._trail = Trail.from_json(saved) if saved else self._guess_trail(point)
        try:
            while not self.stop.is_set():
                self._find_olddir(point.mark)
                find = self._reopen if point.mark.offset else self._open_next
                if opened := (yield from find(point)):
                    point = yield from self._follow(*opened)
                elif not self.stop.is_set():
                    point = yield from self._give_up(point)
        finally:
            if self._left:
                self._left.close()

    def _follow(
        self, file: LogFile, text: Iterator[bytes]
    ) -> Generator[RawBatch | None, None, ResumePoint]:
        """Read a file for as long as it lasts, and return the place to go on from."""
        self._file, self._trail = file, replace(self._trail, inode=file.inode)
        with ExitStack() as cleanup:
            cleanup.enter_context(file)
            try:
                yield from self._read(text)
            except Truncated:
                if self._trail.opening:
                    return ResumePoint(self._mark, self._header)
                return self._next_start()
            except _Unreadable as error:
                self.notices.add(UNREADABLE, str(error))
            else:
                self._find_olddir(self._mark)
                if not self.stop.is_set() and self._was_edited(file):
                    if self._holds(self.name, self._mark):  # Only what is unread has changed.
                        return ResumePoint(self._mark, self._header)
                    raise self._lost(self._mark)
                if self._left:
                    self._left.close()
                self._left = file
                cleanup.pop_all()
        fingerprint = Fingerprint.of_start if self._trail.opening else Fingerprint.of_whole
        return (yield from self._pass(fingerprint(self._head)))

    def _give_up(self, point: ResumePoint) -> Generator[RawBatch, None, ResumePoint]:
        """Go on after a truncation, or the deletion of a rotated file. Refuse anything else."""
        is_truncated = False
        with suppress(FileNotFoundError):
            is_truncated = os.stat(self.name).st_ino == self._trail.inode
        unread, _ = sort_out(self._heads(self._log.rotated()), self._trail.passed)
        if self._begins_alike(self.name) or not (is_truncated or unread):
            raise self._lost(point.mark)
        self.notices.add(TRUNCATED, point.mark, self.name, line=point.mark.line)
        # A copy that was made before the last records were written must not be read again.
        self._move_to(point)
        return (yield from self._pass(self._trail.opening))

    def _was_edited(self, file: LogFile) -> bool:
        """Whether the file has ended by no rotation, and the log may hold its records again."""
        if any(self._begins_alike(rotated.path) for rotated in self._log.rotated()):
            return False
        return bool(self._trail.opening and file.was_overwritten) or self._begins_alike(self.name)

    def _begins_alike(self, path: str) -> bool:
        opening = self._trail.opening
        with suppress(*_OUT_OF_REACH):
            return opening is not None and opening.matches(self._read_head(path))
        return False

    def _lost(self, mark: Mark) -> SourceError:
        return SourceError(
            f"{self.name} was edited or moved away after it was read up to line {mark.line:,}, so "
            "going on could repeat or lose records. Put its rotated files beside it, or else "
            f"{new_source_remedy()}"
        )

    def _find_olddir(self, mark: Mark) -> None:
        """Adopt the subfolder that holds the latest file we know. The older ones are history."""
        trail = self._trail
        latest = trail.opening or (trail.passed[-1] if trail.passed else None)
        if latest is None or self._log.rotated() or self._begins_alike(self.name):
            return
        for folder in self._log.subfolders():
            heads = list(self._heads(self._log.rotated_in(folder)).items())
            for index, (file, head) in enumerate(heads):
                if latest.matches(head) and self._holds(file.path, mark):
                    history, _ = sort_out(dict(heads[:index]), trail.passed)
                    older = [Fingerprint.of_whole(dict(heads)[each]) for each in history]
                    self._log.olddir = folder
                    self._trail = replace(trail, passed=(*older, *trail.passed))
                    return

    def _pass(self, done: Fingerprint | None) -> Generator[RawBatch, None, ResumePoint]:
        """Put the current file behind us, with an empty batch so that a checkpoint can say so."""
        self._trail = Trail((*self._trail.passed, done) if done else self._trail.passed)
        position = self._next_start().to_json() | {"log": self._trail.to_json()}
        if self._header and not self.stop.is_set():
            batch = super()._batch(*self._scan(b"", True))
            batch.position = lambda done: position
            yield batch
        return self._next_start()

    def _next_start(self) -> ResumePoint:
        has_names = self._header and self._header.names
        return ResumePoint(Mark(), self._header if has_names else self._earlier_header)

    def _open_next(self, point: ResumePoint) -> Generator[None, None, Opened | None]:
        """Open the oldest file that has not been read."""
        self._move_to(point)
        while not self.stop.is_set():
            listing = self._log.rotated()
            heads = self._heads(listing)
            unread, passed = sort_out(heads, self._trail.passed)
            with suppress(FileNotFoundError):
                file = LogFile(unread[0].path if unread else self.name, self._log)
                if self._log.rotated() == listing:
                    self._trail = Trail(passed)
                    self._known_heads = {file.version: head for file, head in heads.items()}
                    return file, self._text(file, is_new=True)
                file.close()
            self.is_idle = not unread
            self.stop.wait(POLL_SECONDS / 4)
            yield None
        return None

    def _reopen(self, point: ResumePoint) -> Generator[None, None, Opened | None]:
        """Open the file that holds the text up to a place, whatever it is called by now."""
        while not self.stop.is_set():
            listing = self._log.rotated()
            for path in self._candidates(listing):
                with ExitStack() as cleanup, suppress(FileNotFoundError, _Unreadable, Truncated):
                    file = cleanup.enter_context(LogFile(path, self._log))
                    text = self._text(file, is_new=False)
                    if not (yield from self._catch_up(text, point)):
                        opening = Fingerprint.of_start(self._head[: point.mark.offset])
                        self._trail = replace(self._trail, opening=self._trail.opening or opening)
                        cleanup.pop_all()
                        return file, text
            if self._log.rotated() == listing:
                break
        return None

    def _candidates(self, listing: list[Sibling]) -> Iterator[str]:
        """The files that may be the current one, the likeliest first."""
        opening, inode = self._trail.opening, self._trail.inode

        def alike(files: list[Sibling]) -> Iterator[str]:
            return (file.path for file in files if not opening or self._begins_alike(file.path))

        yield from alike([file for file in listing if file.inode == inode])
        yield self.name
        yield from alike([file for file in reversed(listing) if file.inode != inode])
        if opening is not None:
            yield from alike([file for file in self._log.siblings() if file not in listing])

    def _guess_trail(self, point: ResumePoint) -> Trail:
        """For a checkpoint made without following: the files before its own are history."""
        heads = self._heads(self._log.rotated())
        own = next((file for file in reversed(heads) if self._holds(file.path, point.mark)), None)
        history = list(heads.values())
        if own and not self._holds(self.name, point.mark):
            del history[list(heads).index(own) :]
        return Trail(tuple(map(Fingerprint.of_whole, history)))

    def _holds(self, path: str, mark: Mark) -> bool:
        reached = Mark()
        with suppress(*_OUT_OF_REACH):
            for chunk in self._stored_text(path):
                reached = reached.after(chunk[: mark.offset - reached.offset], 0)
                if reached.offset == mark.offset:
                    return reached.crc32 == mark.crc32
        return False

    def _heads(self, files: list[Sibling]) -> dict[Sibling, bytes]:
        heads = {}
        for file in files:
            try:
                heads[file] = self._known_heads.get(file.version) or self._read_head(file.path)
            except FileNotFoundError:
                continue
            except (PermissionError, SourceError) as error:
                self.notices.add(UNREADABLE, str(error))
        return {file: head for file, head in heads.items() if head}

    def _read_head(self, path: str) -> bytes:
        head = b""
        for chunk in self._stored_text(path):
            head += chunk[: HEAD_BYTES - len(head)]
            if len(head) == HEAD_BYTES:
                break
        return head

    def _stored_text(self, path: str) -> Iterator[bytes]:
        with open(path, "rb") as file:
            yield from self._decoded(without_hole(compression.from_packed_file(file, path)))

    def _text(self, file: LogFile, *, is_new: bool) -> Iterator[bytes]:
        self._head = b""
        try:
            for chunk in self._decoded(file.contents()):
                # With nothing read yet, a truncation would leave no trace in the file itself.
                is_fresh = self._trail.opening is None and is_new
                if is_fresh and not file.is_rotated and file.has_new_siblings():
                    raise Truncated
                self._head += chunk[: HEAD_BYTES - len(self._head)]
                yield chunk
                self._watch_for_late_writes()
        except SourceError as error:
            if file.path == self.name:
                raise
            raise _Unreadable(error) from None

    def _watch_for_late_writes(self) -> None:
        if self._left and self._left.has_grown():
            self.notices.add(LATE_WRITE, place=self.name)
            self._left.close()
            self._left = None

    def _is_at_end(self) -> bool:
        return not self._file.is_rotated

    def _batch(self, scan: Scan, names: list[str]) -> RawBatch:
        batch, before = super()._batch(scan, names), self._trail
        if scan.rows and before.opening is None:
            first_end = self._mark.offset + int(scan.records()[1][0])
            self._trail = replace(before, opening=Fingerprint.of_start(self._head[:first_end]))
        after, within, earlier = self._trail, batch.position, self._earlier_header

        def position(done: int) -> Position:
            trail = after if done else before
            # Until a file has given a record, nothing tells it from the next.
            point = within(done) if trail.opening else ResumePoint(Mark(), earlier).to_json()
            return point | {"log": trail.to_json()}

        batch.position = position
        return batch


class _Unreadable(Exception):
    """A rotated file is damaged. That must not keep us from the files after it."""
