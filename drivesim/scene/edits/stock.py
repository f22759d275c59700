"""The demo street's cars and pedestrians as Gaussians, for scenes that have no well-seen one of their own."""

from functools import cache

import numpy as np
from scipy.spatial import KDTree

from drivesim.demo import cars
from drivesim.demo.actors import FLEET, STRIDE_S, WALK_M_S, walker
from drivesim.demo.atlas import Atlas
from drivesim.demo.mesh import bounds_m, join, moved
from drivesim.errors import InputError
from drivesim.geometry.poses import invert, pose, transform
from drivesim.geometry.trajectory import Trajectory
from drivesim.scene.deformation import Deformation
from drivesim.scene.edits.looks import Look
from drivesim.scene.edits.surfaces import Surface, lidar_discs, sample, visual_discs
from drivesim.scene.gaussians import Gaussians
from drivesim.scene.graph import Node

_COATS = ((0.3, 0.07, 0.04), (0.07, 0.16, 0.26), (0.06, 0.06, 0.07), (0.4, 0.35, 0.26))
_VARIANTS = {
    "car": [vehicle for vehicle in FLEET if vehicle[0].label == "car"],
    "van": [vehicle for vehicle in FLEET if vehicle[0].label == "van"],
}
STOCK = {**{label: len(variants) for label, variants in _VARIANTS.items()}, "pedestrian": len(_COATS)}  # how many
_KNOTS, _LATTICE_M, _LATTICE = 12, 0.04, (12, 18, 48)


def stock(label: str, variant: int = 0) -> Look:
    """Variants differ in shape and colour, and repeat after `STOCK[label]`."""
    if label not in STOCK:
        raise InputError(f"there is no stock {label!r}; there are {', '.join(STOCK)}")
    variant %= STOCK[label]
    return _pedestrian(_COATS[variant]) if label == "pedestrian" else _vehicle(*_VARIANTS[label][variant])


@cache
def _vehicle(model: cars.Model, colour: cars.Colour) -> Look:
    atlas = Atlas()
    mesh = cars.car(atlas, model, colour)
    length_m, width_m, height_m = (bounds_m(mesh)[:, 3:].max(0) * (2, 2, 1)).round(3).tolist()
    surface = sample(moved(pose(None, (0, 0, -height_m / 2)), mesh), atlas, 0.014)
    node = Node(*map(Gaussians.from_rows, (visual_discs(surface, 0.03, height_m), lidar_discs(surface, 0.08))))
    return Look(model.label, (length_m, width_m, height_m), node).shadowed()


@cache
def _pedestrian(coat: cars.Colour) -> Look:
    person, times_s = walker("", Trajectory.still(np.eye(4)), coat), (np.arange(_KNOTS + 3) - 1) * STRIDE_S / _KNOTS
    poses = np.array([part.box_from_part(times_s) for part in person.parts])
    rest = poses[:, 1:-2].mean(1)  # midway between a stride's extremes, so that the field has least to do
    left, _, right = np.linalg.svd(rest[:, :3, :3])
    rest[:, :3, :3] = left @ right
    rest[abs(rest[:, 1, 3]) > 0.2, 1, 3] *= 1.25  # arms held out, so that the lattice can tell them from the trunk
    meshes = [moved(box_from_part, part.mesh) for box_from_part, part in zip(rest, person.parts, strict=True)]
    for number, mesh in enumerate(meshes):
        mesh["instance"] = number
    surface, size_m = sample(join(meshes), None, 0.012), person.track.size_m
    gait = _gait(surface, poses @ invert(rest)[:, None])
    parts = visual_discs(surface, 0.022, size_m[2], plump=True), lidar_discs(surface, 0.04, plump=True)
    node = Node(*(Gaussians(Gaussians.from_rows(rows).groups, len(rows), gait) for rows in parts))
    return Look("pedestrian", size_m, node, pace_m_s=WALK_M_S).shadowed()


def _gait(surface: Surface, posed_from_rest: np.ndarray) -> Deformation:
    """Each node of the lattice moves with the nearest limb. The poses are [parts, knots, 4, 4]."""
    nodes_m = (np.indices(_LATTICE).reshape(3, -1).T - (np.array(_LATTICE) - 1) / 2) * _LATTICE_M
    parts = surface.parts[::8][KDTree(surface.points_m[::8]).query(nodes_m)[1]]
    knots = np.zeros((_KNOTS + 3, len(nodes_m), 4), np.float32)
    knots[..., :3] = transform(posed_from_rest[parts].swapaxes(0, 1), nodes_m) - nodes_m
    return Deformation(0.0, STRIDE_S / _KNOTS, STRIDE_S, _LATTICE_M, knots.reshape(-1, *_LATTICE, 4))
