"""NaiveBayes and AdaptiveBayes as scikit-learn estimators. See docs/sklearn.md."""

from __future__ import annotations

import copy
import dataclasses
import datetime
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar, Self, cast

import numpy as np
import pyarrow as pa

from stream_nb.adaptive.runs import Runs, interleaving, is_by_class
from stream_nb.errors import MergeError, brief, import_extra
from stream_nb.families import Categorical, Gaussian
from stream_nb.families.family import Family
from stream_nb.frames.series import is_a
from stream_nb.models import batches
from stream_nb.models.adaptive import AdaptiveBayes
from stream_nb.models.model import Model
from stream_nb.models.naive_bayes import NaiveBayes

import_extra("sklearn", "sklearn")

from scipy import sparse, special  # noqa: E402
from sklearn.base import BaseEstimator, ClassifierMixin  # noqa: E402
from sklearn.utils import multiclass, validation  # noqa: E402

__all__ = ["AdaptiveBayesClassifier", "NaiveBayesClassifier"]


class _Classifier(ClassifierMixin, BaseEstimator):
    """What the estimators share. A subclass has `features`, and makes the model."""

    _default_families: ClassVar[dict[str, Family]] = {}
    model_: Model
    classes_: np.ndarray

    def _new_model(self, labels: np.ndarray) -> Model:
        raise NotImplementedError

    def _learn(self, model: Model, X: Any, y: Any, weights: Any) -> None:
        raise NotImplementedError

    def _forget(self) -> None:
        if self.__sklearn_is_fitted__():
            del self.model_

    def _fit_batch(self, X: Any, y: Any, classes: Any, weights: Any = None) -> Self:
        is_first = not self.__sklearn_is_fitted__()
        if y is None:
            name = type(self).__name__
            raise ValueError(f"{name} requires y to be passed, but the target y is None")
        y, seen = _checked_labels(y)
        X = self._checked(X, reset=is_first)
        labels = _united(seen, None if is_first else self.classes_, classes)
        model = self._new_model(labels)
        if is_first:
            self._check_declared_columns(model)
        elif model.arguments != self.model_.arguments:
            raise ValueError("the parameters have changed since the first batch: call fit")
        else:
            model = self.model_
        self._learn(model, X, y, weights)
        self.model_, self.classes_ = model, labels
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Return the likeliest label of each row.

        Parameters
        ----------
        X
            The rows, with the columns that the estimator was fitted on.

        Examples
        --------
        >>> estimator = NaiveBayesClassifier().fit([["red"], ["green"]], ["cherry", "lime"])
        >>> estimator.predict([["red"]]).tolist()
        ['cherry']
        """
        columns, winners = self._scored(X, "winners")
        return self.classes_[columns][winners]

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return a column of probabilities for each of `classes_`. A class with no weight gets 0.

        Parameters
        ----------
        X
            The rows, with the columns that the estimator was fitted on.

        Examples
        --------
        >>> estimator = NaiveBayesClassifier().fit([["red"], ["green"]], ["cherry", "lime"])
        >>> estimator.predict_proba([["red"]]).round(2).tolist()
        [[0.67, 0.33]]
        """
        return self._by_class(X, "probabilities", unlearned=0.0)

    def predict_joint_log_proba(self, X: Any) -> np.ndarray:
        """log P(x, y), or the pooled scores, with a column for each of `classes_`.

        Parameters
        ----------
        X
            The rows, with the columns that the estimator was fitted on.

        Examples
        --------
        >>> estimator = NaiveBayesClassifier().fit([["red"], ["green"]], ["cherry", "lime"])
        >>> estimator.predict_joint_log_proba([["red"]]).round(2).tolist()
        [[-1.1, -1.79]]
        """
        return self._by_class(X, "scores", unlearned=-np.inf)

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """Return the log of `predict_proba`, which stays finite where a probability rounds to 0.

        Parameters
        ----------
        X
            The rows, with the columns that the estimator was fitted on.

        Examples
        --------
        >>> estimator = NaiveBayesClassifier().fit([["red"], ["green"]], ["cherry", "lime"])
        >>> estimator.predict_log_proba([["red"]]).round(2).tolist()
        [[-0.41, -1.1]]
        """
        scores = self.predict_joint_log_proba(X)
        ruled_out = np.isneginf(scores).all(axis=1)
        if ruled_out.any():
            with np.errstate(divide="ignore"):
                scores[ruled_out] = np.log(self.predict_proba(X)[ruled_out])
        return special.log_softmax(scores, axis=1)

    def _scored(self, X: Any, answer: batches.Answer) -> tuple[list[int], np.ndarray]:
        """The place in `classes_` of each of the model's labels, and its answer."""
        validation.check_is_fitted(self)
        frame = self.model_.frame_to_score(self._checked(X, reset=False))
        labels, scored = batches.score(self.model_.core, frame, answer)
        column_of = {label: column for column, label in enumerate(self.classes_.tolist())}
        return [column_of[label] for label in labels], scored

    def _by_class(self, X: Any, answer: batches.Answer, unlearned: float) -> np.ndarray:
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
        if is_a(X, "pandas", "DataFrame"):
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

    def _check_declared_columns(self, model: Model) -> None:
        """A Pipeline step that drops the names would otherwise undo `features` in silence."""
        declared = list(model.arguments["features"] or ())
        for family in (model.arguments.get("groups") or {}).values():
            declared += family.columns
        names = self._column_names() if declared else []
        if absent := set(declared).difference(names):
            raise ValueError(
                f"features or groups name the column {brief(min(absent, key=repr))}, "
                f"but X has {brief(names)}"
            )

    def _families(self) -> Iterator[tuple[str, str, Any, Any]]:
        """(nested name, parameter, key within it, family) for each place that takes a family."""
        for parameter, default in self._default_families.items():
            family = getattr(self, parameter)
            yield parameter, parameter, None, default if family is None else family
        for parameter in ("features", "groups"):
            if isinstance(families := getattr(self, parameter, None), Mapping):
                for key, family in families.items():
                    yield f"{parameter}__{key}", parameter, key, family

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the estimator's parameters by name.

        Parameters
        ----------
        deep
            Include the settings of each family, under names such as `nominal__alpha`.

        Examples
        --------
        >>> NaiveBayesClassifier(nominal=nb.Categorical(alpha=0.5)).get_params()["nominal__alpha"]
        0.5
        """
        params = super().get_params(deep=False)
        for name, _, _, family in self._families() if deep else ():
            params.setdefault(name, family)
            params |= {f"{name}__{setting}": value for setting, value in _settings(family).items()}
        return params

    def set_params(self, **params: Any) -> Self:
        """Set parameters, and return the estimator.

        Parameters
        ----------
        **params
            Values by the names of `get_params`. Families are frozen, so a nested parameter puts a
            changed copy in its family's place.

        Examples
        --------
        >>> NaiveBayesClassifier().set_params(nominal__alpha=0.5).nominal.alpha
        0.5
        """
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

    def __iadd__(self, other: Self) -> Self:
        if not isinstance(other, _Classifier):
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

    def __add__(self, other: Self) -> Self:
        return copy.deepcopy(self).__iadd__(other)

    def __radd__(self, zero: int) -> Self:
        """For `sum`, which starts from 0."""
        return copy.deepcopy(self) if type(zero) is int and zero == 0 else NotImplemented

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags


class NaiveBayesClassifier(_Classifier):
    """Naive Bayes over arrays, sparse matrices and mixed dataframes with holes in them.

    The settings of each family are nested parameters, such as `nominal__alpha` and
    `features__body__ngrams`. Fitted estimators merge with `+`, `+=` and `sum`.

    Parameters
    ----------
    features, groups, numeric, nominal, half_life
        As in `stream_nb.NaiveBayes`.
    priors
        As there, or a sequence in the order of `classes_`. Use that inside an ensemble or
        `cross_val_predict`, which renumber the labels.

    Attributes
    ----------
    model_
        The `NaiveBayes` that has been learned, to save, inspect or plot.
    classes_, n_features_in_, feature_names_in_
        As in any scikit-learn classifier.

    Examples
    --------
    >>> X, y = [[7.5, "green"], [19.0, "yellow"]], ["lime", "banana"]
    >>> NaiveBayesClassifier().fit(X, y).predict([[17.0, "yellow"]]).tolist()
    ['banana']
    """

    _default_families: ClassVar = {"numeric": Gaussian(), "nominal": Categorical()}
    model_: NaiveBayes

    def __init__(
        self,
        *,
        features: Mapping[Any, Family] | None = None,
        groups: Mapping[Any, Family] | None = None,
        numeric: Family | None = None,
        nominal: Family | None = None,
        priors: str | Mapping[Any, float] | Sequence[float] | np.ndarray | None = None,
        half_life: float | str | datetime.timedelta | None = None,
    ) -> None:
        self.features = features
        self.groups = groups
        self.numeric = numeric
        self.nominal = nominal
        self.priors = priors
        self.half_life = half_life

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn the rows in a new model, and return the estimator.

        Parameters
        ----------
        X
            An array, a sparse matrix, or a pandas, polars or Arrow table.
        y
            The label of each row.
        sample_weight
            The weight of each row. A weight of 3 counts as three copies of the row.

        Examples
        --------
        >>> estimator = NaiveBayesClassifier().fit([["red"]], ["cherry"], sample_weight=[3])
        >>> estimator.model_.class_counts
        {'cherry': 3.0}
        """
        self._forget()
        return self.partial_fit(X, y, sample_weight=sample_weight)

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Learn every row of one more batch, or else raise and learn none.

        Parameters
        ----------
        X, y, sample_weight
            The rows, labels and weights, as for `fit`.
        classes
            Labels to give a column in advance. New classes may arrive in any batch without it.

        Examples
        --------
        >>> estimator = NaiveBayesClassifier().partial_fit([["red"]], ["cherry"])
        >>> estimator.partial_fit([["green"]], ["lime"]).classes_.tolist()
        ['cherry', 'lime']
        """
        return self._fit_batch(X, y, classes, sample_weight)

    def _new_model(self, labels: np.ndarray) -> NaiveBayes:
        arguments = self.get_params(deep=False)
        if not isinstance(self.priors, str | Mapping) and np.asarray(self.priors).ndim == 1:
            priors = np.asarray(self.priors).tolist()
            if len(priors) != len(labels):
                raise ValueError(
                    f"there are {len(priors)} priors for the classes {brief(labels.tolist())}. "
                    "If this batch lacks some, give them all to partial_fit as classes"
                )
            arguments["priors"] = dict(zip(labels.tolist(), priors, strict=True))
        return NaiveBayes(**arguments)

    def _learn(self, model: Model, X: Any, y: Any, weights: Any) -> None:
        if self._refuses_negatives() and _is_numeric(X):
            validation.check_non_negative(X, type(self).__name__)
        if weights is not None and not np.isscalar(weights):
            weights = validation.check_array(
                weights, ensure_2d=False, dtype=float, input_name="sample_weight"
            )
        model.learn_many(X, y, weights)
        if not model.classes:
            raise ValueError("every sample weight is zero, so there is nothing to learn")

    def _sole_family(self) -> Family:
        """That of every number. Parameters are not checked until `fit`."""
        is_sole = isinstance(self.numeric, Family) and not self.features and not self.groups
        return cast(Family, self.numeric) if is_sole else Gaussian()

    def _refuses_negatives(self) -> bool:
        return self._sole_family().refuses_negatives

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = self._refuses_negatives()
        # Families of counts do badly on the checks' normal blobs.
        tags.classifier_tags.poor_score = self._sole_family().takes == ("counts",)
        return tags


class AdaptiveBayesClassifier(_Classifier):
    """This is `AdaptiveBayes` as a classifier, without the views that only live answers use.

    It takes what `NaiveBayesClassifier` does, except `sample_weight`: a weighted row would not be
    the same as copies of it. Rows are learned in order, unless they are sorted by class.

    Parameters
    ----------
    features
        As in `stream_nb.AdaptiveBayes`.

    Attributes
    ----------
    model_
        The `AdaptiveBayes` that has been learned, to save, inspect or plot.
    classes_, n_features_in_, feature_names_in_
        As in any scikit-learn classifier.

    Examples
    --------
    >>> X, y = [[7.5, "green"], [19.0, "yellow"]], ["lime", "banana"]
    >>> AdaptiveBayesClassifier().fit(X, y).predict([[17.0, "yellow"]]).tolist()
    ['banana']
    """

    model_: AdaptiveBayes

    def __init__(self, *, features: Mapping[Any, Family] | None = None) -> None:
        self.features = features

    def fit(self, X: Any, y: Any) -> Self:
        """Learn the rows in a new model, and return the estimator.

        Parameters
        ----------
        X
            An array, a sparse matrix, or a pandas, polars or Arrow table.
        y
            The label of each row.

        Examples
        --------
        >>> estimator = AdaptiveBayesClassifier().fit([["red"], ["green"]], ["cherry", "lime"])
        >>> estimator.predict([["red"]]).tolist()
        ['cherry']
        """
        self._forget()
        return self.partial_fit(X, y)

    def partial_fit(self, X: Any, y: Any, classes: Any = None) -> Self:
        """Learn every row of one more batch, or else raise and learn none.

        Parameters
        ----------
        X, y
            The rows and labels, as for `fit`.
        classes
            Labels to give a column in advance. New classes may arrive in any batch without it.

        Examples
        --------
        >>> estimator = AdaptiveBayesClassifier().partial_fit([["red"]], ["cherry"])
        >>> estimator.partial_fit([["green"]], ["lime"]).classes_.tolist()
        ['cherry', 'lime']
        """
        return self._fit_batch(X, y, classes)

    def _new_model(self, labels: np.ndarray) -> AdaptiveBayes:
        return AdaptiveBayes(self.features, forgets=False)

    def _learn(self, model: Model, X: Any, y: Any, weights: Any) -> None:
        """Rows that are sorted by class could not teach the pooling weights."""
        labels = np.asarray(y)
        classes, codes = np.unique(labels, return_inverse=True)
        if X.shape[0] == len(labels) and is_by_class([Runs.of(classes.tolist(), codes)]):
            order = interleaving(len(labels))
            X = X.take(order) if hasattr(X, "iloc") or isinstance(X, pa.Table) else X[order]
            y = labels[order]
        model.learn_many(X, y)


def _settings(family: Any) -> dict[str, Any]:
    """Parameters are not checked until `fit`, so this may be given anything."""
    if not isinstance(family, Family):
        return {}
    return {name: value for name, value in family.to_settings().items() if name != "family"}


def _checked_labels(y: Any) -> tuple[Any, np.ndarray]:
    """y as a column, and its distinct labels.

    Only those are checked, as scikit-learn takes far longer over a whole column than learning does.
    """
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
        is_a(X, "pandas", "DataFrame") or is_a(X, "polars", "DataFrame") or isinstance(X, pa.Table)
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
