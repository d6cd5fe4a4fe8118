"""Darkening a real capture without counting its noise twice.

A real source has shot noise already. If each of its electrons is kept with the same chance, the
counts that remain are exactly Poisson again, at the lower mean. This is binomial thinning.

The source's read noise is scaled down with its light, and comes along. So only the rest of the
target's read noise is added, and a source can be used only while there is such a rest.
"""

import math
from dataclasses import dataclass

from sied_synth.sensor.state import SensorState
from sied_synth.synthesis.forward import ArrayLibrary, Values
from sied_synth.synthesis.terms import NoiseTerms, Variances, model_variances

POOLED_PIXELS = 15
"""How many pixels of one colour, along a row, give the level of a shadow."""
SHADOW_SIGMAS = 2.0  # under this many read sigmas, one pixel's count is mostly unknown
OUTLIER_SIGMAS = 5.0  # a pixel further from its neighbours' mean is detail, and is not pooled

# Thinning's own noise in a shadow, as a share of the pixel noise that is added:
_SHADOW_SHARE_IGNORED = 1e-3  # under this it is not worth a square root for each pixel
_SHADOW_SHARE_POOLED = 0.5  # over this, one pixel's error could exceed all that is left to add

_BROUGHT_SHARE_IGNORED = 0.003  # under this, even a source pixel 3 times as noisy brings under 3%

# A source at an unsupported ISO has noise that is only guessed. It is used where that can't matter:
_GUESS_MOST_KEPT = 0.05  # of its electrons, so that an error in its gain does little
_GUESS_SAFETY = 3  # times its guessed read noise must bring no more than...
_GUESS_MOST_SHARE = 0.02  # ...this share of the target's variance
_HIDDEN_SHARE = 0.04  # of the shot noise's variance, which is the tolerance of a sample's variance
_UNSEEN_ROW_SHARE = 0.1  # of a row mean's sampling variance: row noise too weak to measure


@dataclass(frozen=True)
class Thinning:
    keep: float
    """The chance that an electron is kept."""
    to_add: Variances
    """The target's read noise, less what the source brings."""
    share_per_uncounted_e: float
    """Read noise makes a shadow's count uncertain. Each electron too few that is thinned leaves
    shot noise missing, which the pixel noise makes up. One too many does the opposite."""
    pooling_sigma_e: float
    """The source's read noise if its shadows must be pooled, else 0."""
    period: int

    def apply(self, electrons: Values, arrays: ArrayLibrary) -> tuple[Values, Values, Values]:
        """The scaled electrons, thinning's own noise, and the extra share of pixel noise."""
        estimate = self._pooled(electrons, arrays) if self.pooling_sigma_e else electrons
        whole = estimate.clip(0).round()
        noise = arrays.binomial(whole, self.keep) - self.keep * whole
        return self.keep * electrons, noise, self.share_per_uncounted_e * (estimate - whole)

    def _pooled(self, electrons: Values, arrays: ArrayLibrary) -> Values:
        """In shadows, the mean of a pixel's neighbours in place of its own value."""
        reach, sigma = POOLED_PIXELS // 2 * self.period, self.pooling_sigma_e
        pooled, inner = 1 * electrons, electrons.shape[1] - 2 * reach
        if inner > 0:
            around = (electrons[:, x : x + inner] for x in range(0, 2 * reach + 1, self.period))
            mean, own = sum(around) / POOLED_PIXELS, electrons[:, reach:-reach]
            shadow = (mean < SHADOW_SIGMAS * sigma) & (abs(own - mean) < OUTLIER_SIGMAS * sigma)
            pooled[:, reach:-reach] = arrays.where(shadow, mean, own)
        return pooled


def plan_thinning(source: SensorState, noise: NoiseTerms, scale: float) -> Thinning:
    """For a source whose DN above black are multiplied by `scale`."""
    gain = noise.sensor.gain_dn_per_e
    keep = min(scale * source.gain_dn_per_e / gain, 1.0)
    wanted = model_variances(noise)
    row = max(wanted.row - scale**2 * source.row_sigma_dn**2, 0)
    column = max(wanted.column - scale**2 * source.column_sigma_dn**2, 0)
    brought, departure = scale**2 * source.read_variance_dn2, wanted.departure
    pixel = max(wanted.pixel + wanted.row + wanted.column - brought - row - column, 0)
    if brought > _BROUGHT_SHARE_IGNORED * wanted.pixel:
        departure = departure.plus(source.variance_departure().times(-(scale**2)))

    read_e = math.sqrt(source.read_variance_dn2) / source.gain_dn_per_e
    variance_per_e = keep * (1 - keep) * gain**2 * noise.sensor.filter_power
    shadow_share = read_e * variance_per_e / max(pixel, 1e-30)
    model_pixel = max(wanted.pixel, 1e-30)
    return Thinning(
        keep=keep,
        to_add=Variances(pixel, row, column, departure),
        share_per_uncounted_e=(
            variance_per_e / model_pixel if shadow_share > _SHADOW_SHARE_IGNORED else 0.0
        ),
        pooling_sigma_e=read_e if shadow_share > _SHADOW_SHARE_POOLED else 0.0,
        period=source.period,
    )


def max_scale(source: SensorState, target: SensorState, darkest_dn: float = 0.0) -> float:
    """The largest scale at which a real source's own noise fits inside the target's.

    If no part of the result is darker than `darkest_dn`, its shot noise hides a little more.
    """
    keeps_all = target.gain_dn_per_e / source.gain_dn_per_e
    brought, room = source.read_variance_dn2, target.analog_variance_dn2
    if not source.supported:
        by_read = math.sqrt(_GUESS_MOST_SHARE * room / brought) / _GUESS_SAFETY
        return min(_GUESS_MOST_KEPT * keeps_all, by_read)
    room += _HIDDEN_SHARE * target.gain_dn_per_e * target.filter_power * darkest_dn
    # A pooled shadow's count is still uncertain, so its shot noise needs a margin. Solve for s:
    #     brought s^2 + margin s (1 - s / keeps_all) = room
    margin = target.gain_dn_per_e * math.sqrt(brought / POOLED_PIXELS)
    discriminant = margin**2 + 4 * (brought - margin / keeps_all) * room
    by_read = 2 * room / (margin + math.sqrt(max(discriminant, 0)))
    unseen_rows = _UNSEEN_ROW_SHARE * target.pixel_sigma_dn**2 / target.camera.width
    by_rows = math.sqrt((target.row_sigma_dn**2 + unseen_rows) / max(source.row_sigma_dn**2, 1e-30))
    return min(keeps_all, by_read, by_rows)
