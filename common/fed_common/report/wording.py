"""How reports name metrics and write numbers."""

from collections.abc import Sequence

from fed_common.intervals import Estimate
from fed_common.report.blocks import Cell

WITHHELD = "withheld"

# Each metric's name, and what it means to someone who has not met it.
METRICS = {
    "accuracy": ("Accuracy", "The share of records that the model gets right."),
    "balanced_accuracy": ("Balanced accuracy", "Accuracy if every class were equally common."),
    "recall": ("Sensitivity", "Of the records in a class, the share that it finds (recall)."),
    "specificity": ("Specificity", "Of the records outside a class, the share that it clears."),
    "precision": ("Precision", "When it names a class, how often it is right."),
    "f1": ("F1", "Sensitivity and precision in one figure, from 0 to 1."),
    "auroc": ("AUROC", "How well it ranks records at any threshold: 0.5 is chance, 1 is perfect."),
    "average_precision": ("Average precision", "Precision, averaged over all sensitivities."),
    "mcc": ("MCC", "Matthews correlation of answers and truth: 0 is chance, 1 is perfect."),
    "kappa": ("Cohen's kappa", "Agreement with the truth beyond chance."),
    "quadratic_kappa": ("Quadratic kappa", "Kappa for ordered grades: a near miss costs less."),
    "composite": ("Composite score", "AUROC/2 + (MCC + 1)/4."),
}
_PERCENTAGES = {"accuracy", "balanced_accuracy", "recall", "specificity", "precision"}
_STRATEGIES = ("FedAvg", "FedAvgM", "FedAdam", "FedYogi", "FedSGD", "SCAFFOLD")


def strategy(name: str) -> str:
    spellings = {each.lower(): each for each in _STRATEGIES} | {"adaptive": "adaptive aggregation"}
    return spellings.get(name, name)


def label(metric: str) -> str:
    return METRICS[metric][0]


def shown(metric: str, value: float) -> str:
    """Rounding never makes a result look perfect."""
    value = min(value, 0.999) if value < 1 - 1e-9 else value
    return f"{value:.1%}" if metric in _PERCENTAGES else f"{value:.3f}".replace("-", "−")


def span(metric: str, estimate: Estimate) -> str:
    return f"{shown(metric, estimate.low).removesuffix('%')} to {shown(metric, estimate.high)}"


def estimate_cell(metric: str, estimate: Estimate | None, before: str = "") -> Cell:
    if estimate is None:
        return Cell("–", tone="faint")
    return Cell(shown(metric, estimate.value), before + span(metric, estimate))


def counted(count: float, noun: str, noised: bool = False) -> str:
    plural = "" if round(count) == 1 else "s"
    return f"{'about ' if noised else ''}{round(count):,} {noun}{plural}"


def listed(names: Sequence[str]) -> str:
    return f"{', '.join(names[:-1])} and {names[-1]}" if len(names) > 1 else "".join(names)


def duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.{1 if seconds < 10 else 0}f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"
