"""How each feature is distributed in each class.

What to draw is told from the fields of a feature's table, so that a new family needs nothing here.
"""

from __future__ import annotations

import copy
import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from stream_nb.errors import brief
from stream_nb.models.display import value_names
from stream_nb.models.report import chosen_features, distinct, heaviest, require_model
from stream_nb.plot import canvas
from stream_nb.tables import short_names

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from matplotlib.gridspec import GridSpec

    from stream_nb.models.model import Model

_MAX_PANELS = 12
_MAX_BARS = 8
_STEPS = 32
_TAIL = 0.005  # of each class, left off each end of a histogram so that outliers don't squash it
# In inches. A panel grows to hold its title, the names of its bars, and the bars themselves.
_LEAST_FIGURE_WIDTH = 6.4
_AXES_WIDTH, _PANEL_HEIGHT = 2.3, 2.2
_MARGIN, _BAR_THICKNESS = 0.7, 0.05

TableRows = Sequence[Mapping[str, Any]]
Colours = Mapping[Hashable, str]


def features(
    model: Model,
    names: Iterable[Hashable] | None = None,
    *,
    classes: Iterable[Hashable] | None = None,
) -> Figure:
    """A panel for each feature: densities for a number, and bars for categories or words.

    An AdaptiveBayes also gets a panel of its trust in each view.

    Parameters
    ----------
    model
        A trained model.
    names
        The features to draw. The default is all of them, or the 12 most telling.
    classes
        Up to 10 classes to draw. The default is all of them, or the 10 commonest.

    Examples
    --------
    >>> import stream_nb as nb
    >>> from stream_nb import plot
    >>> model = nb.NaiveBayes()
    >>> for mass, fruit in [(150, "pear"), (170, "pear"), (50, "plum"), (70, "plum")]:
    ...     model.learn_one({"mass": mass}, fruit)
    >>> figure = plot.features(model)  # a matplotlib Figure: call its savefig
    >>> figure.axes[0].get_title("left")
    'mass'
    """
    require_model(model)
    model = copy.copy(model)  # as another thread may be learning
    shown = chosen_features(model, names, _MAX_PANELS)
    if not shown:
        raise ValueError("the model has learned no features yet, so there is nothing to draw")
    colours = canvas.colours_of(_chosen_classes(model, classes))
    trust = getattr(model, "trust", None) if names is None else None
    panels = len(shown) + bool(trust)
    across = panels if panels <= 3 else 2 if panels == 4 else 3 if panels <= 9 else 4
    down = math.ceil(panels / across)
    figure = canvas.Picture(_LEAST_FIGURE_WIDTH, _PANEL_HEIGHT)
    grid = figure.add_gridspec(down, across)
    for place, (name, title) in enumerate(zip(shown, short_names(shown, 30), strict=True)):
        axes = figure.add_subplot(grid[place])
        canvas.style(axes, title)
        rows, _ = model.excerpt(name, colours)
        _draw(axes, [row for row in rows if row["label"] in colours], colours)
    if trust:
        _draw_trust(figure.add_subplot(grid[panels - 1]), trust)
    labels = short_names(colours, canvas.CLASS_WIDTH)
    _fit(figure, grid, labels)
    subsets = [
        f"{part:,} of {whole:,} {what}"
        for part, whole, what in [
            (len(colours), len(model.classes), "classes"),
            (len(shown), len(shown if names else model.families), "features"),
        ]
        if part < whole
    ]
    canvas.legend(
        figure,
        [Patch(color=colour) for colour in colours.values()],
        labels,
        loc="outside upper center",
        title=", ".join(subsets),
        title_fontsize=canvas.LEGEND,
    )
    return figure


