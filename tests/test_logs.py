import json

import kitti_by_hand as hand
import pytest

from drivesim.errors import InputError
from drivesim.logs.log import describe
from drivesim.logs.open import open_log


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    return open_log(hand.write_raw(tmp_path_factory.mktemp("log")))


def test_a_drive_is_found_from_above_and_several_are_listed(tmp_path):
    drive = hand.write_raw(tmp_path)
    assert open_log(str(tmp_path)).name == open_log(drive.parent).name == drive.name
    other = hand.write_raw(tmp_path, number=9)
    with pytest.raises(InputError, match=f"{drive.name}, {other.name}"):
        open_log(tmp_path)
    assert {open_log(tmp_path, sequence).name for sequence in ("9", "0009", other.name)} == {other.name}
    with pytest.raises(InputError, match="no sequence 4"):
        open_log(tmp_path, "4")


def test_what_is_no_log(tmp_path):
    archive = hand.put(tmp_path / "drive.zip")
    for path, cause in ((tmp_path, "not a driving log"), (tmp_path / "x", "no such"), (archive, "unpack")):
        with pytest.raises(InputError, match=cause):
            open_log(path)


def test_describe(log):
    summary = json.loads(json.dumps(describe(log)))
    assert (summary["frames"], summary["tracks"], summary["lidars"]) == (6, 1, ["velodyne"])
    assert summary["distance_m"] == pytest.approx(5.2)


def test_subset_keeps_the_rig_and_the_clock(log):
    part = log.subset(range(2, 4), ["image_03"])
    assert part.rig is log.rig and part.frames == {n: log.frames[n] for n in (2, 3)}
    assert list(part.images) == ["image_03"] and [scan.frame for scan in part.scans["velodyne"]] == [2, 3]
    assert part.tracks[0].path.times_s.tolist() == log.tracks[0].path.times_s[1:3].tolist()
    assert describe(part)["distance_m"] == pytest.approx(1.04)
    assert log.subset(range(1)).tracks == () and describe(log.subset()) == describe(log)


def test_subset_of_nothing(log):
    with pytest.raises(InputError, match="frames are 0 to 5"):
        log.subset(range(6, 9))
    with pytest.raises(InputError, match="no camera named rear"):
        log.subset(cameras=["rear"])
