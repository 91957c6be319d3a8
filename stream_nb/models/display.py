"""Explanations and reports laid out: as text, as HTML for notebooks, and as values for JSON."""

from __future__ import annotations

import dataclasses
import heapq
import html
import math
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from stream_nb.models.reasons import score
from stream_nb.tables import (
    CELL_WIDTH,
    PAGE_WIDTH,
    aligned,
    counted,
    figure,
    paged,
    short,
    short_name_of,
    short_names,
    text_width,
)
from stream_nb.text_safety import printable

# Of more classes than the first of these, an explanation shows only the likeliest few.
_ALL_CLASSES, _LIKELIEST_CLASSES = 12, 5
_TITLE_WIDTH = 48  # which leaves a page room for five columns of figures
_FIGURE_WIDTH = 9

Row = dict[str, Any]


@dataclasses.dataclass(frozen=True, repr=False)
class ModelReport:
    """What `inspect` found in a model. It prints as tables, in a terminal or a notebook.

    `model` names its class. `classes` has the `label`, `weight`, `share`, `prior` and
    `top_features` of the 50 commonest. `features` has each one's `name`, `family`, `rows` and
    `omitted_values`. `omitted_classes` and `omitted_features` count the rest. `trust` has the
    weights of an `AdaptiveBayes`'s views, and `shards` what the model was built from. Weights are
    as they have faded.

    Examples
    --------
    >>> model = nb.NaiveBayes()
    >>> model.learn_one({"colour": "red"}, "cherry")
    >>> model.learn_one({"colour": "green"}, "lime")
    >>> [(row["label"], row["prior"]) for row in nb.inspect(model).classes]
    [('cherry', 0.5), ('lime', 0.5)]
    """

    model: str
    classes: list[Row]
    omitted_classes: int
    trust: dict[str, float]
    features: list[Row]
    omitted_features: int
    shards: list[str]

    def to_dict(self) -> dict[str, Any]:
        """The fields, ready for JSON.

        Examples
        --------
        >>> nb.inspect(nb.NaiveBayes()).to_dict()["model"]
        'NaiveBayes'
        """
        return plain(dataclasses.asdict(self))

    def __repr__(self) -> str:
        return _report_text(self)

    def _repr_html_(self) -> str:
        return _report_html(self)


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


def value_names(rows: Sequence[Mapping[str, Any]], width: int = CELL_WIDTH) -> list[str]:
    """What each of these rows of a count table counts: a bin, or else a value."""
    values = [_span(row["low"], row["high"]) if "low" in row else row["value"] for row in rows]
    return short_names(values, width)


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
    labels = list(explained)
    if len(labels) > _ALL_CLASSES:
        # By score, since most probabilities of many classes round to 0.
        labels = heapq.nlargest(_LIKELIEST_CLASSES, labels, lambda label: score(explained[label]))
    rows = _shares(record, [explained[label] for label in labels])
    rows.append(("probability", [probabilities.get(label, 0.0) for label in labels]))
    lines = [[title, *map(_share, numbers)] for title, numbers in rows]
    names, key = short_names(labels, PAGE_WIDTH - 10), ""
    is_too_wide = text_width(aligned([["", *names], *lines]).partition("\n")[0]) > PAGE_WIDTH
    if is_too_wide and max(map(text_width, names)) > _FIGURE_WIDTH:
        numbers = [f"[{number}]" for number in range(1, len(names) + 1)]
        names, key = numbers, aligned(list(zip(numbers, names, strict=True)), right=[0])
    rest = _more(len(explained) - len(labels), "class")
    return "\n\n".join(filter(None, [key, paged([["", *names], *lines]), rest]))


