import dataclasses
import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
from decoder_by_hand import array_by_hand, rows_by_hand
from scene_by_hand import scene_by_hand
from scipy import fft

from drivesim.errors import InputError
from drivesim.render.observe import observe
from drivesim.scene.gaussians import Gaussians
from drivesim.scene.graph import Scene

SCENE = scene_by_hand()


@pytest.fixture
def path(tmp_path):
    SCENE.save(tmp_path / "a.scene")
    return tmp_path / "a.scene"


def assert_same(a, b):
    """It walks every field, so one that is added to the scene but not to its file fails here."""
    if dataclasses.is_dataclass(a):
        assert type(a) is type(b)
        for field in dataclasses.fields(a):
            assert_same(getattr(a, field.name), getattr(b, field.name))
    elif isinstance(a, dict):
        assert_same(tuple(a.items()), tuple(b.items()))
    elif isinstance(a, tuple):
        for pair in zip(a, b, strict=True):
            assert_same(*pair)
    elif isinstance(a, np.ndarray):
        np.testing.assert_array_equal(a, b, strict=True)
    else:
        assert a == b


def test_the_drivable_area_is_kept(tmp_path):
    polygons_m = tuple(np.random.default_rng(0).normal(size=(corners, 2)) for corners in range(3, 15))
    scene = dataclasses.replace(SCENE, recording=dataclasses.replace(SCENE.recording, drivable=polygons_m))
    scene.save(tmp_path / "a.scene")
    assert_same(Scene.load(tmp_path / "a.scene").recording, scene.recording)


def rewrite(path, changes, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()} | changes
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, content in parts.items():
            if content is not None:
                archive.writestr(name, content)


def manifest(path):
    with zipfile.ZipFile(path) as archive:
        return json.loads(archive.read("scene.json"))


def npy(values):
    np.save(content := io.BytesIO(), values)
    return content.getvalue()


def refusal(path):
    with pytest.raises(InputError) as caught:
        Scene.load(path)
    assert str(caught.value).startswith(f"{path}: ") and "\n" not in str(caught.value)
    return str(caught.value).removeprefix(str(path))


def test_the_round_trip_is_exact_and_gives_the_same_bytes(path):
    loaded = Scene.load(path)
    assert_same(SCENE, loaded)
    loaded.save(path.with_name("b.scene"))
    assert path.with_name("b.scene").read_bytes() == path.read_bytes()


def test_a_loaded_scene_renders_as_the_original(path):
    before, after = (observe(scene, scene.logged_state(6, 1.0)) for scene in (SCENE, Scene.load(path)))
    assert before.images["front"].std() > 5 and before.sweeps["lidar"].range_m.any()
    assert_same((before.images, before.sweeps), (after.images, after.sweeps))


def test_a_file_of_version_1_still_opens():
    """Never write this file again: it stands for those on users' disks."""
    scene = Scene.load(Path(__file__).with_name("scene_version_1.zip"))
    assert scene.recording.frames == {5: 0.0, 6: 0.1, 7: 0.2, 9: 0.4}
    assert (scene.recording.name, list(scene.actors)) == ("Straße <1>", ["car/1", "unseen"])
    with np.load(Path(__file__).with_name("scene_version_1.zip")) as parts:
        assert_same(scene.ground.lidar.rows()[:, :3], parts["ground/lidar/means_m"])
        assert_same(scene.static.visual.rows(), rows_by_hand(parts["static/visual/rows.coded"]))
        assert_same(scene.static.lidar.rows(), rows_by_hand(parts["static/lidar/rows.coded"]))
        veils, rest, spectra = (
            array_by_hand(parts[f"exposures/0/{name}.coded"]) for name in ("veils", "pattern", "pattern_spectra")
        )
    assert_same(scene.exposures["front"].veils, veils)
    tiles = fft.idctn(20.0 * spectra, axes=(4, 5), norm="ortho").swapaxes(3, 4).reshape(4, 3, 32, 64)
    assert abs(scene.exposures["front"].pattern - rest - tiles[..., :48]).max() < 0.52


def test_a_long_and_restored_file_of_version_1_still_opens():
    """Never write this one again either. It is a few metres of the demo street, thinned out."""
    scene = Scene.load(Path(__file__).with_name("long_scene_version_1.zip"))
    assert (len(scene.recording.frames), list(scene.actors)[:3]) == (11, ["lead", "parked_0", "parked_1"])
    assert scene.recording.weather.visibility_m == 80 and scene.recording.findings[0].baked_in == "its soft light"
    assert [(min(own.recording.frames), own.static.visual.count) for own in scene.stretches] == [(0, 61), (3, 61)]
    for own in scene.stretches:
        smear = own.exposures["front"].smear
        assert (smear.paths == 1 / 256).all() and (smear.turns, smear.circle_rad, smear.linear) == (True, 0.002, True)
    assert scene.actors["lead"].node.visual.count and observe(scene, scene.logged_state(10)).images["front"].any()


