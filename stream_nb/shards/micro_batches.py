"""A model that learns a Spark query's numbered batches, each exactly once.

The number of the last batch is in the snapshot's list of shards, under the query's id. So it is
replaced along with the statistics, is covered by their checksum, and outlasts copies and edits.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from stream_nb.errors import StateError
from stream_nb.lineage import Shard
from stream_nb.loading import load
from stream_nb.location import Location
from stream_nb.notices import Code, Notices
from stream_nb.shards.frames import FrameTraining
from stream_nb.shards.partial import Partial

if TYPE_CHECKING:
    from stream_nb.models.model import Model

OTHER_SETTINGS = Code(
    "other settings", "{subject} keeps its own settings, which differ from those given"
)
_SHARD = "a Spark stream, up to batch {}"
_START_AGAIN = (
    "To go on from a model with a new checkpoint, pass it as `model` with another `path`, and "
    "start the source after the records that it has learned"
)


class MicroBatches:
    """The file is the only state, so a batch that fails at any point can be tried again."""

    def __init__(self, training: FrameTraining, path: str) -> None:
        self._first, self._path = training, Location.parse(path)
        self._notices = Notices()

    def add(self, query: str, batch: int, learn: Callable[[FrameTraining], Partial]) -> bool:
        """Learn and save the batch, unless it is a replay. Returns whether `learn` was called."""
        model = self._latest(query)
        held = shard.name if (shard := model.lineage.get(query)) else None
        if held == _SHARD.format(batch):
            return False
        if held != (_SHARD.format(batch - 1) if batch else None):
            holds = "no model" if held is None else f"a model of {held}"
            raise StateError(
                f"Spark's checkpoint is at batch {batch}, but {self._path} holds {holds}: "
                f"put back the model or the checkpoint that goes with the other. {_START_AGAIN}"
            )
        training = self._first.adding_to(model)
        model = training.added(training.total(learn), self._notices)
        model.lineage += [Shard(query, _SHARD.format(batch))]
        model.save(self._path)
        return True

    def _latest(self, query: str) -> Model:
        if not self._path.has_content():
            return self._first.base
        saved = load(self._path)
        if saved.lineage.get(query) is None:
            raise StateError(
                f"{self._path} holds a model that was not trained with this checkpoint, and whose "
                f"records might be read again. {_START_AGAIN}"
            )
        if saved.settings != self._first.base.settings:
            self._notices.add(OTHER_SETTINGS, self._path.name)
        return saved
