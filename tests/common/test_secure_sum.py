from dataclasses import replace

import numpy as np
import pytest
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from fed_common.secure_sum import shamir
from fed_common.secure_sum.fixed_point import (
    OutOfRange,
    Scaled,
    Wide,
    bounds_of,
    bounds_ring,
    scale_for,
)
from fed_common.secure_sum.masks import Masks
from fed_common.secure_sum.server import AttemptFailed
from fed_common.secure_sum.site import SiteSum
from fed_common.secure_sum.terms import UnsafeSum, derive, threshold
from fed_common.wire.messages import KeyList, Revealed, Sealed, Signatures, Survivors
from fed_common.wire.names import MAX_SITES
from support.sums import MOVES, Attempt, task_for

seeded = settings(derandomize=True, max_examples=60, deadline=None, database=None)


def wide_sum(values, ring, **how):
    return ring.decode(
        Attempt(ring, {s: ring.encode(v) for s, v in values.items()}, **how).finish()
    )


def weighted_mean(values, weights, segments, leaves):
    """The two sums of an update: bounds, then the values at the scale that they give."""
    own = {site: bounds_of(values[site], weights[site], segments) for site in values}
    ring = Scaled(segments, scale_for(wide_sum(own, bounds_ring(segments))))
    assert all(map(ring.fits, own.values()))
    vectors = {site: ring.encode(values[site], weights[site]) for site in values}
    return *ring.decode(Attempt(ring, vectors, leaves).finish()), ring


def five(**how):
    ring = Wide(4, 20)
    return Attempt(ring, {site: ring.encode(np.ones(4)) for site in "abcde"}, **how)


@seeded
@given(
    sites=st.integers(3, 9),
    segments=st.lists(st.integers(1, 40) | st.just(70_001), min_size=1, max_size=4),
    data=st.data(),
)
def test_the_secure_mean_is_the_plain_weighted_mean_within_the_step(sites, segments, data):
    random = np.random.default_rng(data.draw(st.integers(0, 2**32)))
    names = [f"s{number}" for number in range(sites)]
    sizes = np.repeat(10.0 ** random.integers(-7, 5, len(segments)), segments)
    values = {s: (random.normal(size=sum(segments)) * sizes).astype(np.float32) for s in names}
    weights = {site: data.draw(st.integers(1, 10**6) | st.floats(0.01, 100)) for site in names}
    spare = sites - threshold(sites, 3)
    leaves = data.draw(
        st.dictionaries(st.sampled_from(names), st.sampled_from(MOVES), max_size=spare)
    )
    mean, weight, ring = weighted_mean(values, weights, segments, leaves)

    summed = [site for site in names if leaves.get(site, "sign") in ("sign", "reveal")]
    exact = sum(weights[site] * values[site].astype(float) for site in summed)
    steps = np.repeat(np.ldexp(1.0, np.negative(ring.scale[:-1])), segments)
    float32_rounding = np.abs(exact) * 2.0**-23
    assert (
        np.abs(mean * np.float64(weight) - exact) <= len(summed) * steps / 2 + float32_rounding
    ).all()
    assert abs(weight - sum(map(weights.get, summed))) <= sites * 2.0 ** -ring.scale[-1]


def test_huge_beside_tiny_weights_and_a_million_records_neither_clip_nor_wrap():
    values = {site: np.array([1e4, -1e4, 1e-6], np.float32) for site in "abc"}
    mean, weight, _ = weighted_mean(values, {"a": 10**6, "b": 10**6, "c": 1}, (2, 1), {})
    assert weight == 2_000_001
    np.testing.assert_allclose(mean, values["a"], rtol=1e-6)


