"""A run is never stale or damaged unnoticed, and training and restoring lose nothing."""

import shutil

import cv2
import numpy as np
import pytest

pytest.importorskip("torch")

import torch
from PIL import Image

import sied_synth as ss
from sied_synth.restoration import trainer
from sied_synth.restoration.settings import Settings
from tests.helpers import TINY, contents, copy_of, manifest, run
from tests.mishaps import as_on_windows, flip_byte

SETTINGS = Settings(model="unet", unet_widths=(8, 8), patch=32, batch=1)
GENERATE = "generate", "--lux", "0.01-0.1"


def train(folder, data="dataset", out="run", steps=2, **options):
    return ss.train(folder / data, folder / out, preset=SETTINGS, steps=steps, **options)


@pytest.fixture(scope="module")
def trained(tiny_studio, tmp_path_factory):
    folder = copy_of(tiny_studio, tmp_path_factory.mktemp("trained"))
    train(folder)
    return folder


@pytest.fixture
def folder(trained, tmp_path):
    return copy_of(trained, tmp_path)


def training_sample(folder):
    return next(sample for sample in manifest(folder / "dataset") if sample["split"] == "train")


@pytest.mark.parametrize("change", ["standards", "srgb"])
def test_a_dataset_with_the_same_raw_references_and_other_samples_is_noticed(folder, change):
    if change == "standards":
        for lux in (0.05, 0.005, 0.0005):
            (folder / f"standards/{lux}").rename(folder / f"standards/{lux * 10:g}")
    else:
        (folder / "scenes/srgb").mkdir()
        for path in folder.glob("dataset/reference/*"):
            darker = (cv2.imread(str(path)) * 0.9).astype(np.uint8)
            cv2.imwrite(str(folder / f"scenes/srgb/{path.stem[:-2]}.png"), darker)
    run(folder, *GENERATE, "--overwrite")
    with pytest.raises(ss.InputError, match="other data"):
        train(folder)


@pytest.mark.parametrize("role", ["short", "long"])
def test_one_changed_bit_of_real_pairs_is_noticed(folder, role):
    train(folder, "scenes", "real")
    for path in folder.glob(f"scenes/{role}/*"):
        flip_byte(path, 0.7)
    with pytest.raises(ss.InputError, match="other data"):
        train(folder, "scenes", "real")


def test_a_run_stays_finished_when_its_dataset_gains_a_band_or_its_profile_is_replaced(folder):
    before = contents(folder / "run")
    run(folder, "generate", "--lux", "0.001-0.01")
    ss.write_dng(TINY.capture(0, 100, np.random.default_rng(0)), folder / "darkframes/new.dng")
    run(folder, "calibrate", "--overwrite")
    assert train(folder, band="0.01-0.1").step == 2
    assert contents(folder / "run") == before
    assert train(folder, out="second").has_profile


@pytest.mark.parametrize("key", ["low", "reference", "reference_raw"])
def test_a_damaged_sample_is_refused_by_name(folder, key):
    name = training_sample(folder)[key]
    flip_byte(folder / "dataset" / name, 0.7)
    for out in ("run", "new"):
        with pytest.raises(ss.InputError, match=f"{name} is damaged"):
            train(folder, out=out)
    assert not (folder / "new").exists()


@pytest.mark.parametrize("name", ["model", "state", "sensor"])
def test_damage_anywhere_in_a_run_is_refused_by_name(folder, name):
    path = folder / f"run/{name}.safetensors"
    for place in (0, 0.001, 0.01, 0.03, 0.5, 1):
        flip_byte(path, place)
        with pytest.raises(ss.InputError, match=path.name):
            train(folder) if name == "state" else ss.load_checkpoint(folder / "run")
        flip_byte(path, place)
    path.write_bytes(b"")
    train(folder, overwrite=True)
    assert ss.load_checkpoint(folder / "run").profile


def test_files_that_train_did_not_write_stay(folder):
    names = "tensorboard/events.out.tfevents.1700000000.host", ".crops/mine", "notes.txt"
    for name in names:
        (folder / "mine" / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / "mine" / name).write_text("mine")
    before = contents(folder / "mine")
    with as_on_windows(folder):
        train(folder, out="mine")
        train(folder, out="mine", steps=3, overwrite=True)
    assert before.items() <= contents(folder / "mine").items()
    assert len(list(folder.glob("mine/tensorboard/*"))) == 2
    (folder / "notes").mkdir()
    (folder / "notes/model.safetensors").write_text("another program's")
    with pytest.raises(ss.InputError, match="not ours"):
        train(folder, out="notes", overwrite=True)
    with pytest.raises(ss.InputError, match="inputs"):
        train(folder, out="dataset")


@pytest.mark.parametrize("overwrite_again", [False, True])
def test_the_old_run_stays_until_the_new_one_is_finished(folder, monkeypatch, overwrite_again):
    train(folder, out="unbroken", steps=4)
    before, step, steps = contents(folder / "run"), trainer.Trainer._step, []

    def stopping(*arguments):
        steps.append(arguments[-1])
        if steps == [0, 1, 2]:
            raise KeyboardInterrupt
        return step(*arguments)

    monkeypatch.setattr(trainer, "SAVE_EVERY_S", 0)
    monkeypatch.setattr(trainer.Trainer, "_step", stopping)
    with as_on_windows(folder):
        with pytest.raises(KeyboardInterrupt):
            train(folder, steps=4, overwrite=True)
        assert before.items() <= contents(folder / "run").items()
        old = ss.load_checkpoint(folder / "run")
        train(folder, steps=4, overwrite=overwrite_again)
    assert old.run.step == 2 and steps == [0, 1, 2, 2, 3]
    new, unbroken = (ss.load_checkpoint(folder / out).network for out in ("run", "unbroken"))
    assert all(map(torch.equal, new.parameters(), unbroken.parameters()))


def test_restore_replaces_only_its_own_untouched_pictures(folder):
    run(folder, "restore", "scenes/short")
    shutil.copy(folder / "dataset/reference/coffee_0.png", folder / "restored/coffee.png")
    edited = folder / "restored/chelsea.png"
    Image.open(edited).rotate(180).save(edited)
    before = contents(folder / "restored")
    train(folder, steps=3, overwrite=True)
    assert "--overwrite to replace" in run(folder, "restore", "scenes/short", code=1).stderr
    with as_on_windows(folder):
        told = run(folder, "restore", "scenes/short", "--overwrite", code=1).stderr
    assert told.count("not ours") == 2
    assert dict(contents(folder / "restored").items() - before.items()).keys() == {"astronaut.png"}


def test_restore_neither_writes_into_its_inputs_nor_reads_its_pictures(folder):
    told = run(folder, "restore", "scenes/short", "--out", "scenes/short", code=1).stderr
    assert "inputs" in told and not list(folder.glob("scenes/short/*.png"))
    for _ in range(2):
        told = run(folder, "restore", "scenes/short", "--out", "scenes/short/out").stderr
        assert "Restored 3 of 3" in told


def test_a_name_as_long_as_the_file_system_allows(folder):
    (folder / "scenes/short/coffee.dng").rename(folder / f"scenes/short/{'a' * 251}.dng")
    run(folder, "restore", "scenes/short")
    assert (folder / f"restored/{'a' * 251}.png").is_file()
