"""The scanners on mutated text. STREAM_NB_FUZZ=100 runs a hundred times the rounds.

Whatever the bytes, a scan stays within them, gives the same records wherever the text is cut, and
agrees with Python's own reader where that has an opinion.
"""

import csv
import io
import json
import os
import random

import pytest

from stream_nb.cells.scanners import Scan, Tag, scan_csv, scan_json
from stream_nb.sources.transport.header import Header

ROUNDS = range(600 * int(os.environ.get("STREAM_NB_FUZZ", "1")))
PIECES = [*'{}[]":,\t\n\\ a1.-e\0é', '""', '\\"', "\\u00e9", "\\ud83d", "null", '"a":', "\r\n"]


def mutated(choose, text):
    data = bytearray(text.encode())
    for _ in range(choose.randrange(4)):
        at, other = choose.randint(0, len(data)), choose.randint(0, len(data))
        pieces = [b"", choose.choice(PIECES).encode(), choose.randbytes(1), data[other:][:20]]
        data[at : at + choose.randrange(3)] = choose.choice(pieces)
    return bytes(data)


def word(choose):
    return "".join(["w", *choose.choices(PIECES, k=choose.randrange(4)), "w"])


def scanned(data, fill, cuts=()):
    """Each record's line, with its cells or else None, when the data arrives in parts."""
    records, start, line = [], 0, 0
    for end in [*sorted(cut for cut in cuts if data[cut - 1 : cut] != b"\r"), None]:
        while True:
            scan = Scan(data[start:end], end is None)
            names = fill(scan)
            starts, ends, tags = scan.columns()
            for row, (first, last, number) in enumerate(scan.records().T.tolist()):
                cells = {}
                for i in tags[:, row].nonzero()[0]:
                    assert first <= starts[i, row] <= ends[i, row] <= last <= scan.consumed
                    cells[names[i]] = bytes(scan.heap[starts[i, row] : ends[i, row]]), tags[i, row]
                records.append((line + number, None if row in scan.faults else cells))
            start, line = start + scan.consumed, line + scan.line
            if not scan.consumed:
                break
    assert start == len(data)
    return records


def cuts(choose, data):
    return [choose.randint(0, len(data)) for _ in range(4)]


@pytest.mark.slow
@pytest.mark.parametrize("quotes", [None, "double", "backslash", "none"])
@pytest.mark.parametrize("delimiter", ",\t")
def test_csv(delimiter, quotes):
    def fill(scan):
        scan_csv(scan, Header(delimiter=delimiter, names=["a", "b"], text="a,b"), quotes)
        return [0, 1]

    outcomes = set()
    for seed in ROUNDS:
        choose, text = random.Random(seed), io.StringIO()
        rows = [[word(choose), word(choose)] for _ in range(4)]
        csv.writer(text, delimiter=delimiter).writerows(rows)
        if quotes == "double" or (quotes is None and delimiter == ","):
            records = scanned(text.getvalue().encode(), fill)
            assert [[cells[i][0].decode() for i in (0, 1)] for _, cells in records] == rows, seed
        data = mutated(choose, text.getvalue())
        records = scanned(data, fill)
        assert scanned(data, fill, cuts(choose, data)) == records, seed
        outcomes.update(cells is None for _, cells in records)
    assert outcomes == {True, False}


def value(choose, depth):
    kind = choose.randrange(6 if depth else 4)
    if kind < 4:
        return [word(choose), choose.uniform(-1e9, 1e9), choose.random() < 0.5, None][kind]
    values = [value(choose, depth - 1) for _ in range(choose.randrange(3))]
    return values if kind == 4 else {word(choose): inner for inner in values}


def leaves(record, prefix=""):
    for key, inner in record.items():
        if isinstance(inner, dict):
            yield from leaves(inner, f"{prefix}{key}.")
        elif inner is not None:
            yield f"{prefix}{key}".encode(errors="replace").decode(), inner


def test_json():
    outcomes = set()
    for seed in ROUNDS:
        choose = random.Random(seed)
        objects = [{key: value(choose, 3) for key in "xyz"} for _ in range(3)]
        lines = [json.dumps(record, ensure_ascii=seed % 2) for record in objects]
        data = mutated(choose, "\n".join(lines))
        records = scanned(data, scan_json)
        assert scanned(data, scan_json, cuts(choose, data)) == records, seed
        for number, cells in records:
            line = data.splitlines()[number]
            outcomes.add(cells is None)
            try:
                expected = dict(leaves(json.loads(line.decode(), strict=False)))
            except (ValueError, AttributeError):
                continue  # We are the more lenient, as with a number such as 007.
            if cells is None:
                assert line.decode() not in lines, seed
                continue
            for name, wanted in expected.items():
                text, tag = cells[name]
                if tag == Tag.STRING:
                    assert text == wanted.encode(errors="replace"), seed
                else:
                    assert json.loads(text, strict=False) == wanted, seed
    assert outcomes == {True, False}
