"""What a model has learned, and why it gave an answer, as plain Python values."""

from __future__ import annotations

from collections.abc import Container, Hashable, Iterable, Mapping
from typing import Any

from stream_nb.engine.engine import Engine
from stream_nb.engine.loops import RowMethods
from stream_nb.errors import brief
from stream_nb.families.block import Block, Word
from stream_nb.families.family import Family, whole_setting
from stream_nb.models import display


class Inspection(RowMethods):
    @property
    def engine(self) -> Engine:
        """The core's first engine holds the clock, and the tables that are shown."""
        return next(iter(self._core.engines().values()))

    def _shown_blocks(self) -> list[Block]:
        """Return all blocks but that of undeclared words, for which that of strings speaks."""
        engine = self.engine
        return [b for place, b in enumerate(engine.router.blocks) if place != engine.layout.words]

    def _blocks_by_name(self) -> dict[Hashable, Block]:
        """Strings can be learned both as categories and as text. They show as they are scored."""
        strings = self.engine.router.blocks[self.engine.layout.nominal]
        blocks = {name: block for block in self._shown_blocks() for name in block.feature_names()}
        return blocks | (strings.text_fields() if hasattr(strings, "text_fields") else {})

    @property
    def class_counts(self) -> dict[Hashable, float]:
        """The weight learned for each label. With a half-life, it is what is left of that weight.

        Examples
        --------
        >>> model = nb.NaiveBayes()
        >>> model.learn_one({"colour": "red"}, "cherry")
        >>> model.learn_one({"colour": "green"}, "lime")
        >>> model.class_counts
        {'cherry': 1.0, 'lime': 1.0}
        """
        with self._core.lock:
            return self._core.classes.counts()

    @property
    def classes(self) -> list[Hashable]:
        """The labels, sorted by type name and value: the order of columns, and of winning ties.

        Examples
        --------
        >>> model = nb.NaiveBayes()
        >>> model.learn_one({"colour": "red"}, "cherry")
        >>> model.learn_one({"colour": "green"}, "lime")
        >>> model.classes
        ['cherry', 'lime']
        """
        return list(self.class_counts)

    @property
    def families(self) -> dict[Hashable, Family]:
        """The family of each feature, or group of features, that has been learned.

        Examples
        --------
        >>> model = nb.NaiveBayes()
        >>> model.learn_one({"mass": 130}, "apple")
        >>> model.families
        {'mass': Gaussian(...)}
        """
        with self._core.lock:
            return {name: block.family for name, block in self._blocks_by_name().items()}

    def table(self, name: Hashable) -> list[dict[str, Any]]:
        """Return what was learned of a feature, as rows of a label and its family's statistics.

        Parameters
        ----------
        name
            A feature or a group: one of the keys of `families`.

        Examples
        --------
        >>> model = nb.NaiveBayes()
        >>> for mass in 120, 130, 140:
        ...     model.learn_one({"mass": mass}, "apple")
        >>> model.table("mass")
        [{'label': 'apple', 'weight': 3.0, 'mean': 130.0, 'std': 10.0...}]
        """
        return self.excerpt(name)[0]

    def excerpt(
        self, name: Hashable, labels: Container[Hashable] | None = None, top: int | None = None
    ) -> tuple[list[dict[str, Any]], int]:
        """`table`, perhaps for just these labels and `top` values; and how many values it lacks."""
        return self.excerpts([name], labels, top)[0]

    def excerpts(
        self, names: Iterable[Hashable], labels: Container[Hashable] | None, top: int | None
    ) -> list[tuple[list[dict[str, Any]], int]]:
        """Return an `excerpt` of each feature, with one pass over the model's names."""
        with self._core.lock:
            classes, blocks, found = self.engine.classes, self._blocks_by_name(), []
            place_of = {row: place for place, row in enumerate(classes.live())}
            needed = [row for row in place_of if labels is None or classes.labels[row] in labels]
            for name in names:
                if name not in blocks:
                    raise KeyError(f"the model has learned no feature or group named {brief(name)}")
                rows, omitted = blocks[name].excerpt(name, needed, top)
                rows = [row for row in rows if row["label"] in place_of]
                rows.sort(key=lambda row: place_of[row["label"]])
                rows = [row | {"label": classes.labels[row["label"]]} for row in rows]
                found.append((rows, omitted))
        return found

    def top_features(self, n: int = 10) -> dict[Hashable, list[tuple[Hashable, Hashable, float]]]:
        """Return each label's most telling features, as tuples of (feature, value, strength).

        The value is a category, a word or None. The strength is how far the class's distribution
        diverges there from the overall one, in nats.

        Parameters
        ----------
        n
            How many to give for each label.

        Examples
        --------
        >>> model = nb.NaiveBayes()
        >>> model.learn_one({"colour": "red"}, "cherry")
        >>> model.learn_one({"colour": "green"}, "lime")
        >>> model.top_features(1)["cherry"]
        [('colour', 'red', 0...)]
        """
        n = whole_setting("n", n, least=0)
        with self._core.lock:
            classes = self.engine.classes
            found: dict[int, list[Any]] = {row: [] for row in classes.live()}
            for block in self._shown_blocks() if found else ():
                for row, *evidence in block.evidence(n):
                    found.get(row, []).append(tuple(evidence))
            return {
                classes.labels[row]: sorted(evidence, key=lambda item: -item[2])[:n]
                for row, evidence in found.items()
            }

    def explain_one(self, x: Mapping[Any, Any]) -> dict[Hashable, dict[str, Any]]:
        """Return, for each label, the terms that add up to its joint log-likelihood.

        They are the log "prior" and the shares of the "features". "words" breaks the shares of text
        features down, by (feature, word).

        Parameters
        ----------
        x
            The record, as a dict of feature names and values.

        Examples
        --------
        >>> model = nb.NaiveBayes()
        >>> model.learn_one({"colour": "red"}, "cherry")
        >>> model.learn_one({"colour": "green"}, "lime")
        >>> model.explain_one({"colour": "red"})["cherry"]
        {'prior': -0.69..., 'features': {'colour': -0.40...}, 'words': {}}
        """
        return self.explanation(x)

    def explanation(
        self, x: Mapping[Any, Any], labels_keep_up: bool | None = None
    ) -> dict[Hashable, dict[str, Any]]:
        """`explain_one`, perhaps for a stream, which knows whether its answer would be live."""
        record = self.read_record(x)
        with self._core.lock:
            priors, shares = self._core.explain(record, labels_keep_up)
            rows = {self._core.classes.labels[row]: row for row in self._core.classes.live()}
        features: dict[Hashable, Any] = {}
        words: dict[Hashable, Any] = {}
        for name, share in shares:
            if isinstance(name, Word):
                words[tuple(name)] = words.get(name, 0) + share
                name = name.feature
            features[name] = features.get(name, 0) + share
        return {
            label: {
                "prior": float(priors[row]),
                "features": {name: float(share[row]) for name, share in features.items()},
                "words": {name: float(share[row]) for name, share in words.items()},
            }
            for label, row in rows.items()
        }

    def debug_one(self, x: Mapping[Any, Any]) -> str:
        """`explain_one` as a table to print, as River's `debug_one` methods give.

        Of more than 12 classes it shows the five likeliest.

        Parameters
        ----------
        x
            The record, as a dict of feature names and values.

        Examples
        --------
        >>> model = nb.NaiveBayes()
        >>> model.learn_one({"colour": "red"}, "cherry")
        >>> model.learn_one({"colour": "green"}, "lime")
        >>> print(model.debug_one({"colour": "red"}))
                       cherry     lime
        log prior     -0.6931  -0.6931
        ...
        probability    0.6667   0.3333
        """
        explained, probabilities = self.explain_one(x), self.predict_proba_one(x)
        return display.explanation(self.read_record(x), explained, probabilities)
