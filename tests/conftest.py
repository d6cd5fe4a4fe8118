import pytest
from hypothesis import settings

import sied_synth as ss
from tests.helpers import SMALL, linked, run

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("quick")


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
