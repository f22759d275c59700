"""The .splat files of web viewers: 32 bytes for each Gaussian, and no header."""

import numpy as np
from scipy.special import expit

from drivesim.scene.gaussians import COLOUR, LOG_SCALE, MEAN, OPACITY
from drivesim.scene.splats.rows import checked_count, levels, opacity_logits, rows_of, unit_quaternions

_SPLAT = np.dtype([("mean", "<f4", 3), ("scale", "<f4", 3), ("colour", "u1", 3), ("alpha", "u1"), ("turn", "u1", 4)])


def read_splat(data: bytes) -> np.ndarray:
    if len(data) % _SPLAT.itemsize:
        raise ValueError(f"its size is not a multiple of {_SPLAT.itemsize} bytes")
    table = np.frombuffer(data, _SPLAT, checked_count(len(data) // _SPLAT.itemsize))
    log_scales = np.log(np.where(table["scale"] == 0, 1e-9, table["scale"]))
    return rows_of(
        table["mean"], log_scales, table["turn"] - 128.0, opacity_logits(table["alpha"]), table["colour"] / 255
    )


def splat_bytes(rows: np.ndarray) -> bytes:
    """The largest and most opaque come first, since viewers draw the file while it loads."""
    rows = rows[np.argsort(-np.exp(rows[:, LOG_SCALE].sum(1)) * expit(rows[:, OPACITY]), kind="stable")]
    table, turns = np.empty(len(rows), _SPLAT), unit_quaternions(rows)
    table["mean"], table["scale"] = rows[:, MEAN], np.exp(rows[:, LOG_SCALE])
    table["colour"], table["alpha"] = levels(255 * rows[:, COLOUR]), levels(255 * expit(rows[:, OPACITY]))
    table["turn"] = levels(128 - 128 * turns)  # the same rotation, negated, as a byte holds -1 but not 1
    return table.tobytes()
