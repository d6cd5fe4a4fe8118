"""A camera's Profile: all that calibration measured, as it is stored in a folder."""

import shlex
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cache, cached_property
from pathlib import Path

import numpy as np

from sied_synth.arguments import as_path, one_of
from sied_synth.compiled import Array
from sied_synth.errors import InputError
from sied_synth.sensor import versions
from sied_synth.sensor.array_checks import check_values
from sied_synth.sensor.built_in import BUILT_IN, built_in_document
from sied_synth.sensor.calibrated import IsoArrays, SharedEffects, calibrated_state
from sied_synth.sensor.documents import Camera, IsoProfile, ProfileDocument
from sied_synth.sensor.model import SensorModel, describe_ranges, supported_ranges
from sied_synth.sensor.state import SensorState
from sied_synth.sensor.versions import DOCUMENT
from sied_synth.storage import documents
from sied_synth.storage.files import PathArgument, relative_to
from sied_synth.storage.identity import file_hash
from sied_synth.storage.npy import map_npy
from sied_synth.storage.replacement import finish_replacement

DARK_CURRENT = "dark-current"
DARK_ARRAYS = ("pixels", "rows", "columns")

ArrayLayout = tuple[type, tuple[int, ...]]
"""A dtype and a shape."""


@dataclass(frozen=True, eq=False, repr=False)
class Profile:
    """A camera's measured noise. `calibrate` makes one, and `load_profile` opens one.

    Attributes
    ----------
    camera
        Its `name`, `width`, `height`, `cfa` and colours.
    isos
        For each calibrated ISO, the figures that `profile.json` holds, such as `gain_dn_per_e`,
        `black_dn` and `read_sigma_dn`.
    document
        All of `profile.json`.
    path : Path or None
        Its folder. A built-in camera has none.

    Examples
    --------
    >>> lowest = ss.load_profile("profile").isos[0]
    >>> lowest.iso, round(lowest.gain_dn_per_e, 2)
    (100, 0.25)
    """

    document: ProfileDocument
    arrays: Mapping[int, IsoArrays]
    dark_current_e_per_s: Array | None = None
    path: Path | None = None
    other_arrays: Mapping[str, Array] = field(default_factory=dict)
    """By name, the stored arrays that synthesis doesn't use. Their users check their shapes."""

    def __repr__(self) -> str:
        name, ranges = self.camera.name or "unnamed camera", describe_ranges(self.iso_ranges)
        return f"<Profile of {name}: {self.camera.sensor}, ISO {ranges}>"

    def __reduce__(self) -> tuple[object, ...]:
        """Another process reopens the arrays, so they are not copied to it."""
        if self.path is None:
            return Profile, (self.document, self.arrays, self.dark_current_e_per_s)
        return need_profile, (self.path.absolute(), self.digest)

    @property
    def camera(self) -> Camera:
        return self.document.camera

    @property
    def isos(self) -> list[IsoProfile]:
        return self.document.isos

    @property
    def iso_ranges(self) -> list[tuple[int, int]]:
        """The ranges of ISO, ends included, that noise can be made for."""
        return supported_ranges([entry.iso for entry in self.isos], self.document.closed_gaps)

    @cached_property
    def digest(self) -> str:
        """A hash of all that synthesis depends on, arrays included."""
        return self.document.digest

    def named_arrays(self, with_darks: bool = True) -> dict[str, Array]:
        """By the names that `assemble_profile` asks for."""
        named = {
            array_name(iso, part): array
            for iso, arrays in self.arrays.items()
            for part, array in arrays.present().items()
            if with_darks or part not in DARK_ARRAYS
        }
        if self.dark_current_e_per_s is not None:
            named[DARK_CURRENT] = self.dark_current_e_per_s
        return named

    @cached_property
    def calibrated_states(self) -> list[SensorState]:
        """At each calibrated ISO. Unlike `sensor`, it doesn't need the gain to be known."""
        shared = SharedEffects(self.document.effects, self.dark_current_e_per_s)
        if self.camera.built_in:
            none = IsoArrays(fixed=np.zeros((0, 0), np.float16))
            states = [
                replace(calibrated_state(self.camera, e, none), pattern=()) for e in self.isos
            ]
        else:
            states = [
                calibrated_state(self.camera, e, self.arrays[e.iso], shared) for e in self.isos
            ]
        return states

    @cached_property
    def sensor(self) -> SensorModel:
        """The sensor at any ISO. Raises InputError while the gain is unknown."""
        self.need_gain()
        effects = self.document.effects
        return SensorModel(
            self.calibrated_states,
            self.document.closed_gaps,
            effects.dark_current,
            effects.lowest_advised_iso or 0,
        )

    def need_gain(self, scenes: Path | None = None) -> None:
        """Refuse a profile without gain, with the command that would fill it in."""
        if any(entry.gain_dn_per_e is None for entry in self.isos):
            folder = self.path or Path("profile")
            darks = relative_to(folder / self.document.darkframes, Path())
            words = ["--darkframes", darks, *(["--scenes", str(scenes)] if scenes else [])]
            raise InputError(
                f"{folder} has no gain, which darks alone don't give. With flat pairs in flats/, "
                "or else from scenes, this fills it in: sied-synth calibrate "
                + shlex.join([*words, "--out", str(folder)])
            )


ProfileArgument = Profile | PathArgument


def as_profile(profile: ProfileArgument) -> Profile:
    """Public functions take a profile or its path."""
    return profile if isinstance(profile, Profile) else load_profile(profile)


