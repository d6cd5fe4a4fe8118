"""A picture of a frame in which a wrong black level or CFA order shows at a glance."""

import io
from dataclasses import replace
from itertools import count
from pathlib import Path

import numpy as np

from sied_synth.compiled import Array
from sied_synth.frames.cfa import BAYER, MONO, cfa_name, colour_index, tile_over
from sied_synth.frames.frame import Frame
from sied_synth.frames.isp import IspSettings, grey_world, preview, upright
from sied_synth.frames.window import subsample
from sied_synth.storage.output import OutputFolder


def write_sheet(frame: Frame, output: OutputFolder, stem: str) -> Path:
    """Write `<stem>.png`, or a numbered name where another picture has that one."""
    data = _draw(frame)
    names = (f"{stem}-{n}.png" if n > 1 else f"{stem}.png" for n in count(1))
    free = next(name for name in names if not output.holds_other(name, data))
    return output.write(free, data, overwrite=False)


def _draw(frame: Frame) -> bytes:
    from matplotlib.figure import Figure

    black = 0.0 if frame.black_dn is None else float(frame.black_dn.mean())
    values = subsample(frame.mosaic, frame.period, 100_000)
    gain = (frame.white_dn - black) / max(float(np.quantile(values, 0.99)) - black, 4)

    def picture(of: Frame, times: float, width: int) -> Array:
        balanced = replace(of, white_balance=of.white_balance or grey_world([of]))
        return upright(
            preview(of.mosaic, IspSettings.of(balanced), times * gain, width), frame.orientation
        )

    others = [cfa for cfa in BAYER if cfa != frame.cfa] if frame.cfa in BAYER else []
    figure = Figure(figsize=(13, 7.6 if others else 4), layout="constrained")
    panels = figure.subplots(2 if others else 1, 3).ravel()
    views = [
        (picture(frame, 0.7, 640), f"As read: {cfa_name(frame.cfa)[:12]}, black {black:g}"),
        (picture(frame, 12, 640), "Shadows: a haze, cast or hard cut means a wrong black"),
        *(
            (picture(replace(frame, cfa=cfa), 0.7, 480), f"If it were {cfa_name(cfa)}")
            for cfa in others
        ),
    ]
    for axes, (image, title) in zip([*panels[:2], *panels[3:]], views, strict=True):
        axes.imshow(image)
        axes.set_title(title, fontsize=10)
        axes.set_axis_off()

    axes, colours = panels[2], tile_over(colour_index(frame.cfa), values.shape)
    low, high = min(int(values.min()), int(black)), max(int(np.quantile(values, 0.3)), int(black))
    edges = np.arange(low - 2.5, high + 4, max(1, (high - low) // 100))
    for index, colour in [(1, "black")] if frame.cfa == MONO else enumerate("rgb"):
        axes.stairs(np.histogram(values[colours == index], edges)[0], edges, color=colour)
    axes.axvline(black, color="grey", linestyle="--")
    axes.set(xlabel="DN", yticks=[], box_aspect=0.66)
    axes.set_title("Darkest values: they should begin at the dashed black", fontsize=10)
    file = io.BytesIO()
    figure.savefig(file, format="png", dpi=100)
    return file.getvalue()
