"""Where data is read and written: a local path, an object store's URI or a Kafka topic."""

from stream_nb.location.kinds import (
    LocalPath,
    Location,
    PathOrUri,
    PathsOrUris,
    StoredObject,
    Topic,
    local_path,
)
from stream_nb.location.uris import redact

__all__ = [
    "LocalPath",
    "Location",
    "PathOrUri",
    "PathsOrUris",
    "StoredObject",
    "Topic",
    "local_path",
    "redact",
]
