from dataclasses import replace

import numpy as np
import pytest

from drivesim.demo.log import demo_log
from drivesim.evaluate.perception import Box2D, Box3D, Thresholds
from drivesim.evaluate.perception.detections import SCORED, class_of
from drivesim.evaluate.perception.drives import sample_of
from drivesim.evaluate.perception.lidar import detect_in_scans
from drivesim.evaluate.perception.matching import Item
from drivesim.evaluate.perception.tally import BANDS, Tally
from drivesim.geometry.boxes import inside_box
from drivesim.geometry.poses import euler_from_rotation, invert, transform
from drivesim.state.frame import Scan
from drivesim.state.world import WorldState


@pytest.mark.parametrize("seed", range(12))
def test_ap_is_that_of_pycocotools(seed):
    """With crowded boxes, tied scores, and small boxes that do not count: COCO's area range does the same."""
    coco = pytest.importorskip("pycocotools.coco", reason="needs pycocotools")
    from pycocotools.cocoeval import COCOeval

    rng, least_area = np.random.default_rng(seed), 500 * (seed % 2)
    rows, items = ([], []), ({}, {})
    for image in range(1, 9):
        true = np.hstack([rng.uniform(0, 40, (5, 2)), rng.uniform(10, 50, (5, 2))])[: rng.integers(6)]
        classes = rng.integers(2, size=len(true))
        picks = rng.integers(len(true), size=rng.integers(9)) if len(true) else []
        noisy = [*abs(true[picks] + rng.normal(0, 2, (len(picks), 4))), *rng.uniform(5, 50, (2, 4))]
        for side, (boxes, kinds) in enumerate([(true, classes), (noisy, [*classes[picks], 0, 1])]):
            items[side][image, "front"] = listed = []
            for (x, y, w, h), k in zip(boxes, kinds, strict=True):
                box = Box2D("front", SCORED[k], round(rng.random(), 1), (x, y, x + w, y + h))
                listed.append(Item(box, SCORED[k], counts=bool(w * h >= least_area)))
                row = {"image_id": image, "category_id": k, "bbox": [x, y, w, h], "area": w * h, "score": box.score}
                rows[side].append(row | {"id": len(rows[side]) + 1, "iscrowd": 0})
    truth = coco.COCO()
    images, categories = [{"id": k} for k in range(1, 9)], [{"id": 0}, {"id": 1}]
    truth.dataset = {"info": {}, "images": images, "categories": categories, "annotations": rows[0]}
    truth.createIndex()
    judge = COCOeval(truth, truth.loadRes(rows[1]), "bbox")
    judge.params.areaRng = [[least_area, 1e10]]
    judge.evaluate(), judge.accumulate()
    ours = Tally("2d", items[1], items[0], Thresholds()).precisions()
    wanted = judge.eval["precision"][..., 0, -1].mean(1).T
    assert 0.05 < wanted.mean() < 0.9
    np.testing.assert_allclose([ours[name] for name in SCORED], wanted, atol=1e-12)


def car(x_m, score=1.0):
    return Item(Box3D("car", score, (x_m, 0, 0), (4, 2, 1.5)), "vehicle", complex(x_m))


def test_3d_ap_and_bands_by_hand():
    view, targets = (0, ""), [car(10), car(20), car(40), car(60)]
    tally = Tally("3d", {view: [car(10.2, 0.9), car(21.5, 0.8), car(40, 0.4)]}, {view: targets}, Thresholds())
    # Precision is 1 up to recall 0.75 at 2 and 4 m, and nuScenes counts the 90 hundredths above 0.1.
    # At 0.5 and 1 m it is 1 below recall 0.25, and rises from 1/2 there to 2/3 at 0.5.
    tight = (14 * 0.9 + (np.linspace(1 / 2, 2 / 3, 26) - 0.1).sum()) / 90 / 0.9
    np.testing.assert_allclose(tally.precisions()["vehicle"], [65 / 90, tight, tight, 65 / 90])
    assert [tally.recall(band) for band in BANDS.values()] == [1, 1, 0, 0] and tally.recall() == 0.5
    assert [tally.precisions(band)["vehicle"][0] for band in BANDS.values()] == pytest.approx([1, 1, 1, 0])


def test_a_bicycle_holds_its_rider_only_in_3d():
    assert class_of(Box3D("Bicycle", 1, (0, 0, 0), (1, 1, 1))) == "person"
    assert [class_of(Box2D("a", name, 1, (0, 0, 1, 1))) for name in ("bicycle", "Van")] == ["bicycle", "vehicle"]


def test_the_lidar_detector_finds_the_ray_cast_street_s_traffic():
    log = demo_log(frames=8, resolution=(16, 8), pose_noise=0)
    found, targets, turns_rad = {}, {}, []
    for capture in log.scans["lidar"][::2]:
        sample = sample_of(0, True, WorldState(capture.time_s, log.ego), log.rig, {}, {"lidar": capture.load()})
        view, points_m = (capture.frame, ""), sample.points_m("lidar")
        found[view], targets[view] = [Item(box, class_of(box)) for box in detect_in_scans(sample)], []
        for track in log.tracks:
            pose = invert(sample.world_from_ego) @ track.path.at(sample.time_s)
            box = Box3D(track.label, 1, pose[:3, 3], track.size_m, euler_from_rotation(pose)[2])
            targets[view].append(Item(box, class_of(box), counts=inside_box(pose, track.size_m, points_m).sum() > 50))
            near = [i.box for i in found[view] if np.linalg.norm(i.box.centre_m - pose[:3, 3]) < 1]
            turns_rad += [other.yaw_rad - box.yaw_rad for other in near if other.label == "car"]
    tally = Tally("3d", found, targets, Thresholds())
    assert len(tally.due) > 12 and tally.recall() > 0.85 and sum(map(len, tally.false.values())) < len(tally.due) / 5
    assert np.median(abs(np.sin(turns_rad))) < 0.05

    nothing = Scan(np.zeros((0, 3)), *np.zeros((3, 0)))  # as when a frame is dropped
    assert detect_in_scans(replace(sample, scans={"lidar": nothing})) == []

    # The ego's motion is taken out: each point lies where the pose of its own moment puts it.
    lidar, scan = log.rig.lidars[0], sample.scans["lidar"]
    in_world_m = transform(log.ego.at(sample.time_s + scan.offsets_s) @ lidar.ego_from_sensor, scan.points_m)
    np.testing.assert_allclose(transform(sample.world_from_ego, points_m), in_world_m, atol=2e-3)
