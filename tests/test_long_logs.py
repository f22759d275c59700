"""A log reconstructed in stretches, against the demo street's truth."""

import os
import pickle
import zipfile
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
from viewer_by_hand import decoded

from drivesim import InputError, Scene, Weather, export, label, observe, reconstruct
from drivesim.demo.log import demo_log, demo_street
from drivesim.fitting.evidence import in_memory
from drivesim.geometry.poses import invert, pose
from drivesim.jobs import Pool, fingerprint
from drivesim.logs.ply import ply_vertices
from drivesim.scene import edits
from drivesim.scene.stretches.held import HeldFile
from drivesim.sim.site import Site
from drivesim.viewer.hiding import without
from drivesim.viewer.session import Session

FRAMES = 21


@pytest.fixture(scope="module")
def log():
    log = demo_log(frames=FRAMES, resolution=(160, 64)).subset(cameras=["front"])
    gains = np.geomspace(1.0, 0.55, FRAMES)  # an auto-exposure that drifts, so that stretches differ in brightness
    images = tuple(replace(c, load=lambda c=c: (c.load() * gains[c.frame]).astype("u1")) for c in log.images["front"])
    return in_memory(replace(log, images={"front": images}))


@pytest.fixture(scope="module")
def street():
    return demo_street(frames=FRAMES)


def in_stretches(log, kept, **options):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("drivesim.fitting.long.plan.CORE_FRAMES", 7)
        return reconstruct(log, **{"steps": 450, "holdout": 4, "restore": "off", "checkpoints": kept} | options)


@pytest.fixture(scope="module")
def kept(tmp_path_factory):
    return tmp_path_factory.mktemp("kept")


@pytest.fixture(scope="module")
def scene(log, kept):
    return in_stretches(log, kept)


@pytest.fixture
def path(scene, tmp_path):
    scene.save(tmp_path / "long.scene")
    return tmp_path / "long.scene"


def front(scene, state, weather=None):
    return observe(scene, state, scene.rig.select(["front"]), weather).images["front"]


def psnr_db(a, b):
    return -10 * np.log10(np.mean((a / 255 - b / 255) ** 2) + 1e-12)


def at_border(scene):
    return scene.logged_state(
        next(k for k, t in scene.recording.frames.items() if t == scene.stretches.records[1].start_s)
    )


def test_every_frame_matches_its_photo_and_its_sweep(scene, log, street):
    assert len(scene.stretches) == 3 and list(scene.recording.frames) == list(log.frames)
    assert scene.recording.held_out == (3, 7, 11, 15, 19)
    for frame in log.frames:
        assert psnr_db(front(scene, scene.logged_state(frame)), log.images["front"][frame].load()) > 25
    state, [lidar] = at_border(scene), log.rig.lidars
    found_m = observe(scene, state, scene.rig.select(["lidar"])).sweeps["lidar"].range_m
    true_m = street.sweep(lidar, street.ego, state.time_s).range_m
    assert np.median(abs(found_m - true_m)[(true_m > 0) & (true_m < 40)]) < 0.04


def test_poses_and_ground_are_as_true_across_borders_as_anywhere(scene, log, street):
    times_s = np.array(list(log.frames.values()))
    ours, true = (invert(ego.at(times_s[:-1])) @ ego.at(times_s[1:]) for ego in (scene.recording.ego, street.ego))
    assert abs(ours - true)[:, :3, 3].max() < 0.012  # the logged ones are off by 3 cm
    xy_m = street.ego.at(np.linspace(0.5, times_s[-1], 400))[:, :2, 3]
    errors_m = scene.terrain.height_m(xy_m) - street.ground_height_m(xy_m)
    assert abs(errors_m).max() < 0.08 and abs(np.diff(errors_m)).max() < 0.01


def test_an_actor_that_spans_stretches_has_one_track(scene, log, street):
    assert list(scene.actors)[: len(log.tracks)] == [track.name for track in log.tracks]
    true, times_s = {actor.track.name: actor for actor in street.actors}, np.array(list(log.frames.values()))
    errors_m = (scene.actors["lead"].track.path.at(times_s) - true["lead"].track.path.at(times_s))[:, :3, 3]
    assert abs(errors_m).max() < 0.15 and abs(np.diff(errors_m, axis=0)).max() < 0.05
    assert all(actor.parked == true[name].parked for name, actor in scene.actors.items() if name in true)
    for frame in (0, 10, 20):
        boxes = label(scene, scene.logged_state(frame), scene.rig.select(["front"]), dense=False).images["front"].boxes
        assert {found.box.name: found.box.instance for found in boxes}["lead"] == scene.instances["lead"]


