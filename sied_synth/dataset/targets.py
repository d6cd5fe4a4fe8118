"""What a dataset's settings ask of each band."""

from sied_synth.dataset.documents import DarkCurrentBasis, DatasetDocument
from sied_synth.sensor.dark_current import SAME_TEMPERATURE_C, SAME_TIME_RATIO
from sied_synth.sensor.model import SensorModel
from sied_synth.synthesis.band_target import AmplificationTarget, BandTarget
from sied_synth.synthesis.bands import Band

# The paper's ranges of ISO. Its darkest band goes a stop higher.
_PAPER_ISOS, _DARKEST_ISOS, _DARKEST_LUX = (100, 20_000), (100, 40_000), 0.001
_LEAST_TELLING_S = 10  # a shorter dark shows too little dark current to measure


def band_target(document: DatasetDocument, sensor: SensorModel, band: Band) -> BandTarget:
    """Raises InputError if the settings ask for ISOs of which none is supported."""
    settings = document.settings
    darkest = settings.unit == "lux" and band.high <= _DARKEST_LUX
    low, high = settings.iso or (_DARKEST_ISOS if darkest else _PAPER_ISOS)
    allowed = sensor.iso_ranges if settings.iso else sensor.advised_ranges
    ranges = [(max(a, low), min(b, high)) for a, b in allowed if a <= high and b >= low]
    if settings.iso and not ranges:
        raise sensor.refusal(low if low == high else f"{low}-{high}")
    return (AmplificationTarget if settings.unit == "amplification" else BandTarget)(
        band=band,
        sensor=sensor,
        iso_ranges=ranges or allowed,
        electrons_per_unit=document.electrons_per_unit,
        noise=settings.noise,
        equivalent_iso=settings.equivalent_iso,
        exposure_s=document.exposure_s,
        temperature_c=settings.temperature,
        black_drift_e=settings.black_drift,
    )


def dark_current_basis(
    document: DatasetDocument, sensor: SensorModel
) -> tuple[DarkCurrentBasis, str | None]:
    """How well the samples' dark current is known, and if not, which darks would measure it."""
    fit, wanted_s, wanted_c = (
        sensor.dark_current,
        document.exposure_s,
        document.settings.temperature,
    )
    if sensor.camera.built_in:  # the plan says that it has no darks at all
        return "unmeasured", None
    base = sensor.calibrated[len(sensor.calibrated) // 2]
    times = sorted(
        {state.exposure_s for state in sensor.calibrated if state.exposure_s is not None}
    )
    if fit:
        far_in_time = not fit.mean_e_per_s and wanted_s > SAME_TIME_RATIO * fit.longest_s
    else:
        far_in_time = not times or any(
            not time / SAME_TIME_RATIO <= wanted_s <= time * SAME_TIME_RATIO for time in times
        )
    far_in_temperature = (
        wanted_c is not None
        and not (fit and fit.doubling_c)
        and any(
            state.temperature_c is None or abs(state.temperature_c - wanted_c) > SAME_TEMPERATURE_C
            for state in sensor.calibrated
        )
    )
    long_s = max(wanted_s, _LEAST_TELLING_S, *(SAME_TIME_RATIO * time for time in times))
    if far_in_temperature:
        return "unmeasured", (
            f"Dark current at {wanted_c:g} C is unmeasured, so the samples have that of the darks' "
            f"temperature. To measure it, add two darks of {long_s:g} s at ISO {base.iso}, one at "
            f"{wanted_c:g} C and one at the other darks' temperature. All must state temperature_c."
        )
    if far_in_time:
        shot = (
            f"were shot at {', '.join(f'{t:.3g}' for t in times)} s" if times else "state no time"
        )
        missing = "" if times else " Write the others' exposure_s in a sensor.toml."
        add_s = wanted_s if times and wanted_s < times[0] else long_s
        return "unmeasured", (
            f"Dark current is unmeasured: the darks {shot}, and the target is {wanted_s:g} s. To "
            f"measure it, add two darks of {add_s:g} s at ISO {base.iso}.{missing}"
        )
    return "measured" if fit else "as in the darks", None
