"""Small stand-ins for the files that the manual names. All show the demo street, or are the repository's own."""

import re
import shutil
from dataclasses import replace
from functools import partial

import bags_by_hand
import sets_by_hand
import waymo_by_hand
from folder_by_hand import write_folder
from manual_blocks import ROOT
from test_bags import ros1_street
from test_waymo_street import recorded

import drivesim
from drivesim.demo.log import demo_log, demo_rig, demo_street
from drivesim.state.frame import Frame
from drivesim.state.world import WorldState
from drivesim.writers.kitti import write_kitti

FRAMES, RESOLUTION, STEPS = 12, (96, 40), 8
EXAMPLES = "agents", "configs", "scenes", "sensors"  # always there, as in a clone


def kitti(path, _):
    """With the names that KITTI's sensors and actors get."""
    street, rig = demo_street(frames=FRAMES), demo_rig(RESOLUTION)
    cameras = tuple(replace(camera, name=f"image_0{k}") for k, camera in enumerate(rig.cameras[:2], 2))
    lidar = replace(rig.lidars[0], name="velodyne", columns=256)
    names = {"lead": "van_0", "parked_1": "car_4"}
    tracks = tuple(replace(track, name=names.get(track.name, track.name)) for track in street.tracks)

    def frame(time_s):
        images = {camera.name: street.image(camera, street.ego.at(time_s), time_s) for camera in cameras}
        sweeps = {lidar.name: street.sweep(lidar, street.ego, time_s)}
        return Frame(WorldState(time_s, street.ego, tracks), images, sweeps)

    frames = ((k, frame(k / 5)) for k in range(FRAMES))
    drive = write_kitti(path.with_name("written"), replace(rig, cameras=cameras, lidars=(lidar,)), frames)
    drive.rename(drive.with_name("2011_09_26_drive_0005_sync")).parent.rename(path)


def town(path, made):
    drivesim.reconstruct(drivesim.open_log(made("2011_09_26")), steps=STEPS, holdout=4).save(path)


def demo(path, _):
    path.mkdir()
    drivesim.reconstruct(demo_log(frames=FRAMES, resolution=RESOLUTION), steps=STEPS, holdout=8).save(
        path / "demo.scene"
    )


def nuscenes(path, _):
    sets_by_hand.write_nuscenes(path, sets_by_hand.nuscenes_street())
    table = path / "v1.0-mini/scene.json"
    table.write_text(table.read_text().replace("scene-0007", "scene-0061"))


def bag(path, _):
    shortened = [one._replace(topic=re.sub(r"/sensing(/\w+)/camera", r"\1", one.topic)) for one in ros1_street()]
    bags_by_hand.write_ros1(path, shortened)


def copy(source, path, _=None):
    (shutil.copytree if source.is_dir() else shutil.copy)(source, path)


# Each writes to a path, and is given a function that makes any of the others.
INPUTS = {
    "2011_09_26": kitti,
    "LOG": lambda path, made: copy(made("2011_09_26"), path),
    "town.scene": town,
    "drivesim-demo": demo,
    "nuscenes": nuscenes,
    "waymo_v1": lambda path, _: waymo_by_hand.write_v1(path, recorded()[1]),
    "waymo_v2": lambda path, _: waymo_by_hand.write_v2(path / "training", recorded()[1]),
    "drive.bag": bag,
    "my drive": lambda path, _: write_folder(path),
    "serve.py": partial(copy, ROOT / "drivesim/sim/driving/serve.py"),
    **{name: partial(copy, ROOT / name) for name in ("benchmarks", "docs")},
}
