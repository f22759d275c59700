"""Splitting Gaussians where the images ask for more, and removing those that do nothing."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial.transform import Rotation
from scipy.special import logit

from drivesim.compute.simd import LANES
from drivesim.fitting.kernels.adam import TALLIES
from drivesim.fitting.optimiser import Trainee
from drivesim.scene.gaussians import LOG_SCALE, MEAN, OPACITY, QUATERNION

STRAIN, COVERAGE = TALLIES, TALLIES + 1
_MIN_OPACITY = 0.03
_SHRINK = 0.62  # of the split axis; the two halves then have about their parent's spread


def grow(trainees: Sequence[Trainee], keeps: Sequence[np.ndarray], target: int) -> None:
    """Keep what is marked and of use, and split the most strained of it until there are `target` Gaussians."""
    keeps = [
        keep & (t.gaussians.column(OPACITY) > logit(_MIN_OPACITY)) for t, keep in zip(trainees, keeps, strict=True)
    ]
    scores = [np.where(keep, trainee.tally(STRAIN), 0) for trainee, keep in zip(trainees, keeps, strict=True)]
    kept, pooled = sum(map(np.count_nonzero, keeps)), np.concatenate(scores)
    wanted = min(target - kept, kept // 2)
    bar = np.partition(pooled, -wanted - 1)[-wanted - 1] if wanted > 0 else np.inf
    for trainee, keep, score in zip(trainees, keeps, scores, strict=True):
        copies = keep.astype(np.intp) + (score > bar)
        trainee.regroup(np.repeat(np.arange(len(keep)), copies))  # twins stay side by side, and so in spatial order
        _part_twins(trainee, np.cumsum(copies)[copies == 2] - 2)


def _part_twins(trainee: Trainee, firsts: np.ndarray) -> None:
    if not len(firsts):
        return
    groups = trainee.gaussians.groups
    rows, each = groups[firsts // LANES, :, firsts % LANES], np.arange(len(firsts))
    longest = rows[:, LOG_SCALE].argmax(1)
    axes = Rotation.from_quat(rows[:, QUATERNION], scalar_first=True).as_matrix()[each, :, longest]
    offsets_m = axes * np.exp(rows[:, LOG_SCALE][each, longest, None]) * np.sqrt(1 - _SHRINK**2)
    rows[:, LOG_SCALE][each, longest] += np.log(_SHRINK)
    rows[:, OPACITY] -= 0.3  # where the halves overlap they add up
    for twins, sign in ((firsts, -1), (firsts + 1, 2)):
        rows[:, MEAN] += sign * offsets_m
        groups[twins // LANES, :, twins % LANES] = rows
