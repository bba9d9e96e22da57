"""The server's state as Prometheus metrics."""

from collections.abc import Iterator
from typing import get_args

from prometheus_client import generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector, CollectorRegistry

from fed_server.snapshot import Snapshot, StudyState

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

_STUDY = ["number", "study"]
_GAUGES = {
    "study_state": ("1 for the state that a study is in.", [*_STUDY, "state"]),
    "study_round": ("The round in hand.", _STUDY),
    "study_rounds": ("The rounds that the study plans.", _STUDY),
    "study_best_round": ("The best round so far.", _STUDY),
    "study_epsilon": ("The privacy budget, in a study with differential privacy.", _STUDY),
    "round_seconds": ("How long the latest round took.", _STUDY),
    "round_sites": ("The sites in the latest round's update.", _STUDY),
    "validation": ("The latest validation metrics, noised under DP.", [*_STUDY, "metric"]),
    "site_state": ("1, labelled with the state that a site is in.", ["site", "state"]),
    "site_progress": ("The share of its task that a site has done.", ["site"]),
}


def exposition(snapshot: Snapshot) -> str:
    registry = CollectorRegistry()
    registry.register(_Gauges(snapshot))
    return generate_latest(registry).decode()


class _Gauges(Collector):
    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot

    def collect(self) -> Iterator[GaugeMetricFamily]:
        gauges = {
            name: GaugeMetricFamily(f"fedward_{name}", meaning, labels=labels)
            for name, (meaning, labels) in _GAUGES.items()
        }
        for name, labels, value in _samples(self._snapshot):
            if value is not None:
                gauges[name].add_metric(labels, value)
        yield from gauges.values()


def _samples(snapshot: Snapshot) -> Iterator[tuple[str, list[str], float | None]]:
    for study in snapshot["studies"]:
        labels = [str(study["number"]), study["name"]]
        for state in get_args(StudyState):
            yield "study_state", [*labels, state], float(state == study["state"])
        yield "study_round", labels, min(study["round"], study["rounds"])
        yield "study_rounds", labels, study["rounds"]
        yield "study_best_round", labels, study["best_round"]
        yield "study_epsilon", labels, study["epsilon"]
        for latest in study["history"][-1:]:
            yield "round_seconds", labels, latest["seconds"]
            yield "round_sites", labels, len(latest["sites"])
        validated = (each["metrics"] for each in reversed(study["history"]) if each["metrics"])
        for metric, value in next(validated, {}).items():
            yield "validation", [*labels, metric], value
    for site in snapshot["sites"]:
        yield "site_state", [site["name"], site["state"]], 1
        yield "site_progress", [site["name"]], site["progress"]
