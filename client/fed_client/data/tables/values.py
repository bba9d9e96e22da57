"""From a column's cells to the numbers and categories that the study declares."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from fed_client.data.hints import column_line
from fed_client.data.problems import Problem
from fed_client.data.site_file import Column, SiteFile
from fed_client.data.tables.cells import Cells, Mask
from fed_client.data.tables.numerals import has_two_readings, number
from fed_client.data.tables.table_file import TableFile
from fed_client.data.tables.units import conversion
from fed_common.arrays import Float64, Int64
from fed_common.errors import FedwardError
from fed_common.study.data import Data, Events, Feature, Table
from fed_common.study.spelling import Spellings, column_key, folded

ALWAYS_MISSING = ("", "?", "na", "n/a", "#n/a", "nan", "null")
UNKNOWN = -1
_UNDECLARED = -2
_TEXTS_SHOWN = 5

# Outliers are a wrong unit, not slips, once they are this common and in more records than this.
_WRONG_UNIT_SHARE, _WRONG_UNIT_RECORDS = 0.2, 3


@dataclass(frozen=True)
class Values:
    """The cells of one column or variable, and where they stand."""

    name: str
    """As the study has it."""
    cells: Cells
    table: TableFile
    rows: Int64

    def take(self, chosen: Int64 | Mask) -> "Values":
        return replace(self, cells=self.cells.take(chosen), rows=self.rows[chosen])

    def problem(self, faulty: Mask, cause: str, fix: str, blocking: bool = True) -> list[Problem]:
        """One problem for all `faulty` cells, if there are any."""
        if not faulty.any():
            return []
        texts = dict.fromkeys(self.cells.take(faulty).texts.tolist())
        shown = ", ".join(f"'{text[:40]}'" for text in islice(texts, _TEXTS_SHOWN))
        shown += ", …" * (len(texts) > _TEXTS_SHOWN)
        where = self.table.where(self.rows[faulty])
        return [Problem(where, f"{self.name} {cause}: {shown}", fix, blocking)]


class Interpreter:
    """Reads values as the study and the site's data.yaml say, and collects what is wrong."""

    def __init__(self, spec: Data, site: SiteFile, problems: list[Problem]) -> None:
        self._site, self._problems = site, problems
        self._missing = (*ALWAYS_MISSING, *site.missing)
        self._features: dict[str, Feature] = {}
        self._tolerant = False
        if isinstance(spec, Table | Events):
            self._missing += spec.missing
            self._features = {column_key(name): f for name, f in spec.features.items()}
            self._tolerant = (site.outliers or spec.outliers) == "missing"

    def numbers(self, values: Values) -> Float64:
        """In the study's unit; NaN where missing."""
        own, feature = self._site.column(values.name), self._features.get(column_key(values.name))
        codes = self._missing_codes(values.name)
        read = numbers_of(values)
        # A code of -1 is also written -1.0 or -1,00.
        missing = np.isin(read, [number(code, ".") for code in codes])
        unread = np.flatnonzero(np.isnan(read))
        rest = values.take(unread)
        open_ = rest.cells.map(has_two_readings, bool)
        coded = rest.cells.map(_among(codes), bool)
        self._problems += rest.problem(
            open_,
            "may have a decimal mark or a thousands separator",
            "Write `decimal: point` or `decimal: comma` in data.yaml.",
        ) + rest.problem(
            ~open_ & ~coded,
            "is not a number",
            "Correct it or, if it means not measured, list it under `missing` in data.yaml.",
        )
        read[missing] = np.nan
        factor, offset = self._conversion(values.name, own, feature.unit if feature else None)
        with np.errstate(over="ignore"):
            return read * factor + offset

    def scaled(self, values: Values, feature: Feature, records: Int64) -> Float64:
        """Within [-1, 1] by the feature's range. `records` says whose each value is."""
        assert feature.range is not None
        low, high = feature.range
        scaled = (self.numbers(values) - low) / (high - low) * 2 - 1
        outside = np.abs(scaled) > 1 + 1e-9  # A converted unit may miss an end by a rounding.
        if outside.any():
            self._problems += self._outliers(values, feature, outside, scaled, records)
        return np.where(outside, np.nan, scaled.clip(-1, 1))

    def levels(self, values: Values, categories: tuple[str, ...]) -> Int64:
        """Each value's place in `categories`, or UNKNOWN."""
        own = self._site.column(values.name)
        declared = Spellings({name: place for place, name in enumerate(categories)})
        mapped = {}
        for spelling, category in own.map.items():
            if (place := declared.get(category)) is None:
                cause = f"{values.name} has no category '{category}'"
                self._problems.append(Problem("data.yaml", cause, f"Use {', '.join(categories)}."))
            mapped[spelling] = UNKNOWN if place is None else place
        # A column's own codes come first. A general one yields to a category, such as NA or 9.
        layers = (
            Spellings(dict.fromkeys(own.missing, UNKNOWN) | mapped),
            declared,
            Spellings(dict.fromkeys(self._missing_codes(values.name), UNKNOWN)),
        )

        def level(text: str) -> int:
            meanings = (layer.get(text) for layer in layers)
            return next((meaning for meaning in meanings if meaning is not None), _UNDECLARED)

        levels = values.cells.map(level, np.int64)
        self._problems += values.problem(
            levels == _UNDECLARED,
            f"is not one of {', '.join(categories[:20])}",
            "Map your spellings in data.yaml, as in "
            f"{column_line(values.name, '{map: {SPELLING: CATEGORY}}')}, or list a code for not "
            "measured under `missing`.",
        )
        return np.where(levels == _UNDECLARED, UNKNOWN, levels)

    def _missing_codes(self, name: str) -> tuple[str, ...]:
        feature = self._features.get(column_key(name))
        declared = feature.missing if feature else ()
        return (*self._missing, *declared, *self._site.column(name).missing)

    def _conversion(self, name: str, own: Column, unit: str | None) -> tuple[float, float]:
        if own.factor or own.unit is None:
            return own.factor or 1.0, 0.0
        try:
            return conversion(own.unit, unit)
        except FedwardError as error:
            self._problems.append(Problem("data.yaml", f"{name}: {error.cause}", error.hint))
            return np.nan, 0.0

    def _outliers(
        self, values: Values, feature: Feature, outside: Mask, scaled: Float64, records: Int64
    ) -> Iterator[Problem]:
        count, measured = int(outside.sum()), int((~np.isnan(scaled)).sum())
        span = " to ".join(f"{end:g}" for end in feature.range or ())
        span += f" {feature.unit}" if feature.unit else ""
        cause = f"is outside {span} in {count:,} of {measured:,} values"
        common = count > _WRONG_UNIT_SHARE * measured
        if common and (not self._tolerant or len(set(records[outside])) > _WRONG_UNIT_RECORDS):
            entry = "{unit: UNIT}" if feature.unit else "{factor: NUMBER}"
            yield from values.problem(
                outside,
                f"{cause}, so its unit is likely another",
                f"Give your unit in data.yaml, as in {column_line(values.name, entry)}, or list a "
                "code for not measured under `missing`.",
            )
        elif self._tolerant:
            fix = "None is needed, but a corrected value would be used."
            yield from values.problem(outside, f"{cause}, read as missing", fix, blocking=False)
        else:
            yield from values.problem(
                outside,
                cause,
                "Correct it; or in data.yaml list a code for not measured under `missing`, or "
                "write `outliers: missing` to read such slips as not measured.",
            )


def numbers_of(values: Values) -> Float64:
    """Each cell's number, or NaN. The file's decimal mark is sought only if a cell needs it."""
    table = values.table
    return values.cells.map(
        lambda text: number(text, table.mark if has_two_readings(text) else None), np.float64
    )


def _among(codes: tuple[str, ...]) -> Callable[[str], bool]:
    known = set(map(folded, codes))
    return lambda text: folded(text) in known
