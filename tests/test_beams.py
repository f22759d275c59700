import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from drivesim.logs.beams import assign_beams, fit_beams
from drivesim.sensors.lidar import Lidar

ORIGINS_M = np.c_[np.resize([-0.026, 0.026], 16), np.linspace(0.21, 0.11, 16)]
LIDAR = Lidar("lidar", np.eye(4), np.radians(np.linspace(2, -24, 16)), ORIGINS_M, 1000)


def sweep(keep=True, range_m=None):
    """Points rounded to a millimetre and in KITTI's order, with their true beams."""
    if range_m is None:
        range_m = np.random.default_rng(0).uniform(4, 40, (16, 100)).repeat(10, 1)
    origins_m, directions = LIDAR.rays
    beam, column = np.nonzero(np.broadcast_to(keep, (16, 1000)))
    points_m = (origins_m + directions * range_m[..., None])[beam, column].round(3).astype(np.float32)
    order = np.lexsort((np.arctan2(points_m[:, 1], points_m[:, 0]) % (2 * np.pi), beam))
    return points_m[order], beam[order]


def test_the_fit_finds_the_table_despite_dropped_rays():
    table = fit_beams([sweep(np.random.default_rng(1).random((16, 1000)) > 0.2)[0]], 16)
    assert table.elevations_rad == pytest.approx(LIDAR.elevations_rad, abs=2e-5)
    assert table.origins_m == pytest.approx(ORIGINS_M, abs=5e-4)
    assert table.columns == 1000


def test_rings_that_run_into_each_other_are_parted_and_absent_ones_come_from_a_later_scan():
    keep = np.ones((16, 1000), bool)
    keep[:3] = False
    keep[1, 300:400] = keep[2, 600:700] = True  # left of the car, then right of it: azimuth never falls between
    assert fit_beams([sweep(keep)[0]], 16).elevations_rad == pytest.approx(LIDAR.elevations_rad[1:], abs=1e-4)
    assert fit_beams([sweep(keep)[0], sweep()[0]], 16).elevations_rad == pytest.approx(LIDAR.elevations_rad, abs=1e-4)


def test_offsets_that_no_point_reveals_stay_zero():
    assert not fit_beams([sweep(range_m=np.full((16, 1000), 9.0))[0]], 16).origins_m.any()


@settings(max_examples=20)
@given(st.integers(0, 2**32 - 1), st.sampled_from([0, 0.001, 0.01, 0.3, 1]))
def test_beams_are_right_however_few_rays_return(seed, share):
    random = np.random.default_rng(seed)
    points_m, beam = sweep(random.random((16, 1000)) < share * random.integers(0, 2, (16, 1)))
    assert np.array_equal(assign_beams(LIDAR, points_m), beam)
