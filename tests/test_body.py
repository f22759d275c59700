"""The car's own body: found where it is and nowhere else, left out of the loss, and drawn again."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from worlds_by_hand import RIG, scene

from drivesim import Scene, Weather, observe, open_log
from drivesim.demo.bonnet import bonnet_cover, over_bonnet
from drivesim.demo.log import demo_log
from drivesim.fitting.body import find_bodies, find_body, pulls_around
from drivesim.fitting.kernels.photometric import Weights
from drivesim.fitting.reconstruct import reconstruct
from drivesim.geometry.poses import pose
from drivesim.geometry.trajectory import Trajectory
from drivesim.scene.body import Body
from drivesim.scene.response import NEUTRAL_EXPOSURE, Exposure, tone_table
from drivesim.sensors.rig import Rig

RED_QUARTER = np.zeros((24, 48, 4), np.uint8)
RED_QUARTER[..., 0], RED_QUARTER[18:, :, 3] = 200, 255


@pytest.fixture(scope="module")
def log():
    return demo_log(frames=8, resolution=(320, 128), bonnet=True)


def test_the_bonnet_is_found_in_the_camera_that_sees_it(log):
    bodies = find_bodies(log, frozenset(), log.ego)
    assert list(bodies) == ["front"]
    true = bonnet_cover(320, 128) > 0.5
    assert bodies["front"].hidden(320, 128)[true].mean() > 0.99
    assert (bodies["front"].picture[..., 3] > 127).sum() < 1.1 * true.sum()


def test_a_standing_car_finds_none(log):
    assert not find_bodies(log, frozenset(), Trajectory.still(np.eye(4)))


@pytest.mark.parametrize("shadow", [False, True])
def test_neither_asphalt_nor_the_cars_own_shadow_is_a_body(shadow):
    plain = demo_log(frames=8, resolution=(320, 128))
    shade = 1 - 0.5 * shadow * bonnet_cover(320, 128)[..., None]
    images = [(capture.load() * shade).astype(np.uint8) for capture in plain.images["front"]]
    assert find_body(plain.rig.cameras[0], images, np.array([1.0, 0, 0])) is None


@pytest.mark.parametrize("clip", ["town_path", "road_path"])
def test_kitti_shows_none_until_one_is_painted_in(clip, request):
    log = open_log(request.getfixturevalue(clip))
    assert not find_bodies(log, frozenset(), log.ego)
    name, captures = next(iter(log.images.items()))
    body = find_body(log.rig.sensors[name], [over_bonnet(c.load()) for c in captures[::3]], np.array([1.0, 0, 0]))
    found, true = body.picture[..., 3] > 127, bonnet_cover(*body.picture.shape[1::-1]) > 0.5
    assert (found & true).sum() > 0.93 * (found | true).sum()


def test_what_the_body_shows_does_not_reach_the_loss():
    rng, body = np.random.default_rng(0), Body(RED_QUARTER)
    image, alpha = rng.random((4, 24, 48), np.float32), rng.random((24, 48), np.float32)
    photo, other = rng.integers(255, size=(2, 3, 24, 48), dtype=np.uint8)
    other[:, :18] = photo[:, :18]
    rest = np.full((24, 48), 3000, np.uint16), tone_table(np.ones(3), NEUTRAL_EXPOSURE, np.ones((3, 1)), 48)
    a, b = (pulls_around(body, image, alpha, p, *rest, Weights(1, 0.1, 0.3, 0.3, 0.02)) for p in (photo, other))
    for ours, theirs in zip(a, b, strict=True):
        np.testing.assert_array_equal(ours, theirs)
    assert a.by_image[:, :16].any() and not a.by_image[:, 18:].any() and not a.by_alpha[18:].any()


@pytest.mark.parametrize("size", [(48, 24), (24, 12), (192, 96)])
def test_it_is_saved_and_drawn_at_any_size_clear_of_fog(size, tmp_path):
    replace(scene(), exposures={"front": replace(Exposure.ideal(), body=Body(RED_QUARTER))}).save(tmp_path / "a.scene")
    world, camera = Scene.load(tmp_path / "a.scene"), RIG.cameras[0].resized(*size)

    def render(world, camera):
        frame = observe(world, world.logged_state(0), Rig((camera,)), Weather(20))
        return [
            cv2.resize(part["front"], (24, 12), interpolation=cv2.INTER_AREA) for part in (frame.images, frame.observed)
        ]

    (image, observed), (bare, _) = render(world, camera), render(scene(), camera)
    assert (image[10:] == (200, 0, 0)).all() and np.allclose(observed[10:], 1) and (image[:8] == bare[:8]).all()
    raised = replace(camera, ego_from_sensor=pose(None, (0, 0, 1)) @ camera.ego_from_sensor)
    assert (render(world, raised)[0] == bare).all()


def test_a_reconstruction_keeps_the_bonnet_out_of_the_scene_whatever_the_optics():
    log = demo_log(frames=8, resolution=(160, 64), bonnet=True, distortion=(-0.2, 0.05, 0, 0, 0), readout_s=0.03)
    world, inside = reconstruct(log, steps=60, cameras=["front"], restore="off"), bonnet_cover(160, 64) == 1
    bare = replace(world, exposures={"front": replace(world.exposures["front"], body=None)})
    images = [observe(w, w.logged_state(6), w.rig.select(["front"])).images["front"] for w in (world, bare)]
    drawn, behind = (image[inside].astype(float) for image in images)
    assert abs(drawn - log.images["front"][6].load()[inside]).mean() < 5
    assert (drawn[:, 2] - drawn[:, 0]).mean() > 50 and (behind[:, 2] - behind[:, 0]).mean() < 15
