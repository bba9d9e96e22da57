"""Who the records are: counts by part and class, and each feature, with small cells withheld."""

from collections.abc import Iterator, Sequence

from fed_common.arrays import Float64
from fed_common.intervals import wilson
from fed_common.report import wording
from fed_common.report.blocks import Block, Cell, Numbers, Table
from fed_common.report.small_cells import withheld_counts
from fed_common.study import data
from fed_common.study.schema import Study
from fed_common.study.statistics import PARTS, Cohort, Column

_WITHHELD = Cell(wording.WITHHELD, tone="faint")
_SUPPOSED_SENSITIVITY = 0.85
_TEST_SHARE = 0.15

Row = tuple[list[str | Cell], list[object]]
"""As it is shown, and as it is saved."""


def cohort_blocks(study: Study, cohort: Cohort, least: int) -> list[Block]:
    """`least` is the smallest count that may be shown."""
    least = 1 if study.private else least  # Noise already hides every patient.
    blocks: list[Block] = [_class_table(study, cohort, least)]
    if rows := list(_feature_rows(study, cohort, least)):
        header = ["Feature", "Records", "Mean or share", "Standard deviation"]
        saved = ["feature", "level", "unit", "records", "mean_or_share", "sd"]
        caption = "Over the training records." if study.goal == "train" else "Over all records."
        if study.private:
            caption += (
                " With many features and few patients, the noise can be as large as the figures. "
                "A dash is one that it hides entirely."
            )
        blocks.append(_table("features", "Features", header, saved, rows, caption, least))
    return blocks


def sufficiency_table(study: Study, cohort: Cohort) -> Table:
    """How sharp a later study's test could be."""
    least = 1 if study.private else study.evidence.min_group
    totals = cohort.counts.sum(axis=0).round()
    hidden = withheld_counts(dict(enumerate(totals)), least)
    rows: list[Row] = []
    for label, name in enumerate(study.data.classes):
        tested = totals[label] * _TEST_SHARE
        if label in hidden:
            rows.append(([name, _WITHHELD, _WITHHELD], [name, *[wording.WITHHELD] * 3]))
            continue
        low, high = wilson(_SUPPOSED_SENSITIVITY, tested) if tested else (0, 1)
        shown = f"{low:.0%} to {high:.0%}"
        rows.append(([name, f"{tested:,.0f}", shown], [name, round(tested), low, high]))
    caption = (
        f"A training study keeps {_TEST_SHARE:.0%} of the records for its test. The last column "
        "is the 95% interval that they would give, if each came from another patient and the "
        f"model found {_SUPPOSED_SENSITIVITY:.0%} of the class. If that is too wide to act on, "
        "more sites are needed. It says nothing of how good the model would be."
    )
    header = ["Class", "Test records to expect", f"Interval around {_SUPPOSED_SENSITIVITY:.0%}"]
    saved = ["class", "test_records", "low", "high"]
    return _table("sufficiency", "", header, saved, rows, caption, least)


def _table(
    name: str,
    title: str,
    header: Sequence[str],
    saved: Sequence[str],
    rows: Sequence[Row],
    caption: str,
    least: int,
) -> Table:
    if any(_WITHHELD in shown for shown, _ in rows):
        caption += f" A count is withheld if it is below {least}, or would reveal one that is."
    numbers = Numbers(saved, [values for _, values in rows])
    return Table(name, title, header, [shown for shown, _ in rows], numbers, caption)


def _class_table(study: Study, cohort: Cohort, least: int) -> Table:
    """There are no totals by class, from which a withheld cell could be worked out."""
    parts: dict[str, Float64] = {"records": cohort.counts.sum(axis=0)}
    if study.goal == "train":
        parts = dict(zip(PARTS, cohort.counts, strict=True))
        if study.test_site:
            del parts["test"]
    columns = []
    for part, noised in parts.items():
        counts = dict(enumerate(round(count) for count in noised))
        # The results on the whole validation and test sets show their counts anyway.
        scored = part in ("validation", "test") or study.goal == "evaluate"
        hidden = set() if scored else withheld_counts(counts, least)
        cells = [None if label in hidden else count for label, count in counts.items()]
        columns.append([*cells, None if len(hidden) == 1 else round(noised.sum())])
    rows: list[Row] = [
        (
            [name, *(_WITHHELD if count is None else f"{count:,}" for count in counts)],
            [name, *(wording.WITHHELD if count is None else count for count in counts)],
        )
        for name, *counts in zip([*study.data.classes, "All classes"], *columns, strict=True)
    ]
    caption = f"Noised counts of {study.privacy.unit}s." if study.private else ""
    if study.test_site and study.goal == "train":
        caption += f" The test records are held apart, at {study.test_site}."
    header = ["Class", *map(str.capitalize, parts)]
    return _table("cohort", "Records by class", header, ["class", *parts], rows, caption, least)


def _feature_rows(study: Study, cohort: Cohort, least: int) -> Iterator[Row]:
    if not isinstance(study.data, data.Table | data.Events):
        return
    records = cohort.records["training"] if study.goal == "train" else cohort.counts.sum()
    columns = iter(cohort.columns)
    for name, feature in study.data.features.items():
        own = [next(columns) for _ in range(feature.width)]
        missing = round(records - own[0].count)
        if feature.categories:
            yield from _category_rows(name, feature.categories, own, missing, least)
        else:
            yield _number_row(own[0], missing, least)


def _number_row(column: Column, missing: int, least: int) -> Row:
    known = round(column.count)
    title = f"{column.name} ({column.unit})" if column.unit else column.name
    shown: list[str | Cell] = [title, f"{known:,}", *map(_amount, (column.mean, column.sd))]
    values: list[object] = [known, column.mean, column.sd]
    if withheld_counts({"known": known, "missing": missing}, least):
        hidden = 3 if known < least else 1
        shown[1 : 1 + hidden], values[:hidden] = [_WITHHELD] * hidden, [wording.WITHHELD] * hidden
    # All their digits would give away the count that they were divided by.
    values = [float(f"{x:.4g}") if isinstance(x, float) else x for x in values]
    return shown, [column.name, None, column.unit, *values]


def _category_rows(
    name: str, levels: Sequence[str], columns: Sequence[Column], missing: int, least: int
) -> Iterator[Row]:
    counts = [round((column.mean or 0) * column.count) for column in columns]
    hidden = withheld_counts(dict(enumerate([*counts, missing])), least)
    # A share of the known records would reveal how many are missing, so it is a share of all.
    total = max(sum(counts) + max(missing, 0), 1)
    for at, (level, count) in enumerate(zip(levels, counts, strict=True)):
        title, saved = f"{name}: {level}", [name, level, None]
        if at in hidden:
            yield [title, _WITHHELD, _WITHHELD, ""], [*saved, *[wording.WITHHELD] * 2, None]
        elif columns[at].mean is None:
            yield [title, "–", "–", ""], [*saved, None, None, None]
        else:
            yield (
                [title, f"{count:,}", f"{count / total:.0%}", ""],
                [*saved, count, count / total, None],
            )


def _amount(value: float | None) -> str:
    if value is None:
        return "–"
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"
