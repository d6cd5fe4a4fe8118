"""Reading any frame: the file's own tags, completed and overridden by its folders."""

from pathlib import Path
from typing import Any

import numpy as np

from sied_synth.arguments import as_path
from sied_synth.compiled import Array
from sied_synth.errors import InputError
from sied_synth.frames.cfa import MONO, parse_cfa
from sied_synth.frames.colour import as_balance
from sied_synth.frames.fields import MAX_DN, is_invertible
from sied_synth.frames.formats.arrays import read_npy, read_pgm, read_png
from sied_synth.frames.formats.dng_reader import read_dng
from sied_synth.frames.formats.dumps import read_dump
from sied_synth.frames.formats.failures import blaming
from sied_synth.frames.formats.fits import count_fits_frames, read_fits_frame
from sied_synth.frames.formats.tiff import count_tiff_frames, read_tiff_frame
from sied_synth.frames.frame import Frame
from sied_synth.frames.sidecar import FolderSidecars, SensorToml, Sidecar, sidecar_of
from sied_synth.frames.stacks import FITS_SUFFIXES, TIFF_SUFFIXES, file_and_number, path_in_stack
from sied_synth.storage.files import PathArgument, digest_of
from sied_synth.storage.identity import FileHash, file_hash

_CAMERA_FORMATS = (
    "3fr arw cr2 cr3 crw dcr dng erf fff iiq kdc mef mos mrw nef nrw orf pef raf rw2 rwl sr2 "
    "srf srw"
)
_ARRAY_READERS = {".png": read_png, ".pgm": read_pgm, ".npy": read_npy}
CAMERA_SUFFIXES = frozenset(f".{name}" for name in _CAMERA_FORMATS.split())
DUMP_SUFFIXES = frozenset({".raw", ".bin"})
FRAME_SUFFIXES = CAMERA_SUFFIXES.union(DUMP_SUFFIXES, TIFF_SUFFIXES, FITS_SUFFIXES, _ARRAY_READERS)
_PANASONIC_MAGIC = b"IIU\0"
_TIFF_BYTE_ORDERS = b"II", b"MM"  # every TIFF, and so every DNG, starts with one

Fields = dict[str, Any]
"""Arguments for Frame, by name."""


def read_frame(path: PathArgument) -> Frame:
    """Read one capture, with what its file and its folders say of it.

    A `sensor.toml` in the file's folder or a parent overrides the file's own tags. A folder named
    like `ISO6400` gives the ISO of a file that states none.

    Parameters
    ----------
    path : str or path
        A camera's RAW file, or a TIFF, PNG, PGM, .npy or FITS file or a headerless dump. To read
        one frame of a TIFF or FITS stack, add its number to the name: the third frame of
        `darks.tif` is `darks@0003.tif`.

    Returns
    -------
    Frame
        Its mosaic is (H, W) uint16, in DN, with black included and unrotated. Its `provenance`
        tells where each value came from.

    Raises
    ------
    InputError
        If the file is missing, damaged, demosaiced or a whole stack, or if nothing states its
        colour filters or its white level. The message names the file and the remedy.

    Examples
    --------
    >>> frame = ss.read_frame("scenes/long/coffee.dng")
    >>> frame.cfa, frame.iso, frame.mosaic.dtype
    (('RG', 'GB'), 100, dtype('uint16'))
    >>> frame.provenance["iso"]
    'the file'
    """
    path = as_path("The frame's path", path)
    try:
        file, number = file_and_number(path)
        sidecar = sidecar_of(file)
        fields = _read_file(file, number, sidecar.values)
    except OSError as error:
        raise InputError(f"{path} can't be read: {error.strerror or error}.") from error
    if file.suffix.lower() in FITS_SUFFIXES and sidecar.iso:
        # A header's gain is a last resort. The user's own label, a folder's too, comes first.
        fields = {key: value for key, value in fields.items() if key not in ("iso", "gain_db")}
    provenance = dict.fromkeys(fields, "the file")
    for key, (value, source) in _stated_by_folders(sidecar, "iso" in fields, path).items():
        fields[key], provenance[key] = value, str(source)
    _check_stated(fields, path)
    if "black_dn" in fields:
        fields["black_dn"] = _black_tile(fields, path)
    if fields["cfa"] == MONO:
        fields |= {"white_balance": None, "color_matrix": None}
    return Frame(**fields, name=str(path), provenance=provenance)


def frame_fingerprint(
    path: Path, hash_file: FileHash = file_hash, sidecars: FolderSidecars | None = None
) -> str:
    """Changes when the file does, or what its folders say of it. It decodes nothing."""
    file, number = file_and_number(path)
    sidecar = (sidecars or sidecar_of)(file)
    stated = sidecar.values.model_dump(exclude_defaults=True)
    of_the_file = digest_of(hash_file(file), stated, sidecar.folder_iso)
    return of_the_file if number is None else digest_of(of_the_file, number)


def count_frames(file: Path) -> int:
    """How many frames a file holds. Raises InputError if it is an unreadable TIFF or FITS."""
    with blaming(file):
        if file.suffix.lower() in TIFF_SUFFIXES:
            return count_tiff_frames(file)
        if file.suffix.lower() in FITS_SUFFIXES:
            return count_fits_frames(file)
    return 1


