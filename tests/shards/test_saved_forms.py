"""Shards that different people and programs saved give the clean files' model."""

import gzip
import json

import pytest

import stream_nb as nb
from stream_nb.sources import SourceError
from tests.shards.support import assert_same_answers, one_stream


def as_csv(rows, *, between=",", end="\n", missing="", spell=str, header=str):
    lines = [map(header, rows[0])]
    lines += [(missing if cell is None else spell(cell) for cell in row.values()) for row in rows]
    return "".join(between.join(line) + end for line in lines)


def as_json(rows, end="\n"):
    return "".join(json.dumps(row) + end for row in rows)


def as_excel(rows):
    def spell(cell):
        return str(cell).upper() if isinstance(cell, bool) else str(cell).replace(".", ",")

    return "\ufeff" + as_csv(rows, between=";", end="\r\n", spell=spell) + ";;;;\r\n"


def backwards(rows):
    return [dict(reversed(row.items())) for row in rows]


def without_nulls(rows):
    return [{name: cell for name, cell in row.items() if cell is not None} for row in rows]


FORMS = {
    "excel.csv": as_excel,
    "quoted.csv": lambda rows: as_csv(rows, spell='"{}"'.format, header='"{}"'.format),
    "padded.csv": lambda rows: as_csv(rows, between=" , ", header=str.title, missing="NA"),
    "titled.csv": lambda rows: "Tree survey, spring\n\n" + as_csv(rows),
    "joined.csv": lambda rows: as_csv(rows[:50]) + "\n" + as_csv(rows[50:]).rstrip(),
    "reordered.TSV": lambda rows: as_csv(backwards(rows), between="\t", missing=r"\N"),
    "part-00000": as_csv,
    "zipped.csv.gz": as_csv,
    "windows.jsonl": lambda rows: "\ufeff" + as_json(backwards(rows), "\r\n") + "\r\n",
    "sparse.ndjson": lambda rows: as_json(without_nulls(rows)).rstrip(),
}


def save(path, text):
    path.write_bytes(gzip.compress(text.encode()) if path.suffix == ".gz" else text.encode())


@pytest.mark.parametrize("name", FORMS)
def test_each_form_beside_a_clean_file(table, tmp_path, name):
    save(tmp_path / "0-clean.csv", as_csv(table[:100].to_pylist()))
    save(tmp_path / name, FORMS[name](table[100:200].to_pylist()))
    assert_same_answers(nb.train(tmp_path, label="label"), one_stream(table[:200]), table)


def test_every_form_in_one_job(table, tmp_path):
    for place, (name, form) in enumerate(FORMS.items()):
        save(tmp_path / name, form(table.slice(100 * place, 100).to_pylist()))
    expected = one_stream(table[: 100 * len(FORMS)])
    assert_same_answers(nb.train(tmp_path, label="label"), expected, table)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("latin.csv", "colour,label\ncafé,ash\n".encode("latin-1"), "`encoding`"),
        ("unicode.txt", "colour\tlabel\nred\tash\n".encode("utf-16"), "`encoding`"),
        ("README.md", b"# Trees\n\nOne file a day.\n", "label"),
    ],
)
def test_a_file_that_cannot_be_read_is_named_with_the_cause(table, tmp_path, name, content, cause):
    save(tmp_path / "clean.csv", as_csv(table[:100].to_pylist()))
    (tmp_path / name).write_bytes(content)
    with pytest.raises(SourceError, match=f"{name}.*{cause}"):
        nb.train(tmp_path, label="label")
