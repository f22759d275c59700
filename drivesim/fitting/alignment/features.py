"""Corners of one image, followed by Lucas-Kanade into the images around it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
from scipy.spatial import cKDTree

from drivesim.fitting.alignment.motion import Motion, Shot, rotate
from drivesim.geometry.boxes import Track, inside_box
from drivesim.geometry.poses import invert, transform
from drivesim.sensors.camera import Camera
from drivesim.state.frame import Scan

STATIC = -1  # the owner of what is in no box

_WINDOW_PX = 11
REACH_PX = _WINDOW_PX // 2 + 1  # of a feature's window
_CANDIDATE_CELL_PX = 8
_STATIC_CELLS = 800  # an image gives at most one static corner in each
_MOST_PER_ACTOR = 80
_WEAKEST_CORNER = 2e-4
_ROUND_TRIP_PX = 0.3
_UNKNOWN_DEPTH_M = 40.0
_STOP = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 15, 0.02)
_LOG_LEVELS = np.rint(np.log1p(np.arange(256) / 48) / np.log1p(255 / 48) * 255).astype(np.uint8)


@dataclass(frozen=True, eq=False)
class Features:
    """Positions are on the plane at depth 1. The solver updates the depths in place."""

    anchor: Shot
    targets: tuple[Shot, ...]
    focals_px: np.ndarray  # [targets]
    rays: np.ndarray  # [N, 2] in the anchor
    seen: np.ndarray  # [N, targets, 2]; NaN where lost
    inverse_depths: np.ndarray  # [N] in 1 / m
    owners: np.ndarray  # [N] indices of tracks, or STATIC
    # [N, 1 + targets, 3], anchor first: where a rolling shutter's camera was at each sighting, seen from where it was
    # at the capture's time. Positions are in the axes of that time too.
    eyes_m: np.ndarray | None = None

    def select(self, owner: int, without: frozenset[int] = frozenset()) -> Features:
        """A copy with one owner's features, and no sightings in these frames."""
        hidden = np.array([target.frame in without for target in self.targets], bool)
        seen = np.where(hidden[:, None], np.nan, self.seen)
        keep = (self.owners == owner) & np.isfinite(seen).any((1, 2))
        return replace(
            self,
            rays=self.rays[keep],
            seen=seen[keep],
            inverse_depths=self.inverse_depths[keep],
            owners=self.owners[keep],
            eyes_m=None if self.eyes_m is None else self.eyes_m[keep],
        )


def texture(image: np.ndarray, camera: Camera) -> np.ndarray:
    """Grey detail at the camera's size. The logarithm less its local mean hardly depends on the exposure."""
    grey = cv2.resize(
        cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), (camera.width_px, camera.height_px), interpolation=cv2.INTER_AREA
    )
    grey = cv2.LUT(grey, _LOG_LEVELS)
    return cv2.addWeighted(grey, 1, cv2.blur(grey, (51, 51)), -1, 128)


