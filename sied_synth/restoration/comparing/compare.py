"""`compare`, the public function: it checks its arguments and opens the data."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sied_synth.arguments import as_path, one_of, output_folder, whole_number
from sied_synth.dataset.documents import DOCUMENT
from sied_synth.errors import InputError
from sied_synth.restoration.checkpoint import pick_device
from sied_synth.restoration.comparing.crops import ByNoiseModel
from sied_synth.restoration.comparing.experiment import Experiment
from sied_synth.restoration.comparing.results import Comparison
from sied_synth.restoration.comparing.training import PRESETS, Schedule
from sied_synth.restoration.data.pairs import open_pairs
from sied_synth.restoration.data.seen import scenes_of
from sied_synth.restoration.scoring.pairs import open_raw_pairs
from sied_synth.sensor.profile import Profile, ProfileArgument, as_profile
from sied_synth.storage.files import PathArgument
from sied_synth.storage.output import OutputFolder
from sied_synth.synthesis.noise_models import NOISE_MODELS

USUAL_NOISES = "calibrated", "eld", "poisson-gaussian"
_MOST_SEEDS, _MOST_STEPS = 100, 10**8


def compare(
    dataset: PathArgument = "dataset",
    test: PathArgument = "scenes",
    out: PathArgument = "comparison",
    *,
    noise: str | Sequence[str] = USUAL_NOISES,
    seeds: int = 3,
    preset: str = "small",
    steps: int | None = None,
    profile: ProfileArgument | None = None,
    device: str | None = None,
    overwrite: bool = False,
) -> Comparison:
    """Train one RAW-to-RAW U-Net on each noise model, and score all on the same real pairs.

    With one seed, the networks share their first weights, crops, ISOs and ratios, and differ only
    in their noise. They are trained at the test pairs' ISOs, times and ratios. Call it again to
    resume, or to add noise models and seeds.

    Parameters
    ----------
    dataset : path
        A folder that `generate` wrote. Only its training references and its profile are used.
    test : path
        Real pairs of that camera: a folder with `short/` and `long/`, a SID list, or a camera's
        folder of ELD's. A pair that shows a training scene is left out.
    out : path
        It gets the networks, and the table as `comparison.md`, `.csv`, `.tex` and `.json`.
    noise : str, or several
        Of "calibrated", "eld", "poisson-gaussian" and "paper".
    seeds : int
        Networks for each noise model.
    preset : {"small", "full"}
        "small" suits a CPU. "full" is as wide as SID's U-Net, and needs a GPU.
    steps : int, optional
        For each network. The default is the preset's.
    profile : Profile or path, optional
        Needed only if the dataset has been moved away from it.
    device : str, optional
        The default is a GPU, if there is one.
    overwrite : bool
        Replace a comparison of other data or settings. It stays until the new one is whole.

    Returns
    -------
    Comparison
        `table()` has the means and their spread, and `scores(noise)` one PSNR for each seed.

    Raises
    ------
    InputError
        If there are no training references or no real test pairs of the dataset's camera, or if
        `out` holds another comparison.

    Examples
    --------
    >>> found = ss.compare("dataset", "scenes", noise=["calibrated", "eld"], seeds=2, steps=2)
    >>> found.noises, len(found.scores("eld"))
    (['calibrated', 'eld'], 2)
    """
    several: Sequence[Any] = noise if isinstance(noise, list | tuple) and noise else [noise]
    arms = {one_of("noise", name, NOISE_MODELS): ByNoiseModel(name) for name in several}
    seeds = whole_number("seeds", seeds, 1, _MOST_SEEDS)
    schedule = PRESETS[one_of("preset", preset, PRESETS)]
    if steps is not None:
        steps = whole_number("steps", steps, 1, _MOST_STEPS)
        schedule = schedule.model_copy(update={"steps": steps})
    inputs = as_path("dataset", dataset), as_path("test", test)
    output = OutputFolder(output_folder("out", out), "compare", inputs)
    given = None if profile is None else as_profile(profile)
    experiment = open_experiment(*inputs, schedule, given, device)
    output.protect(path for each in experiment.test.pairs for path in each.pair.files)
    return experiment.run(arms, seeds, output, overwrite)


def open_experiment(
    dataset: Path,
    test: Path,
    schedule: Schedule,
    profile: Profile | None = None,
    device: str | None = None,
) -> Experiment:
    where = pick_device(device)
    if not (dataset / DOCUMENT).is_file():
        raise InputError(
            f"{dataset} is no dataset. Run `sied-synth generate` for the training references, and "
            "give real pairs as --test."
        )
    if not test.exists() or (test / DOCUMENT).is_file():
        what = (
            "is synthetic, and would favour its own noise model" if test.exists() else "is missing"
        )
        raise InputError(
            f"{test} {what}. Give real pairs as --test: a folder with short/ and long/, a SID "
            "list, or a camera's folder of ELD's."
        )
    training = open_pairs(dataset, profile).only(lambda pair: pair.split == "train")
    assert training.dataset
    if not training.pairs:
        raise InputError(f"{dataset} has no training samples. Lower generate's --test-fraction.")
    pairs = open_raw_pairs(test, training.dataset.need_profile(), None, scenes_of(training))
    return Experiment(training, pairs, schedule, where)
