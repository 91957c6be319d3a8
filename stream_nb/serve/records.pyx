"""The loops over a request's records."""

from stream_nb.errors import RecordError, brief
from stream_nb.serve import bodies

cdef object Answer = bodies.Answer, Event = bodies.Event, LateLabel = bodies.LateLabel

# The names under which the reader meets a request's own fields. A feature may be called "time".
cdef str LABEL = "(label)", ID = "(id)", TIME = "(time)"
cdef tuple RESERVED = (ID, LABEL, TIME)
ROLES = {"label": LABEL, "id": ID, "time": TIME}


cpdef tuple read_request(read_parts, request):
    """Its features (None for a late label), label, id and time, as a file's line would be read."""
    cdef bint is_late = type(request) is LateLabel, has_label = type(request) is not Event
    cdef dict features = {} if is_late else request.features
    if features:
        for name in RESERVED:
            if name in features:
                raise RecordError(f"a feature may not be named {name}", "features")
    key = request.id
    cdef tuple record = read_parts(
        features, request.label if has_label else None, key, request.time
    )
    if record[2] is None and key is not None:
        raise RecordError(f"the id {brief(key)} stands for a missing value", "id")
    if record[1] is None and has_label:
        raise RecordError(f"the label {brief(request.label)} stands for a missing one", "label")
    return (None, record[1], record[2], record[3]) if is_late else record


def read_requests(read_parts, list requests not None, list records not None):
    """Fills `records`, whose length then says which request an error is about."""
    for request in requests:
        records.append(read_request(read_parts, request))


def has_ids(list requests not None):
    return any(request.id is not None for request in requests)


def answer_all(
    learner, list requests not None, list records not None, list weights, set known not None, doubt
):
    """Calls `doubt(request, features, answer)` where no feature is among the `known` names."""
    event, scoreboard = learner.event, learner.scoreboard
    decision, probabilities = scoreboard.latest_decision, scoreboard.latest_probabilities
    answers = []
    for row, request in enumerate(requests):
        features, _, key, time = <tuple?>records[row]
        event(features, None, key, time, False, 1 if weights is None else weights[row])
        answer = Answer(decision(), probabilities(), request.id)
        for name in <dict?>features:
            if name in known:
                break
        else:
            doubt(request, features, answer)
        answers.append(answer)
    return answers
