"""A folder of simulated captures, shot as the capture guide asks."""

import json
import os
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from importlib.resources import files
from itertools import product
from pathlib import Path

import cv2
import numpy as np

from sied_synth.arguments import output_folder
from sied_synth.compiled import Array
from sied_synth.errors import InputError
from sied_synth.frames.chart import chart_reflectance
from sied_synth.frames.colour import linear_from_srgb
from sied_synth.frames.discover import find_files
from sied_synth.frames.dng import write_dng
from sied_synth.frames.frame import Frame
from sied_synth.frames.pictures import PICTURE_SUFFIXES, read_picture
from sied_synth.progress import track
from sied_synth.simulation.camera import SimulatedCamera
from sied_synth.simulation.checks import check_whole
from sied_synth.simulation.plan import ShootingPlan
from sied_synth.simulation.stages import Stream
from sied_synth.storage.files import PARTIAL, PathArgument, digest_of, write_text
from sied_synth.storage.identity import FileHash, file_hash, is_unchanged
from sied_synth.storage.output import OutputFolder
from sied_synth.threads import ahead

Shot = Callable[[np.random.Generator], Frame]

TRUTH = "truth.json"
_BUNDLED = (
    "astronaut.png",
    "chelsea.png",
    "coffee.png",
    "ihc.png",
    "motorcycle_left.png",
    "rocket.jpg",
)
_STANDARD_LUX = (0.0005, 0.005, 0.05)
_METERED = 0.11  # a reference's mean over the full range


def bundled_photos() -> list[Path]:
    """Photographs that scikit-image ships, so nothing is downloaded."""
    return [Path(str(files("skimage.data") / name)) for name in _BUNDLED]


def simulate(
    out: PathArgument,
    photos: PathArgument | None = None,
    camera: SimulatedCamera | str | None = None,
    isos: tuple[int, ...] | None = None,
    darks: int = 8,
    overwrite: bool = False,
) -> None:
    """Write a folder of simulated captures, shot as a careful user of the camera would.

    Running it again writes only the files that are missing.

    Parameters
    ----------
    out : path
        Gets `darkframes/`, `flats/`, `scenes/` and `standards/`, and the camera's true parameters
        and traits as `truth.json`.
    photos : path, optional
        A folder of sRGB photographs to use as scenes. By default, six bundled ones.
    camera : SimulatedCamera or str, optional
        A camera, or a name that `SimulatedCamera.named` takes: "plain" (the default), "canon",
        "nikon", "sony", "phone" or "cooled-ccd".
    isos : tuple of int, optional
        The ISOs of the darks, lowest first. By default, those of the camera's `plan`.
    darks : int
        Dark frames for each ISO, and for each time and temperature of the camera's `plan`.
    overwrite : bool
        Replace another simulation in `out`. No other files are ever deleted.

    Returns
    -------
    None

    Raises
    ------
    InputError
        If an argument is out of range, `photos` holds no photographs, or `out` holds other
        captures.

    Examples
    --------
    >>> from pathlib import Path
    >>> phone = ss.SimulatedCamera.named("phone", width=64, height=48)
    >>> ss.simulate("phone", camera=phone, isos=(100,), darks=2)
    >>> sorted(path.name for path in Path("phone").iterdir())
    ['darkframes', 'flats', 'scenes', 'standards', 'truth.json']
    """
    if not isinstance(camera, SimulatedCamera):
        camera = SimulatedCamera.named("plain" if camera is None else camera)
    plan = camera.plan if isos is None else replace(camera.plan, isos=isos)
    check_whole("darks", darks)
    if not isinstance(out, str | os.PathLike) or Path(out).is_file():
        raise InputError(f"out is {out!r}. Expected the path of a folder.")
    if not isinstance(photos, str | os.PathLike | None):
        raise InputError(f"photos is {photos!r}. Expected the path of a folder.")
    out = output_folder("out", out)
    pictures = bundled_photos() if photos is None else find_files(Path(photos), PICTURE_SUFFIXES)
    if not pictures:
        raise InputError(f"{photos} holds no photographs. Expected JPEG, PNG, TIFF or WebP files.")
    if len({path.stem.casefold() for path in pictures}) < len(pictures):
        raise InputError(f"Two photographs in {photos} have the same name. Rename one.")
    truth = camera.truth(plan.isos)
    shots = dict(_shot_list(camera, pictures, plan, darks))

    def recipe(hash_file: FileHash = file_hash) -> str:
        return digest_of(truth, darks, [(path.stem, hash_file(path)) for path in pictures])

    def shoot_into(folder: Path) -> None:
        if not (folder / TRUTH).exists():
            listed = truth | {"recipe": recipe(), "files": list(shots)}
            write_text(folder / TRUTH, json.dumps(listed, indent=2) + "\n")

        def write(numbered: tuple[int, str]) -> None:
            index, name = numbered
            if not (folder / name).exists():
                rng = np.random.default_rng([camera.seed, int(Stream.WORKSPACE), index])
                write_dng(shots[name](rng), folder / name)

        for writing in track(ahead(write, enumerate(shots)), "Simulating", len(shots)):
            writing.result()

    inputs = [None if photos is None else Path(photos), *pictures]
    output = OutputFolder(out, "simulate", inputs, keeps_list=False)
    earlier = _earlier_recipe(output)
    is_same = earlier is not None and is_unchanged(earlier, recipe)
    if not is_same:
        _check_replaceable(output, overwrite)
    output.check_free([TRUTH, *shots])
    if is_same or earlier is None:
        shoot_into(out)
    else:
        with output.writing():
            with output.staging() as stage:
                shoot_into(stage)
            output.commit()


