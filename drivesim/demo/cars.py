"""Cars: a hull lofted through level rings, painted from the side and from both ends, on four wheels."""

from dataclasses import dataclass

import numpy as np

from drivesim.demo.atlas import Atlas, Canvas
from drivesim.demo.mesh import TRIANGLE, Material, ball, join, patches, sheet, tube

Colour = tuple[float, float, float]
_GLASS, _RUBBER = (0.012, 0.018, 0.022), 0.018
_WHEEL_M = 0.33  # radius
_BELT, _EAVES = 5, 6  # the rings between which the windows lie


@dataclass(frozen=True)
class Model:
    label: str
    length_m: float
    width_m: float
    height_m: float
    belt_m: float  # height of the windows' lower edge
    rear_window_m: tuple[float, float]  # its foot and its top, from the tail
    windscreen_m: tuple[float, float]  # the same, from the nose

    @property
    def rings(self) -> np.ndarray:
        """Rows of height, rearmost x, foremost x and half width."""
        belt, top, (rear0, rear1), (front0, front1) = self.belt_m, self.height_m, self.rear_window_m, self.windscreen_m
        middle = (self.length_m + rear1 - front1) / 2
        height, tail, nose, width = np.transpose(
            [
                (0.19, 0.2, 0.2, 0.92),
                (0.32, 0.02, 0.02, 0.99),
                (0.56, 0.0, 0.0, 1.0),
                (belt - 0.22, 0.04, 0.08, 0.99),
                (belt - 0.09, 0.08, 0.36, 0.96),
                (belt, rear0, front0, 0.91),
                (top - 0.08, rear1, front1, 0.76),
                (top - 0.02, rear1 + 0.2, front1 + 0.22, 0.64),
                (top, middle, self.length_m - middle, 0.0),
            ]
        )
        return np.column_stack([height, tail - self.length_m / 2, self.length_m / 2 - nose, width * self.width_m / 2])

    @property
    def axles_m(self) -> tuple[float, float]:
        return 0.85 - self.length_m / 2, self.length_m / 2 - 0.88


SALOON = Model("car", 4.6, 1.8, 1.44, 0.98, (0.62, 1.25), (1.15, 1.9))
HATCHBACK = Model("car", 4.1, 1.76, 1.48, 0.98, (0.13, 0.55), (0.95, 1.7))
ESTATE = Model("car", 4.6, 1.86, 1.68, 1.1, (0.12, 0.42), (1.15, 1.8))
VAN = Model("van", 4.9, 1.9, 1.98, 1.2, (0.09, 0.2), (0.8, 1.45))


def _side(model: Model, colour: Colour) -> Canvas:
    half, belt, top = model.length_m / 2, model.belt_m, model.height_m - 0.12
    canvas = Canvas((512, 128), (model.length_m, model.height_m), colour, (-half, 0))
    (rear0, front0), (rear1, front1) = model.rings[[_BELT, _EAVES], 1:3] + (0.34, -0.26)
    pillar = (rear1 + front1) / 2
    if model.label == "van":
        rear0 = rear1 = pillar = front1 - 0.7
    canvas.polygon([(rear0, belt + 0.03), (front0, belt + 0.03), (front1, top), (rear1, top)], _GLASS, 1)
    canvas.rectangle(pillar - 0.05, belt + 0.02, 0.1, top - belt, _RUBBER)
    for x in (pillar - 0.95, pillar, front0):
        canvas.rectangle(x, 0.3, 0.02, belt - 0.3, 0, alpha=0.6)
    for x in (pillar - 0.85, pillar + 0.1):
        canvas.rectangle(x, belt - 0.16, 0.18, 0.035, 0.03)
    canvas.rectangle(-half, 0, 2 * half, 0.28, 0.025)
    for x in model.axles_m:
        canvas.disc(x, _WHEEL_M, _WHEEL_M + 0.06, 0.005)
    canvas.rectangle(-half, belt - 0.29, 0.36, 0.15, (0.45, 0.01, 0.01))
    canvas.rectangle(half - 0.42, belt - 0.35, 0.42, 0.12, 0.75)
    return canvas


