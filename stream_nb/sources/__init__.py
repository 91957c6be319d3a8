"""Reading files, pipes and Kafka topics as Arrow batches. See docs/files.md."""

from stream_nb.errors import SourceError
from stream_nb.sources.options import Reading, ReadOptions
from stream_nb.sources.reader import Reader
from stream_nb.sources.rows import Rows

__all__ = ["ReadOptions", "Reader", "Reading", "Rows", "SourceError"]
