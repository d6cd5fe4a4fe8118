"""A torch Dataset of stored samples or real pairs, with the keys of `FreshNoise`."""

from dataclasses import replace
from typing import get_args

import numpy as np
from torch.utils.data import Dataset

from sied_synth.arguments import as_path, one_of, whole_number
from sied_synth.compiled import Array
from sied_synth.dataset.capture import Capture
from sied_synth.errors import InputError
from sied_synth.frames.lamps import with_neutral_lamps
from sied_synth.frames.scenes import Split
from sied_synth.restoration.data.amplification import real_amplification, sample_scale
from sied_synth.restoration.data.items import Item, ItemFormat
from sied_synth.restoration.data.pairs import Pair, open_pairs
from sied_synth.sensor.profile import ProfileArgument, as_profile
from sied_synth.storage.files import PathArgument
from sied_synth.synthesis.moments import NoiseLaw, light_of, noise_law
from sied_synth.synthesis.sample import applied_terms
from sied_synth.synthesis.source import Source

_FIT_PIXELS = 500_000  # enough for two numbers


class Pairs(Dataset[Item]):
    """A dataset's stored samples, or real short and long exposures, the same at every pass.

    An item is a dict with the keys of `FreshNoise`. Where the samples are bursts, `low` has a
    first axis for their frames. Sides are cut down to whole CFA tiles.

    For real pairs, `amplification` is the ratio of ISO x time / f-number^2, as in SID and ELD. If
    the files don't state those, it is the ratio of their means. Without a profile, the fixed
    pattern stays in, the noise law is fitted to the pair itself, and `electrons` is NaN.

    Parameters
    ----------
    dataset : path
        A folder that `generate` wrote, a folder of real pairs in `short/` and `long/`, or a SID
        list file.
    split : {"train", "test"} or None
        None gives all. Real pairs without SID's split get the one that `train` gives them.
    crop : int, optional
        Give only this many mosaic pixels a side, from the middle. The default is the whole frame.
    band : str or (low, high), optional
        The default is all of the dataset's.
    profile : Profile or path, optional
        For real pairs, or for a dataset that has been moved away from it.
    packed : bool
        Give a Bayer mosaic as R, G, G and B planes.

    Raises
    ------
    InputError
        If the split is empty, a dataset's profile can't be found, or `packed` is asked of a camera
        that is not Bayer.

    Examples
    --------
    >>> item = ss.Pairs("dataset", split="test", crop=128, packed=True)[0]
    >>> item["low"].shape, item["clean"].shape
    (torch.Size([4, 64, 64]), torch.Size([4, 64, 64]))
    """

    def __init__(
        self,
        dataset: PathArgument = "dataset",
        split: Split | None = "train",
        crop: int | None = None,
        band: str | tuple[float, float] | None = None,
        profile: ProfileArgument | None = None,
        packed: bool = False,
    ) -> None:
        one_of("split", split, (*get_args(Split), None))
        self.crop = None if crop is None else whole_number("crop", crop, 1)
        given = None if profile is None else as_profile(profile)
        pairs = open_pairs(as_path("dataset", dataset), given).in_band(band).with_splits()
        self._pairs = pairs.only(lambda pair: split in (None, pair.split))
        if not self._pairs.pairs:
            raise InputError(f"{dataset} has no {split or 'stored'} samples.")
        if pairs.dataset:
            pairs.dataset.need_profile()
        self._format = ItemFormat.of(self._pairs, packed)
        if self.crop and self.crop % (period := self._pairs.pairs[0].low().tags.period):
            raise InputError(f"crop={crop} must be a multiple of the CFA's period, {period}.")

    def __repr__(self) -> str:
        return f"<Pairs: {len(self)} from {self._pairs.folder}>"

    def __len__(self) -> int:
        return len(self._pairs.pairs)

    def __getitem__(self, index: int) -> Item:
        pair, dataset = self._pairs.pairs[index], self._pairs.dataset
        low, raw, picture = pair.low(), pair.reference_raw(), pair.reference()
        if low.values.shape != raw.values.shape or low.tags.cfa != raw.tags.cfa:
            raise InputError(f"{pair.path} and its reference differ in size or CFA.")
        x, y, width, height = box = self._box(low)
        lows, part = [low.crop(*box)], np.s_[y : y + height, x : x + width]
        if dataset and pair.entry:
            lows += [dataset.low(frame).crop(*box) for frame in pair.entry.frames()[1:]]
            amplification, clean, law = self._of_sample(pair, lows[0], raw, box)
            electrons = pair.entry.electrons
        else:
            amplification = real_amplification(low, raw)
            clean = _with_neutral_lamps(raw).signal(unclipped=True)[part] / np.float32(
                amplification
            )
            if low.sensor:
                law = noise_law(applied_terms("calibrated", low.sensor), lows[0].window)
            else:
                law = _fitted_law(lows[0].signal(), clean)
            electrons = low.image.usable_part().expo_e if low.sensor else np.nan
        return self._format.item(
            lows,
            clean,
            law,
            picture[part],
            (x, y),
            amplification=np.float32(amplification),
            scene=pair.scene,
            iso=low.tags.iso or 0,
            electrons=float(electrons),
        )

    def _box(self, low: Capture) -> tuple[int, int, int, int]:
        period, sides = low.tags.period, low.tags.size
        width, height = (min(self.crop or side, side // period * period) for side in sides)
        x, y = ((sides[0] - width) // 2, (sides[1] - height) // 2) if self.crop else (0, 0)
        return x - x % period, y - y % period, width, height

    def _of_sample(
        self, pair: Pair, low: Capture, raw: Capture, box: tuple[int, int, int, int]
    ) -> tuple[float, Array, NoiseLaw]:
        dataset, entry, sensor = self._pairs.dataset, pair.entry, low.image.sensor
        assert dataset and entry
        source = Source(raw.image, noiseless=entry.has_noiseless_source)
        source = source.with_neutral_lamps(raw.tags.white_balance)
        scale = sample_scale(entry, raw)
        settings = dataset.document.settings
        terms = applied_terms(settings.noise, dataset.measured_sensor(entry))
        shot, read = noise_law(terms, low.window, settings.black_drift)
        law = NoiseLaw(shot, read + low.added_variance_dn2 / sensor.span_dn**2)
        clean = light_of(source.crop(*box), scale / sensor.span_dn, sensor)
        return sensor.span_dn / raw.span_dn / scale, clean, law


def _with_neutral_lamps(raw: Capture) -> Capture:
    isp = raw.isp.with_saturation_of(raw.values)
    black_dn, top_dn = float(isp.black_dn.mean()), min(isp.saturation_dn, isp.white_dn)
    values = with_neutral_lamps(raw.values, isp.cfa, black_dn, top_dn, isp.white_balance)
    return replace(raw, values=values)


def _fitted_law(low: Array, clean: Array) -> NoiseLaw:
    """A line through the squared residuals against the light, by least squares."""
    step = low.size // _FIT_PIXELS * 6 + 1  # meets every colour of a Bayer or X-Trans mosaic
    light, residual = clean.ravel()[::step].astype(float), (low - clean).ravel()[::step]
    # The brightest may be lamps, where a saturated reference says nothing of the light.
    usable = light <= np.quantile(light, 0.9)
    terms = np.column_stack([light[usable], np.ones(usable.sum())])
    shot, read = np.linalg.lstsq(terms, residual[usable].astype(float) ** 2)[0].clip(0)
    return NoiseLaw(float(shot), float(read))
