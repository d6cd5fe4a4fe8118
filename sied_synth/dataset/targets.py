"""What a dataset's settings ask of each band."""

from sied_synth.dataset.documents import DatasetDocument
from sied_synth.sensor.model import SensorModel
from sied_synth.synthesis.band_target import BandTarget
from sied_synth.synthesis.bands import Band

# The paper's ranges of ISO. Its darkest band goes a stop higher.
_PAPER_ISOS, _DARKEST_ISOS, _DARKEST_LUX = (100, 20_000), (100, 40_000), 0.001


def band_target(document: DatasetDocument, sensor: SensorModel, band: Band) -> BandTarget:
    """Raises InputError if the settings ask for ISOs of which none is supported."""
    settings = document.settings
    darkest = settings.unit == "lux" and band.high <= _DARKEST_LUX
    low, high = settings.iso or (_DARKEST_ISOS if darkest else _PAPER_ISOS)
    ranges = [(max(a, low), min(b, high)) for a, b in sensor.iso_ranges if a <= high and b >= low]
    if settings.iso and not ranges:
        raise sensor.refusal(low if low == high else f"{low}-{high}")
    return BandTarget(
        band=band,
        sensor=sensor,
        iso_ranges=ranges or sensor.iso_ranges,
        electrons_per_unit=document.electrons_per_unit,
        noise=settings.noise,
        equivalent_iso=settings.equivalent_iso,
    )
