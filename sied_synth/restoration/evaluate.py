"""`evaluate`, the public function: it checks its arguments, has the scores taken, and reports."""

from pathlib import Path

from sied_synth.arguments import as_path, optional_path, output_folder, whole_number
from sied_synth.errors import InputError
from sied_synth.restoration.checkpoint import Checkpoint, as_checkpoint
from sied_synth.restoration.metrics import RAW_SSIM_WINDOW
from sied_synth.restoration.scoring.mosaics import score_mosaics
from sied_synth.restoration.scoring.pictures import score_pictures
from sied_synth.restoration.scoring.report import text_names, write_report
from sied_synth.restoration.scoring.results import Evaluation
from sied_synth.sensor.profile import ProfileArgument, as_profile
from sied_synth.storage.files import PathArgument
from sied_synth.storage.output import OutputFolder


def evaluate(
    dataset: PathArgument = "dataset",
    checkpoint: Checkpoint | PathArgument | None = None,
    predictions: PathArgument | None = None,
    *,
    raw: bool = False,
    centre: int | None = None,
    profile: ProfileArgument | None = None,
    out: PathArgument | None = None,
    lpips: bool = True,
    device: str | None = None,
) -> Evaluation:
    """Score restored pictures or mosaics on the test split, beside a classical baseline.

    Parameters
    ----------
    dataset : path
        A folder that `generate` wrote, one of real pairs in `short/` and `long/`, or a SID list.
        With `raw`, also a folder of ELD's.
    checkpoint : Checkpoint or path, optional
        The model to score. The default is "run", and "ready" names the ready model.
    predictions : path, optional
        In place of a model: a folder of any method's upright pictures, named as the dark frames
        are. With `raw` they are mosaics. Each has its own black and white, and is at the exposure
        that it states: the dark frame's or the reference's.
    raw : bool
        Score the packed RAW planes, by the protocol of SID and ELD. Every short exposure counts,
        and the bands are the amplification ratios. A model must be a light one.
    centre : int, optional
        With `raw`, score only this many pixels a side in the middle of the planes. On SID, ELD's
        paper takes 512.
    profile : Profile or path, optional
        The default is the dataset's, or the checkpoint's.
    out : path, optional
        A folder for a page of scores and pictures, and the table as Markdown, CSV and LaTeX.
    lpips : bool
        Whether to score pictures by LPIPS too. It downloads a network, and is slow on a CPU.
    device : str, optional

    Returns
    -------
    Evaluation
        Its `bands` and `pictures` each have `psnr`, `ssim` and `lpips`, and the baseline's under
        `classical`. With `raw`, `psnr_scaled` and `ssim_scaled` are those after the brightness
        factor. `left_out` says why a pair is not scored: it is faulty, or the model was trained on
        its scene. With `raw`, a faulty pair of a list or of ELD's is scored, and is in `doubted`.

    Raises
    ------
    InputError
        If there is nothing to score, a prediction is missing or of the wrong size, or `raw` is
        asked of a model that gives no mosaic.

    Examples
    --------
    >>> [band.band for band in ss.evaluate("dataset", "run", lpips=False).bands]
    ['0.01-0.1', '0.001-0.01', '0.0001-0.001']
    >>> [band.band for band in ss.evaluate("scenes", "ready", raw=True).bands]
    ['x50']
    """
    source, predictions = as_path("dataset", dataset), optional_path("predictions", predictions)
    if checkpoint is not None and predictions:
        raise InputError("Give a checkpoint or predictions, not both.")
    if centre is not None:
        centre = whole_number("centre", centre, RAW_SSIM_WINDOW)
        if not raw:
            raise InputError("--centre is part of the protocol on RAW. Give --raw too.")
    output = None
    if out is not None:
        output = OutputFolder(output_folder("out", out), "evaluate", (source, predictions))
        output.check_free(text_names(raw))
    checkpoint = "run" if checkpoint is None else checkpoint
    method = predictions or as_checkpoint(checkpoint, device)
    given = None if profile is None else as_profile(profile)
    if raw:
        evaluation, gallery = score_mosaics(source, method, given, centre)
    else:
        evaluation, gallery = score_pictures(source, method, given, lpips, device)
    if output:
        is_loaded = isinstance(checkpoint, Checkpoint)
        name = "a loaded model" if is_loaded else Path(str(predictions or checkpoint)).name
        write_report(output, name, evaluation, gallery)
    return evaluation
