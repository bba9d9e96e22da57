"""The page that an ethics board reads: what leaves each hospital, who sees it, and the limits."""

import math
import textwrap
from collections.abc import Iterable, Iterator

from fed_common.logs import printable
from fed_common.secure_sum.terms import threshold
from fed_common.study import plan
from fed_common.study.data import Events, Table
from fed_common.study.naming import short_digest
from fed_common.study.quantities import QUANTITIES, quantities_in
from fed_common.study.schema import Study, digest_of

_WIDTH = 88
_KINDS = {
    "images": "images",
    "table": "rows of a table",
    "events": "measurements over time",
    "connectome": "brain connectivity",
}
_GAPS_WITHOUT_DP = (
    "What the models reveal. A model can show who was in its data, and sometimes their values.",
    "The scores, which show nearly every record's score and class, though not whose they are.",
    "A hospital's counts of records and classes, once it misses a round.",
    "A server that crafts or repeats a model to isolate one hospital's update.",
    "Hospitals that collude with the server.",
)
_GAP_OF_HEAD_START = (
    "The head start's totals, if there are fewer training records than features: the server can "
    "then test whether a record that it already holds is among them."
)
_GAPS_WITH_DP = (
    "The checks before consent, consent itself, which hospitals take part, and their timing.",
    "What the starting weights reveal, and any plug-in that a hospital has installed.",
    "Arithmetic: the proof is for real numbers, and the software uses floating point.",
    "A ledger that was restored from an old backup.",
    "A patient treated at several hospitals: each one spends its own budget on that patient.",
    "Records that a hospital's data does not tie to one patient: they count as several patients.",
)
_GAPS = (
    "A hospital that sends poisoned updates.",
    "A false hospital, unless people compare the roster fingerprints that all parties print.",
)


def plan_page(study: Study) -> str:
    gaps = [*(_GAPS_WITH_DP if study.private else _GAPS_WITHOUT_DP), *_GAPS]
    if "head_start" in quantities_in(study, 0) and not study.private:
        gaps.insert(1, _GAP_OF_HEAD_START)
    sections = {
        f"Study: {study.name}": _purpose(study),
        "Guarantee": _guarantee(study),
        "What leaves each hospital": _releases(study),
        "Who sees it": _audience(study),
        "What is not covered": (f"- {gap}" for gap in gaps),
    }
    return "\n\n".join(_section(title, lines) for title, lines in sections.items())


def _section(title: str, paragraphs: Iterable[str]) -> str:
    """Only our own headings start a line, so a study's words cannot pass for one."""
    lines = textwrap.wrap(printable(title), _WIDTH, subsequent_indent="  ")
    for text in paragraphs:
        hanging = "    " if text.startswith("- ") else "  "
        lines += textwrap.wrap(
            printable(text), _WIDTH, initial_indent="  ", subsequent_indent=hanging
        )
    return "\n".join(lines)


def _purpose(study: Study) -> Iterator[str]:
    data, model = study.data, study.model.name
    if study.description:
        yield f'In the coordinator\'s words: "{study.description}"'
    goals = {
        "train": f"Trains a model ({model}) to tell apart",
        "evaluate": f"Scores an existing model ({model}) on",
        "statistics": "Only counts and averages the records of",
    }
    yield f"{goals[study.goal]}: {', '.join(data.classes)}."
    columns = f": {', '.join(data.features)}" if isinstance(data, Table | Events) else ""
    yield f"Reads {_KINDS[data.kind]}{columns}."
    if data.subgroups and study.goal != "statistics":
        yield f"Breaks test results down by: {', '.join(data.subgroups)}."
    digest = digest_of(study.model_dump_json())
    yield f"Digest: {short_digest(digest)} (in full, {digest})"


