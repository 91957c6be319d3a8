"""The compiled scanners agree with Python's csv, json and float, wherever the blocks are cut."""

import csv
import io
import itertools
import json
import math
import random
import unicodedata
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_nb.cells.scanners import Tag
from stream_nb.cells.text_column import Literals, TextColumn
from stream_nb.sources import Reader, ReadOptions, SourceError
from stream_nb.sources.transport import chunks, text_feed
from tests.sources.reading import read, saved

WORDS = st.text('ab,;"\n\r\\é😀 ', max_size=8).map(lambda text: f"w{text}w")
NUMBERS = st.one_of(
    st.floats(allow_nan=False, allow_infinity=False).map(repr),
    st.from_regex(r"-?(0|[1-9][0-9]{0,4})(\.[0-9]{1,5})?", fullmatch=True),
    st.from_regex(r"-?(0|[1-9][0-9]{0,17})(\.[0-9]{1,17})?", fullmatch=True),
)
ROWS = st.lists(st.tuples(WORDS, NUMBERS), min_size=1, max_size=20)
NOISE = st.lists(st.sampled_from([*'{}[]":,\n\r\\ a1.-e', '"a"', "null", "\xff"]), max_size=60)


def cut_into(patch, size):
    patch.setattr(chunks, "CHUNK_BYTES", size)
    patch.setattr(text_feed, "SAMPLE_BYTES", size)


def expected(rows):
    return [{"w": unicodedata.normalize("NFC", w), "x": float(x)} for w, x in rows]


@pytest.mark.slow
@settings(max_examples=40)
@given(ROWS, st.integers(1, 200), st.booleans())
def test_records_are_read_back(tmp_path_factory, rows, size, ascii_only):
    text = io.StringIO()
    csv.writer(text).writerows([("w", "x"), *rows])
    objects = "".join(
        f'{{"w":{json.dumps(w, ensure_ascii=ascii_only)},"x":{x}}}\n' for w, x in rows
    )
    with pytest.MonkeyPatch.context() as patch:
        cut_into(patch, size)
        for content in text.getvalue(), objects:
            path = saved(tmp_path_factory.getbasetemp(), content, "scanned")
            assert read(path, categorical="w") == expected(rows)


@pytest.mark.slow
@pytest.mark.parametrize("decimal", ".,")
def test_a_short_cell_reads_the_same_at_the_start_of_a_block_as_later(decimal):
    """Later ones are read eight bytes at a time, with their neighbours masked."""

    def literals(text, before):
        heap = np.frombuffer(before + text, np.uint8)
        start, end = np.array([[len(before)], [len(heap)]], np.int32)
        cell = Literals(TextColumn(heap, start, end, np.array([Tag.BARE], np.uint8)), decimal, None)
        return cell.kinds[0], repr(cell.numbers[0])

    for letters in itertools.product([b"", *(bytes([b]) for b in b"-09.,/:\xff")], repeat=4):
        text = b"".join(letters)
        assert literals(text, b"9.9-\xff999") == literals(text, b""), text


def outcome(path):
    """The line of each record, with its value or its fault."""
    found = []
    try:
        for rows in filter(None, Reader(path, ReadOptions(label="a", string="a")).batches()):
            for row, label in enumerate(rows.labels.to_pylist()):
                found.append((rows.place(row), row in rows.faults or label))
    except SourceError as error:
        found.append(str(error))
    return found


@pytest.mark.slow
@settings(max_examples=200)
@given(st.sampled_from(["a,b\nx,y\n", '{"a":"x"}\n']), NOISE, st.integers(1, 9))
def test_noise_gives_the_same_outcome_however_it_is_cut(tmp_path_factory, head, noise, size):
    path = saved(tmp_path_factory.getbasetemp(), (head + "".join(noise)).encode("latin-1"), "noise")
    whole = outcome(path)
    with pytest.MonkeyPatch.context() as patch:
        cut_into(patch, size)
        assert outcome(path) == whole


def test_a_long_decimal_is_the_nearest_double_even_beside_a_tie():
    choose, texts = random.Random(0), []
    for _ in range(3000):
        number = choose.random() * 10 ** choose.randint(-4, 17)
        tie = f"{(Decimal(number) + Decimal(math.nextafter(number, math.inf))) / 2:f}"
        texts += [repr(number), f"-{tie[: choose.randint(17, 23)]}".rstrip(".")]
    cells = TextColumn.of([(text, Tag.BARE) for text in texts])
    assert Literals(cells, ".", None).numbers.tolist() == list(map(float, texts))
