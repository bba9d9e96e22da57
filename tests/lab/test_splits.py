from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fed_client.data.records import Records
from fed_common.errors import FedwardError
from fed_common.wire.names import site_name
from fed_lab.cores import lanes_for
from fed_lab.splits import Split, deal, parse_split


def records(count=1000, classes=2, per_patient=1, inputs=None, **columns):
    groups = np.arange(count) // per_patient
    return Records(
        ids=[f"r{k}" for k in range(count)],
        labels=groups % classes,
        patients=[f"p{group}" for group in groups],
        groups=groups,
        subgroups=np.empty((count, 0), np.int64),
        inputs=np.zeros((count, 1), np.float32) if inputs is None else inputs,
        first_view=np.arange(count),
        view_counts=np.ones(count, np.int64),
        columns=columns,
    )


def sites_of(split, given=None, sites=None, seed=0):
    return deal(given or records(), parse_split(split), sites, seed).sites


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    split=st.sampled_from(["iid", "dirichlet:0.001", "volume:1000", "dirichlet:0.5+volume:10"]),
    sites=st.integers(3, 20),
    patients=st.integers(60, 300),
    per_patient=st.integers(1, 4),
    seed=st.integers(0, 99),
)
def test_every_patient_is_at_exactly_one_site_and_every_site_can_split(
    split, sites, patients, per_patient, seed
):
    whole = records(patients * per_patient, 3, per_patient)
    shares = sites_of(split, whole, sites, seed).values()
    assert len(shares) == sites
    assert sorted(id_ for share in shares for id_ in share.ids) == sorted(whole.ids)
    assert sum(len(set(share.patients)) for share in shares) == patients
    assert min(len(set(share.patients)) for share in shares) >= 3


def test_iid_gives_the_named_sites_the_same_classes():
    shares = sites_of("iid")
    assert list(shares) == ["uto", "swa", "ktt", "kut", "huh"]
    assert {tuple(np.bincount(share.labels)) for share in shares.values()} == {(100, 100)}


def test_a_smaller_alpha_skews_labels_more():
    def spread(alpha):
        deals = (sites_of(f"dirichlet:{alpha}", seed=seed).values() for seed in range(5))
        return np.std([share.labels.mean() for shares in deals for share in shares])

    assert spread(0.1) > spread(2) > spread(100)


def test_volume_skew_sets_the_ratio_of_sizes_and_keeps_the_prevalence():
    shares = list(sites_of("volume:4", records(7000), 3).values())
    assert [len(share) for share in shares] == [4000, 2000, 1000]
    assert {share.labels.mean() for share in shares} == {0.5}


def test_the_seed_decides_the_deal():
    first, again, other = (sites_of("iid", seed=seed)["uto"].ids for seed in (1, 1, 2))
    assert first == again != other


def test_topping_up_a_site_is_reported():
    assert "topped up" in deal(records(), parse_split("dirichlet:0.001"), 5, 0).notes[0]


def test_quality_falls_from_site_to_site_and_the_pool_has_the_same_images():
    images = np.zeros((30, 1, 64, 64), np.uint8)
    images[..., 32:] = 255
    dealt = deal(records(30, inputs=images), parse_split("quality"), 3, 0)
    seen = [share.inputs[share.first_view] for share in dealt.sites.values()]
    damage = [np.abs(batch.astype(int) - images[0]).mean() for batch in seen]
    assert 0 == damage[0] < damage[1] < damage[2]
    assert np.array_equal(dealt.pooled.inputs[dealt.sites["ktt"].first_view], seen[2])
    assert set(np.unique(images)) == {0, 255}


def test_a_column_names_the_sites_whatever_it_holds():
    values = ["St. Mary's", "st mary s", "4", "Zürich", "東京", "<script>", "test-set", " ZÜRICH"]
    shares = sites_of("by:ICU Type", records(80, **{"ICU Type": values * 10}))
    assert len(shares) == 7
    assert {"icu-type-4", "zurich", "script"} < set(shares) and "test-set" not in shares
    assert [site_name(name) for name in shares] == list(shares)
    assert len(shares["zurich"]) == 20


def test_a_patient_under_two_values_stays_whole_and_is_reported():
    cells = ["a"] * 14 + ["b"] * 16 + ["c"] * 15
    dealt = deal(records(45, per_patient=3, site=cells), parse_split("by:site"), None, 0)
    assert [len(share) for share in dealt.sites.values()] == [15, 15, 15]
    assert "1 record" in dealt.notes[0]


def test_terms_join_and_a_column_keeps_its_plus():
    assert parse_split("Dirichlet: 0.1 + volume+quality") == Split(0.1, 10, True)
    assert parse_split("by:CD4+ count+quality") == Split(quality=True, column="CD4+ count")


@pytest.mark.parametrize(
    "typed", ["", "random", "dirichlet:0", "dirichlet:nan", "volume:x", "by:", "by:a+volume"]
)
def test_a_split_that_means_nothing_is_refused(typed):
    with pytest.raises(FedwardError):
        parse_split(typed)


@pytest.mark.parametrize(
    ("split", "cells", "sites", "cause"),
    [
        ("iid", ["a"] * 14, None, "too few"),
        ("iid", ["a"] * 99, 21, "21 sites"),
        ("by:site", ["a", "b", ""] * 9, None, "9 records have no site"),
        ("by:site", [str(k) for k in range(99)], None, "99 different values"),
        ("by:site", ["a", "b", "c"] * 9, 5, "gives 3 sites"),
        ("by:site", ["a", "b"] * 9 + ["typo"], None, "typo"),
    ],
)
def test_an_impossible_deal_names_its_cause(split, cells, sites, cause):
    with pytest.raises(FedwardError, match=cause):
        sites_of(split, replace(records(len(cells)), columns={"site": cells}), sites)


def test_even_sites_get_a_core_each_and_a_dominant_site_gets_them_all():
    even = lanes_for({"a": 30, "b": 25, "c": 25, "d": 20}, 2)
    assert {lane.threads for lane in even.values()} == {1}
    assert even["a"] == even["d"] != even["b"] == even["c"]
    skewed = lanes_for({"a": 80, "b": 10, "c": 10}, 2)
    assert {(lane.number, lane.threads) for lane in skewed.values()} == {(0, 2)}


@pytest.mark.parametrize("cores", [1, 2, 3, 16, 64])
def test_lanes_never_ask_for_more_threads_than_there_are_cores(cores):
    lanes = lanes_for({f"s{k}": 10 + k for k in range(7)}, cores)
    assert sum(lane.threads for lane in set(lanes.values())) <= cores
