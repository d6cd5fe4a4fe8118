"""Recognising a scene by its content, whatever its name, format or crop.

A signature is 512 characters of base64 that hold three things. Two signatures are of one scene if
any of the three agrees:

- a checksum, which finds even a blank picture again;
- a 16x16 thumbnail, which finds a picture that was recompressed, resized, turned or shot again;
- landmarks, which find a crop. They are checksums of the patches where a hash of a few pixels is
  lowest (Broder's MinHash). The pixels alone decide where those lie, so a crop has the same ones.
"""

import base64
import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Sequence

import cv2
import numpy as np

from sied_synth.compiled import Array, kernel
from sied_synth.frames.frame import Frame
from sied_synth.frames.thumbnails import LEAST_DETAIL, detail, frame_thumbnail, picture_thumbnail

SIGNATURE_PATTERN = r"^[A-Za-z0-9+/]{512}$"

_CHECKSUM_BYTES, _SIDE, _LANDMARKS = 8, 16, 30
_SAME_VIEW = 0.97  # shots of one view correlate by more than this, and unrelated ones by 0.6
_SHARED_LANDMARKS = 2  # one may be chance. A crop of a quarter of the area keeps about 7
_PATCH_WIDTH, _PATCH_HEIGHT = 32, 8
_LEAST_CHANGES = 0.25  # of a patch's neighbours differ. A blanker patch may be in any picture
_MARGIN = 64  # pixels: a sensor's junk border may be the same in all its frames
_FINE_SIDE, _BORDER = 64, 6  # cells: the border is kept out of the thumbnail for the same reason
_BLUR = 1.5  # cells: without it, a shift of a percent would change the thumbnail's detail
_RUN = 8  # pixels in a row that are hashed: enough to differ even in a quiet 8-bit frame
_MIXERS = (np.uint64(0x9E3779B1) ** np.arange(1, _RUN + 1, dtype=np.uint64)).astype(np.uint32)


def frame_signature(frame: Frame) -> str:
    return _signature(frame_thumbnail(frame, _FINE_SIDE), frame.mosaic)


