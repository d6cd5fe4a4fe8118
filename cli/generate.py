"""`sied-synth generate`."""

import math
import re
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

import sied_synth as ss
from sied_synth.arguments import one_of
from sied_synth.cli import common


def _band(text: str) -> tuple[float, float]:
    from sied_synth.synthesis.bands import parse_band

    return parse_band(text)


def _noise_model(name: str) -> str:
    from sied_synth.synthesis.noise_models import NOISE_MODELS

    return one_of("The noise model", name, NOISE_MODELS)


def _layout(name: str) -> str:
    from sied_synth.dataset.layouts import LAYOUTS

    return one_of("The layout", name, LAYOUTS)


def _isos(text: str) -> tuple[int, int]:
    low, high = _band(text)
    if low % 1 or high % 1:
        raise ValueError(f"{text!r} is not an ISO or a range of them, like 6400 or 800-6400.")
    return int(low), int(high)


def _positive(text: str) -> float:
    """Also as photographers write them: 1/30, 2s, f/2.8."""
    top, _, bottom = (
        text.lower().removeprefix("f").removeprefix("/").removesuffix("s").partition("/")
    )
    if not 0 < float(top) < math.inf or not 0 < float(bottom or 1) < math.inf:
        raise ValueError(f"{text!r} is not a positive number.")
    return float(top) / float(bottom or 1)


def _two_numbers(text: str, between: str, example: str) -> tuple[int, int]:
    if not (match := re.fullmatch(rf"(\d+)\s*{between}\s*(\d+)", text.strip())):
        raise ValueError(f"{text!r} is not like {example}.")
    return int(match[1]), int(match[2])


def _shard(text: str) -> tuple[int, int]:
    index, count = _two_numbers(text, "/", "0/4")
    if index >= count:
        raise ValueError(f"{text} is no shard: I counts from 0 to N-1.")
    return index, count


_BAND, _POSITIVE = common.Parsed("LO-HI", _band), common.Parsed("number", _positive)
_SIZE = common.Parsed("WxH", lambda text: _two_numbers(text, "[xX\u00d7]", "3840x2160"))