def _fit(figure: Figure, grid: GridSpec, labels: Sequence[str]) -> None:
    """Size the figure to what its panels hold, and to a legend of these labels."""
    panels, across = figure.axes, grid.ncols
    titles = canvas.inches([axes.get_title("left") for axes in panels], canvas.TITLE, "bold")
    names = [max(map(canvas.bar_names_inches, panels[column::across])) for column in range(across)]
    width = sum(names) + across * (max(_AXES_WIDTH, titles) + _MARGIN / 2)
    # Two columns of long names read better than one tall one.
    width = max(width, _LEAST_FIGURE_WIDTH, 2 * canvas.legend_entry_inches(labels))
    needs = [max(_PANEL_HEIGHT, _MARGIN + _BAR_THICKNESS * len(axes.patches)) for axes in panels]
    heights = [max(needs[start : start + across]) for start in range(0, len(needs), across)]
    grid.set_height_ratios(heights)
    legend_rows = math.ceil(len(labels) / canvas.legend_columns(labels, width))
    figure.set_size_inches(width, sum(heights) + 0.2 * legend_rows + 0.35)


def _chosen_classes(model: Model, classes: Iterable[Hashable] | None) -> list[Hashable]:
    weights, limit = model.class_counts, len(canvas.COLOURS)
    if classes is None:
        return heaviest(weights, limit)
    labels = distinct(classes)
    if not 0 < len(labels) <= limit or not all(label in weights for label in labels):
        raise ValueError(
            f"classes must be 1 to {limit} of {brief(list(weights))}, not {brief(labels)}"
        )
    return labels


def _draw(axes: Axes, rows: TableRows, colours: Colours) -> None:
    def have(*fields: str) -> bool:
        return bool(rows) and all(field in row for row in rows for field in fields)

    if have("mean", "std"):
        _draw_normal_densities(axes, rows, colours)
    elif have("rate"):
        _draw_rates(axes, rows, colours)
    elif have("low", "high", "likelihood") and len({row["low"] for row in rows}) > _MAX_BARS:
        _draw_histograms(axes, rows, colours)
    elif have("value", "likelihood"):
        _draw_bars(axes, rows, colours)
    else:
        canvas.note(axes, "nothing to draw")


def _curve(axes: Axes, x: np.ndarray, y: np.ndarray, colour: str, **options: Any) -> None:
    axes.plot(x, y, color=colour, linewidth=1.5, **options)
    axes.fill_between(x, y, color=colour, alpha=0.18, linewidth=0)


