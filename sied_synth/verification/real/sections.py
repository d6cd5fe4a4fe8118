"""The parts of a report that show real and synthetic frames side by side."""

import numpy as np

from sied_synth.compiled import Array
from sied_synth.frames.pictures import encode_png
from sied_synth.report.figures import new_plot, plain_log_axis, plotted
from sied_synth.report.page import Picture, Section, Table, data_uri
from sied_synth.verification.real.check import RealCheck, RealResult
from sied_synth.verification.real.judging import Comparison
from sied_synth.verification.real.views import View

_GROUPS_SHOWN = 2
_MOST_UNUSED = 50
_MOST_BINS = 240  # a wider histogram is shown in bins of several values
_REAL_STYLE = {"marker": "o", "markersize": 3, "linestyle": "", "label": "real"}
_TWIN_STYLE = {"linewidth": 1.2, "label": "synthetic"}
_EXPLAINED = (
    "Each figure is the real frames' less that of their synthetic twins, with its standard error. "
    "The gain and the read variance are shares: +0.10 is 10% more than ours. A dash marks a "
    "comparison that these frames are too few to decide. Frames marked * can fail a profile but "
    "can't pass it, since it was fitted to them, or since the samples have another ISO or time."
)


def real_sections(result: RealResult) -> list[Section]:
    both = [each for each in zip(result.checks, result.views, strict=True) if each[1]]
    both.sort(key=lambda each: _interest(each[0]), reverse=True)
    unused = [f"{each.file}: {each.reason}" for each in result.unused[:_MOST_UNUSED]]
    return [
        *(_side_by_side(*each) for each in both[:_GROUPS_SHOWN]),
        Section("Every comparison with real frames", _EXPLAINED, table=_table(result.checks)),
        Section(f"Real frames that were not compared: {len(result.unused)}", items=unused),
    ]


def _interest(check: RealCheck) -> tuple[int, bool, int]:
    return len(check.terms("failed")), check.can_pass, len(check.terms("passed"))


def _table(checks: list[RealCheck]) -> Table:
    def cell(found: Comparison | None) -> str:
        if not found or found.error is None or found.status == "undecided":
            return "-"
        mark = " FAILED" if found.status == "failed" else ""
        return f"{found.difference:+.3f}\u00a0±\u00a0{found.error:.3f}{mark}"

    by_term = [{each.term: each for each in check.comparisons} for check in checks]
    terms = dict.fromkeys(term for each in by_term for term in reversed(each))
    head = (check.title + ("" if check.can_pass else "\u00a0*") for check in checks)
    return Table(("", *head), [(term, *(cell(c.get(term)) for c in by_term)) for term in terms])


def _side_by_side(check: RealCheck, views: list[View]) -> Section:
    dimmest, brightest = views[0], views[-1]
    pictures = [_crops(view) for view in {id(v): v for v in (dimmest, brightest)}.values()]
    pictures += [_histogram(dimmest), _row_spectrum(views)]
    if check.kind != "darks" and any(view.transfer.size for view in views):
        pictures.append(_transfer(views))
    return Section(f"Real and synthetic: {check.title}", pictures=pictures)


def _crops(view: View) -> Picture:
    low, high = np.quantile(view.crops, [0.002, 0.998])
    real, twin = ((view.crops - low) * (255 / max(high - low, 1))).clip(0, 255).astype(np.uint8)
    sheet = np.hstack([real, np.full((len(real), 3), 255, np.uint8), twin])
    caption = (
        f"{view.name}: real on the left and synthetic on the right, {low:.0f} to {high:.0f} DN"
    )
    return Picture(data_uri(encode_png(np.dstack([sheet] * 3)), "image/png"), caption, sharp=True)


def _both(numbers: Array, x_label: str, y_label: str, log_x: bool, caption: str) -> Picture:
    figure, axes = new_plot()
    x, real, twin = numbers
    axes.plot(x, np.where(real > 0, real, np.nan), **_REAL_STYLE)
    axes.plot(x, np.where(twin > 0, twin, np.nan), **_TWIN_STYLE)
    axes.set(xlabel=x_label, ylabel=y_label)
    if (numbers[1:] > 0).any():
        axes.set(yscale="log", xscale="log" if log_x else "linear")
        low, high = axes.get_ylim()
        if high < 4 * low:  # or sampling error would look like a great difference
            axes.set_ylim(low / 2, 2 * high)
        for axis in (axes.yaxis, axes.xaxis)[: 1 + log_x]:
            plain_log_axis(axis)
    return plotted(figure, caption)


def _histogram(view: View) -> Picture:
    # Hot pixels lie far out, and would squeeze all the others into one line.
    inner = np.searchsorted(np.cumsum(view.histogram[1:].mean(axis=0)), [0.002, 0.998])
    margin = (inner[1] - inner[0]) // 2 + 2
    shown = view.histogram[:, max(inner[0] - margin, 0) : inner[1] + margin]
    starts = np.arange(0, shown.shape[1], -(-shown.shape[1] // _MOST_BINS))
    binned = np.vstack([shown[0, starts], np.add.reduceat(shown[1:], starts, axis=1)])
    return _both(binned, "DN above black", "Share of pixels", False, f"Values in {view.name}")


def _row_spectrum(views: list[View]) -> Picture:
    caption = f"Spectrum of the rows' means in {views[0].name}"
    return _both(views[0].row_spectrum, "Cycles a row", "Power, DN²", False, caption)


def _transfer(views: list[View]) -> Picture:
    points = np.hstack([view.transfer for view in views])
    points = points[:, np.argsort(points[0])]
    points = points[:, points[0] > 0]
    spans_decades = bool(points.size and points[0, -1] > 5 * points[0, 0])
    return _both(points, "Signal, DN", "Variance, DN²", spans_decades, "Variance against signal")
