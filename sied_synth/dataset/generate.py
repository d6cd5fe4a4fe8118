"""`generate`, the public function: it checks its arguments and hands a request to the runner."""

from collections.abc import Sequence
from numbers import Real
from pathlib import Path

from pydantic import ValidationError

from sied_synth.arguments import one_of, optional_path, output_folder, whole_number
from sied_synth.dataset.documents import PAPER_CROP, PAPER_TEST_FRACTION, Settings, SourceChoice
from sied_synth.dataset.folder import open_output
from sied_synth.dataset.layouts import LAYOUTS
from sied_synth.dataset.plan import Request, collect_scenes
from sied_synth.dataset.runner import run_request
from sied_synth.dataset.summary import Outcome
from sied_synth.errors import InputError, explain
from sied_synth.frames.discover import find_files
from sied_synth.frames.read import FRAME_SUFFIXES
from sied_synth.sensor.profile import ProfileArgument, as_profile
from sied_synth.storage.files import PathArgument
from sied_synth.synthesis.bands import PAPER_BANDS, Band, as_bands
from sied_synth.synthesis.noise_models import NOISE_MODELS

BandArgument = str | float | tuple[float, float]


def generate(
    scenes: PathArgument | None = "scenes",
    profile: ProfileArgument = "profile",
    out: PathArgument = "dataset",
    *,
    standards: PathArgument | None = None,
    foreign_scenes: PathArgument | None = None,
    photos: PathArgument | None = None,
    lux: BandArgument | Sequence[BandArgument] | None = None,
    electrons: BandArgument | Sequence[BandArgument] | None = None,
    amplification: BandArgument | Sequence[BandArgument] | None = None,
    frames: int = 1,
    shutter: float | None = None,
    f_number: float | None = None,
    iso: int | tuple[int, int] | None = None,
    equivalent_iso: int | None = None,
    temperature: float | None = None,
    black_drift: float = 0.0,
    eta: bool = True,
    source: SourceChoice = "auto",
    noise: str = "calibrated",
    seed: int = 0,
    crop: int | tuple[int, int] | None = None,
    crops_per_scene: int = 1,
    test_fraction: float = PAPER_TEST_FRACTION,
    layout: str = "native",
    jobs: int | None = None,
    overwrite: bool = False,
    dry_run: bool = False,
    shard: tuple[int, int] = (0, 1),
    scheduler: str | None = None,
) -> Outcome:
    """Darken scenes into a paired dataset. Call it again to resume, or to add scenes and bands.

    Parameters
    ----------
    scenes : path or None
        A folder of the camera's well exposed frames, or a SID list file. With `photos` or
        `foreign_scenes`, the default folder need not exist.
    profile : Profile or path
        Or the name of a built-in camera, such as "sony-a7s2".
    out : path
        The dataset's folder.
    standards : path, optional
        Captures of a chart, in folders named for their lux. Without them, lux is modelled.
    foreign_scenes : path, optional
        Another camera's scenes. They are converted, and taken as noiseless.
    photos : path, optional
        sRGB photographs. They are made upright, turned into the camera's RAW, and taken as
        noiseless. Each is its own reference, pixel for pixel.
    lux : str, (low, high), or a list of those, optional
        The bands, such as ``"0.001-0.01"``. The default is the paper's three.
    electrons : as `lux`, optional
        Bands in mean electrons a pixel, in place of lux.
    amplification : float, str, or a list of those, optional
        In place of lux, each sample is its reference over this ratio, as in SID. ``[100, 300]`` is
        two ratios, and ``"100-300"`` or the tuple ``(100, 300)`` is the range between them.
    frames : int
        Make each sample a burst of this many frames, which differ only in their temporal noise.
    shutter, f_number : float, optional
        The dark frames' exposure, in seconds and as an f-number. The default is the dimmest
        standard's, or else 1 s at f/2.
    iso : int or (low, high), optional
        The default is the paper's range, as far as the profile supports it.
    equivalent_iso : int, optional
        Hold the level in DN that this ISO gives, whichever ISO is drawn.
    temperature : float, optional
        The sensor's, in degrees Celsius. It sets the dark current. The default is the darks'.
    black_drift : float
        Widens each frame's random offset from black, by a sigma of this many electrons.
    eta : bool
        Whether to search for Eq. 1's eta. Photographs get one only where there are `standards`.
    source : {"auto", "short", "long"}
        Which exposure to darken. "auto" takes the short one where it is clean enough.
    noise : {"calibrated", "poisson-gaussian", "eld", "paper"}
    seed : int
    crop : int or (width, height), optional
        Each side is cut down to the frame's. The default is 3840x2160, and all of a photograph.
    crops_per_scene : int
    test_fraction : float
        The share of the scenes that is kept for testing.
    layout : {"native", "sied"}
        DNG and PNG, or what the paper's code reads.
    jobs : int, optional
        Scenes at a time. The default is one for each core.
    overwrite : bool
        Replace a dataset that was made with other settings or inputs. It stays until the new one
        is whole.
    dry_run : bool
        Plan, and write nothing.
    shard : (i, n)
        Do every nth scene, from the ith.
    scheduler : str, optional
        The address of a Dask cluster that shares these paths.

    Returns
    -------
    Outcome
        A scene that can't be read doesn't stop the run. It is listed in `failed`, and `ok` is
        then False.

    Raises
    ------
    InputError
        If an argument or the profile is unusable, if `out` holds another dataset, or if the disk
        is too small.

    Examples
    --------
    >>> ss.generate("scenes", "profile", "dim", lux=(0.001, 0.01), crop=128)
    <Outcome: 6 samples, 6 to do in this run>
    """
    lux_bands, electron_bands = as_bands("lux", lux), as_bands("electrons", electrons)
    ratios = _as_ratios(amplification)
    if lux_bands and electron_bands:
        raise InputError("Give the light as lux or as electrons, not both.")
    if ratios and (lux_bands or electron_bands or equivalent_iso):
        raise InputError(
            "amplification sets the level. Leave out lux, electrons and equivalent_iso."
        )
    _check_running(jobs, shard, scheduler, overwrite)
    try:
        settings = Settings(
            unit="amplification" if ratios else "electrons" if electron_bands else "lux",
            shutter=shutter,
            f_number=f_number,
            iso=_as_pair(iso),
            equivalent_iso=equivalent_iso,
            temperature=temperature,
            black_drift=black_drift,
            frames=frames,
            eta=False if ratios else eta,  # it would change the ratio
            source=source,
            noise=one_of("noise", noise, NOISE_MODELS),
            seed=seed,
            crop=PAPER_CROP if crop is None else _as_pair(crop),
            crops_per_scene=crops_per_scene,
            test_fraction=test_fraction,
            layout=one_of("layout", layout, LAYOUTS),
        )
    except ValidationError as error:
        raise InputError(f"{explain(error)}.") from error
    if settings.source == "short" and settings.source_choice != "short":
        raise InputError("Bursts and amplification darken the long exposure. Leave out --source.")
    opened = as_profile(profile)
    if not (opened.path or opened.camera.built_in):
        raise InputError("This profile has no folder. Give the one that calibrate wrote.")
    own, foreign = optional_path("scenes", scenes), optional_path("foreign_scenes", foreign_scenes)
    if own and foreign and own.resolve() == foreign.resolve():
        own = None
    pictures = optional_path("photos", photos)
    if own == Path("scenes") and (foreign or pictures) and not own.exists():
        own = None
    whole_photos = crop is None and layout == "native"  # the other layout has one size
    if pictures and whole_photos and settings.crops_per_scene > 1:
        raise InputError("Photographs are kept whole, so --crops-per-scene needs a --crop.")
    opened.need_gain(own if own and own.exists() else None)
    if not (own or foreign or pictures):
        raise InputError("There are no scenes. Give --scenes, --foreign-scenes or --photos.")
    request = Request(
        settings,
        ratios or lux_bands or electron_bands or PAPER_BANDS,
        opened,
        optional_path("standards", standards),
        *collect_scenes(own, foreign, pictures),
        output_folder("out", out),
        whole_photos,
        own,
    )
    files = (path for scene in request.scenes.values() for path in scene.files)
    output = open_output(request.out, [own, foreign, pictures, opened.path, *files])
    if request.standards:
        output.protect([request.standards, *find_files(request.standards, FRAME_SUFFIXES)])
    return run_request(request, output, jobs, overwrite, dry_run, shard, scheduler)


