"""From the samples' measurements to a band's checks."""

from sied_synth.report.page import Table
from sied_synth.sensor.documents import LeftOut
from sied_synth.storage.documents import Model
from sied_synth.verification.estimate import SIGMAS, UNKNOWN, Estimate, Status, judge, pooled
from sied_synth.verification.measure import Measurement
from sied_synth.verification.real.check import RealCheck

LEVEL_TOLERANCE, NOISE_TOLERANCE = 0.05, 0.10
"""Both are 5% in amplitude, which is about what a good lux meter can tell."""
PAPER_KL = 0.06
"""The paper reports its datasets' KL as under this."""
SAMPLE_SIGMAS = 6.5
"""For single samples, of which a dataset has thousands."""


class BandVerdict(Model):
    """`docs/verification.md` defines each figure."""

    band: str
    samples: int
    kl: float | None = None
    kl_mean: float | None = None
    kl_brighter: float | None = None
    kl_darker: float | None = None
    level_ratio: float | None = None
    level_se: float | None = None
    noise_ratio: float | None = None
    noise_se: float | None = None
    kl_same_scene: float | None = None
    checks: dict[str, Status]


class Problem(Model):
    sample: str
    reason: str


class Verdict(Model):
    """What `verify` found. `docs/verification.md` explains each attribute."""

    passed: bool
    verdict: str
    bands: list[BandVerdict]
    problems: list[Problem]
    checked_against_real_frames: bool
    causes: list[str]
    covered: list[str]
    not_covered: list[str]
    to_shoot: list[str]
    real: list[RealCheck]
    unused_frames: list[LeftOut]

    def __repr__(self) -> str:
        basis = (
            "checked against real frames"
            if self.checked_against_real_frames
            else "self-consistent only"
        )
        outcome = f"Passed: {basis}" if self.passed else "Failed: see its causes"
        return f"<Verdict on {sum(band.samples for band in self.bands)} samples. {outcome}.>"

    def table(self) -> Table:
        def cell(band: BandVerdict, key: str, error: float | None = None) -> str:
            value = getattr(band, key)
            text = "-" if value is None else f"{value:.4f}" if key[:2] == "kl" else f"{value:.3f}"
            text += "" if error is None else f" ± {error:.3f}"
            return f"{text} {band.checks.get(key, '')}".strip()

        rows = [
            ("samples", *(str(band.samples) for band in self.bands)),
            ("level_ratio", *(cell(band, "level_ratio", band.level_se) for band in self.bands)),
            ("noise_ratio", *(cell(band, "noise_ratio", band.noise_se) for band in self.bands)),
        ]
        for key in ("kl_same_scene", "kl", "kl_mean", "kl_brighter", "kl_darker"):
            label = f"{key} (paper: {PAPER_KL})" if key == "kl_mean" else key
            rows.append((label, *(cell(band, key) for band in self.bands)))
        return Table(("", *(band.band for band in self.bands)), rows)


def level_of(measurements: list[Measurement]) -> Estimate:
    """Both ways together, unless one fails alone: lifted shadows move them opposite ways."""
    ways = [pooled([m.by_mean for m in measurements]), pooled([m.by_slope for m in measurements])]
    failed = [way for way in ways if judge(way, LEVEL_TOLERANCE) == "failed"]
    return min(failed, key=lambda way: way.error) if failed else pooled(ways)


def noise_of(measurements: list[Measurement]) -> Estimate:
    """The worst signal bin that is decided, or else the most precise."""
    bins = sorted({index for each in measurements for index in each.noise})
    found = [pooled([m.noise[index] for m in measurements if index in m.noise]) for index in bins]
    failed = [each for each in found if judge(each, NOISE_TOLERANCE) == "failed"]
    precise = [each for each in found if SIGMAS * each.error <= NOISE_TOLERANCE / 2]
    if decided := failed or precise:
        return max(decided, key=lambda each: abs(each.ratio - 1))
    return min(found, key=lambda each: each.error, default=UNKNOWN)
