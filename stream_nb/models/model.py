"""What every classifier does with its core: batches, merging and snapshots."""

from __future__ import annotations

import copy
import gc
from collections.abc import Hashable, Iterable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeVar

import numpy as np
from river import base

from stream_nb.engine.core import Core
from stream_nb.errors import MergeError, RecordError, brief
from stream_nb.families import Categorical, Ignore, Text
from stream_nb.families.family import Family
from stream_nb.frames import answers
from stream_nb.lineage import Lineage, Shard
from stream_nb.location import PathOrUri
from stream_nb.models import batches, report
from stream_nb.models.editing import Edit, columns_named
from stream_nb.models.forgetting import Forgotten
from stream_nb.models.reading_methods import ReadingMethods
from stream_nb.records.buffer import Buffer
from stream_nb.schema import Schema
from stream_nb.snapshot import files
from stream_nb.snapshot.reading import Snapshot, refusing_damage
from stream_nb.snapshot.writing import to_table

if TYPE_CHECKING:
    import pyarrow as pa

_M = TypeVar("_M", bound="Model")

# The public models of this package, which are all that a snapshot can name.
KINDS: dict[str, type[Model]] = {}


class Model(ReadingMethods, base.MiniBatchClassifier):  # type: ignore[misc]
    """A subclass's `__init__` sets an attribute for each of its arguments, then calls `_start`."""

    _kind: ClassVar[type[Model]]

    def __init_subclass__(cls) -> None:
        if cls.__module__.startswith("stream_nb."):
            cls._kind = cls
            if not cls.__name__.startswith("_"):
                KINDS[cls.__name__] = cls

    def _start(self, core: Core, arguments: dict[str, Any]) -> None:
        self._arguments, self.lineage = arguments, Lineage()
        self._use_core(core, Schema())

    def __setattr__(self, name: str, value: Any) -> None:
        if name in self.__dict__ and name in self.__dict__.get("_arguments", ()):
            raise AttributeError(f"{name} is fixed once a model is made: clone it with a new one")
        super().__setattr__(name, value)

    @property
    def _multiclass(self) -> bool:
        return True

    def _query(self, X: Any, answer: batches.Answer) -> tuple[Any, list[Hashable], np.ndarray]:
        """Return X, the labels and the answers."""
        inputs = self.inputs()
        frame = self.frame_to_score(X, inputs=inputs)
        # The wrong frame must not get the priors in silence.
        if not any(map(inputs.uses, frame.given_names)) and not frame.is_blank():
            inputs.require(frame.given_names, "X", RecordError)
        labels, numbers = batches.score(self._core, frame, answer)
        self._check_categories(frame, inputs)
        self._tell(3)
        return frame.native, labels, numbers

    def learn_many(self, X: Any, y: Any, w: Any = None, t: Any = None) -> None:
        """Learn every row of a frame, or else raise RecordError and learn none.

        Parameters
        ----------
        X
            An Arrow table or record batch, a pandas or polars DataFrame, a NumPy array or a SciPy
            sparse matrix.
        y
            A column of labels, matched to the rows by position.
        w
            A column of weights, or one for every row.
        t
            A column of times, or the name of one of X's, which is then not a feature.

        Examples
        --------
        >>> model = nb.NaiveBayes()
        >>> model.learn_many([[5, "green"], [130, "red"]], ["grape", "apple"])
        >>> model.predict_many([[110, "red"]]).tolist()
        ['apple']
        """
        with self.frame_to_learn(X, t, y) as frame:
            batches.learn(self._core, frame.labelled(y, w))
        self._core.classes.notices.warn(2)

    def predict_many(self, X: Any) -> Any:
        """Return the likeliest label of each row, as a column of X's own library.

        Parameters
        ----------
        X
            The rows, in any form that `learn_many` takes.

        Examples
        --------
        >>> model = nb.NaiveBayes()
        >>> model.learn_many([["red"], ["green"]], ["cherry", "lime"])
        >>> model.predict_many([["green"], ["red"]]).tolist()
        ['lime', 'cherry']
        """
        return answers.chosen_labels(*self._query(X, "winners"))

    def predict_proba_many(self, X: Any) -> Any:
        """Return a column of probabilities for each of `classes`, in X's own kind of frame.

        Parameters
        ----------
        X
            The rows, in any form that `learn_many` takes.

        Examples
        --------
        >>> model = nb.NaiveBayes()
        >>> model.learn_many([["red"], ["green"]], ["cherry", "lime"])
        >>> model.predict_proba_many([["red"]]).round(2).tolist()
        [[0.67, 0.33]]
        """
        return answers.numbers_by_class(*self._query(X, "probabilities"))

    def joint_log_likelihood_many(self, X: Any) -> Any:
        """Return a column of scores for each of `classes`, in X's own kind of frame.

        Parameters
        ----------
        X
            The rows, in any form that `learn_many` takes.

        Examples
        --------
        >>> model = nb.NaiveBayes()
        >>> model.learn_many([["red"], ["green"]], ["cherry", "lime"])
        >>> model.joint_log_likelihood_many([["red"]]).round(2).tolist()
        [[-1.1, -1.79]]
        """
        return answers.numbers_by_class(*self._query(X, "scores"))

    def predict_learn_many(self, X: Any, y: Any, w: Any = None, t: Any = None) -> Any:
        """Predict each row and then learn it, exactly as the methods for one record would.

        Returns the probabilities, with NaN for a class that had not yet been learned.

        Parameters
        ----------
        X, y, w, t
            The rows, labels, weights and times, as for `learn_many`.

        Examples
        --------
        >>> model = nb.NaiveBayes()
        >>> model.predict_learn_many([["red"], ["green"]], ["cherry", "lime"]).tolist()
        [[nan, nan], [1.0, nan]]
        """
        with self.frame_to_learn(X, t, y) as frame:
            check = partial(answers.names_of, frame.native)
            labels, probabilities = batches.predict_and_learn(
                self._core, frame.labelled(y, w), check
            )
        self._core.classes.notices.warn(2)
        return answers.numbers_by_class(frame.native, labels, probabilities)

    def __iadd__(self, other: Model) -> Self:
        if not isinstance(other, Model):
            return NotImplemented
        self._absorb(other)
        return self

    def __add__(self, other: Model) -> Self:
        return copy.copy(self).__iadd__(other) if isinstance(other, Model) else NotImplemented

    def __radd__(self, zero: int) -> Self:
        """For `sum`, which starts from 0."""
        return copy.copy(self) if type(zero) is int and zero == 0 else NotImplemented

    def _absorb(self, other: Model, *, allow_duplicates: bool = False) -> None:
        other = self._in_our_terms(other)
        self._check_settings(other)
        other = copy.copy(other) if other is self else other
        first, second = sorted([self._core, other._core], key=id)  # so two merges cannot deadlock
        may_repeat = allow_duplicates or (self.is_own_shard and other.is_own_shard)
        with first.lock, second.lock:
            repeated = next(filter(self.lineage.find, other.lineage), None)
            if repeated and not may_repeat:
                raise MergeError(
                    f"both models hold the shard {brief(repeated.name)}, whose records would count "
                    "twice. To merge them anyway, allow duplicates"
                )
            self._core.merge(other._core)
            if other.lineage:
                self.lineage += other.lineage
            self.schema += other.schema
        self._core.classes.notices.warn(3)

    def _in_our_terms(self, other: Model) -> Model:
        """Without free text, the default for strings has the statistics of `Categorical()`."""
        nominals = [model.arguments.get("nominal", False) for model in (self, other)]
        if set(nominals) != {None, Categorical()}:
            return other
        default = other if nominals[1] is None else self
        declared = default.arguments["features"] or ()
        if any(isinstance(f, Text) for name, f in default.families.items() if name not in declared):
            return other
        return other.edit(nominal=nominals[0])

    def _check_settings(self, other: Model) -> None:
        if self._kind is not other._kind:
            raise MergeError(f"cannot merge {self._kind.__name__} with {other._kind.__name__}")
        for name, ours in self._arguments.items():
            theirs = other._arguments[name]
            if ours == theirs:
                continue
            if isinstance(ours, dict | None) and isinstance(theirs, dict | None):
                ours, theirs = ours or {}, theirs or {}
                key = next(key for key in [*ours, *theirs] if ours.get(key) != theirs.get(key))
                name, ours, theirs = f"{name}[{brief(key)}]", ours.get(key), theirs.get(key)
            raise MergeError(f"the models differ in {name}: {ours!r:.200} and {theirs!r:.200}")

    def edit(
        self,
        drop_features: Iterable[Hashable] = (),
        drop_classes: Iterable[Hashable] = (),
        rename_classes: Mapping[Any, Hashable] | None = None,
        drop_values: Mapping[Any, Iterable[Hashable]] | None = None,
        **settings: Any,
    ) -> Self:
        """A new model: the one that training with these changes would have given.

        What the statistics cannot give raises ValueError: changing a setting that decided what was
        counted, such as the family, `bins` or `ngrams`; using an ignored feature; joining groups of
        `JointGaussian` or `Pairs`; dropping one hashed word; and dropping a class that helped to
        set the edges of bins, or that aged the others under a `half_life` in records.

        Parameters
        ----------
        drop_features
            Features, words of a vocabulary, or groups. They are ignored from then on.
        drop_classes
            Labels whose records are to be forgotten.
        rename_classes
            `{old: new}`. Classes that come to have the same label are joined, and so are their
            fixed priors. All are renamed at once, so two can swap.
        drop_values
            `{feature: [values]}`: categories or words to forget, as if they had been missing.
        settings
            Arguments of the model's constructor, in place of its own. They may change smoothing,
            priors and limits, swap `Multinomial` and `Complement`, split a group, or move unhashed
            words between groups. A new `half_life` applies from then on.

        Examples
        --------
        >>> model = nb.NaiveBayes()
        >>> model.learn_one({"id": "a1", "colour": "red"}, "aple")
        >>> model.learn_one({"id": "a2", "colour": "green"}, "apple")
        >>> edited = model.edit(drop_features=["id"], rename_classes={"aple": "apple"})
        >>> edited.class_counts, list(edited.families)
        ({'apple': 2.0}, ['colour'])
        """
        with self._core.lock:
            columns = columns_named(self._core, self._arguments, drop_features)
            dropped = dict.fromkeys(columns, Ignore())
        forgotten = Forgotten(self, drop_values) if drop_values else None
        return self.edited(dropped, drop_classes, rename_classes, settings, forgotten)

    def edited(
        self,
        dropped: Mapping[Hashable, Family | None],
        drop_classes: Iterable[Hashable] = (),
        rename_classes: Mapping[Any, Hashable] | None = None,
        settings: Mapping[str, Any] | None = None,
        forgotten: Forgotten | None = None,
    ) -> Self:
        """Do as `edit` does, and declare each dropped feature in the family given, if any."""
        with self._core.lock:
            edit = Edit(self._core, self._arguments, dropped, drop_classes, rename_classes)
            twin = self.clone(edit.settings(settings or {}))
            edit.fill(twin._core, forgotten)
            twin.lineage, twin.schema = self.lineage, self.schema.without(dropped)
        return twin

    def to_arrow(self) -> pa.Table:
        """Return the model's snapshot, a table of its statistics that `from_arrow` reads.

        Examples
        --------
        >>> model = nb.NaiveBayes()
        >>> model.learn_one({"colour": "red"}, "cherry")
        >>> model.learn_one({"colour": "green"}, "lime")
        >>> nb.from_arrow(model.to_arrow()).classes
        ['cherry', 'lime']
        """
        is_own_shard = self.is_own_shard
        with self._core.lock:
            shards = {} if is_own_shard else self.lineage.to_json()
            header = {"settings": self.settings, "shards": shards, "schema": self.schema.to_json()}
            return to_table(self._core, header)

    def to_bytes(self) -> bytes:
        """Return the bytes that `save` would write, which `from_bytes` reads.

        Examples
        --------
        >>> model = nb.NaiveBayes()
        >>> model.learn_one({"colour": "red"}, "cherry")
        >>> model.learn_one({"colour": "green"}, "lime")
        >>> nb.from_bytes(model.to_bytes()).classes
        ['cherry', 'lime']
        """
        return files.table_to_bytes(self.to_arrow())

    def save(self, path: PathOrUri) -> None:
        """Write the model's snapshot to a file. A crash leaves any earlier file whole.

        Parameters
        ----------
        path
            A path, or a URI such as `s3://bucket/model.arrow`.

        Examples
        --------
        >>> model = nb.NaiveBayes()
        >>> model.learn_one({"colour": "red"}, "cherry")
        >>> model.learn_one({"colour": "green"}, "lime")
        >>> model.save("fruit.arrow")
        >>> nb.load("fruit.arrow").classes
        ['cherry', 'lime']
        """
        files.write_table(self.to_arrow(), path)

    def fill(self, snapshot: Snapshot) -> None:
        """Take up a snapshot's statistics. The model is empty, and not yet shared."""
        snapshot.fill(self._core)
        self.lineage = Lineage.from_json(snapshot.header["shards"])
        self._use_core(self._core, Schema.from_json(snapshot.header["schema"]))

    def lineage_as_base(self) -> Lineage:
        """Return the lineage that a model built on this one begins with."""
        if self.lineage or not self.classes:
            return self.lineage
        return Lineage([Shard.of_snapshot(self.to_bytes(), "a model made in Python")])

    def __getstate__(self) -> dict[str, Any]:
        # The snapshot has these, or they are no part of it.
        saved = "_lineage", "_loaded_counts", "_schema", "_state"
        attributes = {name: value for name, value in self.__dict__.items() if name not in saved}
        return {"attributes": attributes, "snapshot": self.to_bytes()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        with refusing_damage():
            snapshot = Snapshot(files.table_from_bytes(state["snapshot"]))
        attributes = state["attributes"]
        # An upgrade may have put a setting back to its default.
        unset = {n: None for n, x in snapshot.header["settings"]["arguments"].items() if x is None}
        self._kind.__init__(self, **attributes["_arguments"] | unset)
        self.__dict__.update(attributes, _arguments=attributes["_arguments"] | unset)
        self.__dict__.update({name: None for name in unset if attributes["_arguments"][name]})
        with refusing_damage():
            self.fill(snapshot)

    def __copy__(self) -> Self:
        """The statistics are copied too, as two models cannot share them."""
        twin = type(self).__new__(type(self))
        with self._core.lock:
            twin.__dict__.update(self.__dict__)
            twin._use_core(self._core.copy(), self.schema)
        return twin

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = memo[id(self)] = self.__copy__()
        own = {name: x for name, x in twin.__dict__.items() if name not in ("_schema", "_state")}
        twin.__dict__.update(copy.deepcopy(own, memo))
        return twin

    def clone(
        self, new_params: dict[str, Any] | None = None, include_attributes: bool = False
    ) -> Self:
        """Return a new, empty model with the same settings.

        Parameters
        ----------
        new_params
            Arguments of the constructor that should differ.
        include_attributes
            Copy what has been learned as well.

        Examples
        --------
        >>> nb.NaiveBayes(priors="uniform").clone({"half_life": 100}).priors
        'uniform'
        """
        twin = super().clone(new_params)
        if include_attributes:
            twin._absorb(self)
        return twin

    def _repr_html_(self) -> str:
        return report.inspect(self)._repr_html_()

    def __sizeof__(self) -> int:
        size, seen, waiting = object.__sizeof__(self), set(), [self._core]
        while waiting:
            part = waiting.pop()
            is_ours = type(part).__module__.startswith("stream_nb.")
            if id(part) not in seen and (is_ours or isinstance(part, list | tuple | dict)):
                seen.add(id(part))
                size += part.nbytes if isinstance(part, Buffer) else 0
                waiting += gc.get_referents(part)
        return size


def merge(models: Iterable[_M], *, allow_duplicates: bool = False) -> _M:
    """A new model that has learned all that `models` have. They are read one at a time.

    Parameters
    ----------
    models
        Models of one class, with equal settings. None is changed.
    allow_duplicates
        Whether to merge models that hold the same shard, whose records then count twice.

    Examples
    --------
    >>> model = nb.NaiveBayes()
    >>> model.learn_one({"mass": 130}, "apple")
    >>> nb.merge([model, model]).class_counts
    {'apple': 2.0}
    """
    total = None
    for model in models:
        if not isinstance(model, Model):
            raise TypeError(f"only stream_nb models can be merged, not {type(model).__name__}")
        if total is None:
            total = copy.copy(model)
        else:
            total._absorb(model, allow_duplicates=allow_duplicates)
    if total is None:
        raise ValueError("there are no models to merge")
    return total