def picture_signature(picture: Array) -> str:
    """Of an (H, W, 3) sRGB picture of 8 or 16 bits."""
    green = picture[..., 1].astype(np.uint16)
    if picture.dtype == np.uint16:
        green = ((green.astype(np.uint32) + 128) // 257).astype(np.uint16)
    return _signature(picture_thumbnail(green, _FINE_SIDE), green)


def is_signature(text: str) -> bool:
    return bool(re.fullmatch(SIGNATURE_PATTERN, text))


class SceneIndex:
    """Scenes among which a signature can be looked up."""

    def __init__(self, signatures: Sequence[str]) -> None:
        self._details = np.zeros((len(signatures), (_SIDE - 2) ** 2), np.float32)
        self._by_checksum: defaultdict[bytes, list[int]] = defaultdict(list)
        self._by_landmark: defaultdict[int, list[int]] = defaultdict(list)
        for number, signature in enumerate(signatures):
            checksum, thumbnail, landmarks = _parts(signature)
            self._details[number] = _direction(thumbnail).ravel()
            self._by_checksum[checksum].append(number)
            for landmark in landmarks:
                self._by_landmark[landmark].append(number)

    def matches(self, signature: str) -> list[int]:
        """The places in the index of the signatures that are of this scene, in order."""
        checksum, thumbnail, landmarks = _parts(signature)
        shared = Counter(n for landmark in landmarks for n in self._by_landmark.get(landmark, ()))
        cropped = [number for number, count in shared.items() if count >= _SHARED_LANDMARKS]
        own = _direction(thumbnail)
        turned = [np.rot90(own, turns).ravel() for turns in range(4)]
        alike = np.flatnonzero((np.array(turned) @ self._details.T).max(axis=0) >= _SAME_VIEW)
        return sorted({*self._by_checksum.get(checksum, ()), *cropped, *alike.tolist()})


def scene_numbers(signatures: Sequence[str]) -> list[int]:
    """For each signature, the place of the first that is of its scene, directly or by others."""
    index, numbers = SceneIndex(signatures), [-1] * len(signatures)
    for first in range(len(signatures)):
        waiting = [first] if numbers[first] < 0 else []
        while waiting:
            found = [n for n in index.matches(signatures[waiting.pop()]) if numbers[n] < 0]
            for number in found:
                numbers[number] = first
            waiting += [number for number in found if number != first]
    return numbers


def _signature(fine: Array, pixels: Array) -> str:
    middle = cv2.GaussianBlur(fine[_BORDER:-_BORDER, _BORDER:-_BORDER].copy(), (0, 0), _BLUR)
    thumbnail = picture_thumbnail(middle, _SIDE)
    some_rows = np.ascontiguousarray(pixels[:: len(pixels) // _SIDE + 1])
    small = np.rint(thumbnail).astype(np.uint8).tobytes()
    checksum = hashlib.sha256(small + some_rows.tobytes()).digest()[:_CHECKSUM_BYTES]
    landmarks = b"".join(_landmarks(pixels)).ljust(4 * _LANDMARKS, b"\0")
    return base64.b64encode(checksum + small + landmarks).decode()


def _parts(signature: str) -> tuple[bytes, Array, set[int]]:
    data = base64.b64decode(signature)
    thumbnail = np.frombuffer(data, np.uint8, _SIDE**2, _CHECKSUM_BYTES).reshape(_SIDE, _SIDE)
    landmarks = np.frombuffer(data, "<u4", _LANDMARKS, _CHECKSUM_BYTES + _SIDE**2)
    return data[:_CHECKSUM_BYTES], thumbnail.astype(np.float32), set(landmarks.tolist()) - {0}


def _direction(thumbnail: Array) -> Array:
    """Its detail at unit length. Zero for a picture so smooth that any other would look like it."""
    fine = detail(thumbnail)
    return fine / cv2.norm(fine) if fine.std() >= LEAST_DETAIL else np.zeros_like(fine)


def _landmarks(pixels: Array) -> list[bytes]:
    margin_y, margin_x = (min(_MARGIN, side // 8) for side in pixels.shape)
    rows = len(pixels) - 2 * margin_y - _PATCH_HEIGHT + 1
    columns = pixels.shape[1] - 2 * margin_x - _PATCH_WIDTH + 1
    if min(rows, columns) < 1:
        return []
    lowest, places = np.empty(rows, np.uint32), np.empty(rows, np.int64)
    whole = np.ascontiguousarray(pixels)[margin_y:]
    whole.flags.writeable = False  # one type, so one compilation
    _lowest_hashes(whole, margin_x, np.empty(columns, np.uint32), lowest, places)
    found: dict[bytes, None] = {}
    for y in np.argsort(lowest, kind="stable"):
        patch = whole[y : y + _PATCH_HEIGHT, places[y] : places[y] + _PATCH_WIDTH]
        if np.count_nonzero(patch[:, 2:] != patch[:, :-2]) > _LEAST_CHANGES * patch.size:
            found[hashlib.sha256(patch.astype("<u2").tobytes()).digest()[:4]] = None
        if len(found) == _LANDMARKS:
            break
    return list(found)


@kernel
def _lowest_hashes(
    pixels: Array, first_x: int, hashes: Array, lowest: Array, places: Array
) -> None:
    """For each row, the lowest hash of a run of pixels, and the column where that run starts."""
    for y in range(len(lowest)):
        row, best = pixels[y, first_x:], np.uint32(2**32 - 1)
        for x in range(len(hashes)):
            total = np.uint32(2**31)  # so that a run of zeros is not the lowest
            for step in range(_RUN):
                total = np.uint32(total + np.uint32(row[x + step]) * _MIXERS[step])
            hashes[x] = total
            best = min(best, total)
        place = 0
        while hashes[place] != best:
            place += 1
        lowest[y], places[y] = best, first_x + place
