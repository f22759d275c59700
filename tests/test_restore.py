"""Restoration, on the demo street as degraded by the benchmark's code, which shares nothing with the weather's."""

import importlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from drivesim import InputError, Scene, Weather, observe, reconstruct
from drivesim.cli import main
from drivesim.demo.log import demo_log, demo_street
from drivesim.fitting.evidence import gather, in_memory
from drivesim.fitting.restore.diagnosis import align_screened, diagnose, screen
from drivesim.fitting.restore.flakes import trust
from drivesim.fitting.restore.noise import Noise
from drivesim.fitting.restore.remedy import View
from drivesim.geometry.boxes import OUTLINE
from drivesim.geometry.poses import invert, transform
from drivesim.state.findings import DEGRADATIONS, Finding, chosen_degradations, weather_of

FRAMES, FRAME, HELD_OUT = 10, 3, frozenset({3, 7})


@pytest.fixture(scope="module")
def bench():
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(Path(__file__).parents[1] / "benchmarks")
        importlib.import_module("degraded.rows")
        return importlib.import_module("degraded")


@pytest.fixture(scope="module")
def log():
    return in_memory(demo_log(frames=FRAMES, resolution=(320, 128)).subset(cameras=["front"]))


@pytest.fixture(scope="module")
def aligned(log):
    return align_screened(log, HELD_OUT, [])


@pytest.fixture(scope="module")
def degrade(bench, log):
    def degraded(row):
        arrays = bench.clips.record(log, demo_street(frames=FRAMES), bench.rows.ROWS.get(row, row))
        return bench.clips.replayed(log, arrays), arrays

    return degraded


@pytest.fixture(scope="module")
def foggy(degrade):
    return degrade("fog")[0]


@pytest.fixture(scope="module")
def defogged(foggy):
    return reconstruct(foggy, steps=60, holdout=4)


def front(scene, weather=None):
    return observe(scene, scene.logged_state(FRAME), scene.rig.select(["front"]), weather)


def psnr_db(scene, weather, log):
    return -10 * np.log10(np.mean((front(scene, weather).images["front"] / 255 - image_of(log) / 255) ** 2))


def image_of(log):
    return log.images["front"][FRAME].load()


def found_in(log, aligned, restore="auto"):
    remedies = diagnose(log, HELD_OUT, chosen_degradations(restore), aligned).remedies
    return {remedy.finding.name: remedy for remedy in remedies}


def test_names_are_certain_and_auto_looks_for_the_rest():
    assert chosen_degradations("off") == {}
    assert chosen_degradations(" Fog,dark") == chosen_degradations(["dark", "fog"]) == {"dark": True, "fog": True}
    assert chosen_degradations("auto,fog") == {name: name == "fog" for name in DEGRADATIONS}


@pytest.mark.parametrize("restore", ["", "mist", "off,fog", []])
def test_other_words_are_refused(restore, log):
    with pytest.raises(InputError, match="must be auto, off or some of"):
        reconstruct(log, restore=restore)


def test_an_actor_is_in_sight_if_any_of_its_box_is_and_not_when_it_is_well_behind(log, aligned):
    evidence, passed_over = gather(log, HELD_OUT, aligned), 0
    for photo in evidence.photos:
        for index in set(evidence.present(photo.time_s)) - set(evidence.in_sight(photo)):
            track, passed_over = evidence.tracks[index], passed_over + 1
            camera_from_box = invert(photo.world_from_camera) @ track.path.at(photo.time_s)
            assert not photo.camera.project(transform(camera_from_box, OUTLINE * np.add(track.size_m, 4)))[1].any()
    assert passed_over


def test_a_clean_log_is_left_exactly_as_it_is(log, aligned):
    ours, plain = diagnose(log, HELD_OUT, chosen_degradations("auto"), aligned), gather(log, HELD_OUT, aligned)
    assert not ours.remedies
    for a, b in zip(ours.photos, plain.photos, strict=True):
        assert np.array_equal(a.planes, b.planes) and (a.gain, a.sky) == (b.gain, None)


