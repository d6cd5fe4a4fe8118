"""The ablations of the paper's Table 4: each row is trained and scored as the whole model is."""

import logging
from pathlib import Path
from typing import Any

from sied_synth.errors import InputError
from sied_synth.report.page import Table
from sied_synth.restoration.data.pairs import open_pairs
from sied_synth.restoration.evaluate import evaluate
from sied_synth.restoration.settings import load_settings
from sied_synth.restoration.train import train
from sied_synth.sensor.profile import as_profile
from sied_synth.storage.documents import Model

log = logging.getLogger(__name__)

DEFAULT = "default"
ABLATIONS: dict[str, dict[str, Any]] = {
    "single-stage": {"one_stage": True},
    "without-aicm": {"aicm": False},
    **{f"amplified-{n}": {"aicm": False, "amplification": float(n)} for n in (100, 200, 300)},
    "without-ccl": {"ccl_weight": 0.0},
    DEFAULT: {},
}
"""The changes to the settings, by the name of the run's folder, in the paper's order."""


class Row(Model):
    ablation: str
    band: str
    psnr: float
    ssim: float
    lpips: float | None


class Ablations(Model):
    rows: list[Row]
    lpips_backbone: str | None
    lpips_note: str

    def table(self) -> Table:
        """Each score has its difference from the whole model's in brackets."""
        whole = {row.band: row for row in self.rows if row.ablation == DEFAULT}

        def cell(row: Row, score: str, digits: int) -> str:
            own, usual = getattr(row, score), getattr(whole[row.band], score)
            if own is None or usual is None:
                return "-"
            return f"{own:.{digits}f} ({own - usual:+.{digits}f})"

        rows = sorted(self.rows, key=lambda row: list(whole).index(row.band))
        return Table(
            ("Band", "Model", "PSNR", "SSIM", "LPIPS"),
            [
                (
                    row.band,
                    row.ablation,
                    cell(row, "psnr", 2),
                    cell(row, "ssim", 3),
                    cell(row, "lpips", 3),
                )
                for row in rows
            ],
        )


def ablate(
    dataset: Path,
    out: Path,
    *,
    preset: str,
    band: str | None,
    steps: int | None,
    seed: int,
    profile: Path | None,
    lpips: bool,
    device: str | None,
    overwrite: bool,
) -> Ablations:
    """All runs see the same crops and noise. Each resumes as `train` does."""
    settings = load_settings(preset)
    is_whole = settings.aicm and settings.ccl_weight and not settings.one_stage
    if settings.model != "diffusion" or not is_whole or settings.amplification:
        raise InputError(
            f"The preset {preset} is not the paper's whole model, from which each ablation takes "
            "one part. Give paper, small, or a TOML file that only changes their sizes and rates."
        )
    pairs = open_pairs(dataset, None if profile is None else as_profile(profile)).in_band(band)
    bands = {pair.band for pair in pairs.with_splits().pairs if pair.split == "test"}
    if not bands:  # found now, and not after the first run
        raise InputError(f"{dataset} has no test samples. Generate it with a --test-fraction.")

    rows = []
    for name, changes in ABLATIONS.items():
        log.info("Ablation: %s.", name)
        train(
            dataset,
            out / name,
            preset=settings.model_copy(update=changes),
            band=band,
            steps=steps,
            seed=seed,
            profile=profile,
            device=device,
            overwrite=overwrite,
        )
        scores = evaluate(dataset, out / name, profile=profile, lpips=lpips, device=device)
        rows += [
            Row(ablation=name, band=each.band, psnr=each.psnr, ssim=each.ssim, lpips=each.lpips)
            for each in scores.bands
            if each.band in bands
        ]
    return Ablations(rows=rows, lpips_backbone=scores.lpips_backbone, lpips_note=scores.lpips_note)
