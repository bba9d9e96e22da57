"""The folder that a finished study leaves: model, report, figures and summaries."""

import json
import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from fed_common.errors import FedwardError
from fed_common.files import replacing
from fed_common.outcome import Outcome
from fed_common.report import plain_words, wording
from fed_common.report.blocks import Case
from fed_common.report.findings import Findings, read_findings
from fed_common.report.page import render_page, write_figures
from fed_common.report.study_page import study_page, versions
from fed_common.spreadsheet import write_csv

SUMMARY_FORMAT = 1
_ROUND_METRICS = ("f1", "loss", "training_loss", *(x for x in wording.METRICS if x != "f1"))


def write_run(
    outcome: Outcome,
    model: Path | None,
    folder: Path,
    gallery: Sequence[Case] = (),
    *,
    notes: Sequence[str] = (),
) -> None:
    """`notes` are sentences on where the data came from. summary.json is written last."""
    findings = read_findings(outcome.study, outcome.statistics, outcome.test, model)
    page = study_page(outcome, findings, gallery, notes)
    summary = _summary(outcome, findings) | {"notes": list(notes)}
    try:
        folder.mkdir(parents=True, exist_ok=True)
        _remove_earlier_figures(folder)
        if model:
            with model.open("rb") as source, replacing(folder / "model.safetensors") as copy:
                shutil.copyfileobj(source, copy)
        (folder / "report.html").write_text(render_page(page), encoding="utf-8")
        if model:  # As readable as the rest of the folder.
            shutil.copymode(folder / "report.html", folder / "model.safetensors")
        summary["figures"] = write_figures(page, folder / "figures")
        _write_rounds(outcome, folder / "rounds.csv")
        text = json.dumps(summary, indent=2, allow_nan=False)
        (folder / "summary.json").write_text(text + "\n", encoding="utf-8")
    except OSError as error:
        raise FedwardError(
            f"Cannot write the results to {folder}: {error.strerror}.",
            "Make room there, or choose another folder with --out.",
        ) from None


def _remove_earlier_figures(folder: Path) -> None:
    """An earlier run's figures would pass for this one's. Files that it did not list stay."""
    with suppress(FileNotFoundError, ValueError, KeyError, TypeError):
        listed = json.loads((folder / "summary.json").read_bytes())["figures"]
        for path in (folder / "figures").iterdir():
            if path.name in listed:
                path.unlink()


def _summary(outcome: Outcome, findings: Findings) -> dict[str, object]:
    study, test = outcome.study, None
    if tested := findings.test:
        test = {
            **{name: x for name, x in tested.scores.summary().items() if name != "training_loss"},
            "noised": bool(tested.scores.noise),
            "intervals": {name: [each.low, each.high] for name, each in tested.overall.items()},
        }
    return {
        "format": SUMMARY_FORMAT,
        "study": study.name,
        "goal": study.goal,
        "synthetic": outcome.synthetic,
        "classes": study.data.classes,
        "best_round": outcome.best_round,
        "rounds": plain_words.rounds_run(outcome),
        "seconds": round(outcome.seconds, 3),
        "sites": plain_words.hospitals(outcome),
        "test_site": study.test_site,
        "epsilon": study.privacy.epsilon,
        "delta": study.privacy.delta if study.private else None,
        "test": test,
        "decision": asdict(findings.decision) if findings.decision else None,
        "digest": outcome.digest,
        "model_sha256": findings.model_hash,
        "versions": versions(),
    }


def _write_rounds(outcome: Outcome, path: Path) -> None:
    header = ["round", "sites", "seconds", *_ROUND_METRICS]
    header += ["strategy", "divergence", "trained_by", "validated_by", "skipped"]
    rows = (
        [
            record.round,
            len(record.sites),
            round(record.seconds, 3),
            *map(record.metrics.get, _ROUND_METRICS),
            record.strategy,
            record.divergence,
            " ".join(record.sites),
            " ".join(record.validators),
            record.skipped,
        ]
        for record in plain_words.training_rounds(outcome)
    )
    write_csv(path, header, rows)
