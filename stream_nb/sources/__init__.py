"""Reading files, pipes and Kafka topics as Arrow batches. See docs/files.md."""

from stream_nb.sources.options import Reading, ReadOptions, SourceError, unite_readings
from stream_nb.sources.reader import Reader
from stream_nb.sources.rows import Rows

__all__ = ["ReadOptions", "Reader", "Reading", "Rows", "SourceError", "unite_readings"]
