"""From every condition's detections to the report on one kind of box."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from drivesim.evaluate.perception.detections import SCORED, Detections, Kind
from drivesim.evaluate.perception.matching import BARS, Item, Items, match
from drivesim.evaluate.perception.suite import Condition, Suite
from drivesim.evaluate.perception.tally import BANDS, EVERYWHERE, Band, Tally, Thresholds
from drivesim.evaluate.perception.truth import Truth

_SAME_PLACE_M, _DEPTH_ERROR = 2.0, 0.05  # within which nameless detections of different frames are one object


def score(
    kind: Kind,
    suite: Suite,
    detections: Mapping[str, Detections],
    truths: Mapping[float, Truth],
    thresholds: Thresholds,
    against: str,
) -> dict[str, Any]:
    gap = next(filter(None, (truth.gap(kind) for truth in truths.values())), None)
    labelled = against == "labels" or (against == "auto" and not gap)
    rows: dict[str, dict[str, Any]] = {}
    tallies: dict[str, Tally] = {}
    for condition in suite.conditions:
        truth = truths[condition.shift_m]
        found = truth.placed(kind, detections[condition.name])
        if not condition.severity:
            targets, in_clear = truth.targets(kind), _named(kind, thresholds.as_targets(found), truth)
        scored = {view: [item for item in items if item.category in SCORED] for view, items in found.items()}
        on_labels = Tally(kind, truth.where_annotated(scored), targets, thresholds)
        on_clear = Tally(kind, found, in_clear, thresholds)
        tally = tallies[condition.name] = on_labels if labelled else on_clear
        precisions = on_labels.precisions() if labelled else {}
        rows[condition.name] = {
            **_figures(on_labels, on_clear, labelled, EVERYWHERE),
            "ap_loose": _mean([at_bars[0] for at_bars in precisions.values()]),
            "ap_by_class": {category: float(at_bars.mean()) for category, at_bars in precisions.items()},
            "false_per_frame": _mean([len(items) for items in tally.false.values()]),
            "by_distance_m": {name: _figures(on_labels, on_clear, labelled, band) for name, band in BANDS.items()},
            **_failures(tally, tallies[suite.clear(condition).name]),
        }
    measure = "ap" if labelled else "consistency"
    rates: dict[str, list[float]] = {}
    for series in suite.series():
        clear, *others = (rows[condition.name][measure] for condition in series)
        rates.setdefault(series[1].family, []).extend([np.mean(others) / clear] if clear else [])
    resilience = {family: _mean(at_shifts) for family, at_shifts in rates.items()}
    return {
        "measure": measure,
        "labels_incomplete": gap,
        "mean_resilience_rate": _mean([rate for rate in resilience.values() if rate is not None]),
        "resilience_rates": resilience,
        "conditions": rows,
        "objects": list(_objects(suite, tallies)),
    }


def _mean(values: Sequence[Any]) -> float | None:
    return float(np.mean(values)) if values else None


def _figures(on_labels: Tally, on_clear: Tally, labelled: bool, band: Band) -> dict[str, Any]:
    return {
        "ap": _mean(list(on_labels.precisions(band).values())) if labelled else None,
        "recall": on_labels.recall(band),
        "labels": len(on_labels.within(band)),
        "consistency": on_clear.recall(band),
        "confident_in_clear": len(on_clear.within(band)),
    }


def _failures(tally: Tally, clear: Tally) -> dict[str, Any]:
    """What the weather is to blame for; in clear weather, every fault."""
    faults = Counter(
        view for view, item in tally.due if item not in tally.hit and (tally is clear or item in clear.hit)
    )
    for view, items in tally.false.items():
        faults[view] += len(items) - (0 if tally is clear else min(len(clear.false[view]), len(items)))
    worst = [
        {"frame": view[0], "camera": view[1] or None, "boxes": tally.boxes(view), "in_clear": clear.boxes(view)}
        for view, _ in (+faults).most_common(1)
    ]
    return {"failing_frames": sorted({frame for frame, _ in +faults}), "worst_frame": next(iter(worst), None)}


def _named(kind: Kind, targets: Items, truth: Truth) -> Items:
    """A detection takes the name of the actor that it lies on, or else one for its place in the world."""
    actors = truth.actors(kind)
    places: list[tuple[str, complex, str]] = []

    def name(frame: int, item: Item) -> str:
        place_m = truth.in_world_m(frame, item.place_m)
        near = [(abs(place_m - known_m), known) for category, known_m, known in places if category == item.category]
        if near and min(near)[0] < _SAME_PLACE_M + _DEPTH_ERROR * abs(item.place_m):
            return min(near)[1]
        places.append((item.category, place_m, f"{item.box.label} at ({place_m.real:.0f}, {place_m.imag:.0f})"))
        return places[-1][2]

    return {
        view: [
            replace(item, name=actors[view][index].name if index >= 0 else name(view[0], item)) if item.counts else item
            for item, index in zip(items, match(items, actors[view], BARS[kind][:1])[0], strict=True)
        ]
        for view, items in targets.items()
    }


def _objects(suite: Suite, tallies: Mapping[str, Tally]) -> Iterator[dict[str, Any]]:
    """An object is lost at the first severity that keeps it in under half of the frames in which clear weather does."""
    for clear in (condition for condition in suite.conditions if not condition.severity):
        sightings: dict[str, list[Item]] = {}
        for _, item in tallies[clear.name].due:
            sightings.setdefault(item.name, []).append(item)
        for name, items in sorted(sightings.items(), key=lambda entry: -len(entry[1])):
            hit = tallies[clear.name].hit.intersection(items)
            families = [series[1:] for series in suite.series() if series[0] is clear]
            yield {
                "object": name,
                "label": items[0].box.label,
                "shift_m": clear.shift_m,
                "distance_m": float(np.median([abs(item.place_m) for item in items])),
                "sightings": len(items),
                "found_in_clear": len(hit),
                "lost_at": {rising[0].family: _lost_at(clear, rising, hit, tallies) for rising in families},
            }


def _lost_at(clear: Condition, rising: Sequence[Condition], hit: set[Item], tallies: Mapping[str, Tally]) -> str | None:
    lost = (condition.name for condition in rising if len(hit & tallies[condition.name].hit) < len(hit) / 2)
    return next(lost, None) if hit else clear.name
