"""How records are read: the `Schema`, one inference function, and the executors that apply them.

`inference` chooses a column's reading from its values. `batches` and `rows` read a source's batches
and dicts, and share a `catalog` of its columns. `methods` serves a model's own methods.
"""

from stream_nb.schema.names import fold
from stream_nb.schema.schema import Column, Origin, Reading, Role, Schema

__all__ = ["Column", "Origin", "Reading", "Role", "Schema", "fold"]