def _guarantee(study: Study) -> Iterator[str]:
    epsilon, delta, unit = study.privacy.epsilon, study.privacy.delta, study.privacy.unit
    if epsilon is None:
        yield (
            "No differential privacy: nothing bounds what the totals and the model reveal about "
            "one patient. A hospital's ledger counts this study as ε = ∞."
        )
        return
    odds = f"{math.exp(epsilon):,.{2 * (epsilon < 4)}f}" if epsilon < 20 else f"e^{epsilon:g}"
    yield (
        f"Differential privacy with ε = {epsilon:g} and δ = {delta:g} for each {unit}, over "
        f"everything below. Adding or removing one {unit} makes any outcome at most {odds} times "
        f"as likely, plus δ. Each hospital adds all of its own noise, so this rests on neither "
        "the server nor other hospitals. Its ledger is charged in full when it consents."
    )
    if unit == "record":
        yield "A patient with m records is protected only at about m × ε."
    if epsilon > 10:
        yield "An ε above 10 is weak: do not count on it to protect a patient."


def _releases(study: Study) -> Iterator[str]:
    times: dict[str, int] = {}
    for round_ in range(study.test_round + 1):
        for name in quantities_in(study, round_):
            times[name] = times.get(name, 0) + 1
    for name, count in sorted(times.items(), key=lambda each: list(QUANTITIES).index(each[0])):
        often = "once" if count == 1 else f"up to {count:,} times"
        title = name.replace("_", " ").capitalize()
        yield f"- {title}, {often}: {QUANTITIES[name].meaning}. {_noise(study, name)}"
    if any(QUANTITIES[name].averaged for name in times):
        source = "noised values" if study.private else "the training records"
        yield f"- With each change or gradient: its weight and its largest values, from {source}."
    if "update" in times and study.strategy.name == "scaffold":
        yield "- With each change: the change in the site's mean gradient, from the same steps."
    if not study.private and {"validation", "test"} & set(times):
        trained = ", also on the training records" if "validation" in times else ""
        yield f"- With the scores: the model's total loss and Brier score{trained}."
    if not study.private and "test" in times:
        yield "- With the test: how many patients there are, and how their errors cluster."
    if study.private and study.goal == "train":
        yield "A patient is in one part only, so each part has the whole budget."
    yield "No record, image, file name or patient id leaves a hospital."


def _noise(study: Study, name: str) -> str:
    if not study.private:
        return ""
    release, unit = plan.releases(study)[name], study.privacy.unit
    if not release.share:
        return "It is computed from noised values, at no cost."
    whose = "every part's" if release.part == "every" else f"the {release.part} part's"
    cost = f"{100 * release.share:.3g}% of {whose} budget"
    if name not in ("update", "gradient"):
        return f"Typical noise of ±{plan.noise_of(study, name):.3g} on each number; {cost}."
    return (
        f"{release.draws:,} steps in all, each on {100 * release.sample_rate:g}% of {unit}s, with "
        f"gradients clipped to {study.privacy.clip_norm:g} and noise of "
        f"±{plan.noise_of(study, name):.3g}; {cost}."
    )


def _audience(study: Study) -> Iterator[str]:
    least = study.min_sites
    if least > 2:
        yield (
            "- Each hospital masks what it sends. The coordinator can read only totals over at "
            f"least {least} hospitals, and more than two thirds of those that are ready."
        )
    else:
        reader = "the coordinator reads" if least == 1 else "the other can work out"
        yield (
            f"- Each hospital masks what it sends, but a total may hold only {least}: {reader} "
            "that hospital's own values."
        )
    hospitals = sorted(set(study.sites or ()) - {study.test_site})
    if hospitals:
        yield f"- The hospitals: {', '.join(hospitals)}."
    count = len(hospitals) or least
    if threshold(count, least) >= count:
        yield f"- With {count} taking part, losing one hospital pauses the study."
    if study.evidence.by_site and study.goal != "statistics":
        noised = ", with their noise," if study.private else ""
        yield f"- The coordinator also sees each hospital's own scores{noised} under its name."
    if study.goal == "train":
        yield "- Every hospital gets each round's model. The coordinator keeps model and report."
    if study.test_site:
        yield (
            f"- The coordinator's test site, {study.test_site}, also gets the chosen model. Its "
            "scores on its own records are sent alone and without noise."
        )
