"""The compiled normal equations against finite differences and a dense Schur complement."""

import numpy as np
import pytest

from drivesim.fitting.alignment.equations import DEPTH_DAMPING, Rows, linearise
from drivesim.fitting.alignment.motion import Motion
from drivesim.geometry.poses import invert, nudge, pose, transform
from drivesim.geometry.trajectory import Trajectory


def random_path(rng):
    times_s = np.arange(6) * 0.05
    start = nudge(pose(), rng.normal(size=6))
    return Trajectory(times_s, nudge(start, np.outer(times_s, rng.normal(0, [0.1] * 3 + [5] * 3))))


@pytest.mark.parametrize("on_actor", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_normal_equations(seed, on_actor):
    rng, count = np.random.default_rng(seed), 40
    mounts = nudge(pose(), rng.normal(size=(3, 6)))
    motion = Motion(random_path(rng), mounts, np.zeros((3, 7)), 2, random_path(rng) if on_actor else None)
    sensors, stamps_s = rng.integers(0, 3, 12), rng.uniform(0.06, 0.27, 12)
    views = motion.views(sensors, stamps_s)
    first, second = rng.integers(0, 12, (2, count))
    points_m, gradients = rng.normal(0, 5, (count, 3)), rng.normal(size=(count, 3))
    features = np.r_[np.full(10, -1), np.arange(10).repeat(3)]
    residuals, weights, slopes = rng.normal(size=count), rng.uniform(0.5, 2, count), rng.normal(0, 10, count)
    rows = Rows(first, second, points_m, gradients, residuals, weights, features, slopes)
    hessian, gradient = linearise(motion, views, [rows])

    def change(step):
        moves = motion.stepped(step).views(sensors, stamps_s).scene_from_sensor @ invert(views.scene_from_sensor)
        return np.vecdot(gradients, transform(moves[first], points_m) - transform(moves[second], points_m))

    jacobian = np.array([(change(step) - change(-step)) / 2e-6 for step in np.eye(len(gradient)) * 1e-6]).T
    jacobian[:, -7:] = 0  # the reference sensor
    by_depth = (features[:, None] == np.arange(10)) * slopes[:, None]
    coupled = weights[:, None] * by_depth
    reduced = np.diag(weights) - coupled @ np.linalg.inv(by_depth.T @ coupled + DEPTH_DAMPING * np.eye(10)) @ coupled.T
    for found, expected in ((hessian.toarray(), jacobian), (gradient, residuals)):
        expected = jacobian.T @ reduced @ expected
        # The kernel is exact only to first order in the turn between two knots, which is about 0.01 rad here.
        np.testing.assert_allclose(found, expected, atol=5e-3 * np.abs(expected).max())
