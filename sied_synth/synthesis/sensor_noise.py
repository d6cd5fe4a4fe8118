"""The forward model as a torch module, which makes noise on any device inside a training step."""

import weakref
from collections.abc import Sequence
from functools import partial
from typing import Any, get_args

import numpy as np
import torch
from torch import Tensor

from sied_synth.arguments import finite_number, one_of, whole_number
from sied_synth.compiled import Array
from sied_synth.errors import InputError
from sied_synth.frames.fields import MAX_ISO
from sied_synth.frames.scenes import Split
from sied_synth.frames.window import Window
from sied_synth.sensor.profile import ProfileArgument, as_profile
from sied_synth.sensor.state import SensorState
from sied_synth.synthesis.forward import forward_model
from sied_synth.synthesis.noise_models import NOISE_MODELS
from sied_synth.synthesis.sample import Recipe, applied_terms, plan_sample
from sied_synth.synthesis.source import Source
from sied_synth.synthesis.terms import draw_frame_terms


class _DeviceCopies(dict[tuple[int, torch.device], Tensor]):
    """By the id of the array, for as long as that lives. A plain dict takes no weak reference."""


class SensorNoise(torch.nn.Module):
    """Turn light into the frames that a camera would record, on the light's own device.

    It adds what `darken` adds: shot noise, noise from the real darks, and every effect that the
    profile holds. An ISO's arrays are copied to a device on first use, and are kept there.

    Parameters
    ----------
    profile : Profile or path
    noise : {"calibrated", "poisson-gaussian", "eld", "paper"}
        The noise model.
    split : {"train", "test"}, optional
        Use only the darks that are set aside for that split.

    Raises
    ------
    InputError
        If the profile has no gain.

    Examples
    --------
    >>> import torch
    >>> camera = ss.SensorNoise("profile")
    >>> camera(torch.full((8, 1, 64, 64), 2.5), iso=6400).shape
    torch.Size([8, 1, 64, 64])
    """

    def __init__(
        self, profile: ProfileArgument, noise: str = "calibrated", split: Split | None = None
    ) -> None:
        super().__init__()
        self.profile = as_profile(profile)
        self.profile.need_gain()
        self.noise = one_of("noise", noise, NOISE_MODELS)
        self.split = one_of("split", split, (*get_args(Split), None))
        self._copies = _DeviceCopies()

    def extra_repr(self) -> str:
        return f"{self.profile!r}, noise={self.noise!r}"

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_copies": _DeviceCopies()}

    @torch.no_grad()
    def forward(
        self,
        electrons: Tensor,
        iso: int | Sequence[int] | Tensor,
        origins: Sequence[int] | Sequence[Sequence[int]] | Tensor = (0, 0),
        generator: torch.Generator | None = None,
        exposure_s: float | None = None,
        temperature_c: float | None = None,
    ) -> Tensor:
        """Record a batch of frames.

        Parameters
        ----------
        electrons : (B, 1, H, W) tensor
            The mean electrons in each pixel of the mosaic. Negative values count as 0.
        iso : int, or B of them
        origins : (x, y), or B of them
            Where each item's first pixel lies on the sensor. It decides the fixed pattern.
        generator : torch.Generator, optional
            On the device of `electrons`. The default is torch's own.
        exposure_s, temperature_c : float, optional
            They set the dark current, where the profile has measured it. The defaults are the
            darks'.

        Returns
        -------
        (B, 1, H, W) float32 tensor
            In DN, black included. No gradient flows through it.

        Raises
        ------
        InputError
            If a shape is wrong, an item is outside the sensor, or an ISO is not supported.
        """
        _check_electrons(electrons, generator)
        if exposure_s is not None:
            exposure_s = finite_number("exposure_s", exposure_s, 0)
        if temperature_c is not None:
            temperature_c = finite_number("temperature_c", temperature_c)
        count, _, height, width = electrons.shape
        isos = _for_each_item("iso", iso, (count,))
        corners = _for_each_item("origins", origins, (count, 2))
        seeds = torch.randint(
            2**62, (count,), generator=generator, device=generator.device if generator else "cpu"
        )
        arrays = self.arrays_on(electrons.device, generator)
        frames = torch.empty(electrons.shape, dtype=torch.float32, device=electrons.device)
        for item, seed in enumerate(seeds.tolist()):
            own_iso = whole_number("iso", isos[item], 1, MAX_ISO)
            state = self.profile.sensor.state_at(own_iso, exposure_s, temperature_c)
            x = whole_number("An origin's x", corners[item][0], 0)
            y = whole_number("An origin's y", corners[item][1], 0)
            if x + width > state.camera.width or y + height > state.camera.height:
                raise InputError(
                    f"An item of {width}x{height} at ({x}, {y}) is outside the sensor, which is "
                    f"{state.camera.width}x{state.camera.height}."
                )
            window, rng = Window(x, y, width, height, state.period), np.random.default_rng(seed)
            terms = draw_frame_terms(applied_terms(self.noise, state), window, rng, self.split)
            frames[item, 0] = forward_model(electrons[item, 0].float(), terms, arrays)
        return frames

    def arrays_on(
        self, device: torch.device, generator: torch.Generator | None = None
    ) -> "TorchLibrary":
        """The forward model's operations on a device, with this module's copies of the maps."""
        return TorchLibrary(device, generator, self._copies)

    @torch.no_grad()
    def synthesise(
        self, recipe: Recipe, source: Source, signal_dn: Tensor
    ) -> tuple[Tensor, SensorState]:
        """As `sample.synthesise`, on the device of `signal_dn`, which is the source's own signal.

        Returns (H, W) DN, black included, and the sensor with the effects that were applied.
        """
        noise, thinning, terms = plan_sample(recipe, source, np.random.default_rng(recipe.seed))
        generator = torch.Generator(signal_dn.device).manual_seed(recipe.seed)
        arrays, sensor = self.arrays_on(signal_dn.device, generator), noise.sensor
        if thinning:
            electrons = signal_dn / source.image.sensor.gain_dn_per_e
        else:
            electrons = signal_dn * (recipe.scale / sensor.gain_dn_per_e)
        if sensor.gain_map is not None:
            electrons = electrons / arrays.under(terms.window, sensor.gain_map)
        thin = partial(thinning.apply, arrays=arrays) if thinning else None
        return forward_model(electrons, terms, arrays, thin), sensor


