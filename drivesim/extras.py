"""Packages that only some features need."""

from importlib import import_module
from typing import Any

from drivesim.errors import InputError


def missing(extra: str, feature: str) -> str:
    return f'{feature} needs the {extra} extra: pip install ".[{extra}]" in a clone of drivesim'


def require(module: str, extra: str, feature: str) -> Any:
    """The module, or an error that says how to get it."""
    try:
        return import_module(module)
    except ModuleNotFoundError:
        raise InputError(missing(extra, feature)) from None
    except ImportError as error:  # it is there, but a system library is not
        raise InputError(f"{feature} needs {module}, which does not load: {error}") from None
