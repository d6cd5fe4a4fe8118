"""Scoring a checkpoint, or another method's pictures, on the test split."""

import logging
from pathlib import Path

import numpy as np

from sied_synth.compiled import Array
from sied_synth.dataset.layouts import mirrored
from sied_synth.errors import InputError
from sied_synth.frames.discover import find_files
from sied_synth.frames.isp import upright
from sied_synth.frames.pictures import PICTURE_SUFFIXES, read_picture, thumbnail
from sied_synth.noise.profile import load_profile
from sied_synth.progress import track
from sied_synth.report.page import REPORT, Picture, Section, Table, data_uri, page, write_page
from sied_synth.restoration import metrics
from sied_synth.restoration.checkpoint import load_checkpoint, pick_device
from sied_synth.restoration.pairs import Pair, Pairs, mean_level, open_pairs
from sied_synth.restoration.restore import restore_mosaic
from sied_synth.storage.documents import Model
from sied_synth.storage.files import PathArgument

log = logging.getLogger(__name__)

_USUAL_LEVEL = 0.11  # where there are no training references to take it from
_SHOWN = 3


class Scores(Model):
    psnr: float
    ssim: float
    lpips: float | None

    def cells(self) -> tuple[str, ...]:
        return (
            f"{self.psnr:.2f}",
            f"{self.ssim:.3f}",
            "-" if self.lpips is None else f"{self.lpips:.3f}",
        )


class BandScores(Scores):
    band: str
    pictures: int
    classical: Scores


class PictureScores(Scores):
    id: str
    band: str
    classical: Scores


class Evaluation(Model):
    lpips_backbone: str | None
    lpips_note: str
    bands: list[BandScores]
    pictures: list[PictureScores]

    def table(self, per_picture: bool = False) -> Table:
        head = "PSNR", "SSIM", "LPIPS", "Classical PSNR", "SSIM", "LPIPS"
        if per_picture:
            return Table(
                ("Picture", *head),
                [(p.id, *p.cells(), *p.classical.cells()) for p in self.pictures],
            )
        return Table(
            ("Band", "Pictures", *head),
            [(b.band, str(b.pictures), *b.cells(), *b.classical.cells()) for b in self.bands],
        )


