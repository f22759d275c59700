"""Robust Gauss-Newton over a path and a calibration, held by priors wherever the measurements say nothing."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from drivesim.compute.threads import parallel_map
from drivesim.fitting.alignment.equations import Equations
from drivesim.fitting.alignment.motion import PER_KNOT, Motion, difference, path_rates
from drivesim.fitting.alignment.window import Window
from drivesim.geometry.trajectory import Trajectory

Sigmas = tuple[float, float, float, float, float, float]  # about x, y and z, then along them

# Several times tighter than calibrations really are. Faults of a lens repeat in every frame and do not average out,
# and a drive at one speed on one curve would trade them for a camera 10 cm out of place.
_CALIBRATION_SIGMAS = np.array([0.001, 0.001, 0.001, 0.002, 0.002, 0.002, 0.005])


@dataclass(frozen=True, eq=False)
class Prior:
    """What a path is expected to be, in rad, m and s."""

    logged: Trajectory  # at the path's own knots
    pose: Sigmas  # from the logged one
    velocity: Sigmas  # from the logged one
    acceleration: Sigmas  # from none

    def linearise(self, motion: Motion) -> Equations:
        path = motion.path
        steps_s = np.diff(path.times_s)
        errors = difference(path.world_from_body, self.logged.world_from_body)
        rate, change = _derivative(steps_s), _derivative((steps_s[1:] + steps_s[:-1]) / 2)
        terms = [
            (sparse.eye_array(len(errors)), errors, self.pose),
            (rate, rate @ errors, self.velocity),
            (change @ rate, change @ path_rates(path), self.acceleration),
        ]
        on_path = sparse.kron(sparse.vstack([term[0] for term in terms]), sparse.eye_array(PER_KNOT))
        jacobian = sparse.block_diag([on_path, sparse.eye_array(motion.calibration.size)], "csr")
        residuals = np.concatenate([*(term[1] for term in terms), motion.calibration], None)
        # Cauchy weights on what was logged, because poses jump and boxes are sometimes far off.
        weights = [1 / (np.square(sigmas) + (values / 3) ** 2) for _, values, sigmas in terms[:2]]
        weights.append(np.broadcast_to(1 / np.square(self.acceleration), terms[2][1].shape))
        weights.append(np.broadcast_to(_CALIBRATION_SIGMAS**-2, motion.calibration.shape))
        weighted = jacobian.T @ sparse.diags_array(np.concatenate(weights, None))
        return Equations(sparse.csr_array(weighted @ jacobian), weighted @ residuals)


def _derivative(steps_s: np.ndarray) -> sparse.csr_array:
    count = len(steps_s)
    return sparse.csr_array(
        (sparse.eye_array(count, count + 1, k=1) - sparse.eye_array(count, count + 1)).multiply(1 / steps_s[:, None])
    )


def solve(
    motion: Motion, prior: Prior, windows: list[Window], slacks: Sequence[float], free: np.ndarray | None = None
) -> Motion:
    """One step for each slack, which widens the robust kernels. If given, only the `free` unknowns move."""
    if free is None:
        free = np.arange(len(motion.path.times_s) * PER_KNOT + motion.calibration.size)
    if not windows or not len(free):
        return motion
    for slack in slacks:
        parts = parallel_map(partial(Window.linearise, motion=motion, slack=slack), windows)
        parts.append(prior.linearise(motion))
        hessian, gradient = _total(parts)
        # In their natural order the knots form a band, with the sensors as its border: no pivoting, no fill-in.
        factors = splu(hessian[free][:, free].tocsc(), "NATURAL", diag_pivot_thresh=0)
        step = np.zeros(len(gradient))
        step[free] = -factors.solve(gradient[free])
        motion = motion.stepped(step)
    return motion


def _total(parts: list[Equations]) -> Equations:
    """Summed by halves, since a running sum of sparse matrices takes quadratic time."""
    if len(parts) == 1:
        return parts[0]
    a, b = _total(parts[: len(parts) // 2]), _total(parts[len(parts) // 2 :])
    return Equations(a.hessian + b.hessian, a.gradient + b.gradient)
