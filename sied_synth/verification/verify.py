"""Checking a dataset from its written pixels."""

import logging
import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from sied_synth.arguments import as_path, finite_number, optional_path
from sied_synth.compiled import Array
from sied_synth.dataset.documents import ManifestEntry, load_record
from sied_synth.dataset.places import all_places
from sied_synth.dataset.reader import Dataset, open_dataset
from sied_synth.dataset.report import Findings, write_report
from sied_synth.errors import InputError
from sied_synth.progress import track
from sied_synth.report.page import Section
from sied_synth.sensor.profile import ProfileArgument, as_profile
from sied_synth.sensor.state import SensorState
from sied_synth.storage.files import PathArgument, inside, sha256
from sied_synth.synthesis.bands import Band, parse_band
from sied_synth.synthesis.chart import StandardChart
from sied_synth.synthesis.histogram import kl_divergence
from sied_synth.threads import cores
from sied_synth.verification import verdict
from sied_synth.verification.against_real import check_dataset, claim_of
from sied_synth.verification.estimate import Status, judge
from sied_synth.verification.measure import Measurement, Reference, measure
from sied_synth.verification.real.sections import real_sections
from sied_synth.verification.same_scene import kl_same_scene
from sied_synth.verification.trust import trust_in
from sied_synth.verification.verdict import BandVerdict, Problem, Verdict

log = logging.getLogger(__name__)

_PROBLEMS_SHOWN = 200
_CHECKS_EXPLAINED = (
    "Each ratio is the measured value divided by the claimed one. The level fails if it is over 5% "
    "off, and the noise if it is over 10% off, unless chance could explain that. kl_same_scene "
    "compares a darkened standard with a real one. kl alone is no test: it can tell levels apart "
    "only where kl_brighter and kl_darker are well above it."
)
_FAILED_CHECKS = {
    "level_ratio": "the level is not as claimed",
    "noise_ratio": "the noise is not the profile's",
    "kl_same_scene": "a darkened standard's histogram is unlike a real one's",
    "kl": "the histogram is further from the standard's than --max-kl",
}


@dataclass(frozen=True)
class _CheckedSample:
    entry: ManifestEntry
    problems: list[str]
    measurement: Measurement | None = None
    histograms: Array | None = None


def verify(
    dataset: PathArgument = "dataset",
    profile: ProfileArgument | None = None,
    standards: PathArgument | None = None,
    max_kl: float | None = None,
    real: PathArgument | None = None,
) -> Verdict:
    """Measure every sample, compare synthetic frames with real ones, and report the verdict.

    The real frames are the standards, the scenes' short exposures, and the windows of darks and
    flats that the profile keeps. The verdict is also put in the dataset's report.

    Parameters
    ----------
    dataset : path
    profile : Profile or path, optional
        Needed only if the dataset has been moved away from it.
    standards : path, optional
        Likewise.
    max_kl : float, optional
        Also fail a band whose histogram is further than this from the standard's.
    real : path, optional
        A folder of more real frames: darks that `calibrate` was not given, and dim frames, each
        with a brighter one of the same scene.

    Returns
    -------
    Verdict
        A dataset that is wrong gives a verdict whose `passed` is False, and raises nothing.

    Raises
    ------
    InputError
        If the dataset, or the profile or standards that it was made with, can't be found.

    Examples
    --------
    >>> ss.verify("dataset").passed
    True
    """
    max_kl = None if max_kl is None else finite_number("max_kl", max_kl, 0)
    given = None if profile is None else as_profile(profile)
    opened = open_dataset(as_path("dataset", dataset), given, refuses_damage=False)
    claim = claim_of(opened)
    standards = opened.find_standards(optional_path("standards", standards))
    chart = opened.chart(standards)
    compared = check_dataset(opened, claim, standards, optional_path("real", real))
    by_crop: dict[str, list[ManifestEntry]] = {}
    for entry in opened.entries:
        by_crop.setdefault(entry.reference_raw, []).append(entry)
    with ThreadPoolExecutor(cores()) as pool:
        results = pool.map(partial(_check_crop, opened, chart), by_crop.values())
        shown_real = real_sections(compared)  # it is plotted while the samples are measured
        checked = [each for crop in track(results, "Verifying", len(by_crop)) for each in crop]

    problems = [Problem(sample=c.entry.id, reason=why) for c in checked for why in c.problems]
    problems += _missing_samples(opened) + _unmodelled(opened)
    problems = problems or [Problem(sample=name, reason=why) for name, why in opened.index_damage()]
    bands, histograms = [], {}
    for band in opened.document.bands:
        own = [each for each in checked if each.entry.band == band.name]
        counts = [each.histograms for each in own if each.histograms is not None]
        bands.append(_judge_band(opened, chart, band, own, counts, max_kl))
        histograms[band.name] = counts
    trust = trust_in(compared.checks, claim, opened.document.camera, _failures(bands, problems))
    result = Verdict(
        passed=not trust.causes,
        verdict=trust.words + _open_checks(bands),
        bands=bands,
        problems=problems,
        checked_against_real_frames=trust.is_checked,
        causes=trust.causes,
        covered=trust.coverage.covered,
        not_covered=trust.coverage.not_covered,
        to_shoot=trust.coverage.to_shoot,
        real=compared.checks,
        unused_frames=compared.unused,
    )
    listed = [f"{problem.sample}: {problem.reason}" for problem in problems[:_PROBLEMS_SHOWN]]
    sections = [
        *shown_real,
        Section("The samples against their claims", _CHECKS_EXPLAINED, table=result.table()),
        Section(f"Bad samples: {len(problems)}", items=listed),
    ]
    try:
        lead = trust.lead + _open_checks(bands)
        write_report(
            opened, chart, Findings(lead, trust.tone, trust.summary([]), sections, histograms)
        )
    except (OSError, InputError) as error:  # a dataset may be read-only, and the verdict stands
        log.warning("The report was not updated: %s", error)
    return result


