"""Made-up patients: who they are, what they have, and what their numbers look like."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from fed_common.arrays import Float64, Int64
from fed_common.study.data import Connectome, Data, Events, Feature, Subgroup, Table
from fed_common.study.spelling import column_key
from fed_lab.splits import DEFAULT_SITES, site_names

# Controls and patients at the four sites of the published schizophrenia study.
SCHIZOPHRENIA_SITES = {"uto": (170, 35), "swa": (101, 19), "ktt": (159, 45), "kut": (75, 47)}
# How far apart two classes lie over all features, in standard deviations.
_SEPARATION = 2.2

Columns = dict[str, list[str]]


@dataclass(frozen=True)
class Cohort:
    ids: list[str]
    labels: Int64
    sites: list[str]

    def __len__(self) -> int:
        return len(self.ids)


def is_schizophrenia(spec: Data) -> bool:
    two_classes = isinstance(spec, Connectome) and len(spec.classes) == 2
    return two_classes and any("schizophren" in name.lower() for name in spec.classes)


def draw_cohort(spec: Data, count: int | None, seed: int, random: np.random.Generator) -> Cohort:
    if count is None and is_schizophrenia(spec):
        sizes = np.array(list(SCHIZOPHRENIA_SITES.values()))
        labels = np.repeat(np.tile([0, 1], len(sizes)), sizes.ravel())
        sites = np.repeat(list(SCHIZOPHRENIA_SITES), sizes.sum(axis=1))
    else:
        usual = {"images": 400, "table": 1500, "events": 800, "connectome": 400}[spec.kind]
        labels = np.arange(count or max(usual, 80 * len(spec.classes))) % len(spec.classes)
        sites = random.choice(site_names(DEFAULT_SITES), len(labels))
    order = random.permutation(len(labels))
    ids = [f"synthetic-{seed}-{number + 1:05}" for number in range(len(labels))]
    return Cohort(ids, labels[order], sites[order].tolist())


def class_effects(classes: int, width: int) -> Float64:
    """How each class shifts each of `width` values. A few matter much more than the others.

    No seed changes them, so that samples for different hospitals show the same disease.
    """
    nature = np.random.default_rng(2)
    effects = nature.standard_normal((classes, width)) * nature.exponential(size=width)
    effects -= effects.mean(axis=0)
    return effects * (_SEPARATION / float(np.linalg.norm(effects[1] - effects[0])))


def draw_levels(spec: Table | Events, cohort: Cohort, random: np.random.Generator) -> Float64:
    """Patients × features, in standard deviations: the class, the site's habits and chance."""
    width = len(spec.features)
    site_of = np.unique(cohort.sites, return_inverse=True)[1]
    habits = 0.2 * random.standard_normal((site_of.max() + 1, width))
    chance = random.standard_normal((len(cohort), width))
    return class_effects(len(spec.classes), width)[cohort.labels] + habits[site_of] + chance


def spell(feature: Feature, levels: Float64) -> list[str]:
    """Levels as a hospital would write them: a category, or a number within the range."""
    if feature.categories:
        count = len(feature.categories)
        cuts = [NormalDist().inv_cdf(k / count) for k in range(1, count)]
        return [feature.categories[k] for k in np.searchsorted(cuts, levels)]
    assert feature.range
    low, high = feature.range
    values = (low + high) / 2 + (high - low) / 2 * np.tanh(levels / 3)
    places = max(0, math.ceil(math.log10(50 / (high - low))))
    return [f"{value:.15g}" for value in values.round(places).clip(low, high)]


def describe(
    spec: Data, cohort: Cohort, site_columns: Sequence[str], random: np.random.Generator
) -> Columns:
    """The subgroup and site columns, unless they are features and so come with the inputs."""
    described = {
        name: _subgroup(each, len(cohort), random) for name, each in spec.subgroups.items()
    }
    known = {column_key(name) for name in described}
    described |= {name: cohort.sites for name in site_columns if column_key(name) not in known}
    features = set(map(column_key, spec.features if isinstance(spec, Table | Events) else ()))
    return {name: cells for name, cells in described.items() if column_key(name) not in features}


def _subgroup(subgroup: Subgroup, count: int, random: np.random.Generator) -> list[str]:
    if subgroup.categories:
        return [subgroup.categories[k] for k in random.integers(len(subgroup.levels), size=count)]
    assert subgroup.bands
    low, high = subgroup.bands[0], subgroup.bands[-1]
    margin = abs(low) / 2 or 1
    return [f"{value:.4g}" for value in random.uniform(low - margin, high + margin, count)]
