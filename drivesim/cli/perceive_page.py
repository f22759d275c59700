"""The perception test's tables and page."""

from collections.abc import Iterator, Mapping
from html import escape
from typing import Any

from drivesim.cli.chart import chart
from drivesim.cli.markup import Table, document, figure, filled, image_figure, photo_url, table
from drivesim.cli.perceive_pictures import picture
from drivesim.evaluate.perception.suite import Condition, Suite
from drivesim.scene.graph import Scene
from drivesim.sensors.rig import Rig

Result = Mapping[str, Any]

_TITLES = {"ap": "AP", "recall": "Recall", "consistency": "Consistency", "false_per_frame": "False per frame"}
_MOST_OBJECTS = 40


def number(value: float | None) -> str:
    return "-" if value is None else f"{value:.3f}" if isinstance(value, float) else str(value)


def score_table(result: Result, scores: Result) -> Table:
    keys = [key for key in _TITLES if key != "ap" or scores["measure"] == "ap"]
    rows = [
        [name, result["conditions"][name]["title"], *(number(row[key]) for key in keys)]
        for name, row in scores["conditions"].items()
    ]
    return [["Condition", "Weather", *(_TITLES[key] for key in keys)], *rows]


def measure_note(scores: Result) -> str:
    rate = f"Mean resilience rate: {number(scores['mean_resilience_rate'])}, by {_TITLES[scores['measure']]}."
    if scores["measure"] == "ap" or not scores["labels_incomplete"]:
        return rate
    return f"{rate} There is no AP, because the labels are incomplete: {scores['labels_incomplete']}."


def agreement_note(found: Result | None) -> str:
    if not found:
        return "Give --log to see how far the detector agrees between real and simulated frames."
    return (
        f"On {len(found['frames'])} {found['split']} frames, {number(found['real_found_in_simulated'])} of the "
        f"{found['confident_in_real']} confident detections in the log are found in the simulation, and "
        f"{number(found['simulated_found_in_real'])} of its {found['confident_in_simulated']} in the log."
    )


def regressions(result: Result) -> list[str]:
    return [
        "{boxes} {condition}: {score} fell from {} to {}".format(number(fall["before"]), number(fall["now"]), **fall)
        for fall in (result["baseline"] or {}).get("regressions", ())
    ]


def _heading(condition: Condition) -> str:
    return condition.family + (f", shifted {condition.shift_m:+g} m" if condition.shift_m else "")


def _against_severity(suite: Suite, scores: Result) -> Iterator[str]:
    for series in suite.series():
        rows, title = [scores["conditions"][condition.name] for condition in series], _heading(series[1])
        lines = {_TITLES[key]: [row[key] for row in rows] for key in ("ap", "recall", "consistency")}
        note = f"resilience rate {number(scores['resilience_rates'][series[1].family])}"
        yield figure(title, note, chart(title, [condition.title for condition in series], lines))


def _against_distance(suite: Suite, scores: Result) -> Iterator[str]:
    for key in (scores["measure"], "recall"):
        for series in list(suite.series()) or [[condition] for condition in suite.conditions]:
            bands = {condition.title: scores["conditions"][condition.name]["by_distance_m"] for condition in series}
            lines = {title: [band[key] for band in found.values()] for title, found in bands.items()}
            if any(value is not None for values in lines.values() for value in values):
                ticks, title = [f"{name} m" for name in bands[series[0].title]], _heading(series[-1])
                yield figure(title, _TITLES[key], chart(title, ticks, lines))


def _objects(result: Result, scores: Result) -> Table:
    families = list(scores["resilience_rates"])
    titles = {None: "kept"} | {
        n: c["title"] if c["severity"] else "never found" for n, c in result["conditions"].items()
    }
    rows = [
        [
            found["object"] + (f", shifted {found['shift_m']:+g} m" if found["shift_m"] else ""),
            f"{found['distance_m']:.0f} m",
            f"{found['found_in_clear']} of {found['sightings']}",
            *(titles[found["lost_at"][family]] for family in families),
        ]
        for found in sorted(scores["objects"], key=lambda found: -found["sightings"])[:_MOST_OBJECTS]
    ]
    return [["Object", "Distance", "Found in clear", *families], *rows]


def _failures(scene: Scene, suite: Suite, rig: Rig, seed: int, scores: Result) -> Iterator[str]:
    for condition in suite.conditions:
        row = scores["conditions"][condition.name]
        if worst := row["worst_frame"]:
            sides = {"in_clear": suite.clear(condition)} if condition.severity else {}
            urls = {
                side.name: photo_url(picture(scene, rig, side, seed, worst["frame"], worst["camera"], worst[key]))
                for key, side in (sides | {"boxes": condition}).items()
            }
            title = f"{condition.name}, {worst['camera'] or 'from above'}, frame {worst['frame']}"
            note = f"{condition.title}; failing frames: {len(row['failing_frames'])}"
            yield image_figure(title, note, "stack" if worst["camera"] else "pair", urls)


def page(scene: Scene, suite: Suite, rig: Rig, result: Result) -> str:
    """`result` is what `perceive` gave for this scene, suite and rig."""
    parts, facts = [], {"Frames": str(len(result["setup"]["frames"]))}
    for kind, scores in result["boxes"].items():
        facts[f"Mean resilience rate, {kind.upper()}"] = number(scores["mean_resilience_rate"])
        if agreement := scores["agreement"]:
            facts[f"Agreement with the log, {kind.upper()}"] = number(agreement["real_found_in_simulated"])
        rest = len(scores["objects"]) - _MOST_OBJECTS
        parts.append(
            filled(
                "perception_part",
                title=f"{kind.upper()} boxes",
                measure=escape(measure_note(scores)),
                agreement=escape(agreement_note(agreement)),
                severity="".join(_against_severity(suite, scores)),
                distance="".join(_against_distance(suite, scores)),
                scores=table(score_table(result, scores)),
                objects=table(_objects(result, scores)),
                more=f"perception.json lists {rest} more." if rest > 0 else "",
                pictures="\n".join(_failures(scene, suite, rig, result["setup"]["seed"], scores)),
            )
        )
    notes = [*(f"Below the baseline: {fall}" for fall in regressions(result)), *result["warnings"]]
    return document(
        "perception",
        f"{result['detector']} on {result['log']}",
        facts,
        notes="<pre>{}</pre>".format(escape("\n".join(notes))) if notes else "",
        parts="".join(parts),
    )
