"""The pairs that are scored on RAW, each with its amplification ratio."""

import logging
import re
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

from sied_synth.compiled import Array
from sied_synth.dataset.capture import Capture, blank
from sied_synth.dataset.documents import DOCUMENT
from sied_synth.errors import InputError
from sied_synth.frames.discover import first_few
from sied_synth.frames.frame import Frame
from sied_synth.frames.pairs import stated_ratio
from sied_synth.frames.read import read_frame
from sied_synth.frames.scenes import Scene, find_scenes, parse_sid_name
from sied_synth.progress import track
from sied_synth.restoration.data.amplification import real_amplification, sample_scale
from sied_synth.restoration.data.pairs import REAL_BAND, Pair, PairSet, open_pairs, real_pair
from sied_synth.restoration.data.seen import SEEN, seen_references
from sied_synth.restoration.scoring.eld import eld_scenes
from sied_synth.restoration.scoring.protocol import normalised
from sied_synth.sensor.profile import Profile
from sied_synth.synthesis.bands import parse_band
from sied_synth.threads import ahead

log = logging.getLogger(__name__)

SID_MOST_RATIO = 300
_SID_ROUNDING = 1.05  # SID writes 1/30 s as 0.033s, which makes a ratio of 300 into 303


@dataclass(frozen=True)
class RawPair:
    pair: Pair
    """Its `band` names the ratio, where that is stated."""
    ratio: float
    """What brings the dark frame to the reference's exposure, with white at 1 in both."""
    dark_tags: Frame
    reference_tags: Frame
    """Both state their exposures, and hold no pixels."""

    def reference(self) -> Array:
        """(H, W) float32, with black at 0 and white at 1.

        As in published scores, it has the levels that its file states and keeps its fixed pattern.
        So a profile changes no reference, unless the file states no black.
        """
        if not self.pair.entry and (frame := read_frame(self.pair.files[0])).black_dn is not None:
            return normalised(frame.mosaic, frame.black_dn, frame.white_dn)
        raw = self.pair.reference_raw()
        assert raw.tags.black_dn is not None
        return normalised(raw.values, raw.tags.black_dn, raw.tags.white_dn)


@dataclass(frozen=True)
class RawPairs:
    pairs: list[RawPair]
    left_out: dict[str, str]
    """By id, why a pair is not scored."""
    doubted: dict[str, str]
    """By id, what screening found in a pair that is scored all the same."""
    sensor: str
    """The camera, as a run names it."""

    @property
    def bands(self) -> list[str]:
        """From the least amplified to the most."""
        by_ratio = sorted(self.pairs, key=lambda each: (_camera_of(each.pair.band), each.ratio))
        return list(dict.fromkeys(each.pair.band for each in by_ratio))


def open_raw_pairs(
    source: Path, profile: Profile | None, spare_profile: Profile | None, trained_on: list[str]
) -> RawPairs:
    """The test pairs of a dataset, a folder of real pairs, a SID list or ELD's folders.

    A list and ELD's folders are published test sets, so their doubted pairs are kept.
    """
    if (source / DOCUMENT).is_file():
        everything, keeps_doubted = open_pairs(source, profile, spare_profile), False
        tested = [pair for pair in everything.pairs if pair.split != "train"]
        found = [_stored(everything, pair) for pair in track(tested, "Reading samples")]
    else:
        profile, eld = profile or spare_profile, eld_scenes(source)
        keeps_doubted = bool(eld) or source.is_file()
        scenes = list(eld) or _every_short(source)
        screened = ahead(lambda scene: _real(scene, eld.get(scene), profile), scenes)
        found = [each.result() for each in track(screened, "Screening pairs", len(scenes))]
        everything = PairSet(source, [each.pair for each in found], profile)
    seen = seen_references(everything, trained_on) if trained_on else set()
    left_out, doubted = dict[str, str](), dict[str, str]()
    for each in found:
        pair, dark, reference = each.pair, each.dark_tags, each.reference_tags
        fits = (dark.size, dark.cfa) == (reference.size, reference.cfa)
        if pair.reference_id in seen:
            left_out[pair.id] = SEEN
        elif pair.findings:
            (doubted if keeps_doubted and fits else left_out)[pair.id] = pair.findings[0].text
    _log_by_reason("Not scored", left_out)
    _log_by_reason("Scored as published, though doubted", doubted)
    kept = [each for each in found if each.pair.id not in left_out]
    if not kept:
        why = "".join(f": in {name}, {text}" for name, text in list(left_out.items())[:1])
        raise InputError(f"{source} has no test pairs to score{why}. Give other pairs.")
    camera = everything.dataset.document.camera if everything.dataset else kept[0].dark_tags
    return RawPairs(kept, left_out, doubted, camera.sensor)