def test_numpy_alone_reads_the_documented_fields(path):
    rows = SCENE.static.visual.rows()
    with np.load(path, allow_pickle=False) as parts:
        np.testing.assert_array_equal(parts["static/visual/means_m"], rows[:, :3], strict=True)
        np.testing.assert_array_equal(parts["static/visual/harmonics"][:, 1], rows[:, 17:20])  # green
        fields = {name.rpartition("/")[2].removesuffix(".coded") for name in parts.files}
    manual = (Path(__file__).parents[1] / "docs/scene-file.md").read_text("utf-8")
    assert not [name for name in [*fields, *manifest(path)] if f"{name}`" not in manual]


def test_parts_and_fields_of_a_later_release_are_passed_over(path):
    rewrite(path, {"coverage/cells.npy": npy(np.ones(3)), "scene.json": json.dumps(manifest(path) | {"map": 1})})
    assert_same(SCENE, Scene.load(path))


def test_a_newer_version_is_refused_whatever_its_layout(path):
    rewrite(path, {"scene.json": json.dumps({"format": "drivesim-scene", "version": 2})})
    assert "version 2" in refusal(path) and "upgrade" in refusal(path)


def test_files_that_are_no_scene(path, tmp_path):
    whole = path.read_bytes()
    assert "No such file" in refusal(tmp_path / "missing.scene")
    assert "is a folder" in refusal(tmp_path)
    for content, cause in [(b"", "empty"), (b"text" * 50, "not a scene"), (whole[:5000], "cut off")]:
        path.write_bytes(content)
        assert cause in refusal(path)
    np.savez(tmp_path / "other.npz", x=np.ones(3))
    assert "not a scene" in refusal(tmp_path / "other.npz")


def test_any_cut_is_refused_and_any_flipped_bit_is_refused_or_harmless(path):
    whole, rng, refused = path.read_bytes(), np.random.default_rng(0), 0
    for length in rng.integers(1, len(whole), 30):
        path.write_bytes(whole[:length])
        refusal(path)
    directory = whole.index(b"PK\x01\x02")
    for place in [*rng.integers(0, len(whole), 100), *rng.integers(directory, len(whole), 150), *range(-22, 40)]:
        damaged = bytearray(whole)
        damaged[place] ^= 1 << rng.integers(8)
        path.write_bytes(damaged)
        try:
            assert_same(SCENE, Scene.load(path))  # a date in the zip's headers, say
        except InputError:
            refused += bool(refusal(path))
    assert refused > 150


def vast_header():
    content = io.BytesIO()
    np.lib.format.write_array_header_1_0(content, {"descr": "<f4", "fortran_order": False, "shape": (10**12,)})
    return content.getvalue()


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("static/visual/colours", None, "missing"),
        ("static/visual/colours", npy(np.zeros((300, 3))), "type <f8"),
        ("static/visual/colours", npy(np.array([{}])), "type |O"),
        ("static/visual/colours", npy(np.zeros((299, 3), "f4")), "shape"),
        ("static/visual/colours", npy(np.full((300, 3), np.nan, "f4")), "not finite"),
        ("static/visual/opacity_logits", vast_header(), "size"),
        ("lidars/0/origins_m", npy(np.zeros((31, 2))), "shape"),
        ("responses/0/intensity_gains", npy(np.zeros((32, 3))), "shape"),
        ("terrain/heights_m", npy(np.zeros((1, 9))), "2 x 2"),
        ("ego/times_s", npy(np.zeros(4)), "does not rise"),
        ("cameras/0/ego_from_sensor", npy(np.zeros((4, 4))), "rigid"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_wrong_array_is_named(path, name, content, cause):
    rewrite(path, {f"{name}.npy": content})
    assert name in refusal(path) and cause in refusal(path)


def test_a_wrong_manifest_is_named(path):
    good = manifest(path)
    for change, cause in [
        ({"cameras": [good["cameras"][0] | {"width_px": 0}]}, "cameras.0.width_px"),
        ({"actors": good["actors"][:1] * 2}, "same name"),
        ({"frames": {}}, "frames"),
        ({"sky_colour": [0, 0, float("inf")]}, "sky_colour"),
    ]:
        rewrite(path, {"scene.json": json.dumps(good | change)})
        assert cause in refusal(path)


def test_compressed_parts_are_refused(path):
    rewrite(path, {}, zipfile.ZIP_DEFLATED)
    assert "compressed" in refusal(path)


def test_a_scene_that_could_not_be_loaded_does_not_replace_one_that_can(path):
    before = path.read_bytes()
    broken = dataclasses.replace(SCENE.static, lidar=Gaussians.from_rows(np.full((3, 13), np.nan)))
    with pytest.raises(InputError, match=r"static/lidar/means_m .* not finite"):
        dataclasses.replace(SCENE, static=broken).save(path)
    assert path.read_bytes() == before and list(path.parent.iterdir()) == [path]
