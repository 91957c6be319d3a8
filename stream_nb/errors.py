"""The errors that stream_nb raises for bad input. Each leaves the model as it was."""

from __future__ import annotations

import importlib
import reprlib
from collections.abc import Hashable
from types import ModuleType


class _Brief(reprlib.Repr):
    def repr_int(self, x: int, level: int) -> str:
        """Python refuses to spell a very long integer, even one inside a tuple."""
        bits = x.bit_length()
        return f"an integer of {bits} bits" if bits > 256 else super().repr_int(x, level)


_brief = _Brief()
_brief.maxstring = _brief.maxother = 80


def brief(value: object) -> str:
    """A repr that is short and safe to print, whatever the value."""
    return _brief.repr(value)


class RecordError(ValueError):
    """A record, or one row of a batch, was refused. The model is as it was.

    Attributes
    ----------
    reason
        Why, with the feature and the value.
    feature
        The feature at fault, or None where it is the label, the weight or the time.
    row
        The row within the batch, from 0, or None for a single record.
    role
        What the value was for, such as "label" or "time", where that is known and it is no feature.

    Examples
    --------
    >>> try:
    ...     nb.NaiveBayes().learn_one({"mass": float("inf")}, "apple")
    ... except nb.RecordError as error:
    ...     print(error.feature, error.row)
    mass None
    """

    def __init__(
        self, reason: str, feature: Hashable = None, row: int | None = None, *, role: str = ""
    ) -> None:
        super().__init__(reason, feature, row)
        self.reason = reason
        self.feature = feature
        self.row = row
        self.role = role

    def __str__(self) -> str:
        return self.reason if self.row is None else f"row {self.row}: {self.reason}"


class LimitError(RecordError):
    """The record is sound, but would pass a limit on categories, words, features or classes."""


class Refusal(Exception):
    """Why a value cannot be taken. Whoever knows the feature and the row makes a RecordError."""

    error = RecordError


class LimitRefusal(Refusal):
    error = LimitError


def refused(
    value: object, why: Refusal, *, feature: Hashable = None, role: str = "", row: int | None = None
) -> RecordError:
    """The error for a feature's value, or for one in another `role` such as "label"."""
    subject = f"the {role}" if role else f"feature {brief(feature)}: the value"
    return why.error(f"{subject} {brief(value)} {why}", feature, row, role=role)


class MergeError(ValueError):
    """Two models cannot be added: their settings, features or shards conflict.

    Examples
    --------
    >>> nb.NaiveBayes() + nb.NaiveBayes(priors="uniform")
    Traceback (most recent call last):
    stream_nb.errors.MergeError: the models differ in priors: None and 'uniform'
    """

    def __init__(self, message: str, feature: Hashable = None) -> None:
        super().__init__(message)
        self.feature = feature  # the one that would pass its limit, if that is the cause


class SnapshotError(ValueError):
    """A snapshot cannot be written, or is truncated, altered or from a newer release.

    Examples
    --------
    >>> nb.from_bytes(b"not a snapshot")
    Traceback (most recent call last):
    stream_nb.errors.SnapshotError: ...
    """


class SourceError(ValueError):
    """A source cannot be read, or one of its records was refused. The message says where.

    Examples
    --------
    >>> nb.run([{"mass": 150, "fruit": "apple"}, {"mass": "tbd", "fruit": "plum"}], label="fruit")
    Traceback (most recent call last):
    stream_nb.errors.SourceError: ...'mass' holds 'tbd'...
    """


class StateError(ValueError):
    """A run cannot use its state folder: it is in use, damaged, or from another kind of run.

    Examples
    --------
    >>> with nb.Stream(state="shared"):
    ...     nb.Stream(state="shared")
    Traceback (most recent call last):
    stream_nb.errors.StateError: ...
    """


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say which extra brings it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"this needs {module}: install stream_nb with its '{extra}' extra "
            f"(pip install '.[{extra}]' in a checkout)",
            name=error.name,
        ) from error