def _shares(
    record: Mapping[Any, Any], parts: Sequence[Mapping[str, Any]]
) -> list[tuple[str, list[float]]]:
    """The prior, each feature with its words, and their sum, for the classes of these parts."""
    names = short_name_of(parts[0]["features"], 2 * _TITLE_WIDTH // 3)
    spellings = short_name_of(word for _, word in parts[0]["words"])
    rows = [("log prior", [part["prior"] for part in parts])]
    for name, title in names.items():
        if name in record:
            title += " = "
            title += short(record[name], _TITLE_WIDTH - text_width(title))
        rows.append((title, [part["features"][name] for part in parts]))
        for word in parts[0]["words"]:
            if word[0] == name:
                rows.append((f"    {spellings[word[1]]}", [part["words"][word] for part in parts]))
    return [*rows, ("score", list(map(score, parts)))]


def _share(number: float) -> str:
    return f"{number:.4f}" if abs(number) < 1e9 else f"{number:.4e}"


def _report_text(report: ModelReport) -> str:
    sections = [_headline(report)]
    for table in _tables(report):
        lines = [list(map(_cell, row)) for row in (table.header, *table.rows)]
        figures = [place for place, is_figure in enumerate(table.numeric) if is_figure]
        body = paged(lines, indent=2) if all(table.numeric[1:]) else aligned(lines, figures, 2)
        sections.append(
            "\n".join(filter(None, [table.title, body, table.note and f"  {table.note}"]))
        )
    sections.append(_more(report.omitted_features, "feature"))
    if report.shards:  # A path is no use unless it is whole.
        sections.append("\n  ".join(["Built from", *map(printable, report.shards)]))
    return "\n\n".join(filter(None, sections))


def _report_html(report: ModelReport) -> str:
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


def _headline(report: ModelReport) -> str:
    if not report.classes:
        return f"{report.model} has learned nothing yet."
    classes = counted(len(report.classes) + report.omitted_classes, "class")
    features = counted(len(report.features) + report.omitted_features, "feature")
    return f"{report.model}: {classes}, {features}"


def _tables(report: ModelReport) -> Iterator[_Table]:
    return (table for table in _every_table(report) if table.rows)


def _every_table(report: ModelReport) -> Iterator[_Table]:
    labels = short_name_of(row["label"] for row in report.classes)
    evidence = [found for row in report.classes for found in row["top_features"]]
    features = [feature["name"] for feature in report.features]
    names = short_name_of([*features, *(found["feature"] for found in evidence)])
    values = short_name_of(found["value"] for found in evidence)
    fields = ["label", "weight", "share", "prior"]
    classes = [[labels[row["label"]], *map(row.get, fields[1:])] for row in report.classes]
    yield _Table("Classes", fields, classes, _more(report.omitted_classes, "class"))
    yield _Table("Trust in each view", ["view", "weight"], list(report.trust.items()))
    telling = [
        [
            "" if place else labels[row["label"]],
            _evidence_name(names[found["feature"]], found["value"], values),
            found["strength"],
        ]
        for row in report.classes
        for place, found in enumerate(row["top_features"])
    ]
    yield _Table("Most telling features", ["label", "feature", "strength"], telling)
    for feature in report.features:
        title, rows = f"{names[feature['name']]} ({feature['family']})", feature["rows"]
        if all("count" in row for row in rows):
            note = _more(feature["omitted_values"], "value")
            yield _Table(title, ["count", *labels.values()], _by_value(rows, list(labels)), note)
        else:
            fields = list(dict.fromkeys(field for row in rows for field in row))
            named = [row | {"label": labels[row["label"]]} for row in rows]
            yield _Table(title, fields, [[row.get(field, "") for field in fields] for row in named])


def _by_value(rows: Sequence[Mapping[str, Any]], labels: Sequence[Hashable]) -> list[list[object]]:
    samples = {(row.get("low"), row.get("value")): row for row in rows}
    lines: dict[Hashable, list[object]] = {
        key: [name, *[0.0] * len(labels)]
        for key, name in zip(samples, value_names(list(samples.values())), strict=True)
    }
    columns = {label: column for column, label in enumerate(labels, 1)}
    for row in rows:
        lines[row.get("low"), row.get("value")][columns[row["label"]]] = row["count"]
    return list(lines.values())


def _evidence_name(feature: str, value: Any, names: Mapping[Hashable, str]) -> str:
    if isinstance(value, tuple) and list(map(type, value)) == [float, float]:
        return f"{feature}: {_span(*value)}"
    return feature if value is None else f"{feature}: {names[value]}"


def _cell(value: object) -> str:
    if isinstance(value, list):
        return ", ".join(f"{short(r['feature'], 20)} {r['correlation']:+.2f}" for r in value)
    if isinstance(value, dict):
        return ", ".join(f"{number:.15g} ({figure(weight)})" for number, weight in value.items())
    if isinstance(value, float):
        return figure(value)
    return "" if value == "" else short(value, 2 * CELL_WIDTH + 2)


def _more(count: int, noun: str) -> str:
    return f"… and {counted(count, f'more {noun}')}" if count else ""
