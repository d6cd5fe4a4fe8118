"""python -m benchmarks.fits.quantile_expansion

Fits `_THIRD` and `_FOURTH` in `sied_synth/synthesis/backend/counts.py`, and prints them.

That file draws a count as floor(Q(z)), where z is a standard normal number and Q is the
Cornish-Fisher expansion. The count is exact if Q(z_k) = k for each k, where z_k is the normal
number whose chance of not being reached is that of fewer than k counts. Q is linear in the
coefficients of its last two orders, so they follow from these conditions by least squares.
"""

from typing import NamedTuple

import numpy as np
from scipy import stats

KEEP_CHANCES = np.linspace(0, 0.5, 26)  # 0 stands for Poisson
VARIANCES = np.geomspace(10, 200, 24)  # the expansion is used from 10; by 200 these orders vanish
MOST_SIGMAS = 6  # 32 random bits reach little further


class Steps(NamedTuple):
    """One distribution's conditions, with a row for each count k."""

    terms: np.ndarray
    """(k, 21): what each coefficient adds to Q(z_k)."""
    missing: np.ndarray
    """k, less the orders of Q(z_k) that are known in closed form."""
    chance_per_count: np.ndarray
    """The chance that goes to the wrong count for each unit of error in Q(z_k)."""


def steps_of(keep: float, variance: float) -> Steps:
    lose = 1 - keep
    law = stats.binom(np.ceil(variance / (keep * lose)), keep) if keep else stats.poisson(variance)
    mean, sigma = law.mean(), law.std()
    counts = np.arange(1, int(mean + 2 * MOST_SIGMAS * sigma))
    z = stats.norm.isf(law.sf(counts - 1))
    counts, z = counts[abs(z) < MOST_SIGMAS], z[abs(z) < MOST_SIGMAS]

    spread, skew = keep * lose, lose - keep
    zeroth = (1 + keep) / 3 + skew * z**2 / 6
    first = z * (14 * spread - 2 - (1 + 2 * spread) * z**2) / 72
    second = skew * (2 + spread) * (3 * z**4 + 7 * z**2 - 16) / 1620
    known = mean + sigma * z + zeroth + first / sigma + second / sigma**2
    third = [z**power / sigma**3 for power in (5, 3, 1)]
    fourth = [skew * z**power / sigma**4 for power in (6, 4, 2, 0)]
    terms = [term * spread**power for term in third + fourth for power in (2, 1, 0)]
    return Steps(np.transpose(terms), counts - known, stats.norm.pdf(z) / sigma)


def total_variation(steps: Steps, coefficients: np.ndarray) -> float:
    misplaced = (steps.terms @ coefficients - steps.missing) * steps.chance_per_count
    return float(abs(np.diff(misplaced, prepend=0, append=0)).sum() / 2)


def main() -> None:
    distributions = [steps_of(keep, variance) for keep in KEEP_CHANCES for variance in VARIANCES]
    terms, missing, chance_per_count = map(np.concatenate, zip(*distributions, strict=True))
    # As in a chi-square test, a squared error in a chance is divided by that chance.
    weights = np.sqrt(chance_per_count)
    fitted = np.linalg.lstsq(terms * weights[:, None], missing * weights)[0].round(7)
    for name, rows in ("_THIRD", fitted[:9]), ("_FOURTH", fitted[9:]):
        print(f"{name} = np.array(\n    [")
        for row in rows.reshape(-1, 3):
            print(f"        [{', '.join(f'{each:.7f}' for each in row)}],")
        print("    ],\n    float32,\n)")
    worst = max(total_variation(steps, fitted) for steps in distributions)
    without = max(total_variation(steps, 0 * fitted) for steps in distributions)
    print(f"# Total variation from exact: at most {worst:.1e}, and {without:.1e} without these.")


if __name__ == "__main__":
    main()
