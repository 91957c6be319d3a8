"""Compressed files, JSON arrays, other formats, URIs, and the limits of size."""

import bz2
import gzip
import io
import json
import lzma
import pickle
import tarfile
import zipfile

import pyarrow as pa
import pytest

from stream_nb.location import Location, redact
from stream_nb.sources import Reader, ReadOptions, SourceError
from stream_nb.sources.transport import text_feed
from tests.sources.reading import read, saved

TEXT = b"x,y\n" + b"".join(b"%d,a\n" % n for n in range(300))


def zipped(*names, content=TEXT):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        for name in names:
            archive.writestr(name, content)
    return packed.getvalue()


def tarred():
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        archive.addfile(tarfile.TarInfo("data.csv"))
    return packed.getvalue()


PACKERS = {
    "gzip": gzip.compress,
    "bzip2": bz2.compress,
    "xz": lzma.compress,
    "zstd": lambda text: pa.compress(text, "zstd", asbytes=True),
    "lz4": lambda text: pa.compress(text, "lz4", asbytes=True),
}
PACKED = {kind: pack(TEXT[:99]) + pack(TEXT[99:]) for kind, pack in PACKERS.items()} | {
    "padded gzip": gzip.compress(TEXT) + bytes(512),
    "zip": zipped("d/", "d/data.csv", "__MACOSX/d/._data.csv"),
}


@pytest.mark.parametrize("kind", PACKED)
def test_compressed(tmp_path, small_blocks, kind):
    assert read(saved(tmp_path, PACKED[kind], "data")) == read(saved(tmp_path, TEXT))


@pytest.mark.parametrize("kind", PACKERS)
def test_cut_short(tmp_path, kind):
    with pytest.raises(SourceError, match=f"damaged {kind} file"):
        read(saved(tmp_path, PACKED[kind][:-9]))


OTHERS = {
    "ARFF": "% iris\n\n@RELATION iris\n@ATTRIBUTE x REAL\n@DATA\n1\n",
    "LIBSVM": "1 qid:3 2:0.25 7:-1e3\n0 1:1\n",
    "Excel": zipped("[Content_Types].xml", "xl/workbook.xml"),
    "spreadsheet": b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1",
    "Avro": b"Obj\x01\x04\x14avro.codec",
    "pickle": pickle.dumps([1]),
    "tar archive": tarred(),
    "XML": "<?xml version='1.0'?>\n<rows/>\n",
    "zip of two": zipped("a.csv", "b.csv"),
    "UTF-16": TEXT.decode().encode("utf-16"),
    "labelled lines": "__label__a one thing\n__label__b another\n",
    "Zeek": "#separator \\x09\n#fields\tts\ty\n#types\ttime\tstring\n1.5\ta\n2.5\tb\n",
    "indented JSON": json.dumps({"x": 1, "y": "a"}, indent=2) * 2,
    "a log": "[INFO] started\n[INFO] stopped\n",
}


@pytest.mark.parametrize("name", ["data", "data.csv"])
@pytest.mark.parametrize("kind", OTHERS)
def test_another_format_gets_the_one_message(tmp_path, kind, name):
    with pytest.raises(SourceError, match=f"{name} begins with ['\"].*formats that are read are"):
        list(Reader(saved(tmp_path, OTHERS[kind], name), ReadOptions(label="y")).batches())


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_a_json_array_is_read_as_its_lines_are(tmp_path, small_blocks, indent, encoding):
    records = [{"x": n / 7, "note": {"é": f"}}],\n{n % 3}"}, "y": "a"} for n in range(300)]
    array = json.dumps(records, indent=indent, ensure_ascii=False).encode(encoding)
    lines = saved(tmp_path, "\n".join(map(json.dumps, records)), "data.jsonl")
    assert read(saved(tmp_path, gzip.compress(array), "data"), label="y") == read(lines, label="y")
    with pytest.raises(SourceError, match="array is cut short"):
        read(saved(tmp_path, array[:-1], "cut.json"))


def test_a_bad_element_of_an_array_is_named_by_its_line(tmp_path):
    with pytest.raises(SourceError, match="line 5: the record is not a JSON object"):
        read(saved(tmp_path, '[\n {\n  "x": 1\n },\n "oops"\n]', "data.json"))
    assert read(saved(tmp_path, " [ ]\n", "empty.json")) == []


@pytest.mark.parametrize("name", ["ORCID", "BZh9", "Obj", "X", "% share", "@relations"])
def test_a_header_is_not_taken_for_another_format(tmp_path, name):
    assert read(saved(tmp_path, f"{name},y\n1,a\n"), label="y") == [{name: 1, "y": "a"}]


@pytest.mark.slow
@pytest.mark.parametrize(("head", "filler"), [(b"", b" "), (b"", b"x"), (b"x,y\n1,", b"x")])
def test_an_endless_line_is_refused(tmp_path, monkeypatch, head, filler):
    monkeypatch.setattr(text_feed, "MAX_LINE_BYTES", 1 << 20)
    path = saved(tmp_path, gzip.compress(head) + gzip.compress(filler * (1 << 22)) * 5000)
    with pytest.raises(SourceError, match=r"limit of \d+ MiB"):
        list(Reader(path).batches())


@pytest.mark.slow
def test_ever_new_keys_are_no_bad_records(tmp_path):
    wide = {f"wide{n}": 1 for n in range(9000)}
    records = [{"x": 2 * n, "y": "a", f"user{n}": 1} for n in range(11_000)]
    records[5000] |= wide
    path = saved(tmp_path, "\n".join(map(json.dumps, records)), "data.jsonl")
    batches = Reader(path, ReadOptions(label="y"))
    assert [x for rows in batches for x in rows.features["x"].to_pylist()] == [*range(0, 22_000, 2)]


def test_a_uri_means_its_path_as_written_or_else_decoded(tmp_path):
    for name in "city=New%20York", "San Jose", "a#b?c=d":
        path = saved(tmp_path, f"x\n{name}\n", name)
        assert read(f"file://{path}") == read(path.as_uri()) == [{"x": name}]
    assert Location.parse("file:///ds/?tore=12").path == "/ds/?tore=12"
    assert Location.parse("file:///ds/?tore=12?use_mmap").path == "/ds/?tore=12"


@pytest.mark.parametrize("password", ["hunter2", "hun/ter2", "hun@ter2", "hun ter2", "12/ter2"])
@pytest.mark.parametrize("scheme", ["unknown", "kafka"])
@pytest.mark.parametrize("follow", [False, True])
def test_a_password_is_never_shown(scheme, password, follow):
    if scheme == "kafka":
        pytest.importorskip("confluent_kafka")
    uri = f"{scheme}://ann:{password}@127.0.0.1:1/data"
    assert redact(f"{uri}?sig=ter2") == f"{scheme}://127.0.0.1:1/data"
    with pytest.raises(SourceError, match=r"127\.0\.0\.1:1/data") as raised:
        list(Reader(uri, follow=follow))
    assert "ter2" not in str(raised.value)
