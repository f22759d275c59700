"""Joining pieces of a path. Each is right in itself, but as a whole it may be a metre from its neighbour."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from drivesim.fitting.alignment.motion import difference
from drivesim.geometry.poses import pose, rotation_from_vector
from drivesim.geometry.trajectory import Trajectory
from drivesim.scene.stretches.way import revisits, travelled_m

# Over which a mismatch dies away. So long a way bends the ego's path by less than its measurements can tell.
_EGO_SPREAD_M, _ACTOR_SPREAD_M = 300.0, 30.0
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


def join_ego(pieces: Sequence[Trajectory], borders_s: Sequence[float], logged: Trajectory) -> Trajectory:
    """Each piece has a world of its own. Where the path comes back to a place, it is brought back to the same height.

    The `logged` poses measure the way, so that held-out frames have no say in that.
    """
    path, jumps = _end_to_end(pieces, borders_s)
    places_m = logged.at(path.times_s)[:, :3, 3]
    steps = _steps_m(places_m, path.times_s) / _EGO_SPREAD_M
    turns_rad = spread(jumps[:, :3], steps)
    rises_m = jumps[:, 3:] + np.cross(turns_rad[:-1], np.diff(places_m, axis=0))
    pairs = revisits(places_m[:, :2], travelled_m(places_m[:, :2]), _SAME_GROUND_M)
    gaps_m = _height_over(path.positions_m[pairs[:, 0]], path.world_from_body[pairs[:, 1]])
    level = abs(gaps_m) < _UNDER_A_BRIDGE_M
    lifts_m = spread(rises_m[:, 2:], steps, (pairs[level], gaps_m[level, None]))
    return _corrected(path, turns_rad, np.hstack([spread(rises_m[:, :2], steps), lifts_m]))


def join_actor(pieces: Sequence[Trajectory], borders_s: Sequence[float]) -> Trajectory:
    """The pieces share one world, and differ in where the box sits on the actor. Turning it does not change the way."""
    path, jumps = _end_to_end(pieces, borders_s)
    if not jumps.any():
        return path
    corrections = spread(jumps, _steps_m(path.positions_m, path.times_s) / _ACTOR_SPREAD_M)
    return _corrected(path, corrections[:, :3], corrections[:, 3:])


def _end_to_end(pieces: Sequence[Trajectory], borders_s: Sequence[float]) -> tuple[Trajectory, np.ndarray]:
    """Each piece between its borders; and for each segment, the turn and the shift that would take out its jump."""
    limits_s = [-np.inf, *borders_s, np.inf]
    own_s = [p.times_s[(p.times_s >= limits_s[k]) & (p.times_s < limits_s[k + 1])] for k, p in enumerate(pieces)]
    times_s = np.concatenate(own_s)
    poses = np.concatenate([piece.at(knots_s) for piece, knots_s in zip(pieces, own_s, strict=True)])
    jumps = np.zeros((len(times_s) - 1, 6))
    for before, after, border_s in zip(pieces, pieces[1:], borders_s, strict=False):
        step = np.searchsorted(times_s, border_s) - 1
        if after.times_s[0] <= border_s <= before.times_s[-1] and 0 <= step < len(jumps):
            jumps[step] += difference(before.at(border_s), after.at(border_s))
    return Trajectory(times_s, poses), jumps


def _steps_m(places_m: np.ndarray, times_s: np.ndarray) -> np.ndarray:
    return np.diff(travelled_m(places_m[:, :2])) + _STANDING_M_S * np.diff(times_s)


def _corrected(path: Trajectory, turns_rad: np.ndarray, shifts_m: np.ndarray) -> Trajectory:
    rotations = rotation_from_vector(turns_rad) @ path.world_from_body[:, :3, :3]
    return Trajectory(path.times_s, pose(rotations, path.positions_m + shifts_m))


def _height_over(points_m: np.ndarray, world_from_ego: np.ndarray) -> np.ndarray:
    """Over the plane that the car stands on."""
    return np.vecdot(points_m - world_from_ego[:, :3, 3], world_from_ego[:, :3, 2])