@pytest.mark.parametrize(("visibility_m", "airlight", "swing"), [(30, 0.45, 0), (60, 0.6, 0.3), (200, 0.8, 0)])
def test_visibility_is_measured_whatever_the_exposure(bench, degrade, aligned, visibility_m, airlight, swing):
    def light(shot):
        range_m = shot.street.view(shot.camera, shot.world_from_ego, shot.time_s).range_m
        kept = 0.05 ** (range_m[..., None] / visibility_m)
        return (bench.clips.clean(shot) * kept + airlight * (1 - kept)) * (1 + swing * np.sin(shot.frame / 3))

    found = found_in(degrade(bench.clips.Row(0, light))[0], aligned)
    assert list(found) == ["fog"]
    assert found["fog"].finding.weather["visibility_m"] == pytest.approx(visibility_m, rel=0.15)


def test_fog_is_measured_from_one_frame_and_not_without_a_lidar(foggy):
    scene = reconstruct(foggy, frames=range(1), steps=2)
    assert scene.recording.weather.visibility_m == pytest.approx(60, rel=0.15)
    blind = replace(foggy.subset(range(2)), scans={})
    assert not reconstruct(blind, steps=2, restore="fog").recording.findings


def test_a_foggy_scene_renders_as_recorded_or_clean(defogged, foggy, log):
    assert psnr_db(defogged, None, foggy) > 30
    clean_db, hazy_db, recorded_db = (psnr_db(defogged, w, log) for w in (Weather(), Weather(visibility_m=200), None))
    assert clean_db > recorded_db + 6 and clean_db > hazy_db > recorded_db  # haze takes the place of the fog


def test_what_the_fog_hid_is_unobserved(defogged, log):
    time_s, street = log.frames[FRAME], demo_street(frames=FRAMES)
    range_m = street.view(log.rig.sensors["front"], street.ego.at(time_s), time_s).range_m
    observed = front(defogged, Weather()).observed["front"]
    assert observed[range_m > 100].mean() < 0.3 and observed[range_m < 20].mean() > 0.8


def test_the_lidar_sees_clear_air_again(defogged, log):
    sweep = observe(defogged, defogged.logged_state(FRAME), defogged.rig.select(["lidar"]), Weather()).sweeps["lidar"]
    ours, true = sweep.scan(log.rig.lidars[0]), log.scans["lidar"][FRAME].load()
    means = [scan.intensity[abs(np.linalg.norm(scan.points_m, axis=1) - 12) < 3].mean() for scan in (ours, true)]
    assert means[0] == pytest.approx(means[1], rel=0.2)


def test_a_saved_scene_keeps_its_conditions(defogged, tmp_path):
    defogged.save(tmp_path / "fog.scene")
    assert Scene.load(tmp_path / "fog.scene").recording.findings == defogged.recording.findings
    for name, weather in (("recorded", []), ("clear", ["--weather", "clear"])):
        options = "--frames", "3:4", "--sensors", "front", *weather
        main(["render", str(tmp_path / "fog.scene"), "-o", str(tmp_path / name), *options])
    sizes = [sum(path.stat().st_size for path in (tmp_path / name).rglob("*.png")) for name in ("recorded", "clear")]
    assert 0 < sizes[0] < sizes[1]  # fog leaves less to store


def test_changes_in_the_recorded_weather_keep_to_the_logs_clock():
    later = [{"time_s": 2, "airlight": 0.4}, {"time_s": 6, "airlight": 0.8}]
    weather = weather_of([Finding("fog", "", {"visibility_m": 50, "later": later})], start_s=5)
    assert weather.later == ((1, Weather(visibility_m=50, airlight=0.8)),)


def test_a_dark_log_gives_a_normal_scene_that_can_be_darkened_again(degrade, log):
    dark = degrade("dark")[0]
    scene = reconstruct(dark, steps=40, holdout=4)
    weather = scene.recording.weather
    assert weather.brightness == pytest.approx(1 / 16, rel=0.2) and weather.white_electrons == pytest.approx(4000, 0.3)
    assert psnr_db(scene, Weather(), log) > 21 and psnr_db(scene, None, dark) > 30


@pytest.mark.parametrize("seed", range(3))
def test_noise_is_measured_on_a_ramp(bench, seed):
    rng = np.random.default_rng(seed)
    white_e, light = rng.uniform(300, 3000), np.tile(np.geomspace(0.01, 0.6, 400), (200, 1))
    noise = Noise.of([bench.clips.encoded((rng.poisson(light * white_e) + rng.normal(0, 3, light.shape)) / white_e)])
    assert noise.shot == pytest.approx(1 / white_e, rel=0.2)


