"""From a name or a callable to a detector."""

import inspect
import re
import sys
import traceback
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from drivesim.errors import InputError
from drivesim.evaluate.perception.detections import Detection, Kind, checked, first_fault
from drivesim.evaluate.perception.hub import HubDetector
from drivesim.evaluate.perception.lidar import detect_in_scans
from drivesim.evaluate.perception.sample import Sample
from drivesim.jobs.fingerprints import fingerprint
from drivesim.sensors.rig import Rig

Function = Callable[[Sample], Iterable[Any]]
_CALLABLE = re.compile(r"(.+\.py|[\w.]+):(\w+)")


@dataclass(frozen=True)
class Detector:
    name: str
    function: Function
    fingerprint: str
    kind: Kind | None = None  # None for the user's own, which may give both, and may depend on files that are unknown
    named: bool = True  # whether `name` is what it was loaded by

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker loads a named one for itself."""
        return load_detector, (self.name if self.named else self.function,)

    def sensors(self, rig: Rig) -> Rig:
        """The part of a rig that it looks at."""
        needed = replace(
            rig, cameras=() if self.kind == "3d" else rig.cameras, lidars=() if self.kind == "2d" else rig.lidars
        )
        if not needed.sensors:
            what = {"2d": "camera", "3d": "LiDAR", None: "sensor"}[self.kind]
            raise InputError(f"{self.name}: needs a {what}, but the sensors are {', '.join(rig.sensors) or 'none'}")
        return needed

    def __call__(self, sample: Sample) -> list[Detection]:
        try:
            return checked(self.function(sample), sample.images)
        except InputError as error:
            raise InputError(f"{self.name}, on frame {sample.frame}: {error}") from None
        except (Exception, SystemExit) as error:
            raise InputError(f"{self.name}, on frame {sample.frame}: {_described(error)}") from error


def load_detector(model: str | Function) -> Detector:
    """`lidar`, `FILE.py:NAME`, `MODULE:NAME`, a Hugging Face model's name or folder, or a callable."""
    if callable(model):
        name = getattr(model, "__name__", type(model).__name__)
        return Detector(name, model, _source_fingerprint(model), named=False)
    if model == "lidar":
        return Detector(model, detect_in_scans, "", "3d")
    if match := _CALLABLE.fullmatch(f"{model}:detect" if model.endswith(".py") else model):
        if match[1].endswith(".py") and not Path(match[1]).expanduser().is_file():
            raise InputError(f"{match[1]}: there is no such detector file")
        try:
            function = getattr(_module(match[1]), match[2])
            function = function() if inspect.isclass(function) else function
        except (Exception, SystemExit) as error:
            raise InputError(f"{model}: cannot be loaded: {_described(error)}") from error
        if not callable(function):
            raise InputError(f"{model}: is a {type(function).__name__}, which cannot be called")
        return Detector(model, function, _source_fingerprint(function))
    network = HubDetector(model)
    return Detector(model, network, network.fingerprint, "2d")


def _module(name: str) -> object:
    """As Python would find it for a script or for `-m`, with its neighbours."""
    path = Path(name).expanduser().resolve()
    sys.path.append(str(path.parent))
    spec = spec_from_file_location(f"_detector_{path.stem}", path)
    if not (name.endswith(".py") and spec and spec.loader):
        return import_module(name)
    module = sys.modules[spec.name] = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _source_fingerprint(function: Function) -> str:
    try:
        return fingerprint(
            Path(inspect.getfile(function if inspect.isroutine(function) else type(function))).read_bytes()
        )
    except OSError, TypeError:  # typed at a prompt, or compiled
        return ""


def _described(error: BaseException) -> str:
    """With the user's line that raised it, since the command prints no traceback."""
    cause = first_fault(error) if isinstance(error, ValidationError) else str(error).partition("\n")[0]
    ours = ("<", str(Path(__file__).parent), sys.prefix, sys.base_prefix)
    lines = [line for line in traceback.extract_tb(error.__traceback__) if not line.filename.startswith(ours)]
    return f"{type(error).__name__}: {cause}" + (f" ({lines[-1].filename}, line {lines[-1].lineno})" if lines else "")
