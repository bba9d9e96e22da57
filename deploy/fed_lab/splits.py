"""Dealing one data set to several sites, as evenly or unevenly as asked."""

import math
import re
import unicodedata
from dataclasses import dataclass, replace

import numpy as np

from fed_client.data.records import Records
from fed_common.arrays import Float64, Int64
from fed_common.errors import FedwardError
from fed_common.study.schema import Study
from fed_lab.quality import degraded

MAX_SITES = 20
DEFAULT_SITES = 5
TEST_SITE = "test-set"
_FIRST_NAMES = ("uto", "swa", "ktt", "kut", "huh")
# A site needs a patient for each of its three parts, and is topped up to a useful number.
_FEWEST_GROUPS = 3
_USEFUL_GROUPS = 20
_FORMS = "Use iid, dirichlet:0.5, volume:10, quality or by:COLUMN, or join some with '+'."


@dataclass(frozen=True)
class Split:
    alpha: float | None = None
    """Label skew: each class is dealt by a draw from Dirichlet(alpha)."""
    volume: float | None = None
    """Volume skew: the first site's share over the last site's."""
    quality: bool = False
    column: str | None = None


@dataclass(frozen=True)
class Deal:
    pooled: Records
    """Every record, at the image quality of its site."""
    sites: dict[str, Records]
    notes: list[str]
    """Where the deal had to depart from what was asked."""


def parse_split(typed: str) -> Split:
    split = Split()
    # A column's name may hold a '+' of its own.
    for term in re.split(r"(?i)\+\s*(?=(?:iid|dirichlet|volume|quality|by)\b)", typed):
        word, _, value = (part.strip() for part in term.partition(":"))
        match word.lower(), value:
            case "iid", "":
                pass
            case "dirichlet", _:
                split = replace(split, alpha=_number(term, value or "0.5", 0.001, 1e6))
            case "volume", _:
                split = replace(split, volume=_number(term, value or "10", 1, 1e6))
            case "quality", "":
                split = replace(split, quality=True)
            case "by", _ if value:
                split = replace(split, column=value)
            case _:
                raise FedwardError(f"'{term}' is not a way to split.", _FORMS)
    if split.column and (split.alpha or split.volume):
        raise FedwardError(
            f"In '{typed}', the column already decides which site has which record.",
            "Join by:COLUMN with quality only.",
        )
    return split


def _number(term: str, typed: str, low: float, high: float) -> float:
    try:
        number = float(typed)
    except ValueError:
        number = math.nan
    if not low <= number <= high:
        raise FedwardError(f"'{term}' needs a number from {low:g} to {high:,.0f}.", _FORMS)
    return number


def refuse_unfit(split: Split, sites: int | None, study: Study) -> None:
    """What can be refused before any record is read."""
    if split.quality and study.data.kind != "images":
        raise FedwardError(
            f"Only images have a quality to skew, and this study's data is {study.data.kind}.",
            "Leave `quality` out of --split.",
        )
    if sites is not None:
        site_names(sites)


def deal(records: Records, split: Split, sites: int | None, seed: int) -> Deal:
    """Give each site whole groups, so that no patient or duplicate is at two sites."""
    group_of = np.unique(records.groups, return_inverse=True)[1]
    if split.column:
        names, site_of_group, notes = _by_column(records, group_of, split.column, sites)
    else:
        names = site_names(DEFAULT_SITES if sites is None else sites)
        site_of_group, notes = _by_chance(records, group_of, split, names, seed)
    site_of = site_of_group[group_of]
    if split.quality:
        records = degraded(records, site_of / max(len(names) - 1, 1), seed)
    shares = {name: records.take(np.flatnonzero(site_of == k)) for k, name in enumerate(names)}
    return Deal(records, shares, notes)


def site_names(count: int) -> list[str]:
    if not 1 <= count <= MAX_SITES:
        raise FedwardError(f"The lab cannot run {count} sites.", f"Use 3 to {MAX_SITES}.")
    return [*_FIRST_NAMES, *(f"site-{k + 1:02}" for k in range(len(_FIRST_NAMES), count))][:count]


