"""CSV as other programs write it: bare or escaped quotes, and headers that are odd or absent."""

import csv
import io

import pytest

from stream_nb.sources import SourceError
from tests.sources.reading import read, saved

BARE = ['"Mind the gap, he said', "no quote", 'a pipe of 12"', '"Odd" start', '"never closed']
AWKWARD = ['say "yes"', '"', 'a 12"', 'x", y', "two\nlines", 'and "three\n\nof" them', "tab\there"]


def bodies(path, **options):
    return [record["body"] for record in read(path, label="y", text="body", **options)]


@pytest.mark.parametrize("delimiter", "\t|")
@pytest.mark.parametrize("count", range(1, len(BARE) + 1))
def test_a_table_with_no_quoting(tmp_path, caplog, delimiter, count):
    lines = [f"y{delimiter}body", *(f"a{delimiter}{text}" for text in BARE[:count])]
    path = saved(tmp_path, "\n".join(lines) + "\n", "data")
    assert bodies(path, quotes="none") == BARE[:count]
    assert "quotes=" not in caplog.text
    assert bodies(path) == BARE[:count]
    assert "line 2: a quote there" in caplog.text


@pytest.mark.parametrize("delimiter", ",;\t|")
@pytest.mark.parametrize("columns", [("y", "body"), ("body", "y"), ("y", "body", "n")])
def test_a_table_with_proper_quoting(tmp_path, caplog, delimiter, columns):
    texts = [*AWKWARD, "C:\\dir\\", '{"a": "x\\"y"}', 'ends\\"\nhere']
    text = io.StringIO()
    writer = csv.DictWriter(text, columns, extrasaction="ignore", delimiter=delimiter)
    writer.writeheader()
    writer.writerows({"y": "a", "body": body, "n": 1} for body in texts)
    assert bodies(saved(tmp_path, text.getvalue(), "data")) == texts
    assert "quotes=" not in caplog.text


@pytest.mark.parametrize("delimiter", ",\t")
def test_the_flag_settles_a_field_that_looks_like_records(tmp_path, caplog, delimiter):
    text = 'y,body\na,"one\nb,two\nb,three"\n'.replace(",", delimiter)
    path = saved(tmp_path, text, "data")
    assert len(bodies(path)) == (1 if delimiter == "," else 3)
    assert "pass quotes='double' or quotes='none'" in caplog.text
    assert (len(bodies(path, quotes="double")), len(bodies(path, quotes="none"))) == (1, 3)


def test_a_quote_that_is_never_closed_in_csv(tmp_path):
    path = saved(tmp_path, 'y,body\na,"one\nb,two\n')
    with pytest.raises(SourceError, match=r"line 2: .*quotes='none'"):
        bodies(path)
    assert bodies(path, quotes="none") == ['"one', "two"]


@pytest.mark.parametrize("quotes", [None, "backslash"])
@pytest.mark.parametrize("row", ["a,{}", "{},a"])
def test_quotes_escaped_as_spark_does(tmp_path, quotes, row):
    texts = [*AWKWARD, 'back\\slash and "quote"']
    quoted = ['"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"' for text in texts]
    header = "y,body" if row[0] == "a" else "body,y"
    path = saved(tmp_path, "\n".join([header, *map(row.format, quoted), ""]))
    assert bodies(path, quotes=quotes) == texts


def test_unnamed_columns_are_left_out(tmp_path, caplog):
    path = saved(tmp_path, "y,body,,,\na,one,,,\nb,two, more,,\na,three\n")
    assert bodies(path) == ["one", "two", "three"]
    assert caplog.text.count("no name is left out") == 1


@pytest.mark.parametrize(
    "text",
    [
        '"size","y"\n"Ann",1.5,"a"\n"Bo",2,"b"\n"Cy",3,"a"\n',
        '"size" "y"\n"1" 1.5 "a"\n"2" 2 "b"\n"3" 3 "a"\n',
        '"","size","y"\n"1",1.5,"a"\n"2",2,"b"\n"3",3,"a"\n',
        "size\ty\n1\t1.5\ta\n2\t2\tb\n3\t3\ta\n",
    ],
)
def test_the_row_names_of_r(tmp_path, text):
    records = read(saved(tmp_path, text), label="y")
    assert records == [{"size": 1.5, "y": "a"}, {"size": 2, "y": "b"}, {"size": 3, "y": "a"}]


@pytest.mark.parametrize("title", ["", 'Pipes of 12"\n'])
@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_a_line_break_in_a_name(tmp_path, title, end):
    path = saved(tmp_path, f'{title}"size\n(cm)",y{end}1,a{end}2{end}')
    with pytest.raises(SourceError, match=f"line {5 if title else 4}: the header has 2"):
        read(path, label="y")
    path.write_bytes(path.read_bytes().removesuffix(f"2{end}".encode()))
    assert read(path, label="y") == [{"size\n(cm)": 1, "y": "a"}]


@pytest.mark.parametrize("delimiter", [",", ";", "\t", ", "])
@pytest.mark.parametrize("rows", ["1.5,2,a\n3,4,b\n", "red,red,a\nblue,red,b\n"])
def test_no_header(tmp_path, delimiter, rows):
    path = saved(tmp_path, rows.replace(",", delimiter))
    with pytest.raises(SourceError, match="`columns`"):
        read(path, label="y")
    expected = read(saved(tmp_path, "p,q,y\n" + rows, "named"), label="y")
    assert read(path, label="y", columns="p,q,y") == expected
    assert read(tmp_path / "named", label="y", columns=["p", "q", "y"]) == expected
