"""How training went: curves per round, and who took part when."""

from collections.abc import Mapping, Sequence

from fed_common.outcome import Metrics, RoundRecord
from fed_common.report import svg, wording
from fed_common.report.blocks import Block, Figure, Table
from fed_common.report.charts import Series, line_chart
from fed_common.report.grids import timeline_chart
from fed_common.report.small_cells import withheld_counts
from fed_common.study.schema import Study

_CURVES = {
    "f1": ("Validation F1", "F1"),
    "loss": ("Validation loss", "Cross-entropy"),
    "training_loss": ("Training loss", "Loss"),
    "accuracy": ("Validation accuracy", "Accuracy"),
    "precision": ("Validation precision", "Precision"),
    "recall": ("Validation sensitivity (recall)", "Sensitivity"),
    "auroc": ("Validation AUROC", "AUROC"),
}
_ATTENDANCE = {"trained": svg.ACCENT, "validated only": "#8ec3cf", "absent": "#e3e9ed"}
_MOST_SKIPS_SHOWN = 20


def curve_charts(
    overall: Mapping[int, Metrics],
    by_site: Mapping[str, Mapping[int, Metrics]],
    best: int | None,
    whose: str = "all sites",
) -> list[Figure]:
    """From metrics by round: one chart for each metric that has a value."""
    figures = []
    lines = [(whose, overall, True), *((site, each, False) for site, each in by_site.items())]
    for metric, (title, axis) in _CURVES.items():
        series = [
            Series(name, list(history), [each.get(metric) for each in history.values()], main)
            for name, history, main in lines
        ]
        if any(value is not None for value in series[0].y):
            name = title.lower().replace(" (recall)", "").replace(" ", "-")
            marked = None if best is None else (best, "best")
            figures.append(line_chart(name, title, series, "Round", axis, marked_x=marked))
    return figures


def round_blocks(study: Study, rounds: Sequence[RoundRecord], best: int | None) -> list[Block]:
    if not rounds:
        return []
    validated = [record for record in rounds if record.metrics]
    sites = sorted({site for record in validated for site in record.by_site})
    small = set() if study.private else _small_sites(validated, study.evidence.min_group)
    by_site = {
        site: {record.round: record.by_site.get(site, {}) for record in validated}
        for site in sites
        if site not in small
    }
    blocks: list[Block] = [_choice(study, validated, best)] if validated else []
    if len({frozenset(record.validators) for record in validated}) > 1:
        blocks.append(
            "Not every round was validated by the same sites, so a step in a curve may only be a "
            "change of patients. The best round was chosen among rounds with the same sites."
        )
    if small:
        blocks.append(
            f"The curves of {wording.listed(sorted(small))} are withheld, so that no set of "
            f"fewer than {study.evidence.min_group} validation records can be singled out."
        )
    blocks += curve_charts({each.round: each.metrics for each in validated}, by_site, best)
    return [*blocks, *_divergence(rounds), *_attendance(study, rounds), *_skipped(rounds)]


def _small_sites(validated: Sequence[RoundRecord], least: int) -> set[str]:
    sizes = [
        {site: each.get("records") or 0 for site, each in record.by_site.items()}
        for record in validated
    ]
    return {site for counts in sizes for site in withheld_counts(counts, least)}


def _choice(study: Study, validated: Sequence[RoundRecord], best: int | None) -> str:
    start = (
        "the head start, a classifier solved for in one pass" if study.head_start else "the model"
    )
    chosen = next((record for record in validated if record.round == best), None)
    text = f"Round 0 is {start} before any training. " * (validated[0].round == 0)
    if chosen is None or (f1 := chosen.metrics.get("f1")) is None:
        return f"{text}Validation gave no F1 by which to choose a round."
    text += f"The model is that of round {best}, whose validation F1 is {wording.shown('f1', f1)}. "
    if study.private:
        return (
            f"{text}These curves are noised, so the last round is kept unless another beats it "
            "by two standard deviations of the noise."
        )
    return (
        f"{text}Validation records chose the round and the threshold, so these curves can "
        "flatter the model: judge it by the test results."
    )


def _divergence(rounds: Sequence[RoundRecord]) -> list[Figure]:
    figures = []
    if measured := [record for record in rounds if record.divergence is not None]:
        values = [record.divergence for record in measured]
        series = Series("divergence", [record.round for record in measured], values, main=True)
        caption = "How far the sites' models lay from their average, before they were combined."
        figures.append(
            line_chart("divergence", "Divergence", [series], "Round", "Distance", caption=caption)
        )
    trained = [record for record in rounds if record.round]
    names = sorted({record.strategy for record in trained if record.strategy})
    if len(names) > 1 or (names and measured):
        colours = dict(zip(names, svg.PALETTE, strict=False)) | {"skipped": svg.GRID}
        lanes = {"strategy": [record.strategy or "skipped" for record in trained]}
        numbers = [record.round for record in trained]
        figures.append(timeline_chart("strategy", "The strategy used", numbers, lanes, colours))
    return figures


def _attendance(study: Study, rounds: Sequence[RoundRecord]) -> list[Figure]:
    def state(site: str, record: RoundRecord) -> str:
        if site in record.sites and (record.round or study.head_start):
            return "trained"
        return "validated only" if site in record.validators else "absent"

    sites = sorted({site for record in rounds for site in (*record.sites, *record.validators)})
    lanes = {site: [state(site, record) for record in rounds] for site in sites}
    numbers = [record.round for record in rounds]
    return [timeline_chart("attendance", "Who took part when", numbers, lanes, _ATTENDANCE)]


def _skipped(rounds: Sequence[RoundRecord]) -> list[Table]:
    rows = [(str(record.round), record.skipped) for record in rounds if record.skipped]
    more = f"rounds.csv lists all {len(rows)}." * (len(rows) > _MOST_SKIPS_SHOWN)
    title = "Rounds that left the model as it was"
    table = Table("skipped", title, ["Round", "Why"], rows[:_MOST_SKIPS_SHOWN], None, more, words=2)
    return [table] if rows else []
