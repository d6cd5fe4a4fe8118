"""The clean pictures that the ready model learns from: photographs, and dead leaves."""

from pathlib import Path

import cv2
import numpy as np

from sied_synth.compiled import Array
from sied_synth.errors import InputError
from sied_synth.restoration.ready.leaves import dead_leaves

_MATE = "Aqua Blinds Dune FreshFlower Garden GreenMeadow LadyBird RainDrops Storm TwoWings Wood"
_PLASMA = "BytheWater ColdRipple ColorfulCups DarkestHour EveningGlow FallenLeaf Grey Kite"
_LOMIRI = "Bridge Dragonfly Kleiber Picture_0B Picture_1A Wine aitzgorri free friends greentock"
PHOTOGRAPHS = (
    *(f"backgrounds/mate/nature/{name}.jpg" for name in f"{_MATE} YellowFlower".split()),
    *(
        f"wallpapers/{name}/contents/images/2560x1600.jpg"
        for name in f"{_PLASMA} OneStandsOut Path summer_1am".split()
    ),
    *(
        f"backgrounds/{name}_by_*.jpg"
        for name in f"{_LOMIRI} life picosdeeuropa seeding sunset".split()
    ),
)
"""Under /usr/share, from the Debian packages that `docs/model-card.md` credits."""

# Each is at most half a photograph's own width, where its JPEG blocks and noise are gone.
_WIDTHS = (420, 560, 760, 1000, 1300)
_LEAVES_SIDE = 384
_LEAVES_SHARE = 0.3


class Pictures:
    """uint8 sRGB pictures to draw from. Those with more detail are drawn more often."""

    def __init__(self, photos: list[Array], leaves: int, rng: np.random.Generator) -> None:
        made = [dead_leaves(_LEAVES_SIDE, photos, rng) for _ in range(leaves)]
        detail = np.array([cv2.Laplacian(photo, cv2.CV_32F).std() for photo in photos]) + 1
        shares = [
            *(detail / detail.sum() * (1 - _LEAVES_SHARE)),
            *[_LEAVES_SHARE / leaves] * leaves,
        ]
        self._pictures, self._cumulative = photos + made, np.cumsum(shares)

    def draw(self, rng: np.random.Generator) -> Array:
        return self._pictures[np.searchsorted(self._cumulative[:-1], rng.random())]


def read_photographs(share: Path) -> list[Array]:
    """Each photograph at several sizes, upright and tilted. `share` is usually /usr/share."""
    photos: list[Array] = []
    for pattern in PHOTOGRAPHS:
        if not (found := sorted(share.glob(pattern))):
            raise InputError(
                f"{share / pattern} is missing. Install Debian's mate-backgrounds, "
                "lomiri-wallpapers-16.04, lomiri-wallpapers-20.04 and plasma-workspace-wallpapers."
            )
        photo = np.ascontiguousarray(np.asarray(cv2.imread(str(found[0])))[..., ::-1])
        for view in (photo, _tilted(photo, 10 + len(photos) * 7 % 30)):
            for width in _WIDTHS:
                scale = width / photo.shape[1]
                if scale <= 0.55 and scale * len(view) >= 256:
                    photos.append(cv2.resize(view, None, None, scale, scale, cv2.INTER_AREA))
    return photos


def _tilted(photo: Array, degrees: float) -> Array:
    height, width = photo.shape[:2]
    turn = cv2.getRotationMatrix2D((width / 2, height / 2), degrees, 1)
    flags, border = cv2.INTER_CUBIC, cv2.BORDER_REFLECT
    return np.asarray(cv2.warpAffine(photo, turn, (width, height), None, flags, border))