def _check_electrons(electrons: object, generator: torch.Generator | None) -> None:
    if not isinstance(electrons, Tensor) or electrons.ndim != 4 or electrons.shape[1] != 1:
        found = (
            tuple(electrons.shape) if isinstance(electrons, Tensor) else type(electrons).__name__
        )
        raise InputError(f"electrons is {found}. Expected a tensor of the shape (B, 1, H, W).")
    if 0 in electrons.shape[2:]:
        raise InputError(f"electrons has the shape {tuple(electrons.shape)}, with no pixels.")
    if not isinstance(generator, torch.Generator | None):
        raise InputError(f"generator is {generator!r:.80}. Expected a torch.Generator.")
    if generator and generator.device.type != electrons.device.type:
        raise InputError(
            f"The generator is on {generator.device}, and electrons on {electrons.device}. "
            "Make it with torch.Generator(electrons.device)."
        )
    # On a GPU, looking at the values would stall the training step.
    if electrons.device.type == "cpu" and not electrons.isfinite().all():
        raise InputError("electrons holds values that are not finite.")


def _for_each_item(name: str, given: Any, shape: tuple[int, ...]) -> Any:
    """Nested lists of this shape, from a value for each item or from one for all."""
    try:
        values = np.asarray(given.tolist() if isinstance(given, Tensor) else given)
        if values.shape[1 - len(shape) :] != shape[1:] and len(shape) > 1:
            raise ValueError
        return np.broadcast_to(values, shape).tolist()
    except ValueError as error:
        raise InputError(
            f"{name} is {given!r:.80}. Give one for all items, or one for each of the {shape[0]}."
        ) from error


def sent(tensor: Tensor, device: torch.device) -> Tensor:
    """Without waiting for a CUDA GPU. On other devices, a copy could outlive its source."""
    return tensor.to(device, non_blocking=device.type == "cuda")


class TorchLibrary:
    """The forward model's `ArrayLibrary` on one device."""

    def __init__(
        self, device: torch.device, generator: torch.Generator | None, copies: _DeviceCopies
    ) -> None:
        self._device, self._generator, self._copies = device, generator, copies

    def array(self, values: Array) -> Tensor:
        return sent(torch.tensor(values), self._device)

    def shared(self, values: Array) -> Tensor:
        key = id(values), self._device
        if key not in self._copies:
            # torch can't index uint16.
            usable = values.astype(np.int32) if values.dtype == np.uint16 else values
            self._copies[key] = self.array(usable)
            # A map that was made for one temperature or size must not stay on the device for good.
            weakref.finalize(values, _forget, weakref.ref(self._copies), key)
        return self._copies[key]

    def under(self, window: Window, sensor_map: Array) -> Tensor:
        """The float32 values of a whole-sensor map that lie under a window."""
        return self.shared(sensor_map)[window.y :, window.x :][
            : window.height, : window.width
        ].float()

    def floats(self, values: Tensor) -> Tensor:
        return values.float()

    def integers(self, values: Tensor) -> Tensor:
        return values.long()

    def poisson(self, means: Tensor) -> Tensor:
        return torch.poisson(means, self._generator)

    def binomial(self, counts: Tensor, chance: float) -> Tensor:
        return torch.binomial(counts, torch.full_like(counts, chance), self._generator)

    def where(self, condition: Tensor, yes: Tensor, no: Tensor) -> Tensor:
        return torch.where(condition, yes, no)

    def normal(self, shape: tuple[int, int]) -> Tensor:
        return torch.randn(shape, generator=self._generator, device=self._device)

    def uniform(self, shape: tuple[int, int]) -> Tensor:
        return torch.rand(shape, generator=self._generator, device=self._device)


def _forget(copies: "weakref.ref[_DeviceCopies]", key: tuple[int, torch.device]) -> None:
    if kept := copies():
        del kept[key]
