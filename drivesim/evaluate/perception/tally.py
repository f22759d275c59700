"""One drive's detections against its targets."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from drivesim.errors import InputError
from drivesim.evaluate.perception.detections import SCORED, Kind
from drivesim.evaluate.perception.matching import BARS, Item, Items, View, average_precision, match

Band = tuple[float, float]
EVERYWHERE: Band = (0, np.inf)
BANDS: dict[str, Band] = {"0-15": (0, 15), "15-30": (15, 30), "30-50": (30, 50), "50+": (50, np.inf)}


@dataclass(frozen=True)
class Thresholds:
    min_score: float = 0.5  # from which a detection finds its object
    confident: float = 0.7  # from which it stands in for a label, or is false if it has none

    def __post_init__(self) -> None:
        if not 0 <= self.min_score <= self.confident <= 1:
            raise InputError(
                f"min_score is {self.min_score} and confident is {self.confident}, "
                "but both must be from 0 to 1, and min_score no higher than confident"
            )

    def as_targets(self, found: Items) -> Items:
        """Detections in place of labels. To find a doubtful one again is neither right nor wrong."""
        return {
            view: [replace(item, counts=item.box.score >= self.confident) for item in items]
            for view, items in found.items()
        }


class Tally:
    def __init__(self, kind: Kind, found: Items, targets: Items, thresholds: Thresholds) -> None:
        self._kind, self._found, self._targets = kind, found, targets
        self._pairs = {view: match(found[view], targets[view], BARS[kind]) for view in targets}
        self.due = [(view, item) for view, items in targets.items() for item in items if item.counts]
        self.hit: set[Item] = set()
        self.false: dict[View, list[Item]] = {view: [] for view in targets}
        for view, pairs in self._pairs.items():
            for item, index in zip(found[view], pairs[0], strict=True):
                if index >= 0 and item.box.score >= thresholds.min_score:
                    self.hit.add(targets[view][index])
                elif index < 0 and item.counts and item.box.score >= thresholds.confident:
                    self.false[view].append(item)

    def within(self, band: Band) -> list[Item]:
        return [item for _, item in self.due if band[0] <= abs(item.place_m) < band[1]]

    def recall(self, band: Band = EVERYWHERE) -> float | None:
        due = self.within(band)
        return len(self.hit.intersection(due)) / len(due) if due else None

    def precisions(self, band: Band = EVERYWHERE) -> dict[str, np.ndarray]:
        """The AP at each bar, for each class that has targets. A detection is as far off as the target it found."""
        result = {}
        for category in SCORED:
            if not (due := {item for item in self.within(band) if item.category == category}):
                continue
            rows = sorted(self._rows(category, due, band), key=lambda row: -row[0])
            marks = np.array([marks for _, marks in rows]).reshape(-1, len(BARS[self._kind])).T
            result[category] = np.array([average_precision(self._kind, row[row != 0] > 0, len(due)) for row in marks])
        return result

    def _rows(self, category: str, due: set[Item], band: Band) -> Iterator[tuple[float, np.ndarray]]:
        """Each detection's score, and at each bar 1 if it is right, -1 if it is wrong and 0 if it does not count."""
        for view, pairs in self._pairs.items():
            marks = np.array([*(target in due for target in self._targets[view]), 0])
            for item, indices in zip(self._found[view], pairs.T, strict=True):
                if item.category == category:
                    marks[-1] = -1 if item.counts and band[0] <= abs(item.place_m) < band[1] else 0
                    yield item.box.score, marks[indices]

    def boxes(self, view: View) -> list[dict[str, Any]]:
        due = [("found" if item in self.hit else "missed", item) for item in self._targets[view] if item.counts]
        return [
            {"outcome": outcome, "object": item.name, **asdict(item.box)}
            for outcome, item in (*due, *(("false", item) for item in self.false[view]))
        ]
