"""A site's private page: its own curves, and how the shared model does on its patients."""

from collections.abc import Sequence
from pathlib import Path

from fed_common.arrays import Float64
from fed_common.errors import FedwardError
from fed_common.files import write_whole
from fed_common.outcome import Sheet
from fed_common.report import plain_words
from fed_common.report.blocks import Block, Facts, Page, Section
from fed_common.report.cohort import cohort_blocks
from fed_common.report.findings import read_findings
from fed_common.report.groups import group_blocks
from fed_common.report.page import render_page
from fed_common.report.results import headline, result_blocks
from fed_common.report.rounds import curve_charts
from fed_common.scores import ScoreSheet
from fed_common.study.plan import noise_of
from fed_common.study.schema import Study

_PRIVATE = (
    "For this site only.",
    "No small count is withheld here, so treat this page as you treat the records.",
)


def write_site_page(
    study: Study, site: str, own: Sequence[tuple[int, str, Float64]], model: Path | None, out: Path
) -> None:
    """`own` holds the round, quantity and vector of all that the site gave to sums."""

    def sheet(quantity: str) -> Sheet | None:
        given = [vector for _, name, vector in own if name == quantity]
        noise = noise_of(study, quantity) if given and quantity != "external_test" else 0.0
        return Sheet(given[-1], (site,), noise) if given else None

    findings = read_findings(
        study, sheet("statistics"), sheet("test") or sheet("external_test"), model
    )
    if test := findings.test:
        opening = plain_words.how_good(study, test, "at this site")
        results = result_blocks(study, test.scores, findings.decision, test.overall, test.by_class)
        groups = group_blocks(study, test.scores, {}, test.overall, least=1)
        sections = [
            Section("The shared model on your patients", [opening, headline(study, test.overall)]),
            Section("Test results", [plain_words.how_it_decides(study, findings), *results]),
            Section("Does it work for everyone?", groups),
        ]
    else:
        sections = [Section("The shared model on your patients", [_why_untested(study)])]
    cohort = findings.cohort
    provenance = [Facts({"Model SHA-256": findings.model_hash})] if findings.model_hash else []
    sections += [
        Section("Round by round", _curves(study, site, own)),
        Section("Your records", cohort_blocks(study, cohort, least=1) if cohort else []),
        Section("Provenance", provenance),
    ]
    notices = [_PRIVATE, *plain_words.noise_notice(study, findings)]
    page = Page("Site report", f"{study.name} at {site}", study.description, sections, notices)
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        write_whole(out, render_page(page).encode())
    except OSError as error:
        raise FedwardError(
            f"Cannot write {out}: {error.strerror}.", "Choose another file with --out."
        ) from None


def _why_untested(study: Study) -> str:
    if study.goal == "statistics":
        return "This study only counted records, so there is no model."
    if study.test_site and study.goal == "train":
        return (
            f"The test records are held at {study.test_site}, not here. The curves below show how "
            "the shared model does on your validation records."
        )
    return "No test records have been scored here. That happens once, at the end of the study."


def _curves(study: Study, site: str, own: Sequence[tuple[int, str, Float64]]) -> list[Block]:
    validations = {round_: vector for round_, name, vector in own if name == "validation"}
    if not validations:
        return []
    sheet = ScoreSheet(study, test=False, private=study.private)
    noise = noise_of(study, "validation")
    history = {at: sheet.read(validations[at], noise).summary() for at in sorted(validations)}
    return [
        "Each round's shared model on your validation records. It answers with the most probable "
        "class here, because calibration and the threshold are set only for the final model.",
        *curve_charts(history, {}, best=None, whose=site),
    ]
