"""The paper's input: the packed mosaic. The network corrects mid-grey."""

from functools import partial

import numpy as np

from sied_synth.compiled import Array
from sied_synth.dataset.capture import Capture
from sied_synth.errors import InputError
from sied_synth.restoration.data.crops import Crops
from sied_synth.restoration.device.capture import DeviceCapture, Unfinished
from sied_synth.restoration.images import Image, fill_patch, like, pack
from sied_synth.restoration.models.network_input import Inputs, NetworkInput, WholeFrame


class MosaicInput(NetworkInput):
    is_faint = True

    @property
    def cell(self) -> int:
        return max(self.period, 2)

    @property
    def channels(self) -> int:
        return self.cell**2

    def training_item(
        self, crops: Crops, side: int, with_normal: bool, rng: np.random.Generator
    ) -> dict[str, Array]:
        crop = crops.draw(rng, lambda _: side, may_defer=True)
        reference = fill_patch(crop.reference, side, self.period)
        item = {"target": np.moveaxis(reference, 2, 0) / np.float32(255)}
        if with_normal:
            normal = fill_patch(crop.reference_raw.signal(), side, self.period)
            item["normal"] = pack(normal, self.cell)
        if crop.darkening:
            return Unfinished(item, crop.darkening, partial(self._on_device, side))
        return item | self._patch_inputs(side, crop.low.signal())

    def whole_frame(self, capture: Capture, reference_level: float) -> WholeFrame:
        if capture.tags.period != self.period:
            raise InputError(f"{capture.tags.name} has another kind of mosaic than the model's.")
        origin = capture.window.x, capture.window.y
        return WholeFrame(capture.signal(), self._inputs, period=self.period, origin=origin)

    def _on_device(self, side: int, low: DeviceCapture) -> dict[str, Image]:
        return self._patch_inputs(side, low.signal_dn() / low.sensor.span_dn)

    def _patch_inputs(self, side: int, signal: Image) -> dict[str, Image]:
        return self._inputs(fill_patch(signal, side, self.period))._asdict()

    def _inputs(self, signal: Image) -> Inputs:
        packed = pack(signal, self.cell)
        if self.settings.amplification:
            packed = packed * self.settings.amplification
        return Inputs(packed, like(signal, np.full((3, 1, 1), 0.5, np.float32)))
