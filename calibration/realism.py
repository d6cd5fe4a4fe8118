"""Synthetic darks against real ones that were left out of the fit, one at a time."""

from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np
from scipy import fft

from sied_synth.calibration.darks import fit_darks
from sied_synth.calibration.steps import SmallArray
from sied_synth.calibration.survey import survey
from sied_synth.compiled import Array
from sied_synth.frames.cfa import tile_means, tile_over
from sied_synth.frames.frame import Frame
from sied_synth.sensor.calibrated import calibrated_state
from sied_synth.sensor.documents import Camera, Realism
from sied_synth.sensor.readout import Readout
from sied_synth.synthesis.histogram import kl_divergence
from sied_synth.synthesis.sample import Recipe, synthesise
from sied_synth.synthesis.source import noiseless_source
from sied_synth.threads import ahead

WINDOW = (360, 576)
_SYNTHETIC = 8  # frames of each model over all folds, at least
FLOOR = "real"
MODELS = ("calibrated", "poisson-gaussian", "eld")
_BAND_EDGES = (1e-9, 1 / 16, 1 / 4)  # cycles a pixel; the first band is the axis itself


@dataclass(frozen=True)
class Histograms:
    """Shares of the pixels in each bin, over all folds, for the real darks and each model."""

    centres_dn: SmallArray
    shares: dict[str, SmallArray]


@dataclass(frozen=True)
class _Statistics:
    counts: Array
    row_variance: float
    spectrum: Array


def compare(
    darks: list[Frame], camera: Camera, readout: Readout | None
) -> tuple[dict[str, Realism], Histograms]:
    """`darks` are three or more windows, each standing for a whole small sensor."""
    width, height = darks[0].size
    camera = camera.model_copy(update={"width": width, "height": height})
    black = np.rint(np.mean([tile_means(dark.mosaic, dark.period) for dark in darks], axis=0))
    black_map = tile_over(black.astype(np.int32), (height, width))
    surveys = [survey(dark) for dark in darks]
    step = max(1, round(surveys[0].sigma_dn / 3))
    reach = int(np.ceil(8 * surveys[0].sigma_dn / step)) + 1
    bands = np.add.outer(
        4 * np.searchsorted(_BAND_EDGES, abs(fft.fftfreq(height))),
        np.searchsorted(_BAND_EDGES, fft.rfftfreq(width)),
    ).ravel()

    def statistics(mosaic: Array) -> _Statistics:
        bins = ((mosaic - black_map + step // 2) // step).clip(-reach, reach) + reach
        means = tile_over(tile_means(mosaic, darks[0].period).astype(np.float32), bins.shape)
        noise = mosaic - means
        return _Statistics(
            np.bincount(bins.ravel(), minlength=2 * reach + 1),
            float(noise.mean(axis=1).var()),
            np.bincount(bands, (abs(fft.rfft2(noise)) ** 2).ravel())[1:],
        )

    real = [statistics(dark.mosaic) for dark in darks]
    seeds = range(-(-_SYNTHETIC // len(darks)) * len(darks))

    def fold(out: int) -> dict[str, list[_Statistics]]:
        """What the dark that is left out is compared with."""
        rest = [(out + later) % len(darks) for later in range(1, len(darks))]
        entry, bank = fit_darks(
            [surveys[i] for i in rest], [darks[i].mosaic for i in rest].copy, readout, 2
        )
        # Without light the gain plays no part, and no model could guess one dark's own offset.
        state = replace(calibrated_state(camera, entry, bank), gain_dn_per_e=1.0).without_drift()
        no_light = noiseless_source(np.zeros((height, width)), darks[0].window, state)
        others = {FLOOR: [real[i] for i in rest]}
        for model in MODELS:
            made = (
                synthesise(Recipe(state, 0, s, model), no_light).image.values
                for s in seeds[out :: len(darks)]
            )
            others[model] = [statistics(mosaic) for mosaic in made]
        return others

    pairs: defaultdict[str, list[tuple[_Statistics, _Statistics]]] = defaultdict(list)
    for left_out, folded in zip(real, ahead(fold, range(len(darks))), strict=True):
        for name, others in folded.result().items():
            pairs[name] += [(left_out, other) for other in others]
    totals = {name: np.sum([b.counts for _, b in both], axis=0) for name, both in pairs.items()}
    histograms = Histograms(
        step * np.arange(-reach, reach + 1), {name: n / n.sum() for name, n in totals.items()}
    )
    return {name: _score(both) for name, both in pairs.items()}, histograms


def _score(pairs: list[tuple[_Statistics, _Statistics]]) -> Realism:
    decibels = [10 * np.log10((b.spectrum + 1e-9) / (a.spectrum + 1e-9)) for a, b in pairs]
    return Realism(
        kl=np.mean([kl_divergence(a.counts, b.counts) for a, b in pairs]),
        row_ratio=np.sqrt(
            sum(b.row_variance for _, b in pairs) / sum(a.row_variance for a, _ in pairs)
        ),
        spectrum_db=np.sqrt(np.mean(np.square(decibels))),
    )
