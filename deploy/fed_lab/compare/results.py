"""What one run of a comparison leaves, kept under a digest of all that decides it."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from importlib.metadata import version
from pathlib import Path

from fed_client.data.disk_rows import chunks
from fed_client.data.records import Records
from fed_common.files import write_whole
from fed_common.outcome import Metrics, Outcome
from fed_common.report.findings import read_findings
from fed_common.study.schema import Study

FORMAT = 1
FEDERATED, POOLED, ALONE = "federated", "pooled", "alone"


@dataclass(frozen=True)
class Result:
    test: Metrics = field(default_factory=dict)
    """Empty where nothing could be trained."""
    intervals: dict[str, list[float]] = field(default_factory=dict)
    curves: dict[str, Metrics] = field(default_factory=dict)
    """Validation metrics by round."""
    best_round: int | None = None
    seconds: float = 0.0


@dataclass(frozen=True)
class Row:
    """One run's place in the comparison. Variants that share a baseline each have a row for it."""

    varied: dict[str, str]
    seed: int
    arm: str
    site: str
    """Empty unless the arm is ALONE."""
    records: int
    result: Result


def result_of(outcome: Outcome) -> Result:
    tested = read_findings(outcome.study, None, outcome.test, None).test
    overall = tested.overall if tested else {}
    return Result(
        test=tested.scores.summary() if tested else {},
        intervals={name: [each.low, each.high] for name, each in overall.items()},
        curves={str(each.round): each.metrics for each in outcome.rounds if each.metrics},
        best_round=outcome.best_round,
        seconds=outcome.seconds,
    )


def fingerprint(records: Records) -> str:
    """It changes with any record, so that edited data is never answered from earlier runs."""
    digest = hashlib.sha256(json.dumps([records.ids, records.patients]).encode())
    for numbers in (records.labels, records.groups, records.view_counts):
        digest.update(numbers.tobytes())
    for chunk in chunks(records.inputs, records.views()[0]):
        digest.update(chunk.tobytes())
    return digest.hexdigest()


def key_of(study: Study, sites: Mapping[str, str], test: str) -> str:
    """From the study and the fingerprint of each site's records and of the test set."""
    weights = ""
    if study.model.weights and study.model.weights.is_file():
        with study.model.weights.open("rb") as file:
            weights = hashlib.file_digest(file, "sha256").hexdigest()
    decisive = [FORMAT, version("fedward"), study.model_dump_json(), weights, dict(sites), test]
    return hashlib.sha256(json.dumps(decisive).encode()).hexdigest()[:24]


class Shelf:
    """Finished runs. Each is written whole, so an interruption loses only the one in hand."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def get(self, key: str) -> Result | None:
        try:
            return Result(**json.loads((self._folder / f"{key}.json").read_bytes())["result"])
        except (FileNotFoundError, ValueError, KeyError, TypeError):  # Damaged: it is run again.
            return None

    def put(self, key: str, result: Result) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        content = json.dumps({"format": FORMAT, "result": asdict(result)})
        write_whole(self._folder / f"{key}.json", content.encode())
