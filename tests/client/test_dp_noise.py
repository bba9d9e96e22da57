import math

import numpy as np
import pytest
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from scipy import stats

from fed_client.dp import noise as module
from fed_client.dp.noise import Noise, grid_of


@pytest.fixture
def noise(monkeypatch):
    """A fixed key, so that the statistical tests give the same answer every time."""
    with monkeypatch.context() as patch:
        patch.setattr(module.os, "urandom", bytes)
        return Noise()


def drawn(noise, size, deviation=1.0, dtype=np.float32):
    values = np.zeros(size, dtype)
    noise.add_to(values, deviation)
    return values


def test_the_words_are_the_aes_256_keystream(noise):
    counter = bytes(12) + (2).to_bytes(4)  # Where GCM starts to encrypt.
    stream = Cipher(algorithms.AES(bytes(32)), modes.CTR(counter)).encryptor()
    assert noise._words(100).tobytes() == stream.update(bytes(400))


def test_the_noise_is_gaussian_out_into_its_tails(noise):
    values = drawn(noise, 20_000_001, 3.0) / 3
    assert stats.kstest(values[:100_000], "norm").pvalue > 0.01
    assert values.std(dtype=np.float64) == pytest.approx(1, abs=6e-4)
    for edge in (1, 2, 3, 4, 4.5):
        expected = len(values) * stats.norm.sf(edge)
        for count in ((values > edge).sum(), (values < -edge).sum()):
            assert abs(count - expected) < 4 * math.sqrt(expected) + 0.004 * expected


@pytest.mark.parametrize("lag", [1, module._CHUNK // 2, module._CHUNK])
def test_entries_are_independent_within_pairs_and_across_chunks(noise, lag):
    values = drawn(noise, 400_000)
    for each in (values, values**2):
        assert abs(np.corrcoef(each[lag:], each[:-lag])[0, 1]) < 0.007


def test_the_tails_reach_past_eight_deviations_without_a_gap(noise, monkeypatch):
    monkeypatch.setattr(noise, "_words", lambda size: np.zeros(size, np.int32))
    assert drawn(noise, 2)[0] == pytest.approx(math.sqrt(2 * 84 * math.log(2)), abs=0.01)
    monkeypatch.setattr(noise, "uniform", lambda size: np.geomspace(1, 2.0**-53, size))
    reached = drawn(noise, 2000)[:1000]
    assert reached.min() < 6.6 and reached.max() > 10.7 and np.diff(reached).max() < 0.02


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("deviation", [1e-5, 0.7, 300])
def test_a_release_lies_on_the_public_grid_whatever_it_hides(noise, dtype, deviation):
    values = np.full(10_001, math.pi * deviation, dtype)
    noise.add_to(values, deviation)
    assert not (values / grid_of(deviation) % 1).any()
    assert values.mean() == pytest.approx(math.pi * deviation, rel=0.02)
    assert values.std() == pytest.approx(deviation, rel=0.03)


def test_sampling_is_uniform(noise):
    draws = noise.uniform(100_000)
    assert stats.kstest(draws, "uniform").pvalue > 0.01
    assert len(np.unique(draws)) == len(draws)


def test_no_two_sources_agree():
    assert (drawn(Noise(), 100) != drawn(Noise(), 100)).mean() > 0.9
