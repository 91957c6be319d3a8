"""Explanations and models laid out for people: as text, and as HTML for notebooks."""

from __future__ import annotations

import html
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

from stream_nb.text_safety import printable

MAX_TABLES = 30
_MAX_ROWS = 12
_MAX_WIDTH = 40


def _text(value: object) -> str:
    text = f"{value:.6g}" if isinstance(value, float) else printable(value)
    return text if len(text) <= _MAX_WIDTH else text[: _MAX_WIDTH - 1] + "…"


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
        title = f"{_text(name)} = {_text(record[name])}" if name in record else _text(name)
        rows.append((title, [part["features"][name] for part in parts]))
        for word in parts[0]["words"]:
            if word[0] == name:
                rows.append((f"    {_text(word[1])}", [part["words"][word] for part in parts]))
    rows.append(("score", [part["prior"] + sum(part["features"].values()) for part in parts]))
    rows.append(("probability", [probabilities.get(label, 0.0) for label in explained]))
    lines = [["", *map(_text, explained)]]
    lines += [[title, *[f"{number:.4f}" for number in numbers]] for title, numbers in rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join(
        "  ".join([title.ljust(widths[0]), *map(str.rjust, cells, widths[1:])])
        for title, *cells in lines
    )


def _html_table(header: Sequence[object], rows: Sequence[Sequence[object]]) -> str:
    def line(tag: str, cells: Sequence[object]) -> str:
        return f"<tr>{''.join(f'<{tag}>{html.escape(_text(cell))}</{tag}>' for cell in cells)}</tr>"

    more = [[f"… and {len(rows) - _MAX_ROWS:,} more"]] if len(rows) > _MAX_ROWS else []
    body = "".join(line("td", row) for row in [*rows[:_MAX_ROWS], *more])
    return f"<table><thead>{line('th', header)}</thead><tbody>{body}</tbody></table>"


def _feature_table(rows: Sequence[Mapping[str, Any]], labels: Sequence[Hashable]) -> str:
    if not all("count" in row and "value" in row for row in rows):
        fields = list(dict.fromkeys(field for row in rows for field in row))
        return _html_table(fields, [[row.get(field, "") for field in fields] for row in rows])
    counts: dict[Hashable, dict[Hashable, float]] = {}
    for row in rows:
        counts.setdefault(row["value"], {})[row["label"]] = row["count"]
    commonest = sorted(counts, key=lambda value: -sum(counts[value].values()))
    return _html_table(
        ["count", *labels],
        [[value, *[counts[value].get(label, 0) for label in labels]] for value in commonest],
    )


def notebook(
    title: str,
    class_counts: Mapping[Hashable, float],
    families: Mapping[Hashable, object],
    tables: Mapping[Hashable, Sequence[Mapping[str, Any]]],
) -> str:
    total = sum(class_counts.values())
    classes = [[label, weight, weight / total] for label, weight in class_counts.items()]
    parts = [f"<strong>{html.escape(title)}</strong>"]
    parts.append(_html_table(["label", "weight", "share"], classes))
    for name, rows in tables.items():
        heading = html.escape(f"{_text(name)}: {type(families[name]).__name__}")
        table = _feature_table(rows, list(class_counts))
        parts.append(f"<details open><summary>{heading}</summary>{table}</details>")
    if len(families) > len(tables):
        parts.append(f"<p>… and {len(families) - len(tables):,} more features</p>")
    # The classes keep MathJax from reading users' dollar signs as formulas.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'