def _by_chance(
    records: Records, group_of: Int64, split: Split, names: list[str], seed: int
) -> tuple[Int64, list[str]]:
    sizes = np.bincount(group_of)
    if len(sizes) < _FEWEST_GROUPS * len(names):
        raise FedwardError(
            f"{len(sizes)} patients are too few for {len(names)} sites: each needs one to train "
            "on, one to validate and one to test.",
            "Use more data or fewer --sites. Duplicates count as one patient.",
        )
    random = np.random.default_rng(seed)
    volumes = np.geomspace(split.volume or 1, 1, len(names))
    label_of_group = _commonest(records.labels, group_of)
    site_of_group = np.empty(len(sizes), np.int64)
    for label in np.unique(label_of_group):
        skew = random.dirichlet(np.full(len(names), split.alpha)) if split.alpha else 1
        groups = random.permutation(np.flatnonzero(label_of_group == label))
        site_of_group[groups] = _cut(sizes[groups], volumes * skew)
    return site_of_group, _top_up(site_of_group, names, random)


def _cut(sizes: Int64, shares: Float64) -> Int64:
    """Lay the groups end to end, and give each to the share in which its middle falls."""
    middles = (np.cumsum(sizes) - sizes / 2) / sizes.sum()
    return np.asarray(np.searchsorted(np.cumsum(shares[:-1]) / shares.sum(), middles))


def _top_up(site_of_group: Int64, names: list[str], random: np.random.Generator) -> list[str]:
    least = max(_FEWEST_GROUPS, min(_USEFUL_GROUPS, len(site_of_group) // (4 * len(names))))
    counts = np.bincount(site_of_group, minlength=len(names))
    notes = []
    for site in np.flatnonzero(counts < least):
        notes.append(
            f"{names[site]} drew {counts[site]} patients, and was topped up to {least} "
            "from the largest site."
        )
        while counts[site] < least:
            donor = counts.argmax()
            site_of_group[random.choice(np.flatnonzero(site_of_group == donor))] = site
            counts[donor] -= 1
            counts[site] += 1
    return notes


def _by_column(
    records: Records, group_of: Int64, column: str, sites: int | None
) -> tuple[list[str], Int64, list[str]]:
    cells = [cell.strip().casefold() for cell in records.columns[column]]
    if "" in cells:
        raise FedwardError(
            f"{cells.count('')} records have no {column}, such as {records.ids[cells.index('')]}.",
            "Give every record its site, or split by another column.",
        )
    place = {value: k for k, value in enumerate(sorted(set(cells)))}
    if len(place) > MAX_SITES:
        raise FedwardError(
            f"{column} has {len(place)} different values, and each would be a site.",
            f"Split by a column with at most {MAX_SITES}.",
        )
    if sites not in (None, len(place)):
        raise FedwardError(f"{column} gives {len(place)} sites, not {sites}.", "Leave out --sites.")
    names = _names_of(list(place), column)
    value_of = np.array([place[cell] for cell in cells])
    site_of_group = _commonest(value_of, group_of)
    counts = np.bincount(site_of_group, minlength=len(names))
    if counts.min() < _FEWEST_GROUPS:
        raise FedwardError(
            f"Only {counts.min()} patients have the {column} '{list(place)[counts.argmin()]}', "
            "too few for a site to split into training, validation and test.",
            "Check its spelling, or merge it with another value.",
        )
    moved = int((site_of_group[group_of] != value_of).sum())
    note = f"{moved} records left their {column} to join the same patient or a duplicate."
    return names, site_of_group, [note] if moved else []


def _names_of(values: list[str], column: str) -> list[str]:
    names: list[str] = []
    for value in values:
        name = slug(value)
        if not name[:1].isalpha():
            name = slug(f"{slug(column)[:20] or 'site'} {name}")
        names.append(f"{name}_{len(names) + 1}" if name in (*names, TEST_SITE) else name)
    return names


def slug(text: str) -> str:
    plain = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode().lower()
    return re.sub(r"[^a-z0-9_]+", "-", plain).strip("-_")[:36]


def _commonest(values: Int64, group_of: Int64) -> Int64:
    counts = np.zeros((group_of.max() + 1, values.max() + 1), np.int32)
    np.add.at(counts, (group_of, values), 1)
    return np.asarray(counts.argmax(axis=1))
