"""Running a model over a stream: late labels, outputs and checkpoints. See docs/streams.md."""
