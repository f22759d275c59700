import os
import shutil
from pathlib import Path

import pytest
from hypothesis import settings

if not shutil.which("nvidia-smi"):
    os.environ["TRITON_INTERPRET"] = "1"  # before anything imports Triton

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """The folder of real logs and outside tools."""
    if not os.environ.get("DRIVESIM_SHARED"):
        pytest.skip("set DRIVESIM_SHARED to the folder that holds logs/ to test on real drives")
    return Path(os.environ["DRIVESIM_SHARED"])


@pytest.fixture(scope="session")
def town_path(shared):
    return shared / "logs/kitti-raw/2011_09_26/2011_09_26_drive_0005_sync"


@pytest.fixture(scope="session")
def road_path(shared):
    return shared / "logs/kitti-tracking/training"


@pytest.fixture(scope="session")
def small_scene():
    """A short, coarse demo log, reconstructed for a few steps."""
    from drivesim.demo.log import demo_log
    from drivesim.fitting.reconstruct import reconstruct

    return reconstruct(demo_log(frames=8, resolution=(160, 64)), steps=30, restore="off")
