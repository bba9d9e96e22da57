"""From the times of events to the steps of a sequence."""

import math
import re
from datetime import UTC, datetime

import numpy as np

from fed_client.data.problems import Problem
from fed_client.data.site_file import SiteFile
from fed_client.data.tables.values import Values, numbers_of
from fed_common.arrays import Float64, Int64
from fed_common.study.data import Events

NO_STEP = -1

_SECONDS = {"seconds": 1, "minutes": 60, "hours": 3600, "days": 86_400}
_ELAPSED = re.compile(r"(-?)(\d{1,6}):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?")
_ROUNDING = 1e-9  # 0.3 hours is the start of the fourth step of 0.1, though 0.3 / 0.1 < 3.


def steps_of(
    spec: Events, site: SiteFile, times: Values, records: Int64, problems: list[Problem]
) -> Int64:
    """Each event's step, or NO_STEP. The last step includes its end."""
    seconds, plain = _seconds(spec, site, times, records, problems)
    position = seconds / (spec.step * _SECONDS[spec.time_unit]) + _ROUNDING
    outside = (position < 0) | (position > spec.steps + 2 * _ROUNDING)
    window = f"the study's first {spec.steps * spec.step:g} {spec.time_unit}"
    cause = f"is outside {window} in {outside.sum():,} of {len(outside):,} events"
    if plain and site.time_unit is None and outside.sum() > len(outside) / 2:
        fix = "Give your `time_unit` in data.yaml: seconds, minutes, hours or days."
        problems += times.problem(outside, f"{cause}, so its unit is likely another", fix)
    else:
        problems += times.problem(outside, f"{cause}, which are left out", "None is needed.", False)
    placed = np.where(outside | np.isnan(position), NO_STEP, np.minimum(position, spec.steps - 1))
    return placed.astype(np.int64)


def _seconds(
    spec: Events, site: SiteFile, times: Values, records: Int64, problems: list[Problem]
) -> tuple[Float64, bool]:
    """Seconds since each record began, and whether the times were plain numbers."""
    if site.time_format:
        numbers = elapsed = np.full(len(records), np.nan)
    else:
        numbers = numbers_of(times) * _SECONDS[site.time_unit or spec.time_unit]
        elapsed = times.cells.map(_elapsed, np.float64)
    dated = np.full(len(records), np.nan)
    rest = np.isnan(numbers) & np.isnan(elapsed)
    dated[rest] = times.cells.take(rest).map(lambda t: _moment(t, site.time_format), np.float64)
    began = np.full(records.max(initial=0) + 1, np.nan)
    np.fmin.at(began, records[rest], dated[rest])
    # One way for the whole site: 1.30 among 1:15 and 1:45 is a slip, not 78 minutes.
    seconds = max(
        (numbers, elapsed, dated - began[records]), key=lambda way: (~np.isnan(way)).sum()
    )
    seconds = np.where(numbers == 0, 0, seconds)
    problems += times.problem(
        np.isnan(seconds),
        "is not a time, or not written like the others",
        "Write every time as H:MM or a number since the record began, or as 2024-03-31 14:30. "
        "Describe other dates in data.yaml, as in `time_format: '%d/%m/%Y %H:%M'` if the day "
        "comes first, and a number such as 1,250 with `decimal`.",
    )
    return seconds, bool((numbers > 0).any())


def _elapsed(text: str) -> float:
    if not (found := _ELAPSED.fullmatch(text)):
        return math.nan
    seconds = int(found[2]) * 3600 + int(found[3]) * 60 + float(found[4] or 0)
    return -seconds if found[1] else seconds


def _moment(text: str, written: str | None) -> float:
    try:
        moment = datetime.strptime(text, written) if written else datetime.fromisoformat(text)
    except (ValueError, re.error):
        return math.nan
    # The machine's own time zone must not change a result.
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
