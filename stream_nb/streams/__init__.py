"""Running a model over a stream: late labels, outputs and checkpoints. See docs/streams.md."""

from stream_nb.streams.predicting import predict
from stream_nb.streams.running import run
from stream_nb.streams.summary import Summary

__all__ = ["Summary", "predict", "run"]
