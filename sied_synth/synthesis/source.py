"""A picture to darken."""

import math
from dataclasses import dataclass, replace

import numpy as np

from sied_synth.compiled import Array
from sied_synth.frames.fields import MAX_DN, Triple
from sied_synth.frames.lamps import with_neutral_lamps
from sied_synth.frames.window import Window
from sied_synth.sensor.image import SensorImage
from sied_synth.sensor.state import SensorState
from sied_synth.synthesis import thinning

_MOST_LIFT = 0.005  # of the mean: a quarter of the 2% that a level is promised to
_MOST_SHARED = 0.05  # of a burst frame's variance: the tolerance that its variance is held to


@dataclass(frozen=True, eq=False)
class Source:
    image: SensorImage
    scene: str = ""
    """Tells its scene from every other. Samples carry it."""
    noiseless: bool = False
    """True for a picture that has no noise or fixed pattern of this sensor."""
    captured: SensorImage | None = None
    """The image before its lamps were made neutral, if it has any."""
    for_burst: bool = False
    """A burst's frames all get the source's own noise, which must stay a small part of theirs."""

    @property
    def neutral_share(self) -> float:
        """How much of the mean is left once lamps are neutral."""
        return self.image.expo_dn / self.captured.expo_dn if self.captured else 1.0

    def crop(self, x: int, y: int, width: int, height: int) -> "Source":
        captured = self.captured and self.captured.crop(x, y, width, height)
        image = self.image.crop(x, y, width, height)
        return Source(image, self.scene, self.noiseless, captured, self.for_burst)

    def subsample(self, tiles: int) -> "Source":
        return replace(self, image=self.image.subsample(tiles))

    @property
    def is_clipped(self) -> bool:
        """Whether the camera's lowest value has lifted its shadows enough to matter."""
        image = self.image
        return image.sensor.clips and image.clipping_lift_dn > _MOST_LIFT * image.expo_dn

    def with_neutral_lamps(self, white_balance: Triple | None) -> "Source":
        """A saturated lamp has equal values in all colours, and would be darkened to pink."""
        if self.noiseless:
            return self
        image, black_dn = self.image, self.image.sensor.mean_black_dn
        values = with_neutral_lamps(
            image.values, image.cfa, black_dn, image.sensor.saturation_dn, white_balance
        )
        if values is image.values:
            return self
        return replace(self, image=SensorImage(values, image.window, image.sensor), captured=image)

    def max_scale(self, target: SensorState) -> float:
        """The largest scale that gives a frame no noisier than a real capture."""
        if self.noiseless:
            return math.inf
        own = self.image.sensor
        most = 0.0 if self.is_clipped else thinning.max_scale(own, target)
        if not self.for_burst:
            return most
        by_shot = _MOST_SHARED * target.gain_dn_per_e / own.gain_dn_per_e
        by_read = math.sqrt(_MOST_SHARED * target.read_variance_dn2 / own.read_variance_dn2)
        return min(most, by_shot, by_read)


def noiseless_source(light: Array, window: Window, sensor: SensorState) -> Source:
    """From an (H, W) picture in any linear unit."""
    light = light.clip(0)
    values = np.rint(light * (MAX_DN / max(light.max(), 1e-30))).astype(np.uint16)
    plain = sensor.on_plain_black(np.zeros_like(sensor.black_dn))
    return Source(SensorImage(values, window, plain), noiseless=True)