def follow(
    anchor: Shot,
    targets: Sequence[Shot],
    textures: Mapping[Shot, np.ndarray],
    cameras: Sequence[Camera],
    sweeps: Sequence[tuple[Shot, Scan]],
    motion: Motion,
    tracks: Sequence[Track],
    hidden: Mapping[int, np.ndarray],
) -> Features:
    """The search starts where the present poses, the `sweeps` nearest in time and the boxes put each corner.

    `hidden` marks the pixels to keep away from, for the cameras that have any.
    """
    camera, world_from_anchor = cameras[anchor.sensor], motion.world_from_sensor(anchor.sensor, anchor.time_s)
    pixels_px = _corners(textures[anchor])
    pixels_px = pixels_px[~_among(pixels_px, hidden.get(anchor.sensor))]
    rays = camera.unproject(pixels_px)
    boxes = {k: track for k, track in enumerate(tracks) if track.present(anchor.time_s)}
    depths_m = _guess_depths(rays, anchor, camera, sweeps, motion, list(boxes.values()))
    world_m = transform(world_from_anchor, rays * depths_m[:, None])
    owners = np.full(len(rays), STATIC)
    for k, track in boxes.items():
        owners[inside_box(track.path.at(anchor.time_s), np.add(track.size_m, [0.6, 0.4, 0.1]), world_m)] = k
    keep = _thin(pixels_px, owners, camera)
    pixels_px, rays, depths_m, world_m, owners = (a[keep] for a in (pixels_px, rays, depths_m, world_m, owners))

    seen = np.full((len(rays), len(targets), 2), np.nan)
    for column, target in enumerate(targets):
        moved_m, other = world_m.copy(), cameras[target.sensor]
        for k in np.unique(owners[owners != STATIC]):
            before, after = tracks[k].path.at(np.array([anchor.time_s, target.time_s]))
            moved_m[owners == k] = transform(after @ invert(before), world_m[owners == k])
        target_from_world = invert(motion.world_from_sensor(target.sensor, target.time_s))
        guesses_px, visible = other.project(transform(target_from_world, moved_m))
        if visible.any():
            found_px = _track(textures[anchor], textures[target], pixels_px[visible], guesses_px[visible])
            # The car's own bonnet, and dirt on the lens, stay where they are when they should have moved.
            stays = np.linalg.norm(found_px - pixels_px[visible], axis=1) < _ROUND_TRIP_PX
            found_px[stays & (np.linalg.norm(found_px - guesses_px[visible], axis=1) > _WINDOW_PX / 2)] = np.nan
            found_px[_among(found_px, hidden.get(target.sensor))] = np.nan
            seen[visible, column] = other.unproject(found_px)[:, :2]
    focals_px = np.array([cameras[target.sensor].fx_px for target in targets])
    features = Features(anchor, tuple(targets), focals_px, rays[:, :2], seen, 1 / depths_m, owners)
    return _unrolled(features, cameras, motion, tracks) if any(c.readout_s for c in cameras) else features


def _among(pixels_px: np.ndarray, mask: np.ndarray | None) -> np.ndarray:
    if mask is None:
        return np.zeros(len(pixels_px), bool)
    columns, rows = np.nan_to_num(pixels_px).astype(np.intp).T
    return mask[rows.clip(0, mask.shape[0] - 1), columns.clip(0, mask.shape[1] - 1)]


def _unrolled(features: Features, cameras: Sequence[Camera], motion: Motion, tracks: Sequence[Track]) -> Features:
    """Each sighting as a ray from where the camera was when its line was read, which needs no depth."""
    plane = np.concatenate([features.rays[:, None], features.seen], 1)
    rays, eyes_m = np.dstack([plane, np.ones(plane.shape[:2])]), np.zeros((*plane.shape[:2], 3))
    for column, shot in enumerate((features.anchor, *features.targets)):
        camera, found = cameras[shot.sensor], np.isfinite(plane[:, column, 0])
        for owner in np.unique(features.owners[found]):
            own = found & (features.owners == owner)
            times_s = shot.time_s + np.append(camera.offsets_s(camera.project(rays[own, column])[0]), 0)
            poses = motion.world_from_sensor(shot.sensor, times_s)
            poses = poses if owner == STATIC else invert(tracks[owner].path.at(times_s)) @ poses
            middle_from_line = invert(poses[-1]) @ poses[:-1]
            rays[own, column] = rotate(middle_from_line[:, :3, :3], rays[own, column])
            eyes_m[own, column] = middle_from_line[:, :3, 3]
    plane = rays[..., :2] / rays[..., 2:]
    return replace(features, rays=plane[:, 0], seen=plane[:, 1:], eyes_m=eyes_m)


