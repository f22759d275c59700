"""The loss of an image, the gradient of a deformation, and Adam."""

from collections.abc import Sequence
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np

from drivesim.compute import gpu
from drivesim.compute.formula import Term, Values
from drivesim.compute.gpu import Array
from drivesim.compute.gpu.array import empty
from drivesim.compute.gpu.launch import gridwise
from drivesim.compute.gpu.parts import Parts, Place, partwise
from drivesim.compute.gpu.source import Table
from drivesim.compute.simd import LANES
from drivesim.fitting.kernels import adam, photometric
from drivesim.fitting.kernels.adam import TALLIES
from drivesim.fitting.kernels.photometric import RADIUS, Weights
from drivesim.render.gpu.twins import tone_at
from drivesim.scene.gpu.twins import corners


def _window(padded: Table, plane: int, y: Term, x: Term) -> list[Values]:
    """Column by column."""
    rows, columns = ([middle + step for step in range(2 * RADIUS + 1)] for middle in (y, x))
    return [[padded[plane, row, column] for row in rows] for column in columns]


def _pixel(y: Term, x: Term, image: Table, alpha: Table, photo: Table) -> tuple[Values, ...]:
    return image.planes(4, y, x), (alpha[y, x],), photo.planes(3, y, x)


@gridwise
def _brightness(y: Term, x: Term, padded: Table, tones: Table, *pixels: Table) -> None:
    pair = photometric.brightness.formula(*_pixel(y, x, *pixels), tone_at(tones, y, x, pixels[1].shape[0]))
    for k, value in enumerate(pair):
        padded[k, y + RADIUS, x + RADIUS] = value


@gridwise
def _structure(y: Term, x: Term, padded: Table) -> None:
    columns = map(photometric.moments.formula, _window(padded, 0, y, x), _window(padded, 1, y, x), strict=True)
    for k, pull in enumerate(photometric.dissimilarity_pulls.formula(*zip(*columns, strict=True))):
        padded[2 + k, y + RADIUS, x + RADIUS] = pull


@gridwise
def _pulls(y: Term, x: Term, found: Table, padded: Table, tones: Table, weights: Table, *pixels: Table) -> None:
    structure = [[photometric.blur.formula(column)[0] for column in _window(padded, 2 + k, y, x)] for k in range(3)]
    pixel, tone = (*_pixel(y, x, *pixels[:3]), (pixels[3][y, x],)), tone_at(tones, y, x, found.shape[1])
    parts = photometric.pixel_pulls.formula(pixel, structure, tone, weights.planes(len(Weights._fields)), (x,), 0)
    for k, value in enumerate(value for part in parts for value in part):
        found[k, y, x] = value


def banded_pulls(
    image: Array, alpha: Array, photo: Array, codes: Array, tone: Array, weights: Weights, edges: list[int]
) -> tuple[Array, Array]:
    (height, width), photo, tone = alpha.shape, gpu.placed(photo), gpu.placed(tone)
    padded, found = gpu.zeros((5, height + 2 * RADIUS, width + 2 * RADIUS)), empty((14, height, width))
    _brightness(alpha.shape, padded, tone, image, alpha, photo)
    _structure(alpha.shape, padded)
    _pulls(alpha.shape, found, padded, tone, np.array(weights), image, alpha, photo, codes)
    return found[:5], np.stack([found[5:, top:bottom].sum(1) for top, bottom in pairwise(edges)])


@cache
def _lattice_puller(columns: tuple[int, ...]) -> Any:
    def pull(group: Term, lane: Term, spacing_m: Term, touched: Table, gradients: Table, *tables: Table) -> None:
        (rest, by_lattice, by_node), drawn = tables, Term("inside") & (touched.whole(group) & (1 << lane) > 0)
        for node, weight in corners(rest, group, lane, spacing_m, by_lattice.shape):
            for k, column in enumerate(columns):
                by_node.add((node, k), weight * gradients[group, column, lane], drawn)

    return gridwise(pull)


def pull_lattice(
    rest: Array, touched: Array, gradients: Array, spacing_m: float, columns: tuple[int, ...], by_lattice: Array
) -> None:
    arrays = touched, gradients, rest, by_lattice, by_lattice.reshape(-1, 4)
    _lattice_puller(columns)((len(rest), LANES), spacing_m, *arrays)


@partwise
def _adam(place: Place, own: Parts, rules: Table, log_needles: Table) -> None:
    (part, group, lane, _), (touched, values, gradients, moments, tallies) = place, own.arrays
    bits, columns = touched[group], moments.shape[1] // 2
    lane_bit, log_scales = np.floor(np.exp2(15.0 - lane) + 0.5) / 2**LANES, values.columns(6, group, lane)[3:]
    (visits,), *paces = adam.begin.formula(
        bits, (lane_bit,), tallies.columns(1, group, lane), log_scales, log_needles[part]
    )
    statistics = range(tallies.shape[1] - TALLIES)
    sums = [tallies[group, TALLIES + k, lane] + gradients[group, columns + k, lane] for k in statistics]
    for k, total in enumerate((visits, *sums)):
        tallies.store((group, k, lane), total, bits > 0)

    def step(k: Term) -> Values:
        pace = [np.where(k < 3, a, np.where(k < 6, b, c)) for a, b, c in zip(*paces, strict=True)]
        current = (values[group, k, lane],), (gradients[group, k, lane],)
        before = moments[group, 2 * k, lane], moments[group, 2 * k + 1, lane]
        rule = [rules[part, k, j] for j in range(4)]
        (value,), after = adam.update.formula(*current, before, pace, rule)
        values.store((group, k, lane), value, bits > 0)
        for j, moment in enumerate(after):
            moments.store((group, 2 * k + j, lane), moment, bits > 0)
        return ()

    rules.source.summed(columns, step)


def adam_steps(steps: Sequence[tuple[Any, ...]]) -> None:
    *arrays, rules, log_needles = zip(*steps, strict=True)
    _adam(Parts([*map(len, arrays[0])], (), arrays), np.stack(rules), np.array(log_needles))