def load_profile(path: PathArgument = "profile") -> Profile:
    """Open a profile. Its large arrays are checked, and stay on disk until they are used.

    Parameters
    ----------
    path : path
        The folder that `calibrate` wrote, its `profile.json`, or an earlier version's document in
        `earlier/`. Where no folder has the name, it may be a built-in camera's, such as
        "sony-a7s2". `sied-synth cameras` lists them.

    Returns
    -------
    Profile

    Raises
    ------
    InputError
        If the profile is missing, damaged, or from a newer release.

    Examples
    --------
    >>> ss.load_profile("profile").camera.name
    'Simulated camera'
    >>> ss.load_profile("sony-a7s2").iso_ranges
    [(50, 1600), (2000, 25600)]
    """
    path = as_path("profile", path)
    if str(path) in BUILT_IN and not path.is_dir():
        return built_in_profile(str(path))
    folder, file = versions.folder_and_document(path)
    finish_replacement(folder)
    if not file.is_file():
        raise InputError(
            f"There is no profile at {file}. Run `sied-synth calibrate` first, "
            f"or give --profile: a folder, or a built-in camera ({', '.join(BUILT_IN)})."
        )
    document = documents.load(ProfileDocument, file)

    def opened(name: str) -> Array:
        path, stored_hash = folder / f"{name}.npy", document.arrays.get(name)
        if stored_hash and file.name != DOCUMENT:
            moved = folder / versions.earlier_array_name(stored_hash)
            path = moved if moved.exists() else path
        if stored_hash and file_hash(path) != stored_hash:
            raise ValueError(f"{path} has changed since it was written")
        return map_npy(path)

    return assemble_profile(document, opened, folder, with_darks=True)


def find_profile(folder: Path, digest: str) -> Profile | None:
    """The version of a folder's profile that has this digest: the newest, or an earlier one."""
    finish_replacement(folder)
    for file in (folder / DOCUMENT, folder / versions.earlier_document_name(digest)):
        if file.is_file() and documents.load(ProfileDocument, file).digest == digest:
            return load_profile(file)
    return None


def need_profile(folder: Path, digest: str) -> Profile:
    """As `find_profile`, for a process that works on behalf of one that has the profile."""
    if profile := find_profile(folder, digest):
        return profile
    raise InputError(f"{folder} has changed during the run.")


@cache
def built_in_profile(name: str) -> Profile:
    return Profile(built_in_document(one_of("The built-in camera", name, BUILT_IN)), {})


def array_name(iso: int, field: str) -> str:
    """Of an `IsoArrays` field. Names follow from the ISO, so no path is ever stored."""
    return f"iso{iso}-{field}"


def array_layouts(document: ProfileDocument) -> dict[str, ArrayLayout]:
    """By name, the arrays that the document's figures call for."""
    camera, layouts = document.camera, dict[str, ArrayLayout]()
    height, width, period = camera.height, camera.width, len(camera.pattern)
    for entry in document.isos:
        effects, count = entry.effects, entry.bank_frames
        own: dict[str, ArrayLayout] = {
            "fixed": (np.float16, (height, width)),
            "pixels": (np.float16, (count, *(effects.bank_shape or (height, width)))),
            "rows": (np.float32, (count, height)),
            "columns": (np.float32, (count, width)),
        }
        if effects.has_noise_map:
            own["noise"] = np.float16, (height, width)
        if effects.readout:
            own["readout"] = np.float16, (period, period, (effects.white_dn or camera.white_dn) + 1)
        layouts |= {array_name(entry.iso, part): layout for part, layout in own.items()}
    if (fit := document.effects.dark_current) and fit.mean_e_per_s:
        layouts[DARK_CURRENT] = np.float16, (height, width)
    return layouts


def assemble_profile(
    document: ProfileDocument, read: Callable[[str], Array], folder: Path, with_darks: bool
) -> Profile:
    """Read the arrays that a document calls for, and check them: kernels trust their shapes."""

    def checked(name: str, layout: ArrayLayout | None = None) -> Array:
        try:
            array = read(name)
            dtype, shape = layout or (array.dtype, array.shape)
            if array.shape != shape or array.dtype != dtype or not array.flags.c_contiguous:
                raise ValueError(f"it holds {array.dtype} {array.shape}")
            check_values(name, array)
        except (OSError, ValueError, TypeError, OverflowError) as error:
            remedy = "calibrate" if with_darks else "train"
            raise InputError(
                f"The array {name} in {folder} is missing or damaged ({error}). "
                f"Run `sied-synth {remedy} --overwrite` again."
            ) from error
        return np.asarray(array)

    if document.camera.built_in:
        return Profile(document, {})
    layouts = array_layouts(document)
    found = {
        name: checked(name, layout)
        for name, layout in layouts.items()
        if with_darks or not name.endswith(DARK_ARRAYS)
    }

    def of_iso(iso: int) -> IsoArrays:
        names = {part.name: array_name(iso, part.name) for part in fields(IsoArrays)}
        return IsoArrays(**{part: found[name] for part, name in names.items() if name in found})

    arrays = {entry.iso: of_iso(entry.iso) for entry in document.isos}
    if not with_darks:
        return Profile(document, arrays, found.get(DARK_CURRENT))
    others = {name: checked(name) for name in document.arrays if name not in layouts}
    return Profile(document, arrays, found.get(DARK_CURRENT), folder, others)
