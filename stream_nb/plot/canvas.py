"""The look that the pictures share, and the ways in which users' text gets onto them."""

from __future__ import annotations

import io
import logging
import math
import warnings
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path
from matplotlib.ticker import MaxNLocator

from stream_nb.location import Location

# Without these, text between dollar signs is typeset as a formula.
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}
# The first seven are Okabe and Ito's, which colour-blind readers can tell apart.
COLOURS = (
    *("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#F0E442"),
    *("#6A3D9A", "#8C564B", "#333333"),
)
GREY = "#999999"
CLASS_WIDTH = 50  # characters
# Sizes of type, in points.
TITLE, LEGEND, LABEL = 10, 9, 8.5
_POINTS_PER_INCH = 72


class Picture(Figure):
    def __init__(self, width: float, height: float) -> None:
        super().__init__(figsize=(width, height), layout="constrained")

    def _repr_png_(self) -> bytes:
        """A notebook shows an ordinary Figure only once pyplot has been started."""
        png = io.BytesIO()
        self.savefig(png, format="png")
        return png.getvalue()


class SpacedTicks(MaxNLocator):
    """Round numbers along a horizontal axis, thinned out until their labels do not touch."""

    def __init__(self, *, integer: bool = False) -> None:
        super().__init__(6, steps=[1, 2, 5, 10], integer=integer)

    def __call__(self) -> Any:
        ticks = super().__call__()
        low, high = self.axis.get_view_interval()
        axes = self.axis.axes
        gap = (ticks[1] - ticks[0]) / abs(high - low) * axes.bbox.width / axes.figure.dpi
        labels = self.axis.get_major_formatter().format_ticks(ticks)
        stride = math.ceil((inches(labels, LABEL) + 0.08) / gap) if gap > 0 else 1
        return ticks[abs(ticks).argmin() % stride :: stride]  # so that 0 stays


def inches(texts: Iterable[str], size: float, weight: str = "normal") -> float:
    """The width of the widest of these lines."""
    font = FontProperties(size=size, weight=weight)
    with warnings.catch_warnings(action="ignore"):  # A glyph that is missing is told of when drawn.
        widths = [text_to_path.get_text_width_height_descent(t, font, False)[0] for t in texts]
    return 1.05 * max(widths, default=0) / _POINTS_PER_INCH  # Fitting to pixels can widen it.


def bar_names_inches(axes: Axes) -> float:
    return inches([label.get_text() for label in axes.get_yticklabels()], LABEL)


def colours_of(labels: Sequence[Hashable]) -> dict[Hashable, str]:
    return dict(zip(labels, COLOURS, strict=False))


def style(axes: Axes, title: str) -> None:
    axes.set_title(title, loc="left", fontsize=TITLE, fontweight="bold", **LITERAL)
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color(GREY)
    axes.tick_params(labelsize=LABEL, color=GREY)
    axes.xaxis.label.set_fontsize(LABEL)
    axes.yaxis.label.set_fontsize(LABEL)
    axes.set_axisbelow(True)


def name_bars(axes: Axes, names: Sequence[str], room: int = 0) -> None:
    """Name horizontal bars at 0, 1, 2 and so on, from the top down."""
    axes.set_yticks(range(len(names)), names, **LITERAL)
    axes.set_ylim(max(len(names), room) - 0.5, -0.5)
    axes.tick_params(axis="y", length=0)


def note(axes: Axes, text: str) -> None:
    """In place of a picture."""
    axes.text(0.5, 0.5, text, ha="center", va="center", color=GREY, transform=axes.transAxes)
    axes.set_axis_off()


def legend(figure: Figure, handles: Sequence[Any], names: Sequence[str], **options: Any) -> None:
    """In as many columns as the figure has room for, unless `ncols` is given."""
    options = {"ncols": legend_columns(names, figure.get_figwidth())} | options
    # The names go in afterwards, as some versions drop those that start with an underscore.
    made = figure.legend(handles, ["x"] * len(names), frameon=False, fontsize=LEGEND, **options)
    for text, name in zip(made.get_texts(), names, strict=True):
        text.set(text=name, **LITERAL)


def legend_entry_inches(names: Sequence[str]) -> float:
    return inches(names, LEGEND) + 0.6  # with its swatch, and the gap to the next


def legend_columns(names: Sequence[str], room: float) -> int:
    return max(1, min(len(names), int(room / legend_entry_inches(names))))


def save(figure: Figure, target: Location) -> None:
    """For the command line: write a whole file or none, and warn in one line."""
    with warnings.catch_warnings(record=True) as caught, target.writer() as file:
        figure.savefig(file, format=target.path.rpartition(".")[2].lower())
    if caught:
        logging.getLogger("stream_nb").warning("%s: %s", target, caught[0].message)
