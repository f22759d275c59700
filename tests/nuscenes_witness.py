"""What nuscenes-devkit reads from a download, by scene, as JSON. It runs in the devkit's environment: see .ci/run."""

import json
import sys
from pathlib import Path

from nuscenes import NuScenes
from nuscenes.utils.data_classes import LidarPointCloud
from nuscenes.utils.geometry_utils import transform_matrix
from pyquaternion import Quaternion


def shot(data, row):
    ego, mount = (
        data.get("ego_pose", row["ego_pose_token"]),
        data.get("calibrated_sensor", row["calibrated_sensor_token"]),
    )
    path = Path(data.get_sample_data_path(row["token"]))
    found = {"channel": row["channel"], "timestamp": row["timestamp"], "there": path.exists(), "boxes": {}}
    for name, record in (("ego", ego), ("mount", mount)):
        found[name] = transform_matrix(record["translation"], Quaternion(record["rotation"]))
    if row["sensor_modality"] == "lidar" and path.exists():
        cloud = LidarPointCloud.from_file(str(path))
        cloud.transform(found["mount"])
        found["points"] = cloud.points.T
    for box in data.get_boxes(row["token"]) if row["is_key_frame"] else ():
        box.translate(-found["ego"][:3, 3])
        box.rotate(Quaternion(ego["rotation"]).inverse)
        found["boxes"][data.get("sample_annotation", box.token)["instance_token"]] = box.corners().T, box.wlh
    return found | {"intrinsics": mount["camera_intrinsic"]}


if __name__ == "__main__":
    data, scenes = NuScenes("v1.0-mini", sys.argv[1], verbose=False), {}
    for row in data.sample_data:
        scene = data.get("scene", data.get("sample", row["sample_token"])["scene_token"])
        scenes.setdefault(scene["name"], []).append(shot(data, row))
    Path(sys.argv[2]).write_text(json.dumps(scenes, default=lambda array: array.tolist()))
