import datetime
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from stream_nb.engine.core import Core
from stream_nb.records.columnar import Batch

_Time: TypeAlias = float | datetime.date | datetime.timedelta | np.datetime64 | None

def as_record(x: Mapping[Any, Any]) -> dict[Any, Any]: ...

class RowMethods:
    _core: Core
    _read: Callable[[dict[Any, Any]], dict[Any, Any]] | None
    _nominals: Any
    _has_schema: bool
    _met: set[Hashable]
    _trials: dict[Hashable, Any]
    def read_record(self, x: Mapping[Any, Any], is_learned: bool = False) -> dict[Any, Any]: ...
    def learn_one(self, x: Mapping[Any, Any], y: Hashable, w: float = 1.0, t: _Time = None) -> None:
        """Learn one labelled record. A refused record raises RecordError and changes nothing.

        Parameters
        ----------
        x
            The record, as a dict of feature names and values.
        y
            Its label.
        w
            Its weight. The record counts as if it had come so many times.
        t
            Its time, as a number or a datetime. Only a model with a half-life uses it.

        Examples
        --------
        >>> model = nb.NaiveBayes()
        >>> model.learn_one({"mass": 130, "colour": "red"}, "apple", w=2)
        >>> model.class_counts
        {'apple': 2.0}
        """
    def unlearn_one(
        self, x: Mapping[Any, Any], y: Hashable, w: float = 1.0, t: _Time = None
    ) -> None:
        """Undo `learn_one`. Counts are restored exactly, and means and variances very nearly.

        Parameters
        ----------
        x, y, w, t
            The record, label, weight and time, as they were given to `learn_one`.

        Examples
        --------
        >>> model = nb.NaiveBayes()
        >>> model.learn_one({"colour": "red"}, "cherry")
        >>> model.learn_one({"colour": "green"}, "lime")
        >>> model.unlearn_one({"colour": "green"}, "lime")
        >>> model.class_counts
        {'cherry': 1.0}
        """
    def predict_one(self, x: Mapping[Any, Any], **kwargs: Any) -> Any:
        """Return the likeliest label of a record, or None if nothing has been learned.

        Parameters
        ----------
        x
            The record, as a dict of feature names and values.
        **kwargs
            Ignored. River's wrappers may pass some.

        Examples
        --------
        >>> model = nb.NaiveBayes()
        >>> model.learn_one({"colour": "red"}, "cherry")
        >>> model.learn_one({"colour": "green"}, "lime")
        >>> model.predict_one({"colour": "red"})
        'cherry'
        """
    def predict_proba_one(self, x: Mapping[Any, Any], **kwargs: Any) -> dict[Any, float]:
        """Return the probability of each label. The dict is empty if nothing has been learned.

        Parameters
        ----------
        x
            The record, as a dict of feature names and values.
        **kwargs
            Ignored. River's wrappers may pass some.

        Examples
        --------
        >>> model = nb.NaiveBayes()
        >>> model.learn_one({"colour": "red"}, "cherry")
        >>> model.learn_one({"colour": "green"}, "lime")
        >>> model.predict_proba_one({"colour": "red"})
        {'cherry': 0.66..., 'lime': 0.33...}
        """
    def joint_log_likelihood(self, x: Mapping[Any, Any]) -> dict[Any, float]:
        """Return each label's score: its log prior plus the log-likelihood of the record.

        Parameters
        ----------
        x
            The record, as a dict of feature names and values.

        Examples
        --------
        >>> model = nb.NaiveBayes()
        >>> model.learn_one({"colour": "red"}, "cherry")
        >>> model.learn_one({"colour": "green"}, "lime")
        >>> model.joint_log_likelihood({"colour": "red"})
        {'cherry': -1.09..., 'lime': -1.79...}
        """

def learn_by_row(core: Core, batches: list[Batch]) -> None: ...
def check_rows(core: Core, batches: Sequence[Batch]) -> None: ...
def learn_in_order(core: Core, batches: Sequence[Batch], order: np.ndarray) -> None: ...
def replay(
    core: Core, batches: list[Batch], check_labels: Callable[[list[Hashable]], object]
) -> tuple[list[int], np.ndarray]: ...
def learn_by_tile(core: Core, batch: Batch) -> None: ...
def score_batch(core: Core, batch: Batch, answer: np.ndarray, normalises: bool) -> None: ...
