"""A server that only answers, with a saved model that may be replaced meanwhile."""

from __future__ import annotations

import os
from typing import Any

from starlette.exceptions import HTTPException

from stream_nb.engine.core import Lock
from stream_nb.errors import RecordError
from stream_nb.metrics import Decision
from stream_nb.options import Option
from stream_nb.scorer import RELOAD_SECONDS, ScorerFile
from stream_nb.serve import bodies, status
from stream_nb.serve.service import Service, placed, with_roles
from stream_nb.sources import ReadOptions
from stream_nb.streams.timer import Timer


class AnsweringService(Service):
    """Answers requests with the scorer of a file, and with `reload` follows that file."""

    def __init__(
        self, path: str | os.PathLike[str], options: ReadOptions, decision: Decision, reload: bool
    ) -> None:
        self._decision, self._lock = decision, Lock()
        self._counts = {"predicted": 0, "reloads": 0}
        self._file = ScorerFile(path, decision, with_roles(options))
        self._watch = self._file.scorer.watch()
        self._use_scorer()
        self._timer = Timer(self._reload, RELOAD_SECONDS) if reload else None

    def _reload(self) -> None:
        if self._file.reload():
            self._use_scorer()
            self._counts["reloads"] += 1

    def _use_scorer(self) -> None:
        scorer = self._file.scorer
        reader, expected = scorer.reader(iter(())), scorer.expected
        with self._lock:
            self._watch.expect(expected)
            self._scorer, self._model, self._reader = scorer, scorer.model, reader

    def take(self, route: str, body: bytes) -> tuple[Any, bool]:
        if route != "predict":
            raise HTTPException(405, f"this server only answers: one with {Option('state')} learns")
        requests, is_list = bodies.decode(route, body)
        answers: list[tuple[dict[str, Any], bodies.Answer]] = []
        with self._lock:
            self._reader.mark()
            try:
                answers.extend(map(self._answer, requests))
            except RecordError as error:
                raise placed(error, is_list, len(answers)) from None
            finally:
                self._reader.undo()  # so that replicas agree, whatever each was asked before
            self._counts["predicted"] += len(answers)
            for features, answer in answers:
                self._watch.see_answer(features, answer.prediction)
            replies = [answer for _, answer in answers]
            bodies.spell_labels(replies, self._scorer.labels)
        return replies if is_list else replies[0], False

    def _answer(self, request: bodies.Event) -> tuple[dict[str, Any], bodies.Answer]:
        features = self._read(request)[0]
        label, probabilities = self._scorer.answer(features)
        answer = bodies.Answer(label, probabilities, request.id)  # type: ignore[arg-type]
        if not features:
            self._warn_of_no_evidence(request, answer)
        return features, answer

    def figures(self) -> dict[str, Any]:
        with self._lock:
            return self._counts | {
                "model": type(self.model).__name__,
                "alarms": self._watch.alarms(),
            }

    def status(self, wanted: str) -> dict[str, Any]:
        file, timer = self._file, self._timer
        failure = file.failure or (timer.failure if timer else None)
        return (
            status.of_model(self.model, wanted)
            | self._alarms()
            | {
                "learns": False,
                "counts": dict(self._counts),
                "source": str(file.location),
                "saved_at": file.saved_at,
                "follows": timer is not None,
                "failure": failure and str(failure),
            }
        )

    def close(self) -> None:
        if self._timer is not None:
            self._timer.stop()
