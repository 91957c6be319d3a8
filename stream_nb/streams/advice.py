"""What a stream that nobody is watching has to say."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence

from stream_nb.notices import Code, Notices

MANY = 1000

_ROOM_FULL = (
    "the waiting room is full, at {most:,} events: %s. Raise {option[max_waiting]} to the number "
    "of events that come while a label is on its way"
)
OLDEST_DROPPED = Code(
    "oldest dropped",
    _ROOM_FULL % "the oldest are dropped, so a class whose labels come later is learned too seldom",
)
NEWEST_DROPPED = Code(
    "newest dropped",
    _ROOM_FULL
    % "new events are answered but not learned until there is room, whatever their labels",
)
TOO_LATE_TO_CORRECT = Code(
    "too late to correct",
    "the event with id {id!r} has a new label, but is not corrected: it was learned too long ago, "
    "or the model has been changed since",
    recurs=True,
)
REPLACED_BY_LESS = Code(
    "replaced by less",
    "a labelled record takes the place of the waiting event with id {id!r}, though it lacks some "
    "of its features, because both have {shared!r}. If it is only that event's label, pass those "
    "columns to {option[ignore]} or {option[time]}",
)
LEARNED_WITHOUT = Code("learned without", "{event} is learned without {reason}")
NOT_LEARNED = Code("not learned", "{event} is not learned: {reason}", recurs=True)
TIME_IN_DOUBT = Code(
    "time in doubt",
    "the time {time:.15g} is far ahead of the records before it, so the clock stays at {now:.15g} "
    "until more records agree",
)
ORPHANS = Code(
    "orphans",
    "{orphans:,} labels have found no event, and {found:,} have. Check that their ids are written "
    "as the events' are, that they come in order of time and in the same unit, and that "
    "{option[max_age]} and {option[max_waiting]} are large enough",
)
ONE_CLASS = Code(
    "one class",
    "every label has been {subject!r}, and {unlabelled:,} events have none, so the accuracy means "
    "nothing. If no label means another class, pass {option[silence_means]} with its name, and "
    "{option[max_age]}",
)


def review_labels(
    labels: Sequence[Hashable], counts: Mapping[str, int], notices: Notices, *, is_final: bool
) -> None:
    """`labels` are those that have been learned. At first, all may be alike by chance."""
    learned = counts["learned"]
    has_had_time = is_final or max(learned, counts["expired"]) >= MANY
    unlabelled = counts["predicted"] - learned - counts["held"]
    is_one_sided = len(labels) == 1 and has_had_time and learned >= (3 if is_final else 10)
    found = learned - counts["silent"] + counts["held"]
    if counts["orphans"] >= max(10 if is_final else MANY, found / 3):
        notices.add(ORPHANS, orphans=counts["orphans"], found=found)
    if is_one_sided and not counts["silent"] and learned <= 4 * unlabelled:
        notices.add(ONE_CLASS, labels[0], unlabelled=unlabelled)
