"""Where a dataset's files go, and how they are encoded."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from sied_synth.alignment.bands import Band, parse_band
from sied_synth.compiled import Array
from sied_synth.dataset.documents import DatasetDocument, Sample
from sied_synth.errors import InputError
from sied_synth.frames.cfa import BAYER, shift_cfa, shift_tile, tile_over
from sied_synth.frames.dng import encode_dng
from sied_synth.frames.frame import Frame
from sied_synth.frames.pictures import encode_jpeg, encode_png, read_picture
from sied_synth.frames.read import read_frame
from sied_synth.noise.profile import Camera
from sied_synth.storage.files import digest_of, inside

SIED_SIZE, SIED_BLACK, SIED_WHITE = (3840, 2160), 512, 16383
Flip = tuple[bool, bool]


@dataclass(frozen=True)
class Place:
    """One scene, crop and band, with its paths in the dataset."""

    key: str
    crop_index: int
    band: Band
    id: str
    low: str
    reference: str
    reference_raw: str


def places(document: DatasetDocument, key: str) -> Iterator[Place]:
    for index in range(document.settings.crops_per_scene):
        yield from crop_places(document, key, index)


def crop_places(document: DatasetDocument, key: str, index: int) -> Iterator[Place]:
    plain = unicodedata.normalize("NFKD", key).encode("ascii", "ignore").decode()
    slug = re.sub(r"[^\w.-]+|^\.+", "_", plain)[:80]
    if slug != key:  # two names may have one slug
        slug += "~" + digest_of(key)[:8]
    crop = f"{slug}_{index}"
    number = document.scenes[key].number * document.settings.crops_per_scene + index + 1
    for band in document.bands:
        low = f"low/{band.name}/{crop}_{band.name}.dng"
        paths = low, f"reference/{crop}.png", f"reference_raw/{crop}.dng"
        if document.settings.layout == "sied":
            root = _camera_folder(document.camera)
            low = f"{root}/{_band_folder(band)}/{number}.raw"
            paths = low, f"{root}/gt/{number}.jpg", f"{root}/gt_raw/{number}.raw"
        yield Place(key, index, band, f"{crop}_{band.name}", *paths)


def _camera_folder(camera: Camera) -> str:
    """The paper's loader replaces "gt" anywhere in a path, so the name must not hold it."""
    word = re.match(r"[A-Za-z0-9]*", camera.name.replace("gt", "g").replace("GT", "G"))
    name = word[0].capitalize() if word else ""
    return name if name and "gt" not in name and name != "Records" else "Camera"


def _band_folder(band: Band) -> str:
    return band.name.partition("-")[0]


def check_layout(document: DatasetDocument) -> None:
    camera, settings = document.camera, document.settings
    if settings.layout != "sied":
        return
    if camera.pattern not in BAYER or camera.width < SIED_SIZE[0] or camera.height < SIED_SIZE[1]:
        raise InputError(
            f"--layout sied needs a Bayer camera of at least 3840x2160, and this one is "
            f"{camera.sensor}. Use --layout native."
        )
    if settings.crop != SIED_SIZE:
        raise InputError("--layout sied holds only 3840x2160 frames. Leave out --crop.")
    if len({band.low for band in document.bands}) < len(document.bands):
        raise InputError("--layout sied names a band by its lower end, and two bands share one.")


