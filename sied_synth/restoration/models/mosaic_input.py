"""The paper's input: the packed mosaic. The network corrects mid-grey."""

import numpy as np

from sied_synth.compiled import Array
from sied_synth.dataset.capture import Capture
from sied_synth.errors import InputError
from sied_synth.restoration.data.crops import Crops
from sied_synth.restoration.models.network_input import (
    Inputs,
    NetworkInput,
    WholeFrame,
    fill_patch,
    pack,
)


class MosaicInput(NetworkInput):
    @property
    def cell(self) -> int:
        return max(self.period, 2)

    @property
    def channels(self) -> int:
        return self.cell**2

    def training_item(
        self, crops: Crops, side: int, with_normal: bool, rng: np.random.Generator
    ) -> dict[str, Array]:
        crop = crops.draw(rng, lambda _: side)
        item = self._inputs(fill_patch(self._amplified(crop.low), side, self.period))._asdict()
        reference = fill_patch(crop.reference, side, self.period)
        item["target"] = np.moveaxis(reference, 2, 0) / np.float32(255)
        if with_normal:
            normal = fill_patch(crop.reference_raw.signal(), side, self.period)
            item["normal"] = pack(normal, self.cell)
        return item

    def whole_frame(self, capture: Capture, reference_level: float) -> WholeFrame:
        if capture.tags.period != self.period:
            raise InputError(f"{capture.tags.name} has another kind of mosaic than the model's.")
        origin = capture.window.x, capture.window.y
        return WholeFrame(self._amplified(capture), self._inputs, period=self.period, origin=origin)

    def _amplified(self, capture: Capture) -> Array:
        return capture.signal() * np.float32(self.settings.amplification or 1)

    def _inputs(self, signal: Array) -> Inputs:
        return Inputs(pack(signal, self.cell), np.full((3, *signal.shape), 0.5, np.float32))
