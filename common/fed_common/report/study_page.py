"""The report of one study."""

import platform
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from importlib import metadata

import yaml

from fed_common.outcome import Outcome
from fed_common.report import plain_words, wording
from fed_common.report.blocks import Block, Case, Facts, Gallery, Listing, Page, Section
from fed_common.report.cohort import cohort_blocks, sufficiency_table
from fed_common.report.findings import Findings
from fed_common.report.groups import group_blocks
from fed_common.report.results import headline, result_blocks
from fed_common.report.rounds import round_blocks

SYNTHETIC = (
    "Synthetic data.",
    "The records were made up by a program. Nothing here says how a model would do on patients.",
)
_SINGLE_RECORDS = (
    "The right and wrong cases below are single records, which no sum or noise protects. "
    "Share this page only with people who may see the data."
)
_KINDS = {"train": "Study report", "statistics": "Cohort report", "evaluate": "Evaluation report"}


def study_page(
    outcome: Outcome, findings: Findings, gallery: Sequence[Case], notes: Sequence[str]
) -> Page:
    study, test, cohort = outcome.study, findings.test, findings.cohort
    least, rounds = study.evidence.min_group, plain_words.training_rounds(outcome)
    caveats = [" ".join(notes)] if notes else []
    if gallery and not outcome.synthetic:
        caveats.append(_SINGLE_RECORDS)
    sections = [Section("In plain words", [*_opening(outcome, findings), *caveats])]
    if cohort and study.goal == "statistics":
        sections.append(Section("Is there enough data?", [sufficiency_table(study, cohort)]))
    if test:
        results = result_blocks(study, test.scores, findings.decision, test.overall, test.by_class)
        groups = group_blocks(study, test.scores, test.by_site, test.overall, least)
        sections += [
            Section("Test results", [plain_words.how_it_decides(study, findings), *results]),
            Section("Does it work for everyone?", groups),
        ]
    sections += [
        Section("Right and wrong cases", _gallery(gallery)),
        Section("How training went", round_blocks(study, rounds, outcome.best_round)),
        Section("The cohort", cohort_blocks(study, cohort, least) if cohort else []),
        Section("Provenance", _provenance(outcome, findings)),
    ]
    notices = [SYNTHETIC] * outcome.synthetic + plain_words.noise_notice(study, findings)
    if (outcome.statistics if study.goal == "statistics" else outcome.test) is None:
        notices.append(("Unfinished.", "This is as far as the study had come."))
    return Page(_KINDS[study.goal], study.name, study.description, sections, notices)


def versions() -> dict[str, str]:
    found = {"python": platform.python_version()}
    for package in ("fedward", "numpy", "torch", "timm"):
        with suppress(metadata.PackageNotFoundError):
            found[package] = metadata.version(package)
    return found


def _opening(outcome: Outcome, findings: Findings) -> list[Block]:
    study, test = outcome.study, findings.test
    blocks: list[Block] = [plain_words.what_was_done(outcome, findings)]
    if test:
        where = "at these sites"
        if study.goal == "train":
            where = (
                f"held apart at “{study.test_site}”" if study.test_site else "kept out of training"
            )
        blocks += [plain_words.how_good(study, test, where), headline(study, test.overall)]
    elif study.goal != "statistics":
        blocks.append("No test records were scored, so how good the model is remains unknown.")
    blocks.append(plain_words.at_what_privacy(study, len(plain_words.hospitals(outcome))))
    if test and not outcome.synthetic:
        blocks.append(
            "These results hold for patients like the ones tested. They are research findings, "
            "not an approval for clinical use."
        )
    return blocks


def _gallery(cases: Sequence[Case]) -> list[Block]:
    right = [case for case in cases if case.truth == case.predicted]
    wrong = [case for case in cases if case.truth != case.predicted]
    galleries = [
        Gallery(title, some) for title, some in (("Right", right), ("Wrong", wrong)) if some
    ]
    return ["What the model relied on, in a few test records.", *galleries] if cases else []


def _provenance(outcome: Outcome, findings: Findings) -> list[Block]:
    facts = {
        "Started": f"{datetime.fromtimestamp(outcome.started, UTC):%Y-%m-%d %H:%M} UTC",
        "Took": wording.duration(outcome.seconds),
        "Study digest": outcome.digest,
        "Model SHA-256": findings.model_hash,
        "Roster fingerprint": outcome.roster_fingerprint,
        "Report written with": ", ".join(map(" ".join, versions().items())),
    }
    text = yaml.safe_dump(
        outcome.study.model_dump(mode="json"),
        sort_keys=False,
        allow_unicode=True,
        default_flow_style=None,
    )
    known = {name: value for name, value in facts.items() if value}
    return [Facts(known), Listing("The study, with every setting", text)]
