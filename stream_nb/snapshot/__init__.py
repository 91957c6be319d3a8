"""A model as one Arrow table, and that table as a file. See docs/snapshots.md."""
