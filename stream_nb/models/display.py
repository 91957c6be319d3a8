"""Explanations and reports laid out: as text, as HTML for notebooks, and as values for JSON."""

from __future__ import annotations

import html
import math
import unicodedata
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from stream_nb.text_safety import printable

if TYPE_CHECKING:
    from stream_nb.models.report import Report

_CELL_WIDTH = 40
_PAGE_WIDTH = 100
_NOT_IN_XML = {0xFFFE: r"\ufffe", 0xFFFF: r"\uffff"}  # either would spoil an SVG file


class _Table(NamedTuple):
    title: str
    header: Sequence[object]
    rows: Sequence[Sequence[object]]
    note: str = ""

    @property
    def numeric(self) -> list[bool]:
        """For each column, whether it holds figures. The first names the rows."""
        figures = self.rows[0][1:] if self.rows else ()
        return [False, *(isinstance(cell, float) for cell in figures)]


def short(value: object, width: int = _CELL_WIDTH) -> str:
    """Any label, name, word or number, as one safe line."""
    if isinstance(value, float):
        return _figure(value).replace(",", "")  # it may be a year or a code
    text = printable(name_of(value)[: width + 1]).translate(_NOT_IN_XML) or '""'
    return text if len(text) <= width else text[: width - 1] + "…"


def _figure(number: float) -> str:
    return f"{number:,.0f}" if 1e5 <= abs(number) < 1e15 else f"{number:,.6g}"


def name_of(key: object) -> str:
    """A key as a string. An n-gram is its words."""
    is_ngram = isinstance(key, tuple) and all(isinstance(word, str) for word in key)
    return " ".join(key) if is_ngram else str(key)  # type: ignore[arg-type]


def value_name(row: Mapping[str, Any]) -> str:
    """What a row of a count table counts: a bin, or else a value."""
    return _span(row["low"], row["high"]) if "low" in row else short(row["value"])


def _span(low: float, high: float) -> str:
    if low == high:
        return short(low)
    if low == math.ulp(0.0):  # zero has a bin of its own
        return f"above 0 to {short(high)}"
    return f"{low!r} to {high!r}" if short(low) == short(high) else f"{short(low)} to {short(high)}"


def plain(value: Any) -> Any:
    """Only what strict JSON holds: infinities become None, and bytes their repr."""
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if isinstance(value, str | int | None) else str(value)


def explanation(
    record: Mapping[Any, Any],
    explained: Mapping[Hashable, Mapping[str, Any]],
    probabilities: Mapping[Hashable, float],
) -> str:
    if not explained:
        return "The model has learned nothing yet."
    parts = list(explained.values())
    rows: list[tuple[str, list[float]]] = [("log prior", [part["prior"] for part in parts])]
    for name in parts[0]["features"]:
        title = f"{short(name)} = {short(record[name])}" if name in record else short(name)
        rows.append((title, [part["features"][name] for part in parts]))
        for word in parts[0]["words"]:
            if word[0] == name:
                rows.append((f"    {short(word[1])}", [part["words"][word] for part in parts]))
    rows.append(("score", [part["prior"] + sum(part["features"].values()) for part in parts]))
    rows.append(("probability", [probabilities.get(label, 0.0) for label in explained]))
    lines = [["", *map(short, explained)]]
    lines += [[title, *[f"{number:.4f}" for number in numbers]] for title, numbers in rows]
    return "\n".join(_aligned(lines, [False] + [True] * len(parts)))


def report_text(report: Report) -> str:
    sections = [_headline(report)]
    for table in _tables(report):
        lines = [list(map(_cell, row)) for row in (table.header, *table.rows)]
        pages = [_aligned(*page) for page in _pages(lines, table.numeric)]
        body = "\n\n".join("\n".join(f"  {line}" for line in page) for page in pages)
        sections.append(
            "\n".join(filter(None, [table.title, body, table.note and f"  {table.note}"]))
        )
    return "\n\n".join(filter(None, [*sections, _more(report.omitted_features, "feature")]))


