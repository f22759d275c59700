from dataclasses import replace

import numpy as np
import pytest

from drivesim.errors import InputError
from drivesim.geometry.poses import pose, rotation_from_euler, transform
from drivesim.geometry.trajectory import Trajectory
from drivesim.logs.clouds import Cloud, fit_head, mounted, uncompensated
from drivesim.sensors.lidar import Lidar
from drivesim.state.frame import RangeImage

MOUNT = pose(rotation_from_euler(0.01, -0.02, 0.3), (1, 0, 1.9))
EGO = Trajectory(np.array([0.0, 1.0]), pose(rotation_from_euler(0, 0, [0, 0.4]), [(500, 0, 0), (515, 2, 0)]))


def sweep(seed, **spin):
    """A head with uneven beams, over flat ground and between walls, and its points in random order."""
    rng = np.random.default_rng(seed)
    elevations_rad = np.radians(8 - np.cumsum(rng.uniform(0.25, 1.8, 24)))
    lidar = Lidar("top", MOUNT, elevations_rad, np.c_[np.zeros(24), rng.uniform(-0.04, 0.04, 24)], 720, **spin)
    walls_m = rng.uniform(3, 50, 36).repeat(20) + np.tile(np.linspace(0, 1, 20), 36)
    range_m = np.minimum(walls_m, 1.9 / np.maximum(-np.sin(elevations_rad), 1e-3)[:, None])
    range_m *= rng.random(range_m.shape) > 0.1
    scan = RangeImage(range_m, rng.random(range_m.shape)).scan(lidar)
    order = rng.permutation(len(scan.beam))
    return lidar, Cloud(scan.points_m, scan.intensity, scan.beam, scan.offsets_s).select(order)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("ringed", [True, False])
def test_the_head_is_found_from_shuffled_points(seed, ringed):
    true, cloud = sweep(seed, clockwise=bool(seed % 2), start_azimuth_rad=seed - 1.0)
    given, warnings = replace(cloud, ring=cloud.ring * 7 % 24 if ringed else None), []
    head = fit_head(mounted("top", MOUNT), [given], warnings)
    assert head.lidar.same_optics(true) and not warnings
    np.testing.assert_allclose(head.lidar.origins_m, true.origins_m, atol=0.003)
    assert (head.scan(given).beam == cloud.ring).mean() > 0.99


@pytest.mark.parametrize("timed", [True, False])
def test_compensation_is_undone(timed):
    lidar, raw = sweep(0)
    world_m = transform(EGO.at(0.5 + raw.offsets_s.astype(float)) @ MOUNT, raw.points_m)
    cloud = replace(raw, points_m=world_m, offsets_s=raw.offsets_s if timed else None)
    found = uncompensated(cloud, lidar, EGO, 0.5, np.eye(4))
    right = np.linalg.norm(found.points_m - raw.points_m, axis=1) < 0.003
    assert right[np.abs(raw.offsets_s) < (1 if timed else 0.045)].all()  # at the seam, a point has two possible times


def test_scattered_points_get_an_even_grid_and_misses_are_left_out():
    points_m = np.random.default_rng(0).uniform((10, -8, -2), (30, 8, 2), (5000, 3))
    points_m[:2] = (np.nan,), (0,)
    cloud, warnings = Cloud(points_m, np.ones(5000)), []
    head = fit_head(mounted("front", MOUNT), [cloud], warnings)
    assert "no rings" in warnings[0] and len(head.scan(cloud).beam) == 4998
    with pytest.raises(InputError, match="front: its sweeps have too few points"):
        fit_head(mounted("front", MOUNT), [cloud.select(np.arange(3))], [])