@click.command()
@common.profile_option
@common.folder_option("scenes", "This camera's RAW scenes: a folder, or a SID list file.")
@click.option("--foreign-scenes", type=common.PATH, help="RAW scenes from another camera.")
@click.option("--photos", type=common.PATH, help="A folder of sRGB photographs to use as scenes.")
@common.standards_option
@click.option("--out", type=common.PATH, default="dataset", help="The dataset's folder.")
@click.option(
    "--lux",
    type=_BAND,
    multiple=True,
    help="A band of light levels, such as 0.001-0.01. Repeat it for several.  [default: 0.01-0.1, "
    "0.001-0.01 and 0.0001-0.001]",
)
@click.option(
    "--electrons",
    type=_BAND,
    multiple=True,
    help="A band in mean electrons a pixel, in place of lux.",
)
@click.option(
    "--amplification",
    type=common.Parsed("R|LO-HI", lambda text: _band(text.lstrip("xX"))),
    multiple=True,
    help="In place of lux: make each sample R times darker than its reference. Repeat it for "
    "several. SID uses 100, 250 and 300.",
)
@click.option(
    "--frames",
    type=click.IntRange(1, 1000),
    metavar="N",
    default=1,
    help="Make each sample a burst of N frames.",
)
@click.option(
    "--shutter",
    type=_POSITIVE,
    help="The dark frames' exposure, in seconds.  [default: the dimmest standard's, or 1]",
)
@click.option(
    "--f-number", type=_POSITIVE, help="Their aperture.  [default: the dimmest standard's, or 2]"
)
@click.option(
    "--iso",
    type=common.Parsed("N|LO-HI", _isos),
    help="Their ISO, or a range to draw it from.  [default: the paper's ranges]",
)
@click.option(
    "--equivalent-iso",
    type=click.IntRange(1),
    metavar="N",
    help="At every ISO, keep the signal in DN that ISO N gives, as the paper does.",
)
@click.option(
    "--temperature",
    type=float,
    metavar="C",
    help="The sensor's temperature in Celsius.  [default: that of the darks]",
)
@click.option(
    "--black-drift",
    type=click.FloatRange(0),
    default=0.0,
    metavar="E",
    help="Let each frame's black drift further, by a sigma of E electrons.",
)
@click.option(
    "--eta/--no-eta",
    default=True,
    help="Adjust each sample's brightness so that its histogram is closest to the standard's.",
)
@click.option(
    "--source",
    type=click.Choice(["auto", "short", "long"]),
    default="auto",
    help="Which exposure to darken. auto takes the short one where it is clean enough.",
)
@click.option(
    "--noise",
    type=common.Parsed("model", _noise_model),
    default="calibrated",
    help="calibrated uses your darks. poisson-gaussian, eld and paper are published models.",
)
@click.option(
    "--seed",
    type=click.IntRange(0),
    metavar="N",
    default=0,
    help="Picks the crops, levels and noise.",
)
@click.option(
    "--crop",
    type=_SIZE,
    help="The size of a sample. A smaller frame is used whole.  [default: 3840x2160, or a whole "
    "photograph]",
)
@click.option(
    "--crops-per-scene",
    type=click.IntRange(1, 1000),
    metavar="N",
    default=1,
    help="Samples from each scene, in each band.",
)
@click.option(
    "--test-fraction",
    type=click.FloatRange(0, 1),
    metavar="SHARE",
    default=180 / 1680,
    show_default="the paper's 180/1680",
    help="The share of scenes kept for testing.",
)
@click.option(
    "--layout",
    type=common.Parsed("layout", _layout),
    default="native",
    help="native is DNG and PNG. sied is what the paper's code reads.",
)
@click.option(
    "--jobs", type=click.IntRange(1), metavar="N", help="Scenes at a time.  [default: all cores]"
)
@common.overwrite_option
@click.option(
    "--dry-run", is_flag=True, help="Give the plan and the disk space, and write nothing."
)
@click.option(
    "--shard",
    type=common.Parsed("I/N", _shard),
    help="Do only part I of N, counted from 0. For job arrays.",
)
@click.option(
    "--scheduler", metavar="ADDRESS", help="Run on a Dask cluster that shares these paths."
)
@common.json_option
def generate(as_json: bool, shard: tuple[int, int] | None, **options: Any) -> None:
    """Darken scenes into a paired dataset. Run it again to resume, or to add scenes and bands."""
    if options["lux"] and options["electrons"]:
        raise click.UsageError("Give --lux or --electrons, not both.")
    if options["amplification"] and (options["lux"] or options["electrons"]):
        raise click.UsageError("Give --amplification in place of --lux or --electrons.")
    if shard and options["scheduler"]:
        raise click.UsageError("Give --shard or --scheduler, not both.")
    if not (options["foreign_scenes"] or options["photos"]):
        options["scenes"] = options["scenes"] or Path("scenes")
    with common.working("Making the dataset"):
        outcome = ss.generate(shard=shard or (0, 1), **options)
    lines = list(outcome.notes)
    lines += [f"Failed: {why}" for why in outcome.failed.values()]
    lines += [
        f"Error: the band {band} is empty: no scene reaches it. Use brighter scenes, or less light."
        for band in outcome.empty_bands
    ]
    if options["dry_run"]:
        lines.append(
            f"Would make {outcome.to_do} samples in about {outcome.bytes_needed / 1e9:.2f} GB, "
            f"of {outcome.bytes_free / 1e9:.1f} GB free."
        )
    else:
        lines.append(
            f"{'' if outcome.to_do else 'Nothing to do. '}{options['out']}/ holds "
            f"{outcome.samples} samples{'' if outcome.complete else ' so far'}."
        )
        if outcome.complete and outcome.samples:
            lines.append(f"Report: {options['out'] / 'report.html'}")
    common.tell(*lines)
    if as_json:
        common.print_json(asdict(outcome))
    if not outcome.ok:
        raise SystemExit(1)
    if options["dry_run"]:
        common.next_step("run the same command without --dry-run")
    elif outcome.complete:
        common.next_step("check it", "verify-kl", options["out"])
    else:
        common.next_step("run the other shards. The last one completes the dataset")
