"""Open one scene of a generated table set as large as nuScenes trainval. It needs 2.5 GB in the temporary folder.

python benchmarks/nuscenes_tables.py
"""

import json
import resource
import tempfile
import time
from pathlib import Path

from drivesim.logs.open import open_log

SCENES, SAMPLES, INSTANCES = 850, 40, 34
ROWS_PER_SAMPLE = {"LIDAR_TOP": 10} | {f"CAM_{k}": 6 for k in range(6)} | {f"RADAR_{k}": 6 for k in range(5)}
PLACED = {
    "translation": [411.4449780367985, 1181.2631893914647, 0.0],
    "rotation": [0.5720093912295269, -0.002216202910524616, 0.011491368029605502, -0.8201635771300098],
}


def token(*key):
    """`@@@@` stands for the scene's number, so that one scene's text serves for all."""
    return "@@@@" + "-".join(map(str, key)).ljust(28, "x")


def scene_tables():
    tables = {"scene": [{"token": token("scene"), "name": "scene-@@@@"}]}
    tables["instance"] = [{"token": token("instance", k), "category_token": "car"} for k in range(INSTANCES)]
    tables["calibrated_sensor"] = [
        {
            "token": token(name),
            "sensor_token": name,
            **PLACED,
            "camera_intrinsic": [[1266, 0, 816], [0, 1266, 491], [0, 0, 1]],
        }
        for name in ROWS_PER_SAMPLE
    ]
    tables |= {"sample": [], "sample_data": [], "ego_pose": [], "sample_annotation": []}
    links = {"prev": token("before"), "next": token("after")}
    for sample in range(SAMPLES):
        own, key_us = token("sample", sample), 1532402927647951 + 500_000 * sample
        tables["sample"].append({"token": own, "timestamp": key_us, "scene_token": token("scene"), **links})
        for k in range(INSTANCES):
            row = {"token": token("box", sample, k), "sample_token": own, "instance_token": token("instance", k)}
            row |= {"visibility_token": "4", "attribute_tokens": [token("parked")], "size": [1.9, 4.6, 1.7]}
            tables["sample_annotation"].append(row | PLACED | links | {"num_lidar_pts": 5, "num_radar_pts": 0})
        for name, count in ROWS_PER_SAMPLE.items():
            for k in range(count):
                row = {"token": token(name, sample, k), "timestamp": key_us - 500_000 * k // count}
                tables["ego_pose"].append(row | PLACED)
                file = f"sweeps/{name}/n015-2018-07-24-11-22-45+0800__{name}__{row['timestamp']}.jpg"
                row |= {"sample_token": own, "ego_pose_token": row["token"], "calibrated_sensor_token": token(name)}
                row |= {"fileformat": "jpg", "is_key_frame": not k, "height": 900, "width": 1600, "filename": file}
                tables["sample_data"].append(row | links)
    return tables


def write(folder):
    folder.mkdir()
    kinds = {"LID": "lidar", "CAM": "camera", "RAD": "radar"}
    sensors = [{"token": name, "channel": name, "modality": kinds[name[:3]]} for name in ROWS_PER_SAMPLE]
    (folder / "sensor.json").write_text(json.dumps(sensors))
    (folder / "category.json").write_text(json.dumps([{"token": "car", "name": "vehicle.car"}]))
    for name, rows in scene_tables().items():
        text = json.dumps(rows, indent=0)[1:-1].encode()
        with (folder / f"{name}.json").open("wb") as file:
            for scene in range(SCENES):
                file.write((b"," if scene else b"[") + text.replace(b"@@@@", b"%04d" % scene))
            file.write(b"]")
        print(f"{name}: {len(rows) * SCENES:,} rows, {len(text) * SCENES / 1e6:.0f} MB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as root:
        write(Path(root) / "v1.0-trainval")
        start_s, start_cpu_s = time.perf_counter(), time.process_time()
        log = open_log(root, "scene-0700")
        wall_s, cpu_s = time.perf_counter() - start_s, time.process_time() - start_cpu_s
    print(f"{len(log.frames)} frames and {len(log.tracks)} tracks in {wall_s:.1f} s, {cpu_s:.1f} s of CPU time")
    print(f"peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MB, on Linux")