def _finish_densities(axes: Axes, peaks: Sequence[float]) -> None:
    """A class with almost no spread runs off the top, so that the others can be seen."""
    if peaks:
        axes.set_ylim(0, 1.05 * min(max(peaks), 8 * sorted(peaks)[(len(peaks) - 1) // 2]))
    axes.set_ylim(bottom=0)
    axes.set_yticks([])
    axes.set_ylabel("density")
    axes.margins(x=0)
    axes.xaxis.set_major_locator(canvas.SpacedTicks())


def _draw_normal_densities(axes: Axes, rows: TableRows, colours: Colours) -> None:
    z, peaks = np.linspace(-3.5, 3.5, 141), []
    for row in rows:
        mean, std, colour = row["mean"], row["std"], colours[row["label"]]
        if std > max(1e-12 * abs(mean), 1e-300):
            peaks.append(1 / (std * math.sqrt(2 * math.pi)))
            _curve(axes, mean + std * z, peaks[-1] * np.exp(-z * z / 2), colour)
        else:
            axes.axvline(mean, color=colour, linewidth=2.5, clip_on=False)
    _finish_densities(axes, peaks)


def _draw_rates(axes: Axes, rows: TableRows, colours: Colours) -> None:
    for row in rows:
        rate = row["rate"]
        reach = 4 * math.sqrt(rate) + 2
        counts = np.unique(np.linspace(max(rate - reach, 0), rate + reach, 100).round())
        if rate > 1e6:  # where the exact form cancels, and the normal one is as good
            logs = -((counts - rate) ** 2 / rate + math.log(2 * math.pi * rate)) / 2
        else:
            factorials = np.array([math.lgamma(count + 1) for count in counts])
            logs = counts * math.log(max(rate, 1e-300)) - rate - factorials
        marker = "o" if len(counts) < 30 else ""
        _curve(axes, counts, np.exp(logs), colours[row["label"]], marker=marker, markersize=3)
    axes.set_ylim(bottom=0)
    axes.set_ylabel("probability")
    axes.xaxis.set_major_locator(canvas.SpacedTicks(integer=True))


def _by_value(rows: TableRows, colours: Colours, field: str) -> tuple[TableRows, np.ndarray]:
    """A row that stands for each value, and a field by value and class."""
    samples = {row["value"]: row for row in rows}
    places = {value: place for place, value in enumerate(samples)}
    columns = {label: column for column, label in enumerate(colours)}
    cells = np.zeros((len(places), len(columns)))
    for row in rows:
        cells[places[row["value"]], columns[row["label"]]] = row[field]
    return list(samples.values()), cells


def _draw_histograms(axes: Axes, rows: TableRows, colours: Colours) -> None:
    """The model's bins may be uneven, so their mass is shared out among even steps."""
    rows = sorted(rows, key=lambda row: row["low"])
    bins, masses = _by_value(rows, colours, "likelihood")
    edges = np.array([[row["low"], row["high"]] for row in bins])
    gaps = np.diff(edges[:, 0])
    narrowest = gaps[gaps > math.ulp(0.0)].min()  # the bin after zero's own starts right beside it
    edges[edges[:, 1] - edges[:, 0] < narrowest / 2] += [-narrowest / 2, narrowest / 2]
    edges = np.maximum.accumulate(edges.ravel())
    below = np.vstack([np.zeros(len(colours)), masses.cumsum(axis=0) / masses.sum(axis=0)])
    below = below.repeat(2, axis=0)[1:-1].T  # by class and edge
    # By the counts, as smoothing gives every class a share of an outlier's bin.
    counts = _by_value(rows, colours, "count")[1]
    seen = counts.cumsum(axis=0)
    is_inside = (seen > _TAIL * seen[-1]) & (seen - counts < (1 - _TAIL) * seen[-1])
    inside = np.flatnonzero(is_inside.any(axis=1))
    first, last = (inside[0], inside[-1]) if len(inside) > 1 else (0, len(bins) - 1)
    start, stop = edges[2 * first], edges[2 * last + 1]
    count = max(round((stop - start) / max(narrowest, (stop - start) / _STEPS)), 1)
    steps, peaks = np.linspace(start, stop, count + 1), []
    for shares, colour in zip(below, colours.values(), strict=True):
        density = np.diff(np.interp(steps, edges, shares)) * count / (stop - start)
        peaks.append(density.max())
        _curve(axes, steps.repeat(2), np.pad(density.repeat(2), 1), colour)
    _finish_densities(axes, peaks)


def _draw_bars(axes: Axes, rows: TableRows, colours: Colours) -> None:
    values, likelihoods = _by_value(rows, colours, "likelihood")
    shown = _most_telling(likelihoods)
    thickness = 0.8 / len(colours)
    for column, colour in enumerate(colours.values()):
        places = np.arange(len(shown)) - 0.4 + (column + 0.5) * thickness
        axes.barh(places, likelihoods[shown, column], thickness, color=colour)
    canvas.name_bars(axes, value_names([values[place] for place in shown], 24))
    axes.xaxis.set_major_locator(canvas.SpacedTicks())
    axes.xaxis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
    subset = f"; {len(shown)} of {len(values):,} values" if len(shown) < len(values) else ""
    axes.set_xlabel(f"likelihood{subset}")


def _most_telling(likelihoods: np.ndarray) -> list[int]:
    """Every value if they fit. Otherwise the classes take turns to pick their most telling."""
    if len(likelihoods) <= _MAX_BARS:
        return list(range(len(likelihoods)))
    strengths = likelihoods
    if likelihoods.shape[1] > 1:
        with np.errstate(divide="ignore", invalid="ignore"):
            lifts = np.log(likelihoods / likelihoods.mean(axis=1, keepdims=True))
            strengths = np.nan_to_num(likelihoods * lifts)
    turns = np.argsort(-strengths, axis=0, kind="stable")[:_MAX_BARS].ravel().tolist()
    picked = list(dict.fromkeys(turns))[:_MAX_BARS]
    return sorted(picked, key=lambda place: strengths[place].argmax())


def _draw_trust(axes: Axes, trust: Mapping[str, float]) -> None:
    canvas.style(axes, "trust in each view")
    axes.barh(range(len(trust)), list(trust.values()), 0.7, color=canvas.GREY)
    canvas.name_bars(axes, list(trust))
    axes.set_xlabel("weight")