def _corners(image: np.ndarray) -> np.ndarray:
    """The best corner of each small cell, strongest first. Half resolution will do: any point can be followed."""
    strength = cv2.cornerMinEigenVal(cv2.pyrDown(image), 3)
    side, border = _CANDIDATE_CELL_PX // 2, _WINDOW_PX // 2
    rows, columns = (max(length - 2 * border, 0) // side for length in strength.shape)
    cells = strength[border : border + rows * side, border : border + columns * side]
    cells = cells.reshape(rows, side, columns, side).swapaxes(1, 2).reshape(rows * columns, side * side)
    best = cells.max(1)
    order = np.argsort(-best, kind="stable")[: np.count_nonzero(best > _WEAKEST_CORNER)]
    within = cells.argmax(1)[order]
    halves = np.stack([order % columns * side + within % side, order // columns * side + within // side], 1)
    return 2 * (halves + border) + 0.5


def _thin(pixels_px: np.ndarray, owners: np.ndarray, camera: Camera) -> np.ndarray:
    static = np.flatnonzero(owners == STATIC)
    cells = pixels_px[static] // np.sqrt(camera.width_px * camera.height_px / _STATIC_CELLS)
    spread = static[np.unique(cells @ [1, camera.width_px], return_index=True)[1]]
    on_actors = [np.flatnonzero(owners == k)[:_MOST_PER_ACTOR] for k in np.unique(owners[owners != STATIC])]
    return np.concatenate([spread, *on_actors])


def _guess_depths(
    rays: np.ndarray,
    shot: Shot,
    camera: Camera,
    sweeps: Sequence[tuple[Shot, Scan]],
    motion: Motion,
    boxes: list[Track],
) -> np.ndarray:
    """That of a LiDAR return close by in the image, or else of the first box or the level ground along the ray."""
    camera_from_world = invert(motion.world_from_sensor(shot.sensor, shot.time_s))
    up, height_m = camera.ego_from_sensor[2, :3], max(camera.ego_from_sensor[2, 3], 0.3)
    depths_m = 1 / np.maximum(-(rays @ up) / height_m, 1 / _UNKNOWN_DEPTH_M)
    for track in boxes:
        box_from_camera = invert(camera_from_world @ track.path.at(shot.time_s))
        directions = box_from_camera[:3, :3] @ rays.T + 1e-12
        faces_m = np.multiply.outer([-0.5, 0.5], track.size_m) - box_from_camera[:3, 3]
        crossings_m = faces_m[:, :, None] / directions
        enters_m, leaves_m = crossings_m.min(0).max(0), crossings_m.max(0).min(0)
        depths_m = np.where((enters_m > 0.5) & (enters_m < leaves_m), np.minimum(enters_m, depths_m), depths_m)
    for sweep, scan in sweeps:
        to_camera = camera_from_world @ motion.world_from_sensor(sweep.sensor, sweep.time_s)
        points_m = transform(to_camera, scan.points_m[:: len(scan.points_m) // 40_000 + 1])
        points_m = points_m[camera.project(points_m)[1] & (points_m[:, 2] > 1)]
        tree = cKDTree(points_m[:, :2] / points_m[:, 2:], balanced_tree=False)
        apart, nearest = tree.query(rays[:, :2], distance_upper_bound=0.015)
        depths_m[np.isfinite(apart)] = points_m[nearest[np.isfinite(apart)], 2]
    return depths_m


def _track(source: np.ndarray, target: np.ndarray, pixels_px: np.ndarray, guesses_px: np.ndarray) -> np.ndarray:
    """Where the pixels are in the target; NaN unless the way back leads to the start."""
    height, width = np.maximum(source.shape, target.shape)  # OpenCV wants one size, and pixel centres at integers
    a, b = (np.pad(image, [(0, height - image.shape[0]), (0, width - image.shape[1])]) for image in (source, target))
    start, guess = (pixels_px - 0.5).astype(np.float32), (guesses_px - 0.5).astype(np.float32)

    def flow(a: np.ndarray, b: np.ndarray, start: np.ndarray, guess: np.ndarray, levels: int) -> np.ndarray:
        found, ok, _ = cv2.calcOpticalFlowPyrLK(
            a, b, start, guess.copy(), None, None, (_WINDOW_PX,) * 2, levels, _STOP, cv2.OPTFLOW_USE_INITIAL_FLOW
        )
        return np.where(ok.reshape(-1, 1), found, np.float32(-_WINDOW_PX))

    there = flow(a, b, start, guess, 2)
    back = flow(b, a, there, start, 0)
    inside = ((there >= _WINDOW_PX // 2) & (there < np.subtract(target.shape[::-1], _WINDOW_PX // 2 + 1))).all(1)
    good = inside & (np.linalg.norm(back - start, axis=1) < _ROUND_TRIP_PX)
    return np.where(good[:, None], there + 0.5 + (start - back) / 2, np.nan)
