"""LiDARs in weather, in scenes whose geometry is known."""

import numpy as np
import pytest
from worlds_by_hand import actor, arc, lattice, node, scene

from drivesim import Weather, label, observe
from drivesim.geometry.poses import pose
from drivesim.sensors.lidar import Lidar
from drivesim.sensors.rig import Rig
from drivesim.state.labels import CLASSES

LIDAR = Lidar("top", pose(None, (0, 0, 1.8)), np.radians(np.linspace(8, -12, 64)), np.zeros((64, 2)), 512)
RIG = Rig(lidars=(LIDAR,))
GROUND = node(lattice(*[np.arange(-110, 110, 2.0)] * 2, [0]), (1.6, 1.6, 0.004), shade=0.2)
PLAIN = scene(arc(0), ground=GROUND)


def sweep(spec, world=PLAIN, seed=0):
    return observe(world, world.logged_state(0), RIG, Weather.parse(spec), seed).sweeps["top"]


@pytest.mark.parametrize(
    ("key", "values"),
    [
        ("visibility_m", (1000, 200, 50, 10, 1)),
        ("rain_mm_h", (1, 10, 50, 200)),
        ("snow_mm_h", (0.2, 1, 3, 10)),
        ("water_mm", (0.3, 1.2, 5)),
    ],
)
def test_heavier_weather_never_lengthens_the_reach(key, values):
    clear = sweep("clear")
    reaches_m = [clear.range_m.max()]
    for value in values:
        found = sweep(f"{key}={value}")
        true = (found.range_m > 0) & ~found.clutter
        np.testing.assert_array_equal(found.range_m[true], clear.range_m[true])
        assert (found.intensity[true] <= clear.intensity[true]).all() or key == "snow_mm_h"
        hidden = found.clutter & (clear.range_m > 0)
        assert (found.range_m[hidden] < clear.range_m[hidden]).all()
        reaches_m.append(found.range_m[true].max(initial=0))
    assert reaches_m == sorted(reaches_m, reverse=True) and reaches_m[-1] < 0.8 * reaches_m[0]


def test_fog_takes_its_toll_both_ways_and_returns_echoes_close_by():
    clear, foggy = sweep("clear"), sweep("visibility_m=30")
    true = (foggy.range_m > 0) & ~foggy.clutter
    np.testing.assert_allclose(
        foggy.intensity[true], (clear.intensity * 20 ** (-2 * clear.range_m / 30))[true], rtol=0.01
    )
    last_m = foggy.range_m[true].max()
    assert 0.28 * 20 ** (-2 * last_m / 30) / last_m**2 >= 0.1 / 120**2
    assert foggy.clutter.mean() > 0.05 and 1 < np.median(foggy.range_m[foggy.clutter]) < 4
    assert not sweep("haze").clutter.any()


def test_snow_can_match_the_clutter_of_real_snowfall():
    """In WADS, 5 to 8% of the returns are flakes, with intensity 0 and these percentiles of range."""
    houses = node(lattice(np.arange(-60, 60, 0.5), [-9, 9], np.arange(0, 6, 0.5)), (0.4, 0.02, 0.4), shade=0.1)
    found = sweep("snow", scene(arc(0), ground=GROUND, static=houses))
    assert 0.05 < found.clutter.sum() / np.count_nonzero(found.range_m) < 0.08
    percentiles_m = np.percentile(found.range_m[found.clutter], [5, 25, 50, 75, 95])
    np.testing.assert_allclose(percentiles_m, [4.0, 5.4, 6.5, 8.0, 11.3], rtol=0.1)
    assert not found.intensity[found.clutter].any()


def test_rain_gives_a_few_false_returns_and_they_are_labelled():
    found = sweep("rain_mm_h=50")
    assert 0 < found.clutter.mean() < sweep("snow").clutter.mean()
    classes = label(PLAIN, PLAIN.logged_state(0), RIG, dense=False).sweeps["top"].of_points(found).classes
    np.testing.assert_array_equal(classes == CLASSES.index("weather"), found.clutter[found.range_m > 0])


def test_spray_returns_echoes_behind_a_fast_vehicle():
    found = sweep("water_mm=3", scene(arc(0), ground=GROUND, actors=[actor("car", arc(25, start_m=(14, 4, 0.75)))]))
    points_m = (LIDAR.rays[1] * found.range_m[..., None])[found.clutter]
    assert len(points_m) > 20 and np.percentile(points_m[:, 0], 95) < 14 and abs(np.median(points_m[:, 1]) - 4) < 1.5


def test_dead_beams_stay_dead():
    dead = [
        ~sweep("dropped_beams=0.25", seed=seed).range_m.any(1) & sweep("clear").range_m.any(1) for seed in (0, 0, 1)
    ]
    assert 4 <= dead[0].sum() <= 16 and (dead[0] == dead[1]).all() and (dead[0] != dead[2]).any()


def test_a_miscalibrated_lidar_reports_the_ground_tilted_by_no_more_than_its_error():
    tilts_deg = []
    for seed in range(4):
        points_m = sweep("miscalibration_deg=2", seed=seed).scan(LIDAR).points_m
        tilts_deg.append(np.degrees(np.arccos(abs(np.linalg.eigh(np.cov(points_m.T))[1][2, 0]))))
    assert 1.5 < max(tilts_deg) < 2.02
