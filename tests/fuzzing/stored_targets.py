"""A sound profile, dataset and run of each format, and what is done with a damaged one."""

import shutil
from contextlib import chdir
from functools import partial
from pathlib import Path

import torch
from click.testing import CliRunner

import sied_synth as ss
from sied_synth.cli.main import main
from sied_synth.restoration import checkpoint
from sied_synth.simulation import traits
from sied_synth.simulation.plan import ShootingPlan
from sied_synth.synthesis.noise_models import NOISE_MODELS
from tests.fuzzing.resealing import resealed
from tests.fuzzing.target import Target
from tests.helpers import copy_of

torch.set_num_threads(1)

# Its profile has every kind of array and effect.
CAMERA = ss.SimulatedCamera(
    width=128,
    height=96,
    bit_depth=11,
    black_dn=128.0,
    switch_iso=None,
    green_e_per_lux_s=5000.0,
    traits=(
        traits.DarkCurrent(rate_e_per_s=2.0),
        traits.WarmPixels(rate_e_per_s=5.0, share=0.04),
        traits.NoisyPixels(share=0.04),
        traits.CoarseAdc(bits=10),
        traits.StuckPixels(share=1e-3),
        traits.LensShading((2.2, 1.9, 2.0)),
        traits.NeighbourFilter(),
    ),
    plan=ShootingPlan((200, 400), dark_times_s=(1.0, 20.0), temperatures_c=(10.0, 20.0)),
)
PRESET = "widths = [8, 8]\ndiffusion_widths = [8, 8]\npatch = 32\nbatch = 1\nsteps = 2"
GENERATE = {"lux": "0.05-0.1", "source": "long", "test_fraction": 0.5, "jobs": 1}
SCRATCH = "scratch"  # beside the dataset, so that a copy finds the profile by the same path


def write_workspaces(folder):
    old = copy_of(Path(__file__).parents[1] / "stored/version-1", folder / "format-1")
    for scene in "astronaut", "chelsea":
        frame = ss.read_frame(old / f"dataset/reference_raw/{scene}_0.dng")
        ss.write_dng(frame, old / f"scenes/long/{scene}.dng")
    ss.simulate(folder / "format-2", camera=CAMERA, darks=3)
    with chdir(folder / "format-2"):
        for path in list(Path("scenes").glob("*/*")):
            if path.stem not in ("astronaut", "chelsea"):
                path.unlink()
        Path("tiny.toml").write_text(PRESET)
        ss.calibrate(flats="flats")
        ss.generate(standards="standards", frames=2, **GENERATE)
        ss.train(preset="tiny.toml")
        for path in Path("run", checkpoint.MODEL), Path("run", checkpoint.STATE):
            tensors, run = checkpoint.load(path, checkpoint.Run)  # so that training can resume
            checkpoint.save(path, tensors, run.model_copy(update={"step": 1, "progress": 0.5}))


def _darken(home, rng):
    profile, frame = ss.load_profile(home / "profile"), _scene(home)
    iso = rng.choice((400, profile.isos[0].iso, 300))
    conditions = rng.choice(({}, {"exposure_s": 10, "temperature_c": 25}))
    noise, split = rng.choice((*NOISE_MODELS, "calibrated")), rng.choice((None, "test"))
    ss.darken(frame, profile, 0.01, iso, noise=noise, split=split, **conditions)
    ss.estimate_lux(frame, profile)


def _add_noise_in_torch(home, rng):
    noisy_dn = ss.SensorNoise(home / "profile")(torch.ones(1, 1, 16, 16), iso=400)
    assert noisy_dn.isfinite().all()


def _inspect(home, rng):
    paths = str(home / "profile"), str(home / "dataset")
    CliRunner().invoke(main, ["inspect", *paths], catch_exceptions=False)


def _generate_and_verify(home, rng):
    ss.generate(home / "scenes", home / "profile", home / SCRATCH, **GENERATE)
    ss.verify(home / SCRATCH)


def _verify(home, rng):
    ss.verify(shutil.copytree(home / "dataset", home / SCRATCH))


def _draw_items(home, rng):
    items = rng.choice((ss.Pairs, ss.FreshNoise))(
        home / "dataset", rng.choice(("train", "test")), 32
    )
    item = items[0]
    assert all(each.isfinite().all() for each in item.values() if torch.is_tensor(each))


def _generate_again(home, rng):
    copy = shutil.copytree(home / "dataset", home / SCRATCH)
    # The scenes of format 1 were not kept, so that dataset can only be replaced.
    options = {"frames": 2} if home.name == "format-2" else {"overwrite": True}
    options = GENERATE | options | {"standards": home / "standards"}
    ss.generate(home / "scenes", home / "profile", copy, **options)


def _restore(home, rng):
    ss.restore(_scene(home).crop(32, 16, 64, 48), home / "run")


def _restore_samples(home, rng):
    ss.restore_files(home / "dataset/low", home / "run", home / SCRATCH)


def _evaluate(home, rng):
    ss.evaluate(home / "dataset", home / "run", lpips=False)


def _train_again(home, rng):
    copy = shutil.copytree(home / "run", home / SCRATCH)
    settings = ss.load_checkpoint(copy).run.recipe.settings
    ss.train(
        home / "dataset", copy, preset=home / "tiny.toml" if home.name == "format-2" else settings
    )


def _scene(home):
    return ss.read_frame(home / "scenes/long/chelsea.dng")


def _in_workspace(function, path, rng):
    home = Path(path.parts[0])
    shutil.rmtree(home / SCRATCH, ignore_errors=True)
    function(home, rng)


def _uses(weights):
    """Each function is given the workspace of the damaged file."""
    return {partial(_in_workspace, function): weight for function, weight in weights.items()}


_OF_A_PROFILE = _uses({_darken: 85, _add_noise_in_torch: 8, _inspect: 3, _generate_and_verify: 4})
_OF_A_DATASET = _uses(
    {
        _draw_items: 70,
        _verify: 12,
        _inspect: 3,
        _generate_again: 5,
        _restore_samples: 5,
        _evaluate: 5,
    }
)
_OF_A_RECORD = _uses({_generate_again: 1, _verify: 1})
_OF_A_RUN = _uses({_restore: 90, _evaluate: 5, _train_again: 5})
_OF_A_STATE = _uses({_train_again: 1})

TARGETS = (
    Target("profile.json", 8, ("*/profile/profile.json",), _OF_A_PROFILE, resealed),
    Target("profile arrays", 2, ("*/profile/*.npy",), _OF_A_PROFILE, resealed),
    Target("dataset.json", 1.5, ("*/dataset/dataset.json",), _OF_A_DATASET, resealed),
    Target("manifest", 1.5, ("*/dataset/manifest.jsonl",), _OF_A_DATASET, resealed),
    Target("samples", 0.2, ("*/dataset/**/*.*ng",), _OF_A_DATASET, resealed),
    Target("records", 0.15, ("*/dataset/records/*.json",), _OF_A_RECORD, resealed),
    Target("checkpoints", 1.5, ("*/run/model.*", "*/run/sensor.*"), _OF_A_RUN, resealed),
    Target("training state", 0.15, ("format-2/run/state.*",), _OF_A_STATE, resealed),
)