def test_the_most_sites_all_at_their_bound_still_fit_the_ring():
    values = np.array([1 - 2**-24, -(1 - 2**-24)], np.float32)
    ring = Scaled((2,), scale_for(MAX_SITES * bounds_of(values, 1.0, (2,))))
    words = np.concatenate([chunk.copy() for chunk in ring.encode(values, 1.0)])
    mean, weight = ring.decode(words * np.uint32(MAX_SITES))
    assert weight == MAX_SITES
    np.testing.assert_allclose(mean, values, rtol=1e-6)


@seeded
@given(st.lists(st.integers(-(2**34), 2**34), min_size=3, max_size=6))
def test_counts_are_summed_exactly(counts):
    values = {f"s{number}": np.array([count], float) for number, count in enumerate(counts)}
    assert wide_sum(values, Wide(1, 20)).tolist() == [sum(counts)]


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf, 1e30])
def test_what_the_ring_cannot_hold_stops_at_the_site(bad):
    with pytest.raises(OutOfRange):
        bounds_of(np.array([0, 1, bad], np.float32), 1.0, (1, 2))
    with pytest.raises(OutOfRange):
        Wide(2, 20).check(np.array([0, bad]))


def test_a_scale_that_would_wrap_does_not_fit():
    bounds = bounds_of(np.ones(1, np.float32), 1.0, (1,))
    assert Scaled((1,), [30, 30]).fits(bounds)
    assert not Scaled((1,), [31, 30]).fits(bounds)


def test_what_the_server_gets_from_one_site_looks_uniform_even_without_its_self_mask():
    ring = Scaled((200_000,), [20, 20])
    attempt = Attempt(ring, {s: ring.encode(np.zeros(200_000, np.float32), 1) for s in "abc"})
    attempt.finish()
    received = np.frombuffer(b"".join(attempt.seen["a"]), ring.word)
    site, stripped = attempt.sites["a"], received.copy()
    Masks([(derive(site._seed, site._session, "self mask", "a"), -1)]).apply(stripped)
    plain = np.concatenate([c.copy() for c in ring.encode(np.zeros(200_000, np.float32), 1)])

    def chance_if_uniform(words):
        places = words.view(np.uint8).reshape(-1, 4).T
        return min(stats.chisquare(np.bincount(each, minlength=256)).pvalue for each in places)

    assert chance_if_uniform(received) > 1e-8
    assert chance_if_uniform(stripped) > 1e-8
    assert chance_if_uniform(plain) < 1e-8
    assert abs(np.corrcoef(received[1:], received[:-1])[0, 1]) < 0.015


def test_a_mask_is_the_aes_256_ctr_keystream_however_it_is_chunked():
    key, words = bytes(range(32)), np.zeros(100_003, "<u4")
    masks = Masks([(key, 1)])
    for chunk in np.split(words, [1, 6, 99_000]):
        masks.apply(chunk)
    ctr = Cipher(algorithms.AES256(key), modes.CTR((2).to_bytes(16))).encryptor()
    assert words.tobytes() == ctr.update(bytes(words.nbytes))


@seeded
@given(st.binary(min_size=32, max_size=32), st.permutations(range(1, 8)), st.integers(2, 7))
def test_any_threshold_of_shares_gives_the_secret_and_one_fewer_does_not(secret, order, needed):
    shares = shamir.split(secret, 7, needed)

    def recovered(holders):
        return shamir.combine([shares[h - 1] for h in holders], shamir.weights(holders))

    assert recovered(order[:needed]) == secret
    assert recovered(order[: needed - 1]) != secret


@pytest.mark.parametrize("move", MOVES[1:])
def test_too_many_dropouts_fail_the_attempt(move):
    with pytest.raises(AttemptFailed):
        five(leaves={"a": move, "b": move}).finish()


def test_an_upload_that_breaks_off_fails_the_attempt_before_anyone_signs():
    attempt = five()
    attempt.vectors["c"] = [np.zeros(2, "<u8")]
    with pytest.raises(AttemptFailed, match="broke off"):
        attempt.finish()
    assert not attempt.saved


