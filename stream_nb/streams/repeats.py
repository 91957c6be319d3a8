"""Lists a run's file in its model's lineage, and refuses one that the model has learned."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING

from stream_nb.errors import SourceError
from stream_nb.lineage import Lineage, Shard
from stream_nb.location import Location
from stream_nb.notices import Notices
from stream_nb.sources import Source
from stream_nb.sources.resolving import reader_for
from stream_nb.streams.job import SourceState

if TYPE_CHECKING:
    from stream_nb.streams.assembly import StreamParts


@contextmanager
def counting_once(
    stream: StreamParts, source: Source, *, new_source: bool, allow_duplicates: bool
) -> Iterator[Callable[[], None]]:
    """Enter this before a `Job` takes up the checkpoint, and leave it when the job has ended.

    Call what it yields if the job is going to read the checkpoint's own source again.
    """
    given = Location.parse(source) if isinstance(source, str | os.PathLike | Location) else None
    if given is None or not given.has_content() or given.is_stream:
        yield lambda: None
        return
    [file], model, checkpoints = given.files(), stream.model, stream.checkpoints
    before, records, shards = model.lineage_as_base(), stream.learner.records, _shards(stream, file)
    saved = checkpoints.state("source", SourceState) if checkpoints.has("source") else None
    refuse_repeats = partial(before.refuse_repeats, [] if allow_duplicates else shards)
    # A checkpoint knows how far its own source was read, which is more than a lineage does.
    if saved is not None and (saved.name == given.name or (records and not new_source)):
        before = Lineage(x for x in before if not (x.name == file.path and Lineage(shards).find(x)))
    elif not allow_duplicates:
        refuse_repeats()
        before.refuse_rewritten([file])
    unchanged, model.lineage = model.lineage, before + shards
    learner, learned = stream.learner, stream.learner.scoreboard.scored
    try:
        yield refuse_repeats
    finally:
        only_answered = learner.scoreboard.scored == learned and not learner.room.events.size
        if only_answered or learner.records == records:
            model.lineage = unchanged
        elif not shards and file.has_content():  # It was followed from before its first record.
            model.lineage = before + _shards(stream, file)


def _shards(stream: StreamParts, file: Location) -> list[Shard]:
    """Return the file's shard, unless it has no records or cannot be opened."""
    model, notices = stream.model, Notices(tell=None)
    with suppress(SourceError):
        reader = reader_for(file, model, stream.reading, check_names=False, notices=notices)
        with closing(reader.feed.batches()) as batches:
            for batch in batches:
                if batch and batch.size:
                    return [Shard.of(file, batch)]
    return []
