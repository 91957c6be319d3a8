"""The rules for late labels in docs/streams.md, in plain Python."""

import collections
import math


class Rules:
    """Each record is given the time that it should count as: for a wrong one, the latest."""

    def __init__(self, model, max_waiting, max_age, silence, holds, is_timed):
        self.model, self.max_waiting, self.max_age = model, max_waiting, max_age
        self.silence, self.holds = silence, holds or silence is not None
        self.waiting, self.early, self.labelled, self.expired = [], {}, {}, {}
        self.places = []  # of the classes. A new one takes that of one which corrections emptied.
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
        event |= {"y": y, "is_silent": is_silent}
        self.counts.update(learned=1, silent=is_silent, answered=bool(event["probabilities"]))
        self.model.learn_one(event["x"], y)
        self.score(event, y, 1)
        self.note(self.labelled, event["id"], event)

    def score(self, event, y, sign):
        if y not in self.places:
            self.places += [None] * (None not in self.places)
            self.places[self.places.index(None)] = y
        place = self.places.index(y)
        self.counts["hits"] += sign * (event["prediction"] == place)
        if event["probabilities"]:
            self.counts["loss"] -= sign * math.log(max(event["probabilities"].get(place, 0), 1e-6))

    def relearn(self, event, y):
        self.score(event, event["y"], -1)
        self.model.learn_one(event["x"], y)
        self.model.unlearn_one(event["x"], event["y"])
        self.places = [label if label in self.model.classes else None for label in self.places]
        self.score(event, y, 1)

    def relabel(self, entry, y, t, is_learned=False):
        had, before = entry.setdefault("had", []), entry.get("label_time")
        are_apart = t is not None and before is not None and t != before
        is_news = y != entry["y"] and (t > before if are_apart else y not in had)
        if is_news and is_learned:
            self.relearn(entry, y)
        if is_news or y == entry["y"]:
            if entry.pop("is_silent", False):
                self.counts["silent"] -= 1
            else:
                had.append(entry["y"])
            entry |= {"y": y, "label_time": t if before is None else max(before, t)}
        self.counts[status := "corrected" if is_news else "repeated"] += 1
        return status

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
        prediction = self.model.predict_one(x)
        event["prediction"] = self.places.index(prediction) if probabilities else None
        event["probabilities"] = {self.places.index(y): p for y, p in probabilities.items()}
        event["label_time"] = t if self.is_timed and y is not None else None
        if key is not None and (earlier := self.find(key)):
            earlier["is_findable"] = False
            if earlier["y"] is None or y is not None:
                self.remove(earlier)
                self.counts["replaced"] += 1
        if y is None and key in self.early:
            event |= self.early.pop(key) | {"t": t}
            self.counts["orphans"] -= 1
        if event["y"] is not None and not self.holds:
            self.teach(event, event["y"])
            self.expired.pop(key, None)
        elif key is not None or event["y"] is not None:
            self.waiting.append(event)
            self.expired.pop(key, None)
            if len(self.waiting) > self.max_waiting:
                self.expire(self.waiting.pop(-1 if self.holds else 0))
                self.counts["overflowed"] += 1
        return prediction, probabilities

    def label(self, key, y, t, own_time):
        self.tick(t)
        event, label_time = self.find(key), own_time if self.is_timed else None
        if event and event["y"] is not None:
            self.relabel(event, y, label_time)
            return "held" if event["y"] == y else "repeated"
        if event and self.holds:
            event |= {"y": y, "label_time": label_time}
            return "held"
        if event:
            event["label_time"] = label_time
            self.remove(event)
            if self.is_stale(event) or own_time - event["t"] > (self.max_age or math.inf):
                self.expire(event)
                self.counts["orphans"] += 1
                return "orphan"
            self.teach(event, y)
            return "learned"
        if key not in self.expired and (entry := self.labelled.get(key) or self.early.get(key)):
            return self.relabel(entry, y, label_time, key in self.labelled)
        self.counts["orphans"] += 1
        if key not in self.expired:
            self.early[key] = {"y": y, "t": t, "label_time": label_time}
            if len(self.early) > self.max_waiting:
                del self.early[next(iter(self.early))]
        return "orphan"

    def figures(self):
        names = "records predicted learned expired overflowed orphans repeated replaced silent"
        held = sum(event["y"] is not None for event in self.waiting)
        counts = {name: self.counts[name] for name in [*names.split(), "corrected"]}
        return counts | {"waiting": len(self.waiting), "held": held}
