"""Front-to-back alpha blending as formulas, with its gradient, for any kind of splat and ray."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from drivesim.compute.formula import LN_2, Term, Value, Values, dot, pull_back
from drivesim.raster.tiles import ROW

MIN_ALPHA = 1 / 255
MAX_ALPHA = 0.999
_ALPHA_ERROR = 5e-6


def _alpha(log_alpha: Value) -> Value:
    """exp2 from -8 to 0, within `_ALPHA_ERROR`, as the eighth power of a polynomial. That is a third quicker."""
    root = 1.7618982e-6
    for coefficient in (1.0530483e-4, 3.7472676e-3, 8.6639729e-2, 1.0):
        root = root * log_alpha + coefficient
    return ((root**2) ** 2) ** 2


@dataclass(frozen=True)
class Blender:
    """How a kind of splat meets a kind of ray."""

    name: str
    ray_planes: int
    channels: int
    hit: Callable[[Values, Values], tuple[Value, Values]]  # (row, ray) -> log2 of alpha, and the channels' values
    reach: Callable[[Values, Value, Value], Values]  # (row, tile's x, y) -> first and last block of each row of blocks
    learned: int  # how many leading values of a row have gradients
    min_transmittance: float
    min_alpha: float = MIN_ALPHA  # no lower than that
    # gsplat caps alpha, and leaves out the splat that would take a pixel below the minimum. Without that, opacities
    # must be below 1 for gradients to exist, and a block stops once all of it is below the minimum.
    like_gsplat: bool = False
    median: bool = False  # add a channel with the first one's value where transmittance falls through a half
    # (row's gradients, weight) -> further sums, kept after the gradients
    statistics: Callable[[Values, Value], Values] = lambda gradients, weight: ()

    def alpha(self, log_alpha: Value) -> Value:
        capped = np.minimum(log_alpha, math.log2(MAX_ALPHA)) if self.like_gsplat else log_alpha
        return np.where(log_alpha >= math.log2(self.min_alpha), _alpha(capped), 0.0)

    def step(self, transmittance: Value, alpha: Value) -> tuple[Value, Value]:
        """A splat's weight, and the transmittance behind it."""
        weight = alpha * transmittance
        behind = transmittance - weight
        if self.like_gsplat:  # the sign marks a finished pixel
            still_open = behind > self.min_transmittance
            return np.where(still_open, weight, 0.0), np.where(still_open, behind, -abs(transmittance))
        return weight, behind

    @cached_property
    def _by_ray(self) -> list[int]:
        """The channels whose values differ from ray to ray."""
        values = self.hit([Term() for _ in range(ROW)], [Term()] * self.ray_planes)[1]
        return [k for k, value in enumerate(values) if value.operation is not None]

    def meet(self, row: Values, ray: Values) -> Values:
        """All of a hit that the row alone does not tell."""
        log_alpha, values = self.hit(row, ray)
        return log_alpha, *(values[k] for k in self._by_ray)

    def _values(self, row: Values, met: Values) -> Values:
        found = dict(zip(self._by_ray, met[1:], strict=True))
        return [found.get(k, value) for k, value in enumerate(self.hit(row, [Term()] * self.ray_planes)[1])]

    def blend(self, state: Values, row: Values, met: Values) -> Values:
        (weight, behind), values = self.step(state[0], self.alpha(met[0])), self._values(row, met)
        sums = [total + weight * value for total, value in zip(state[1:], values, strict=False)]
        if self.median:
            sums.append(np.where((state[0] > 0.5) & (weight > 0), values[0], state[-1]))
        return behind, *sums

    def unblend(self, state: Values, row: Values, met: Values, alpha: Value, pulls: Values) -> tuple[Values, Values]:
        """The next state, and the splat's share: the gradient of its log alpha, and its weight.

        Also front to back: what lies behind a splat is the pixel's final value less what has been passed.
        """
        weight, behind = self.step(state[0], alpha)
        own = dot(pulls, self._values(row, met)) * weight
        rest = state[1] - own
        by_log_alpha = own * LN_2 - rest * (alpha * LN_2 / (1 - alpha))  # the division need not wait for `rest`
        if self.like_gsplat:
            by_log_alpha = np.where((weight > 0) & (alpha < MAX_ALPHA - _ALPHA_ERROR), by_log_alpha, 0.0)
        return (behind, rest), (by_log_alpha, weight)

    def gain(self, sums: Values, row: Values, ray: Values, pulls: Values, share: Values) -> Values:
        """The sums, with the row's gradients and the statistics added."""
        (log_alpha, values), (by_log_alpha, weight) = self.hit(row, ray), share
        gradients = pull_back((log_alpha, *values), (by_log_alpha, *(weight * pull for pull in pulls)), row)
        gains = (*gradients[: self.learned], *self.statistics(gradients, weight))
        return tuple(total + gain for total, gain in zip(sums, gains, strict=True))

    @property
    def met_planes(self) -> int:
        return 1 + len(self._by_ray)

    @property
    def outputs(self) -> int:
        return self.channels + self.median

    @property
    def sums(self) -> int:
        """How many `gain` adds to."""
        return self.learned + len(self.statistics([0.0] * ROW, 0.0))
