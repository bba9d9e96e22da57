"""A study's summed vectors, read once for the page and for summary.json."""

import hashlib
from dataclasses import dataclass, field
from pathlib import Path

from fed_common.decision import Decision
from fed_common.intervals import Estimates, estimate
from fed_common.outcome import Sheet
from fed_common.scores import Scores, ScoreSheet
from fed_common.study.schema import Study
from fed_common.study.statistics import Cohort


@dataclass(frozen=True)
class Tested:
    scores: Scores
    overall: Estimates
    by_class: list[Estimates]
    by_site: dict[str, Scores] = field(default_factory=dict)


@dataclass(frozen=True)
class Findings:
    cohort: Cohort | None
    test: Tested | None
    """None also where the test found no records."""
    decision: Decision | None
    """None until there is a model file."""
    model_hash: str | None


def read_findings(
    study: Study, statistics: Sheet | None, test: Sheet | None, model: Path | None
) -> Findings:
    decision, model_hash = None, None
    if model:
        from fed_common.models.file import read_model

        decision = read_model(model).decision or Decision.plain(study)
        with model.open("rb") as file:
            model_hash = hashlib.file_digest(file, "sha256").hexdigest()
    return Findings(
        Cohort(study, statistics.values, statistics.summed_noise) if statistics else None,
        _read_test(study, test) if test else None,
        decision,
        model_hash,
    )


def _read_test(study: Study, test: Sheet) -> Tested | None:
    sheet = ScoreSheet(study, test=True, private=test.noise > 0)
    scores = sheet.read(test.values, test.summed_noise)
    if not scores.records:
        return None
    named = test.by_site if len(test.sites) > 1 else {}
    by_site = {site: sheet.read(named[site], test.noise) for site in sorted(named)}
    return Tested(scores, *estimate(scores), by_site)