def _end(model: Model, colour: Colour, front: bool) -> Canvas:
    half, belt, top = model.width_m / 2, model.belt_m, model.height_m - 0.11
    canvas = Canvas((128, 128), (model.width_m, model.height_m), colour, (-half, 0))
    foot, head = model.rings[[_BELT, _EAVES], 3] * 0.84
    canvas.polygon([(-foot, belt + 0.04), (foot, belt + 0.04), (head, top), (-head, top)], _GLASS, 1)
    canvas.rectangle(-half, 0, 2 * half, 0.3 if front else 0.36, 0.025)
    for x in (-half, half - 0.45):
        if front:
            canvas.rectangle(x, belt - 0.365, 0.45, 0.15, 0.03)
            canvas.rectangle(x + 0.02, belt - 0.35, 0.41, 0.12, 0.8)
        else:
            canvas.rectangle(x, belt - 0.29, 0.45, 0.15, (0.45, 0.01, 0.01))
            canvas.rectangle(x + 0.14, belt - 0.28, 0.17, 0.04, (0.75, 0.45, 0.25))
    if front:
        canvas.rectangle(-0.38, belt - 0.39, 0.76, 0.16, 0.012)
        canvas.rectangle(-0.38, belt - 0.32, 0.76, 0.02, 0.4)
        canvas.rectangle(-0.6, 0.33, 1.2, 0.12, 0.015)
    else:
        canvas.rectangle(-half, 0.52, 2 * half, 0.015, 0, alpha=0.6)
    plate = 0.39 if front else belt - 0.39
    canvas.rectangle(-0.28, plate - 0.015, 0.56, 0.15, 0.03)
    canvas.rectangle(-0.26, plate, 0.52, 0.12, 0.8)
    canvas.text("DS 2048", -0.22, plate + 0.025, 0.44, 0.07, 0.02)
    return canvas


def _hub() -> Canvas:
    canvas = Canvas((64, 64), 2, _RUBBER, (-1, -1))
    canvas.disc(0, 0, 0.66, 0.5)
    for angle in np.arange(6) * np.pi / 3:
        canvas.disc(0.41 * np.cos(angle), 0.41 * np.sin(angle), 0.13, 0.02)
    canvas.disc(0, 0, 0.09, 0.1)
    return canvas


def _hull(atlas: Atlas, model: Model, colour: Colour) -> np.ndarray:
    quarter = np.array([(1, 0), (0.99, 0.45), (0.965, 0.78), (0.91, 0.94), (0.78, 0.99), (0.4, 1)])
    half = np.vstack([quarter, quarter[::-1] * (-1, 1)])
    x, y = np.vstack([half, half[-2::-1] * (1, -1)]).T
    height, rear, front, width = model.rings.T[..., None]
    points_m = np.stack(np.broadcast_arrays((rear + front) / 2 + (front - rear) / 2 * x, width * y, height), -1)
    hull = sheet(points_m, Material(model.label, gloss=0.6))

    cells = (len(height) - 1, len(x) - 1, 2)
    at_end = np.broadcast_to((np.minimum(abs(x[1:]), abs(x[:-1])) > 0.9)[:, None], cells).ravel()
    x_m, y_m, z_m = np.moveaxis(hull["corners_m"], -1, 0)
    forward = np.sign(hull["normals"][..., 0].sum(1))
    side, tail, nose = atlas.number(_side, model, colour), *(atlas.number(_end, model, colour, k) for k in (0, 1))
    hull["texture"] = np.where(at_end, np.where(forward > 0, nose, tail), side)
    across = np.where(at_end[:, None], y_m * forward[:, None] / model.width_m, x_m / model.length_m)
    hull["uv"] = np.stack([across + 0.5, 1 - z_m / model.height_m], -1)
    roof = z_m.min(1) > model.height_m - 0.09
    hull["texture"][roof], hull["tint"][roof] = -1, colour
    floor = [points_m[0, :-1], points_m[0, 1:], np.broadcast_to((0, 0, height[0, 0]), points_m[0, 1:].shape)]
    return join([hull, patches(np.stack(floor, 1), Material(model.label, _RUBBER), reach=TRIANGLE)])


def car(atlas: Atlas, model: Model, colour: Colour) -> np.ndarray:
    """It faces +x, with the origin on the ground under its middle."""
    parts, half_m = [_hull(atlas, model, colour)], model.width_m / 2
    across_m = np.outer([-0.22, -0.219, 0, 0.015, 0.016], (0, 1, 0))
    wheel = tube(
        across_m, np.multiply([0, 1, 1, 0.85, 0], _WHEEL_M), Material(model.label, texture=atlas.number(_hub)), 14
    )
    wheel["uv"] = wheel["corners_m"][..., ::2] / (2 * _WHEEL_M) + 0.5
    for side in (-1, 1):
        for x_m in model.axles_m:
            parts.append(wheel.copy())
            parts[-1]["corners_m"] = wheel["corners_m"] * (side, side, 1) + (x_m, side * half_m, _WHEEL_M)
            parts[-1]["normals"] *= (side, side, 1)
        mirror_m = (model.rings[_BELT, 2] - 0.4, side * (half_m - 0.01), model.belt_m + 0.07)
        parts.append(ball(mirror_m, (0.06, 0.11, 0.06), Material(model.label, colour, gloss=0.6)))
    return join(parts)
