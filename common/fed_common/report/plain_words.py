"""What was trained, on how much, how good it is and at what privacy, for any reader."""

from fed_common.decision import Decision
from fed_common.outcome import Outcome, RoundRecord
from fed_common.report import wording
from fed_common.report.findings import Findings, Tested
from fed_common.study.schema import Study

_DATA = {
    "images": "images",
    "table": "tables of measurements",
    "events": "measurements over time",
    "connectome": "the connections between brain regions",
}
_FEW_RECORDS = 30


def hospitals(outcome: Outcome) -> list[str]:
    """Every site whose records went into the study, but for a test site."""
    named = {site for record in outcome.rounds for site in (*record.sites, *record.validators)}
    for sheet in filter(None, (outcome.statistics, outcome.test)):
        named.update(sheet.sites)
    return sorted(named - {outcome.study.test_site})


def training_rounds(outcome: Outcome) -> list[RoundRecord]:
    """Round 0 is left out where it only counted the records."""
    return [record for record in outcome.rounds if record.round or record.metrics]


def rounds_run(outcome: Outcome) -> int:
    return max((record.round for record in outcome.rounds), default=0)


def what_was_done(outcome: Outcome, findings: Findings) -> str:
    study, sites = outcome.study, hospitals(outcome) or [outcome.study.test_site or ""]
    who = f"{wording.counted(len(sites), 'site')} ({', '.join(sites)})"
    classes = [f"“{name}”" for name in study.data.classes]
    task = f"{classes[1]} from {classes[0]}"
    if len(classes) > 2:
        task = f"{wording.listed(classes) if len(classes) < 9 else f'{len(classes)} classes'} apart"
    task = f"to tell {task} in {_DATA[study.data.kind]}"
    if study.goal == "evaluate":
        return (
            f"{who} tested a finished model ({study.model.name}), made {task}. Nothing was trained."
        )
    amount = "their records"
    if findings.cohort:
        records = findings.cohort.records
        count = records["training"] if study.goal == "train" else sum(records.values())
        amount = wording.counted(count, _unit(study, study.private), study.private)
    if study.goal == "statistics":
        return f"{who} counted {amount}, for a study {task}. No model was trained."
    steps = ["a head start"] * study.head_start
    if rounds := rounds_run(outcome):
        steps.append(
            f"{wording.counted(rounds, 'round')} of {wording.strategy(study.strategy.name)}"
        )
    return (
        f"{who} trained one model ({study.model.name}) {task}. "
        f"It learned from {amount}, in {wording.listed(steps) or 'no rounds'}."
    )


def how_good(study: Study, test: Tested, where: str) -> str:
    scores, overall, noised = test.scores, test.overall, bool(test.scores.noise)
    amount = wording.counted(scores.records, f"test {_unit(study, noised)}", noised)
    if scores.patients and scores.patients < scores.records:
        amount += f" from {wording.counted(scores.patients, 'patient')}"
    accuracy, true = overall["accuracy"], scores.confusion.sum(axis=1)
    text = (
        f"On {amount} {where}, it was right for {wording.shown('accuracy', accuracy.value)} "
        f"(95% interval {wording.span('accuracy', accuracy)}). Always answering "
        f"“{study.data.classes[true.argmax()]}” would be right for {true.max() / true.sum():.0%}."
    )
    if len(true) == 2 and true.min() > 0:
        negative, positive = study.data.classes
        found, cleared = overall["recall"].value, overall["specificity"].value
        text += (
            f" It missed {wording.shown('recall', 1 - found)} of “{positive}”, and raised a "
            f"false alarm for {wording.shown('recall', 1 - cleared)} of “{negative}”."
        )
    if true.min() < _FEW_RECORDS:
        text += (
            f" There are fewer than {_FEW_RECORDS} test records of "
            f"“{study.data.classes[true.argmin()]}”, so read the intervals before the figures."
        )
    return text


def at_what_privacy(study: Study, sites: int) -> str:
    text = "No record left its site."
    named = study.evidence.by_site and study.goal != "statistics"
    if sites > 1:
        text += (
            f" The coordinator saw sums over at least {wording.counted(study.min_sites, 'site')}"
        )
        text += ", and each site's own scores, as the study agreed." if named else "."
    if study.private:
        return (
            f"{text} Each site also added noise, for differential privacy at "
            f"ε = {study.privacy.epsilon:g} and δ = 1 in {1 / study.privacy.delta:,.0f}. "
            f"That limits what anyone can learn about one {study.privacy.unit} from all that "
            "the site released; a smaller ε is stronger."
        )
    result = "the model and these figures" if study.goal == "train" else "these figures"
    return (
        f"{text} Differential privacy was off, so there is no mathematical limit on what "
        f"{result} reveal about a patient."
    )


def how_it_decides(study: Study, findings: Findings) -> str:
    evidence, decision = study.evidence, findings.decision
    if decision is None:
        return "The model file is not here yet, so its threshold and calibration are not shown."
    rule = "The model answers with the most probable class."
    if decision.threshold is not None:
        rule = (
            f"The model answers “{study.data.classes[1]}” when it gives that a probability above "
            f"{decision.threshold:.3g}."
        )
    if study.goal == "evaluate":
        return f"{rule} That rule and the calibration came with the model, and were not changed."
    if decision == Decision.plain(study) and evidence.calibrate:
        return f"{rule} There were too few validation records to calibrate it or set a threshold."
    if decision.threshold is not None:
        aim = "the best F1" if evidence.threshold == "f1" else f"a {evidence.threshold} of at least"
        aim += f" {evidence.target * 100:g}%" if evidence.target else ""
        fixed = evidence.threshold == "probability"
        rule += (
            " The study fixed that threshold."
            if fixed
            else f" Validation set that threshold, for {aim}."
        )
    if not evidence.calibrate:
        return f"{rule} Its probabilities are not calibrated."
    return f"{rule} Probabilities are calibrated on the validation records."


def noise_notice(study: Study, findings: Findings) -> list[tuple[str, str]]:
    if not study.private:
        return []
    if findings.test and not findings.test.scores.noise:
        text = (
            "That is true of the hospitals' counts and curves. The test site's results are exact."
        )
        return [("Some figures are noised.", text)]
    text = "Every count and metric carries noise that protects patients."
    if findings.test:
        text += (
            " The intervals allow for it. The metrics need not "
            "agree exactly with the model's own predictions."
        )
    return [("Figures are noised.", text)]


def _unit(study: Study, noised: bool) -> str:
    """Noised counts weigh each patient as one, whatever their records."""
    return study.privacy.unit if noised else "record"
