import io
import tracemalloc
import zipfile
from dataclasses import replace

import numpy as np
import pytest
import zstandard
from decoder_by_hand import array_by_hand, rows_by_hand
from scene_by_hand import scene_by_hand
from scipy import fft
from scipy.spatial.transform import Rotation
from test_storage import assert_same, refusal, rewrite

from drivesim.errors import InputError
from drivesim.render.observe import observe
from drivesim.scene.coding.arrays import decode_array, encode_array
from drivesim.scene.coding.sets import decode_set, encode_set
from drivesim.scene.coding.spectra import analyse, synthesise
from drivesim.scene.gaussians import COLOUR, LOG_SCALE, MEAN, QUATERNION, SEEN_FROM, SHEEN, Gaussians, spatial_order
from drivesim.scene.graph import Scene
from drivesim.scene.snapping import snap
from drivesim.scene.snapping.sets import snap_lidar, snap_visual

EXACT = scene_by_hand()
SNAPPED = snap(EXACT)
ROWS = "static/visual/rows.coded"


@pytest.fixture
def path(tmp_path):
    SNAPPED.save(tmp_path / "a.scene")
    return tmp_path / "a.scene"


def part(path, name):
    with zipfile.ZipFile(path) as archive:
        return archive.read(name)


def cloud(count, columns, centre_m=0.0):
    rng = np.random.default_rng(count)
    rows = rng.normal(0, 1, (count, columns))
    rows[:, MEAN] = rng.uniform(0, 4, (count, 3)) + centre_m
    rows[:, LOG_SCALE] -= 3
    rows[:, 11:] *= 0.2
    return rows[spatial_order(rows[:, MEAN])].astype(np.float32)


def snapped(rows, level=False):
    gaussians = Gaussians.from_rows(rows)
    return snap_visual(gaussians, lambda _: 0.01, level) if rows.shape[1] == 26 else snap_lidar(gaussians, level)


def size(gaussians):
    return sum(map(len, encode_set(gaussians)))


def test_a_snapped_scene_is_saved_exactly_and_again_as_the_same_bytes(path):
    loaded = Scene.load(path)
    assert_same(SNAPPED, loaded)
    loaded.save(path.with_name("b.scene"))
    assert path.with_name("b.scene").read_bytes() == path.read_bytes()
    assert len(part(path, ROWS)) < EXACT.static.visual.rows().nbytes / 4


def test_all_that_reconstruct_fits_is_coded(small_scene, path):
    small_scene.save(path)
    assert_same(small_scene.static, Scene.load(path).static)
    with np.load(path) as parts:
        assert ROWS in parts.files
        assert not [name for name in parts.files if name.endswith("means_m") and len(parts[name])]


def test_snapping_hardly_changes_an_image_or_a_sweep():
    before, after = (observe(scene, scene.logged_state(6, 1.0)) for scene in (EXACT, SNAPPED))
    assert 0 < np.sqrt(np.mean((before.images["front"] - after.images["front"].astype(float)) ** 2)) < 2
    ranges_m = [frame.sweeps["lidar"].range_m for frame in (before, after)]
    hit = ranges_m[0] > 0
    assert hit.mean() > 0.2 and np.mean(hit != (ranges_m[1] > 0)) < 0.01
    assert np.median(abs(ranges_m[0] - ranges_m[1])[hit]) < 0.02


def test_the_manual_is_enough_to_decode(path):
    for name, gaussians in ("static/visual", SNAPPED.static.visual), ("ground/lidar", SNAPPED.ground.lidar):
        assert_same(rows_by_hand(part(path, f"{name}/rows.coded")), gaussians.rows())
    assert_same(array_by_hand(part(path, "exposures/0/veils.coded")), SNAPPED.exposures["front"].veils)


@pytest.mark.parametrize("columns", [26, 15])
@pytest.mark.parametrize(("count", "centre_m"), [(1, 0), (16, -7), (1001, 3e3), (1002, -2e5), (33_000, 0)])
def test_sets_of_any_length_and_anywhere_decode_exactly(columns, count, centre_m):
    rows = cloud(count, columns, centre_m)
    gaussians = snapped(rows, level=count % 2)
    assert_same(decode_set(encode_set(gaussians), rows.shape, rows.dtype), gaussians)
    assert abs(gaussians.rows() - rows)[:, MEAN].max() < 0.01


def test_distance_from_the_origin_and_dropping_rows_cost_nothing():
    near, far = snapped(cloud(5000, 26)), snapped(cloud(5000, 26, 4000.0))
    assert size(far) < 1.01 * size(near)
    assert size(near.take(np.arange(0, 5000, 2))) < 0.53 * size(near)


@pytest.mark.parametrize("value", [0.1, 1e-30, 1e30, np.nan])
@pytest.mark.parametrize("column", [0, 12, 24])
def test_one_value_off_the_grid_is_noticed(column, value):
    rows = SNAPPED.static.visual.rows()
    rows[77, column] = value
    assert encode_set(Gaussians.from_rows(rows)) is None


