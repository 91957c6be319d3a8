"""What the routes do, apart from HTTP: the part that learning and answering servers share."""

from __future__ import annotations

import dataclasses
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

from stream_nb.errors import RecordError
from stream_nb.notices import Code, Notices
from stream_nb.scorer import explanation_as_json
from stream_nb.serve import bodies, trying
from stream_nb.serve.records import ROLES, read_request

if TYPE_CHECKING:
    from stream_nb.alarms.watch import Watch
    from stream_nb.metrics import Decision
    from stream_nb.models.model import Model
    from stream_nb.sources import Reader, ReadOptions

MOST_EXPLAINED = 1000
NO_EVIDENCE = "the model knows none of these features, so the answer is only its priors"
UNKNOWN_FEATURES = Code("unknown features", "a request had {names!r}: " + NO_EVIDENCE)

Record = tuple[Any, Any, Any, Any]  # features (None for a late label), label, id, time


class Service:
    """Any thread may call it. `_lock` guards the reader, and whatever a request changes."""

    _model: Model
    _reader: Reader
    _decision: Decision
    _watch: Watch
    _lock: Any

    @cached_property
    def _notices(self) -> Notices:
        return Notices()

    @property
    def model(self) -> Model:
        return self._model

    def take(self, route: str, body: bytes) -> tuple[Any, bool]:
        """The reply to a request, and whether it must wait for `flush`.

        A RecordError, a msgspec error or an OSError leaves everything as it was.
        """
        raise NotImplementedError

    def flush(self) -> None:
        """Return once the requests taken so far are on disk."""

    def figures(self) -> dict[str, Any]:
        """For /summary and /metrics."""
        raise NotImplementedError

    def status(self, wanted: str) -> dict[str, Any]:
        """For the status page, with the classes that have `wanted` in their names."""
        raise NotImplementedError

    def example(self) -> dict[str, Any]:
        """Return a body of /learn for the status page to offer."""
        return trying.example(self.model)

    def _alarms(self) -> dict[str, Any]:
        with self._lock:
            return {"alarms": self._watch.alarms(), "distributions": self._watch.pictures()}

    def health(self) -> dict[str, Any]:
        return {"status": "ok"}

    def close(self) -> None:
        pass

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def explain(self, body: bytes, *, tells_profiles: bool) -> Any:
        """The titles of the profiles' parts tell an entity's past. Their sum does not."""
        requests, is_list = bodies.decode("explain", body)
        if len(requests) > MOST_EXPLAINED:
            raise RecordError(f"at most {MOST_EXPLAINED:,} records can be explained at a time")
        replies: list[Any] = []
        try:
            for request in requests:
                explained = self._explained(*self._question(request))
                for part in explained.values():
                    if "profiles" in part and not tells_profiles:
                        part["profiles"] = {"all profiles": sum(part["profiles"].values())}
                replies.append(explanation_as_json(explained))
        except RecordError as error:
            raise placed(error, is_list, len(replies)) from None
        return replies if is_list else replies[0]

    def why(self, text: bytes) -> dict[str, Any]:
        """Answer a record that was typed on the status page."""
        request, others = trying.decode(text)
        unknown = trying.unknown_fields(self.model, request.features) + others
        try:
            record, t = self._question(request)
            explained = self._explained(record, t)
        except RecordError as error:
            raise placed(error, False, 0) from None
        return trying.why(record, explained, self._decision) | {"unknown": trying.listed(unknown)}

    def _explained(self, record: dict[str, Any], t: Any) -> dict[Any, dict[str, Any]]:
        return self.model.explain_one(record)

    def _question(self, request: Any) -> tuple[dict[str, Any], Any]:
        """Read a request's features and time, without settling how any column is read."""
        with self._lock:
            self._reader.mark()
            try:
                features, _, _, t = self._read(request)
            finally:
                self._reader.undo()
        return features, t

    def _read(self, request: Any) -> Record:
        return read_request(self._reader.read_parts, request)

    def _warn_of_no_evidence(self, request: bodies.Event, answer: bodies.Answer) -> None:
        if names := list(request.features):
            answer.warning = NO_EVIDENCE
            self._notices.add(UNKNOWN_FEATURES, names=names)


def with_roles(options: ReadOptions) -> ReadOptions:
    """In `string`, "label" and "id" mean the request's own fields, as they do in a file."""
    string = [ROLES[name] if name in ("label", "id") else name for name in options.string]
    return dataclasses.replace(options, string=string, **ROLES)  # type: ignore[arg-type]


def placed(error: RecordError, is_list: bool, index: int) -> RecordError:
    """The error in the request's own words, with the record's place in a list."""
    roles: dict[Any, Any] = {name: role for role, name in ROLES.items()}
    reason, field = error.reason, error.role or roles.get(error.feature, error.feature)
    if field in ROLES:
        reason = reason.replace(repr(ROLES[field]), repr(field))
    index = index if error.row is None else error.row
    return RecordError(reason, field, index if is_list else None)
