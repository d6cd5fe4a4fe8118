"""Scoring a checkpoint, or another method's pictures, on the test split."""

import logging
from pathlib import Path

import numpy as np

from sied_synth.arguments import as_path, optional_path, output_folder
from sied_synth.compiled import Array
from sied_synth.dataset.layouts.base import mirrored
from sied_synth.errors import InputError
from sied_synth.frames.discover import find_files, first_few
from sied_synth.frames.isp import preview, upright
from sied_synth.frames.pictures import PICTURE_SUFFIXES, THUMBNAIL_WIDTH, read_picture, thumbnail
from sied_synth.progress import track
from sied_synth.report.page import Picture, Section, Table, data_uri, page, write_page
from sied_synth.restoration import metrics
from sied_synth.restoration.checkpoint import Checkpoint, as_checkpoint, pick_device
from sied_synth.restoration.data.exposure import amplified, exposure_of
from sied_synth.restoration.data.pairs import Pair, PairSet, open_pairs
from sied_synth.restoration.data.seen import seen_references
from sied_synth.restoration.lpips import Lpips
from sied_synth.restoration.restore import restore_capture
from sied_synth.sensor.profile import ProfileArgument, as_profile
from sied_synth.storage.documents import Model
from sied_synth.storage.files import PathArgument
from sied_synth.storage.output import OutputFolder

log = logging.getLogger(__name__)

