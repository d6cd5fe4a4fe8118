"""The kernel's arguments: flat arrays and float32 numbers, which is all that numba takes."""

from typing import NamedTuple

from numpy import float32

from sied_synth.compiled import Array
from sied_synth.sensor.planes import Plane

VARIANCE_PLANES = 5
"""Two calibrated ISOs' noise maps for the target, two for the source, and the dark current."""


class Light(NamedTuple):
    """From source DN to target electrons."""

    source: Plane
    black: Array
    """(p, W) float32."""
    pattern: tuple[Plane, ...]
    """Weighted float16 maps. A weight of 0 leaves one out, here and everywhere."""
    e_per_dn: float32
    keep: float32
    """Target electrons over source electrons."""
    binomial: bool
    """Thin the source's own counts, or else draw Poisson counts as if it were noiseless."""
    pooling_sigma_e: float32
    """The source's read noise where its shadows must be pooled, else 0."""


class Dark(NamedTuple):
    """What every sensor adds, in the target's DN."""

    gain: float32
    columns: Array
    """(p, W) float32: black, and the column noise unless `Effects` has it."""
    rows: Array
    """(H,) float32: likewise."""
    pattern: tuple[Plane, ...]
    bank: Plane
    bank_rows: Array
    """(H,) int64. This and the next are those of a `BankNoise`."""
    bank_columns: Array
    gaussian: float32
    tukey: float32
    tukey_shape: float32
    pixel_share: float32
    """The share of the pixel noise's variance that is to be added."""
    share_per_uncounted_e: float32
    """What that share grows by for a source electron that went into no count."""
    saturation: float32


class Effects(NamedTuple):
    """What only some sensors add. For the others, the kernel is compiled without these steps."""

    gain_map: Plane
    rows_e: Array
    """Row and column noise in electrons, since the gain map multiplies them too."""
    columns_e: Array
    dark_current: Plane
    """Weighted by the seconds that are added."""
    tap_offsets: Array
    """(n, 2) int64: x and y."""
    tap_weights: Array
    """Filled up with zeros to a multiple of five."""
    reach: int
    """The filter's, in pixels."""
    share_maps: tuple[Plane, ...]
    """These are added to `Dark.pixel_share`."""
    live: Plane
    lookup: Array
    """This and the next are `Readout.lookup`, with the starts as (p, W). Empty without one."""
    lookup_starts: Array
