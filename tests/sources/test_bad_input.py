"""A bad record is refused with its line and its cause, after the records before it."""

import gzip
import json

import pytest

from stream_nb.sources import Reader, SourceError
from tests.sources.reading import read, saved

TOO_LONG = "x" * (9 << 20)
BAD_CSV = {
    "1": "header has 2 fields and this record has 1",
    "1,a,b": "must be in double quotes",
    '1,"open': "quote",
    "inf,a": "not a finite number",
    "1e999,a": "not a finite number",
    f"1,{TOO_LONG}": "limit of 8 MiB",
}
BAD_JSON = {
    "[1]": "not a JSON object",
    '{"x": 1': "ends before",
    '{"x": 1,}': "expected a name",
    '{"x": 1} 2': "the end of the line",
    '{"x": 1, "x": 2}': "appears twice",
    '{"c": "\\q"}': "bad escape",
    '{"x": [1]}': "is read as numbers",
    '{"a":' * 100_000: "deeper than the limit of 32",
    '{"a":' + "[" * 100_000: "deeper than the limit of 32",
    f'{{"{"n" * 2000}": 1}}': "limit of 1024 bytes",
    f'{{"c": "{TOO_LONG}"}}': "limit of 8 MiB",
}
CASES = [("x,c\n1,a\n\n", bad, "2,b\n", why) for bad, why in BAD_CSV.items()] + [
    ('\n{"x": 1, "c": "a"}\n\n', bad, '{"x": 2}\n', why) for bad, why in BAD_JSON.items()
]


@pytest.mark.parametrize(("head", "bad", "tail", "why"), CASES, ids=[case[3] for case in CASES])
def test_a_bad_record(tmp_path, head, bad, tail, why):
    path = saved(tmp_path, f"{head}{bad}\n{tail}", "data")
    blocks = iter(Reader(path))
    assert next(blocks).features["x"].to_pylist() == [1]
    with pytest.raises(SourceError, match=f"data, line 4: .*{why}"):
        next(blocks)
    *_, last = filter(None, Reader(path).batches())
    assert (last.features["x"][-1].as_py(), last.place(len(last) - 1)) == (2, {"line": 5})


def test_lines_count_the_title_and_those_inside_quotes(tmp_path):
    path = saved(tmp_path, 'Title\r\n\r\ny,c\r\na,"two\r\nlines"\r\nb\r\n')
    with pytest.raises(SourceError, match="line 6"):
        read(path, label="y")


@pytest.mark.parametrize(
    ("content", "why"),
    [
        (gzip.compress(b"a,b\n1,2\n")[:-6], "damaged gzip"),
        (b"PK\x03\x04 and so on", "zip archive that cannot be read"),
        (b"PAR1 and no more", "cannot be read"),
        (b"a,b,a\n1,2,3\n", "names column 'a' 2 times"),
        (",".join(f"c{i}" for i in range(10_001)) + "\n", "limit of 10,000 columns"),
        (json.dumps({f"c{i}": 1 for i in range(10_001)}), "over 10,000 different fields"),
    ],
    ids=["gzip", "zip", "parquet", "twice", "wide", "many fields"],
)
def test_a_bad_file(tmp_path, content, why):
    with pytest.raises(SourceError, match=why):
        list(Reader(saved(tmp_path, content, "data")))
