"""The look that the pictures share, and the ways in which users' text gets onto them."""

from __future__ import annotations

import io
import logging
import os
import warnings
from collections.abc import Hashable, Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from stream_nb.snapshot.files import atomic_writer

# Without these, text between dollar signs is typeset as a formula.
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}
# The first seven are Okabe and Ito's, which colour-blind readers can tell apart.
COLOURS = (
    *("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#F0E442"),
    *("#6A3D9A", "#8C564B", "#333333"),
)
GREY = "#999999"


class Picture(Figure):
    def __init__(self, width: float, height: float) -> None:
        super().__init__(figsize=(width, height), layout="constrained")

    def _repr_png_(self) -> bytes:
        """A notebook shows an ordinary Figure only once pyplot has been started."""
        png = io.BytesIO()
        self.savefig(png, format="png")
        return png.getvalue()


def colours_of(labels: Sequence[Hashable]) -> dict[Hashable, str]:
    return dict(zip(labels, COLOURS, strict=False))


def style(axes: Axes, title: str) -> None:
    axes.set_title(title, loc="left", fontsize=10, fontweight="bold", **LITERAL)
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color(GREY)
    axes.tick_params(labelsize=8.5, color=GREY)
    axes.xaxis.label.set_fontsize(8.5)
    axes.yaxis.label.set_fontsize(8.5)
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
    # The names go in afterwards, as some versions drop those that start with an underscore.
    made = figure.legend(handles, ["x"] * len(names), frameon=False, fontsize=9, **options)
    for text, name in zip(made.get_texts(), names, strict=True):
        text.set(text=name, **LITERAL)


def save(figure: Figure, path: str) -> None:
    """For the command line: write a whole file or none, and warn in one line."""
    kind = os.path.splitext(path)[1][1:].lower()
    if kind not in ("png", "svg", "pdf"):
        raise ValueError(f"{path}: a picture's name must end in its format: .png, .svg or .pdf")
    with warnings.catch_warnings(record=True) as caught, atomic_writer(path) as file:
        figure.savefig(file, format=kind)
    if caught:
        logging.getLogger("stream_nb").warning("%s: %s", path, caught[0].message)
