"""The page and the tables that `evaluate` writes."""

from collections.abc import Sequence

from sied_synth.compiled import Array
from sied_synth.frames.pictures import thumbnail
from sied_synth.report.page import Picture, Section, Table, data_uri, page, write_page
from sied_synth.restoration.data.pairs import Pair
from sied_synth.restoration.scoring.results import Evaluation, PictureScores
from sied_synth.restoration.scoring.tables import as_csv, table_files, table_names, write_files
from sied_synth.storage.output import OutputFolder

_SHOWN = 3  # pairs of each band
_LEAD = (
    "The classical baseline amplifies, takes the Gaussian blur that scores best on each picture, "
    "and applies the ISP. No picture's brightness is taken from its reference."
)
_RAW_LEAD = (
    "These scores are of the packed RAW planes, with black at 0 and white at 1. The scaled ones "
    "follow one least-squares brightness factor for each picture, as published scores do. The "
    "classical baseline amplifies, and takes the Gaussian blur that scores best on each picture."
)


class Gallery:
    """A few pairs of each band, to look at."""

    def __init__(self, pairs: Sequence[Pair]) -> None:
        self.by_band: dict[str, list[Picture]] = {pair.band: [] for pair in pairs}
        ids = ([pair.id for pair in pairs if pair.band == band] for band in self.by_band)
        self.wanted = {name for own in ids for name in own[:: len(own) // _SHOWN or 1][:_SHOWN]}

    def add(self, scores: PictureScores, *views: Array) -> None:
        """`views` are the sRGB pictures of the dark frame, baseline, result and reference."""
        captions = (
            f"{scores.id}, amplified",
            f"Classical: {scores.classical.psnr:.1f} dB",
            f"Result: {scores.psnr:.1f} dB",
            "Reference",
        )
        self.by_band[scores.band] += [
            Picture(data_uri(thumbnail(view), "image/jpeg"), caption)
            for view, caption in zip(views, captions, strict=True)
        ]


def table_stem(raw: bool) -> str:
    return "raw-scores" if raw else "scores"


def text_names(raw: bool) -> list[str]:
    """Of the files besides the page. The last has a row for each picture."""
    return [*table_names(table_stem(raw)), f"{table_stem(raw)}-by-picture.csv"]


def write_report(output: OutputFolder, name: str, evaluation: Evaluation, gallery: Gallery) -> None:
    bands, by_picture = [each.band for each in evaluation.bands], evaluation.table(per_picture=True)
    sections = [
        Section("By band", evaluation.lpips_note, table=evaluation.table()),
        *(Section(band, pictures=gallery.by_band[band], per_row=4) for band in bands),
        Section("By picture", table=by_picture),
        Section("Scored, but doubted", table=Table(("Pair", "Why"), [*evaluation.doubted.items()])),
        Section("Not scored", table=Table(("Pair", "Why"), [*evaluation.left_out.items()])),
    ]
    lead = _RAW_LEAD if evaluation.raw else _LEAD
    write_page(output, page(f"Restoration scores: {name}", lead, sections))
    tables = table_files(table_stem(evaluation.raw), evaluation.table())
    write_files(output, tables | {text_names(evaluation.raw)[-1]: as_csv(by_picture)})
