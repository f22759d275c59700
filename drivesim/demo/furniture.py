"""What stands on the pavement. Each thing has its foot at the origin, and the road on its +y side."""

import numpy as np

from drivesim.demo.atlas import Atlas
from drivesim.demo.mesh import Material, ball, box, join, panel, patches, tube, unit
from drivesim.demo.pictures import crossing_sign, grain

_IRON = Material("furniture", (0.04, 0.055, 0.055), gloss=0.3)
_GREENS = ((0.11, 0.22, 0.035), (0.17, 0.26, 0.04), (0.08, 0.18, 0.05), (0.23, 0.26, 0.04))


def tree(atlas: Atlas, rng: np.random.Generator, clumps: int = 22, leaves: int = 70) -> np.ndarray:
    """A trunk, boughs, and clumps of so many sprays of leaves each."""
    bark = Material("vegetation", (0.2, 0.15, 0.1), atlas.number(grain, (2, 16), 0.22))
    radii_m = np.array([1.65, 1.65, 1.9]) * rng.uniform(0.85, 1.15)
    fork_m = np.array([*rng.normal(0, 0.08, 2), 2.7])
    centre_m = np.add(fork_m, (0, 0, radii_m[2] + 0.6))
    clumps_m = centre_m + unit(rng.normal(size=(clumps, 3))) * rng.uniform(0.1, 1, (clumps, 1)) ** (1 / 3) * radii_m
    parts = [
        tube(np.array([(0, 0, -0.1), (0, 0, 0.4), fork_m, centre_m]), [0.23, 0.16, 0.13, 0.04], bark),
        box((-0.55, -0.55, -0.1), (0.55, 0.55, 0.03), Material("vegetation", (0.09, 0.07, 0.045), bark.texture)),
    ]
    for tip_m in clumps_m[:5]:
        parts.append(tube([fork_m, (fork_m + tip_m) / 2 - (0, 0, 0.15), tip_m], [0.08, 0.05, 0.02], bark, 4))

    outward = unit(rng.normal(size=(clumps, leaves, 3)))
    spots_m = (clumps_m[:, None] + outward * rng.uniform(0.35, 1, (clumps, leaves, 1)) * (0.85, 0.85, 0.65)).reshape(
        -1, 3
    )
    facing = unit(outward.reshape(-1, 3) + rng.normal((0, 0, 0.5), 0.5, spots_m.shape))
    stem = unit(np.cross(facing, rng.normal(size=spots_m.shape)))
    length_m = rng.uniform(0.15, 0.27, (len(spots_m), 1))
    base_m, across_m = spots_m - stem * length_m, np.cross(facing, stem) * length_m * 0.62
    depth = np.linalg.norm((spots_m - centre_m) / radii_m, axis=1, keepdims=True)  # the heart of a crown is dark
    tint = (0.3 + 0.7 * depth) * rng.uniform(0.8, 1.2, depth.shape) * _GREENS[rng.integers(len(_GREENS))]
    parts.append(patches(np.stack([base_m, spots_m + across_m, spots_m - across_m], 1), Material("vegetation", tint)))
    return join(parts)


def lamp_post() -> np.ndarray:
    path_m = [(0, 0, -0.1), (0, 0, 1), (0, 0, 1.1), (0, 0, 6.2), (0, 0.15, 6.7), (0, 0.6, 7), (0, 1.6, 7.1)]
    post = tube(path_m, [0.11, 0.11, 0.075, 0.055, 0.05, 0.045, 0.04], _IRON)
    glass = ball((0, 1.85, 7.02), (0.13, 0.28, 0.09), Material("furniture", 0.85))
    return join([post, ball((0, 1.8, 7.1), (0.18, 0.45, 0.1), _IRON), glass])


def sign(atlas: Atlas) -> np.ndarray:
    face = Material("furniture", texture=atlas.number(crossing_sign))
    post = tube([(0, 0, -0.1), (0, 0, 2.3)], 0.04, Material("furniture", 0.35))
    return join([post, panel((0, 0.35, 3.0), (0, -0.7, 0), (0, 0, -0.7), face)])


def bench() -> np.ndarray:
    wood = Material("furniture", (0.3, 0.15, 0.06))
    parts = [box((-0.85, -0.2, 0.42), (0.85, 0.22, 0.47), wood), box((-0.85, -0.26, 0.56), (0.85, -0.21, 0.86), wood)]
    for x in (-0.75, 0.69):
        parts += [
            box((x, -0.3, -0.1), (x + 0.06, -0.26, 0.86), _IRON),
            box((x, -0.26, -0.1), (x + 0.06, 0.2, 0.42), _IRON),
        ]
    return join(parts)


def litter_bin() -> np.ndarray:
    heights_m, radii_m = [-0.1, 0.8, 0.81, 0.9, 0.98], [0.2, 0.24, 0.27, 0.25, 0]
    return tube(np.outer(heights_m, (0, 0, 1)), radii_m, Material("furniture", (0.03, 0.12, 0.07), gloss=0.3))
