"""The kernel's samplers against SciPy."""

import os
import subprocess
import sys

import numba
import numpy as np
import pytest
from scipy import stats

from sied_synth.sensor.rounding import rounding_effect
from sied_synth.sensor.tukey import tukey_sigma
from sied_synth.synthesis.backend.counts import draw_counts, log_none_per_mean
from sied_synth.synthesis.backend.lanes import BLOCK, fill_bits, fill_normal, fill_tukey, row_key


@numba.njit
def random_bits(seed, rows, columns):
    bits = np.empty((rows, columns), np.int32)
    for y in range(rows):
        for x in range(0, columns, BLOCK):
            fill_bits(row_key(seed, y), x, bits[y, x:])
    return bits


@numba.njit
def counts_for(bits, mean, p):
    out, work = np.empty(len(bits), np.int32), np.zeros((3, BLOCK), np.float32)
    for start in range(0, len(bits), BLOCK):
        part = slice(start, start + BLOCK)
        draw_counts(
            mean[part], np.float32(p), log_none_per_mean(np.float32(p)), bits[part], out[part], work
        )
    return out


@numba.njit
def noise_for(bits, shape):
    out = np.empty(len(bits), np.float32)
    if shape:
        fill_tukey(bits, np.float32(shape), out, np.empty_like(out))
    else:
        fill_normal(bits, out)
    return out


def counts(bits, mean, p=0.0):
    return counts_for(bits, np.broadcast_to(np.float32(mean), bits.shape).copy(), p).astype(int)


def even_bits(n):
    """Evenly spread bits, which turn a sampler into its exact distribution."""
    return ((np.arange(n) + 0.5) / n * 2**32).astype(np.uint32).view(np.int32)


def chi_square_p(draws, law):
    edges = np.unique(law.ppf([2e-6, 1e-4, *np.linspace(0.005, 0.995, 100), 1 - 1e-4, 1 - 2e-6]))
    expected = np.diff([0, *law.cdf(edges), 1]) * len(draws)
    seen = np.bincount(np.searchsorted(edges, draws), minlength=len(expected))
    while expected[-1] < 5:
        expected, seen = (np.append(a[:-2], a[-2:].sum()) for a in (expected, seen))
    return stats.chisquare(seen, expected).pvalue


@pytest.mark.parametrize("mean", [0.001, 0.03, 0.3, 3, 9.9, 10.1, 30, 300, 5000, 50_000])
def test_counts_are_poisson(mean):
    draws = counts(random_bits(int(mean * 1000), 2048, 4096).ravel(), mean)
    assert chi_square_p(draws, stats.poisson(mean)) > 1e-4


def test_the_chi_square_sees_a_rounded_gaussian():
    draws = np.rint(np.random.default_rng(0).normal(300, 300**0.5, 2**23))
    assert chi_square_p(draws, stats.poisson(300)) < 1e-4


@pytest.mark.parametrize(
    ("n", "p"),
    [(1, 0.5), (7, 0.3), (39, 0.5), (41, 0.5), (115, 0.1), (10_100, 0.001), (4000, 0.25)],
)
def test_thinned_counts_are_binomial_in_total_variation(n, p):
    draws = counts(even_bits(2**24), n * np.float32(p), p)
    found = np.bincount(draws, minlength=n + 1) / len(draws)
    assert abs(found - stats.binom(n, p).pmf(np.arange(n + 1))).sum() / 2 < 2e-5


@pytest.mark.parametrize("mean", [0.001, 0.5, 9.9])
def test_the_far_tail_is_exact(mean):
    tails = np.array([1e-5, 1e-6, 1e-7, 1e-8, 2e-9])
    bits = (tails * 2**32).astype(np.int32)
    assert counts(bits, mean).tolist() == stats.poisson(mean).isf(tails).tolist()


def test_a_count_does_not_depend_on_its_neighbours():
    bits = random_bits(1, 1, 4096).ravel()
    means = np.random.default_rng(0).choice([0.01, 4, 200], 4096).astype(np.float32)
    mixed = counts(bits, means)
    for mean in np.unique(means):
        assert (mixed == counts(bits, mean))[means == mean].all()


@pytest.mark.parametrize("means", [(0.01, 0.3), (0.01, 0.5), (0.2, 11)])
def test_one_brighter_lane_changes_no_other(means):
    bits = random_bits(2, 4096, BLOCK).ravel()
    bright = np.arange(len(bits)) % (BLOCK + 1) == 0  # in turn at each place in a block
    mixed = counts(bits, np.where(bright, means[1], means[0]))
    assert (mixed == np.where(bright, counts(bits, means[1]), counts(bits, means[0]))).all()


_EVERY_HALF = """
import numba, numpy as np
from sied_synth.instructions import from_half
halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
halves = halves[np.isfinite(halves)]
found = numba.njit(lambda bits: [from_half(each) for each in bits])(halves.view(np.int16))
print(found == halves.tolist())
"""


@pytest.mark.parametrize("processor", [{}, {"NUMBA_CPU_NAME": "generic"}])
def test_every_float16_is_read_exactly(processor):
    command = [sys.executable, "-c", _EVERY_HALF]
    assert subprocess.check_output(command, env=os.environ | processor, text=True) == "True\n"


def test_neighbouring_pixels_and_seeds_are_uncorrelated():
    a, b = (counts(random_bits(s, 2048, 2048).ravel(), 0.7).reshape(2048, -1) - 0.7 for s in (5, 6))
    shifts = [(0, 1), (0, 2), (0, 3), (0, 256), (1, 0), (2, 0), (1, 1)]
    for other in (b, *(np.roll(a, shift, (0, 1)) for shift in shifts)):
        assert abs(np.mean(a * other) / 0.7) < 4.5 / 2048
    for axis in (0, 1):
        assert a.mean(axis).var() * 2048 / 0.7 == pytest.approx(1, abs=4.5 * (2 / 2048) ** 0.5)


@pytest.mark.parametrize("shape", [0, -0.1, 0.001, 0.14])
def test_read_noise_has_scipys_quantiles(shape):
    law = stats.tukeylambda(shape) if shape else stats.norm()
    found = noise_for(even_bits(100_000), shape)
    assert found == pytest.approx(law.isf((np.arange(100_000) + 0.5) / 100_000), abs=1e-3)
    assert not shape or tukey_sigma(shape) == pytest.approx(law.std(), rel=1e-5)


@pytest.mark.parametrize(
    ("sigma", "gain", "electrons"), [(0.3, 0.1, 0), (0.3, 1, 2), (0.4, 0.09, 5)]
)
def test_rounding_effect_against_monte_carlo(sigma, gain, electrons):
    rng, n = np.random.default_rng(0), 4_000_000
    before = 60.2 + rng.normal(0, sigma, n) + gain * rng.poisson(electrons, n)
    bias, added = rounding_effect(np.array([60.2]), sigma, gain, electrons)
    assert np.mean(np.rint(before) - before) == pytest.approx(bias[0], abs=5 * 0.3 / n**0.5)
    assert np.rint(before).var() - before.var() == pytest.approx(added[0], abs=0.002)
