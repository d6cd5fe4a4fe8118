"""Turning one scene into its samples and their records, wherever that runs."""

import math
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from pathlib import Path

import numpy as np

from sied_synth.dataset.documents import (
    OUT_OF_REACH,
    BurstFrame,
    DatasetDocument,
    Flip,
    ManifestEntry,
    Record,
    load_record,
    record_path,
)
from sied_synth.dataset.layouts import layout_of
from sied_synth.dataset.layouts.base import mirrored
from sied_synth.dataset.places import Place, crop_places
from sied_synth.dataset.shots import DecodedFrames, Shot, Skip, load_shot, seed_of
from sied_synth.dataset.targets import band_target
from sied_synth.errors import InputError
from sied_synth.frames.read import frame_fingerprint
from sied_synth.frames.scenes import Scene
from sied_synth.frames.sidecar import FolderSidecars
from sied_synth.frames.signatures import SceneIndex
from sied_synth.sensor.model import SensorModel
from sied_synth.sensor.profile import built_in_profile, need_profile
from sied_synth.storage.files import digest_of, inside, sha256, write_bytes, write_text
from sied_synth.storage.identity import FileHash, file_hash, is_unchanged, remember_written
from sied_synth.synthesis.alignment import DrawnRecipe, draw_recipe
from sied_synth.synthesis.bands import Band
from sied_synth.synthesis.chart import StandardChart
from sied_synth.synthesis.darken import as_frame
from sied_synth.synthesis.moments import noise_profile
from sied_synth.synthesis.sample import Recipe, applied_terms, burst_of, synthesise
from sied_synth.synthesis.source import Source
from sied_synth.synthesis.standards import load_standards

_REFERENCES = ("reference_raw", "reference")


@dataclass(frozen=True)
class Job:
    """All that a worker needs. Sent to another machine, it holds paths in place of pixels."""

    document: DatasetDocument
    """With this job's scene alone."""
    out: Path
    profile: Path | None
    """None for a built-in camera."""
    standards: Path | None
    scene: Scene
    places: list[Place]
    """Those still to do."""
    decoded: DecodedFrames
    test_scenes: SceneIndex
    fingerprint: str = ""
    """Of the scene's files, which the worker fills in."""
    scratch: Path | None = None
    """The run's folder for files that are not yet complete."""

    @property
    def scene_key(self) -> str:
        return self.places[0].scene_key

    def write(self, name: str, *parts: bytes | memoryview) -> str:
        """Write a file of the dataset, and return its SHA-256."""
        digest = write_bytes(path := inside(self.out, name), *parts, scratch=self.scratch)
        remember_written(path, digest)
        return digest


def fingerprint_of(
    scene: Scene, hash_file: FileHash = file_hash, sidecars: FolderSidecars | None = None
) -> str:
    try:
        if scene.is_photo:
            return hash_file(scene.long)
        return digest_of([frame_fingerprint(path, hash_file, sidecars) for path in scene.files])
    except (OSError, InputError):
        return "unreadable"  # reading it will say why


def is_of_scene(record: Record, scene: Scene, sidecars: FolderSidecars | None = None) -> bool:
    """Whether the record was made from the scene's files as they are now."""
    return is_unchanged(record.fingerprint, partial(fingerprint_of, scene, sidecars=sidecars))


