import gzip
import struct

import numpy as np
import pytest
import zstandard
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from drivesim import InputError, import_splats
from drivesim.raster.gaussian import harmonics
from drivesim.scene.edits import splat_look
from drivesim.scene.gaussians import COLOUR, LOG_SCALE, MEAN, OPACITY, QUATERNION, SHEEN
from drivesim.scene.splats import encoded, read_splats
from drivesim.scene.splats.note import Note

NAMES = ["x", "y", "z", "opacity"]
NAMES += [f"{name}_{k}" for name, count in (("scale", 3), ("rot", 4), ("f_dc", 3), ("f_rest", 9)) for k in range(count)]


def ply(table, form="binary_little_endian", newline="\n"):
    lines = ["ply", f"format {form} 1.0", "comment by hand", f"element vertex {len(table)}"]
    header = newline.join([*lines, *(f"property float {name}" for name in NAMES), "end_header", ""]).encode()
    if form == "ascii":
        return header + newline.join(" ".join(map(str, row)) for row in table).encode()
    return header + table.astype("<f4" if "little" in form else ">f4").tobytes()


def crate(count=2000):
    """1 wide, 2 high and 4 long in PLY's axes, and red at its front."""
    table = np.random.default_rng(0).uniform(-0.5, 0.5, (count, len(NAMES)))
    table[:, :3] = table[:, :3] * (1, 2, 4) + 7
    table[:, 3], table[:, 4:7], table[:, 11] = 3, table[:, 4:7] - 5, table[:, 2] - 7
    return table


def read(tmp_path, name, data):
    (tmp_path / name).write_bytes(data)
    return read_splats(tmp_path / name)[0]


def rotations(rows):
    return Rotation.from_quat(np.roll(rows[:, QUATERNION], -1, 1))


@pytest.fixture
def sample(shared):
    return shared / "logs/splats/test-splat.3-points-from-train.ply"


@pytest.mark.parametrize("suffix", [".splat", ".spz"])
def test_another_programs_three_formats_agree(sample, suffix):
    exact, packed = read_splats(sample)[0], read_splats(sample.with_suffix(suffix))[0]
    for columns, tolerance in ((MEAN, 1e-3), (LOG_SCALE, 0.04), (COLOUR, 0.005), (OPACITY, 0.11)):
        assert packed[:, columns] == pytest.approx(exact[:, columns], abs=tolerance)
    assert (rotations(exact).inv() * rotations(packed)).magnitude().max() < 0.03
    assert packed[:, SHEEN] == pytest.approx(exact[:, SHEEN] * (suffix == ".spz"), abs=0.04)


def test_our_files_hold_what_that_programs_do(sample, tmp_path):
    rows, _ = read_splats(sample)
    ours, theirs = (
        gzip.decompress(encoded(rows, Note(), ".spz")),
        gzip.decompress(sample.with_suffix(".spz").read_bytes()),
    )
    shapes = slice(16, 16 + 3 * 20)  # all but the header and the harmonics, of which it has more
    assert ours[:12] == theirs[:12] and ours[shapes] == theirs[shapes]
    ours, theirs = (
        read(tmp_path, "a.splat", encoded(rows, Note(), ".splat")),
        read_splats(sample.with_suffix(".splat"))[0],
    )
    ours, theirs = (found[found[:, 0].argsort()] for found in (ours, theirs))
    assert ours[:, :6] == pytest.approx(theirs[:, :6]) and ours[:, COLOUR] == pytest.approx(
        theirs[:, COLOUR], abs=0.004
    )
    assert (rotations(ours).inv() * rotations(theirs)).magnitude().max() < 0.03


@pytest.mark.parametrize("suffix", [".ply", ".splat", ".spz"])
def test_each_sample_imports_as_the_same_scene(sample, suffix):
    scene, (x, y, z) = import_splats(sample.with_suffix(suffix)), read_splats(sample)[0][:, MEAN].T
    means_m = np.concatenate([node.visual.rows()[:, MEAN] for node in (scene.ground, scene.static)])
    assert np.sort(means_m, 0) == pytest.approx(np.sort(np.stack([z, -x, -y], 1), 0), abs=1e-3)


@given(st.integers(0, 99), st.sampled_from([".ply", ".splat", ".spz"]), st.sampled_from([1, 600]))
def test_writing_loses_only_the_formats_rounding(tmp_path_factory, seed, suffix, spread):
    rng, folder = np.random.default_rng(seed), tmp_path_factory.getbasetemp()
    table = rng.uniform(-1, 1, (20, len(NAMES))) * np.repeat([10 * spread, 1, 0.9], [3, 11, 9])
    table[0, 7:11] = np.eye(4)[seed % 4]
    before = read(folder, "before.ply", ply(table))
    after = read(folder, f"after{suffix}", encoded(before, Note(), suffix))
    before, after = (rows[rows[:, 0].argsort()] for rows in (before, after))
    for columns, tolerance in ((MEAN, 1e-3), (LOG_SCALE, 1 / 32), (COLOUR, 0.004), (OPACITY, 0.011)):
        assert after[:, columns] == pytest.approx(before[:, columns], abs=1e-6 if suffix == ".ply" else tolerance)
    assert after[:, SHEEN] == pytest.approx(before[:, SHEEN] * (suffix != ".splat"), abs=1 / 256)
    assert (rotations(before).inv() * rotations(after)).magnitude().max() < (0.016 if suffix == ".splat" else 0.005)


