"""NaiveBayes as a scikit-learn estimator. See docs/sklearn.md."""

from __future__ import annotations

import copy
import dataclasses
import datetime
from collections.abc import Iterator, Mapping
from typing import Any, Literal, Self

import numpy as np
import pyarrow as pa
from narwhals import dependencies

from stream_nb.errors import MergeError, brief, import_extra
from stream_nb.families import Categorical, Gaussian
from stream_nb.families.family import Family
from stream_nb.models import batches
from stream_nb.models.naive_bayes import NaiveBayes

import_extra("sklearn", "sklearn")

from scipy import sparse, special  # noqa: E402
from sklearn.base import BaseEstimator, ClassifierMixin  # noqa: E402
from sklearn.utils import multiclass, validation  # noqa: E402

__all__ = ["NaiveBayesClassifier"]

_DEFAULT_FAMILIES = {"numeric": Gaussian(), "nominal": Categorical()}


class NaiveBayesClassifier(ClassifierMixin, BaseEstimator):
    """Naive Bayes over arrays, sparse matrices and mixed dataframes with holes in them.

    The parameters are those of `stream_nb.NaiveBayes`. The settings of each family are nested
    parameters, such as `nominal__alpha` and `features__body__ngrams`. Fitted estimators merge
    with `+`, `+=` and `sum`.

    Attributes
    ----------
    model_
        The `NaiveBayes` that has been learned, to save, inspect or plot.
    classes_, n_features_in_, feature_names_in_
        As in any scikit-learn classifier.
    """

    model_: NaiveBayes
    classes_: np.ndarray

    def __init__(
        self,
        *,
        features: Mapping[Any, Family] | None = None,
        groups: Mapping[Any, Family] | None = None,
        numeric: Family | None = None,
        nominal: Family | None = None,
        priors: str | Mapping[Any, float] | None = None,
        half_life: float | datetime.timedelta | None = None,
    ) -> None:
        self.features = features
        self.groups = groups
        self.numeric = numeric
        self.nominal = nominal
        self.priors = priors
        self.half_life = half_life

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from nothing. Weights are frequencies: a weight of 3 is three copies of the row."""
        if self.__sklearn_is_fitted__():
            del self.model_
        return self.partial_fit(X, y, sample_weight=sample_weight)

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Learn every row of one more batch, or else raise and learn none.

        New classes may arrive in any batch. `classes` only gives them their columns in advance.
        """
        is_first = not self.__sklearn_is_fitted__()
        model = NaiveBayes(**self.get_params(deep=False))
        if not is_first:
            if model._arguments != self.model_._arguments:
                raise ValueError("the parameters have changed since the first batch: call fit")
            model = self.model_
        y, seen = _checked_labels(y)
        X = self._checked(X, reset=is_first)
        if is_first:
            self._check_declared_columns()
        if self._refuses_negatives() and _is_numeric(X):
            validation.check_non_negative(X, type(self).__name__)
        if sample_weight is not None and not np.isscalar(sample_weight):
            sample_weight = validation.check_array(
                sample_weight, ensure_2d=False, dtype=float, input_name="sample_weight"
            )
        labels = _united(seen, None if is_first else self.classes_, classes)
        model.learn_many(X, y, sample_weight)
        if not model.classes:
            raise ValueError("every sample weight is zero, so there is nothing to learn")
        self.model_, self.classes_ = model, labels
        return self

    def predict(self, X: Any) -> np.ndarray:
        columns, winners = self._scored(X, "winners")
        return self.classes_[columns][winners]

    def predict_proba(self, X: Any) -> np.ndarray:
        """A column for each of `classes_`. One that has no weight has probability 0."""
        return self._by_class(X, "probabilities", unlearned=0.0)

    def predict_joint_log_proba(self, X: Any) -> np.ndarray:
        """log P(x, y), with a column for each of `classes_`."""
        return self._by_class(X, "scores", unlearned=-np.inf)

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """Worked out in log space, so that it stays finite where a probability rounds to 0."""
        scores = self.predict_joint_log_proba(X)
        ruled_out = np.isneginf(scores).all(axis=1)
        if ruled_out.any():
            with np.errstate(divide="ignore"):
                scores[ruled_out] = np.log(self.predict_proba(X)[ruled_out])
        return special.log_softmax(scores, axis=1)

    def _scored(
        self, X: Any, answer: Literal["winners", "probabilities", "scores"]
    ) -> tuple[list[int], np.ndarray]:
        """The place in `classes_` of each of the model's labels, and its answer."""
        validation.check_is_fitted(self)
        frame = self.model_._frame(self._checked(X, reset=False))
        labels, scored = batches.score(self.model_._core, frame, answer)
        column_of = {label: column for column, label in enumerate(self.classes_.tolist())}
        return [column_of[label] for label in labels], scored

    def _by_class(
        self, X: Any, answer: Literal["probabilities", "scores"], unlearned: float
    ) -> np.ndarray:
        columns, scored = self._scored(X, answer)
        if columns == list(range(len(self.classes_))):
            return scored.T
        padded = np.full((scored.shape[1], len(self.classes_)), unlearned)
        padded[:, columns] = scored.T
        return padded

    def _checked(self, X: Any, *, reset: bool) -> Any:
        """X, with its columns called what the model calls them: by name, or else by position."""
        if isinstance(X, pa.RecordBatch):
            X = pa.Table.from_batches([X])
        if not _is_frame(X) or 0 in X.shape:
            X = _as_array(X, self)
        validation.validate_data(self, X, reset=reset, skip_check_array=True)
        names = getattr(self, "feature_names_in_", None)
        if dependencies.is_pandas_dataframe(X):
            X = X.copy(deep=False)
            X.columns = self._column_names()
        elif _is_frame(X) and names is None:
            X = _as_array(X, self)
        elif not _is_frame(X) and names is not None:
            if sparse.issparse(X):
                raise ValueError("X is a sparse matrix, but the columns were learned by name")
            X = np.rec.fromarrays(X.T, dtype=[(name, X.dtype) for name in names])
        return X

    def _column_names(self) -> list[Any]:
        return list(getattr(self, "feature_names_in_", range(self.n_features_in_)))

    def _check_declared_columns(self) -> None:
        """A Pipeline step that drops the names would otherwise undo `features` in silence."""
        declared = list(self.features or ())
        for family in (self.groups or {}).values():
            declared += family.columns  # type: ignore[attr-defined]
        names = self._column_names() if declared else []
        if absent := set(declared).difference(names):
            raise ValueError(
                f"features or groups name the column {brief(min(absent, key=repr))}, "
                f"but X has {brief(names)}"
            )

    def _takes_only_counts(self) -> bool:
        takes = getattr(self.numeric, "_takes", ())
        return takes == ("counts",) and not self.features and not self.groups

    def _refuses_negatives(self) -> bool:
        return self._takes_only_counts() and not hasattr(self.numeric, "threshold")

    def _families(self) -> Iterator[tuple[str, str, Any, Any]]:
        """(nested name, parameter, key within it, family) for each place that takes a family."""
        for parameter, default in _DEFAULT_FAMILIES.items():
            family = getattr(self, parameter)
            yield parameter, parameter, None, default if family is None else family
        for parameter in ("features", "groups"):
            if isinstance(families := getattr(self, parameter), Mapping):
                for key, family in families.items():
                    yield f"{parameter}__{key}", parameter, key, family

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        params = super().get_params(deep=False)
        for name, _, _, family in self._families() if deep else ():
            params.setdefault(name, family)
            params |= {f"{name}__{setting}": value for setting, value in _settings(family).items()}
        return params

    def set_params(self, **params: Any) -> Self:
        """Families are frozen, so a nested parameter puts a changed copy in its family's place."""
        nested = {name: params.pop(name) for name in list(params) if "__" in name}
        super().set_params(**params)
        for name, parameter, key, old in list(self._families()):
            family = nested.pop(name, old)
            changes = {
                setting: nested.pop(f"{name}__{setting}")
                for setting in _settings(family)
                if f"{name}__{setting}" in nested
            }
            if changes and (changed := dataclasses.replace(family, **changes)) != family:
                family = changed
            if family is not old:
                is_whole = name == parameter
                value = family if is_whole else {**getattr(self, parameter), key: family}
                setattr(self, parameter, value)
        if nested:
            raise ValueError(
                f"Invalid parameter {min(nested)!r} for estimator {type(self).__name__}. "
                f"Valid parameters are: {sorted(self.get_params())}."
            )
        return self

    def __iadd__(self, other: NaiveBayesClassifier) -> Self:
        if not isinstance(other, NaiveBayesClassifier):
            return NotImplemented
        validation.check_is_fitted(self)
        validation.check_is_fitted(other)
        ours, theirs = self._column_names(), other._column_names()
        if ours != theirs:
            raise MergeError(f"the estimators differ in columns: {brief(ours)} and {brief(theirs)}")
        labels = _united(self.classes_, other.classes_)
        self.model_ += other.model_
        self.classes_ = labels
        return self

    def __add__(self, other: NaiveBayesClassifier) -> Self:
        return copy.deepcopy(self).__iadd__(other)

    def __radd__(self, zero: int) -> Self:
        """For `sum`, which starts from 0."""
        return copy.deepcopy(self) if type(zero) is int and zero == 0 else NotImplemented

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = tags.input_tags.string = True
        tags.input_tags.positive_only = self._refuses_negatives()
        tags.classifier_tags.poor_score = self._takes_only_counts()  # on the checks' normal blobs
        return tags