def run_job(job: Job) -> str | None:
    """Write a scene's samples and records. Returns why it couldn't be read, if so."""
    document, settings = job.document, job.document.settings
    # Opened for each scene, so that the pages of the arrays that it maps are let go again.
    if job.profile:
        profile = need_profile(job.profile, document.profile.hash)
    else:
        profile = built_in_profile(document.profile.path)
    job = replace(job, fingerprint=fingerprint_of(job.scene))
    if profile.digest != document.profile.hash:
        raise InputError(f"This worker's release has another {document.profile.path}. Upgrade it.")
    standards = load_standards(job.standards, profile) if job.standards else []
    chart = None
    # The eta search costs more than all else for a small photograph, so a modelled chart won't do.
    if standards or not job.scene.is_photo:
        chart = StandardChart(profile.sensor, standards, document.white_balance, settings.noise)
    key = job.scene_key
    try:
        foreign = document.scenes[key].foreign
        shot = load_shot(job.scene, profile.sensor, document, key, foreign, job.decoded.take)
        if document.scenes[key].split == "train" and job.test_scenes.matches(shot.signature):
            tested = {key: document.scenes[key].model_copy(update={"split": "test"})}
            job = replace(job, document=document.model_copy(update={"scenes": tested}))
            shot.notes.append("it shows a scene of the test split, so it is for testing too")
        for _, places in groupby(job.places, lambda place: place.crop_index):
            _run_crop(job, list(places), shot, profile.sensor, chart)
    except Skip as reason:
        for place in job.places:
            _record(job, place, skipped=str(reason))
    except InputError as error:
        return str(error)
    return None


def crop_of(document: DatasetDocument, place: Place, shot: Shot) -> tuple[Shot, Flip]:
    if document.scenes[place.scene_key].whole_pixels is not None:
        return shot, (False, False)
    rng = np.random.default_rng(seed_of(document, place.scene_key, place.crop_index))
    usable = shot.crop(*shot.long.image.usable_box())
    box, flip = layout_of(document).choose_crop(usable.reference, rng)
    return usable.crop(*box), flip


def _run_crop(
    job: Job, places: list[Place], whole: Shot, sensor: SensorModel, chart: StandardChart | None
) -> None:
    document, settings = job.document, job.document.settings
    shot, flip = crop_of(document, places[0], whole)
    try:
        sources = shot.sources(settings)
    except Skip as reason:
        for place in places:
            _record(job, place, skipped=str(reason))
        return
    hashes: dict[str, str] = {}
    for place in places:
        target = band_target(document, sensor, place.band)
        seed = seed_of(document, place.scene_key, place.crop_index, place.band.name)
        split = document.scenes[place.scene_key].split
        drawn = draw_recipe(target, sources, seed, split, chart, settings.eta)
        if not drawn:
            why = f"{OUT_OF_REACH} from {' or '.join(sources)} exposure"
            _record(job, place, skipped=why, notes=shot.notes, short_fault=shot.short_fault)
            continue
        hashes = hashes or _kept_references(job, place) or _write_references(job, place, shot, flip)
        entry = _write_sample(job, place, shot, flip, drawn, sources[drawn.source_name], hashes)
        _record(job, place, sample=entry, notes=shot.notes, short_fault=shot.short_fault)


def _kept_references(job: Job, place: Place) -> dict[str, str]:
    """The hashes of a crop's references, if they are still those that another band recorded.

    They are not written again, since another version of a library may encode them otherwise.
    """
    for other in crop_places(job.document, place.scene_key, place.crop_index):
        record = load_record(job.out, other.id)
        if record and record.sample and is_of_scene(record, job.scene):
            with suppress(OSError):
                paths = {name: inside(job.out, getattr(place.paths, name)) for name in _REFERENCES}
                found = {name: sha256(path) for name, path in paths.items()}
                if found.items() <= record.sample.sha256.items():
                    return found
    return {}


def _write_references(job: Job, place: Place, shot: Shot, flip: Flip) -> dict[str, str]:
    layout, seed = layout_of(job.document), seed_of(job.document, place.scene_key, place.crop_index)
    reference = shot.reference
    if shot.sensor.supported and not shot.long.noiseless:
        terms = applied_terms("calibrated", shot.sensor)
        reference = replace(reference, noise_profile=noise_profile(terms, reference.window))
    mosaic = layout.encode_mosaic(reference, flip, seed)
    picture = layout.encode_picture(mirrored(shot.picture(), flip))
    return {
        "reference_raw": job.write(place.paths.reference_raw, *mosaic),
        "reference": job.write(place.paths.reference, picture),
    }


