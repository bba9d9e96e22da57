"""Means over seeds, gains and their 95% intervals."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean, stdev

from scipy.special import stdtrit

from fed_common.intervals import Estimate
from fed_lab.compare.results import ALONE, FEDERATED, Row

Varied = Mapping[str, str]
_SIGNED = {"mcc", "kappa", "quadratic_kappa"}


class Comparison:
    """`held_out` is the share that each seed set aside for its test; 0 with a fixed test set."""

    def __init__(self, rows: Sequence[Row], held_out: float) -> None:
        self.rows = rows
        self.held_out = held_out
        self.has_baselines = any(row.arm != FEDERATED for row in rows)
        self.seeds = sorted({row.seed for row in rows})
        self.variants = list({tuple(row.varied.values()): row.varied for row in rows}.values())

    def runs(self, varied: Varied, arm: str, site: str = "") -> list[Row]:
        """Without a site, ALONE stands for all of them."""
        return [
            row
            for row in self.rows
            if (row.varied, row.arm) == (varied, arm) and site in ("", row.site)
        ]

    def sites(self, varied: Varied) -> list[str]:
        return list(dict.fromkeys(row.site for row in self.runs(varied, ALONE)))

    def score(self, runs: Sequence[Row], metric: str) -> Estimate | None:
        """Seeds on one test set say nothing of its own chance, so that is added to theirs."""
        by_seed = _by_seed(runs, metric)
        if (found := self._over_seeds(by_seed.values())) is None:
            return None
        below = above = found.high - found.value if len(by_seed) > 1 else 0.0
        if len(by_seed) == 1 or not self.held_out:
            own = [
                (value - ends[0], ends[1] - value)
                for row in runs
                if (value := row.result.test.get(metric)) is not None
                and (ends := row.result.intervals.get(metric))
            ] or [(0, 0)]
            below = math.hypot(below, fmean(reach for reach, _ in own))
            above = math.hypot(above, fmean(reach for _, reach in own))
        lowest = -1 if metric in _SIGNED else 0
        return Estimate(found.value, max(found.value - below, lowest), min(found.value + above, 1))

    def gain(self, runs: Sequence[Row], metric: str) -> Estimate | None:
        """The federation's score less that of `runs`, paired by seed and so by test records."""
        return self._difference(self.runs(runs[0].varied, FEDERATED), runs, metric)

    def change(self, varied: Varied, metric: str) -> Estimate | None:
        """A variant's federation less the first variant's, paired by seed."""
        first = self.variants[0]
        if varied == first:
            return None
        return self._difference(self.runs(varied, FEDERATED), self.runs(first, FEDERATED), metric)

    def _difference(self, runs: Sequence[Row], less: Sequence[Row], metric: str) -> Estimate | None:
        ours, theirs = _by_seed(runs, metric), _by_seed(less, metric)
        found = self._over_seeds(ours[seed] - theirs[seed] for seed in theirs if seed in ours)
        widest = 2 if metric in _SIGNED else 1
        return found and Estimate(found.value, max(found.low, -widest), min(found.high, widest))

    def _over_seeds(self, given: Iterable[float]) -> Estimate | None:
        """Student's interval, whose ends are NaN for one value.

        Seeds that each hold out their own test share most of their records, so their scores vary
        less than new data would. Nadeau and Bengio's correction widens the interval for that.
        """
        values = list(given)
        if len(values) < 2:
            return Estimate(values[0], math.nan, math.nan) if values else None
        error = stdev(values) * math.sqrt(1 / len(values) + self.held_out / (1 - self.held_out))
        reach, mean = float(stdtrit(len(values) - 1, 0.975)) * error, fmean(values)
        return Estimate(mean, mean - reach, mean + reach)


def _by_seed(runs: Sequence[Row], metric: str) -> dict[int, float]:
    values = defaultdict(list)
    for row in runs:
        if (value := row.result.test.get(metric)) is not None:
            values[row.seed].append(value)
    return {seed: fmean(each) for seed, each in values.items()}


def curve(runs: Sequence[Row], metric: str) -> dict[int, float]:
    """A validation metric by round: the mean of the runs that reached that round."""
    values = defaultdict(list)
    for row in runs:
        for round_, metrics in row.result.curves.items():
            if (value := metrics.get(metric)) is not None:
                values[int(round_)].append(value)
    return {round_: fmean(values[round_]) for round_ in sorted(values)}
