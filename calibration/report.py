"""The profile's report."""

import logging

import cv2
import numpy as np

from sied_synth.calibration.realism import FLOOR, MODELS, Histograms
from sied_synth.calibration.trait_pictures import trait_pictures
from sied_synth.calibration.traits import describe_traits
from sied_synth.calibration.transfer import Gain
from sied_synth.report.figures import new_plot, plain_log_axis, plotted
from sied_synth.report.page import Picture, Section, Table, page
from sied_synth.sensor.documents import Interval, IsoProfile
from sied_synth.sensor.model import describe_ranges
from sied_synth.sensor.profile import Profile
from sied_synth.verification.against_real import check_profile
from sied_synth.verification.real.sections import real_sections
from sied_synth.verification.trust import trust_in

log = logging.getLogger(__name__)

_MOST_MAPS, _MAP_CELLS = 3, 72


def summary_table(profile: Profile) -> Table:
    """Each ISO's main figures, with half their 95% intervals."""
    return Table(
        ("ISO", "Darks", "Gain DN/e", "Gain from", "Black DN", "Read DN", "Read e", "Row DN"),
        [
            (
                str(entry.iso),
                str(entry.darks),
                _within(entry.gain_dn_per_e, entry.gain_ci),
                entry.gain_source or "-",
                _within(float(np.mean(entry.black_dn)), entry.black_ci[0]),
                _within(entry.read_sigma_dn, entry.read_sigma_ci),
                f"{entry.read_sigma_dn / entry.gain_dn_per_e:.2f}" if entry.gain_dn_per_e else "-",
                _within(entry.row_sigma_dn, entry.row_sigma_ci),
            )
            for entry in profile.isos
        ],
    )


def _within(value: float | None, interval: Interval | None) -> str:
    if value is None or interval is None:
        return "unknown"
    margin = max((interval[1] - interval[0]) / 2, 1e-5)
    digits = max(0, 1 - int(np.floor(np.log10(margin))))
    return f"{value:.{digits}f} ± {margin:.{digits}f}"


def profile_page(profile: Profile, gains: list[Gain], histograms: dict[int, Histograms]) -> str:
    document, camera = profile.document, profile.camera
    mapped = np.linspace(0, len(profile.isos) - 1, _MOST_MAPS).round().astype(int)
    shown = [profile.isos[index] for index in sorted(set(mapped))]
    sections = [
        Section("Gain and noise", "± is half a 95% interval.", table=summary_table(profile)),
        Section(
            "What the sensor does",
            "All of this is in the synthetic frames, unless it says otherwise.",
            items=describe_traits(profile) or ["Nothing beyond what an ideal sensor does."],
            pictures=list(trait_pictures(profile)),
        ),
        Section("Notes", items=document.notes),
        Section(
            "Frames left out",
            table=Table(("File", "Why"), [(out.file, out.reason) for out in document.left_out]),
        ),
        Section(
            "Photon transfer",
            "The slope is the gain. Flats are fitted up to 70% of saturation.",
            pictures=[_transfer(gain) for gain in gains],
        ),
        Section("Across ISO", table=_details(profile), pictures=_against_iso(profile)),
        Section(
            "Realism",
            "Each dark in turn is left out of the fit and compared with synthetic darks, in the "
            "middle of the sensor. “real” compares it with the other real darks, which shows how "
            "close a model can come. Each cell has three figures: the KL between the histograms, "
            "the row noise divided by the real one, and the RMS difference between the power "
            "spectra in 15 bands.",
            table=_realism(profile),
            pictures=[_histogram(iso, each) for iso, each in histograms.items()],
        ),
        Section("Shading", pictures=[_shading(profile, entry) for entry in shown]),
        Section("Hot pixels", pictures=[_hot_pixels(profile, entry) for entry in shown]),
    ]
    lead = f"{camera.sensor}. Supports ISO {describe_ranges(profile.iso_ranges)}."
    title = f"Noise profile: {camera.name or 'unnamed camera'}"
    if profile.isos[0].gain_dn_per_e is None:
        summary = [Section("What to shoot next", items=document.advice)]
        return page(title, f"Not usable yet: it has no gain. {lead}", sections, "unproven", summary)
    real, claim = check_profile(profile)
    trust = trust_in(real.checks, claim, camera, [])
    if trust.causes:
        log.warning("Synthetic frames are unlike the profile's own: %s.", "; ".join(trust.causes))
    sections[2:2] = real_sections(real)
    return page(title, f"{trust.lead} {lead}", sections, trust.tone, trust.summary(document.advice))


def _realism(profile: Profile) -> Table:
    names = (FLOOR, *MODELS)
    rows = []
    for entry in profile.isos:
        scores = [entry.realism[name] for name in names if entry.realism]
        cells = [f"{s.kl:.4f} · {s.row_ratio:.2f} · {s.spectrum_db:.1f} dB" for s in scores]
        rows.append((str(entry.iso), *(cells or ["needs three darks"])))
    return Table(("ISO", *names), rows)


