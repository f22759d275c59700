"""Gaussians under training, and Adam for the few other unknowns."""

from collections.abc import Sequence

import numpy as np

from drivesim.compute.buffers import scratch
from drivesim.compute.simd import LANES
from drivesim.compute.threads import parallel_map, spans
from drivesim.fitting.kernels.adam import TALLIES, adam_step
from drivesim.raster.drawing import Drawing, LayerGradient
from drivesim.scene.gaussians import MEAN, Gaussians, spatial_order


class Trainee:
    """One node's Gaussians with their optimiser's state."""

    def __init__(self, rows: np.ndarray, rules: np.ndarray, statistics: int) -> None:
        self.rules = rules  # [columns, 3]: rate, lowest value, highest value
        order = spatial_order(rows[:, MEAN])
        self.gaussians = Gaussians.from_rows(rows[order])
        groups = len(self.gaussians.groups)
        self.moments = np.zeros((groups, 2 * rows.shape[1], LANES), np.float32)
        self.tallies = np.zeros((groups, TALLIES + statistics, LANES), np.float32)

    def tally(self, column: int) -> np.ndarray:
        return Gaussians(self.tallies, self.gaussians.count).column(column)

    def regroup(self, parents: np.ndarray) -> None:
        """Each new Gaussian starts as a copy of its parent, optimiser's state and all, with its statistics cleared."""
        count = self.gaussians.count
        self.moments, self.tallies = (
            Gaussians(part, count).take(parents).groups for part in (self.moments, self.tallies)
        )
        self.gaussians = self.gaussians.take(parents)
        self.tallies[:, TALLIES:] = 0


def descend(
    drawing: Drawing, by_image: np.ndarray, by_alpha: np.ndarray, trainees: Sequence[Trainee], rates: np.ndarray
) -> list[LayerGradient]:
    """One step for the trainees that were drawn, in their order. `rates` scales each column's own."""
    shapes = [(len(t.tallies), t.rules.shape[0] + t.tallies.shape[1] - TALLIES, LANES) for t in trainees]
    gradients = list(map(scratch, shapes))
    layers = drawing.backward(by_image, by_alpha, gradients)
    jobs = []
    for trainee, gradient, layer in zip(trainees, gradients, layers, strict=True):
        if layer.touched.any():
            rules = trainee.rules.astype(np.float32)
            rules[:, 0] *= rates
            arguments = layer.touched, trainee.gaussians.groups, gradient, trainee.moments, trainee.tallies, rules
            jobs += [(*span, *arguments) for span in spans(len(gradient), 1024)]
    parallel_map(lambda job: adam_step(*job), jobs)
    return layers


class Adam:
    """For an array whose rows are each seen by only some steps."""

    def __init__(self, values: np.ndarray) -> None:
        self.values = values
        self._mean, self._square, self._visits = np.zeros_like(values), np.zeros_like(values), np.zeros(len(values))

    def step(self, row: int, gradient: np.ndarray, rate: np.ndarray | float) -> None:
        self._visits[row] += 1
        self._mean[row] += 0.2 * (gradient - self._mean[row])
        self._square[row] += 0.02 * (gradient * gradient - self._square[row])
        spread = np.sqrt(self._square[row] / (1 - 0.98 ** self._visits[row]))
        self.values[row] -= rate * self._mean[row] / (spread + 1e-12)
