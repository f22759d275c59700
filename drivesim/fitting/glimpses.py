"""Looking at a fit while it runs."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import NamedTuple

import numpy as np

from drivesim.fitting.optimiser import fetch
from drivesim.fitting.visual import VisualFit
from drivesim.render.camera import draw_camera
from drivesim.render.image import record


class Glimpse(NamedTuple):
    camera: str
    gaussians: int
    fit: np.ndarray  # uint8 [height, width, 3]
    photo: np.ndarray


# Between two steps, it is handed a function that it may call there and then. Looking changes nothing in the fit.
Watcher = Callable[[Callable[[], Glimpse]], None]
_watcher: ContextVar[Watcher | None] = ContextVar("watcher", default=None)


@contextmanager
def watching(watcher: Watcher) -> Iterator[None]:
    """All fits that this thread runs meanwhile."""
    token = _watcher.set(watcher)
    try:
        yield
    finally:
        _watcher.reset(token)


def watched(fit: VisualFit, fractions: Iterable[float]) -> Iterator[float]:
    for fraction in fractions:
        if watcher := _watcher.get():
            watcher(partial(_glimpse, fit))
        yield fraction


def _glimpse(fit: VisualFit) -> Glimpse:
    """Always of one photo, the first camera's middle one, so that progress shows."""
    fetch([*fit.nodes, fit.exposure])
    photos = fit.evidence.photos
    own = [index for index, photo in enumerate(photos) if photo.camera.name == photos[0].camera.name]
    photo = photos[index := own[len(own) // 2]]
    nodes, poses = fit.view(photo)
    drawing = draw_camera(photo.camera, [fit.nodes[node].gaussians.at(photo.time_s) for node in nodes], poses)
    image = record(drawing.image, drawing.alpha, fit.exposure.tone(index, photo.camera.width_px), None)
    return Glimpse(photo.camera.name, sum(node.gaussians.count for node in fit.nodes), image, photo.pixels)
