"""The dataset's report."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from sied_synth.compiled import Array
from sied_synth.dataset.documents import ManifestEntry, load_record, read_manifest
from sied_synth.dataset.places import all_places
from sied_synth.dataset.reader import Dataset
from sied_synth.dataset.summary import describe_plan, describe_records
from sied_synth.errors import InputError
from sied_synth.frames.isp import preview
from sied_synth.frames.pictures import THUMBNAIL_WIDTH, thumbnail
from sied_synth.report.curves import Axis, Curve, plotted_curves
from sied_synth.report.page import Picture, Section, Table, Tone, data_uri, page, write_page
from sied_synth.storage.output import OutputFolder
from sied_synth.synthesis.chart import StandardChart
from sied_synth.synthesis.histogram import BINS
from sied_synth.threads import cores

_SHOWN_A_BAND = 2
_LEAST_WIDTH = THUMBNAIL_WIDTH * 4 // 5  # a preview may be twice as wide as it is asked to be
_SHOWN_LEVEL = 0.1  # of white: about a well exposed picture's mean
_SHOWN_NOISE = 0.5  # of white: amplified further, a picture would be clipped noise alone


@dataclass(frozen=True)
class Findings:
    """What verification adds to the report."""

    lead: str
    tone: Tone
    summary: Sequence[Section]
    sections: Sequence[Section]
    histograms: dict[str, list[Array]]
    """For each band, `Dataset.histograms` of every sample."""


def write_report(dataset: Dataset, chart: StandardChart, findings: Findings | None = None) -> None:
    """Without findings, the histograms are those of the samples shown."""
    document, band_sections, plots = dataset.document, [], []
    by_band: dict[str, list[str]] = {band.name: [] for band in document.bands}
    for entry in read_manifest(dataset.folder):
        by_band.get(entry.band, []).append(entry.id)
    wanted = {
        name
        for ids in by_band.values()
        for name in ids[:: max(1, len(ids) // _SHOWN_A_BAND)][:_SHOWN_A_BAND]
    }
    shown = [entry for entry in read_manifest(dataset.folder) if entry.id in wanted]
    with ThreadPoolExecutor(cores()) as pool:
        crops = {entry.reference: entry for entry in shown}
        references = {name: pool.submit(_reference, dataset, e) for name, e in crops.items()}
        views = {e.id: pool.submit(_views, dataset, e, None if findings else chart) for e in shown}
        for band, entries in by_band.items():
            pictures, counts = [], []
            for entry in (entry for entry in shown if entry.band == band):
                with suppress(InputError):  # the verdict names a damaged sample
                    dark, histograms = views[entry.id].result()
                    pictures += [*dark, references[entry.reference].result()]
                    counts += histograms
            title = f"{band} {document.settings.unit}"
            band_sections.append(Section(f"{title}: {len(entries)} samples", pictures=pictures))
            if counts := findings.histograms[band] if findings else counts:
                plots.append(_histogram(title, counts))
    records = (load_record(dataset.folder, place.id) for place in all_places(document))
    sections = [
        *(findings.sections if findings else ()),
        Section("Y histograms against the standard", pictures=plots),
        *band_sections,
        Section("Light", items=describe_plan(document, dataset.sensor), table=_standards(dataset)),
        Section("Notes", items=describe_records(filter(None, records))),
    ]
    title = f"Extreme-dark dataset: {document.camera.name or 'unnamed camera'}"
    if findings:
        html = page(title, findings.lead, sections, findings.tone, findings.summary)
    else:
        lead = "Not verified yet: `sied-synth verify-kl` adds the verdict."
        html = page(title, lead, sections, "unproven")
    write_page(OutputFolder(dataset.folder, "generate"), html)


def _picture(image: Array, caption: str) -> Picture:
    return Picture(data_uri(thumbnail(image), "image/jpeg"), caption)


def _reference(dataset: Dataset, entry: ManifestEntry) -> Picture:
    return _picture(dataset.reference(entry), "Reference")


def _views(
    dataset: Dataset, entry: ManifestEntry, chart: StandardChart | None
) -> tuple[list[Picture], list[Array]]:
    """The sample as shot and amplified, and with a chart its histograms."""
    low = dataset.low(entry)
    sensor = low.image.sensor
    gain = max(_SHOWN_LEVEL * sensor.white_dn / (entry.electrons * entry.gain_dn_per_e), 1)
    gain = min(gain, _SHOWN_NOISE * sensor.white_dn / sensor.read_variance_dn2**0.5)
    lux = f"{entry.lux:.2g} lux ({entry.lux_basis}), " if entry.lux else ""
    captions = (
        (1, f"{entry.scene} as shot: {lux}ISO {entry.iso}"),
        (gain, f"Amplified {gain:.0f} times: {entry.electrons:.2g} electrons a pixel"),
    )
    pictures = [
        _picture(preview(low.values, low.isp, times, _LEAST_WIDTH), caption)
        for times, caption in captions
    ]
    return pictures, [dataset.histograms(entry, low, chart)] if chart else []


def _histogram(title: str, counts: list[Array]) -> Picture:
    names = "samples", "standard", "10 times brighter", "10 times darker"
    luma, totals = (np.arange(BINS) + 0.5) * 256 / BINS, np.sum(counts, axis=0)
    curves = [
        Curve(name, luma, total / total.sum(), dotted=name.startswith("10"))
        for name, total in zip(names, totals, strict=True)
    ]
    highest = max(curve.y[1:-1].max() for curve in curves if not curve.dotted)
    return plotted_curves(
        curves,
        Axis("Y after the amplified ISP", 256),
        Axis("Share of pixels", 1.6 * float(highest) + 1e-6),  # with room for the legend
        f"{title}, {len(counts)} samples. The end bins may be off the scale.",
    )


def _standards(dataset: Dataset) -> Table | None:
    line = dataset.document.line
    if not line or not line.points:
        return None
    return Table(
        ("Standard", "Lux", "Electrons", "Residual"),
        [
            (
                p.name,
                f"{p.lux:g}",
                f"{p.electrons:.4g} ± {p.error_e:.2g}",
                f"{line.residual(p):+.1%}",
            )
            for p in line.points
        ],
    )
