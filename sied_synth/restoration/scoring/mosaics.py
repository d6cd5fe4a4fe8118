"""Scoring a checkpoint's denoised mosaics, or another method's, on RAW."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from sied_synth.compiled import Array
from sied_synth.dataset.capture import Capture
from sied_synth.frames.isp import preview
from sied_synth.frames.pictures import THUMBNAIL_WIDTH
from sied_synth.frames.read import FRAME_SUFFIXES
from sied_synth.progress import track
from sied_synth.restoration import metrics
from sied_synth.restoration.checkpoint import Checkpoint
from sied_synth.restoration.light.inference import denoise
from sied_synth.restoration.restore import light_network
from sied_synth.restoration.scoring.pairs import RawPair, open_raw_pairs
from sied_synth.restoration.scoring.pictures import warn_of_other_camera
from sied_synth.restoration.scoring.predictions import find_predictions, read_mosaic
from sied_synth.restoration.scoring.protocol import packed, score_planes, scored_box, unpacked
from sied_synth.restoration.scoring.report import Gallery
from sied_synth.restoration.scoring.results import Evaluation, PictureScores, band_scores
from sied_synth.sensor.profile import Profile


def score_mosaics(
    source: Path, method: Checkpoint | Path, profile: Profile | None, centre: int | None
) -> tuple[Evaluation, Gallery]:
    """`method` is a model, or a folder of predictions."""
    if isinstance(method, Checkpoint):
        network = light_network(method, "evaluate --raw")
        test = open_raw_pairs(source, profile, method.profile, method.run.trained_on)
        warn_of_other_camera(method, test.sensor, source)
    else:
        test = open_raw_pairs(source, profile, None, [])
        files = find_predictions(method, [each.pair for each in test.pairs], FRAME_SUFFIXES, ".dng")
    gallery, scored = Gallery([each.pair for each in test.pairs]), []
    for each in track(test.pairs, "Scoring"):
        low, reference = each.pair.low(), each.reference()
        if isinstance(method, Checkpoint):
            denoised = denoise(low, network)
            result = denoised.mosaic_dn() * np.float32(each.ratio / denoised.found.span_dn)
        else:
            result = read_mosaic(files[each.pair.id], each, reference)
        scored.append(_score(each, low, result, reference, centre, gallery))
    evaluation = Evaluation(
        lpips_backbone=None,
        lpips_note="LPIPS is not scored on RAW.",
        bands=band_scores(test.bands, scored),
        pictures=scored,
        left_out=test.left_out,
        doubted=test.doubted,
        raw=True,
    )
    return evaluation, gallery


def _score(
    each: RawPair, low: Capture, result: Array, whole: Array, centre: int | None, gallery: Gallery
) -> PictureScores:
    period = low.tags.period
    x, y, width, height = box = scored_box(whole.shape, period, centre)
    low = low.crop(*box)
    result, reference = (packed(a[y : y + height, x : x + width], period) for a in (result, whole))
    amplified = packed(low.signal(), period) * np.float32(each.ratio)
    blurred = metrics.classical(
        amplified, reference.clip(0, 1), lambda planes: planes.clip(0, 1).reshape(reference.shape)
    )
    scores = PictureScores(
        id=each.pair.id,
        band=each.pair.band,
        classical=score_planes(blurred, reference),
        **score_planes(result, reference).model_dump(),
    )
    if each.pair.id in gallery.wanted:
        black = np.zeros_like(low.isp.black_dn)
        isp = replace(low.isp, black_dn=black, white_dn=1.0, saturation_dn=1.0)
        views = (unpacked(planes, period) for planes in (amplified, blurred, result, reference))
        gallery.add(scores, *(preview(view, isp, width=THUMBNAIL_WIDTH) for view in views))
    return scores
