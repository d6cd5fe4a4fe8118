"""What a run tells its user, before and after."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field

from sied_synth.dataset.documents import OUT_OF_REACH, DatasetDocument, Record
from sied_synth.dataset.places import Place
from sied_synth.dataset.targets import band_target, dark_current_basis
from sied_synth.frames.discover import first_few
from sied_synth.sensor.built_in import describe_built_in
from sied_synth.sensor.model import SensorModel, describe_ranges

_LONG_ONLY = "so the long exposure is its only source"


@dataclass(repr=False)
class Outcome:
    """What a run of `generate` did. `ok` is False if a scene failed or a band stayed empty."""

    plan: list[str]
    to_do: int
    """The samples that this run had to make or skip."""
    bytes_needed: int
    bytes_free: int
    samples: int = 0
    """In the whole dataset."""
    complete: bool = False
    """False after a dry run, and while other shards have work left."""
    notes: list[str] = field(default_factory=list)
    failed: dict[str, str] = field(default_factory=dict)
    """For each scene that could not be read, the reason."""
    empty_bands: list[str] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        return not (self.failed or self.empty_bands)

    def __repr__(self) -> str:
        parts = [f"{self.samples} samples", f"{self.to_do} to do in this run"]
        parts += [f"{len(self.failed)} scenes failed"] if self.failed else []
        parts += [f"{len(self.empty_bands)} bands empty"] if self.empty_bands else []
        return f"<Outcome: {', '.join(parts)}>"


def describe_plan(document: DatasetDocument, model: SensorModel) -> list[str]:
    line, unit = document.line, document.settings.unit
    tests = sum(entry.split == "test" for entry in document.scenes.values())
    lines = [
        f"{len(document.scenes)} scenes, {tests} of them for testing. "
        f"Target exposure: {document.exposure_s:g} s at f/{document.f_number:g}."
    ]
    if name := document.camera.built_in:
        lines.append(describe_built_in(name))
    if document.settings.frames > 1:
        lines.append(f"Each sample is a burst of {document.settings.frames} frames.")
    if line and line.points:
        worst = max(
            line.points,
            key=lambda point: abs(line.residual(point)) * (point.electrons > 10 * point.error_e),
        )
        lines.append(
            f"Lux is measured on {len(line.points)} standards: {document.electrons_per_lux:.4g} "
            f"electrons a lux, ± {line.error:.0%}. Of those that are bright enough to judge, "
            f"{worst.name} is furthest off, by {line.residual(worst):+.1%}."
        )
        if line.left_out:
            lines.append(f"Standards left out: {first_few([s.file for s in line.left_out])}.")
    elif line:
        lines.append(
            f"Lux is modelled by ISO 12232, good to about a stop: {document.electrons_per_lux:.4g} "
            "electrons a lux. A standard, which is a frame shot in known light, would measure it."
        )
    read_e = []
    for band in document.bands:
        target = band_target(document, model, band)
        ranges = target.iso_ranges
        sensors = [target.state_at(iso) for iso in (ranges[0][0], ranges[-1][1])]
        corners = [(end * target.electrons_per_unit_at(s), s) for end in band for s in sensors]
        electrons, dn = [e for e, _ in corners], [e * s.gain_dn_per_e for e, s in corners]
        level = f"{_span(electrons)} electrons, {_span(dn)} DN"
        if unit == "amplification":
            level = f"each reference's level over {_span(list(band))}"
        lines.append(f"{band.name} {unit}: {level}, at ISO {describe_ranges(ranges)}.")
        read_e += [sensor.read_variance_dn2**0.5 / sensor.gain_dn_per_e for sensor in sensors]
    lines.append(f"For comparison, read noise is {_span(read_e)} electrons.")
    if advice := dark_current_basis(document, model)[1]:
        lines.append(advice)
    return lines


def _span(values: list[float]) -> str:
    ends = (f"{float(f'{end:.3g}'):g}" for end in (min(values), max(values)))
    return " to ".join(dict.fromkeys(ends))


def describe_records(records: Iterable[Record]) -> list[str]:
    """Each remark once, with the scenes that it is about."""
    scenes: defaultdict[str, dict[str, None]] = defaultdict(dict)
    for record in records:
        remarks = list(record.notes)
        if record.short_fault:
            remarks.append(f"{record.short_fault}, {_LONG_ONLY}")
        if record.skipped:
            band = f" in {record.band}" if record.skipped.startswith(OUT_OF_REACH) else ""
            remarks.append(f"skipped{band}, because {record.skipped}")
        elif record.sample and record.sample.reach < float(record.band.rpartition("-")[2]):
            remarks.append(f"reaches only part of {record.band} (see `reach` in the manifest)")
        for remark in remarks:
            scenes[remark][record.scene_key] = None
    lines = []
    for remark, keys in scenes.items():
        each = remark.startswith("skipped") or remark.endswith(_LONG_ONLY)
        shown = list(keys)[: None if each else 5]
        more = f" and {len(keys) - len(shown)} more" if len(keys) > len(shown) else ""
        lines.append(f"{', '.join(shown)}{more}: {remark}.")
    return lines


def summarise(
    outcome: Outcome,
    document: DatasetDocument,
    records: Iterable[tuple[Place, Record | None]],
    present: Collection[str],
) -> None:
    waiting, filled = set(), Counter[str]()

    def done() -> Iterator[Record]:
        for place, record in records:
            if record:
                filled[record.band] += record.sample is not None
                yield record
            elif place.scene_key in present:
                waiting.add(place.scene_key)

    outcome.notes = describe_records(done())
    outcome.samples = filled.total()
    outcome.complete = not waiting - outcome.failed.keys()
    if outcome.complete:
        outcome.empty_bands = [band.name for band in document.bands if not filled[band.name]]
