"""The pure function that turns one scene into its samples, wherever it runs."""

from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path

import numpy as np

from sied_synth.alignment.bands import Band
from sied_synth.alignment.chart import Chart
from sied_synth.alignment.eta import Alignment, align
from sied_synth.alignment.histogram import TILES
from sied_synth.alignment.standards import load_standards
from sied_synth.dataset import layouts
from sied_synth.dataset.documents import (
    OUT_OF_REACH,
    DatasetDocument,
    Record,
    Sample,
    load_record,
    record_path,
)
from sied_synth.dataset.draw import Draw, draw_light
from sied_synth.dataset.layouts import Flip, Place
from sied_synth.dataset.sources import Decoded, Shot, Skip, load_shot
from sied_synth.errors import InputError
from sied_synth.frames.read import frame_fingerprint
from sied_synth.frames.scenes import Scene
from sied_synth.noise.darken import Darkener
from sied_synth.noise.profile import load_profile
from sied_synth.noise.source import Source
from sied_synth.storage.files import digest_of, inside, sha256, write_bytes, write_text

_DRAWS = 3
_REFERENCES = ("reference_raw", "reference")


@dataclass(frozen=True)
class Job:
    """All that a worker needs. Sent to another machine, it holds paths in place of pixels."""

    document: DatasetDocument
    """With this job's scene alone."""
    out: Path
    profile: Path
    standards: Path | None
    scene: Scene
    places: list[Place]
    """Those still to do."""
    decoded: Decoded
    fingerprint: str = ""
    """Of the scene's files, which the worker fills in."""


def fingerprint_of(scene: Scene) -> str:
    try:
        return digest_of([frame_fingerprint(path) for path in scene.files])
    except (OSError, InputError):
        return "unreadable"  # reading it will say why


def seed_of(document: DatasetDocument, *parts: object) -> int:
    """53 bits, which any JSON reader keeps."""
    return int(digest_of(document.settings.seed, *parts)[:13], 16)


def run_job(job: Job) -> str | None:
    """Write a scene's samples and records. Returns why it couldn't be read, if so."""
    document = job.document
    # Opened for each scene, so that the pages of the banks that it maps are let go again.
    profile, job = load_profile(job.profile), replace(job, fingerprint=fingerprint_of(job.scene))
    if profile.digest != document.profile.hash:
        raise InputError(f"{job.profile} has changed during the run.")
    standards = load_standards(job.standards, profile) if job.standards else []
    chart = Chart(profile, standards, document.white_balance, document.settings.noise)
    entry, choice = document.scenes[job.places[0].key], document.settings.source
    try:
        shot = load_shot(
            job.scene, profile, document.white_balance, entry.foreign, choice, job.decoded.take
        )
        for _, group in groupby(job.places, lambda place: place.crop_index):
            _run_crop(job, list(group), shot, chart)
    except Skip as reason:
        for place in job.places:
            _record(job, place, skipped=str(reason))
    except InputError as error:
        return str(error)
    return None


def crop_of(
    document: DatasetDocument, place: Place, shot: Shot
) -> tuple[Shot, tuple[int, int, int, int], Flip]:
    rng = np.random.default_rng(seed_of(document, place.key, place.crop_index))
    box, flip = layouts.choose_crop(document, shot.reference, rng)
    part = shot.crop(*box)
    return part, (*part.reference.origin, *part.reference.size), flip


def _run_crop(job: Job, places: list[Place], shot: Shot, chart: Chart) -> None:
    document, first = job.document, places[0]
    shot, box, flip = crop_of(document, first, shot)
    try:
        sources = shot.sources(document.settings.source)
    except Skip as reason:
        for place in places:
            _record(job, place, skipped=str(reason))
        return
    hashes: dict[str, str] = {}
    for place in places:
        seed = seed_of(document, place.key, place.crop_index, place.band.name)
        if not (chosen := _choose(document, chart, place, sources, seed)):
            why = f"{OUT_OF_REACH} from {' or '.join(sources)} exposure"
            _record(job, place, skipped=why, notes=shot.notes)
            continue
        hashes = (
            hashes or _stored_references(job, place) or _write_references(job, place, shot, flip)
        )
        sample = _make(job, place, shot, sources, *chosen, seed, box, flip, hashes)
        _record(job, place, sample=sample, notes=shot.notes)


def _stored_references(job: Job, place: Place) -> dict[str, str]:
    """The hashes of a crop's references, if they are still those that another band recorded.

    They are not written again, since another version of a library may encode them otherwise.
    """
    for other in layouts.crop_places(job.document, place.key, place.crop_index):
        record = load_record(job.out, other.id)
        if record and record.sample and record.fingerprint == job.fingerprint:
            with suppress(OSError):
                found = {
                    name: sha256(inside(job.out, getattr(place, name))) for name in _REFERENCES
                }
                if found.items() <= record.sample.sha256.items():
                    return found
    return {}