def evaluate(
    dataset: PathArgument = "dataset",
    checkpoint: PathArgument | None = None,
    predictions: PathArgument | None = None,
    *,
    profile: PathArgument | None = None,
    out: PathArgument | None = None,
    lpips: bool = True,
    device: str | None = None,
) -> Evaluation:
    """Scores per band and per picture, beside the classical baseline's. `out` gets a page."""
    if checkpoint and predictions:
        raise InputError("Give a checkpoint or predictions, not both.")
    model = None if predictions else load_checkpoint(checkpoint or "run", device)
    carried = model.profile if model else None
    everything = open_pairs(
        Path(dataset), load_profile(profile) if profile else carried, own=bool(profile)
    )
    seen = set(model.run.trained_on if model else [])
    pairs = everything.only(lambda pair: pair.split != "train" and pair.crop not in seen)
    if not pairs.pairs:
        raise InputError(
            f"{dataset} has no test samples{' that the model was not trained on' if model else ''}."
        )
    training = everything.only(lambda pair: pair.split == "train")
    level = (
        model.run.mean_level if model else mean_level(training) if training.pairs else _USUAL_LEVEL
    )
    files = _predictions(Path(predictions), pairs) if predictions else {}
    scorer, note = _lpips(device) if lpips else (None, "LPIPS was not asked for.")

    scored: list[PictureScores] = []
    shown: dict[str, list[Picture]] = {}
    for pair in track(pairs.pairs, "Scoring"):
        (frame, sensor), reference = pair.low(), pair.reference()
        if model and frame.sensor != model.run.sensor and not shown:
            log.warning(
                "%s is from another camera than the model's (%s).", dataset, model.run.sensor
            )
        result = (
            restore_mosaic(frame, sensor, model)
            if model
            else _read(files[pair.id], pair, frame.orientation, reference)
        )
        linear = metrics.amplified(frame, sensor, level)
        both = [result, metrics.classical(linear, reference)]
        distances = scorer(both, reference) if scorer else [None, None]
        ours, theirs = (
            Scores(
                psnr=metrics.psnr(each, reference),
                ssim=metrics.ssim(each, reference),
                lpips=distance,
            )
            for each, distance in zip(both, distances, strict=True)
        )
        scored.append(
            PictureScores(id=pair.id, band=pair.band, classical=theirs, **ours.model_dump())
        )
        in_band = [each.id for each in pairs.pairs if each.band == pair.band]
        if pair.id in in_band[:: max(1, len(in_band) // _SHOWN)][:_SHOWN]:
            views = (
                (metrics.developed(linear), f"{pair.id}, amplified"),
                (both[1], f"Classical: {theirs.psnr:.1f} dB"),
                (result, f"Result: {ours.psnr:.1f} dB"),
                (reference, "Reference"),
            )
            shown.setdefault(pair.band, []).extend(
                Picture(data_uri(thumbnail(image), "jpeg"), text) for image, text in views
            )

    names = sorted(shown, reverse=True)
    evaluation = Evaluation(
        lpips_backbone="vgg" if scorer else None,
        lpips_note=note,
        bands=[_band(name, [each for each in scored if each.band == name]) for name in names],
        pictures=scored,
    )
    if out:
        sections = [
            Section("By band", note, table=evaluation.table()),
            *(Section(name, pictures=shown[name], per_row=4) for name in names),
            Section("By picture", table=evaluation.table(per_picture=True)),
        ]
        lead = (
            "The classical baseline amplifies, takes the Gaussian blur that scores best on each "
            "picture, and applies the ISP. No picture's brightness is taken from its reference."
        )
        write_page(
            Path(out) / REPORT,
            page(
                f"Restoration scores: {Path(predictions or checkpoint or 'run').name}",
                lead,
                sections,
            ),
        )
    return evaluation


def _lpips(device: str | None) -> tuple[metrics.Lpips | None, str]:
    where = pick_device(device)
    try:
        return metrics.Lpips(where), "LPIPS is on VGG-16, and can't be compared with AlexNet's."
    except Exception as error:  # the hub's clients each have their own errors for being offline
        note = f"LPIPS is left out: its weights, {metrics.Lpips.BACKBONE}, can't be had"
        log.warning("%s (%s).", note, error)
        return None, f"{note}."


def _band(name: str, pictures: list[PictureScores]) -> BandScores:
    def mean(scores: list[Scores]) -> Scores:
        values = {key: [getattr(each, key) for each in scores] for key in Scores.model_fields}
        return Scores(**{k: None if None in v else np.mean(v) for k, v in values.items()})

    baseline = mean([each.classical for each in pictures])
    return BandScores(
        band=name, pictures=len(pictures), classical=baseline, **mean(list(pictures)).model_dump()
    )


def _predictions(folder: Path, pairs: Pairs) -> dict[str, Path]:
    """Named for the sample's id, or for its dark frame, in its band's folder where stems repeat."""
    by_stem: dict[str, list[Path]] = {}
    for path in find_files(folder, PICTURE_SUFFIXES):
        by_stem.setdefault(path.stem, []).append(path)
    stems = [pair.path.stem for pair in pairs.pairs]
    found = {}
    for pair in pairs.pairs:
        paths = by_stem.get(pair.id) or by_stem.get(pair.path.stem, [])
        if len(paths) > 1 or (pair.id not in by_stem and stems.count(pair.path.stem) > 1):
            paths = [
                path for path in paths if path.parent.name in (pair.path.parent.name, pair.band)
            ]
        if len(paths) != 1:
            raise InputError(f"{folder} has no one picture for {pair.path}. Name it {pair.id}.png.")
        found[pair.id] = paths[0]
    return found


def _read(path: Path, pair: Pair, orientation: int, reference: Array) -> Array:
    """A prediction is upright, as `restore` writes it."""
    picture = upright(read_picture(path), orientation, undo=True)
    if picture.shape != reference.shape:
        raise InputError(
            f"{path} is not the size of its reference, {reference.shape[1]}x{reference.shape[0]}."
        )
    return mirrored(picture, pair.sample.flip) if pair.sample else picture
