"""What a comparison found, and its tables."""

import numpy as np
from scipy.special import stdtrit

from sied_synth.report.page import Table
from sied_synth.restoration.comparing.training import Schedule
from sied_synth.restoration.scoring.results import Scores
from sied_synth.storage.documents import FORMAT_VERSION, Model, Sealed

ALL = "all"
"""The band of all pairs together."""
_CHANCE = 0.05  # the usual level of a test
_KEYS = "psnr", "ssim", "psnr_scaled", "ssim_scaled"


class NetworkScores(Model):
    noise: str
    seed: int
    bands: dict[str, Scores]
    """The mean over each band's pairs."""


class Comparison(Sealed):
    """The scores of one network for each noise model and seed."""

    format_version: int = FORMAT_VERSION
    recipe: str
    """A hash of the data and the schedule."""
    schedule: Schedule
    pairs: dict[str, int]
    """How many each band has."""
    networks: list[NetworkScores]
    left_out: dict[str, str]
    doubted: dict[str, str]

    def __repr__(self) -> str:
        return f"<Comparison of {len(self.networks)} networks: {', '.join(self.noises)}>"

    @property
    def noises(self) -> list[str]:
        return list(dict.fromkeys(each.noise for each in self.networks))

    def scores(self, noise: str, band: str = ALL, key: str = "psnr_scaled") -> list[float]:
        """One for each seed."""
        return [getattr(each.bands[band], key) for each in self.networks if each.noise == noise]

    def ranking(self) -> list[str]:
        """The noise models by their mean PSNR after the brightness factor, the best first."""
        return sorted(self.noises, key=lambda noise: -np.mean(self.scores(noise)))

    def lead(self, noise: str, other: str) -> list[float]:
        """For each seed, the dB by which `noise` is ahead. A seed's networks share their start."""
        return [a - b for a, b in zip(self.scores(noise), self.scores(other), strict=True)]

    def table(self) -> Table:
        """Each cell is the mean over the seeds, with their standard deviation."""
        first, bands = self.noises[0], list(self.pairs)
        head = ["Noise model", *(f"PSNR {band}" for band in bands)]
        rows = [
            [
                noise,
                *(with_spread(self.scores(noise, band)) for band in bands),
                "-" if noise == first else with_spread(self.lead(noise, first), "+"),
                with_spread(self.scores(noise, key="ssim_scaled"), digits=4),
                with_spread(self.scores(noise, key="psnr")),
                with_spread(self.scores(noise, key="ssim"), digits=4),
            ]
            for noise in self.noises
        ]
        return Table([*head, f"Against {first}", "SSIM", "PSNR unscaled", "SSIM unscaled"], rows)

    def numbers(self) -> Table:
        """A row for each network and band."""
        rows = [
            [each.noise, str(each.seed), band, *(f"{getattr(scores, k):.5f}" for k in _KEYS)]
            for each in self.networks
            for band, scores in each.bands.items()
        ]
        return Table(["noise", "seed", "band", *_KEYS], rows)

    def summary(self) -> str:
        """The best model, and whether its lead over the next is more than the seeds' spread."""
        best, *others = self.ranking()
        score = f"{np.mean(self.scores(best)):.2f} dB"
        if not others:
            return f"{best} scores {score}."
        lead = self.lead(best, others[0])
        if len(lead) == 1:
            verdict = "One seed can't tell that from chance"
        elif is_beyond_chance(lead):
            verdict = f"Over {len(lead)} seeds, that is beyond chance"
        else:
            verdict = f"Over {len(lead)} seeds, that may be chance"
        return f"{best} scores {score}, {with_spread(lead)} dB over {others[0]}. {verdict}."


def is_beyond_chance(leads: list[float]) -> bool:
    """By a paired, two-sided t test."""
    error = np.std(leads, ddof=1) / len(leads) ** 0.5
    return bool(abs(np.mean(leads)) > stdtrit(len(leads) - 1, 1 - _CHANCE / 2) * error)


def with_spread(values: list[float], sign: str = "", digits: int = 2) -> str:
    mean = f"{np.mean(values):{sign}.{digits}f}"
    return f"{mean} ± {np.std(values, ddof=1):.{digits}f}" if len(values) > 1 else mean