def _write_references(job: Job, place: Place, shot: Shot, flip: Flip) -> dict[str, str]:
    document, seed = job.document, seed_of(job.document, place.key, place.crop_index)
    raw = layouts.encode_raw(document, shot.reference, shot.sensor.black_dn, flip, seed)
    picture = layouts.encode_reference(document, shot.picture(), flip)
    return {
        "reference_raw": write_bytes(inside(job.out, place.reference_raw), *raw),
        "reference": write_bytes(inside(job.out, place.reference), picture),
    }


def _choose(
    document: DatasetDocument, chart: Chart, place: Place, sources: dict[str, Source], seed: int
) -> tuple[Draw, Alignment] | None:
    """Draw until the level after eta is in the band. After three draws, eta is 0."""
    rng, settings = np.random.default_rng([seed, 2]), document.settings
    for attempt in range(1, _DRAWS + 1):
        draw = draw_light(document, chart.profile, place.band, sources, rng)
        if not draw:
            return None
        # The cleanest source reaches furthest, and the histogram doesn't depend on the source.
        source = sources[draw.pick(sources, np.inf)]
        darkener = Darkener(source.thinned(TILES), draw.sensor, settings.noise)
        viewer = chart.viewer(draw.sensor, draw.electrons)
        trial = darkener, draw.ratio(source), viewer, chart.counts(viewer, seed + attempt), seed
        found = align(*trial, search=settings.eta)
        level = draw.level * found.factor
        if place.band.low <= level <= min(place.band.high, draw.reach):
            return draw, found
        if attempt == _DRAWS:
            return draw, align(*trial, search=False)
    return None


def _make(
    job: Job,
    place: Place,
    shot: Shot,
    sources: dict[str, Source],
    draw: Draw,
    found: Alignment,
    seed: int,
    box: tuple[int, int, int, int],
    flip: Flip,
    hashes: dict[str, str],
) -> Sample:
    document, sensor = job.document, draw.sensor
    name, split = draw.pick(sources, found.factor), document.scenes[place.key].split
    source, offset = sources[name], layouts.black_offset_dn(document, sensor.black_dn)
    ratio = draw.ratio(source)
    darkener = Darkener(source, sensor, document.settings.noise, split, offset)
    seconds = document.exposure_s * draw.electrons_per_unit / document.electrons_per_unit
    low = darkener.run(ratio * found.factor, seed)
    low = replace(
        low,
        exposure_s=seconds,
        f_number=document.f_number,
        white_balance=shot.reference.white_balance,
        color_matrix=shot.reference.color_matrix,
    )
    data = layouts.encode_raw(document, low, sensor.black_dn, flip, seed)
    hashes = hashes | {"low": write_bytes(inside(job.out, place.low), *data)}

    lux = lux_target = basis = None
    if document.line and document.electrons_per_lux:
        lux_per_unit = document.electrons_per_unit / document.electrons_per_lux
        lux, lux_target = draw.level * found.factor * lux_per_unit, draw.level * lux_per_unit
        band = Band(*(end * lux_per_unit for end in place.band))
        basis = document.line.basis(lux, band, seconds, document.f_number)
    return Sample(
        id=place.id,
        scene=job.scene.long.stem,
        band=place.band.name,
        split=split,
        low=place.low,
        reference=place.reference,
        reference_raw=place.reference_raw,
        crop=box,
        lux=lux,
        lux_target=lux_target,
        lux_basis=basis,
        electrons=draw.electrons * found.factor,
        electrons_target=draw.electrons,
        iso=sensor.iso,
        exposure_s=seconds,
        gain_dn_per_e=sensor.gain_dn_per_e,
        black_dn=sensor.black_dn.ravel().tolist(),
        offset_dn=darkener.offset_dn(seed).ravel().tolist(),
        source=name,
        source_error_dn=0
        if source.clean
        else ratio * found.factor * source.sensor.expo_error_dn(source.frame),
        reference_iso=shot.sensor.iso,
        reference_black_dn=shot.sensor.black_dn.ravel().tolist(),
        saturated_share=shot.saturated_share(source),
        ratio=ratio,
        eta=ratio * (found.factor - 1),
        eta_on_edge=found.on_edge,
        reach=min(draw.reach, place.band.high),
        kl=found.kl,
        seed=seed,
        white_balance=shot.reference.white_balance,
        orientation=shot.reference.orientation,
        flip=flip,
        sha256=hashes,
    )


def _record(job: Job, place: Place, **outcome: object) -> None:
    """The record is written last: a sample exists once it has one."""
    fields = {"scene_key": place.key, "fingerprint": job.fingerprint, "band": place.band.name}
    record = Record.model_validate(fields | outcome)
    write_text(record_path(job.out, place.id), record.to_json())
