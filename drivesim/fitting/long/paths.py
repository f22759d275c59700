"""Joining pieces of a path. Each is right in itself, but is off by a few centimetres as a whole, each its own way."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from drivesim.fitting.alignment.motion import difference
from drivesim.geometry.poses import pose, rotation_from_vector
from drivesim.geometry.trajectory import Trajectory
from drivesim.scene.stretches.way import revisits, travelled_m

_SPREAD_M = 100.0  # over which a mismatch dies away, which bends the path by less than its measurements can tell
_STANDING_M_S = 1.0  # time counts as distance too
_SAME_GROUND_M, _UNDER_A_BRIDGE_M = 2.0, 3.0
_TIE_WEIGHT = 0.03  # so weak that it lifts whole streets, and does not dent them


def spread(rises: np.ndarray, steps: np.ndarray, ties: tuple[np.ndarray, np.ndarray] | None = None) -> np.ndarray:
    """The least corrections [N + 1, any] that rise from each to the next by about `rises` [N, any].

    `steps` [N] are in units of the length over which a correction dies away. `ties` are further pairs of numbers
    [M, 2], and the rise from the first of each to the second.
    """
    count = len(steps) + 1
    pairs, weights = np.column_stack([np.arange(count - 1), np.arange(1, count)]), 1 / steps
    if ties is not None:
        pairs, rises = np.concatenate([pairs, ties[0]]), np.concatenate([rises, ties[1]])
        weights = np.append(weights, np.full(len(ties[0]), _TIE_WEIGHT))
    entries = np.tile([-1.0, 1.0], len(pairs)), (np.arange(pairs.size) // 2, pairs.ravel())
    rise = sparse.csr_array(entries, (len(pairs), count))
    pulls = rise.T @ sparse.diags_array(weights)
    hold = sparse.diags_array(np.append(steps, steps[-1]))
    return spsolve((pulls @ rise + hold).tocsc(), pulls @ rises).reshape(count, -1)


def join_paths(
    pieces: Sequence[Trajectory],
    borders_s: Sequence[float],
    rough: Callable[[np.ndarray], np.ndarray] | None = None,
) -> Trajectory:
    """One path that moves as each piece does between its borders, and stays near all of them.

    For the ego, `rough` gives the logged poses. They measure the way, so that held-out frames have no say in that, and
    where it comes back to a place it is brought back to the same height.
    """
    limits_s = [-np.inf, *borders_s, np.inf]
    own_s = [p.times_s[(p.times_s >= limits_s[k]) & (p.times_s < limits_s[k + 1])] for k, p in enumerate(pieces)]
    times_s = np.concatenate(own_s)
    poses = np.concatenate([piece.at(knots_s) for piece, knots_s in zip(pieces, own_s, strict=True)])
    if len(times_s) < 2:
        return Trajectory(times_s, poses)
    jumps = np.zeros((len(times_s) - 1, 6))
    for before, after, border_s in zip(pieces, pieces[1:], borders_s, strict=False):
        step = np.searchsorted(times_s, border_s) - 1
        if after.times_s[0] <= border_s <= before.times_s[-1] and 0 <= step < len(jumps):
            jumps[step] += difference(before.at(border_s), after.at(border_s))
    places_m = (rough(times_s) if rough else poses)[:, :3, 3]
    along_m = travelled_m(places_m[:, :2])
    steps = (np.diff(along_m) + _STANDING_M_S * np.diff(times_s)) / _SPREAD_M
    turns_rad = spread(jumps[:, :3], steps)
    rises_m = jumps[:, 3:] + np.cross(turns_rad[:-1], np.diff(places_m, axis=0))
    shifts_m = spread(rises_m, steps)
    if rough:
        pairs = revisits(places_m[:, :2], along_m, _SAME_GROUND_M)
        gaps_m = _height_over(poses[pairs[:, 0], :3, 3], poses[pairs[:, 1]])
        level = abs(gaps_m) < _UNDER_A_BRIDGE_M
        shifts_m[:, 2:] = spread(rises_m[:, 2:], steps, (pairs[level], gaps_m[level, None]))
    return Trajectory(times_s, pose(rotation_from_vector(turns_rad) @ poses[:, :3, :3], poses[:, :3, 3] + shifts_m))


def _height_over(points_m: np.ndarray, world_from_ego: np.ndarray) -> np.ndarray:
    """Over the plane that the car stands on."""
    return np.vecdot(points_m - world_from_ego[:, :3, 3], world_from_ego[:, :3, 2])
