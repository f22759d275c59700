"""sRGB and linear light, as formulas."""

import numpy as np

from drivesim.compute.formula import Value


def linear_from_srgb(value: Value) -> Value:
    return np.where(value > 0.04045, ((np.maximum(value, 0.04045) + 0.055) / 1.055) ** 2.4, value / 12.92)


def srgb_from_linear(value: Value) -> Value:
    return np.where(value > 0.0031308, 1.055 * np.maximum(value, 0.0031308) ** (1 / 2.4) - 0.055, value * 12.92)
