"""Pictures of the ways in which a sensor departs from an ideal one."""

from collections.abc import Iterator

import numpy as np

from sied_synth.compiled import Array
from sied_synth.frames.cfa import colour_index
from sied_synth.report.figures import new_plot, plotted
from sied_synth.report.page import Picture
from sied_synth.sensor.profile import Profile
from sied_synth.sensor.state import SensorState

_MAP_CELLS = 100  # along the shorter side
_SHOWN_VALUES = 24  # above black
_SHOWN_ROWS = 96
_COLOURS = {0: ("red", "#c22f2f"), 1: ("green", "#2b8a57"), 2: ("blue", "#1f5fa8")}


def trait_pictures(profile: Profile) -> Iterator[Picture]:
    """What differs by ISO is shown for the highest ISO that has it."""
    states = profile.calibrated_states[::-1]
    first = states[0]
    if first.gain_map is not None:
        yield _map(first.gain_map, first.period, "Gain over its mean")
    if noisy := next((entry for entry in profile.isos[::-1] if entry.effects.has_noise_map), None):
        noise = profile.arrays[noisy.iso].noise
        assert noise is not None
        caption = f"ISO {noisy.iso}: read variance over its mean."
        yield _map(noise, first.period, caption)
        if "rows" in noisy.effects.noise_varies_by:
            yield _rows(noise, noisy.iso)
    if first.dark_current:
        yield _map(first.dark_current.rates_e_per_s, 1, "Dark current, in electrons a second")
    if uneven := [s for s in states if s.readout and s.readout.summary.has_uneven_values]:
        yield _emitted_values(uneven[0])
    if first.filter_taps:
        yield _filter(first)


def _map(values: Array, period: int, caption: str) -> Picture:
    """The mean of each cell's first two rows of tiles, which is far quicker than that of all."""
    side = max(min(values.shape) // _MAP_CELLS // period, 1) * period
    down, across = (length // side for length in values.shape)
    cells = values[: down * side, : across * side].reshape(down, side, across, side)
    means = cells[:, : 2 * period].astype(np.float32).mean(axis=(1, 3))
    low, high = np.quantile(means, [0, 0.99])  # a few warm pixels must not take all the colours
    figure, axes = new_plot()
    extent = 0, values.shape[1], values.shape[0], 0
    image = axes.imshow(means, vmin=low, vmax=max(high, low + 0.01), extent=extent)
    figure.subplots_adjust(right=0.9)
    figure.colorbar(image, ax=axes, shrink=0.7)
    return plotted(figure, caption)


def _rows(noise: Array, iso: int) -> Picture:
    rows = np.arange(len(noise))[max(len(noise) - _SHOWN_ROWS, 0) // 2 :][:_SHOWN_ROWS]
    figure, axes = new_plot()
    axes.step(rows, np.median(noise[rows].astype(np.float32), axis=1), where="mid", linewidth=1)
    axes.set(xlabel="Row", ylabel="Read variance over its mean")
    return plotted(figure, f"ISO {iso}: the middle rows")


def _emitted_values(state: SensorState) -> Picture:
    assert state.readout
    colours, (figure, axes) = colour_index(state.camera.pattern), new_plot()
    reach = _SHOWN_VALUES * state.step_dn
    shown = np.unique(colours).tolist()
    for colour in shown:
        values = state.readout.cells(*np.argwhere(colours == colour)[0]).values
        near = values[(-reach / 3 < values - state.mean_black_dn)]
        near = near[near - state.mean_black_dn < reach]
        axes.eventplot(near, lineoffsets=colour, linelengths=0.7, color=_COLOURS[colour][1])
    axes.axvline(state.mean_black_dn, color="grey", linewidth=0.6, linestyle="--")
    axes.set_yticks(shown, [_COLOURS[colour][0] if len(shown) > 1 else "" for colour in shown])
    axes.set(xlabel="DN", xlim=(state.mean_black_dn - reach / 3, state.mean_black_dn + reach))
    return plotted(figure, f"ISO {state.iso}: the values that the camera emits. Black is dashed.")


def _filter(state: SensorState) -> Picture:
    figure, axes = new_plot()
    x, y, weights = np.transpose(state.filter_taps)
    axes.scatter(x, y, s=600 * abs(weights))
    for across, down, weight in state.filter_taps:
        axes.annotate(f"{weight:.2f}", (across, down), (10, 8), textcoords="offset points", size=8)
    reach = max(abs(x).max(), abs(y).max()) + 1
    axes.set(xlim=(-reach, reach), ylim=(reach, -reach), aspect="equal", xlabel="Pixels")
    return plotted(figure, "The filter's weights")
