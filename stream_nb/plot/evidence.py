"""Why a model gave one answer."""

from __future__ import annotations

import copy
import math
from collections.abc import Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from matplotlib.axes import Axes

from stream_nb.engine.loops import as_record
from stream_nb.families.family import whole_setting
from stream_nb.models.reasons import Reason, reasons, runner_up, score
from stream_nb.models.report import heaviest, require_model
from stream_nb.plot import canvas
from stream_nb.tables import short_name_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from stream_nb.models.model import Model

_MAX_CLASSES = 6
_NAME_WIDTH = 26  # characters, of a feature's name and of its value
_REASONS_INCHES, _PROBABILITY_INCHES = 4.5, 1.8


def explanation(model: Model, x: Mapping[Any, Any], *, top: int = 12) -> Figure:
    """A record's probabilities, and its `top` strongest features and words.

    Each bar is what one of them adds to the log odds of the prediction against the runner-up.

    Parameters
    ----------
    model
        A model that has learned at least two classes.
    x
        The record to explain.
    top
        How many features and words get a bar of their own. The rest share one.

    Examples
    --------
    >>> import stream_nb as nb
    >>> from stream_nb import plot
    >>> model = nb.NaiveBayes()
    >>> model.learn_one({"colour": "green"}, "pear")
    >>> model.learn_one({"colour": "purple"}, "plum")
    >>> figure = plot.explanation(model, {"colour": "purple"})
    >>> figure.axes[0].get_title("left")
    'Why plum and not pear'
    """
    require_model(model)
    model, record = copy.copy(model), as_record(x)  # as another thread may be learning
    explained, winner = model.explain_one(record), model.predict_one(record)
    probabilities = model.predict_proba_one(record)
    if len(explained) < 2:
        raise ValueError("there is nothing to explain until the model has learned two classes")
    rival = runner_up(explained, winner)
    top = whole_setting("top", top)
    found = reasons(record, explained[winner], explained[rival], top, _NAME_WIDTH)
    others = sorted(explained, key=lambda label: -score(explained[label]))
    ranked = list(dict.fromkeys([winner, rival, *others]))[:_MAX_CLASSES]
    # Classes keep the colours that `features` gives them, if it has enough.
    colours = canvas.colours_of(heaviest(model.class_counts, len(canvas.COLOURS)))
    if winner not in colours or rival not in colours:
        colours = canvas.colours_of([winner, rival])

    names = short_name_of(ranked, canvas.CLASS_WIDTH)
    room = max(len(found), len(ranked))
    figure = canvas.Picture(9, 1.4 + 0.3 * room)
    left, right = figure.subplots(1, 2, width_ratios=[_REASONS_INCHES, _PROBABILITY_INCHES])
    _draw_reasons(left, found, colours[winner], colours[rival])
    heading = _name_sides(left, names[winner], names[rival])
    canvas.name_bars(left, [reason.title for reason in found], room)
    canvas.style(right, "Probability")
    _draw_probabilities(right, {label: probabilities[label] for label in ranked}, colours)
    canvas.name_bars(right, list(names.values()), room)
    bars = (_REASONS_INCHES + _PROBABILITY_INCHES) * max(1, heading / _REASONS_INCHES)
    figure.set_figwidth(bars + sum(map(canvas.bar_names_inches, (left, right))) + 0.5)
    return figure


def _name_sides(axes: Axes, winner: str, rival: str) -> float:
    """Give the reasons a title and a key, on two lines if need be. Returns the title's inches."""
    title = [f"Why {winner}", f"and not {rival}"]
    if canvas.inches([" ".join(title)], canvas.TITLE, "bold") < _REASONS_INCHES - 0.5:
        title, sides = [" ".join(title)], [f"← {rival}      log odds      {winner} →"]
    else:
        sides = ["log odds", f"← {rival}", f"{winner} →"]
    canvas.style(axes, "\n".join(title))
    axes.set_xlabel("\n".join(sides), **canvas.LITERAL)
    return canvas.inches(title, canvas.TITLE, "bold")


def _draw_reasons(axes: Axes, found: Sequence[Reason], toward: str, against: str) -> None:
    evidence = [reason.evidence for reason in found]
    # Without smoothing a value can rule a class out. Its bar is the longest, and says so.
    longest = 1.3 * max((abs(e) for e in evidence if math.isfinite(e)), default=0) or 1.0
    lengths = [min(max(e, -longest), longest) for e in evidence]
    bars = axes.barh(
        range(len(found)), lengths, 0.7, color=[toward if e > 0 else against for e in evidence]
    )
    figures = [f"{e:+.2f}" if abs(e) < 1e4 else f"{e:+.3g}" for e in evidence]
    axes.bar_label(
        bars, [text.replace("inf", "∞") for text in figures], padding=3, fontsize=canvas.LABEL
    )
    axes.axvline(0, color=canvas.GREY, linewidth=0.8)
    axes.spines["left"].set_visible(False)
    low, high = min(0, *lengths), max(0, *lengths)
    margin = 0.15 * (high - low) or 1.0
    axes.set_xlim(low - margin, high + margin)
    axes.xaxis.set_major_locator(canvas.SpacedTicks())


def _draw_probabilities(
    axes: Axes, probabilities: Mapping[Hashable, float], colours: Mapping[Hashable, str]
) -> None:
    shares = list(probabilities.values())
    fills = [colours.get(label, canvas.GREY) for label in probabilities]
    bars = axes.barh(range(len(shares)), shares, 0.7, color=fills)
    axes.bar_label(bars, [f"{share:.1%}" for share in shares], padding=3, fontsize=canvas.LABEL)
    axes.set(xlim=(0, 1.35), xticks=[])
    axes.spines[["left", "bottom"]].set_visible(False)