def _read_file(file: Path, number: int | None, sensor: SensorToml) -> Fields:
    suffix = file.suffix.lower()
    with file.open("rb") as opened:
        magic = opened.read(len(_PANASONIC_MAGIC))
    if suffix not in FRAME_SUFFIXES:
        raise InputError(
            f"{file} is not a frame. Frames are camera RAW files, TIFF, PNG, PGM, .npy, FITS, "
            "and .raw or .bin dumps. A JPEG or HEIC has lost the sensor's own values, so use the "
            "RAW file of the same shot."
        )
    if suffix == ".dng":
        if not magic.startswith(_TIFF_BYTE_ORDERS):
            raise InputError(
                f"{file} is unsupported: it doesn't start as a DNG does. It is damaged, or it is "
                "another format and needs that format's suffix."
            )
        return read_dng(file)
    # LibRaw would guess a camera from a dump's size, so it gets a .raw only if that is Panasonic's.
    is_panasonics = suffix == ".raw" and magic == _PANASONIC_MAGIC and not sensor.width
    if suffix in CAMERA_SUFFIXES or is_panasonics:
        from sied_synth.frames.formats.libraw import read_libraw  # slow to import

        return read_libraw(file)
    if suffix in DUMP_SUFFIXES:
        return _mosaic_fields(read_dump(file, sensor), sensor, file)
    index, header_fields = _index_in_file(file, number), Fields()
    with blaming(file):
        if suffix in FITS_SUFFIXES:
            pixels, header_fields = read_fits_frame(file, index)
        elif suffix in TIFF_SUFFIXES:
            pixels = read_tiff_frame(file, index)
        else:
            pixels = _ARRAY_READERS[suffix](file)
    return header_fields | _mosaic_fields(pixels, sensor, file)


def _index_in_file(file: Path, number: int | None) -> int:
    """Which of the file's frames is meant, counted from 0."""
    count = count_frames(file)
    if number is None and count > 1:
        raise InputError(
            f"{file} is a stack of {count} frames. Name one of them, from "
            f"{path_in_stack(file, 1, count).name} to {path_in_stack(file, count, count).name}."
        )
    if number is not None and not 1 <= number <= count:
        raise InputError(f"{file} has no frame {number}: its frames are numbered 1 to {count}.")
    return 0 if number is None else number - 1


def _mosaic_fields(pixels: Array, sensor: SensorToml, file: Path) -> Fields:
    """From the pixels of a format that states no bit depth."""
    if pixels.dtype.kind not in "ui" or pixels.min() < 0 or pixels.max() > MAX_DN:
        raise InputError(
            f"{file} holds {pixels.dtype} values, and a frame is whole numbers from 0 to {MAX_DN}. "
            "Save the sensor's own values, black included."
        )
    mosaic = pixels.astype(np.uint16) >> sensor.bit_shift
    if sensor.bit_depth and (peak := int(mosaic.max())) >= 2**sensor.bit_depth:
        raise InputError(
            f"{file} holds the value {peak}, too large for bit_depth = {sensor.bit_depth}. "
            "Check bit_depth, byte_order, packing and bit_shift in sensor.toml."
        )
    return {"mosaic": mosaic} | ({"white_dn": 255} if pixels.itemsize == 1 else {})


def _stated_by_folders(
    sidecar: Sidecar, file_states_iso: bool, path: Path
) -> dict[str, tuple[object, Path | None]]:
    """Frame fields, each with the sensor.toml or folder that states it."""
    sensor, files = sidecar.values, sidecar.files
    stated: dict[str, tuple[object, Path | None]] = {
        key: (getattr(sensor, key), files[key])
        for key in ("gain_db", "exposure_s", "f_number", "temperature_c", "color_matrix")
        if key in files
    }
    if sensor.cfa:
        stated["cfa"] = parse_cfa(sensor.cfa), files["cfa"]
    if sensor.white_level:
        stated["white_dn"] = sensor.white_level, files["white_level"]
    elif sensor.bit_depth:
        stated["white_dn"] = 2**sensor.bit_depth - 1, files["bit_depth"]
    if sensor.black_level:
        stated["black_dn"] = np.array(sensor.black_level), files["black_level"]
    if sensor.white_balance:
        stated["white_balance"] = as_balance(*sensor.white_balance), files["white_balance"]
    if sensor.color_matrix and not is_invertible(np.array(sensor.color_matrix)):
        raise InputError(f"{files['color_matrix']}: the color_matrix for {path} has no inverse.")
    if sidecar.folder_is_nearer and not file_states_iso:
        stated.pop("gain_db", None)
        stated["iso"] = sidecar.folder_iso, sidecar.iso_folder
    elif sensor.iso_or_label:
        stated["iso"] = sensor.iso_or_label, files.get("iso") or files["gain_db"]
    return stated


def _check_stated(fields: Fields, path: Path) -> None:
    """A Frame can't be made without its colour filters and its white level."""
    for field, key, example in (
        ("cfa", "cfa", '`cfa = "RGGB"` or `"mono"`'),
        ("white_dn", "bit_depth", "`bit_depth = 12`"),
    ):
        if field not in fields:
            raise InputError(
                f"{path} doesn't state its {key}. Write {example}, as fits, in a sensor.toml in "
                "its folder or a parent."
            )


def _black_tile(fields: Fields, path: Path) -> Array:
    """A file gives black as a square tile, and a sensor.toml as a list."""
    black: Array = fields["black_dn"]
    period = len(fields["cfa"])
    if black.max() >= fields["white_dn"]:
        raise InputError(
            f"{path} has black {black.max():g}, not below its white {fields['white_dn']}. "
            "Check black_level and white_level in sensor.toml."
        )
    if black.ndim == 2 and len(black) % period == 0 and np.ptp(black):
        return black
    if black.size == period**2:
        return black.reshape(period, period)
    if np.ptp(black):
        raise InputError(
            f"{path} has {black.size} black levels for a {period}x{period} pattern. "
            f"Give black_level one value, or {period**2} row by row."
        )
    return np.full((period, period), black.flat[0])
