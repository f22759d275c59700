import gzip
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import sets_by_hand as hand
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import KDTree

from drivesim.errors import InputError
from drivesim.geometry.boxes import inside_box
from drivesim.logs.open import open_log
from drivesim.logs.pandaset import tables

TABLE = pd.DataFrame({"a": [1.5, 2.5], "name": ["é", "Car"], "n": [3, 4], "b": [0.5, np.pi], "still": [True, False]})


@pytest.mark.parametrize("protocol", [3, 4, 5])
@pytest.mark.parametrize("text", [object, "string[python]", "string[pyarrow]"])
def test_tables_read_as_pandas_reads_them(tmp_path, protocol, text):
    TABLE.astype({"name": text}).to_pickle(path := tmp_path / "00.pkl", protocol=protocol)
    assert {name: column.tolist() for name, column in tables.read_table(path).items()} == TABLE.to_dict("list")


def test_a_pickle_runs_nothing(tmp_path):
    class Calls:
        def __init__(self, *reduced):
            self.reduced = reduced

        def __reduce__(self):
            return self.reduced

    made = tmp_path / "made.npy"
    for call in (Calls(open, (str(made), "w")), Calls(np.save, (str(made), 1)), Calls(TABLE.to_pickle, (str(made),))):
        (tmp_path / "00.pkl").write_bytes(pickle.dumps(call))
        with pytest.raises(InputError, match=r"00\.pkl: (asks to run|is not a pickled pandas table)"):
            tables.read_table(tmp_path / "00.pkl")
        assert not made.exists()


@given(st.lists(st.tuples(st.integers(0, 10**6), st.integers(0, 255)), min_size=1, max_size=3))
def test_a_damaged_pickle_gives_a_table_or_a_message(tmp_path_factory, changes):
    content = bytearray(pickle.dumps(TABLE))
    for place, value in changes:
        content[place % len(content)] = value
    (path := tmp_path_factory.getbasetemp() / "damaged.pkl").write_bytes(content)
    try:
        assert all(len(column) == 2 for column in tables.read_table(path).values())
    except InputError as error:
        assert "damaged.pkl" in str(error)


def test_unpacking_stops_at_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "MAX_FILE_BYTES", 10_000)
    (path := tmp_path / "00.pkl.gz").write_bytes(gzip.compress(bytes(10**6)))
    with pytest.raises(InputError, match="10,001 bytes or more when unpacked"):
        tables.read_table(path)


def test_drifting_lidar_poses_change_no_ray(tmp_path):
    true = hand.pandaset_street()
    log = open_log(hand.write_pandaset(tmp_path, true, drift=hand.turn(2, (0.3, -0.5, 0.2), "x")))
    scan, fired = log.scans["pandar64"][4].load(), true.scans["pandar64"][4].load()
    assert np.sort(scan.points_m, 0) == pytest.approx(np.sort(fired.points_m, 0), abs=0.005)


def test_every_camera_of_a_frame_sees_its_boxes(shared):
    log = open_log(shared / "logs/pandaset")
    assert all(track.present(found[0].time_s) for track in log.tracks for found in log.images.values())


def test_the_real_frame_agrees_with_pandas_and_does_not_import_it(shared):
    folder = shared / "logs/pandaset/001"
    log, points = open_log(folder.parent, "1"), pd.read_pickle(folder / "lidar/00.pkl.gz")
    top, forward = (hand.in_world(log, name, found[0]) for name, found in log.scans.items())
    ranges_m = np.linalg.norm(log.scans["pandar64"][0].load().points_m, axis=1)
    listed_m = points[points.d == 1][list("xyz")].to_numpy()
    origin_m = np.median(listed_m - forward, axis=0)
    assert np.mean(abs(listed_m - forward - origin_m).max(1) < 0.002) > 0.9  # the rest are on movers
    assert KDTree(points[list("xyz")]).query(top + origin_m)[0].max() < 0.002
    assert len(top) > 0.99 * (points.d == 0).sum() and ranges_m.min() >= 1
    lidar = log.rig.lidars[0]
    assert (lidar.beams, round(lidar.columns, -1)) == (64, 1800)
    assert np.degrees(lidar.elevations_rad[[0, -1]]) == pytest.approx([14.9, -24.9], abs=0.3)

    cuboids = pd.read_pickle(folder / "annotations/cuboids/00.pkl.gz").set_index("uuid")
    assert {track.name for track in log.tracks} == set(cuboids.index[cuboids["cuboids.sensor_id"] != 1])
    is_car = pd.read_pickle(folder / "annotations/semseg/00.pkl.gz")["class"].to_numpy() == 13
    cars_m = points[is_car & (points.d == 0)][list("xyz")].to_numpy() - origin_m
    boxes = [
        inside_box(t.path.world_from_body[0], np.add(t.size_m, 0.1), cars_m) for t in log.tracks if t.label == "car"
    ]
    assert np.any(boxes, 0).mean() > 0.9
    code = f"import sys, drivesim; drivesim.open_log({str(folder)!r}); sys.exit('pandas' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