@pytest.mark.parametrize("columns", [26, 15])
def test_renamed_axes_keep_the_shape_and_a_discs_normal(columns):
    rows = cloud(2000, columns)
    both = rows, snapped(rows).rows()
    turns = [Rotation.from_quat(np.roll(own[:, QUATERNION], -1, 1)).as_matrix() for own in both]
    axes = [turn * np.exp(own[:, None, LOG_SCALE]) for turn, own in zip(turns, both, strict=True)]
    before, after = (own @ own.mT for own in axes)
    errors = np.linalg.norm(after - before, axis=(1, 2)) / np.linalg.norm(before, axis=(1, 2))
    assert np.median(errors) < 0.05 and errors.max() < 0.25
    if columns == 15:
        assert abs((turns[0][..., 2] * turns[1][..., 2]).sum(1)).min() > 0.998


def test_only_shadows_are_black_and_only_guesses_are_seen_from_nowhere():
    rows = cloud(600, 26)
    rows[:, 11:] *= 0.01
    rows[::3, COLOUR] = rows[::3, SHEEN] = rows[::2, SEEN_FROM] = 0
    gaussians = snapped(rows)
    for columns in COLOUR, SEEN_FROM:
        assert_same(gaussians.rows()[:, columns].any(1), rows[:, columns].any(1))
    assert ((gaussians.rows() * rows)[1::2, SEEN_FROM].sum(1) > 0).all() and encode_set(gaussians)


@pytest.mark.parametrize("dtype", ["?", "i1", "u1", "<i2", "<f4", "<f8"])
def test_arrays_decode_exactly(dtype):
    rng = np.random.default_rng(0)
    values = rng.integers(-(2**23), 2**23, (301, 3, 299)) * (rng.random((301, 3, 299)) < 0.3)
    values = (values / 2.0 ** rng.integers(0, 17, 299) if "f" in dtype else values).astype(dtype)
    assert_same(decode_array(encode_array(values), values.shape, values.dtype), values)


def test_a_mosaic_is_kept_in_a_small_part_of_its_size(path):
    y, x = np.indices((150, 200))
    waves = np.cos(2.9 * x + 1e-3 * x * y + np.arange(12).reshape(4, 3, 1, 1)) * 30
    pattern = np.rint(waves).astype(np.int8)
    spectra = analyse(pattern)
    by_scipy = fft.dctn(pattern[1, 2, 32:64, 64:96].astype(float), norm="ortho") / 20
    assert abs(spectra[1, 2, 1, 2] - by_scipy).max() < 0.51
    assert (synthesise(spectra, 150, 200) - waves).std() < 0.15 * waves.std()
    scene = snap(replace(EXACT, exposures={"front": replace(EXACT.exposures["front"], pattern=pattern)}))
    scene.save(path)
    assert_same(scene, Scene.load(path))
    assert sum(len(part(path, f"exposures/0/pattern{end}.coded")) for end in ("", "_spectra")) < pattern.size / 6


def test_what_compresses_beyond_the_bound_is_padded_to_it(path):
    same = Gaussians.from_rows(np.repeat(SNAPPED.static.visual.rows()[:1], 20_000, 0))
    replace(SNAPPED, static=replace(SNAPPED.static, visual=same)).save(path)
    assert len(part(path, ROWS)) == same.rows().nbytes / 128
    assert_same(Scene.load(path).static.visual, same)


def coded(shape, *blocks):
    content = io.BytesIO()
    np.lib.format.write_array_header_1_0(content, {"descr": "<f4", "fortran_order": False, "shape": shape})
    return (
        b"coded\n" + content.getvalue() + np.array([len(blocks), *map(len, blocks)], "<u4").tobytes() + b"".join(blocks)
    )


def streams(length, filling):
    return zstandard.compress(np.full(25, length, "<u4").tobytes() + filling * (25 * length), 1)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (lambda: coded((10**9, 26), b"x"), "128 times"),
        (lambda: coded((-5, 26), b"x"), "empty"),
        (lambda: coded((20, 15), b"x"), "shape"),
        (lambda: coded((20, 26)), "number of blocks"),
        (lambda: coded((20, 26), *[b""] * 999), "too many blocks"),
        (lambda: coded((20, 26), b"not zstd"), "cannot be decoded"),
        (lambda: coded((20, 26), streams(1, b"\1")), "ends early"),
        (lambda: coded((20, 26), streams(100, b"\xff")), "ends early"),
        (lambda: coded((20, 26), streams(1 << 21, b"\0")), "more bytes"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_wrong_coded_part_is_named_before_it_takes_memory(path, content, cause):
    Scene.load(path)
    rewrite(path, {ROWS: content()})
    tracemalloc.start()
    try:
        message, (_, peak) = refusal(path), tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert "static/visual/rows" in message and cause in message and peak < 10e6


def test_coded_parts_with_wrong_bytes_and_right_checksums_are_refused_or_finite(path):
    rng, refused = np.random.default_rng(0), 0
    for name in ROWS, "exposures/0/veils.coded":
        whole = part(path, name)
        for _ in range(40):
            damaged = bytearray(whole)
            damaged[134 + int((len(whole) - 134) * rng.random() ** 3)] ^= 1 << rng.integers(8)
            rewrite(path, {name: bytes(damaged)})
            try:
                scene = Scene.load(path)
                assert (
                    np.isfinite(scene.static.visual.groups).all() and np.isfinite(scene.exposures["front"].veils).all()
                )
            except InputError:
                refused += 1
        rewrite(path, {name: whole})
    assert refused > 40
