"""Labels of the default scene against the demo's ray-cast truth: `python benchmarks/labels.py [SHIFT_M]`."""

import sys
from collections import defaultdict

import numpy as np

import drivesim
from drivesim.demo.log import demo_street
from drivesim.demo.mesh import CLASSES
from drivesim.geometry.poses import invert, pose, transform
from drivesim.sim.default_scene import FRAMES, default_scene
from drivesim.state.labels import NO_INSTANCE

SMALLEST_PX, WITHIN_M = 100, 50


def overlap(a, b):
    return (a & b).sum() / (a | b).sum()


def filled(mask):
    """Its bounding box."""
    rows, columns = (
        np.maximum.accumulate(m) & np.maximum.accumulate(m[::-1])[::-1] for m in (mask.any(1), mask.any(0))
    )
    return np.outer(rows, columns)


def true_flow_px(street, camera, ego, hits, time_s, flow_s):
    """With every actor taken as rigid."""
    pixels_px, (now, later) = camera.pixel_centres_px(), ego.at(time_s + np.array([0, flow_s])) @ camera.ego_from_sensor
    points_m = transform(now, camera.unproject(pixels_px) * np.minimum(hits.depth_m, 1e6)[..., None])
    for index, track in enumerate(street.tracks):
        own = hits.instances == index
        points_m[own] = transform(track.path.at(time_s + flow_s) @ invert(track.path.at(time_s)), points_m[own])
    return camera.project(transform(invert(later), points_m))[0] - pixels_px


def main(shift_m=0.0):
    scene, street, found = default_scene(), demo_street(frames=FRAMES), defaultdict(list)
    ego, numbers = street.ego.attached(pose(translation_m=(0, shift_m, 0))), list(scene.actors)
    instance_of = np.array([numbers.index(t.name) + 1 if t.name in numbers else 0 for t in street.tracks] + [0])
    for frame in range(2, FRAMES - 2, 4):
        state = scene.logged_state(frame, shift_m)
        labels, world_from_ego = drivesim.label(scene, state), ego.at(state.time_s)
        for camera in scene.rig.cameras:
            ours, hits = labels.images[camera.name], street.view(camera, world_from_ego, state.time_s)
            instances, near = instance_of[hits.instances], hits.depth_m < WITHIN_M
            for instance in np.flatnonzero(np.bincount(instances.ravel()) >= SMALLEST_PX)[1:]:
                true, mask = instances == instance, ours.instances == instance
                found["mask IoU"] += [overlap(true, mask)]
                found["2D box IoU"] += [overlap(filled(true), filled(mask))]
            found["depth error, %"] += list(100 * abs(ours.depth_m[near] / hits.depth_m[near] - 1))
            moves_px = ours.flow_px - true_flow_px(street, camera, ego, hits, state.time_s, ours.flow_s)
            found["flow error, px"] += list(np.linalg.norm(moves_px[near], axis=1))
            cosines = (ours.normals * (hits.normals @ (world_from_ego @ camera.ego_from_sensor)[:3, :3])).sum(-1)
            for kind in ("road", "building", "car"):
                chosen = cosines[near & (hits.labels == CLASSES.index(kind))]
                found[f"normal error on {kind}, degrees"] += list(np.degrees(np.arccos(chosen.clip(-1, 1))))
        for lidar in scene.rig.lidars:
            true = instance_of[street.beam_hits(lidar, ego, state.time_s).instances]
            ours = labels.sweeps[lidar.name].instances
            found["IoU of actors' rays"] += [(ours == true)[(ours != NO_INSTANCE) | (true != NO_INSTANCE)].mean()]
    print(f"{'':36}  10th   50th   90th percentile")
    for name, values in found.items():
        print(f"{name:36}", *(f"{value:6.2f}" for value in np.nanpercentile(values, (10, 50, 90))))


if __name__ == "__main__":
    main(*map(float, sys.argv[1:]))
