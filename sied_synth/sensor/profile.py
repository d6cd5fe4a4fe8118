"""A camera's Profile: all that calibration measured, as it is stored in a folder."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from sied_synth.arguments import as_path
from sied_synth.compiled import Array
from sied_synth.errors import InputError
from sied_synth.sensor.documents import Camera, IsoProfile, ProfileDocument
from sied_synth.sensor.model import SensorModel, describe_ranges, supported_ranges
from sied_synth.sensor.state import IsoArrays, calibrated_state
from sied_synth.storage import documents
from sied_synth.storage.files import PathArgument, digest_of, relative_to

DOCUMENT = "profile.json"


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
        Its folder.

    Examples
    --------
    >>> lowest = ss.load_profile("profile").isos[0]
    >>> lowest.iso, round(lowest.gain_dn_per_e, 2)
    (100, 0.25)
    """

    document: ProfileDocument
    arrays: Mapping[int, IsoArrays]
    path: Path | None = None

    def __repr__(self) -> str:
        name, ranges = self.camera.name or "unnamed camera", describe_ranges(self.iso_ranges)
        return f"<Profile of {name}: {self.camera.sensor}, ISO {ranges}>"

    def __reduce__(self) -> tuple[object, ...]:
        """Another process reopens the arrays, so they are not copied to it."""
        if self.path is None:
            return Profile, (self.document, self.arrays)
        return load_profile, (self.path.absolute(),)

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
        """A hash of what synthesis depends on. It stays the same when folders are moved."""
        return digest_of(self.document.model_dump(include={"camera", "isos", "closed_gaps"}))

    @cached_property
    def sensor(self) -> SensorModel:
        """The sensor at any ISO. Raises InputError while the gain is unknown."""
        self.need_gain()
        states = [calibrated_state(self.camera, each, self.arrays[each.iso]) for each in self.isos]
        return SensorModel(states, self.document.closed_gaps)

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
    """Open a profile. Its large arrays stay on disk until they are used.

    Parameters
    ----------
    path : path
        The folder that `calibrate` wrote, or its `profile.json`.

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
    """
    path = as_path("profile", path)
    folder = path.parent if path.name == DOCUMENT else path
    if not (folder / DOCUMENT).is_file():
        raise InputError(
            f"There is no profile at {folder / DOCUMENT}. Run `sied-synth calibrate` first, "
            "or give --profile."
        )
    document = documents.load(ProfileDocument, folder / DOCUMENT)
    arrays = {entry.iso: _open_arrays(folder, entry, document.camera) for entry in document.isos}
    return Profile(document, arrays, folder)


def array_file(iso: int, name: str) -> str:
    """The file of an `IsoArrays` field. Names follow from the ISO, so no path is ever stored."""
    return f"iso{iso}-{name}.npy"


def _open_arrays(folder: Path, entry: IsoProfile, camera: Camera) -> IsoArrays:
    def opened(name: str, dtype: type, *shape: int) -> Array:
        path = folder / array_file(entry.iso, name)
        try:
            array = np.asarray(np.load(path, mmap_mode="r"))
            if array.shape != shape or array.dtype != dtype or not array.flags.c_contiguous:
                raise ValueError(f"it holds {array.dtype} {array.shape}")
        except (OSError, ValueError, EOFError) as error:
            raise InputError(
                f"{path} is missing or damaged ({error}). "
                "Run `sied-synth calibrate --overwrite` again."
            ) from error
        return array

    count, height, width = entry.bank_frames, camera.height, camera.width
    return IsoArrays(
        fixed=opened("fixed", np.float16, height, width),
        pixels=opened("pixels", np.float16, count, height, width),
        rows=opened("rows", np.float32, count, height),
        columns=opened("columns", np.float32, count, width),
    )