def _earlier_recipe(output: OutputFolder) -> str | None:
    """Of the simulation that the folder holds. Its files become the output's own."""
    path = output.path / TRUTH
    try:
        earlier = json.loads(path.read_bytes())
        output.adopt([TRUTH, *map(str, earlier["files"])])
        return str(earlier["recipe"])
    except FileNotFoundError:
        return None
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is not a simulation's. Choose another folder.") from error


def _check_replaceable(output: OutputFolder, overwrite: bool) -> None:
    """Simulated frames must not mix with real ones, or replace others unless that is asked."""
    out = output.path
    folders = (out / name for name in ("darkframes", "flats", "scenes", "standards"))
    present = {path for folder in folders for path in folder.rglob("*") if path.is_file()}
    present = {path for path in present if not path.name.endswith(PARTIAL)}
    if others := present - {out / name for name in output.names}:
        raise InputError(f"{out} already holds {min(others)}. Choose another folder.")
    if present and not overwrite:
        raise InputError(f"{out} holds another simulation. Pass --overwrite to replace it.")


def _shot_list(
    camera: SimulatedCamera, pictures: list[Path], plan: ShootingPlan, darks: int
) -> Iterator[tuple[str, Shot]]:
    isos = plan.isos

    def shot(
        light: Callable[[], Array | float],
        iso: int,
        seconds: float = 1.0,
        temperature_c: float | None = plan.temperatures_c[0],
    ) -> Shot:
        return lambda rng: camera.capture(light(), iso, rng, seconds, temperature_c=temperature_c)

    def flat(level: float, iso: int) -> Array:
        y, x = np.linspace(-1, 1, camera.height)[:, None], np.linspace(-1, 1, camera.width)
        return np.asarray(level * full_e(iso) * (1 - 0.15 * (x**2 + y**2)), np.float32)

    def full_e(iso: int) -> float:
        levels = camera.levels(iso)
        return (levels.saturation_dn - levels.black_dn) / camera.gain_dn_per_e(iso)

    def chart(lux: float) -> Array:
        return camera.electrons(chart_reflectance(camera.width, camera.height), lux, 1.0, 2.0)

    def scene(path: Path, seconds: float) -> Array:
        # Lit so that 1/10 s at the lowest ISO meters the same for every photograph.
        light = camera.electrons(photo_reflectance(path, camera), 1.0, 1.0, 1.0)
        return light * np.float32(
            _METERED * full_e(isos[0]) * seconds / 0.1 / max(light.mean(), 1e-9)
        )

    dark_settings = list(product(plan.dark_times_s, plan.temperatures_c))
    for iso, (seconds, temperature_c), index in product(isos, dark_settings, range(darks)):
        label = f"{seconds:g}s_" if len(dark_settings) > 1 else ""
        if temperature_c is not None:
            label += f"{temperature_c:g}C_"
        name = f"darkframes/ISO{iso}/dark_{label}{index}.dng"
        yield name, shot(float, iso, seconds, temperature_c)
    flat_isos = sorted({isos[0], isos[len(isos) // 2]})
    for iso, level, twin in product(flat_isos, plan.flat_levels, "ab"):
        name = f"flats/ISO{iso}/{np.format_float_positional(level, min_digits=2)}_{twin}.dng"
        yield name, shot(partial(flat, level, iso), iso, level)
    for lux in _STANDARD_LUX:
        yield f"standards/{lux}/chart.dng", shot(partial(chart, lux), isos[len(isos) * 2 // 3])
    for path, (role, seconds) in product(pictures, (("long", 0.1), ("short", 0.002))):
        yield (
            f"scenes/{role}/{path.stem}.dng",
            shot(partial(scene, path, seconds), isos[0], seconds),
        )


def photo_reflectance(path: Path, camera: SimulatedCamera) -> Array:
    """(H, W, 3) linear sRGB: the middle of a photograph, resized to fill the sensor."""
    picture = read_picture(path)
    zoom = min(picture.shape[1] / camera.width, picture.shape[0] / camera.height)
    width, height = round(camera.width * zoom), round(camera.height * zoom)
    x, y = (picture.shape[1] - width) // 2, (picture.shape[0] - height) // 2
    to_linear = linear_from_srgb(np.arange(256) / 255).astype(np.float32)
    linear = to_linear[picture[y : y + height, x : x + width]]
    how = cv2.INTER_AREA if zoom > 1 else cv2.INTER_CUBIC
    return np.asarray(cv2.resize(linear, (camera.width, camera.height), interpolation=how).clip(0))
