"""What nuscenes-devkit makes of data sets, as JSON. It runs in the devkit's own environment: see .ci/run."""

import json
import sys
import tempfile
from pathlib import Path

import matplotlib
import numpy as np
from nuscenes import NuScenes
from nuscenes.eval.common.config import config_factory
from nuscenes.eval.common.loaders import load_gt
from nuscenes.eval.detection.data_classes import DetectionBox
from nuscenes.eval.detection.evaluate import DetectionEval
from nuscenes.utils.data_classes import LidarPointCloud, LidarSegPointCloud
from nuscenes.utils.geometry_utils import points_in_box, view_points

matplotlib.use("agg")


def keyframe(data, sample):
    found = {"frame": sample["frame"], "boxes": {}, "pixels": {}}
    for channel, token in sample["data"].items():
        path, boxes, intrinsics = data.get_sample_data(token)
        for box in boxes:
            note = data.get("sample_annotation", box.token)
            name = data.get("instance", note["instance_token"])["name"]
            if intrinsics is not None:
                pixels = view_points(box.corners(), intrinsics, True)[:2]
                found["pixels"][f"{channel} {name}"] = [*pixels.min(1), *pixels.max(1)]
                continue
            points = LidarPointCloud.from_file(path).points[:3]
            found["boxes"][name] = note | {"velocity": data.box_velocity(box.token).tolist()}
            if points.size:
                labels = LidarSegPointCloud(path, f"{data.dataroot}/{data.get('lidarseg', token)['filename']}").labels
                inside = [data.lidarseg_idx2name_mapping[k] for k in labels[points_in_box(box, points)]]
                found["boxes"][name]["own_points"] = inside.count(box.name)
                noise = labels == data.lidarseg_name2idx_mapping["noise"]
                found["noise_ranges"] = np.linalg.norm(points[:, noise], axis=0).tolist()
    return found


def score_of_the_truth(data, folder):
    results = load_gt(data, "mini_val", DetectionBox).serialize()
    for boxes in results.values():
        boxes[:] = [box | {"detection_score": 1.0} for box in boxes if box["num_pts"]]
    (folder / "results.json").write_text(json.dumps({"meta": {}, "results": results}, default=list))
    settings = config_factory("detection_cvpr_2019")
    judged = DetectionEval(data, settings, str(folder / "results.json"), "mini_val", str(folder), verbose=False)
    return judged.evaluate()[0].mean_dist_aps


def judge(root, folder):
    data = NuScenes("v1.0-mini", root, verbose=False)
    last = data.sample[-1]
    merged, lags_s = LidarPointCloud.from_file_multisweep(data, last, "LIDAR_TOP", "LIDAR_TOP", nsweeps=6)
    if merged.nbr_points():
        data.render_sample(last["token"], show_lidarseg=True, out_path=str(folder / "sample.png"), verbose=False)
    high = merged.points[:3, merged.points[2] > 1]
    return {
        "keyframes": [keyframe(data, sample) for sample in data.sample],
        "lags_s": np.unique(lags_s.round(3)).tolist(),
        "high_points_forward_m": [float(high[1].min()), float(high[1].max())] if high.size else [],
        "average_precision": score_of_the_truth(data, folder),
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        Path(sys.argv[1]).write_text(json.dumps([judge(root, Path(scratch)) for root in sys.argv[2:]]))
