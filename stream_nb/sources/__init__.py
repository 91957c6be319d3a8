"""Reading files, pipes and Kafka topics as Arrow batches. See docs/data.md."""

from stream_nb.errors import SourceError
from stream_nb.schema import Reading
from stream_nb.sources.options import ReadOptions

# For the package's other folders, which import nothing from further in.
from stream_nb.sources.options import unite_readings as unite_readings
from stream_nb.sources.reader import Reader
from stream_nb.sources.reader import Source as Source
from stream_nb.sources.rows import Rows
from stream_nb.sources.transport.arrow_feed import ARROW_FILE_MAGIC as ARROW_FILE_MAGIC
from stream_nb.sources.transport.arrow_feed import MAGICS as MAGICS
from stream_nb.sources.transport.arrow_feed import PARQUET_MAGIC as PARQUET_MAGIC
from stream_nb.sources.transport.feed import Position as Position
from stream_nb.sources.transport.feed import RawBatch as RawBatch
from stream_nb.sources.transport.feed import saved_count as saved_count
from stream_nb.sources.transport.kafka.client import KafkaClient as KafkaClient
from stream_nb.sources.transport.kafka.client import is_same_topic as is_same_topic

__all__ = ["ReadOptions", "Reader", "Reading", "Rows", "SourceError"]