def test_a_true_colour_is_drawn_as_the_mean_of_its_noisy_photos(bench, degrade):
    """Near black the sensor clips its noise, so the photos are on average paler than the scene."""

    def card(shot):
        return np.tile(np.linspace(0, 1, 128, dtype=np.float32)[:, None, None] ** 2.2, (1, 320, 3))

    dark = degrade(bench.clips.Row(0, bench.dark.sensed(card, white_e=1500)))[0]
    brightened, [remedy] = screen(dark, HELD_OUT, {"dark": False})
    true = bench.clips.encoded(card(None) / 16 / remedy.finding.weather["brightness"])[..., 1] / np.float32(255)
    view = View(*[None] * 8, exposure=np.array([1.0, 1, 1, 0, 0, 0]), gap_colour=None, thrift=0.0)
    (sensed, _), _ = remedy.degraded(view, (np.stack([true] * 4), true))
    shown = np.mean([capture.load() for capture in brightened.images["front"]], (0, 2, 3))[:24] / 255
    assert abs(sensed[1, :24, 0] - shown).mean() < 0.3 * abs(true[:24, 0] - shown).mean()


@pytest.mark.parametrize("row", ["snow", "rain"])
def test_weather_returns_are_rejected_and_the_rest_are_kept(degrade, row):
    log, arrays = degrade(row)
    cleared, [remedy] = screen(log, HELD_OUT, {"particles": False})
    assert f"{row}_mm_h" in remedy.finding.weather
    for before, after in zip(log.scans["lidar"], cleared.scans["lidar"], strict=True):
        kept = np.isin(*(np.ascontiguousarray(c.load().points_m).view("V12").ravel() for c in (before, after)))
        weather = arrays[f"lidar {before.frame} weather"]
        assert kept[weather].mean() < 0.07 and kept[~weather].mean() > 0.995


def test_a_flake_is_distrusted_but_a_bright_window_or_a_dark_speck_is_not():
    ours = np.random.default_rng(0).integers(58, 63, (3, 300, 400), np.uint8)
    photo, low = ours.copy(), ours.copy()
    photo[:, 50:56, 50:56] = photo[:, 100:160, 200:260] = 220
    photo[:, 200:206, 50:56] = low[:, 200:206, 50:56] = 0
    weights = trust(photo, low, ours)
    assert weights[50:56, 50:56].max() < 0.2
    assert weights[104:156, 204:256].min() == weights[190:].min() == 1


def test_a_mosaic_is_found_in_the_dark(bench, degrade):
    def mosaicked(shot):
        light = bench.clips.clean(shot)
        light[:, 1::2, 0] = light[:, ::2, 0]
        return light

    scene = reconstruct(degrade(bench.clips.Row(0, bench.dark.sensed(mosaicked)))[0], steps=150, restore="dark")
    slope = scene.exposures["front"].pattern[0, 0].astype(float)  # red's weight on the slope along x
    assert slope[:, 1::2].mean() < slope[:, ::2].mean() - 10


def test_snow_and_drops_stay_out_of_the_scene(degrade, log):
    snowy = degrade("snow")[0]
    restored, plain = (reconstruct(snowy, steps=70, holdout=4, restore=restore) for restore in ("auto", "off"))
    assert psnr_db(restored, Weather(), log) > psnr_db(plain, Weather(), log) + 1
    assert restored.recording.weather.lens_drops and "road" in restored.recording.findings[0].baked_in


def test_held_out_frames_clean_no_other(degrade):
    snowy = degrade("snow")[0]

    def spoiled(captures):
        return tuple(replace(c, load=captures[0].load) if c.frame in HELD_OUT else c for c in captures)

    other = replace(
        snowy, images={"front": spoiled(snowy.images["front"])}, scans={"lidar": spoiled(snowy.scans["lidar"])}
    )
    a, b = (screen(log, HELD_OUT, {"dark": True, "particles": True})[0] for log in (snowy, other))
    for frame in set(snowy.frames) - HELD_OUT:
        assert np.array_equal(a.images["front"][frame].load(), b.images["front"][frame].load())
        assert np.array_equal(a.scans["lidar"][frame].load().points_m, b.scans["lidar"][frame].load().points_m)
