import csv
import hashlib
import json
import os
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest

from fed_common.decision import Decision
from fed_common.errors import FedwardError
from fed_common.models.file import Weights, save_model
from fed_common.models.layout import Layout
from fed_common.outcome import RoundRecord, Sheet
from fed_common.report.blocks import Case
from fed_common.report.run_folder import write_run
from fed_common.report.site_page import write_site_page
from fed_common.study import statistics
from support.outcomes import outcome_of
from support.scoring import study_of

SEX = {"subgroups": {"sex": {"categories": ["female", "male", "other"]}}}


def written(folder, outcome, model=None):
    write_run(outcome, model, folder)
    summary = json.loads((folder / "summary.json").read_text())
    return (folder / "report.html").read_text(encoding="utf-8"), summary


def table(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def test_a_run_folder_holds_the_model_the_summaries_and_every_figure(tmp_path):
    study = study_of(rounds=3, data=SEX, evidence={"by_site": True})
    model, run, outcome = tmp_path / "best", tmp_path / "run", outcome_of(study)
    save_model(model, study, Weights(Layout(()), np.zeros(0, np.float32)), Decision(1, 0, 0.25))
    page, summary = written(run, outcome, model)

    assert (run / "model.safetensors").read_bytes() == model.read_bytes()
    assert hashlib.sha256(model.read_bytes()).hexdigest() in page
    assert "a probability above 0.25" in page
    assert summary["best_round"] == outcome.best_round
    assert (summary["rounds"], summary["seconds"], summary["epsilon"]) == (3, 12.5, None)
    assert (summary["sites"], summary["test"]["records"]) == (["huh", "ktt", "swa", "uto"], 310)
    healthy, disease = table(run / "figures/confusion.csv")
    right = int(healthy["predicted healthy"]) + int(disease["predicted disease"])
    assert summary["test"]["accuracy"] == right / 310
    assert f"right for {right / 310:.1%}" in page
    rounds = [(row["round"], row["sites"], float(row["f1"])) for row in table(run / "rounds.csv")]
    assert rounds == [(str(each.round), "4", each.metrics["f1"]) for each in outcome.rounds[1:]]

    pictures = {path.stem for path in run.glob("figures/*.svg")}
    assert len(pictures) == page.count("<svg")
    assert pictures >= {"confusion", "roc", "precision-recall", "calibration", "attendance"}
    assert all(table(run / f"figures/{name}.csv") for name in pictures)
    for name in ("training-loss", "validation-loss", "validation-precision", "validation-f1"):
        lines = {row["series"] for row in table(run / f"figures/{name}.csv")}
        assert lines == {"all sites", *summary["sites"]}
    roc = np.array([list(row.values())[1:] for row in table(run / "figures/roc.csv")], dtype=float)
    assert np.trapezoid(roc[:, 1], roc[:, 0]) == pytest.approx(summary["test"]["auroc"], abs=0.002)


def test_sites_get_no_results_of_their_own_unless_the_study_says_so(tmp_path):
    page, _ = written(tmp_path, outcome_of(study_of(rounds=2)))
    assert "By site" not in page
    assert {row["series"] for row in table(tmp_path / "figures/validation-f1.csv")} == {"all sites"}


@pytest.mark.parametrize("marked", [False, True])
def test_synthetic_data_and_noise_are_announced(tmp_path, marked):
    study = study_of(rounds=2, data=SEX, privacy={"epsilon": 8 if marked else None})
    page, summary = written(tmp_path, replace(outcome_of(study, noise=marked), synthetic=marked))
    assert {"Synthetic data." in page, "Figures are noised." in page, "ε = 8" in page} == {marked}
    figure = (tmp_path / "figures/roc.svg").read_text(encoding="utf-8")
    assert ("Synthetic data. Figures are noised." in figure) == marked
    assert {summary["synthetic"], summary["test"]["noised"]} == {marked}


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(("size", "noise"), [(0, 0), (1, 0), (2, 1), (30, 1e3)])
def test_hardly_any_records_or_overwhelming_noise_still_give_a_report(
    tmp_path, classes, size, noise
):
    privacy = {"epsilon": 1 if noise else None}
    study = study_of(classes, rounds=1, data=SEX, privacy=privacy, evidence={"by_site": True})
    page, summary = written(tmp_path, outcome_of(study, dict.fromkeys("abc", size), noise))
    assert "nan" not in page.replace("Provenance", "")
    assert summary["test"] is None or 0 <= summary["test"]["accuracy"] <= 1


def test_a_small_subgroup_or_site_is_in_no_figure_and_has_cover(tmp_path):
    def levels(site, size):
        return np.where(np.arange(size) % 3, 0, 1)[:, None] if size > 3 else np.full((size, 1), 2)

    study = study_of(rounds=2, data=SEX, evidence={"by_site": True})
    written(tmp_path, outcome_of(study, {"big": 150, "mid": 60, "tiny": 3}, levels=levels))
    for name, key, shown in [("subgroups", "level", "female"), ("sites", "site", "big")]:
        rows = {
            row[key]: list(row.values())[-15:] for row in table(tmp_path / f"figures/{name}.csv")
        }
        assert "withheld" not in rows.pop(shown)
        assert [set(row) for row in rows.values()] == [{"withheld"}] * 2
    assert [row["group"] for row in table(tmp_path / "figures/site-accuracy.csv")] == ["big"]
    lines = {row["series"] for row in table(tmp_path / "figures/validation-accuracy.csv")}
    assert lines == {"all sites", "big"}


def test_a_statistics_study_reports_the_cohort_without_its_small_counts(tmp_path):
    features = {
        "age": {"unit": "years", "range": [0, 100]},
        "rare": {"range": [0, 10]},
        "pain": {"categories": ["none", "mild", "severe"]},
    }
    data = {"kind": "table", "label": {"column": "y"}, "features": features}
    study = study_of(3, goal="statistics", data=data, model={"name": "linear"})
    counts = np.array([[60, 10, 2], [10, 4, 0], [10, 4, 0]])
    moments = np.array([[98, 3, 100, 100, 100], [19.6, 1, 70, 27, 3], [7.84, 1, 70, 27, 3]])
    cohort = Sheet(statistics.pack(study, counts, moments), ("a", "b", "c"))
    page, summary = written(tmp_path, replace(outcome_of(study), statistics=cohort))

    assert "Is there enough data?" in page
    assert summary["test"] is None
    assert not (tmp_path / "model.safetensors").exists()
    by_class = [row["records"] for row in table(tmp_path / "figures/cohort.csv")]
    assert by_class == ["80", "withheld", "withheld", "100"]
    assert [list(row.values())[3:] for row in table(tmp_path / "figures/features.csv")] == [
        ["withheld", "60.0", "10.0"],
        ["withheld"] * 3,
        ["70", "0.7", ""],
        ["withheld", "withheld", ""],
        ["withheld", "withheld", ""],
    ]


@pytest.mark.parametrize("synthetic", [False, True])
def test_a_gallery_of_real_records_is_announced_with_the_notes(tmp_path, synthetic):
    outcome = replace(outcome_of(study_of(rounds=1)), synthetic=synthetic)
    write_run(outcome, None, tmp_path, [Case("healthy", "disease", 0.7, b"")], notes=["Twins."])
    opening, rest = (tmp_path / "report.html").read_text(encoding="utf-8").split("Test results")
    assert "Twins." in opening
    assert ("are single records" in opening) != synthetic
    assert "<h3>Wrong</h3>" in rest


def test_an_evaluation_reports_results_and_no_training(tmp_path):
    study = study_of(goal="evaluate", model={"name": "resnet18", "weights": "earlier.safetensors"})
    page, summary = written(tmp_path, outcome_of(study))
    assert "Nothing was trained" in page
    assert "How training went" not in page
    assert (summary["rounds"], summary["test"]["records"]) == (0, 310)


def test_a_starting_model_that_was_never_beaten_is_shown_as_the_best(tmp_path):
    outcome = outcome_of(study_of(rounds=2))
    rounds = [replace(outcome.rounds[2], round=0), outcome.rounds[1]]
    page, _ = written(tmp_path, replace(outcome, rounds=rounds, best_round=0))
    assert "The model is that of round 0" in page
    assert table(tmp_path / "figures/attendance.csv")[0]["uto"] == "validated only"


def test_a_study_that_has_not_ended_says_so_and_claims_no_result(tmp_path):
    page, summary = written(tmp_path, replace(outcome_of(study_of(rounds=2)), test=None))
    assert "Unfinished." in page
    assert "Validation F1" in page
    assert summary["test"] is None


def test_the_report_says_who_missed_a_round_and_which_strategy_ran(tmp_path):
    outcome = outcome_of(study_of(rounds=2))
    first, second = (replace(each, divergence=0.5) for each in outcome.rounds[1:])
    three = ["huh", "ktt", "swa"]
    second = replace(second, sites=three, validators=three, strategy="fedsgd")
    rounds = [first, second, RoundRecord(3, 1, [], skipped="A signed site did not return.")]
    page, _ = written(tmp_path, replace(outcome, rounds=rounds))
    attendance = [row["uto"] for row in table(tmp_path / "figures/attendance.csv")]
    assert attendance == ["trained", "absent", "absent"]
    strategies = [row["strategy"] for row in table(tmp_path / "figures/strategy.csv")]
    assert strategies == ["fedavg", "fedsgd", "skipped"]
    for words in ("Divergence", "A signed site did not return.", "by the same sites"):
        assert words in page


def test_names_stay_text_in_svg_and_csv_files(tmp_path):
    written(tmp_path, outcome_of(study_of(rounds=1, data={"classes": ["=1+1", "<b>&\x07"]})))
    assert table(tmp_path / "figures/classes.csv")[0]["class"] == "'=1+1"
    texts = {
        x.text for svg in tmp_path.glob("figures/*.svg") for x in ElementTree.parse(svg).iter()
    }
    assert "<b>& " in texts


def test_writing_again_removes_the_earlier_figures_and_nothing_else(tmp_path):
    written(tmp_path, outcome_of(study_of(rounds=1)))
    (tmp_path / "figures/mine.svg").touch()
    written(tmp_path, outcome_of(study_of(goal="statistics")))
    assert [path.name for path in tmp_path.glob("figures/*.svg")] == ["mine.svg"]


def test_a_folder_that_cannot_be_written_gets_a_message(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(FedwardError, match="Cannot write the results"):
        write_run(outcome_of(study_of(rounds=1)), None, tmp_path / "file")


def test_a_sites_page_shows_its_own_records_to_its_owner_alone(tmp_path):
    study = study_of(rounds=1, data=SEX, evidence={"by_site": True})
    outcome, out = outcome_of(study, {"uto": 9, "swa": 80}), tmp_path / "uto.html"
    own = [(1, "validation", outcome.validation.by_site["uto"])]
    write_site_page(study, "uto", own, None, out)
    assert "No test records have been scored here" in out.read_text(encoding="utf-8")

    write_site_page(study, "uto", [*own, (2, "test", outcome.test.by_site["uto"])], None, out)
    page = out.read_text(encoding="utf-8")
    assert "On 9 test records at this site" in page
    assert "Validation F1" in page
    assert ">withheld<" not in page
    assert os.name != "posix" or out.stat().st_mode & 0o077 == 0
