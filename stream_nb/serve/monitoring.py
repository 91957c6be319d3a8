"""What `/metrics` tells Prometheus."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from prometheus_client import CollectorRegistry, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

if TYPE_CHECKING:
    from stream_nb.serve.refusals import Refusals
    from stream_nb.serve.service import Service

_SECONDS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5)
_MOST_CLASSES = 100  # Each is a time series.
_COUNTERS = {
    "records": "Events and labels taken in.",
    "predicted": "Events answered.",
    "learned": "Events learned.",
    "expired": "Events that left without a label.",
    "corrected": "Labels that took the place of an earlier one.",
    "repeated": "Labels that changed nothing, as their event already had one.",
    "replaced": "Waiting events replaced by another with their id.",
    "reloads": "Times that a new model was taken up.",
}
_GAUGES = {
    "waiting": "Events waiting for a label, or held.",
    "orphans": "Labels whose event has not been seen.",
    "journal_bytes": "The size of the requests that no checkpoint covers yet.",
    "storage_ok": "1, or 0 while the journal or the checkpoint cannot be written.",
}
_SCORES = {
    "accuracy": "The share of decisions that were right.",
    "majority_accuracy": "The accuracy of always answering the commonest label.",
    "previous_label_accuracy": "The accuracy of always answering the latest label.",
    "log_loss": "The mean of -log(the true label's probability).",
    "calibration_error": "The mean gap between confidence and accuracy.",
    "roc_auc": "The area under the ROC curve.",
    "average_precision": "The average precision for the positive class.",
}


class Monitor(Collector):
    def __init__(self, service: Service, refusals: Refusals) -> None:
        self._service, self._refusals, self._registry = service, refusals, CollectorRegistry()
        # A kill may set the summary's counts back a little, which Prometheus would take for a
        # reset and a burst of all that was ever counted. So the counters start from 0.
        self._at_start = {name: n for name, n in service.figures().items() if name in _COUNTERS}
        self._registry.register(self)
        ProcessCollector(registry=self._registry)
        requests = Histogram(
            "stream_nb_request_seconds",
            "The time from a request's headers to its reply.",
            ["route", "code"],
            buckets=_SECONDS,
            registry=self._registry,
        )
        self.requests = functools.cache(requests.labels)

    def text(self) -> bytes:
        return generate_latest(self._registry)

    def collect(self) -> Iterator[Metric]:
        summary = self._service.figures()
        yield CounterMetricFamily("stream_nb_refused", "Requests refused.", self._refusals.count)
        for family, names in (CounterMetricFamily, _COUNTERS), (GaugeMetricFamily, _GAUGES):
            for name in filter(summary.__contains__, names):
                value = summary[name] - self._at_start.get(name, 0)
                yield family(f"stream_nb_{name}", names[name], value)
        yield _alarms(summary["alarms"])
        if "recent" in summary:
            yield from _scores({"overall": summary, "recent": summary["recent"]})


def _alarms(alarms: list[dict[str, Any]]) -> Metric:
    meaning = "1 while an alarm is active, and 0 once it has ended."
    gauge = GaugeMetricFamily("stream_nb_alarm", meaning, labels=["kind", "feature"])
    active_last = sorted(alarms, key=lambda alarm: alarm["active"])
    latest = {(each["kind"], each["feature"]): each["active"] for each in active_last}
    for (kind, feature), is_active in latest.items():
        gauge.add_metric([kind, "" if feature is None else str(feature)], is_active)
    return gauge


def _scores(windows: dict[str, dict[str, Any]]) -> Iterator[Metric]:
    for name, meaning in _SCORES.items():
        gauge = GaugeMetricFamily(f"stream_nb_{name}", meaning, labels=["window"])
        for window, report in windows.items():
            if report[name] is not None:
                gauge.add_metric([window], report[name])
        yield gauge
    support = windows["overall"]["support"]
    labels = sorted(support, key=support.get, reverse=True)[:_MOST_CLASSES]
    for name in "precision", "recall":
        gauge = GaugeMetricFamily(f"stream_nb_{name}", "By class.", labels=["window", "class"])
        for window, report in windows.items():
            for label in labels:
                gauge.add_metric([window, label], report[name][label])
        yield gauge
