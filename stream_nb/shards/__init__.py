"""Training on many files and machines, and merging the results. See docs/shards.md."""

from stream_nb.shards.merging import merge_snapshots
from stream_nb.shards.training import cross_validate, train
from stream_nb.shards.validation import CrossValidation

__all__ = ["CrossValidation", "cross_validate", "merge_snapshots", "train"]
