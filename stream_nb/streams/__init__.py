"""The live `Stream`, and the loops that feed it from a source. See docs/streams.md."""

from stream_nb.streams.running import run
from stream_nb.streams.stopped import edit_state, rollback_state, saved_summary
from stream_nb.streams.stream import Stream
from stream_nb.streams.summary import Summary

__all__ = ["Stream", "Summary", "edit_state", "rollback_state", "run", "saved_summary"]