_USUAL_LEVEL = 0.11  # where there are no training references to take it from
_SHOWN = 3
_SEEN = "the model was trained on its scene"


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
    left_out: dict[str, str] = {}
    """For each pair of the test split that is not scored, the reason."""

    def __repr__(self) -> str:
        scores = ", ".join(f"{each.band} {each.psnr:.2f} dB" for each in self.bands)
        return f"<Evaluation of {len(self.pictures)} pictures: {scores}>"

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
    checkpoint: Checkpoint | PathArgument | None = None,
    predictions: PathArgument | None = None,
    *,
    profile: ProfileArgument | None = None,
    out: PathArgument | None = None,
    lpips: bool = True,
    device: str | None = None,
) -> Evaluation:
    """Score restored pictures on the test split, beside a classical baseline.

    Parameters
    ----------
    dataset : path
        A folder that `generate` wrote, or one of real pairs in `short/` and `long/`.
    checkpoint : Checkpoint or path, optional
        The model to score. The default is "run", and "ready" names the ready model.
    predictions : path, optional
        In place of a model: any method's upright pictures, named as the samples are.
    profile : Profile or path, optional
        The default is the dataset's, or the checkpoint's.
    out : path, optional
        A folder for a page of scores and pictures.
    lpips : bool
        Whether to score LPIPS too. It downloads VGG-16, and is slow on a CPU.
    device : str, optional

    Returns
    -------
    Evaluation
        Its `bands` and `pictures` each have `psnr`, `ssim` and `lpips`, and the baseline's under
        `classical`. `left_out` says why a pair is not scored: it is faulty, or the model was
        trained on its scene.

    Raises
    ------
    InputError
        If there is nothing to score, or a prediction is missing or of the wrong size.

    Examples
    --------
    >>> [band.band for band in ss.evaluate("dataset", "run", lpips=False).bands]
    ['0.01-0.1', '0.001-0.01', '0.0001-0.001']
    """
    predictions = optional_path("predictions", predictions)
    inputs = as_path("dataset", dataset), predictions
    output = None if out is None else OutputFolder(output_folder("out", out), "evaluate", inputs)
    if checkpoint is not None and predictions:
        raise InputError("Give a checkpoint or predictions, not both.")
    checkpoint = "run" if checkpoint is None else checkpoint
    model = None if predictions else as_checkpoint(checkpoint, device)
    carried = model.profile if model else None
    everything = open_pairs(
        as_path("dataset", dataset), None if profile is None else as_profile(profile), carried
    )
    seen = seen_references(everything, model.run.trained_on) if model else set()
    pairs = everything.only(lambda pair: pair.split != "train")
    left_out = {pair.id: pair.findings[0].text for pair in everything.doubted}
    left_out |= {pair.id: _SEEN for pair in pairs.pairs if pair.reference_id in seen}
    if names := sorted({pair.scene for pair in pairs.pairs if pair.reference_id in seen}):
        log.warning("Not scored (%s): %s.", _SEEN, first_few(names))
    pairs = pairs.only(lambda pair: pair.reference_id not in seen)
    if not pairs.pairs:
        raise InputError(
            f"{dataset} has no test samples{' that the model was not trained on' if model else ''}."
        )
    training = everything.only(lambda pair: pair.split == "train")
    level = (
        model.run.mean_level
        if model and not model.run.is_ready
        else training.reference_level()
        if training.pairs
        else _USUAL_LEVEL
    )
    files = _predictions(predictions, pairs) if predictions else {}
    scorer, note = _lpips(device) if lpips else (None, "LPIPS was not asked for.")

    scored: list[PictureScores] = []
    shown: dict[str, list[Picture]] = {}
    for pair in track(pairs.pairs, "Scoring"):
        low, reference = pair.low(), pair.reference()
        camera = pairs.dataset.document.camera.sensor if pairs.dataset else low.tags.sensor
        if model and not model.run.is_for(camera) and not shown:
            log.warning(
                "%s is from another camera than the model's (%s).", dataset, model.run.sensor
            )
        result = (
            restore_capture(low, model)
            if model
            else _read(files[pair.id], pair, low.tags.orientation, reference)
        )
        exposure = exposure_of(low)  # the baseline is exposed as the model is
        linear = amplified(low, exposure, level / exposure.level)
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
                (
                    preview(low.values, low.isp, level / exposure.level, THUMBNAIL_WIDTH),
                    f"{pair.id}, amplified",
                ),
                (both[1], f"Classical: {theirs.psnr:.1f} dB"),
                (result, f"Result: {ours.psnr:.1f} dB"),
                (reference, "Reference"),
            )
            shown.setdefault(pair.band, []).extend(
                Picture(data_uri(thumbnail(image), "image/jpeg"), text) for image, text in views
            )

    names = sorted(shown, reverse=True)
    evaluation = Evaluation(
        lpips_backbone=scorer.backbone.name if scorer else None,
        lpips_note=note,
        bands=[_band(name, [each for each in scored if each.band == name]) for name in names],
        pictures=scored,
        left_out=left_out,
    )
    if output:
        sections = [
            Section("By band", note, table=evaluation.table()),
            *(Section(name, pictures=shown[name], per_row=4) for name in names),
            Section("By picture", table=evaluation.table(per_picture=True)),
        ]
        if left_out:
            sections.append(
                Section("Not scored", table=Table(("Pair", "Why"), [*left_out.items()]))
            )
        lead = (
            "The classical baseline amplifies, takes the Gaussian blur that scores best on each "
            "picture, and applies the ISP. No picture's brightness is taken from its reference."
        )
        name = (
            "a loaded model"
            if isinstance(checkpoint, Checkpoint)
            else Path(predictions or checkpoint).name
        )
        write_page(
            output,
            page(
                f"Restoration scores: {name}",
                lead,
                sections,
            ),
        )
    return evaluation


def _lpips(device: str | None) -> tuple[Lpips | None, str]:
    where = pick_device(device)
    try:
        scorer = Lpips(where)
    except Exception as error:  # the hub's clients each have their own errors for being offline
        note = "LPIPS is left out: its weights can't be had"
        log.warning("%s (%s).", note, error)
        return None, f"{note}."
    return scorer, scorer.backbone.note


def _band(name: str, pictures: list[PictureScores]) -> BandScores:
    def mean(scores: list[Scores]) -> Scores:
        values = {key: [getattr(each, key) for each in scores] for key in Scores.model_fields}
        return Scores(**{k: None if None in v else np.mean(v) for k, v in values.items()})

    baseline = mean([each.classical for each in pictures])
    return BandScores(
        band=name, pictures=len(pictures), classical=baseline, **mean(list(pictures)).model_dump()
    )


def _predictions(folder: Path, pairs: PairSet) -> dict[str, Path]:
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
    return mirrored(picture, pair.entry.flip) if pair.entry else picture
