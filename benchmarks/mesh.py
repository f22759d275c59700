"""Export the demo street as a mesh, and measure it against the ray caster's truth, both ways."""

import argparse
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import open3d as o3d

import drivesim
from drivesim.demo.log import demo_street
from drivesim.demo.mesh import PARALLELOGRAM
from drivesim.geometry.poses import transform
from drivesim.sim.default_scene import default_scene

WITHIN_M = 0.1


def distances_m(vertices_m, triangles, points_m):
    surface = o3d.t.geometry.RaycastingScene()
    surface.add_triangles(np.asarray(vertices_m, np.float32), np.asarray(triangles, np.uint32))
    return surface.compute_distance(points_m.astype(np.float32)).numpy()


def true_triangles(street):
    """All that stands still, parked cars too."""
    patches = street.caster.mesh[street.caster.body == 0]
    corners_m = patches["corners_m"]
    a, b, c = corners_m[patches["reach"] == PARALLELOGRAM].swapaxes(0, 1)
    vertices_m = np.concatenate([corners_m, np.stack([b + c - a, c, b], 1)]).reshape(-1, 3)
    return vertices_m, np.arange(len(vertices_m)).reshape(-1, 3)


def observed_m(street, recording):
    """The true points of all that stands still and that the log's LiDAR, or its cameras in its range, met."""
    (lidar,), found = recording.rig.lidars, {"LiDAR": [], "cameras": []}
    still = np.array([actor.parked for actor in street.actors] + [True])  # the last answers for instance -1
    for time_s in (time_s for frame, time_s in recording.frames.items() if frame not in recording.held_out):
        hits, range_m = street.beam_hits(lidar, street.ego, time_s), street.sweep(lidar, street.ego, time_s).range_m
        poses = street.ego.at(time_s + lidar.column_offsets_s) @ lidar.ego_from_sensor
        points_m = transform(poses, lidar.rays[0] + lidar.rays[1] * range_m[..., None])
        found["LiDAR"].append(points_m[(range_m > 0) & still[hits.instances]])
        for camera in recording.rig.cameras:
            hits = street.view(camera, street.ego.at(time_s), time_s)
            met = (hits.range_m < lidar.max_range_m) & still[hits.instances]
            points_m = camera.unproject(camera.pixel_centres_px()[met]) * hits.depth_m[met, None]
            found["cameras"].append(transform(street.ego.at(time_s) @ camera.ego_from_sensor, points_m))
    found["either"] = found["LiDAR"] + found["cameras"]
    return {name: by_area(np.concatenate(parts)) for name, parts in found.items()}


def by_area(points_m):
    """One in each cube of 10 cm, or the road beside the car would outweigh all else."""
    keys = np.floor(points_m / 0.1).astype(np.int64) @ (1 << 42, 1 << 21, 1)
    return points_m[np.unique(keys, return_index=True)[1]]


def measure(mesh, street, observed):
    mesh = mesh.vertices, mesh.triangles
    corners_m = np.asarray(mesh[0])[np.asarray(mesh[1])]
    areas_m2 = np.linalg.norm(np.cross(*(corners_m[:, 1:] - corners_m[:, :1]).swapaxes(0, 1)), axis=1)
    rng = np.random.default_rng(0)
    chosen_m = corners_m[rng.choice(len(areas_m2), 200_000, p=areas_m2 / areas_m2.sum())]
    samples_m = (rng.dirichlet((1, 1, 1), len(chosen_m))[:, None] @ chosen_m)[:, 0]
    found = {"Accuracy: the whole mesh, to the truth": distances_m(*true_triangles(street), samples_m)}
    parts = [rng.permutation(points_m)[:200_000] for points_m in observed.values()]
    gaps_m = np.split(distances_m(*mesh, np.concatenate(parts)), np.cumsum([len(part) for part in parts[:-1]]))
    return found | {f"Completeness: seen by {name}, to the mesh": g for name, g in zip(observed, gaps_m, strict=True)}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scene", nargs="?", help="from `drivesim demo`; default: the environment's own demo scene")
    parser.add_argument("--voxel", type=float, metavar="METRES")
    options = parser.parse_args()
    scene = drivesim.Scene.load(options.scene) if options.scene else default_scene()
    scene = replace(scene, actors={name: actor for name, actor in scene.actors.items() if actor.parked})
    with tempfile.TemporaryDirectory() as folder:
        path, started_s = Path(folder, "street.ply"), time.perf_counter()
        drivesim.export(scene, path, "mesh", voxel_m=options.voxel)
        print(f"Exported {path.stat().st_size / 1e6:.0f} MB in {time.perf_counter() - started_s:.1f} s.")
        mesh = o3d.io.read_triangle_mesh(str(path))
    street = demo_street(frames=len(scene.recording.frames))
    print(f"{len(mesh.triangles):,} triangles.\n\n| | Within 10 cm | Median (cm) |\n|---|---|---|")
    for name, gaps_m in measure(mesh, street, observed_m(street, scene.recording)).items():
        print(f"| {name} | {np.mean(gaps_m < WITHIN_M):.1%} | {100 * np.median(gaps_m):.1f} |")
