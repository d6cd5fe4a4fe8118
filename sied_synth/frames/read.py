"""Reading any frame: the file's own tags, completed and overridden by its folders."""

from pathlib import Path
from typing import Any

import numpy as np

from sied_synth.errors import InputError
from sied_synth.frames.cfa import MONO, parse_cfa
from sied_synth.frames.colour import as_balance
from sied_synth.frames.formats import arrays
from sied_synth.frames.formats.dng_reader import read_dng
from sied_synth.frames.frame import Frame
from sied_synth.frames.sidecar import SensorToml, Sidecar, sidecar_of
from sied_synth.storage.files import PathArgument, digest_of, fingerprint

_CAMERA_FORMATS = (
    "3fr arw cr2 cr3 crw dcr dng erf fff iiq kdc mef mos mrw nef nrw orf pef raf rw2 rwl sr2 "
    "srf srw"
)
CAMERA_SUFFIXES = frozenset(f".{name}" for name in _CAMERA_FORMATS.split())
DUMP_SUFFIXES = frozenset({".raw", ".bin"})
FRAME_SUFFIXES = CAMERA_SUFFIXES | DUMP_SUFFIXES | arrays.READERS.keys()


def read_frame(path: PathArgument) -> Frame:
    """Read one frame. Raises InputError, which names the file, for anything unreadable."""
    path = Path(path)
    sidecar = sidecar_of(path)
    try:
        fields = _read_file(path, sidecar.values)
    except OSError as error:
        raise InputError(f"{path} can't be read: {error.strerror or error}.") from error
    provenance = dict.fromkeys(fields, "the file")
    for key, (value, source) in _stated_beside(fields, sidecar, path).items():
        fields[key], provenance[key] = value, str(source)
    for key, remedy in (("cfa", 'cfa = "RGGB"` or `"mono"'), ("white_dn", "bit_depth = 12")):
        if key not in fields:
            raise InputError(
                f"{path} doesn't state its {remedy.split()[0]}. Write `{remedy}`, as fits, in a "
                "sensor.toml in its folder or a parent."
            )
    if "black_dn" in fields:
        fields["black_dn"] = _black_tile(fields, path)
    if fields["cfa"] == MONO:
        fields |= {"white_balance": None, "color_matrix": None}
    return Frame(**fields, name=str(path), provenance=provenance)


def frame_fingerprint(path: Path) -> str:
    """Changes when the file does, or what its folders say of it. It decodes nothing."""
    sidecar = sidecar_of(path)
    stated = sidecar.values.model_dump(exclude_defaults=True)
    return digest_of(fingerprint(path), stated, sidecar.folder_iso)


def _read_file(path: Path, sensor: SensorToml) -> dict[str, Any]:
    suffix = path.suffix.lower()
    with path.open("rb") as file:
        start = file.read(4)
    if suffix not in FRAME_SUFFIXES:
        raise InputError(
            f"{path} is not a frame. Frames are camera RAW files, TIFF, PNG, PGM, .npy, FITS, "
            "and .raw or .bin dumps."
        )
    if suffix == ".dng":
        return read_dng(path)
    # LibRaw would guess a camera from a dump's size, so it gets a .raw only by Panasonic's magic.
    if suffix in CAMERA_SUFFIXES or (suffix == ".raw" and start == b"IIU\0" and not sensor.width):
        from sied_synth.frames.formats.libraw import read_libraw

        return read_libraw(path)
    pixels = arrays.read_dump(path, sensor) if suffix in DUMP_SUFFIXES else arrays.read_array(path)
    mosaic = pixels.astype(np.uint16) >> sensor.bit_shift
    if sensor.bit_depth and (peak := mosaic.max()) >> sensor.bit_depth:
        raise InputError(
            f"{path} holds the value {peak}, too large for bit_depth = {sensor.bit_depth}. "
            "Check bit_depth, byte_order, packing and bit_shift in sensor.toml."
        )
    return {"mosaic": mosaic} | ({"white_dn": 255} if pixels.itemsize == 1 else {})


def _stated_beside(
    fields: dict[str, Any], sidecar: Sidecar, path: Path
) -> dict[str, tuple[object, Path | None]]:
    """Frame fields from the folders, each with its source."""
    sensor, files = sidecar.values, sidecar.files
    stated: dict[str, tuple[object, Path | None]] = {
        key: (getattr(sensor, key), files[key])
        for key in ("iso", "gain_db", "exposure_s", "f_number", "color_matrix")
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
    if sensor.color_matrix and abs(np.linalg.det(sensor.color_matrix)) < 1e-6:
        raise InputError(f"{files['color_matrix']}: the color_matrix for {path} has no inverse.")
    if sensor.gain_db is not None:
        stated["iso"] = round(100 * 10 ** (sensor.gain_db / 20)), files["gain_db"]
    if sidecar.folder_is_nearer and "iso" not in fields:
        stated.pop("gain_db", None)
        stated["iso"] = sidecar.folder_iso, sidecar.iso_folder
    return stated


def _black_tile(fields: dict[str, Any], path: Path) -> object:
    black, period = fields["black_dn"], len(fields["cfa"])
    if black.max() >= fields["white_dn"]:
        raise InputError(
            f"{path} has black {black.max():g}, not below its white {fields['white_dn']}. "
            "Check black_level and white_level in sensor.toml."
        )
    if black.ndim == 2 and len(black) % period == 0:
        return black
    if black.size == period**2:
        return black.reshape(period, period)
    if np.ptp(black):
        raise InputError(
            f"{path} has {black.size} black levels for a {period}x{period} pattern. "
            f"Give black_level one value, or {period**2} row by row."
        )
    return np.full((period, period), black.flat[0])
