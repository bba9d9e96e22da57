"""Counts and moments, from the sites' vectors to the cohort table and the model's scaling."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fed_client.training.statistics import site_statistics
from fed_common.study.statistics import Cohort
from support.features import parts_of
from support.learning import records_of, small_study

FEATURES = {
    "age": {"unit": "years", "range": [0, 100]},
    "sex": {"categories": ["f", "m"]},
    "never": {"range": [0, 1]},
    "same": {"range": [0, 10]},
}


def table(count=200, **keys):
    random = np.random.default_rng(0)
    ages, male = random.uniform(20, 90, count), random.random(count) < 0.3
    ages[random.random(count) < 0.2] = np.nan
    columns = [ages / 50 - 1, ~male, male, np.full(count, np.nan), np.full(count, 0.4)]
    records = records_of(np.stack(columns, axis=1).astype(np.float32), np.arange(count) % 4 == 0)
    return small_study(data={"features": FEATURES}, **keys), records, ages, male


def summed(study, *every_parts):
    return sum(site_statistics(study, parts, lambda done: None).values for parts in every_parts)


@pytest.mark.parametrize("privacy", [{}, {"epsilon": 1}])
def test_the_cohort_is_the_pooled_training_part_in_the_studys_units(privacy):
    study, records, ages, male = table(privacy=privacy)
    halves = [parts_of(records.take(rows)) for rows in np.split(np.arange(200), 2)]
    cohort, training = Cohort(study, summed(study, *halves)), np.r_[0:70, 100:170]

    assert cohort.records == {"training": 140, "validation": 30, "test": 30}
    assert cohort.class_counts.tolist() == [104, 36]
    age, _, men, never, _ = cohort.columns
    assert (age.name, age.unit, men.name, men.sd) == ("age", "years", "sex=m", None)
    known = ages[training][~np.isnan(ages[training])]
    assert_allclose([age.count, age.mean, age.sd], [len(known), known.mean(), known.std()], 1e-6)
    assert men.mean == pytest.approx(male[training].mean())
    assert (never.count, never.mean, never.sd) == (0, None, None)


def test_scaling_standardises_each_column_and_leaves_constant_and_empty_ones_unstretched():
    study, records, _, _ = table()
    centre, spread = Cohort(study, summed(study, parts_of(records))).scaling()
    varying = records.inputs[:140, :3]
    assert_allclose(centre, [*np.nanmean(varying, axis=0), 0, 0.4], rtol=1e-5)
    assert_allclose(spread, [*np.nanstd(varying, axis=0), 1, 1], rtol=1e-5)


def test_a_statistics_study_describes_every_record():
    study, records, ages, _ = table(goal="statistics")
    age = Cohort(study, summed(study, parts_of(records))).columns[0]
    assert age.mean == pytest.approx(np.nanmean(ages))


def test_each_sequence_counts_once_however_often_it_was_measured():
    study = small_study("events", data={"features": {"a": {"range": [-1, 1]}}, "steps": 4})
    inputs = np.array([[1, 1, 1, 1], [np.nan, 0, np.nan, np.nan], [np.nan] * 4], np.float32)
    parts = parts_of(records_of(inputs[:, :, None], [0, 1, 0]), training=1)
    (column,) = Cohort(study, summed(study, parts)).columns
    assert (column.count, column.mean, column.sd) == (2, 0.5, 0.5)


def test_noise_never_gives_a_wild_scaling_or_a_figure_for_an_empty_column():
    study, records, _, _ = table(privacy={"epsilon": 1})
    exact, random = summed(study, parts_of(records)), np.random.default_rng(0)
    for noise in (0.5, 20, 1e4):
        cohorts = [Cohort(study, random.normal(exact, noise), noise) for _ in range(50)]
        centres, spreads = np.array([cohort.scaling() for cohort in cohorts]).swapaxes(0, 1)
        assert np.abs(centres).max() <= 1 and spreads.min() > 0.05 and spreads.max() <= 1
        assert min(cohort.counts.min() for cohort in cohorts) >= 0
        assert sum(cohort.columns[3].mean is not None for cohort in cohorts) <= 1