@pytest.mark.parametrize("shift_m", [0, 2])
def test_nothing_pops_over_a_border(scene, shift_m):
    """In steps of a centimetre, wherever the mix of stretches changes."""
    state = at_border(scene)
    states = [replace(state, ego=state.ego.attached(pose(None, (x_m, shift_m, 0)))) for x_m in np.arange(-4, 4, 0.01)]
    chosen = [scene.stretches.way.choose(s.ego.at(s.time_s), s.time_s) for s in states]
    shares = np.array([sum(choice.weight for choice in choices if choice.stretch == 1) for choices in chosen])
    assert shares[0] == 0 and shares[-1] == 1 and abs(np.diff(shares)).max() < 0.1
    for k in (np.argmax(shares > 0), np.argmax(shares > 0.5), np.argmax(shares == 1)):
        assert psnr_db(front(scene, states[k - 1]), front(scene, states[k])) > 40


def test_stretches_agree_in_brightness_under_another_light(scene):
    ours, theirs = (front(own.scene, own.state, Weather(60)) for own in scene.near(at_border(scene)))
    assert ours[-16:].mean() == pytest.approx(theirs[-16:].mean(), rel=0.04)  # their photos differ by a fifth


def test_exposure_goes_by_the_place_when_the_ego_is_late(scene):
    state = replace(scene.logged_state(10), actors=(), sensor_times_s={})
    late = replace(state, time_s=state.time_s + 30, ego=state.ego.still(state.ego.at(state.time_s)))
    first, second = (front(scene, shown).mean() for shown in (state, late))
    assert first == pytest.approx(second, rel=0.04)  # the last photo is a quarter darker


def test_a_mover_that_a_stretch_hardly_saw_is_drawn_from_another_when_the_ego_is_late(scene):
    state, best = scene.logged_state(0), scene.actors["oncoming_0"].node.lidar
    late = replace(state, time_s=3.0, ego=state.ego.still(state.ego.at(0.0)))
    on_time, waiting = (scene.near(own)[0].scene.actors["oncoming_0"].node.lidar for own in (state, late))
    assert waiting.count == best.count > 4 * on_time.count


def test_a_far_car_that_is_part_of_the_scenery_is_drawn_only_once_it_has_moved(log, tmp_path, monkeypatch):
    monkeypatch.setattr("drivesim.fitting.long.poses.PARKED_WITHIN_M", 7.0)
    scene = in_stretches(log, tmp_path, steps=0)
    env = gym.make("R3EDrive-v0", scene=scene, sensors=[]).unwrapped
    env.reset(seed=0)
    state = replace(env.world_state, ego=scene.recording.ego, time_s=max(scene.recording.frames.values()))
    first, *_, last = scene.stretches.records
    far = next(track for track in state.actors if track.name in first.actors.keys() - last.actors.keys())
    assert far not in scene.near(state)[0].state.actors
    moved = replace(far, path=far.path.attached(pose(translation_m=(0, 1, 0))))
    assert scene.near(replace(state, actors=(moved,)))[0].state.actors == (moved,)


def test_a_frame_does_not_depend_on_what_is_loaded(scene, path):
    state, fresh = at_border(scene), Scene.load(path)
    assert not fresh.stretches.loaded.recent
    for other in (fresh, pickle.loads(pickle.dumps(fresh)), pickle.loads(pickle.dumps(scene))):
        np.testing.assert_array_equal(front(other, state), front(scene, state))


def test_a_fingerprint_tells_long_scenes_apart(scene, path):
    assert fingerprint(scene) == fingerprint(Scene.load(path)) != fingerprint(edits.remove(scene, "lead"))


def test_a_scene_outlives_its_file(scene, path, small_scene):
    loaded, state = Scene.load(path), scene.logged_state(20)
    loaded.save(path)  # over the file that it reads from
    sent = pickle.dumps(loaded)
    small_scene.save(path)
    np.testing.assert_array_equal(front(loaded, state), front(scene, state))
    with pytest.raises(InputError, match=r"long\.scene: has been replaced"):
        pickle.loads(sent)


