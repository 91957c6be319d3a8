"""How well a model answers, and the rule that turns its probabilities into a decision."""

from stream_nb.metrics.accumulator import Metrics
from stream_nb.metrics.decision import Answers, Decision
from stream_nb.metrics.evaluation import Evaluation
from stream_nb.metrics.outcomes import OUTCOME, outcomes_of
from stream_nb.metrics.recent import Recent
from stream_nb.metrics.report import Report

__all__ = [
    "OUTCOME",
    "Answers",
    "Decision",
    "Evaluation",
    "Metrics",
    "Recent",
    "Report",
    "outcomes_of",
]
