"""A torch Dataset with fresh noise, for users' own training loops."""

import logging
from typing import get_args

import numpy as np
from torch.utils.data import Dataset

from sied_synth.arguments import as_path, one_of, whole_number
from sied_synth.dataset.capture import Capture
from sied_synth.errors import InputError
from sied_synth.frames.scenes import Split
from sied_synth.frames.window import Window
from sied_synth.restoration.data.crops import Crops, draw_box
from sied_synth.restoration.data.items import Item, ItemFormat
from sied_synth.restoration.data.pairs import Pair, PairSet, open_pairs
from sied_synth.sensor.profile import ProfileArgument, as_profile
from sied_synth.storage.files import PathArgument
from sied_synth.synthesis.alignment import DrawnRecipe
from sied_synth.synthesis.moments import light_of, noise_law
from sied_synth.synthesis.sample import MAX_BURST, burst_of, synthesise

log = logging.getLogger(__name__)

_MOST_DRAWS = 200  # references that are tried for an item, before the band counts as out of reach


class FreshNoise(Dataset[Item]):
    """Crops of a dataset's references, each darkened with its own level, ISO and noise.

    An item depends only on `seed`, `epoch` and its index, so any number of DataLoader workers
    gives the same items. It is a dict of:

    - `low`: the (1, H, W) float32 mosaic, in the sensor's CFA phase. Black is at 0 and white at 1,
      the fixed pattern is removed, and negative values are kept.
    - `clean`: the true light, in `low`'s units. It is the reference over `amplification`, so a
      noisy reference leaves some of its noise in it.
    - `shot_scale` and `read_variance`: the variance of `low` is about
      ``shot_scale * clean + read_variance``, unless the camera clips it. They are (1, 1, 1), or
      shaped as `clean` for a camera whose noise varies by place.
    - `reference`: the (3, H, W) uint8 sRGB picture.
    - `iso` and `electrons`: what was drawn. `electrons` is the whole frame's mean.
    - `scene`: its name. `corner` is the crop's (x, y) in the reference, and `origin` on the sensor.
    - `cfa`, `white_balance` and `color_matrix`: what it takes to render a result. Where the
      references hold gain maps, `lens_shading` multiplies the light first.

    Parameters
    ----------
    dataset : path
        A folder that `generate` wrote. Its settings, such as the noise model, apply here too.
    split : {"train", "test"}
    crop : int
        Mosaic pixels a side, a multiple of the CFA's period. Smaller references are left out, with
        a warning. If all are smaller, the crop is cut down to what they all hold.
    length : int
        Items in an epoch.
    seed : int
    band : str or (low, high), optional
        The default is all of the dataset's.
    profile : Profile or path, optional
        Needed only if the dataset has been moved away from it.
    packed : bool
        Give a Bayer mosaic as (4, H / 2, W / 2) planes: R, the G of R's rows, the other G, and B.
    frames : int
        Over 1, `low` is a burst with a first axis of this length. Its frames share their scene,
        level, ISO and fixed pattern, and each has temporal noise of its own.

    Attributes
    ----------
    epoch : int
        Change it between passes, for new crops.

    Raises
    ------
    InputError
        If the split is empty, the dataset's profile can't be found, or `packed` is asked of a
        camera that is not Bayer.

    Examples
    --------
    >>> ss.FreshNoise("dataset", crop=128)[0]["low"].shape
    torch.Size([1, 128, 128])
    >>> burst = ss.FreshNoise("dataset", crop=128, packed=True, frames=3)[0]
    >>> burst["low"].shape, burst["clean"].shape
    (torch.Size([3, 4, 64, 64]), torch.Size([4, 64, 64]))
    """

    def __init__(
        self,
        dataset: PathArgument = "dataset",
        split: Split = "train",
        crop: int = 512,
        length: int = 10_000,
        seed: int = 0,
        band: str | tuple[float, float] | None = None,
        profile: ProfileArgument | None = None,
        packed: bool = False,
        frames: int = 1,
    ) -> None:
        one_of("split", split, get_args(Split))
        self.crop = whole_number("crop", crop, 1)
        self.length, self.seed = whole_number("length", length, 0), whole_number("seed", seed, 0)
        self.frames, self.epoch = whole_number("frames", frames, 1, MAX_BURST), 0
        pairs = open_pairs(
            as_path("dataset", dataset), None if profile is None else as_profile(profile)
        )
        pairs = pairs.in_band(band).only(lambda pair: pair.split == split)
        if not (pairs.pairs and pairs.profile and pairs.dataset):
            raise InputError(f"{dataset} has no {split} samples, or its profile is not at hand.")
        if self.crop % (period := len(pairs.profile.camera.pattern)):
            raise InputError(f"crop={crop} must be a multiple of the CFA's period, {period}.")
        self._format, self._period = ItemFormat.of(pairs, packed), period
        pairs, self._size = _of_one_size(pairs, self.crop, period)
        self._crops = Crops(pairs, fresh=True)

    def __repr__(self) -> str:
        return f"<FreshNoise: {self.length} crops of {self.crop} from {self._crops.pairs.folder}>"

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, index: int) -> Item:
        epoch = whole_number("epoch", self.epoch, 0)
        rng = np.random.default_rng([self.seed, epoch, range(self.length)[index]])
        pair, drawn = self._draw(rng)
        assert pair.entry
        box = draw_box(Window(*pair.entry.crop, self._period), self._size, rng)
        source, tags = self._crops.source(pair, box)
        recipe = drawn.recipe
        samples = [synthesise(each, source) for each in burst_of(recipe, self.frames)]
        window, sensor = source.image.window, samples[0].image.sensor
        return self._format.item(
            [Capture(tags, sample.image.values, window, sensor) for sample in samples],
            light_of(source, recipe.scale / sensor.span_dn, sensor),
            noise_law(samples[0].noise, window, recipe.black_drift_e),
            self._crops.picture(pair, box),
            box[:2],
            amplification=np.float32(sensor.span_dn / source.image.sensor.span_dn / recipe.scale),
            scene=pair.scene,
            iso=sensor.iso,
            electrons=float(drawn.light.electrons),
        )

    def _draw(self, rng: np.random.Generator) -> tuple[Pair, DrawnRecipe]:
        pairs = self._crops.pairs.pairs
        for _ in range(_MOST_DRAWS):
            pair = pairs[rng.integers(len(pairs))]
            if drawn := self._crops.draw_recipe(pair, rng, for_burst=self.frames > 1):
                return pair, drawn
        raise InputError(
            f"The references in {self._crops.pairs.folder} are too dim for {pair.band}: too much "
            "of their own noise would stay in the frames. Use a darker band, or brighter scenes."
        )


def _of_one_size(pairs: PairSet, crop: int, period: int) -> tuple[PairSet, tuple[int, int]]:
    """The pairs to use, and the width and height that all of them can give."""

    def room(pair: Pair) -> tuple[int, int]:
        assert pair.entry
        x, y, width, height = pair.entry.crop
        return (width - -x % period) // period * period, (height - -y % period) // period * period

    large = pairs.only(lambda pair: min(room(pair)) >= crop)
    if not large.pairs:
        widths, heights = zip(*map(room, pairs.pairs), strict=True)
        return pairs, (min(crop, *widths), min(crop, *heights))
    every, used = len(pairs.one_for_each_reference()), len(large.one_for_each_reference())
    if used < every:
        log.warning(
            "%d of the %d references are smaller than crop=%d, and are not used.",
            every - used,
            every,
            crop,
        )
    return large, (crop, crop)
