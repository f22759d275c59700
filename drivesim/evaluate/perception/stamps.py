"""JSON files that say what was rendered or scored, so that a later run can tell whether it is the same test."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from drivesim.errors import InputError
from drivesim.files import atomic_file
from drivesim.jobs.fingerprints import fingerprint, source_fingerprint
from drivesim.scene.graph import Scene
from drivesim.sensors.rig import Rig


def identity(scene: Scene, rig: Rig, seed: int) -> dict[str, str | int]:
    """All that decides a frame, other than its number and its condition."""
    return {"scene": fingerprint(scene), "rig": fingerprint(rig), "seed": seed, "version": source_fingerprint()}


def differences(ours: Mapping[str, object], theirs: Mapping[str, object]) -> list[str]:
    return [key for key in ours if ours[key] != theirs.get(key)]


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: cannot be read as JSON: {error}") from None


def write_json(path: Path, value: object) -> None:
    with atomic_file(path) as partial:
        partial.write_text(json.dumps(value, indent=1, allow_nan=False) + "\n", "utf-8", newline="\n")
