"""Reading files, pipes and Kafka topics as Arrow batches. See docs/data.md."""

from typing import TYPE_CHECKING, Any

from stream_nb.errors import SourceError
from stream_nb.sources.options import Reading, ReadOptions
from stream_nb.sources.options import asked_for as asked_for
from stream_nb.sources.options import flag as flag

# For the package's other folders, which import nothing from further in.
from stream_nb.sources.options import fold as fold
from stream_nb.sources.options import unite_readings as unite_readings
from stream_nb.sources.reader import Reader
from stream_nb.sources.reader import Source as Source
from stream_nb.sources.reading.names import covers as covers
from stream_nb.sources.reading.names import instead_of as instead_of
from stream_nb.sources.reading.values import SAMPLE_RECORDS as SAMPLE_RECORDS
from stream_nb.sources.rows import Rows
from stream_nb.sources.transport.arrow_feed import ARROW_FILE_MAGIC as ARROW_FILE_MAGIC
from stream_nb.sources.transport.arrow_feed import MAGICS as MAGICS
from stream_nb.sources.transport.arrow_feed import PARQUET_MAGIC as PARQUET_MAGIC
from stream_nb.sources.transport.feed import Position as Position
from stream_nb.sources.transport.feed import Warn as Warn
from stream_nb.sources.transport.feed import saved_count as saved_count
from stream_nb.sources.transport.kafka.client import KafkaClient as KafkaClient
from stream_nb.sources.transport.kafka.client import is_same_topic as is_same_topic

if TYPE_CHECKING:
    from stream_nb.sources.modelling import Setup as Setup
    from stream_nb.sources.modelling import adapted as adapted
    from stream_nb.sources.modelling import declared_features as declared_features
    from stream_nb.sources.modelling import is_ignored as is_ignored
    from stream_nb.sources.modelling import model_for as model_for
    from stream_nb.sources.modelling import reader_for as reader_for
    from stream_nb.sources.modelling import remember as remember
    from stream_nb.sources.modelling import resolve as resolve
    from stream_nb.sources.modelling import second_spellings as second_spellings
    from stream_nb.sources.modelling import setup_for as setup_for
    from stream_nb.sources.modelling import use_model as use_model

__all__ = ["ReadOptions", "Reader", "Reading", "Rows", "SourceError"]

_MODELLING = (
    *("Setup", "adapted", "declared_features", "is_ignored", "model_for", "reader_for"),
    *("remember", "resolve", "second_spellings", "setup_for", "use_model"),
)


def __getattr__(name: str) -> Any:
    """These load the models, and so River, which reading alone does not need."""
    if name not in _MODELLING:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    import stream_nb.sources.modelling

    return getattr(stream_nb.sources.modelling, name)
