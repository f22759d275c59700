"""The small demo street, for tests that write it in some format, read it back and reconstruct it."""

from functools import cache

import numpy as np

from drivesim.demo.log import demo_log
from drivesim.evaluate.on_path import replay
from drivesim.fitting.evidence import in_memory
from drivesim.fitting.reconstruct import reconstruct

STEPS = 120


@cache
def street(**options):
    """8 frames at 5 Hz and 160 x 64, ray cast once. `options` go to `demo_log`."""
    return in_memory(demo_log(frames=8, resolution=(160, 64), **options))


def held_out_psnr_db(log):
    """Frames 3 and 7 are held out, so the log must number its frames as the street does."""
    scene, scores_db = reconstruct(log, steps=STEPS, holdout=4, restore="off"), []
    for name, captures in log.images.items():
        for capture in captures:
            if capture.frame in scene.recording.held_out:
                errors = replay(scene, name, capture.frame).images[name] - capture.load().astype(float)
                scores_db.append(10 * np.log10(255**2 / np.mean(errors**2)))
    assert scores_db
    return float(np.mean(scores_db))


@cache
def direct_psnr_db(**options):
    return held_out_psnr_db(street(**options))
