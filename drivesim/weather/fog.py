"""A uniform medium. These are formulas: they run on arrays, and inside kernels with gradients."""

import numpy as np

from drivesim.compute.formula import Value, Values

AIRLIGHT = (0.60, 0.62, 0.65)  # daylight scattered by the fog itself, in linear light where a camera saturates at 1
_DARKEST_REFLECTANCE = 0.1  # what a LiDAR can still detect at its maximum range in clear air


def linear_from_srgb(value: Value) -> Value:
    return np.where(value > 0.04045, ((np.maximum(value, 0.04045) + 0.055) / 1.055) ** 2.4, value / 12.92)


def srgb_from_linear(value: Value) -> Value:
    return np.where(value > 0.0031308, 1.055 * np.maximum(value, 0.0031308) ** (1 / 2.4) - 0.055, value * 12.92)


def seen_through(colour: Values, range_m: Value, extinction_per_m: Value) -> Values:
    """Koschmieder's law for an sRGB colour at the end of a ray. The mixing is in linear light."""
    transmission = np.exp(-extinction_per_m * range_m)
    return [
        srgb_from_linear(air + (linear_from_srgb(part) - air) * transmission)
        for part, air in zip(colour, AIRLIGHT, strict=True)
    ]


def echo_through(intensity: Value, range_m: Value, extinction_per_m: Value, max_range_m: float) -> tuple[Value, Value]:
    """A LiDAR return's intensity after the way out and back, and whether it is still strong enough to detect."""
    transmission = np.exp(-2 * extinction_per_m * range_m)
    reflectance = _DARKEST_REFLECTANCE + (1 - _DARKEST_REFLECTANCE) * intensity
    return intensity * transmission, reflectance * transmission >= _DARKEST_REFLECTANCE * (range_m / max_range_m) ** 2