def _write_sample(
    job: Job,
    place: Place,
    shot: Shot,
    flip: Flip,
    drawn: DrawnRecipe,
    source: Source,
    reference_hashes: dict[str, str],
) -> ManifestEntry:
    document, layout, light = job.document, layout_of(job.document), drawn.light
    black_shift = layout.black_shift_dn(light.sensor.black_dn, light.sensor.white_dn)
    recipe, factor = replace(drawn.recipe, black_shift_dn=black_shift), drawn.search.factor
    seconds, celsius = light.exposure_s, light.sensor.temperature_c
    tags = replace(
        shot.reference, exposure_s=seconds, f_number=document.f_number, temperature_c=celsius
    )

    def write_frame(path: str, recipe: Recipe) -> BurstFrame:
        sample = synthesise(recipe, source)
        parts = layout.encode_mosaic(as_frame(sample, tags), flip, recipe.seed)
        return BurstFrame(
            low=path,
            offset_dn=(black_shift + sample.offset_dn).ravel().tolist(),
            seed=recipe.seed,
            sha256=job.write(path, *parts),
        )

    first, *later = map(
        write_frame, [place.paths.low, *place.burst], burst_of(recipe, place.frames)
    )

    by_ratio = document.settings.unit == "amplification"
    lux = lux_target = basis = None
    if document.line and document.electrons_per_lux:
        per_unit = light.electrons_per_unit if by_ratio else document.electrons_per_unit
        lux_per_unit = per_unit / document.electrons_per_lux
        lux, lux_target = light.level * factor * lux_per_unit, light.level * lux_per_unit
        band = Band(lux, lux) if by_ratio else Band(*(end * lux_per_unit for end in place.band))
        basis = document.line.basis(lux, band, seconds, document.f_number)
    return ManifestEntry(
        id=place.id,
        scene=job.scene.long.stem,
        band=place.band.name,
        split=document.scenes[place.scene_key].split,
        **place.paths._asdict(),
        crop=(*tags.origin, *tags.size),
        lux=lux,
        lux_target=lux_target,
        lux_basis=basis,
        electrons=light.electrons * factor,
        electrons_target=light.electrons,
        iso=light.sensor.iso,
        exposure_s=seconds,
        gain_dn_per_e=light.sensor.gain_dn_per_e,
        black_dn=light.sensor.black_dn.ravel().tolist(),
        offset_dn=first.offset_dn,
        source=drawn.source_name,
        source_error_dn=0 if source.noiseless else recipe.scale * source.image.expo_error_dn,
        reference_iso=shot.sensor.iso,
        reference_black_dn=shot.sensor.black_dn.ravel().tolist(),
        saturated_share=shot.saturated_share(source),
        neutral_share=source.neutral_share,
        ratio=drawn.ratio,
        eta=drawn.eta,
        eta_on_edge=drawn.search.on_edge,
        reach=min(light.reach, place.band.high),
        kl=None if math.isnan(drawn.search.kl) else drawn.search.kl,
        seed=recipe.seed,
        white_balance=shot.reference.white_balance,
        orientation=shot.reference.orientation,
        flip=flip,
        white_dn=light.sensor.white_dn,
        temperature_c=celsius,
        reference_white_dn=shot.reference.white_dn,
        reference_exposure_s=shot.reference.exposure_s,
        reference_temperature_c=shot.reference.temperature_c,
        sha256=reference_hashes | {"low": first.sha256},
        amplification=light.level if by_ratio else None,
        burst=later,
        photo_origin=shot.photo_origin,
        signature=shot.signature,
    )


def _record(job: Job, place: Place, **outcome: object) -> None:
    """The record is written last: a sample exists once it has one."""
    fields = {"scene_key": place.scene_key, "fingerprint": job.fingerprint, "band": place.band.name}
    record = Record.model_validate(fields | outcome)
    write_text(record_path(job.out, place.id), record.to_json(), job.scratch)
