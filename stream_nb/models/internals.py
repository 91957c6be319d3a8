"""What the package's other folders need of a model. None of it is for users."""

from __future__ import annotations

from collections.abc import Hashable
from typing import TYPE_CHECKING, Any, ClassVar

from stream_nb.frames.frame import Frame
from stream_nb.frames.sparse_frame import SparseFrame
from stream_nb.lineage import Lineage, Shard
from stream_nb.models import batches
from stream_nb.models.inputs import Inputs
from stream_nb.models.inspection import Inspection
from stream_nb.records.sparse_records import SparseRecords
from stream_nb.schema import Schema
from stream_nb.snapshot.arguments import encode

if TYPE_CHECKING:
    import pyarrow as pa

    from stream_nb.engine.core import Core


class Internals(Inspection):
    _kind: ClassVar[type]  # the nearest class of this package, which snapshots name
    _arguments: dict[str, Any]
    _lineage: Lineage
    _loaded_counts: dict[Hashable, float] | None = None
    _schema: Schema

    @property
    def schema(self) -> Schema:
        """It says how the model's data was read, and so how more is."""
        return self._schema

    @schema.setter
    def schema(self, schema: Schema) -> None:
        if schema is not self.__dict__.get("_schema"):
            self._schema, self._read = schema, None
            self._has_schema = bool(schema.columns or schema.markers)

    def inputs(self) -> Inputs:
        """Return the columns that the model has learned, and those that it declares."""
        arguments = self.engine.layout.arguments
        declared = dict(arguments["features"] or {})
        for family in (arguments["groups"] or {}).values():
            declared.update(dict.fromkeys(family.columns, family))
        return Inputs(self.families, declared)

    @property
    def core(self) -> Core:
        """The core does the learning. It takes records that the schema has already read."""
        return self._core

    @property
    def arguments(self) -> dict[str, Any]:
        """These make an empty model like this one. They are checked, and in a fixed form."""
        return self._arguments

    @property
    def settings(self) -> dict[str, Any]:
        """The model's class and arguments are written as this JSON in a snapshot."""
        arguments = {name: encode(value) for name, value in self._arguments.items()}
        return {"model": self._kind.__name__, "arguments": arguments}

    @property
    def lineage(self) -> Lineage:
        """It lists what the model was built from. A model's own methods add nothing to it."""
        return self._lineage

    @lineage.setter
    def lineage(self, lineage: Lineage) -> None:
        self._lineage, self._loaded_counts = lineage, None

    def note_snapshot(self, data: bytes | pa.Buffer, name: str) -> None:
        """Have a model that names no shard take its snapshot for one."""
        if self.classes and not self._lineage:
            self._lineage = Lineage([Shard.of_snapshot(data, name)])
            self._loaded_counts = self.class_counts

    @property
    def is_own_shard(self) -> bool:
        """Whether its one shard is its snapshot, with nothing added. That goes unlisted."""
        return self._loaded_counts is not None and self._loaded_counts == self.class_counts

    def frame(self, X: Any, t: Any = None) -> Frame:
        """Prepare, for the core, rows that the schema has already read."""
        kind = SparseFrame if isinstance(X, SparseRecords) else Frame
        return kind(X, self._core.ignored, t)

    def learn_read(self, X: Any, y: Any, w: Any = None, t: Any = None) -> None:
        """Do as `learn_many` does, with rows that the schema has already read."""
        batches.learn(self._core, self.frame(X, t).labelled(y, w))
        self._core.classes.notices.warn(2)
