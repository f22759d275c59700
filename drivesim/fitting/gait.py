"""Fitting the deformation of an actor that walks or pedals."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import ndimage

from drivesim.compute import gpu
from drivesim.fitting.kernels.lattice import pull_lattice
from drivesim.geometry.boxes import Track
from drivesim.scene.deformation import Deformation
from drivesim.scene.gaussians import DEFORMED, Gaussians

_SPACING_M = 0.2
_FRAMES_PER_KNOT = 1.2
_RATES = (0.006, 0.006, 0.006, 0.1)  # of the shift in m and of the logit
_DRAG = 0.003
_LABELS = {"pedestrian", "cyclist"}
_MARGIN_M = 0.3
_STRIDES_S = np.arange(0.7, 1.6, 0.02)


@gpu.linear
def _blurred(rows: np.ndarray) -> np.ndarray:
    return ndimage.gaussian_filter1d(rows, 0.7, truncate=2.0)


class GaitFit:
    def __init__(self, track: Track, times_s: np.ndarray) -> None:
        # Knots a little sparser than the frames, so that every one is held by measurements on both sides.
        step_s = _FRAMES_PER_KNOT * max(float(np.median(np.diff(times_s))), 0.1)
        steps = math.ceil((times_s[-1] - times_s[0]) / step_s)
        shape = [math.ceil((side_m + 2 * _MARGIN_M) / _SPACING_M) + 1 for side_m in track.size_m]
        knots = np.zeros((steps + 3, *shape, 4), np.float32)
        span_s = float(times_s[-1] - times_s[0])
        self.deformation = Deformation(float(times_s[0]), span_s / steps, span_s, _SPACING_M, knots)
        self._mean, self._square, self._visits = np.zeros_like(knots), np.zeros_like(knots), np.zeros(len(knots))

    @classmethod
    def of(cls, track: Track, sensor_times_s: list[float]) -> GaitFit | None:
        """None for what is rigid, or was hardly seen."""
        times_s = np.unique(np.round([time_s for time_s in sensor_times_s if track.present(time_s)], 2))
        return cls(track, times_s) if track.label in _LABELS and len(times_s) >= 3 else None

    def move(self, convert: Callable[[np.ndarray], np.ndarray]) -> None:
        self.deformation = replace(self.deformation, knots=convert(self.deformation.knots))
        self._mean, self._square, self._visits = map(convert, (self._mean, self._square, self._visits))

    def step(self, time_s: float, rest: Gaussians, touched: np.ndarray, gradients: np.ndarray, rate: float) -> None:
        knots, weights = self.deformation.blend(time_s)
        weights = weights * touched.any()  # a device is not asked whether the actor was seen
        pull = np.zeros_like(self.deformation.knots[0])
        pull_lattice(rest.groups, touched, gradients, self.deformation.spacing_m, DEFORMED, pull)
        around = pull
        for _ in range(3):
            around = _blurred(around.transpose(1, 2, 3, 0))
        pull += 4 * around.transpose(1, 2, 3, 0)  # limbs move as wholes
        shares = weights.astype(np.float32).reshape(4, 1, 1, 1, 1)
        self._visits[knots] += weights
        self._mean[knots] += 0.4 * shares * (pull - self._mean[knots])
        self._square[knots] += 0.04 * shares * (pull * pull - self._square[knots])
        square = self._square[knots] / (1 - np.exp(-0.04 * self._visits[knots]) + 1e-9).reshape(shares.shape)
        # With the lattice's mean added, nodes that little is known about stay still, where Adam would let them wander.
        spread = np.sqrt(square + square.mean((1, 2, 3), keepdims=True)) + 1e-12
        values = self.deformation.knots[knots]
        values -= rate * shares * (self._mean[knots] / spread * _RATES + _DRAG * values)

    def finished(self) -> Deformation:
        """With the stride after which the motion comes closest to repeating."""
        found = self.deformation
        strides_s = _STRIDES_S[0.75 * (found.end_s - found.start_s) > _STRIDES_S]

        def mismatch(stride_s: float) -> float:
            times_s = np.linspace(found.start_s, found.end_s - stride_s, 8)
            return sum(float(np.square(found.lattice(t) - found.lattice(t + stride_s))[..., :3].sum()) for t in times_s)

        return replace(found, stride_s=float(min(strides_s, key=mismatch, default=found.stride_s)))
