"""`sied-synth inspect`."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import sied_synth as ss
from sied_synth.cli import common

if TYPE_CHECKING:
    from sied_synth.storage.output import OutputFolder

_FIELDS = (
    "camera cfa black_dn white_dn iso gain_db exposure_s f_number temperature_c white_balance "
    "color_matrix orientation gain_maps"
)


@click.command()
@click.argument("paths", metavar="PATH...", type=common.PATH, nargs=-1, required=True)
@click.option("--preview", is_flag=True, help="Draw each frame in previews/<stem>.png.")
@common.json_option
def inspect(paths: tuple[Path, ...], preview: bool, as_json: bool) -> None:
    """Show what is read from frames, profiles and datasets.

    Each value comes with its source.
    """
    from sied_synth.frames.discover import frames_in
    from sied_synth.storage.output import OutputFolder

    previews = OutputFolder(Path("previews"), "inspect", paths) if preview else None
    found, failed = [], False
    for given in paths:
        kind = next((k for k in ("profile", "dataset") if (given / f"{k}.json").is_file()), None)
        for path in [given] if kind else frames_in([given]):
            if previews and previews.is_own_picture(path):
                continue
            try:
                describe = {"profile": _profile, "dataset": _dataset}.get(kind or "")
                facts = describe(path) if describe else _frame(path, previews)
            except ss.InputError as error:
                click.echo(f"Error: {error}", err=True)
                failed = True
                continue
            found.append({"path": str(path), "kind": kind or "frame", **facts})
            if not as_json:
                _show(path, kind, facts)
    if as_json:
        common.print_json(found)
    if failed:
        raise SystemExit(1)
    kinds = Counter(each["kind"] for each in found)
    counts = (f"{count} {kind}{'s' * (count > 1)}" for kind, count in kinds.items())
    common.tell(f"Read {', '.join(counts) or 'nothing'}.")
    if kinds["frame"]:
        look = "look at the pictures in previews/" if preview else "add --preview to see each frame"
        common.next_step(f"{look}. If a value is wrong or missing, state it in a sensor.toml")
    elif kinds["dataset"]:
        dataset = next(each["path"] for each in found if each["kind"] == "dataset")
        common.next_step("check the dataset", "verify-kl", dataset)
    elif found:
        common.next_step("make a dataset", "generate", "--profile", found[0]["path"])


def _show(path: Path, kind: str | None, facts: dict[str, Any]) -> None:
    from sied_synth.report.page import Table

    sources = facts.get("sources", {})
    rows = [
        (key, "not stated" if value in (None, "") else str(value), sources.get(key, ""))
        for key, value in facts.items()
        if key not in ("sources", "isos")
    ]
    common.print_table(Table((path.name, "", "From" if sources else ""), rows))
    if kind == "profile":
        from sied_synth.calibration.report import summary_table

        common.print_table(summary_table(ss.load_profile(path)))
    click.echo()


def _frame(path: Path, previews: "OutputFolder | None") -> dict[str, Any]:
    from sied_synth.frames.cfa import cfa_name, tile_means

    frame = ss.read_frame(path)
    facts = {"width": frame.size[0], "height": frame.size[1]}
    facts |= {key: getattr(frame, key) for key in _FIELDS.split()}
    tile_side = min(frame.period, *frame.size)
    shown: dict[str, Any] = facts | {
        "cfa": cfa_name(frame.cfa),
        "black_dn": None if frame.black_dn is None else frame.black_dn.ravel().tolist(),
        "gain_maps": len(frame.gain_maps),
        "mean_dn": tile_means(frame.mosaic, tile_side).ravel().round(3).tolist(),
        "range_dn": [int(frame.mosaic.min()), int(frame.mosaic.max())],
        "saturated_share": round(float((frame.mosaic >= frame.white_dn).mean()), 6),
        "sources": {
            key: frame.provenance[key]
            for key in facts
            if key in frame.provenance and facts[key] is not None
        },
    }
    if previews:
        from sied_synth.frames.sheet import write_sheet

        shown["preview"] = str(write_sheet(frame, previews, path.stem))
    return shown


def _profile(path: Path) -> dict[str, Any]:
    from sied_synth.sensor.model import describe_ranges

    profile = ss.load_profile(path)
    document = profile.document
    return {
        "format_version": document.format_version,
        "camera": profile.camera.name,
        "sensor": profile.camera.sensor,
        "supported_iso": describe_ranges(profile.iso_ranges),
        "left_out": [f"{each.file}: {each.reason}" for each in document.left_out],
        "notes": document.notes + document.advice,
        "isos": [entry.model_dump(mode="json") for entry in profile.isos],
    }


def _dataset(path: Path) -> dict[str, Any]:
    from sied_synth.dataset.documents import load_document, load_manifest, manifest_damage

    document, samples = load_document(path), load_manifest(path)
    if damage := manifest_damage(path, samples):
        raise ss.InputError(damage)
    return {
        "format_version": document.format_version,
        "camera": document.camera.name,
        "profile": document.profile.path,
        "standards": document.standards and document.standards.path,
        "exposure_s": document.exposure_s,
        "f_number": document.f_number,
        "electrons_per_lux": document.electrons_per_lux,
        "settings": document.settings.model_dump(mode="json", exclude_defaults=True),
        "samples": len(samples),
        **{
            f"by_{key}": dict(Counter(getattr(s, key) for s in samples))
            for key in ("band", "split", "source", "lux_basis")
        },
    }
