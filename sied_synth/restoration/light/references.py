"""Learning how a user's references are exposed, and what look they have."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from sied_synth.compiled import Array
from sied_synth.frames.colour import linear_from_srgb
from sied_synth.frames.isp import render_mosaic
from sied_synth.restoration.data.crops import draw_box
from sied_synth.restoration.data.exposure import exposure_of
from sied_synth.restoration.data.pairs import Pair, PairSet
from sied_synth.restoration.images import fill_patch
from sied_synth.restoration.light.look import Look, developed
from sied_synth.restoration.light.network import LightNetwork
from sied_synth.restoration.measuring.exposure import USUAL_EXPOSURE, exposure_terms
from sied_synth.restoration.measuring.frame import measure

_MOST_REFERENCES, _MOST_PAIRS = 32, 48  # enough for so few numbers
_PATCHES, _PATCH, _PATCH_MARGIN = 512, 16, 4
_PLAIN_ERROR = 1.5 / 255  # references this near to the ISP's own pictures have no look
_LOOK_STEPS, _PATCHES_A_STEP = 400, 48
_SAME_EXPOSURE = 3e-4  # a brightness that all references share goes into the look
# Rules of exposure, as coefficients of `exposure_terms`, to which a constant is then fitted:
_RULES = (
    (0, 0, 0, 0, 0),  # one brightness for all
    (0, 1, 0, 0, 0),  # the ready model's
    (0, 0, 0, 1, 0),  # one amplification
    (0, 0, 0, 0, 1),  # one ISO x time / f-number^2
)
_RIDGES = (np.inf, 1.0, 0.1)  # how firmly the other coefficients are held to the rule's
_CLEAR_GAIN = 0.9  # a less simple rule must leave under this share of the error
_ENOUGH_SCENES = 4
_BEYOND_SEEN = np.log(2)


def learn_references(network: LightNetwork, pairs: PairSet) -> None:
    references = _some(pairs.one_for_each_reference(), _MOST_REFERENCES)
    network.look, gains = _fit_look(references)
    gain_of = {pair.reference_id: gain for pair, gain in zip(references, gains, strict=True)}
    terms, levels, scenes = [], [], []
    for pair in _some([each for each in pairs.pairs if each.reference_id in gain_of], _MOST_PAIRS):
        low, raw = pair.low(), pair.reference_raw()
        found = measure(low)
        low_level = max(exposure_of(low).level - found.drift_dn / found.span_dn, 1e-9)
        gain = gain_of[pair.reference_id] * exposure_of(raw).level / low_level
        terms.append(exposure_terms(found.brightness, low.tags))
        levels.append(np.log(gain * found.brightness.level))
        scenes.append(pair.scene)
    rule = fit_exposure(np.array(terms), np.array(levels), np.array(scenes))
    network.exposure.copy_(torch.from_numpy(rule))


def _some(pairs: Sequence[Pair], most: int) -> list[Pair]:
    return [pairs[i] for i in sorted(np.random.default_rng(0).permutation(len(pairs))[:most])]


def fit_exposure(terms: Array, log_levels: Array, scenes: Array) -> Array:
    """The rule that best predicts each scene's level from the other scenes, for `picture_gain`."""

    def fitted(rule: Array, ridge: float, rows: Array) -> Array:
        known, coefficients = np.nan_to_num(terms[rows]), rule.astype(float)
        if np.isfinite(ridge):  # only what describes the scene itself is fitted
            centred = known[:, 1:3] - known[:, 1:3].mean(axis=0)
            weight = len(set(scenes[rows])) / len(known)  # a scene's pairs count as one
            system = weight * centred.T @ centred + ridge * np.eye(2)
            misses = log_levels[rows] - known @ rule
            coefficients[1:3] += np.linalg.solve(system, weight * centred.T @ misses)
        coefficients[0] = np.median(log_levels[rows] - known @ coefficients)
        return coefficients

    known, best = np.nan_to_num(terms), USUAL_EXPOSURE[:-2]
    # Only where the scenes are too few to trust must a rule beat the ready model's own.
    least = np.mean(abs(known @ best - log_levels)) if len(set(scenes)) < _ENOUGH_SCENES else np.inf
    rules = _RULES if np.isfinite(terms).all() else _RULES[:-1]
    for ridge in _RIDGES:
        for rule in map(np.array, rules):
            misses = np.empty(len(terms))
            for scene in set(scenes):
                own = scenes == scene
                others = own if own.all() else ~own
                misses[own] = known[own] @ fitted(rule, ridge, others) - log_levels[own]
            if (error := np.mean(abs(misses))) < _CLEAR_GAIN * least - 0.005:
                best, least = fitted(rule, ridge, np.full(len(terms), True)), error
    seen = np.r_[log_levels, known @ best]
    return np.array([*best, seen.min() - _BEYOND_SEEN, seen.max() + _BEYOND_SEEN], np.float32)


def _fit_look(references: Sequence[Pair]) -> tuple[Look, list[float]]:
    """The look, and the gain by which each reference was brightened before it."""
    rng, count = np.random.default_rng(0), _PATCHES // len(references)
    plain, wanted = torch.cat([_patches(pair, count, rng) for pair in references], dim=1)
    owners = torch.arange(len(references)).repeat_interleave(count)
    look, inner = Look(), np.s_[..., _PATCH_MARGIN:-_PATCH_MARGIN, _PATCH_MARGIN:-_PATCH_MARGIN]
    if (plain - wanted)[inner].square().mean() < _PLAIN_ERROR**2:
        return look.requires_grad_(False), [1.0] * len(references)
    light, wanted_light = (
        torch.from_numpy(linear_from_srgb(each.numpy())).float() for each in (plain, wanted)
    )
    means = [each.reshape(len(references), -1).mean(dim=1) + 1e-5 for each in (wanted_light, light)]
    log_gains = (means[0] / means[1]).log().requires_grad_()
    optimizer = torch.optim.Adam([*look.parameters(), log_gains], 0.02)
    for step in range(_LOOK_STEPS):
        optimizer.param_groups[0]["lr"] = 0.02 * (1 - step / _LOOK_STEPS)
        chosen = torch.from_numpy(rng.integers(len(plain), size=_PATCHES_A_STEP))
        gains = log_gains[owners[chosen]].exp()[:, None, None, None]
        made = look(developed((light[chosen] * gains).clamp(max=1), torch.eye(3)[None]))
        error = (made - wanted[chosen])[inner].square().mean()
        optimizer.zero_grad()
        # Colours that no reference shows are left as they are, and no highlight is cut needlessly.
        restraint = 1e-5 * look.colours.square().sum() + _SAME_EXPOSURE * log_gains.square().mean()
        (error + restraint).backward()
        optimizer.step()
    look.is_fitted.fill_(True)
    return look.requires_grad_(False), log_gains.detach().exp().tolist()


def _patches(pair: Pair, count: int, rng: np.random.Generator) -> Tensor:
    """(2, count, 3, side, side): the ISP's pictures of parts of the reference, and its own."""
    raw, picture, found = pair.reference_raw(), pair.reference(), []
    side = _PATCH + raw.window.period  # a box is cut down to whole CFA tiles
    for _ in range(count):
        x, y, width, height = box = draw_box(raw.window, (side, side), rng)
        part = raw.crop(*box)
        both = render_mosaic(part.values, part.isp), picture[y : y + height, x : x + width]
        found.append([fill_patch(each[:_PATCH, :_PATCH], _PATCH) for each in both])
    return torch.from_numpy(np.array(found)).permute(1, 0, 4, 2, 3) / 255