def _missing_samples(dataset: Dataset) -> list[Problem]:
    listed, missing = {entry.id for entry in dataset.entries}, []
    for place in (place for place in all_places(dataset.document) if place.id not in listed):
        record = load_record(dataset.folder, place.id)
        if not (record and record.skipped):
            reason = f"{place.paths.low} is missing from the manifest. Run generate again."
            missing.append(Problem(sample=place.id, reason=reason))
    return missing


def _unmodelled(dataset: Dataset) -> list[Problem]:
    """What the camera does to frames like these, and synthesis can't."""
    affected: dict[str, list[str]] = {}
    if any(state.unmodelled for state in dataset.sensor.calibrated):
        for entry in dataset.entries:
            for effect in dataset.measured_sensor(entry).unmodelled:
                if entry.exposure_s >= effect.from_exposure_s:
                    affected.setdefault(effect.name, []).append(entry.id)
    return [
        Problem(
            sample=ids[0],
            reason=f"like {len(ids) - 1} more samples, it lacks the camera's {name}, which can't "
            "be modelled. Turn that off or use a shorter exposure, and shoot the darks again.",
        )
        for name, ids in affected.items()
    ]


def _claimed_level(dataset: Dataset, entry: ManifestEntry) -> float:
    """In the band's unit, as the manifest states it."""
    levels = {"lux": entry.lux, "electrons": entry.electrons, "amplification": entry.amplification}
    return levels[dataset.document.settings.unit] or 0


def _claimed_dn(
    dataset: Dataset, entry: ManifestEntry, real: SensorState, reference: Reference
) -> float:
    """The mean signal that the claimed level stands for."""
    level = _claimed_level(dataset, entry)
    if dataset.document.settings.unit != "amplification":
        return level * dataset.target(entry.band).electrons_per_unit_at(real) * real.gain_dn_per_e
    mean_dn = reference.mean_dn * entry.neutral_share / (1 - entry.saturated_share)
    return level and mean_dn * real.span_dn / reference.image.sensor.span_dn / level


