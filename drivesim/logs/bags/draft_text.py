"""A drafted mapping as the file that users edit."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from drivesim.logs.bags.draft import Draft, draft_of
from drivesim.logs.bags.mapping import OPEN, open_keys
from drivesim.logs.bags.placing import Placing
from drivesim.logs.bags.survey import Survey

_HEAD = """\
# How drivesim reads this bag. It never overwrites this file; delete it to have it drafted anew.
# Replace each "?", and delete the table of a sensor that is not wanted.
# Lines that start with # show what the bag says, or a default. Take the # off to override one.
# See docs/reference/bags.md.
"""
_MOUNT = {"position_m": [1.5, 0.0, 1.7], "roll_deg": 0.0, "pitch_deg": 0.0, "yaw_deg": 0.0}
_EXAMPLES: dict[str, dict[str, Any]] = {
    "body": {"position_m": [0.0, 0.0, 0.0]},
    "cameras": {**_MOUNT, "intrinsics_px": [1000.0, 1000.0, 640.0, 360.0], "readout_ms": 0.0, "time_offset_s": 0.0},
    "lidars": {**_MOUNT, "stamp": "start", "compensated": False, "time_offset_s": 0.0},
}


def toml_value(value: Any) -> str:
    """On one line, whatever a name holds."""
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(toml_value, value))}]"
    if isinstance(value, float):
        return repr(round(float(value), 9) + 0.0)
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def either(choices: Sequence[str | bool]) -> str:
    return " or ".join(map(toml_value, choices))


def _lines(draft: Draft, table: str, values: Mapping[str, Any], shown: Mapping[str, Any]) -> Iterator[str]:
    yield f"\n[{table}]" if table else ""
    for key, value in values.items():
        if not isinstance(value, dict):
            others = [one for one in draft.choices[f"{table}.{key}".lstrip(".")] if one != value]
            note = f"  # {'' if value == OPEN else 'or '}{either(others)}" if others else ""
            yield f"{key} = {toml_value(value)}{note}"
    for key, value in (_EXAMPLES.get(table.partition(".")[0], {}) | dict(shown)).items():
        if key not in values:
            needed = key not in shown and table != "body" and key in ("position_m", "intrinsics_px")
            yield f"# {key} = {toml_value(value)}{'  # an example: the bag does not tell' if needed and shown else ''}"


def _settled(values: dict[str, Any]) -> dict[str, Any]:
    """Without the sensors of which something is open."""
    sensors = {
        kind: {name: table for name, table in values[kind].items() if not any(open_keys(table))}
        for kind in ("cameras", "lidars")
    }
    return values | sensors


def draft_text(survey: Survey) -> str:
    draft = draft_of(survey)
    filled: dict[str, Any] = {"body": {}, "cameras": {}, "lidars": {}}
    with suppress(ValueError):  # reading the bag reports it, and the file is where it can be mended
        filled = Placing(survey, _settled(draft.values), []).values
    lines = [*_lines(draft, "", draft.values, {}), *_lines(draft, "body", draft.values["body"], filled["body"])]
    for kind in ("cameras", "lidars"):
        for name, table in draft.values[kind].items():
            lines += _lines(draft, f"{kind}.{name}", table, filled[kind].get(name, {}))
    used = {choice for choices in draft.choices.values() for choice in choices}
    unused = {name: topic.kind for name, topic in survey.topics.items() if name not in used} | survey.others
    if unused:
        lines += [
            "\n# Other topics:",
            *(f"# {toml_value(n)}: {toml_value(kind)}" for n, kind in sorted(unused.items())),
        ]
    return _HEAD + "\n".join(lines) + "\n"