def test_spz_4_holds_what_3_does(sample, tmp_path):
    old = gzip.decompress(sample.with_suffix(".spz").read_bytes())
    planes = [plane.tobytes() for plane in np.split(np.frombuffer(old[16:], "u1"), 3 * np.cumsum([9, 1, 3, 3, 4]))]
    streams = [zstandard.compress(plane) for plane in planes]
    table = b"".join(struct.pack("<QQ", len(s), len(p)) for s, p in zip(streams, planes, strict=True))
    new = struct.pack("<4sIIBBBBI12x", b"NGSP", 4, 3, 3, 12, 0, 6, 32) + table + b"".join(streams)
    assert (read(tmp_path, "new.spz", new) == read_splats(sample.with_suffix(".spz"))[0]).all()


def test_spz_2_by_hand(tmp_path):
    body = bytes([0, 16, 0, 0, 240, 255, 0, 8, 0, 255, 128, 128, 128, 160, 144, 128, 218, 128, 128])
    (row,) = rows = read(tmp_path, "a.spz", gzip.compress(struct.pack("<4sIIBBBB", b"NGSP", 2, 1, 0, 12, 0, 0) + body))
    assert row[:6] == pytest.approx([1, 1, -0.5, 0, -1, -2])
    assert rotations(rows).as_rotvec()[0] == pytest.approx([np.pi / 2, 0, 0], abs=0.02)


@pytest.mark.parametrize(("form", "newline"), [("ascii", "\n"), ("ascii", "\r\n"), ("binary_big_endian", "\r\n")])
def test_every_form_of_ply_gives_the_same(tmp_path, form, newline):
    assert (read(tmp_path, "A.PLY", ply(crate(5), form, newline)) == read(tmp_path, "b.ply", ply(crate(5)))).all()


def test_a_look_is_upright_centred_and_scaled(tmp_path):
    read(tmp_path, "a.ply", ply(crate()))
    look = splat_look(tmp_path / "a.ply", height_m=1)
    assert look.size_m == pytest.approx((2, 0.5, 1), abs=0.02)
    rows = look.node.visual.rows()
    assert np.corrcoef(rows[:2000, 0], rows[:2000, COLOUR][:, 0])[0, 1] > 0.99
    assert not rows[2000:, COLOUR].any()
    assert abs(look.node.lidar.rows()[:, MEAN]).max(0) == pytest.approx((1, 0.25, 0.5), abs=0.02)


def test_turning_keeps_a_gaussians_shape_and_sheen(tmp_path):
    before = read(tmp_path, "a.ply", ply(crate(1)))
    after = splat_look(tmp_path / "a.ply", up="x", forward="-y").node.visual.rows()[:1]
    box_from_file, view = np.array([[0, -1, 0], [0, 0, -1], [1, 0, 0]]), np.array([0.6, 0.48, -0.64])
    assert rotations(after).as_matrix() == pytest.approx(box_from_file @ rotations(before).as_matrix(), abs=1e-5)
    seen = [r[0, SHEEN].reshape(3, 3) @ harmonics(1, v)[1:] for r, v in ((before, view), (after, box_from_file @ view))]
    assert seen[1] == pytest.approx(seen[0], abs=1e-5)


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("a.ply", ply(crate(5))[:-1], "ends after 4 of its 5"),
        ("a.ply", ply(crate(5)).replace(b"scale_0", b"red"), "no scale_0, so it is a mesh or a point cloud"),
        ("a.ply", ply(crate(5)).replace(b"vertex 5", b"vertex 9999999999"), "limit is 4,000,000"),
        ("a.ply", ply(crate(5) * np.nan), "NaN"),
        ("a.splat", b"", "has 0 Gaussians"),
        ("a.splat", bytes(33), "multiple of 32"),
        ("a.spz", b"hello", "damaged, or not SPZ"),
        ("a.obj", b"", "ends in .ply, .splat, .spz"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_wrong_file_is_named_with_its_cause(tmp_path, name, data, cause):
    with pytest.raises(InputError, match=f"{name}: .*{cause}"):
        read(tmp_path, name, data)


@given(st.sampled_from(["ascii", "binary_little_endian"]), st.integers(0, 700), st.binary(min_size=1, max_size=4))
def test_damage_gives_finite_rows_or_a_message(tmp_path_factory, form, place, noise):
    data = ply(crate(3), form)
    try:
        rows = read(tmp_path_factory.getbasetemp(), "damaged.ply", data[:place] + noise + data[place + 2 :])
    except InputError as error:
        assert "damaged.ply: " in str(error)
    else:
        assert np.isfinite(rows).all()
