"""How a pedestrian's or a cyclist's Gaussians move within their box."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from drivesim.compute import gpu
from drivesim.compute.buffers import scratch
from drivesim.compute.jit import inline, kernel, pick
from drivesim.compute.simd import LANES


@dataclass(frozen=True, eq=False)
class Deformation:
    """A field over the box, trilinear in space and a cubic B-spline in time, that shifts and fades Gaussians.

    Outside the time in which it was seen, the actor repeats its first or its last stride.
    """

    start_s: float
    step_s: float  # knot k is centred on start_s + (k - 1) * step_s
    stride_s: float
    spacing_m: float  # of a lattice that is centred on the box
    knots: np.ndarray  # [4 or more, along x, along y, along z, 4] float32: shift in m, then change in opacity's logit

    @property
    def end_s(self) -> float:
        return self.start_s + (len(self.knots) - 3) * self.step_s

    def blend(self, time_s: float) -> tuple[slice, np.ndarray]:
        """The four knots that shape the field at a time, and their weights."""
        if time_s > self.end_s:
            time_s = self.end_s - (self.end_s - time_s) % self.stride_s
        elif time_s < self.start_s:
            time_s = self.start_s + (time_s - self.start_s) % self.stride_s
        position = min(max((time_s - self.start_s) / self.step_s, 0), len(self.knots) - 3)
        first = min(int(position), len(self.knots) - 4)
        t, s = position - first, 1 - (position - first)
        return slice(first, first + 4), np.array([s**3, 4 - 3 * t * t * (1 + s), 4 - 3 * s * s * (1 + t), t**3]) / 6

    def lattice(self, time_s: float) -> np.ndarray:
        knots, weights = self.blend(time_s)
        return np.einsum("k,k...->...", weights.astype(np.float32), self.knots[knots])


@inline
def corner(groups: np.ndarray, index: int, spacing_m: float, shape: tuple[int, ...], which: int) -> tuple[int, float]:
    """One of the eight lattice nodes around a Gaussian: its number and its weight."""
    node, weight = 0, 1.0
    for axis in range(3):
        position = groups[index // LANES, axis, index % LANES] / spacing_m + (shape[axis] - 1) / 2
        position = pick(position > 0, min(position, shape[axis] - 1.001), 0.0)
        upper = which >> axis & 1
        node = node * shape[axis] + int(position) + upper
        weight *= position - int(position) if upper else 1 - (position - int(position))
    return node, weight


@gpu.twin("drivesim.scene.gpu.twins")
def deformed(
    rests: Sequence[np.ndarray],
    chosen: Sequence[np.ndarray | None],
    fields: Sequence[Deformation],
    time_s: float,
    columns: tuple[int, ...],
) -> list[np.ndarray]:
    """Of each set, the chosen groups or all in their places, with its field's four values added to these columns."""
    found = [scratch(rest.shape) for rest in rests]
    for rest, own, field, groups in zip(rests, chosen, fields, found, strict=True):
        own = np.arange(len(rest), dtype=np.int32) if own is None else own
        _deform(rest, own, field.lattice(time_s), field.spacing_m, columns, groups)
    return found


@kernel
def _deform(
    rest: np.ndarray,
    chosen: np.ndarray,
    lattice: np.ndarray,
    spacing_m: float,
    columns: tuple[int, ...],
    out: np.ndarray,
) -> None:
    nodes = lattice.reshape(-1, 4)
    for group in chosen:
        for column in range(rest.shape[1]):
            for lane in range(LANES):
                out[group, column, lane] = rest[group, column, lane]
        for lane in range(LANES):
            sums = 0.0, 0.0, 0.0, 0.0
            for which in range(8):
                node, weight = corner(rest, group * LANES + lane, spacing_m, lattice.shape, which)
                a, b, c, d = nodes[node, 0], nodes[node, 1], nodes[node, 2], nodes[node, 3]
                sums = sums[0] + weight * a, sums[1] + weight * b, sums[2] + weight * c, sums[3] + weight * d
            for k in range(4):
                out[group, columns[k], lane] += sums[k]
