"""Gaussians under training, and Adam for the few other unknowns."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Protocol

import numpy as np

from drivesim.compute import gpu
from drivesim.compute.simd import LANES
from drivesim.fitting.gait import GaitFit
from drivesim.fitting.kernels.adam import TALLIES, adam_steps
from drivesim.raster.drawing import Drawing
from drivesim.scene.gaussians import MEAN, Gaussians, spatial_order


class Unknowns(Protocol):
    def move(self, convert: Callable[[np.ndarray], np.ndarray]) -> None:
        """With `gpu.placed` or `gpu.hosted`. Only steps work on a device."""


class Trainee:
    """One node's Gaussians with their optimiser's state."""

    def __init__(
        self,
        rows: np.ndarray,
        rules: np.ndarray,
        statistics: int,
        gait: GaitFit | None = None,
        needle: float = math.inf,
    ) -> None:
        self.rules = rules  # [columns, 4], as `adam_step` takes them
        order = spatial_order(rows[:, MEAN])
        self.gait, self.log_needle = gait, math.log(needle)
        self.gaussians = replace(Gaussians.from_rows(rows[order]), deformation=gait.deformation if gait else None)
        groups = len(self.gaussians.groups)
        self.moments = np.zeros((groups, 2 * len(rules), LANES), np.float32)
        self.tallies = np.zeros((groups, TALLIES + statistics, LANES), np.float32)

    def move(self, convert: Callable[[np.ndarray], np.ndarray]) -> None:
        if (groups := convert(self.gaussians.groups)) is not self.gaussians.groups:
            if self.gait:
                self.gait.move(convert)
            field = self.gait.deformation if self.gait else None
            self.gaussians = replace(self.gaussians, groups=groups, deformation=field)
            self.moments, self.tallies = convert(self.moments), convert(self.tallies)

    def finished(self) -> Gaussians:
        return replace(self.gaussians, deformation=self.gait.finished() if self.gait else None)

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
    drawing: Drawing,
    by_image: np.ndarray,
    by_alpha: np.ndarray,
    trainees: Sequence[Trainee],
    time_s: float,
    rates: np.ndarray,
) -> None:
    """One step for the trainees that were drawn, in their order. `rates` scales each column's own."""
    shapes = [(len(t.tallies), t.rules.shape[0] + t.tallies.shape[1] - TALLIES, LANES) for t in trainees]
    gradients = [*map(gpu.empty, shapes)]
    layers = drawing.backward(by_image, by_alpha, gradients)
    steps = []
    for trainee, gradient, layer in zip(trainees, gradients, layers, strict=True):
        if gpu.current() or layer.touched.any():
            if trainee.gait:
                trainee.gait.step(time_s, trainee.gaussians, layer.touched, gradient, rates[-1])
            rules = trainee.rules.astype(np.float32)
            rules[:, 0] *= rates
            arrays = layer.touched, trainee.gaussians.groups, gradient, trainee.moments, trainee.tallies
            steps.append((*arrays, rules, trainee.log_needle))
    adam_steps(steps)


@contextmanager
def stepping(unknowns: Sequence[Unknowns], device: str | None) -> Iterator[None]:
    """On a torch device, or with None on the CPU. The unknowns stay there until they are fetched."""
    with gpu.using(device):
        for part in unknowns if device else ():
            part.move(gpu.placed)
        yield


def fetch(unknowns: Sequence[Unknowns]) -> None:
    for part in unknowns:
        part.move(gpu.hosted)


def shuffled(count: int, rng: np.random.Generator) -> Iterator[int]:
    """Each number once, in a new order each time round, without end."""
    while True:
        yield from rng.permutation(count).tolist()


class Adam:
    """For an array whose rows are each seen by only some steps."""

    def __init__(self, values: np.ndarray) -> None:
        self.values = values
        self._mean, self._square, self.visits = np.zeros_like(values), np.zeros_like(values), np.zeros(len(values))

    def move(self, convert: Callable[[np.ndarray], np.ndarray]) -> None:
        self.values, self._mean, self._square = map(convert, (self.values, self._mean, self._square))

    def step(self, row: int, gradient: np.ndarray, rate: np.ndarray | float) -> None:
        self.visits[row] += 1
        self._mean[row] += 0.2 * (gradient - self._mean[row])
        self._square[row] += 0.02 * (gradient * gradient - self._square[row])
        spread = np.sqrt(self._square[row] / (1 - 0.98 ** self.visits[row]))
        self.values[row] -= rate * self._mean[row] / (spread + 1e-12)