def _settings(family: Any) -> dict[str, Any]:
    """Parameters are not checked until `fit`, so this may be given anything."""
    if not isinstance(family, Family):
        return {}
    return {name: value for name, value in family._settings().items() if name != "family"}


def _checked_labels(y: Any) -> tuple[Any, np.ndarray]:
    """y as a column, and its distinct labels.

    Only those are checked, as scikit-learn takes far longer over a whole column than learning does.
    """
    if y is None:
        raise ValueError("NaiveBayesClassifier requires y to be passed, but the target y is None")
    if hasattr(y, "unique") and getattr(y, "ndim", 1) == 1:  # pandas, polars and Arrow
        distinct = np.asarray(y.unique())
    elif (y := validation.column_or_1d(y, warn=True)).dtype == object:
        distinct = np.fromiter(set(y.tolist()), object)
    elif y.dtype.kind in "iu" and y.dtype.isnative:
        distinct = np.asarray(pa.array(y).unique())
    else:
        distinct = np.unique(y)
    for label in distinct if distinct.dtype.kind in "OM" else ():
        if not isinstance(label, str | int | float | np.number | np.bool_):
            raise ValueError(f"Input y contains {brief(label)}, which is not a string or a number")
    distinct = validation.check_array(distinct, ensure_2d=False, dtype=None, input_name="y")
    # Repeated, or it warns that labels so varied must be a regression's.
    multiclass.check_classification_targets(distinct.repeat(2))
    return y, distinct


def _united(labels: np.ndarray, *others: Any) -> np.ndarray:
    """Sorted, and refused if some are strings and some numbers."""
    given = [np.repeat(some, 2) for some in (labels, *others) if some is not None]
    united = multiclass.unique_labels(*given)
    return united.astype(object) if labels.dtype == object else united


def _is_frame(X: Any) -> bool:
    return (
        dependencies.is_pandas_dataframe(X)
        or dependencies.is_polars_dataframe(X)
        or isinstance(X, pa.Table)
    )


def _is_numeric(X: Any) -> bool:
    return not _is_frame(X) and X.dtype.kind in "if"


def _as_array(X: Any, estimator: BaseEstimator) -> Any:
    if isinstance(X, np.ma.MaskedArray):
        _as_array(X.data, estimator)
        return X
    # NumPy would turn the numbers of a row such as [1.5, "red"] into strings.
    is_mixed = isinstance(X, list | tuple) and np.asarray(X).dtype.kind in "SU"
    return validation.check_array(
        X,
        accept_sparse=["csr", "csc"],
        dtype=object if is_mixed else None,
        ensure_all_finite=False,
        estimator=estimator,
        input_name="X",
    )