def choose_crop(
    document: DatasetDocument, frame: Frame, rng: np.random.Generator
) -> tuple[tuple[int, int, int, int], Flip]:
    """A CFA-aligned (x, y, w, h), and for `sied` the mirrorings that make it RGGB."""
    period, start = frame.period, (0, 0)
    size = np.minimum(document.settings.crop, frame.size)
    if document.settings.layout == "sied":
        if tuple(size) != SIED_SIZE:
            raise InputError(f"{frame.name} is smaller than the 3840x2160 of --layout sied.")
        start = next((x, y) for x, y in np.ndindex(2, 2) if shift_cfa(frame.cfa, x, y) == BAYER[0])
    spare = frame.size - size - start
    x, y = np.where(
        spare < 0, 0, start + period * rng.integers(spare.clip(0) // period + 1)
    ).tolist()
    return (x, y, int(size[0]), int(size[1])), (bool(spare[0] < 0), bool(spare[1] < 0))


def sied_scale(camera: Camera, black_dn: Array) -> float:
    return (SIED_WHITE - SIED_BLACK) / (camera.white_dn - round(float(black_dn.mean())))


def black_offset_dn(document: DatasetDocument, black_dn: Array) -> Array:
    """(p, p): what to add before rounding, so that the stored black is right.

    The paper's loader subtracts 512 exactly. Where the stored steps are as coarse as the
    sensor's, a fraction of black can't be taken out afterwards without a second rounding.
    """
    if document.settings.layout == "sied" and sied_scale(document.camera, black_dn) < 2:
        return np.asarray(np.rint(black_dn) - black_dn)
    return np.zeros_like(black_dn)


def encode_raw(
    document: DatasetDocument, frame: Frame, black_dn: Array, flip: Flip, seed: int
) -> tuple[bytes | memoryview, ...]:
    """The parts of the file."""
    if document.settings.layout == "native":
        # The reference picture is unrotated, and every tool must show the two alike.
        return encode_dng(replace(frame, orientation=1))
    black = shift_tile(black_dn + black_offset_dn(document, black_dn), *frame.origin)
    scaled = frame.mosaic - tile_over(black.astype(np.float32), frame.mosaic.shape)
    if (scale := sied_scale(document.camera, black_dn)) != 1:
        scaled *= np.float32(scale)  # rounded at random, which keeps the mean of a faint signal
        scaled += np.random.default_rng(seed).random(scaled.shape, np.float32)
    stored = (np.floor(scaled) + SIED_BLACK).clip(0, SIED_WHITE).astype("<u2")
    return (mirrored(stored, flip).tobytes(),)


def encode_reference(document: DatasetDocument, picture: Array, flip: Flip) -> bytes:
    encode = encode_png if document.settings.layout == "native" else encode_jpeg
    return encode(mirrored(picture, flip))


def mirrored(image: Array, flip: Flip) -> Array:
    return image[:: -1 if flip[1] else 1, :: -1 if flip[0] else 1]


def read_raw(
    folder: Path, document: DatasetDocument, sample: Sample, reference: bool
) -> tuple[Frame, float]:
    """A stored mosaic, back in the sensor's DN and place, and the variance that storing added."""
    path = sample.reference_raw if reference else sample.low
    stored, camera = read_frame(inside(folder, path)), document.camera
    black_dn = np.reshape(
        sample.reference_black_dn if reference else sample.black_dn, (stored.period, -1)
    )
    x, y, *size = sample.crop
    if list(stored.size) != size or x + size[0] > camera.width or y + size[1] > camera.height:
        raise InputError(f"{folder / path} doesn't fit its crop, {list(sample.crop)}.")
    mosaic, added = stored.mosaic, 0.0
    if document.settings.layout == "sied":
        scale = sied_scale(camera, black_dn)
        black = shift_tile(black_dn + black_offset_dn(document, black_dn), x, y)
        steps = (mirrored(mosaic, sample.flip) - np.float32(SIED_BLACK)) / np.float32(scale)
        mosaic = steps + tile_over(black.astype(np.float32), mosaic.shape)
        if scale >= 2:
            mosaic = np.rint(mosaic)
        elif scale != 1:
            part = np.rint(steps[::7, ::7]) * scale % 1
            added = (float(np.mean(part * (1 - part))) if scale > 1 else 1 / 6) / scale**2
    frame = replace(
        stored,
        mosaic=mosaic,
        white_balance=sample.white_balance,
        iso=sample.reference_iso if reference else sample.iso,
        cfa=shift_cfa(camera.pattern, x, y),
        white_dn=camera.white_dn,
        black_dn=shift_tile(black_dn + black_offset_dn(document, black_dn), x, y),
        origin=(x, y),
        cropped_from=(camera.width, camera.height),
    )
    return frame, added


def read_reference(folder: Path, sample: Sample) -> Array:
    """(H, W, 3) uint8, laid out as `read_raw` gives the mosaics."""
    return mirrored(read_picture(inside(folder, sample.reference)), sample.flip)


def index_files(document: DatasetDocument, samples: list[Sample]) -> dict[str, str]:
    """The lists and the sensor.toml of the `sied` layout, by name."""
    if document.settings.layout == "native":
        return {}
    lines = defaultdict(list)
    for sample in samples:
        lines[sample.split, parse_band(sample.band)].append(
            f"./{sample.low} ./{sample.reference}\n"
        )
    camera = _camera_folder(document.camera).lower()
    files = {
        f"{split}_{camera}_{_band_folder(band)}.txt": "".join(lines[split, band])
        for split in ("train", "test")
        for band in document.bands
    }
    files["sensor.toml"] = (
        f'cfa = "RGGB"\nwidth = {SIED_SIZE[0]}\nheight = {SIED_SIZE[1]}\nbit_depth = 14\n'
        f"black_level = {SIED_BLACK}\nwhite_level = {SIED_WHITE}\n"
    )
    if document.white_balance:
        files["sensor.toml"] += f"white_balance = {list(document.white_balance)}\n"
    if document.camera.color_matrix:
        files["sensor.toml"] += (
            f"color_matrix = {[list(r) for r in document.camera.color_matrix]}\n"
        )
    return files
