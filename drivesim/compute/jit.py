"""Numba compilation with the project's settings and a cache that cannot go stale."""

import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, cast

import numba

from drivesim.files import cache_dir

# Everything but "no NaN" and "no infinity": kernels must be able to see and skip those.
FAST_MATH = ("contract", "reassoc", "nsz", "arcp", "afn")
_OPTIONS = {"fastmath": set(FAST_MATH), "error_model": "numpy", "no_cfunc_wrapper": True}
_PACKAGE = Path(__file__).parents[1]
# The other folders and modules whose formulas and constants end up in each folder's kernels.
_LAYOUTS = "scene/gaussians", "scene/deformation", "scene/response"
_FORMULAS_FROM = {
    "raster": (
        "sensors/lens",
        "sensors/fisheye",
        "scene/gaussians",
        "weather/colour",
        "weather/medium",
        "render/formulas",
    ),
    "weather": ("raster/gaussian",),
    "render": (*_LAYOUTS, "render/formulas"),
    "render/detail": ("raster/gaussian", "scene/gaussians"),
    "render/formulas": ("raster",),
    "fitting/kernels": (*_LAYOUTS, "render/formulas"),
}


@cache
def _cache_folder(part: str) -> Path:
    # Numba watches only a kernel's own file, though it inlines code from others.
    folders = ["compute", part, *_FORMULAS_FROM.get(part, ())]
    sources = sorted(path for name in folders for end in ("/*.py", ".py") for path in _PACKAGE.glob(f"./{name}{end}"))
    digest = hashlib.sha256(b"".join(map(Path.read_bytes, sources))).hexdigest()
    return cache_dir() / "kernels" / digest[:16]


def kernel[Function: Callable[..., Any]](function: Function, variant: str = "") -> Function:
    """Compile on first call and keep the result on disk. Kernels release the GIL, so threads run them in parallel.

    `variant` tells apart the kernels that one factory builds.
    """
    function.__qualname__ = f"{function.__name__}_{variant}" if variant else function.__name__
    part = "/".join(function.__module__.split(".")[1:-1])
    users_choice, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(_cache_folder(part))
    try:
        return cast(Function, numba.njit(nogil=True, cache=True, **_OPTIONS)(function))
    finally:
        numba.config.CACHE_DIR = users_choice


def inline[Function: Callable[..., Any]](function: Function) -> Function:
    """A helper that only kernels call. It may take arrays but not allocate them, which spares reference counting."""
    return cast(Function, numba.njit(forceinline=True, no_cpython_wrapper=True, _nrt=False, **_OPTIONS)(function))


# Helpers that use these two, and no other test of a value, can also be `traced` into a GPU's kernels.
@inline
def pick(test: Any, a: Any, b: Any) -> Any:
    return a if test else b


@inline
def possibly(test: Any) -> Any:
    """For leaving a loop early, which a GPU's kernel does not."""
    return test
