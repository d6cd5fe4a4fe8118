import pytest
from hypothesis import settings

import sied_synth as ss
from tests.helpers import SMALL, TINY, copy_of, linked, run

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def own_hash_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SIED_SYNTH_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def studio(tmp_path_factory):
    """A small simulated workspace with its profile and dataset. Tests don't change it."""
    folder = tmp_path_factory.mktemp("studio")
    ss.simulate(folder, camera=SMALL, isos=(100, 400, 1600, 2000, 6400), darks=4)
    run(folder, "calibrate")
    run(folder, "generate")
    return folder


@pytest.fixture
def workspace(studio, tmp_path):
    """The studio's inputs and profile. Its files are links: replace them, don't write into them."""
    return linked(studio, tmp_path, "darkframes", "flats", "scenes", "standards", "profile")


@pytest.fixture(scope="session")
def tiny_studio(tmp_path_factory):
    """As `studio`, for tests that run many commands: three scenes, and one band."""
    folder = tmp_path_factory.mktemp("tiny")
    ss.simulate(folder, camera=TINY, isos=(100, 400), darks=3)
    for path in folder.glob("scenes/*/[imr]*.dng"):
        path.unlink()
    run(folder, "calibrate")
    run(folder, "generate", "--lux", "0.01-0.1")
    return folder


@pytest.fixture
def bench(tiny_studio, tmp_path):
    """A copy of the tiny studio, whose files may be written into."""
    return copy_of(tiny_studio, tmp_path)
