import ast
import gc
from contextlib import contextmanager

import numpy as np
import pytest

import sied_synth as ss
from sied_synth.storage.npy import map_npy


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize("dtype", ["u1", ">u2", "<i4", "f2", "f8", "?"])
def test_an_array_is_what_numpy_wrote(tmp_path, version, dtype):
    values = np.arange(24).astype(dtype)
    for index, array in enumerate((values, values.reshape(4, 6).T, values.reshape(2, 3, 4))):
        with (path := tmp_path / f"{index}.npy").open("wb") as file:
            np.lib.format.write_array(file, array, version)
        np.testing.assert_array_equal(map_npy(path), array, strict=True)


@pytest.mark.parametrize("array", [np.array([{}]), np.array(["a"]), np.zeros(2, "i2,f4")])
def test_only_plain_numbers_are_opened(tmp_path, array):
    np.save(tmp_path / "a.npy", array)
    with pytest.raises(ValueError, match="plain numbers"):
        map_npy(tmp_path / "a.npy")


@contextmanager
def another_user_of_the_parser():
    """Parse at every garbage collection, which is where another thread would cut in."""

    def parse(*_):
        ast.parse("0")

    thresholds = gc.get_threshold()
    gc.callbacks.append(parse)
    gc.set_threshold(1, 10**6, 10**6)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)
        gc.callbacks.remove(parse)


def test_a_profile_opens_while_another_thread_parses(studio):
    digest = ss.load_profile(studio / "profile").digest
    with another_user_of_the_parser():
        assert ss.load_profile(studio / "profile").digest == digest
