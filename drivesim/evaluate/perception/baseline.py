"""Holding a result to an earlier one."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError

from drivesim.errors import InputError
from drivesim.evaluate.perception.detections import Kind, first_fault
from drivesim.evaluate.perception.stamps import differences, read_json
from drivesim.evaluate.perception.suite import CLEAR


class _Row(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)
    ap: float | None
    recall: float | None
    consistency: float | None
    confident_in_clear: int


class _Scores(BaseModel):
    measure: str
    conditions: dict[str, _Row]


class _Result(BaseModel):
    """What a comparison reads of one."""

    setup: dict[str, Any]
    conditions: dict[str, dict[str, Any]]
    boxes: dict[Kind, _Scores]


class Baseline:
    def __init__(self, path: str | Path, tolerance: float = 0.02) -> None:
        if not 0 <= tolerance <= 1:
            raise InputError(f"tolerance is {tolerance}, but must be a number from 0 to 1")
        self._path, self._tolerance = Path(path).expanduser(), tolerance
        try:
            self._before = _Result.model_validate(read_json(self._path))
        except ValidationError as error:
            raise InputError(f"{path}: is not a perception.json: {first_fault(error)}") from None
        rows = [row for scores in self._before.boxes.values() for row in scores.conditions.values()]
        if not any(row.ap or row.recall or row.consistency for row in rows):
            raise InputError(f"{path}: nothing was found in it, so no result could fall below it")

    def require_same_test(self, setup: Mapping[str, Any], conditions: Mapping[str, Any]) -> None:
        """The detector and the version of drivesim may differ, and there may be more conditions now."""
        if other := [key for key in differences(setup, self._before.setup) if key != "version"]:
            raise InputError(f"{self._path}: is no baseline for this test, as it differs in {', '.join(other)}")
        for name, before in self._before.conditions.items():
            if name not in conditions or conditions[name]["weather"] != before.get("weather"):
                raise InputError(
                    f"{self._path}: is no baseline for this suite, which lacks its {name} or has changed it"
                )

    def compare(self, boxes: Mapping[Kind, Any]) -> dict[str, Any]:
        falls = []
        for kind, scores in self._before.boxes.items():
            for name, row in scores.conditions.items():
                ours = boxes.get(kind, {}).get("conditions", {}).get(name, {})
                allowed = {
                    "recall": self._tolerance,
                    "ap" if scores.measure == "ap" else "consistency": self._tolerance,
                }
                if scores.measure != "ap" and name.partition(".")[0] == CLEAR:
                    # A detector that finds less in any weather is as consistent as ever.
                    allowed["confident_in_clear"] = self._tolerance * row.confident_in_clear
                for key, slack in allowed.items():
                    before, now = getattr(row, key), ours.get(key)
                    if before is not None and before - (now or 0) > slack + 1e-9:
                        falls.append({"boxes": kind, "condition": name, "score": key, "before": before, "now": now})
        return {"file": str(self._path), "tolerance": self._tolerance, "regressions": falls}