def ratio_name(ratio: float) -> str:
    return f"x{round(ratio)}" if ratio >= 10 else f"x{ratio:.2g}"


def _camera_of(band: str) -> str:
    return band.rpartition(" ")[0]


def _log_by_reason(lead: str, reasons: dict[str, str]) -> None:
    kinds = {name: re.sub(r" by [\d.]+ pixels.*", "", text) for name, text in reasons.items()}
    for kind in dict.fromkeys(kinds.values()):
        log.warning("%s (%s): %s.", lead, kind, first_few([n for n in kinds if kinds[n] == kind]))


def _every_short(source: Path) -> list[Scene]:
    """A scene for each short exposure outside the training split."""
    scenes, notes = find_scenes(source, every_short=True)
    if not any(scene.short for scene in scenes):
        raise InputError(
            f"{source} is no dataset, SID list or folder of ELD's, and holds no pairs in short/ "
            "and long/."
        )
    for note in notes:
        log.warning(note)
    pairs = [
        replace(scene, key=_short_key(scene, short), short=short, srgb=None)
        for scene in scenes
        if scene.short and scene.split != "train"
        for short in sorted((scene.short, *scene.other_shorts))
    ]
    repeats = Counter(pair.key for pair in pairs)
    for pair in (pair for pair in pairs if repeats[pair.key] > 1):
        raise InputError(f"{source} has several pairs named as {pair.short} is. Keep one of them.")
    return pairs


def _short_key(scene: Scene, short: Path) -> str:
    if not (scene.other_shorts or parse_sid_name(short.stem)):
        return scene.key
    return Path(scene.key).with_name(short.stem).as_posix()


def _real(scene: Scene, band: str | None, profile: Profile | None) -> RawPair:
    pair, long, short = real_pair(scene, profile)
    names = parse_sid_name(scene.long.stem), parse_sid_name(pair.path.stem)
    ratio = stated_ratio(long, short)
    if names[0] and names[1] and names[0][2] > 0 < names[1][2]:
        ratio = _sid_ratio(long, short, names[0][2], names[1][2])
    if ratio and ratio > 1:
        band = band or ratio_name(ratio)
    else:
        ratio = real_amplification(Capture.of(short, profile), Capture.of(long, profile))
    dark, reference = (replace(each, mosaic=blank(each.mosaic.shape)) for each in (short, long))
    return RawPair(replace(pair, band=band or REAL_BAND), ratio, dark, reference)


def _sid_ratio(long: Frame, short: Frame, long_s: float, short_s: float) -> float:
    """From the times in the files' names, and capped, as SID's own code has it."""
    named = replace(long, exposure_s=long_s), replace(short, exposure_s=short_s)
    ratio = stated_ratio(*named) or long_s / short_s
    if ratio > SID_MOST_RATIO * _SID_ROUNDING:
        log.warning(
            "%s is %.0f times darker than its reference, but SID's protocol amplifies by %d at "
            "most. Only the scores after the brightness factor mean much.",
            short.name,
            ratio,
            SID_MOST_RATIO,
        )
    return min(ratio, SID_MOST_RATIO)


def _stored(pairs: PairSet, pair: Pair) -> RawPair:
    entry, low, raw, band = pair.entry, pair.low(), pair.reference_raw(), pair.band
    assert entry and pairs.dataset
    if pairs.dataset.document.settings.unit == "amplification":
        least, most = parse_band(band)
        band = f"x{least:g}" if least == most else f"x{band}"
    return RawPair(
        replace(pair, band=band),
        low.span_dn / raw.span_dn / sample_scale(entry, raw),
        replace(low.tags, exposure_s=entry.exposure_s, temperature_c=entry.temperature_c),
        replace(raw.tags, exposure_s=entry.reference_exposure_s),
    )
