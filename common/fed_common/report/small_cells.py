"""Which counts are too small to publish, and which others would give them away.

Totals are published, so one withheld count would be the total less the rest. Others are therefore
withheld with it, until what is left could not even tell that it is small.
"""

from collections.abc import Mapping
from typing import TypeVar

import numpy as np

from fed_common.arrays import Float64

Group = TypeVar("Group")


def withheld_counts(counts: Mapping[Group, float], least: int) -> set[Group]:
    """Of counts whose total is known: those from 1 to `least` - 1, and their cover."""
    rising = sorted((group for group in counts if counts[group] > 0), key=lambda x: counts[x])
    hidden = [group for group in rising if counts[group] < least]
    for group in rising[len(hidden) :] if hidden else ():
        total, others = sum(counts[each] for each in hidden), len(hidden) - 1
        # With every other withheld count at 1, one of them must be able to reach `least`. And a
        # cover is no larger than the next count shown, which must not pin the small one down.
        if others and total - others >= least and total - others * counts[group] < least - 1:
            break
        hidden.append(group)
    return set(hidden)


def withheld_groups(tables: Mapping[str, Float64], least: int) -> tuple[set[str], set[str]]:
    """From each group's confusion matrix: the groups that show nothing, and those that show
    only their records and accuracy, because figures by class would reveal a small class."""
    silent = withheld_counts({name: table.sum() for name, table in tables.items()}, least)
    small = {
        name: np.flatnonzero((table.sum(axis=1) > 0) & (table.sum(axis=1) < least))
        for name, table in tables.items()
    }
    hidden = silent | {name for name, labels in small.items() if labels.size}
    spare = [name for name in tables if name not in hidden and tables[name].any()]
    spare.sort(key=lambda name: -tables[name].sum())

    def covered(names: set[str]) -> bool:
        """Whether each small class of these groups, whose sum is known, could be a large one."""
        pool = np.sum([tables[name] for name in hidden], axis=0)
        known = np.sum([tables[name] for name in names], axis=0)
        labels = {label for name in names for label in small[name]}
        ranges = [_possible_counts(pool, known, int(label)) for label in labels]
        return all(most >= least and (len(names) > 1 or most > fewest) for fewest, most in ranges)

    def exposed() -> list[set[str]]:
        units = [silent, *({name} for name in sorted(hidden - silent))]
        return [names for names in units if names and not covered(names)]

    while spare and exposed():
        hidden.add(spare.pop())
    # With no group left to hide behind, records and accuracy have to go as well.
    while (units := exposed()) and silent != hidden:
        more = set().union(*units) - silent
        if not more or len(silent | more) == 1:
            more |= set(sorted(hidden - silent - more, key=lambda x: (tables[x].sum(), x))[:1])
        silent |= more
    return silent, hidden - silent


def _possible_counts(pool: Float64, table: Float64, label: int) -> tuple[float, float]:
    """The fewest and most records of a class in a part of `pool`, for someone who knows only how
    many of the part's records were right and wrong."""
    fewest = most = 0.0
    for cells in (np.eye(len(pool)), 1 - np.eye(len(pool))):
        taken, in_class = (table * cells).sum(), (pool * cells)[label].sum()
        fewest += max(0, taken - ((pool * cells).sum() - in_class))
        most += min(taken, in_class)
    return fewest, most