def report_html(report: Report) -> str:
    def line(tag: str, cells: Sequence[object], numeric: Sequence[bool]) -> str:
        sides = ["right" if is_figure else "left" for is_figure in numeric]
        return "".join(
            f'<{tag} style="text-align:{side}">{html.escape(_cell(cell))}</{tag}>'
            for cell, side in zip(cells, sides, strict=True)
        )

    parts = [f"<p><strong>{html.escape(_headline(report))}</strong></p>"]
    for table in _tables(report):
        body = "".join(f"<tr>{line('td', row, table.numeric)}</tr>" for row in table.rows)
        parts.append(
            f"<details open><summary>{html.escape(table.title)}</summary><table><thead><tr>"
            f"{line('th', table.header, table.numeric)}</tr></thead><tbody>{body}</tbody></table>"
            f"{table.note}</details>"
        )
    parts.append(_more(report.omitted_features, "feature"))
    # The classes keep MathJax from reading users' dollar signs as formulas.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _headline(report: Report) -> str:
    if not report.classes:
        return f"{report.model} has learned nothing yet."
    classes = _counted(len(report.classes) + report.omitted_classes, "class")
    features = _counted(len(report.features) + report.omitted_features, "feature")
    return f"{report.model}: {classes}, {features}"


def _tables(report: Report) -> Iterator[_Table]:
    return (table for table in _every_table(report) if table.rows)


def _every_table(report: Report) -> Iterator[_Table]:
    fields = ["label", "weight", "share", "prior"]
    classes = [[short(row["label"]), *map(row.get, fields[1:])] for row in report.classes]
    yield _Table("Classes", fields, classes, _more(report.omitted_classes, "class"))
    yield _Table("Trust in each view", ["view", "weight"], list(report.trust.items()))
    telling = [
        ["" if place else short(row["label"]), _evidence_name(found), found["strength"]]
        for row in report.classes
        for place, found in enumerate(row["top_features"])
    ]
    yield _Table("Most telling features", ["label", "feature", "strength"], telling)
    labels = [row["label"] for row in report.classes]
    for feature in report.features:
        title, rows = f"{short(feature['name'])} ({feature['family']})", feature["rows"]
        if all("count" in row for row in rows):
            note = _more(feature["omitted_values"], "value")
            yield _Table(title, ["count", *map(short, labels)], _by_value(rows, labels), note)
        else:
            fields = list(dict.fromkeys(field for row in rows for field in row))
            named = [row | {"label": short(row["label"])} for row in rows]
            yield _Table(title, fields, [[row.get(field, "") for field in fields] for row in named])


def _by_value(rows: Sequence[Mapping[str, Any]], labels: Sequence[Hashable]) -> list[list[object]]:
    lines: dict[Hashable, list[object]] = {}
    columns = {label: column for column, label in enumerate(labels, 1)}
    for row in rows:
        key = row.get("low"), row.get("value")
        line = lines.setdefault(key, [value_name(row), *[0.0] * len(labels)])
        line[columns[row["label"]]] = row["count"]
    return list(lines.values())


def _evidence_name(found: Mapping[str, Any]) -> str:
    name, value = short(found["feature"]), found["value"]
    if isinstance(value, tuple) and list(map(type, value)) == [float, float]:
        return f"{name}: {_span(*value)}"
    return name if value is None else f"{name}: {short(value)}"


def _cell(value: object) -> str:
    if isinstance(value, list):
        return ", ".join(f"{short(r['feature'], 20)} {r['correlation']:+.2f}" for r in value)
    if isinstance(value, float):
        return _figure(value)
    return "" if value == "" else short(value, 2 * _CELL_WIDTH)


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 'es' if noun.endswith('s') else 's'}"


def _more(count: int, noun: str) -> str:
    return f"… and {_counted(count, f'more {noun}')}" if count else ""


def _width(text: str) -> int:
    """In a terminal, where an ideograph takes two places and an accent none."""
    wide = sum(unicodedata.east_asian_width(character) in "WF" for character in text)
    return len(text) + wide - sum(unicodedata.combining(character) > 0 for character in text)


def _pages(
    lines: list[list[str]], numeric: list[bool]
) -> Iterator[tuple[list[list[str]], list[bool]]]:
    """A wide table of figures goes on underneath itself, with its first column repeated."""
    widths = [max(map(_width, column)) + 2 for column in zip(*lines, strict=True)]
    pages: list[list[int]] = [[0]]
    for column in range(1, len(widths)):
        is_full = sum(widths[i] for i in [*pages[-1], column]) > _PAGE_WIDTH
        if is_full and column > 1 and all(numeric[1:]):
            pages.append([0])
        pages[-1].append(column)
    for page in pages:
        yield [[line[i] for i in page] for line in lines], [numeric[i] for i in page]


def _aligned(lines: Sequence[Sequence[str]], numeric: Sequence[bool]) -> list[str]:
    widths = [max(map(_width, column)) for column in zip(*lines, strict=True)]

    def padded(cell: str, width: int, is_figure: bool) -> str:
        padding = " " * (width - _width(cell))
        return padding + cell if is_figure else cell + padding

    return ["  ".join(map(padded, line, widths, numeric)).rstrip() for line in lines]
