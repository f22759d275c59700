"""The loss of a drawing against a photo, through whatever degraded the photo."""

from collections.abc import Sequence

import cv2
import numpy as np

from drivesim.compute import gpu
from drivesim.fitting.body import pulls_around
from drivesim.fitting.kernels.photometric import Pulls
from drivesim.fitting.restore.remedy import Planes, Remedy, View
from drivesim.render.image import record


def compare(view: View, drawn: Planes, tone: np.ndarray, remedies: Sequence[Remedy]) -> Pulls:
    """The gradients are those of the drawing as it was."""
    if remedies and gpu.current():  # they work on the host
        with gpu.using(None):
            return compare(view, (gpu.hosted(drawn[0]), gpu.hosted(drawn[1])), tone, remedies)
    ways_back = []
    for remedy in remedies:
        drawn, back = remedy.degraded(view, drawn)
        ways_back.append(back)
    for remedy in remedies:
        view = remedy.excused(view, lambda: np.stack(cv2.split(record(*drawn, tone, None))))
    pulls = pulls_around(view.photo.body, *drawn, view.planes, view.depth_codes, tone, view.loss)
    by_drawn = pulls.by_image, pulls.by_alpha
    for back in reversed(ways_back):
        by_drawn = back(by_drawn)
    return pulls._replace(by_image=by_drawn[0], by_alpha=by_drawn[1])
