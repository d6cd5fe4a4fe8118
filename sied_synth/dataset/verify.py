"""Checking a dataset from its written pixels."""

import logging
import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import numpy as np

from sied_synth.alignment.bands import Band, parse_band
from sied_synth.alignment.histogram import kl_divergence
from sied_synth.compiled import Array
from sied_synth.dataset import verdict
from sied_synth.dataset.documents import Sample, load_record
from sied_synth.dataset.folder import all_places
from sied_synth.dataset.measure import Measurement, measure
from sied_synth.dataset.opened import Dataset, open_dataset
from sied_synth.dataset.report import write_report
from sied_synth.dataset.verdict import BandVerdict, Problem, Status, Verdict, judge
from sied_synth.errors import InputError
from sied_synth.progress import track
from sied_synth.simulation.camera import NAME as SIMULATED
from sied_synth.storage.files import PathArgument, inside, sha256
from sied_synth.threads import cores

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Checked:
    sample: Sample
    problems: list[str]
    measurement: Measurement | None = None
    histograms: Array | None = None


def verify(
    dataset: PathArgument = "dataset",
    profile: PathArgument | None = None,
    standards: PathArgument | None = None,
    max_kl: float | None = None,
) -> Verdict:
    """Measure every sample, and put the verdict in the dataset's report."""
    opened = open_dataset(Path(dataset), *(Path(p) if p else None for p in (profile, standards)))
    by_crop: dict[str, list[Sample]] = {}
    for sample in opened.samples:
        by_crop.setdefault(sample.reference_raw, []).append(sample)
    with ThreadPoolExecutor(cores()) as pool:
        results = pool.map(partial(_check_crop, opened), by_crop.values())
        checked = [each for crop in track(results, "Verifying", len(by_crop)) for each in crop]

    problems = [Problem(sample=c.sample.id, reason=why) for c in checked for why in c.problems]
    listed = {sample.id for sample in opened.samples}
    for place in all_places(opened.document):
        if place.id not in listed and not getattr(
            load_record(opened.folder, place.id), "skipped", None
        ):
            reason = f"{place.low} is missing from the manifest. Run generate again."
            problems.append(Problem(sample=place.id, reason=reason))
    bands, histograms = [], {}
    for band in opened.document.bands:
        own = [each for each in checked if each.sample.band == band.name]
        counts = [each.histograms for each in own if each.histograms is not None]
        bands.append(_judge_band(opened, band, own, counts, max_kl))
        histograms[band.name] = counts
    passed = not problems and all("failed" not in band.checks.values() for band in bands)
    result = Verdict(
        passed=passed, verdict=_words(opened, bands, passed), bands=bands, problems=problems
    )
    try:
        write_report(opened, result, histograms)
    except OSError as error:  # a dataset may be read-only, and the verdict stands
        log.warning("The report was not updated: %s", error)
    return result


def _check_crop(dataset: Dataset, samples: list[Sample]) -> list[_Checked]:
    """The bands of a crop share their references, which are read once."""

    @cache
    def file_problem(path: str, digest: str | None) -> str | None:
        try:
            intact = sha256(inside(dataset.folder, path)) == digest
        except OSError as error:
            return f"{path} is missing or unreadable ({error.strerror})."
        return None if intact else f"{path} is damaged. Delete it, and run generate again."

    checked, reference = [], None
    for sample in samples:
        problems: list[str] = []
        try:
            files = (
                (getattr(sample, key), sample.sha256.get(key))
                for key in ("low", "reference", "reference_raw")
            )
            problems += filter(None, (file_problem(*file) for file in files))
            if not parse_band(sample.band).holds(level := dataset.claimed(sample)):
                problems.append(f"its level, {level:g}, is outside its band.")
            low, reference = dataset.low(sample), reference or dataset.reference(sample)
            level_dn = dataset.claimed_dn(sample, low.sensor)
            found = measure(sample, low, reference, level_dn, dataset.document.settings.noise)
        except InputError as error:
            checked.append(_Checked(sample, problems or [str(error)]))
            continue
        for way in (found.by_slope, found.by_mean):
            if judge(way, verdict.LEVEL_TOLERANCE, verdict.SAMPLE_SIGMAS) == "failed":
                problems.append(
                    f"{sample.low} has {way.ratio:.2f} ± {way.error:.2f} of its claimed level."
                )
                break
        checked.append(_Checked(sample, problems, found, dataset.histograms(sample, low)))
    return checked


def _judge_band(
    dataset: Dataset, band: Band, checked: list[_Checked], counts: list[Array], max_kl: float | None
) -> BandVerdict:
    measurements = [each.measurement for each in checked if each.measurement]
    if not measurements:
        return BandVerdict(band=band.name, samples=len(checked), checks={"level_ratio": "failed"})
    level, noise = verdict.level_of(measurements), verdict.noise_of(measurements)
    own, *standards = np.sum(counts, axis=0)
    kl, brighter, darker = (kl_divergence(own, standard) for standard in standards)
    same_scene = dataset.chart.kl_same_scene(band.middle * dataset.document.electrons_per_unit)
    in_band = all(band.holds(dataset.claimed(each.sample)) for each in checked)
    checks: dict[str, Status] = {
        "level_ratio": judge(level, verdict.LEVEL_TOLERANCE) if in_band else "failed",
        "noise_ratio": judge(noise, verdict.NOISE_TOLERANCE),
        "kl_same_scene": _under(same_scene, verdict.MAX_KL_SAME_SCENE),
    }
    if max_kl is not None:
        checks["kl"] = _under(kl, max_kl)
    known = math.isfinite(level.error), math.isfinite(noise.error)
    return BandVerdict(
        band=band.name,
        samples=len(checked),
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


def _words(dataset: Dataset, bands: list[BandVerdict], passed: bool) -> str:
    compared = any(band.kl_same_scene is not None for band in bands)
    words = "Passed" if passed else "Failed"
    if not compared:
        words += ": self-consistent only, since there are no standards at two levels."
    elif dataset.document.camera.name == SIMULATED:
        words += ": checked against real frames (here, a simulated camera's own captures)."
    else:
        words += ": checked against real frames."
    open_checks = [
        f"{check} in {band.band}"
        for band in bands
        for check in ("level_ratio", "noise_ratio")
        if band.checks.get(check) == "undecided"
    ]
    return words + (f" Too few photons to decide {', '.join(open_checks)}." if open_checks else "")
