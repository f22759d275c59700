"""Seeded randomness. Each effect draws from a stream of its own, so that no effect changes another."""

import hashlib
from functools import lru_cache

import numpy as np
from scipy import fft

TEXTURE_PX = 256


def stream(seed: int, topic: str, time_s: float = 0.0) -> np.random.Generator:
    digest = hashlib.sha256(f"{seed} {round(time_s * 1e6)} {topic}".encode(errors="surrogatepass")).digest()
    return np.random.default_rng(int.from_bytes(digest[:16]))


@lru_cache(maxsize=16)
def texture(seed: int, topic: str, cycles: float, slope: float) -> np.ndarray:
    """Noise that tiles, of variance 1. Beyond so many cycles across it, its spectrum falls by the power `slope`."""
    frequency = TEXTURE_PX * np.hypot(fft.fftfreq(TEXTURE_PX)[:, None], fft.rfftfreq(TEXTURE_PX))
    white = fft.rfft2(stream(seed, topic).standard_normal((TEXTURE_PX, TEXTURE_PX)))
    noise = fft.irfft2(white * np.minimum(frequency / cycles, 1) / np.maximum(frequency / cycles, 1) ** slope)
    return (noise / noise.std()).astype(np.float32)