def _check_crop(
    dataset: Dataset, chart: StandardChart, entries: list[ManifestEntry]
) -> list[_CheckedSample]:
    """The bands of a crop share their references, which are read once."""

    @cache
    def file_problem(path: str, digest: str | None) -> str | None:
        try:
            intact = sha256(inside(dataset.folder, path)) == digest
        except OSError as error:
            return f"{path} is missing or unreadable ({error.strerror})."
        return None if intact else f"{path} is damaged. Delete it, and run generate again."

    checked, reference = [], None
    for entry in (frame for sample in entries for frame in sample.frames()):
        problems: list[str] = []
        try:
            for key in ("low", "reference", "reference_raw"):
                if problem := file_problem(getattr(entry, key), entry.sha256.get(key)):
                    problems.append(problem)
            if not parse_band(entry.band).holds(level := _claimed_level(dataset, entry)):
                problems.append(f"its level, {level:g}, is outside its band.")
            low, real = dataset.low(entry), dataset.measured_sensor(entry)
            reference = reference or Reference.of(dataset.reference_raw(entry).image)
            claimed_dn = _claimed_dn(dataset, entry, real, reference)
            found = measure(entry, low, reference, real, claimed_dn)
        except InputError as error:
            checked.append(_CheckedSample(entry, problems or [str(error)]))
            continue
        for way in (found.by_slope, found.by_mean):
            if judge(way, verdict.LEVEL_TOLERANCE, verdict.SAMPLE_SIGMAS) == "failed":
                problems.append(
                    f"{entry.low} has {way.ratio:.2f} ± {way.error:.2f} of its claimed level."
                )
                break
        histograms = dataset.histograms(entry, low, chart)
        checked.append(_CheckedSample(entry, problems, found, histograms))
    return checked


def _judge_band(
    dataset: Dataset,
    chart: StandardChart,
    band: Band,
    checked: list[_CheckedSample],
    counts: list[Array],
    max_kl: float | None,
) -> BandVerdict:
    measurements = [each.measurement for each in checked if each.measurement]
    samples = len({each.entry.id for each in checked})
    if not measurements:
        return BandVerdict(band=band.name, samples=samples, checks={"level_ratio": "failed"})
    level, noise = verdict.level_of(measurements), verdict.noise_of(measurements)
    own, *standards = np.sum(counts, axis=0)
    kl, brighter, darker = (kl_divergence(own, standard) for standard in standards)
    electrons = band.middle * dataset.document.electrons_per_unit
    if dataset.document.settings.unit == "amplification":
        electrons = float(np.median([each.entry.electrons for each in checked]))
    same_scene = kl_same_scene(chart, electrons)
    in_band = all(band.holds(_claimed_level(dataset, each.entry)) for each in checked)
    checks: dict[str, Status] = {
        "level_ratio": judge(level, verdict.LEVEL_TOLERANCE) if in_band else "failed",
        "noise_ratio": judge(noise, verdict.NOISE_TOLERANCE),
        "kl_same_scene": _under(same_scene, verdict.PAPER_KL),
    }
    if max_kl is not None:
        checks["kl"] = _under(kl, max_kl)
    known = math.isfinite(level.error), math.isfinite(noise.error)
    return BandVerdict(
        band=band.name,
        samples=samples,
        kl=kl,
        kl_mean=np.mean([kl_divergence(each[0], each[1]) for each in counts]),
        kl_brighter=brighter,
        kl_darker=darker,
        level_ratio=level.ratio if known[0] else None,
        level_se=level.error if known[0] else None,
        noise_ratio=noise.ratio if known[1] else None,
        noise_se=noise.error if known[1] else None,
        kl_same_scene=same_scene,
        checks=checks,
    )


def _under(value: float | None, limit: float) -> Status:
    return "undecided" if value is None else "passed" if value <= limit else "failed"


def _failures(bands: list[BandVerdict], problems: list[Problem]) -> list[str]:
    """Those that show without any real frame."""
    causes = [
        f"{_FAILED_CHECKS[check]} in the band {band.band} ({check})"
        for band in bands
        for check, status in band.checks.items()
        if status == "failed"
    ]
    if problems:
        first, count = problems[0], len({problem.sample for problem in problems})
        others = f", and {count - 1} more samples have problems" if count > 1 else ""
        causes.append(f"{first.sample}: {first.reason.rstrip('.')}{others}")
    return causes


def _open_checks(bands: list[BandVerdict]) -> str:
    undecided = [
        f"{check} in {band.band}"
        for band in bands
        for check in ("level_ratio", "noise_ratio")
        if band.checks.get(check) == "undecided"
    ]
    reason = " Too few photons, or too many clipped pixels, to decide"
    return f"{reason} {', '.join(undecided)}." if undecided else ""
