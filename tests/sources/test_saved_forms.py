"""A table gives the same records however people and their programs save it."""

import gzip
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.sources.reading import read, saved

CLEAN = (
    "kind,mass,zip,town,ripe\na,1.5,01234,Köln,true\nb,,90210,Oslo,false\na,-2250.25,01234,,true\n"
)
RECORDS = [
    {"y": "a", "mass": 1.5, "zip": "01234", "town": "Köln", "ripe": True},
    {"y": "b", "zip": "90210", "town": "Oslo", "ripe": False},
    {"y": "a", "mass": -2250.25, "zip": "01234", "ripe": True},
]
OBJECTS = [{"kind" if k == "y" else k: v for k, v in record.items()} for record in RECORDS]
JSON_LINES = "".join(json.dumps(record) + "\n" for record in OBJECTS)
SEMICOLONS = CLEAN.replace(",", ";")

FORMS = {
    "clean": CLEAN,
    "semicolons": SEMICOLONS,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": SEMICOLONS.replace(".", ","),
    "decimal commas and thousands": SEMICOLONS.replace(".", ",").replace("2250", "2.250"),
    "thousands": CLEAN.replace("-2250.25", '"-2,250.25"'),
    "no-break spaces": CLEAN.replace("2250", "2\u202f250"),
    "BOM": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n,,,,\n"),
    "title": "Harvest, by town\nExported on Monday,,,,\n\n" + CLEAN,
    "NA": CLEAN.replace(",,", ",NA,"),
    "padded cells": CLEAN.replace(",", " , "),
    "cased label": CLEAN.replace("kind", " Kind "),
    "trailing delimiters": CLEAN.replace("\n", ",\n"),
    "repeated header": CLEAN.replace("\nb,", "\nkind,mass,zip,town,ripe\nb,"),
    "quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
    "decomposed accent": CLEAN.replace("ö", "o\u0308"),
    "upper-case booleans": CLEAN.replace("true", "TRUE").replace("false", "False"),
    "gzip": gzip.compress(CLEAN.encode()),
    "gzip in two members": gzip.compress(CLEAN[:30].encode()) + gzip.compress(CLEAN[30:].encode()),
    "JSON Lines": JSON_LINES,
    "JSON Lines with a BOM and CRLF": "\ufeff" + JSON_LINES.replace("\n", "\r\n\r\n"),
    "JSON Lines with cased names": JSON_LINES.replace('"mass": -', '" Mass": -'),
    "gzipped JSON Lines": gzip.compress(JSON_LINES.encode()),
}


@pytest.mark.parametrize("form", FORMS)
def test_text(tmp_path, form):
    assert read(saved(tmp_path, FORMS[form], "data"), label="kind") == RECORDS


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_named_and_then_read(tmp_path, encoding):
    path = saved(tmp_path, CLEAN.encode(encoding))
    with pytest.raises(ValueError, match="`encoding`"):
        read(path, label="kind")
    assert read(path, label="kind", encoding=encoding) == RECORDS


@pytest.mark.parametrize("opener", [pq.ParquetWriter, pa.ipc.new_file, pa.ipc.new_stream])
def test_tables(tmp_path, opener):
    table = pa.Table.from_pylist(OBJECTS)
    with opener(tmp_path / "data", table.schema) as writer:
        writer.write_table(table)
    assert read(tmp_path / "data", label="kind") == RECORDS
    assert read((tmp_path / "data").as_uri(), label="kind") == RECORDS


@pytest.mark.parametrize("kind", [list, iter])
def test_dicts(kind):
    assert read(kind(OBJECTS), label="kind") == RECORDS


def test_nested_objects_become_dotted_columns(tmp_path):
    nested = {"user": {"age": 30, "home": {"town": "Oslo"}}, "debug": {"trace": 1}}
    flat = [{"user.age": 30, "user.home.town": "Oslo"}]
    pq.write_table(pa.Table.from_pylist([nested]), tmp_path / "data.parquet")
    assert read(tmp_path / "data.parquet", ignore="debug") == flat
    assert read(saved(tmp_path, json.dumps(nested), "data.jsonl"), ignore="debug") == flat


def test_quoted_cells_keep_delimiters_quotes_and_line_ends(tmp_path):
    path = saved(tmp_path, 'a,b\n"x, ""y""\nz",1\n')
    assert read(path) == [{"a": 'x, "y"\nz', "b": 1}]
