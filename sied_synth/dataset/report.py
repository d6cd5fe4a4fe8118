"""The dataset's report."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np

from sied_synth.alignment.histogram import BINS
from sied_synth.compiled import Array
from sied_synth.dataset.documents import Sample, load_record
from sied_synth.dataset.folder import all_places
from sied_synth.dataset.layouts import read_reference
from sied_synth.dataset.opened import Dataset
from sied_synth.dataset.summary import describe_plan, describe_records
from sied_synth.dataset.verdict import Verdict
from sied_synth.errors import InputError
from sied_synth.frames.isp import preview
from sied_synth.frames.pictures import THUMBNAIL_WIDTH, thumbnail
from sied_synth.report.page import (
    REPORT,
    Picture,
    Section,
    Table,
    data_uri,
    load_plotting,
    new_plot,
    page,
    plotted,
)
from sied_synth.storage.files import write_text
from sied_synth.threads import cores

_SHOWN, _MOST_PROBLEMS = 2, 200


def write_report(
    dataset: Dataset,
    verdict: Verdict | None = None,
    histograms: dict[str, list[Array]] | None = None,
) -> None:
    """Without a verdict, the histograms are those of the samples shown."""
    document, band_sections, plots = dataset.document, [], []
    by_band = {b.name: [s for s in dataset.samples if s.band == b.name] for b in document.bands}
    chosen = [s for own in by_band.values() for s in own[:: max(1, len(own) // _SHOWN)][:_SHOWN]]
    with ThreadPoolExecutor(cores()) as pool:
        crops = {sample.reference: sample for sample in chosen}
        references = {name: pool.submit(_reference, dataset, s) for name, s in crops.items()}
        views = {
            sample.id: pool.submit(_views, dataset, sample, histograms is None) for sample in chosen
        }
        load_plotting()  # while the pictures are made
        for band, samples in by_band.items():
            pictures, counts = [], []
            for sample in (sample for sample in chosen if sample.band == band):
                with suppress(InputError):  # the verdict names a damaged sample
                    dark, own = views[sample.id].result()
                    pictures += [*dark, references[sample.reference].result()]
                    counts += own
            title = f"{band} {document.settings.unit}"
            band_sections.append(Section(f"{title}: {len(samples)} samples", pictures=pictures))
            if counts := histograms[band] if histograms else counts:
                plots.append(_histogram(title, counts))
    records = [load_record(dataset.folder, place.id) for place in all_places(document)]
    problems = [f"{p.sample}: {p.reason}" for p in verdict.problems] if verdict else []
    sections = [
        Section(
            "Checks",
            "Level and noise are measured over claimed, and fail when off by 5% and 10% and by "
            "more than their error. kl_same_scene compares a darkened standard with a real one. "
            "kl alone is no test: it can tell levels apart only where kl_brighter and kl_darker "
            "are well above it.",
            table=verdict.table() if verdict else None,
        ),
        Section(f"Bad samples: {len(problems)}", items=problems[:_MOST_PROBLEMS]),
        Section("Y histograms against the standard", pictures=plots),
        *band_sections,
        Section("Light", items=describe_plan(document, dataset.profile), table=_standards(dataset)),
        Section("Notes", items=describe_records([record for record in records if record])),
    ]
    lead = (
        verdict.verdict if verdict else "Not verified yet: `sied-synth verify-kl` adds the verdict."
    )
    title = f"Extreme-dark dataset: {document.camera.name or 'unnamed camera'}"
    write_text(
        dataset.folder / REPORT, page(title, lead, sections, verdict.passed if verdict else None)
    )


def _picture(image: Array, caption: str) -> Picture:
    return Picture(data_uri(thumbnail(image), "jpeg"), caption)


def _reference(dataset: Dataset, sample: Sample) -> Picture:
    return _picture(read_reference(dataset.folder, sample), "Reference")


def _views(dataset: Dataset, sample: Sample, count: bool) -> tuple[list[Picture], list[Array]]:
    """The sample as shot and amplified, and with `count` its histograms."""
    low = dataset.low(sample)
    frame = low.frame.thin(2 * THUMBNAIL_WIDTH**2)
    gain = max(0.1 * frame.white_dn / (sample.electrons * sample.gain_dn_per_e), 1)
    gain = min(gain, frame.white_dn / (2 * low.sensor.read_variance_dn2**0.5))
    lux = f"{sample.lux:.2g} lux ({sample.lux_basis}), " if sample.lux else ""
    captions = (
        (1, f"{sample.scene} as shot: {lux}ISO {sample.iso}"),
        (gain, f"Amplified {gain:.0f} times: {sample.electrons:.2g} electrons a pixel"),
    )
    pictures = [_picture(preview(frame, times, THUMBNAIL_WIDTH), text) for times, text in captions]
    return pictures, [dataset.histograms(sample, low)] if count else []


def _histogram(title: str, counts: list[Array]) -> Picture:
    figure, axes = new_plot()
    names = "samples", "standard", "10 times brighter", "10 times darker"
    for name, total in zip(names, np.sum(counts, axis=0), strict=True):
        style = {"linewidth": 1.0, "linestyle": ":"} if name[0] == "1" else {"linewidth": 1.6}
        axes.plot((np.arange(BINS) + 0.5) * 256 / BINS, total / total.sum(), label=name, **style)
    shares = np.sum(counts, axis=0)[:2, 1:-1] / np.sum(counts, axis=0)[0].sum()
    axes.set(xlabel="Y after the amplified ISP", ylabel="Share of pixels")
    axes.set_ylim(0, 1.6 * shares.max() + 1e-6)
    return plotted(figure, f"{title}, {len(counts)} samples. The end bins may be off the scale.")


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
