"""The rules for late labels in docs/streams.md, in plain Python."""

import collections
import math


class Rules:
    """Each record is given the time that it should count as: for a wrong one, the latest."""

    def __init__(self, model, max_waiting, max_age, silence, holds, is_timed):
        self.model, self.max_waiting, self.max_age = model, max_waiting, max_age
        self.silence, self.holds = silence, holds or silence is not None
        self.waiting, self.early, self.labelled, self.expired = [], {}, {}, {}
        self.counts = collections.Counter()
        self.now, self.is_timed = -math.inf, is_timed

    def is_stale(self, entry):
        return self.max_age is not None and self.now - entry["t"] > self.max_age

    def tick(self, t):
        self.now = max(self.now, t)
        self.counts["records"] += 1
        while self.early and self.is_stale(next(iter(self.early.values()))):
            del self.early[next(iter(self.early))]
        while self.waiting and self.is_stale(self.waiting[0]):
            event = self.waiting.pop(0)
            if event["y"] is None and self.silence is None:
                self.expire(event)
            else:
                self.teach(event, event["y"])

    def teach(self, event, y):
        is_silent, y = y is None, self.silence if y is None else y
        self.counts.update(learned=1, hits=event["prediction"] == y, silent=is_silent)
        if event["probabilities"]:
            self.counts["answered"] += 1
            self.counts["loss"] -= math.log(max(event["probabilities"].get(y, 0), 1e-6))
        self.model.learn_one(event["x"], y)
        self.note(self.labelled, event["id"], is_silent)

    def expire(self, event):
        self.counts["expired"] += 1
        self.note(self.expired, event["id"], True)

    def note(self, latest, key, value):
        if key is not None:
            latest.pop(key, None)
            latest[key] = value
            while len(latest) > self.max_waiting:
                del latest[next(iter(latest))]

    def find(self, key):
        return next((e for e in self.waiting if e["id"] == key and e["is_findable"]), None)

    def remove(self, event):
        self.waiting = [other for other in self.waiting if other is not event]

    def event(self, x, y, key, t):
        self.tick(-math.inf if self.is_timed and key is None and y is None else t)
        self.counts["predicted"] += 1
        probabilities = self.model.predict_proba_one(x)
        event = {"x": x, "y": y, "id": key, "t": t, "is_findable": True}
        event |= {"prediction": self.model.predict_one(x), "probabilities": probabilities}
        if key is not None and (earlier := self.find(key)):
            earlier["is_findable"] = False
            if earlier["y"] is None or y is not None:
                self.remove(earlier)
                self.counts["replaced"] += 1
        if y is None and key in self.early:
            event["y"] = self.early.pop(key)["y"]
            self.counts["orphans"] -= 1
        if event["y"] is not None and not self.holds:
            self.teach(event, event["y"])
        elif key is not None or event["y"] is not None:
            self.waiting.append(event)
            self.expired.pop(key, None)
            if len(self.waiting) > self.max_waiting:
                self.expire(self.waiting.pop(-1 if self.holds else 0))
                self.counts["overflowed"] += 1
        return event["prediction"], probabilities

    def label(self, key, y, t, own_time):
        self.tick(t)
        event = self.find(key)
        if event and self.holds:
            self.counts["repeated"] += event["y"] is not None
            event["y"] = y
            return "held"
        if event:
            self.remove(event)
            if self.is_stale(event) or own_time - event["t"] > (self.max_age or math.inf):
                self.expire(event)
                self.counts["orphans"] += 1
                return "orphan"
            self.teach(event, y)
            return "learned"
        is_too_late = self.labelled.get(key) or key in self.expired
        if not is_too_late and (key in self.labelled or key in self.early):
            self.counts["repeated"] += 1
            if key in self.early and self.holds:
                self.early[key]["y"] = y
            return "repeated"
        self.counts["orphans"] += 1
        if not is_too_late:
            self.early[key] = {"y": y, "t": t}
            if len(self.early) > self.max_waiting:
                del self.early[next(iter(self.early))]
        return "orphan"

    def figures(self):
        names = "records predicted learned expired overflowed orphans repeated replaced silent"
        held = sum(event["y"] is not None for event in self.waiting)
        counts = {name: self.counts[name] for name in names.split()}
        return counts | {"waiting": len(self.waiting), "held": held}
