"""Gauss-Newton normal equations for residuals that compare one point as two views place it."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from drivesim.compute.jit import inline, kernel
from drivesim.fitting.alignment.motion import PER_KNOT, PER_SENSOR, Motion, Views

# What is known of a feature's inverse depth when nothing measures it, as 1 / variance in m^2.
DEPTH_DAMPING = 25.0


class Rows(NamedTuple):
    """A residual grows by `gradient . shift` when the first view shifts its point, and falls if the second does."""

    first: np.ndarray  # [N] indices of Views
    second: np.ndarray
    points_m: np.ndarray  # [N, 3] in the scene
    gradients: np.ndarray  # [N, 3]
    residuals: np.ndarray
    weights: np.ndarray
    features: np.ndarray  # [N] whose inverse depth the residual depends on, or -1; equal ones are adjacent
    slopes: np.ndarray  # [N] the derivative by that inverse depth


class Equations(NamedTuple):
    hessian: sparse.csr_array
    gradient: np.ndarray


def robust_weights(residuals: np.ndarray, sigmas: np.ndarray | float) -> np.ndarray:
    """Geman-McClure: the usual weight within a sigma or two, and next to none beyond six."""
    return 1 / (sigmas * (1 + (residuals / (3 * sigmas)) ** 2)) ** 2


@inline
def _pull(frames: np.ndarray, view: int, points: np.ndarray, gradients: np.ndarray, row: int, out: np.ndarray) -> None:
    """Derivatives by a turn about a frame's origin and by a shift, in its axes."""
    x, y, z = (
        points[row, 0] - frames[view, 0, 3],
        points[row, 1] - frames[view, 1, 3],
        points[row, 2] - frames[view, 2, 3],
    )
    u, v, w = gradients[row, 0], gradients[row, 1], gradients[row, 2]
    for axis in range(3):
        a, b, c = frames[view, 0, axis], frames[view, 1, axis], frames[view, 2, axis]
        out[axis] = a * (y * w - z * v) + b * (z * u - x * w) + c * (x * v - y * u)
        out[axis + 3] = a * u + b * v + c * w


@inline
def _add(system: np.ndarray, columns: np.ndarray, values: np.ndarray, count: int, weight: float) -> None:
    """Add half of a weighted outer product: adding the transpose completes it."""
    for a in range(count):
        row, scaled = columns[a], weight * values[a]
        for b in range(a):
            system[row, columns[b]] += scaled * values[b]
        system[row, row] += 0.5 * scaled * values[a]


@kernel
def _accumulate(
    views: Views, rows: Rows, system: np.ndarray, columns: np.ndarray, values: np.ndarray, scratch: np.ndarray
) -> None:
    """`views` holds columns in place of knot and sensor numbers. The system's last column is the residual's."""
    pull, coupling, last = scratch[0], scratch[1], len(system) - 1
    stiffness = DEPTH_DAMPING
    for row in range(len(rows.first)):
        columns[0], values[0], count = last, rows.residuals[row], 1
        for side in range(2):
            view, sign = (rows.second[row], -1.0) if side else (rows.first[row], 1.0)
            _pull(views.scene_from_knot, view, rows.points_m, rows.gradients, row, pull)
            by_time, share = 0.0, views.shares[view]
            for k in range(PER_KNOT):
                by_time += pull[k] * views.rates[view, k]
                columns[count + k], values[count + k] = views.knots[view] + k, sign * (1 - share) * pull[k]
                after = count + PER_KNOT + k
                columns[after], values[after] = views.knots[view] + PER_KNOT + k, sign * share * pull[k]
            count += 2 * PER_KNOT
            if views.sensors[view] >= 0:
                _pull(views.scene_from_sensor, view, rows.points_m, rows.gradients, row, pull)
                pull[6] = by_time
                for k in range(PER_SENSOR):
                    columns[count + k], values[count + k] = views.sensors[view] + k, sign * pull[k]
                count += PER_SENSOR
        _add(system, columns, values, count, rows.weights[row])
        if rows.features[row] < 0:
            continue
        scaled = rows.weights[row] * rows.slopes[row]
        stiffness += scaled * rows.slopes[row]
        for k in range(count):
            coupling[columns[k]] += scaled * values[k]
        if row + 1 == len(rows.first) or rows.features[row + 1] != rows.features[row]:
            touched = 0  # the feature is complete: eliminate its depth by the Schur complement
            for k in range(len(system)):
                if coupling[k] != 0:
                    columns[touched], values[touched], coupling[k] = k, coupling[k], 0.0
                    touched += 1
            _add(system, columns, values, touched, -1 / stiffness)
            stiffness = DEPTH_DAMPING


def linearise(motion: Motion, views: Views, batches: list[Rows]) -> Equations:
    """Accumulate densely over the few knots that these views touch, then spread over all unknowns."""
    knots = np.union1d(views.knots, views.knots + 1)
    on_path = len(motion.path.times_s) * PER_KNOT
    total = on_path + motion.calibration.size
    unknowns = np.append(knots[:, None] * PER_KNOT + np.arange(PER_KNOT), np.arange(on_path, total))
    local = views._replace(
        knots=np.searchsorted(knots, views.knots) * PER_KNOT,
        sensors=np.where(views.sensors < 0, -1, len(knots) * PER_KNOT + views.sensors * PER_SENSOR),
    )
    system = np.zeros((len(unknowns) + 1,) * 2)
    room = len(system) + 2 * (2 * PER_KNOT + PER_SENSOR)
    for rows in batches:
        contiguous = Rows(*map(np.ascontiguousarray, rows))
        _accumulate(local, contiguous, system, np.zeros(room, np.uint32), np.zeros(room), np.zeros((2, room)))
    system = system + system.T
    gradient = np.zeros(total)
    gradient[unknowns] = system[-1, :-1]
    i, j = np.nonzero(system[:-1, :-1])
    return Equations(sparse.csr_array((system[i, j], (unknowns[i], unknowns[j])), (total, total)), gradient)
