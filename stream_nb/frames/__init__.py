"""Dataframes, arrays and sparse matrices: in as Batches, and out as the same kind of thing."""