def test_a_false_share_is_worked_around_or_fails_the_attempt_and_never_changes_the_sum():
    def unmasked(liars):
        attempt = five()
        signatures = attempt.sign()
        for site, role in attempt.sites.items():
            shares = role.reveal(signatures).shares | ({"c": bytes(33)} if site in liars else {})
            attempt.server.take_revealed(site, Revealed(shares=shares))
        return attempt.ring.decode(attempt.server.unmask())

    assert unmasked("b").tolist() == [5] * 4
    with pytest.raises(AttemptFailed, match="do not fit"):
        unmasked("ab")


def test_a_site_refuses_a_sum_of_too_few():
    attempt = five()
    pair = KeyList(adverts={site: attempt.sites[site].advert for site in "ab"})
    with pytest.raises(UnsafeSum, match="3 are needed"):
        attempt.sites["a"].share(pair)
    attempt = five()
    attempt.upload()
    with pytest.raises(UnsafeSum, match="4 are needed"):
        attempt.sites["a"].sign(Survivors(sites=["a", "b", "c", "c"]), print)


def test_a_site_refuses_keys_that_the_server_made_for_a_peer():
    attempt = five()
    forged = SiteSum(attempt.terms, "b", five().keys["b"], None).advert
    keys = KeyList(adverts=attempt.advertise().adverts | {"b": forged})
    with pytest.raises(UnsafeSum, match="b's keys"):
        attempt.sites["a"].share(keys)


@pytest.mark.parametrize("task", [task_for(model=b"x" * 32), task_for(round_=2)])
def test_sites_that_were_shown_different_models_or_rounds_do_not_sum(task):
    attempt = five()
    other = SiteSum(replace(attempt.terms, task=task), "b", attempt.keys["b"], None)
    keys = KeyList(adverts=attempt.advertise().adverts | {"b": other.advert})
    with pytest.raises(UnsafeSum):
        attempt.sites["a"].share(keys)
    with pytest.raises(UnsafeSum):
        attempt.server.take_advert("b", other.advert)


def test_a_share_reflected_to_its_sender_does_not_open():
    attempt = five()
    shares = attempt.share()
    reflected = Sealed(shares=shares["a"].shares | {"b": shares["b"].shares["a"]})
    with pytest.raises(UnsafeSum, match="altered"):
        attempt.sites["a"].mask(reflected)


def test_a_server_that_tells_sites_different_survivors_gets_no_shares():
    attempt = five()
    attempt.upload()
    told = {site: list("abcde" if site in "abc" else "bcde") for site in "abcde"}
    signatures = {
        site: role.sign(Survivors(sites=told[site]), lambda _: None).signature
        for site, role in attempt.sites.items()
    }
    for site, shown in (("a", "abcde"), ("b", "abc"), ("d", "de")):
        with pytest.raises(UnsafeSum):
            attempt.sites[site].reveal(Signatures(signatures={s: signatures[s] for s in shown}))


def test_a_site_signs_and_reveals_once_so_never_gives_both_kinds_of_share():
    attempt = five()
    signatures = attempt.sign()
    attempt.sites["a"].reveal(signatures)
    with pytest.raises(UnsafeSum, match="out of turn"):
        attempt.sites["a"].reveal(signatures)
    with pytest.raises(UnsafeSum, match="out of turn"):
        attempt.sites["b"].sign(Survivors(sites=list("bcde")), print)


def test_a_site_that_has_signed_joins_only_exactly_that_set():
    def retry(signed, **how):
        attempt = five(**how)
        attempt.sites["a"] = SiteSum(attempt.terms, "a", attempt.keys["a"], list(signed))
        return attempt.ring.decode(attempt.finish())

    assert retry("abcde").tolist() == [5] * 4
    with pytest.raises(UnsafeSum, match="other sites"):
        retry("abcd")
    with pytest.raises(UnsafeSum, match="second survivor set"):
        retry("abcde", leaves={"e": "upload"})
