"""Cameras in weather, in scenes whose geometry is known."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from scipy import ndimage
from worlds_by_hand import actor, arc, lattice, node, scene

from drivesim import Weather, observe
from drivesim.geometry.poses import pose
from drivesim.sensors.camera import Camera
from drivesim.sensors.fisheye import Fisheye
from drivesim.sensors.rig import Rig, Vehicle
from drivesim.state.weather import KEYS, PRESETS
from drivesim.weather.colour import linear_from_srgb

FORWARD = np.array([[0, 0, 1], [-1, 0, 0], [0, -1, 0]])
CAMERA = Camera("front", pose(FORWARD, (1.5, 0, 1.5)), 240, 120, 200, 200, 120, 60)
GROUND = node(lattice(np.arange(-5, 70, 0.4), np.arange(-12, 12, 0.4), [0]), (0.3, 0.3, 0.004), shade=0.4)
GROUND = replace(GROUND, visual=replace(GROUND.visual, setback_m=1.0))
POST = node(lattice([22], np.arange(2, 3, 0.1), np.arange(0.1, 5, 0.1)), (0.01, 0.1, 0.1), shade=(0.1, 0.9, 0.1))
STREET = scene(ground=GROUND, static=POST)


def picture(spec, world=STREET, camera=CAMERA, frame=5, seed=0):
    return observe(world, world.logged_state(frame), Rig((camera,)), Weather.parse(spec), seed).images[camera.name]


def light(*arguments, **options):
    return linear_from_srgb(picture(*arguments, **options) / 255)


def pixel(point_m, frame=5):
    x, y = CAMERA.project(
        np.linalg.inv(STREET.recording.ego.at(frame / 10) @ CAMERA.ego_from_sensor)[:3] @ [*point_m, 1]
    )[0]
    return int(y), int(x)


def test_zero_weather_is_the_clear_render_exactly():
    zero = "visibility_m=inf,fog_patchiness=1,rain_mm_h=0,snow_mm_h=0,wind_m_s=9,water_mm=0,snow_cover=0,overcast=0"
    zero += ",headlamps=0,street_lamp_lux=0,exposure_ms=0,lens_drops=0,dirt=0,dropped_beams=0,miscalibration_deg=0"
    clear, none = (
        observe(STREET, STREET.logged_state(5), weather=w, seed=s) for w, s in ((None, 0), (Weather.parse(zero), 7))
    )
    for name, image in clear.images.items():
        assert image.tobytes() == none.images[name].tobytes()
    assert clear.sweeps["lidar"].range_m.tobytes() == none.sweeps["lidar"].range_m.tobytes()


@pytest.mark.parametrize(
    "spec", ["snow_cover=1e-4", "water_mm=1e-4", "visibility_m=1e9", "exposure_ms=1e-3", "dirt=1e-4"]
)
def test_next_to_no_weather_is_next_to_the_clear_render(spec):
    assert abs(picture(spec) / 1 - picture("clear")).max() <= 2


@pytest.mark.parametrize(
    "spec", [*sorted(set(PRESETS) - {"clear"}), "night,rain,snow,fog,blur,dirt=0.5,focus_m=1,jpeg_quality=50"]
)
def test_the_same_seed_gives_the_same_bytes(spec):
    first, _, again = picture(spec), picture("rain", seed=3), picture(spec)
    assert first.tobytes() == again.tobytes() != picture("clear").tobytes()


@pytest.mark.parametrize("spec", ["rain", "snow", "night", "dirt=0.5", "fog,fog_patchiness=1", "miscalibration_deg=1"])
def test_another_seed_gives_another_picture(spec):
    assert (picture(spec) != picture(spec, seed=1)).any()


@pytest.mark.parametrize("end", [0, 1])
@pytest.mark.filterwarnings("error")
def test_every_effect_at_its_limit_renders_through_any_camera(end):
    fields = {key: known.metadata["range"][end] for key, known in KEYS.items()} | {"dropped_frames": 0}
    fields |= {"exposure_ms": 20 * end, "rain_mm_h": 30, "snow_mm_h": 1}
    fisheye = replace(CAMERA, fx_px=60, fy_px=60, fisheye=Fisheye(np.radians(200)))
    for camera in (CAMERA.resized(3, 1), CAMERA.resized(37, 22), fisheye.resized(64, 32)):
        assert picture(Weather(**fields), camera=camera).shape == (camera.height_px, camera.width_px, 3)


def test_stereo_cameras_see_the_same_drops_at_the_disparity_of_their_depths(monkeypatch):
    from drivesim.weather import specks

    drawn, still = [], scene(arc(0), static=node([0, 0, -99]))
    monkeypatch.setattr(specks, "particles_near", lambda *a, near=specks.particles_near: one(near(*a), a[1]))

    def one(found, eye_m):
        """Whichever large drop is nearest to a place in the world."""
        gaps_m = np.linalg.norm(found.offsets_m.T + eye_m - (2.5, 0, 1.5), axis=1)
        keep = [np.argmin(gaps_m + 9 * (found.sizes_m < 0.002))]
        drawn.append(found.offsets_m[:, keep[0]] + eye_m)
        return type(found)(*(part[..., keep] for part in found))

    centres_px, spec = [], "rain_mm_h=50,exposure_ms=0,lens_drops=0"
    for left_m in (0.1, -0.1):
        camera = replace(CAMERA.resized(1200, 600), ego_from_sensor=pose(FORWARD, (1.5, left_m, 1.5)))
        image = light(spec, still, camera)[..., 1]
        centres_px.append(ndimage.center_of_mass(np.maximum(image - np.median(image) - 0.01, 0)))
    np.testing.assert_allclose(*drawn, atol=1e-5)
    assert np.subtract(*centres_px) == pytest.approx((0, 1000 * 0.2 / (drawn[0][0] - 1.5)), abs=0.5)


def test_a_wall_hides_the_flakes_behind_it():
    def flecks(distance_m):
        wall = node(
            lattice([1.5 + distance_m], *[np.linspace(-1, 1, 40) * distance_m + s for s in (0, 1.5)]),
            0.05 * distance_m,
            shade=0.1,
        )
        image = light("snow,overcast=0", scene(arc(0), static=wall))[..., 1]
        return (image - ndimage.grey_opening(image, 5)).mean()

    assert flecks(0.6) < 0.25 * flecks(8)


def test_a_wet_road_is_darker_and_mirrors_a_post_below_its_foot():
    dry, wet = (light(f"overcast,water_mm={depth}") for depth in (0, 8))
    greenness = wet[..., 1] - wet[..., 0]
    assert greenness[pixel((22, 2.5, -2))] > greenness[pixel((22, -2.5, -2))] + 0.02
    assert light("overcast,water_mm=0.3")[-5:].mean() < 0.9 * dry[-5:].mean()


def test_snow_lies_on_the_ground_and_on_what_faces_the_sky():
    table = node(lattice(np.arange(9, 11, 0.1), np.arange(-3, -1, 0.1), [0.6]), (0.1, 0.1, 0.01), shade=0.2)
    assert picture("snow_cover=1", scene(ground=GROUND, static=table))[pixel((10, -2, 0.6))].min() > 190
    image = picture("snow_cover=1")
    assert image[pixel((12, -2, 0))].min() > 190 and image[pixel((22, 2.5, 2))][0] < 70


def test_at_one_lux_what_is_unlit_is_dark_and_headlamps_light_the_road_ahead():
    day, unlit, lit = (
        picture(s) / 1 for s in ("clear", "lux=1,headlamps=0,street_lamp_lux=0", "lux=1,street_lamp_lux=0")
    )
    assert unlit.mean() < 0.5 * day.mean() and unlit[70:].mean() < 0.5 * day[70:].mean()
    assert picture("lux=1,headlamps=0,street_lamp_lux=0,exposure_ms=100").mean() < 0.5 * day.mean()
    ahead, aside = pixel((20, 0, 0)), pixel((20, -7, 0))
    assert lit[ahead].mean() > 3 * unlit[ahead].mean() and lit[ahead].mean() > 2.5 * lit[aside].mean()


def test_moving_traffic_shows_red_behind_and_parked_traffic_does_not():
    def reddest(parked):
        car = actor("car", arc(10, start_m=(15, 0, 0.75)), parked=parked, body=node([0, 0, 0], 0.5, shade=0.2))
        image = picture("night,street_lamp_lux=0", scene(ground=GROUND, actors=[car])) / 1
        return (image[..., 0] - image[..., 2]).max()

    assert reddest(False) > 100 > 50 > reddest(True)


def test_a_fast_vehicle_on_a_wet_road_is_veiled_by_its_spray():
    def tail(speed_m_s):
        car = actor("car", arc(speed_m_s, start_m=(16, 0, 0.75)), body=node([[0, 0, 0]] * 4, 1.0, shade=0.0))
        return light("water_mm=2", scene(ground=GROUND, actors=[car]), frame=0)[pixel((16, 0, 0.6), 0)].mean()

    assert tail(25) > 0.2 > 0.02 > tail(3)


@pytest.mark.parametrize(("ego_m_s", "actor_m_s", "exposure_ms"), [(20, 0, 10), (0, 20, 10), (0, 5, 40)])
def test_a_point_blurs_over_the_length_that_it_moves(ego_m_s, actor_m_s, exposure_ms):
    """20 m/s sideways at 10 m for 10 ms is 20 px at a focal length of 1000 px, and so a deviation of 5.77 px."""
    camera = Camera("side", pose([[1, 0, 0], [0, 0, 1], [0, -1, 0]]), 96, 32, 1000, 1000, 48, 16)
    world = scene(
        arc(ego_m_s), actors=[actor("dot", arc(actor_m_s, start_m=(0, 10, 0)), body=node([0, 0, 0], 0.03, shade=1))]
    )
    world = replace(world, sky=replace(world.sky, colour=(0, 0, 0)))

    def variances(spec):
        # One drawing smears sRGB values, and several are averaged as light.
        image = (light if exposure_ms > 12 else picture)(spec, world, camera, 0)[..., 1]
        return np.array([np.cov(np.arange(len(line)), aweights=line, ddof=0) for line in (image.sum(0), image.sum(1))])

    along, across = variances(f"exposure_ms={exposure_ms}") - variances("clear")
    assert along**0.5 == pytest.approx(5.77, rel=0.08) and abs(across) < 1


def test_a_near_focus_blurs_the_distance_through_a_disc():
    camera = Camera("front", pose(FORWARD), 64, 64, 2000, 2000, 32, 32)
    world = scene(arc(0), static=node([100, 0, 0], 0.1, shade=1))
    image = light("focus_m=0.3", replace(world, sky=replace(world.sky, colour=(0, 0, 0))), camera)[..., 1]
    deviation_px = np.sqrt(np.cov(np.arange(64), aweights=image.sum(0), ddof=0))  # a quarter of a disc's diameter
    assert 4 * deviation_px == pytest.approx(2000 * 0.006 / 1.8 / 0.3, rel=0.1)
    assert image[32, 36] > 0.8 * image.max()


def test_a_narrow_link_loses_what_opencv_says():
    clear = picture("clear")
    small = cv2.resize(clear, (60, 30), interpolation=cv2.INTER_AREA)
    np.testing.assert_array_equal(picture("resolution_scale=0.25"), cv2.resize(small, (240, 120)))
    errors = [abs(picture(f"jpeg_quality={quality}") / 1 - clear).mean() for quality in (95, 40, 5)]
    assert 0 < errors[0] < errors[1] < errors[2] < 12


def test_dirt_stays_on_the_lens_as_the_car_moves():
    sky = scene()
    assert picture("dirt=0.6", sky).std((0, 1)).max() > 10
    np.testing.assert_array_equal(picture("dirt=0.6", sky), picture("dirt=0.6", sky, frame=20))


def test_frames_are_dropped_at_their_rate_and_say_so():
    rig = Rig((CAMERA.resized(8, 4),))
    frames = [
        observe(scene(), STREET.logged_state(k), rig, Weather(dropped_frames=0.3), s)
        for k in range(40)
        for s in range(5)
    ]
    assert all(bool(frame.dropped) != frame.images["front"].any() for frame in frames)
    assert np.mean([bool(frame.dropped) for frame in frames]) == pytest.approx(0.3, abs=0.1)


def test_headlamps_are_on_the_nose_of_the_rigs_own_vehicle():
    def road_ahead(vehicle):
        frame = observe(STREET, STREET.logged_state(5), Rig((CAMERA,), (), vehicle), Weather(lux=1, street_lamp_lux=0))
        return frame.images["front"][pixel((16, 0, 0))].mean()

    assert road_ahead(Vehicle()) > 3 * road_ahead(Vehicle(length_m=15))  # whose nose is beyond that spot


def test_what_lies_outside_an_image_circle_does_not_set_the_exposure():
    def middle(side_px):
        camera = Camera("front", CAMERA.ego_from_sensor, side_px, side_px, 40, 40, side_px / 2, side_px / 2)
        image = picture("lux=1000", wall, replace(camera, fisheye=Fisheye(np.radians(90))))
        return image[side_px // 2 - 8 : side_px // 2 + 8, side_px // 2 - 8 : side_px // 2 + 8].mean()

    wall = scene(arc(0), static=node(lattice([4.5], *[np.arange(-4, 4.1, 0.2) + s for s in (0, 1.5)]), 0.2, shade=0.1))
    assert middle(192) == pytest.approx(middle(64), rel=0.05)
