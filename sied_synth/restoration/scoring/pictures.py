"""Scoring a checkpoint's sRGB pictures, or another method's."""

import logging
from pathlib import Path

from sied_synth.compiled import Array
from sied_synth.dataset.layouts.base import mirrored
from sied_synth.errors import InputError
from sied_synth.frames.discover import first_few
from sied_synth.frames.isp import preview, upright
from sied_synth.frames.pictures import PICTURE_SUFFIXES, THUMBNAIL_WIDTH, read_picture
from sied_synth.progress import track
from sied_synth.restoration import metrics
from sied_synth.restoration.checkpoint import Checkpoint, pick_device
from sied_synth.restoration.data.exposure import amplified, exposure_of
from sied_synth.restoration.data.pairs import Pair, PairSet, open_pairs
from sied_synth.restoration.data.seen import SEEN, seen_references
from sied_synth.restoration.lpips import Lpips
from sied_synth.restoration.restore import restore_capture
from sied_synth.restoration.scoring.predictions import find_predictions
from sied_synth.restoration.scoring.report import Gallery
from sied_synth.restoration.scoring.results import Evaluation, PictureScores, Scores, band_scores
from sied_synth.sensor.profile import Profile

log = logging.getLogger(__name__)

_USUAL_LEVEL = 0.11  # where there are no training references to take it from


def score_pictures(
    source: Path,
    method: Checkpoint | Path,
    profile: Profile | None,
    lpips: bool,
    device: str | None,
) -> tuple[Evaluation, Gallery]:
    """`method` is a model, or a folder of predictions."""
    model = method if isinstance(method, Checkpoint) else None
    everything = open_pairs(source, profile, model.profile if model else None)
    pairs, left_out = _test_pairs(everything, model)
    level = _level(everything, model)
    if isinstance(method, Path):
        files = find_predictions(method, pairs, PICTURE_SUFFIXES, ".png")
    else:
        dataset = everything.dataset
        camera = dataset.document.camera if dataset else pairs[0].low().tags
        warn_of_other_camera(method, camera.sensor, source)
    scorer, note = _lpips(device) if lpips else (None, "LPIPS was not asked for.")

    gallery, scored = Gallery(pairs), []
    for pair in track(pairs, "Scoring"):
        low, reference = pair.low(), pair.reference()
        result = (
            restore_capture(low, model)
            if model
            else _read(files[pair.id], pair, low.tags.orientation, reference)
        )
        exposure = exposure_of(low)
        gain = level / exposure.level
        both = [result, metrics.classical(amplified(low, exposure, gain), reference)]
        distances = scorer(both, reference) if scorer else [None, None]
        ours, theirs = (
            Scores(psnr=metrics.psnr(x, reference), ssim=metrics.ssim(x, reference), lpips=distance)
            for x, distance in zip(both, distances, strict=True)
        )
        scores = PictureScores(id=pair.id, band=pair.band, classical=theirs, **ours.model_dump())
        scored.append(scores)
        if pair.id in gallery.wanted:
            dark = preview(low.values, low.isp, gain, THUMBNAIL_WIDTH)
            gallery.add(scores, dark, both[1], result, reference)

    evaluation = Evaluation(
        lpips_backbone=scorer.backbone.name if scorer else None,
        lpips_note=note,
        bands=band_scores(sorted(gallery.by_band, reverse=True), scored),
        pictures=scored,
        left_out=left_out,
    )
    return evaluation, gallery


def warn_of_other_camera(model: Checkpoint, sensor: str, source: Path) -> None:
    if not model.run.is_for(sensor):
        log.warning("%s is from another camera than the model's (%s).", source, model.run.sensor)


def _test_pairs(everything: PairSet, model: Checkpoint | None) -> tuple[list[Pair], dict[str, str]]:
    """Those to score, and for each of the others the reason."""
    seen = seen_references(everything, model.run.trained_on) if model else set()
    tested = [pair for pair in everything.pairs if pair.split != "train"]
    left_out = {pair.id: pair.findings[0].text for pair in everything.doubted}
    left_out |= {pair.id: SEEN for pair in tested if pair.reference_id in seen}
    if names := sorted({pair.scene for pair in tested if pair.reference_id in seen}):
        log.warning("Not scored (%s): %s.", SEEN, first_few(names))
    if not (pairs := [pair for pair in tested if pair.reference_id not in seen]):
        unseen = " that the model was not trained on" if model else ""
        raise InputError(f"{everything.folder} has no test samples{unseen}.")
    return pairs, left_out


def _level(everything: PairSet, model: Checkpoint | None) -> float:
    """The mean that the baseline is exposed to, which is the model's own where it has one."""
    if model and not model.run.is_ready:
        return model.run.mean_level
    training = everything.only(lambda pair: pair.split == "train")
    return training.reference_level() if training.pairs else _USUAL_LEVEL


def _lpips(device: str | None) -> tuple[Lpips | None, str]:
    where = pick_device(device)
    try:
        scorer = Lpips(where)
    except Exception as error:  # the hub's clients each have their own errors for being offline
        note = "LPIPS is left out: its weights can't be had"
        log.warning("%s (%s).", note, error)
        return None, f"{note}."
    return scorer, scorer.backbone.note


def _read(path: Path, pair: Pair, orientation: int, reference: Array) -> Array:
    """A prediction is upright, as `restore` writes it."""
    picture = upright(read_picture(path), orientation, undo=True)
    if picture.shape != reference.shape:
        raise InputError(
            f"{path} is not the size of its reference, {reference.shape[1]}x{reference.shape[0]}."
        )
    return mirrored(picture, pair.entry.flip) if pair.entry else picture
