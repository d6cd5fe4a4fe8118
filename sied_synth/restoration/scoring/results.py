"""What `evaluate` found, and its tables."""

from collections.abc import Sequence

import numpy as np

from sied_synth.report.page import Table
from sied_synth.storage.documents import Model


class Scores(Model):
    psnr: float
    ssim: float
    lpips: float | None = None
    psnr_scaled: float | None = None
    """This and the next are after the brightness factor, and only on RAW."""
    ssim_scaled: float | None = None

    def cells(self) -> tuple[str, ...]:
        plain = f"{self.psnr:.2f}", f"{self.ssim:.3f}"
        if self.psnr_scaled is not None:
            return *plain, f"{self.psnr_scaled:.2f}", f"{self.ssim_scaled:.3f}"
        return *plain, "-" if self.lpips is None else f"{self.lpips:.3f}"


class BandScores(Scores):
    band: str
    pictures: int
    classical: Scores


class PictureScores(Scores):
    id: str
    band: str
    classical: Scores


class Evaluation(Model):
    lpips_backbone: str | None
    lpips_note: str
    bands: list[BandScores]
    pictures: list[PictureScores]
    left_out: dict[str, str] = {}
    """For each pair of the test split that is not scored, the reason."""
    doubted: dict[str, str] = {}
    """What screening found in the pairs of a published test set, which are scored all the same."""
    raw: bool = False

    def __repr__(self) -> str:
        return f"<Evaluation of {len(self.pictures)} pictures: {self._first_bands()}>"

    def summary(self) -> str:
        """One sentence."""
        kind = "PSNR on RAW, without the brightness factor" if self.raw else "PSNR"
        counts = (self.left_out, "left out"), (self.doubted, "of them doubted")
        notes = "".join(f", {len(pairs)} {text}" for pairs, text in reversed(counts) if pairs)
        return f"Pairs scored: {len(self.pictures)}{notes}. {kind}: {self._first_bands()}."

    def _first_bands(self) -> str:
        scores = ", ".join(f"{each.band} {each.psnr:.2f} dB" for each in self.bands[:3])
        return scores + ", ..." * (len(self.bands) > 3)

    def table(self, per_picture: bool = False) -> Table:
        own = "PSNR", "SSIM", *(("PSNR scaled", "SSIM scaled") if self.raw else ("LPIPS",))
        head = *own, *(f"Classical {name}" for name in own)
        if per_picture:
            return Table(
                ("Picture", *head),
                [(p.id, *p.cells(), *p.classical.cells()) for p in self.pictures],
            )
        return Table(
            ("Band", "Pictures", *head),
            [(b.band, str(b.pictures), *b.cells(), *b.classical.cells()) for b in self.bands],
        )


def mean_scores(scores: Sequence[Scores]) -> Scores:
    values = {key: [getattr(each, key) for each in scores] for key in Scores.model_fields}
    return Scores(**{key: None if None in v else np.mean(v) for key, v in values.items()})


def band_scores(names: Sequence[str], pictures: Sequence[PictureScores]) -> list[BandScores]:
    """A band's score is the mean of its pictures' scores."""
    in_band = {name: [each for each in pictures if each.band == name] for name in names}
    return [
        BandScores(
            band=name,
            pictures=len(own),
            classical=mean_scores([each.classical for each in own]),
            **mean_scores(own).model_dump(),
        )
        for name, own in in_band.items()
    ]
