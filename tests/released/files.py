"""Writes records as the files that the cases read, to the same bytes on any machine."""

import json

import pyarrow as pa
import pyarrow.parquet as pq

ROWS_IN_A_GROUP = 25


def present(record):
    return {name: value for name, value in record.items() if value is not None}


def as_lines(records):
    return [json.dumps(present(record)) + "\n" for record in records]


def write_source(path, records):
    """The cells of a CSV file are written as they are, and a .txt file has semicolons between."""
    if path.suffix == ".parquet":
        pq.write_table(pa.Table.from_pylist(records), path, row_group_size=ROWS_IN_A_GROUP)
    elif path.suffix == ".arrow":
        table = pa.Table.from_pylist(records)
        with pa.ipc.new_file(path, table.schema) as writer:
            writer.write_table(table, ROWS_IN_A_GROUP)
    elif path.suffix == ".jsonl":
        path.write_bytes("".join(as_lines(records)).encode())
    else:
        delimiter = ";" if path.suffix == ".txt" else ","
        rows = [records[0], *(record.values() for record in records)]
        cells = (["" if cell is None else str(cell) for cell in row] for row in rows)
        path.write_bytes("".join(delimiter.join(row) + "\n" for row in cells).encode())
    return path


def read_lines(path):
    return path.read_text(encoding="utf-8").splitlines()