def _as_ratios(given: object) -> list[Band]:
    """Ratios are mostly single numbers, so only a tuple of two numbers is read as a range."""
    is_range = isinstance(given, tuple) and len(given) == 2
    items = given if isinstance(given, list | tuple) and not is_range else [given]
    if any(item is None for item in items) and given is not None:
        raise InputError(f"amplification is {given!r:.80}. Expected ratios, such as [100, 300].")
    ratios = [band for item in items for band in as_bands("amplification", item)]
    if any(band.low < 1 for band in ratios):
        raise InputError("An amplification is the reference over the sample, so it is at least 1.")
    return ratios


def _as_pair(given: object) -> object:
    return (given, given) if isinstance(given, Real) else given


def _check_running(
    jobs: int | None, shard: tuple[int, int], scheduler: str | None, overwrite: bool
) -> None:
    if jobs is not None:
        whole_number("jobs", jobs, 1)
    if not (isinstance(shard, tuple | list) and len(shard) == 2):
        raise InputError(f"shard is {shard!r:.80}. Expected two numbers, such as (0, 4).")
    index, count = (whole_number("A shard's number", each) for each in shard)
    if not 0 <= index < count or (count > 1 and (scheduler or overwrite)):
        raise InputError(
            "A shard is I/N with I from 0 to N-1. It goes with neither --scheduler nor "
            "--overwrite, with which each shard would delete the others' work."
        )