def test_a_damaged_stretch_is_named_when_it_is_needed(path):
    with zipfile.ZipFile(path) as archive:
        entry = archive.getinfo("stretches/2.scene")
    with path.open("r+b") as file:
        file.seek(entry.header_offset + entry.file_size // 3)
        file.write(b"damage" * 100)
    loaded = Scene.load(path)
    front(loaded, loaded.logged_state(0))
    with pytest.raises(InputError, match=r"long\.scene \(stretch 2\): is damaged"):
        front(loaded, loaded.logged_state(20))


def test_a_file_that_is_written_over_in_place_is_not_misread(tmp_path):
    (path := tmp_path / "a").write_bytes(b"0123456789")
    held = HeldFile(path, os.open(path, os.O_RDONLY))
    assert held.read(2, 3) == b"234"
    path.write_bytes(b"9876")
    with pytest.raises(InputError, match="was written over"):
        held.read(2, 3)


def test_edits_hold_in_every_stretch_and_are_saved(scene, tmp_path):
    edited = edits.remove(edits.move(scene, "lead", left_m=3.5), "parked_3")
    edited.save(tmp_path / "edited.scene")
    loaded = Scene.load(tmp_path / "edited.scene")
    assert loaded.instances == edited.instances and "parked_3" not in loaded.actors
    for frame in (1, 19):
        before, after, again = (front(own, own.logged_state(frame)) for own in (scene, edited, loaded))
        assert psnr_db(before, after) < 40 and psnr_db(after, again) > 50


def test_the_viewer_can_hide_the_world_of_every_stretch(scene):
    hidden, state = without(scene, frozenset({"static", "ground", "sky"})), replace(at_border(scene), actors=())
    assert front(hidden, state).max() < 60 < front(scene, state).mean()


def test_the_viewers_eye_sees_the_stretch_that_it_has_flown_to(scene, path):
    picture, last_s = Session(scene, path).calls["picture"], scene.recording.frames[FRAMES - 1]
    eye = {"position_m": (scene.recording.ego.at(last_s) @ (2, 0, 1.6, 1))[:3].tolist(), "follows": False}
    settings = ({"time_s": time_s, "hidden_actors": list(scene.actors)} for time_s in (0, last_s))
    flown, driven = (decoded(picture({"eye": eye, "size_px": (96, 48), "setting": s})["image"]) for s in settings)
    assert psnr_db(flown, driven) > 50


def test_the_whole_world_holds_each_place_once(scene):
    def count(gaussians, from_m, to_m):
        return np.count_nonzero((gaussians.column(0) > from_m) & (gaussians.column(0) < to_m))

    owns = [own.static.lidar for own in scene.stretches]
    assert count(scene.static.lidar, -20, 5) == count(owns[0], -20, 5) > 1000
    assert count(scene.static.lidar, 28, 50) == count(owns[2], 28, 50) > 1000


def test_one_can_drive_from_end_to_end(scene, street):
    site, places_m = Site.of(scene), street.ego.at(np.linspace(0, 4, 100))[:, :2, 3] @ (1, 1j)
    assert site.road.margin_m.at(places_m).min() > 1 and site.road.observed.at(places_m).min() == 1
    assert site.road.margin_m.at(places_m - 6j).max() < 0  # the pavement
    assert np.median(site.road.clearance_m.at(places_m[:85] - 8.1j)) < 0.6  # the houses
    env = gym.make("R3EDrive-v0", scene=scene, sensors=["front"], resolution=(40, 16))
    observation, _ = env.reset(seed=0)
    for _ in range(60):
        observation, _, ended, _, info = env.step([float(np.clip(0.3 * observation["route"][3, 1], -1, 1)), 0.0])
        if ended:
            break
    assert info["outcome"] == "completed" and info["observed"] > 0.7


def test_two_workers_give_the_same_scene_as_one(log, tmp_path):
    for workers in (1, 2):
        scene = in_stretches(log, None, steps=9, pool=Pool(workers))
        scene.save(tmp_path / f"{workers}.scene")
    assert scene.stretches and (tmp_path / "1.scene").read_bytes() == (tmp_path / "2.scene").read_bytes()


def test_the_same_call_carries_on_from_its_checkpoints(scene, log, kept, path, tmp_path):
    [last] = [file for file in kept.glob("*/stretch.scene") if FRAMES - 1 in Scene.load(file).recording.frames]
    last.unlink()
    last.parent.rmdir()
    stages = set()
    in_stretches(log, kept, progress=lambda stage, _: stages.add(stage)).save(tmp_path / "again.scene")
    assert {stage.partition(":")[0] for stage in stages if ":" in stage} == {"Stretch 3 of 3"}
    assert (tmp_path / "again.scene").read_bytes() == path.read_bytes()


def test_a_cloud_holds_the_ground_of_every_stretch(scene, street, tmp_path):
    export(scene, tmp_path / "a.ply", "cloud", actors=False, voxel_m=0.4)
    table = ply_vertices((tmp_path / "a.ply").read_bytes(), 10**6)
    points_m, path_m = np.column_stack([table[axis] for axis in "xyz"]), street.ego.at(np.arange(FRAMES) / 5)[:, :3, 3]
    assert np.linalg.norm(points_m - path_m[:, None], axis=2).min(1).max() < 0.5
