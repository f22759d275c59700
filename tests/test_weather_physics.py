"""Published check values, closed forms and numerical integrals."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from worlds_by_hand import RIG, scene

from drivesim import Weather
from drivesim.compute.planewise import planewise
from drivesim.weather import echoes, lens, road, sensor
from drivesim.weather.colour import linear_from_srgb, srgb_from_linear
from drivesim.weather.conditions import Conditions
from drivesim.weather.lamps import Lamp, beam
from drivesim.weather.light import Shining, halos, illuminate, phase
from drivesim.weather.medium import AIRLIGHT, Air, optical_depth, seen_through
from drivesim.weather.particles import particles_near
from drivesim.weather.precipitation import drop_slope_per_mm, drop_speed_m_s, rain, snow
from drivesim.weather.streaks import draw_streaks

X = np.array([1.0, 0, 0])


def near(value, rel=0.01):
    return pytest.approx(value, rel=rel)


def conditions(time_s=0.0, **fields):
    return Conditions.of(Weather(**fields), scene().recording, time_s)


def test_fog_of_50_m():
    extinction = conditions(visibility_m=50).fog_per_m
    assert extinction == near(0.0599)
    assert np.exp(-2 * optical_depth(Air(extinction), X, np.array(30.0))) == near(0.0275)
    assert echoes.fog_response(extinction) == (near(3.82e-9), pytest.approx(4.6, abs=0.11))
    assert echoes.fog_echo(extinction)[0] == near(echoes.FOG_LIKE * np.exp(-2 * extinction * 35.6) / 35.6**2, 0.02)
    assert optical_depth(Air(0.03, 0.01), (0, 0, 1), np.array(100.0)) == near(1.896)


def test_rain_of_10_mm_h():
    assert drop_slope_per_mm(10) == near(2.528) and 8000 / drop_slope_per_mm(10) == near(3165)
    assert rain(10).per_m3.sum() == near(3165 * np.exp(-2.528 * 0.3))  # the classes start at 0.3 mm
    assert rain(10).extinction_per_m == near(1.556e-3) and drop_speed_m_s(2) == near(6.55)
    assert np.mean(road.fresnel(1.0)) == near(0.0201) and np.mean(road.fresnel(np.cos(np.radians(80)))) == near(0.347)
    assert echoes.wet_reflectance(0.1, np.cos(np.radians(85))) / 0.1 == near(0.270)


def test_snow_of_1_mm_h():
    found = snow(1)
    assert found.per_m3.sum() == near(1490 * np.exp(-2.55 * 0.3)) and found.extinction_per_m == near(4.98e-3)
    water_mm3 = np.pi / 6 * 0.17 * (found.sizes_m * 1e3) ** 2
    assert (found.per_m3 * water_mm3 * found.speeds_m_s).sum() * 3600e-6 == near(1.02, 0.05)


def test_low_light():
    assert linear_from_srgb(np.array(0.5)) == near(0.2140)
    electrons = 10 * 0.18 * sensor.electrons_per_lux(3, 0.01)
    assert electrons == near(27.6) and electrons / np.hypot(electrons**0.5, sensor.READ_NOISE_E) == near(4.91)
    lamp = Lamp((0, 0, 0), np.eye(3), [10_100] * 3, radius_m=0)
    wall = np.array([[25.0, -1, 0, 0, 0, 0]]).T
    assert illuminate(X[:, None], wall, [Shining(lamp, 0)])[0] == near(16.2)


def test_the_noise_is_shot_and_read_noise():
    camera = RIG.cameras[0].resized(400, 300)
    camera = type(camera)(**{**vars(camera), "fx_px": 2000.0})  # a pitch of 3 um
    light, clear = np.full((3, 300, 400), 1.8, np.float32), np.zeros((4, 300, 400), np.float32)
    clear[3] = 1
    found = linear_from_srgb(sensor.expose(light, clear, 50, camera, conditions(lux=10), np.random.default_rng(0)))
    assert found.mean() == near(1.8 / 50) and found.mean() / found.std() == near(4.91, 0.02)
    assert found.mean((0, 2)).std() > 1.5 * found.mean((0, 1)).std()  # rows have offsets of their own


@pytest.mark.parametrize(
    ("down_deg", "left_deg", "least_cd", "most_cd"),
    [(0.57, -1.15, 10_100, 2e4), (0.86, 0, 5100, 2e4), (1.72, 9, 1700, 2e4), (-1, 0, 100, 625), (-0.57, 3.4, 100, 350)],
)
def test_a_low_beam_meets_un_r112(down_deg, left_deg, least_cd, most_cd):
    unit = np.array([1, np.tan(np.radians(left_deg)), -np.tan(np.radians(down_deg))])
    assert least_cd < 16_000 * beam(Lamp(0, np.eye(3), 1, 1.0), unit / np.linalg.norm(unit)) < most_cd


def test_the_circle_of_confusion():
    camera = type(RIG.cameras[0])(**{**vars(RIG.cameras[0].resized(8, 8)), "fx_px": 2000.0})
    assert lens.circle_px(camera, conditions(focus_m=10), 0.5) == near(12.67)


@pytest.mark.parametrize("end_px", [(30, 36.55), (36.55, 30), (25.4, 34.6), (30, 30)])
def test_a_streak_hides_its_area_and_is_hidden_by_what_is_nearer(end_px):
    image, ends_px, area = np.zeros((3, 64, 64), np.float32), np.array([[(30, 30)], [end_px]]), np.array([0.126])
    arguments = ends_px, np.array([0.4]), area, np.array([5.0]), np.ones((3, 1))
    draw_streaks(image, np.full((64, 64), 1 / 4, np.float32), *arguments)
    assert not image.any()
    draw_streaks(image, np.full((64, 64), 1 / 6, np.float32), *arguments)
    assert image[0].sum() == near(area[0], 0.25)
    assert np.average(np.mgrid[:64, :64][::-1] + 0.5, (1, 2), image[0]) == pytest.approx(ends_px.mean(0)[0], abs=0.3)


@planewise
def _depth(ray, range_m, air):
    return (optical_depth(air, ray, range_m[0]),)


@settings(deadline=None, max_examples=25, derandomize=True)
@given(st.integers(0, 999), st.sampled_from([0, 0.01, 0.2]))
def test_optical_depth_is_the_integral_of_the_density(seed, thinning):
    rng = np.random.default_rng(seed)
    waves = np.column_stack([np.full(4, 0.25), rng.normal(0, 0.1, (4, 3)), rng.uniform(0, 6, 4)])
    puffs = np.column_stack([rng.normal(0, 2, (8, 3)), rng.uniform(0.5, 2, 8), rng.uniform(0, 0.3, 8)])
    rays = rng.normal(size=(3, 21)) * [[1], [1], [0.05]]
    rays, ranges_m = rays / np.linalg.norm(rays, axis=0), rng.uniform(0.5, 60, 21)
    points_m = rays.T[:, None] * ranges_m[:, None, None] * (np.arange(3000)[:, None] + 0.5) / 3000
    fog = 0.05 * np.exp(-thinning * points_m[..., 2]) * (1 + np.cos(points_m @ waves[:, 1:4].T + waves[:, 4]).mean(2))
    gaps2 = ((points_m[:, :, None] - puffs[:, :3]) ** 2).sum(3) * puffs[:, 3] ** 2
    spray = np.exp(-gaps2 / 2) @ (puffs[:, 4] * puffs[:, 3]) / np.sqrt(2 * np.pi)
    air = Air(0.05, thinning, waves.tolist(), 0.01, 0.0, puffs.tolist())
    for found in (optical_depth(air, rays, ranges_m), _depth(rays, ranges_m[None], [air])[0]):
        np.testing.assert_allclose(found, (fog + spray + 0.01).mean(1) * ranges_m, rtol=0.01, atol=0.01)


@given(st.floats(0, 1), st.floats(0, 1), st.floats(0, 8), st.floats(0, 8))
def test_thicker_fog_never_adds_contrast_and_two_stretches_act_as_one(a, b, thin, more):
    def seen(value, depth):
        return np.array(seen_through([np.array(value)] * 3, depth))

    assert (abs(seen(a, thin + more) - seen(b, thin + more)) <= abs(seen(a, thin) - seen(b, thin)) + 1e-6).all()
    np.testing.assert_allclose(seen_through(seen(a, thin), more), seen(a, thin + more), atol=1e-6)
    np.testing.assert_allclose(seen(a, 0.0), a, atol=1e-6)
    np.testing.assert_allclose(seen(a, 50.0), srgb_from_linear(np.array(AIRLIGHT)), atol=1e-6)


@pytest.mark.parametrize("offset_m", [(20, 0, 5), (8, 3, 6), (-5, 0, 7)])
def test_a_halo_is_the_integral_of_single_scattering(offset_m):
    lamp = Lamp(offset_m, [(0, 0, -1), (0, 1, 0), (1, 0, 0)], [1000] * 3)
    along_m = (np.arange(4000) + 0.5) / 100
    steps_m = along_m[:, None] * X - offset_m
    lamp_m = np.linalg.norm(steps_m, axis=1)
    scattered = 0.75 * phase(-steps_m[:, 0] / lamp_m, 0.75) + 0.25 / (4 * np.pi)
    light = 1000 * beam(lamp, steps_m.T / lamp_m) / lamp_m**2 * np.exp(-0.7 * 0.03 * (along_m + lamp_m))
    assert halos(X[:, None], np.array([[40.0]]), [Shining(lamp, 0.03)])[0] == near(
        np.pi * 0.03 * light @ scattered / 100, 0.1
    )


def around(eye_m, time_s=0.0, seed=0, **fields):
    found = particles_near(conditions(time_s, **fields), np.array(eye_m, float), X, np.pi, seed)
    return found._replace(offsets_m=found.offsets_m.T + eye_m)


def test_drops_are_as_many_as_marshall_and_palmer_say_and_more_rain_only_adds_to_them():
    light, heavy = (around((3, -7, 1), rain_mm_h=rate) for rate in (2, 10))
    inside = np.linalg.norm(heavy.offsets_m - (3, -7, 1), axis=1) < 0.9
    assert inside.sum() == near(4 / 3 * np.pi * 0.9**3 * 3165 * np.exp(-2.528 * 0.3), 0.04)
    assert set(map(bytes, light.offsets_m)) < set(map(bytes, heavy.offsets_m))


@pytest.mark.parametrize("fields", [{"rain_mm_h": 1}, {"snow_mm_h": 0.1}])
def test_particles_stay_in_the_world_and_move_at_their_velocities(fields):
    from scipy.spatial import KDTree

    before, after = around((0, 0, 0), 5.0, **fields), around((0.2, -0.1, 0), 5.01, **fields)
    close = np.linalg.norm(before.offsets_m, axis=1) < 0.25
    expected_m = (before.offsets_m + 0.01 * before.velocities_m_s.T)[close]
    assert close.sum() > 10 and KDTree(after.offsets_m).query(expected_m)[0].max() < 1e-4