def _details(profile: Profile) -> Table:
    head = "ISO", "Column DN", "Offset DN", "Tukey λ", "Shading DN", "Hot pixels", "Saturates at"
    return Table(
        (*head, "Non-linearity", "Darks' time s"),
        [
            (
                str(entry.iso),
                f"{entry.column_sigma_dn:.3f}",
                f"{entry.offset_sigma_dn:.3f}",
                f"{entry.tukey_lambda:.3f}",
                f"{entry.shading_dn:.2f}",
                str(entry.hot_pixels),
                str(entry.saturation_dn),
                "-" if entry.nonlinearity is None else f"{entry.nonlinearity:.1%}",
                f"{entry.exposure_s:.3g}" if entry.exposure_s else "-",
            )
            for entry in profile.isos
        ],
    )


def _transfer(gain: Gain) -> Picture:
    figure, (curve, residuals) = new_plot((2, 1))
    points, line = gain.points, gain.dn_per_e * gain.points.signal
    ends = np.array([0, points.signal.max(initial=1)])
    curve.plot(points.signal, points.excess, "o", markersize=3, label="measured")
    curve.plot(ends, gain.dn_per_e * ends, linewidth=1, label=f"{gain.dn_per_e:.4g} DN/e")
    curve.set(ylabel="Shot variance, DN²")
    percent = 100 * (points.excess / line - 1), 100 * points.error / abs(line)
    residuals.errorbar(points.signal, *percent, fmt="o", markersize=3, linewidth=1)
    residuals.axhline(0, color="grey", linewidth=0.6)
    residuals.set(xlabel="Signal, DN", ylabel="Residual, %")
    return plotted(figure, f"ISO {gain.iso}, from {gain.source}")


def _against_iso(profile: Profile) -> list[Picture]:
    pictures = []
    for unit in ("DN", "electrons") if profile.isos[0].gain_dn_per_e else ("DN",):
        figure, axes = new_plot()
        isos = [entry.iso for entry in profile.isos]
        per = np.array([1 if unit == "DN" else entry.gain_dn_per_e for entry in profile.isos])
        for name in ("read", "row"):
            sigmas = np.array([getattr(entry, f"{name}_sigma_dn") for entry in profile.isos]) / per
            axes.loglog(isos, sigmas.clip(1e-3), "o-", markersize=4, label=name)
        for gap in profile.document.closed_gaps:
            axes.axvspan(gap.below, gap.above, color="0.88")
        ticks = isos[:: -(-len(isos) // 4)]
        axes.minorticks_off()
        axes.set(xlabel="ISO", ylabel=f"Noise, {unit}")
        axes.set_xticks(ticks, map(str, ticks))
        low, high = np.log2(axes.get_ylim())
        steps = 2.0 ** np.arange(np.ceil(low), high, np.ceil((high - low) / 7))
        axes.set_yticks(steps, (f"{step:.3g}" for step in steps))
        pictures.append(
            plotted(figure, f"Noise in {unit}. ISOs in a grey range are not supported.")
        )
    return pictures


def _histogram(iso: int, histograms: Histograms) -> Picture:
    figure, axes = new_plot()
    for name, shares in histograms.shares.items():
        style = {"color": "black", "marker": "o", "markersize": 3, "linestyle": ""}
        seen = np.where(shares > 0, shares, np.nan)[1:-1]  # the end bins hold all beyond them
        axes.semilogy(
            histograms.centres_dn[1:-1], seen, label=name, **style if name == FLOOR else {}
        )
    plain_log_axis(axes.yaxis)
    axes.set(xlabel="DN from black", ylabel="Share of pixels")
    return plotted(figure, f"Darks at ISO {iso}")


def _shading(profile: Profile, entry: IsoProfile) -> Picture:
    fixed = profile.arrays[entry.iso].fixed
    step = max(1, min(fixed.shape) // 600) | 1
    small = cv2.medianBlur(fixed[::step, ::step].astype(np.float32), 3)
    small = cv2.resize(
        small,
        (_MAP_CELLS, max(1, _MAP_CELLS * len(small) // small.shape[1])),
        interpolation=cv2.INTER_AREA,
    )
    figure, axes = new_plot()
    reach = max(float(np.quantile(abs(small), 0.999)), 1e-3)
    extent = 0, fixed.shape[1], fixed.shape[0], 0
    image = axes.imshow(small, cmap="RdBu_r", vmin=-reach, vmax=reach, extent=extent)
    figure.subplots_adjust(right=0.9)
    figure.colorbar(image, ax=axes, shrink=0.7)
    return plotted(figure, f"ISO {entry.iso}: DN from black")


def _hot_pixels(profile: Profile, entry: IsoProfile) -> Picture:
    fixed = profile.arrays[entry.iso].fixed
    # Positive float16 values rise with their bit patterns, which NumPy compares far faster.
    least = np.float16(min(5 * entry.read_sigma_dn, 60_000)).view(np.int16)
    found = np.flatnonzero(fixed.view(np.int16) > least)
    y, x = np.divmod(found[:: max(1, len(found) // 5000)], fixed.shape[1])
    figure, axes = new_plot()
    axes.plot(x, y, ".", markersize=2, color="#c22f2f", rasterized=True)
    axes.set(xlim=(0, fixed.shape[1]), ylim=(fixed.shape[0], 0), aspect="equal")
    return plotted(figure, f"ISO {entry.iso}: {len(found)} pixels over 5 times the read noise")
