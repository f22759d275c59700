"""Adam on only those Gaussians that a view touched."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numba import uint64

from drivesim.compute import gpu
from drivesim.compute.formula import Value, Values
from drivesim.compute.jit import kernel
from drivesim.compute.lanewise import add_planes, lanewise
from drivesim.compute.simd import LANES, plane_reader, write_planes
from drivesim.compute.threads import parallel_map, spans

_MOMENTUM, _MEMORY = 0.9, 0.995
_LANE_BITS = (0.5 ** np.arange(1, LANES + 1)).astype(np.float32)
_read_one, _read_two, _read_three = plane_reader(1), plane_reader(2), plane_reader(3)
# The leading columns of a tally. The rest are sums of the statistics that follow a Gaussian's gradients.
VISITS, TALLIES = 0, 1


@lanewise
def begin(bits: Value, lane_bits: Values, tally: Values, log_scales: Values, log_needle: Value) -> tuple[Values, ...]:
    shifted = bits * lane_bits[0]
    active = np.where(shifted - np.floor(shifted) >= 0.5, 1.0, 0.0)
    visits = tally[0] + active
    trust = np.sqrt(1 - np.exp(visits * np.log(_MEMORY))) * active  # the mean starts low too, which is a warm-up
    a, b, c = log_scales
    largest = np.maximum(np.maximum(a, b), c)
    middle = a + b + c - largest - np.minimum(np.minimum(a, b), c)
    size_m = np.exp(0.5 * (largest + middle))
    return (visits,), (active, trust * size_m, np.inf), (active, trust, middle + log_needle), (active, trust, np.inf)


@lanewise
def update(value: Values, gradient: Values, moments: Values, pace: Values, rule: Values) -> tuple[Values, Values]:
    (mean, square), (active, step, ceiling), (rate, low, high, drag) = moments, pace, rule
    mean += active * (1 - _MOMENTUM) * (gradient[0] - mean)
    square += active * (1 - _MEMORY) * (gradient[0] * gradient[0] + 1e-20 - square)
    moved = value[0] - rate * step * (mean / (np.sqrt(square) + 1e-15) + drag * value[0])
    return (np.clip(moved, low, np.minimum(ceiling, high)),), (mean, square)


@gpu.twin("drivesim.fitting.gpu.twins")
def adam_steps(steps: Sequence[tuple[Any, ...]]) -> None:
    """Each is the arguments of `adam_step` from `touched` on."""
    jobs: list[Any] = [(*span, *step) for step in steps for span in spans(len(step[0]), 1024)]
    parallel_map(lambda job: adam_step(*job), jobs)


@kernel
def adam_step(
    first: int,
    last: int,
    touched: np.ndarray,
    values: np.ndarray,
    gradients: np.ndarray,
    moments: np.ndarray,
    tallies: np.ndarray,
    rules: np.ndarray,
    log_needle: float,
) -> None:
    """`rules` holds each column's rate, lowest value, highest value and drag toward 0.

    The mean's rate is in units of the Gaussian's size. No axis grows beyond exp(`log_needle`) times the next longest.
    """
    columns = len(rules)
    for group in range(first, last):
        if not touched[group]:
            continue
        value_at, gradient_at, tally_at = group * values.shape[1], group * gradients.shape[1], group * tallies.shape[1]
        visits, mean_pace, scale_pace, pace = begin(
            uint64(touched[group]),
            _read_one(_LANE_BITS, 0, 0),
            _read_one(tallies, tally_at * LANES, 0),
            _read_three(values, (value_at + 3) * LANES, LANES),
            log_needle,
        )
        write_planes(tallies, tally_at * LANES, 0, visits)
        for k in range(tallies.shape[1] - TALLIES):
            at = (tally_at + TALLIES + k) * LANES
            total = add_planes(_read_one(tallies, at, 0), _read_one(gradients, (gradient_at + columns + k) * LANES, 0))
            write_planes(tallies, at, 0, total)
        for k in range(columns):
            at, moment_at = (value_at + k) * LANES, 2 * (group * columns + k) * LANES
            value, moment = update(
                _read_one(values, at, 0),
                _read_one(gradients, (gradient_at + k) * LANES, 0),
                _read_two(moments, moment_at, LANES),
                mean_pace if k < 3 else scale_pace if k < 6 else pace,
                (rules[k, 0], rules[k, 1], rules[k, 2], rules[k, 3]),
            )
            write_planes(values, at, 0, value)
            write_planes(moments, moment_at, LANES, moment)
