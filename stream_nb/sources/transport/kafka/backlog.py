"""Holds each partition's messages for their turn, as the client delivers a partition at a time."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np

from stream_nb.sources.transport.kafka.messages import Messages
from stream_nb.watermark import LOOKAHEAD, due_times, merge_due

_MESSAGE_OVERHEAD = 80  # bytes


class Backlog:
    """The messages of one partition that wait for their turn."""

    def __init__(self, number: int) -> None:
        self.number = number
        self.is_caught_up = False
        """Nothing more is on its way, so no other partition waits for this one."""
        self.is_cut_off = False
        """More is on its way, but it does not follow on from what is here."""
        self.bytes = 0
        self._messages: Messages | None = None
        self._due = np.empty(0)

    def __len__(self) -> int:
        return len(self._due)

    def add(self, messages: Messages) -> None:
        self.bytes += _bytes(messages)
        if self._messages is not None:
            messages = Messages.joined([self._messages, messages])
        self._messages, self._due = messages, due_times(messages.times)

    @property
    def due(self) -> np.ndarray:
        """When each message is due, as far as later ones cannot change that."""
        return self._due if self.is_caught_up or self.is_cut_off else self._due[:-LOOKAHEAD]

    def take(self, count: int) -> Messages:
        assert self._messages is not None
        taken, self._due = self._messages[:count], self._due[count:]
        self._messages = self._messages[count:] if len(self) else None
        self.bytes -= _bytes(taken)
        return taken


def take_due(backlogs: Collection[Backlog]) -> Messages | None:
    """Take the messages whose turn has come. Ties go to the lower partition."""
    ranked = sorted(backlogs, key=lambda backlog: backlog.number)
    awaited = [n for n, backlog in enumerate(ranked) if not backlog.is_caught_up]
    counts, order = merge_due([backlog.due for backlog in ranked], awaited)
    taken = [backlog.take(count) for backlog, count in zip(ranked, counts, strict=True) if count]
    return Messages.joined(taken)[order] if taken else None


def _bytes(messages: Messages) -> int:
    return int(messages.sizes.sum()) + _MESSAGE_OVERHEAD * len(messages)
