"""The mapping that a bag itself implies. Where it allows several, the value is left open."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from drivesim.logs.bags import messages
from drivesim.logs.bags.mapping import LIDAR_POSES, OPEN, TF_POSES
from drivesim.logs.bags.optics import Info
from drivesim.logs.bags.payloads import is_depth
from drivesim.logs.bags.survey import Survey, Topic
from drivesim.sensors.rig import RESERVED_NAMES
from drivesim.sensors.rig_file import DEVICE_NAME

_BODIES = ("base_link", "base_footprint")
_GENERIC = re.compile(r"(camera|lidar|sensor)s?|sensing|raw|colou?r|rgb")
_LEAST_POSES = 3  # fewer are a goal or a starting place


@dataclass
class Draft:
    values: dict[str, Any] = field(default_factory=lambda: {"body": {}, "cameras": {}, "lidars": {}})
    choices: dict[str, Sequence[str | bool]] = field(default_factory=dict)  # by dotted key

    def choose(self, key: str, choices: Sequence[str | bool], sure: bool = True) -> Any:
        *tables, last = key.split(".")
        table = self.values
        for name in tables:
            table = table.setdefault(name, {})
        self.choices[key], table[last] = choices, choices[0] if sure and len(choices) == 1 else OPEN
        return table[last]

    def name(self, topic: str, kind: str) -> str:
        """The last telling part of the topic's namespace, or more of it if that is taken."""
        parts = [re.sub(r"[^A-Za-z0-9_-]", "_", part) for part in topic.split("/") if part]
        spaces = parts[:-1] or parts
        telling = [part for part in spaces if not _GENERIC.fullmatch(part)] or spaces or [kind]
        taken = {name.lower() for name in (*self.values["cameras"], *self.values["lidars"], *RESERVED_NAMES)}
        tries = telling[-1], "_".join(spaces), "_".join(parts), *(f"{kind}_{k}" for k in range(len(taken) + 1))
        fits = (name for name in tries if re.fullmatch("[A-Za-z].{0,39}", name) and name.lower() not in taken)
        return next(name for name in fits if not DEVICE_NAME.fullmatch(name.lower()))


def _picture(topic: Topic) -> str:
    return topic.name.removesuffix("/compressed")


def _infos(survey: Survey, topic: Topic) -> list[Topic]:
    """By convention it is beside the images."""
    infos, space = survey.of_kind(messages.INFO), _picture(topic).rpartition("/")[0]
    beside = [info for info in infos if info.name.rpartition("/")[0] == space]
    named = [info for info in infos if info.frame == topic.frame != ""]
    return [info for info in beside if info in named] or (beside if space else []) or named or beside


def _cameras(survey: Survey, draft: Draft, body: str) -> None:
    images = [topic for topic in survey.of_kind(messages.IMAGE, messages.COMPRESSED) if not is_depth(topic.first)]
    raw = {topic.name for topic in images if topic.kind == messages.IMAGE}
    alike = defaultdict(list)
    for topic in images:
        if topic.name in raw or _picture(topic) not in raw:
            infos = _infos(survey, topic)
            baseline_m = Info.of(infos[0].first).baseline_m if infos else 0.0
            alike[topic.frame or topic.name.rpartition("/")[0], round(baseline_m, 3)].append(topic)
    for topics in alike.values():
        key = f"cameras.{draft.name(_picture(topics[0]), 'camera')}"
        draft.choose(f"{key}.topic", [topic.name for topic in topics])
        if infos := list(dict.fromkeys(info for topic in topics for info in _infos(survey, topic))):
            draft.choose(f"{key}.info", [info.name for info in infos])
            if not all(Info.of(info.first).already_rectified for info in infos):
                draft.choose(f"{key}.rectified", sorted({one for topic in topics for one in _rectified(topic)}))
        mount = survey.transforms.rigid(body, topics[0].frame)
        if mount is not None and mount[2, 2] > 0.8:  # as an optical frame, it would look at the sky
            draft.choose(f"{key}.axes", ["body", "optical"])


def _rectified(topic: Topic) -> list[bool]:
    """By the names that image_proc gives."""
    if re.search(r"(?<![a-z])(rect|undist)", topic.name):
        return [True]
    return [False] if re.search(r"raw|image_(color|mono)", topic.name) else [False, True]


def _lidars(survey: Survey, draft: Draft, body: str) -> None:
    alike, worlds = defaultdict(list), set(survey.transforms.worlds(body))
    longest = max((len(topic.stored) for topic in survey.topics.values()), default=0)
    for topic in survey.of_kind(messages.CLOUD):
        is_map = topic.frame in worlds | {"map"} or len(topic.stored) == 1 < longest
        if not is_map and "radar" not in topic.name.lower():
            alike[topic.frame].append(topic)
    if len(alike) > 1:  # beside those of the sensors, a cloud in the car's frame is merged from them
        alike.pop(body, None)
    for topics in alike.values():
        draft.choose(f"lidars.{draft.name(topics[0].name, 'lidar')}.topic", [topic.name for topic in topics])


def _poses(survey: Survey, draft: Draft, body: str) -> None:
    topics = [topic for topic in survey.of_kind(*messages.POSES) if len(topic.poses) >= _LEAST_POSES]
    repeated = {topic.frame for topic in topics if topic.kind == messages.ODOMETRY}  # they publish to tf as well
    sources = [topic.name for topic in topics]
    sources += [TF_POSES + world for world in survey.transforms.worlds(body) if world not in repeated]
    chosen = draft.choose("poses", sources or [LIDAR_POSES])
    draft.choices["poses"] = [*sources, LIDAR_POSES]
    if chosen in survey.topics and not getattr(survey.topics[chosen].first, "child_frame_id", ""):
        draft.choose("pose_frame", survey.transforms.frames or [body], sure=False)


def draft_of(survey: Survey) -> Draft:
    draft, tree = Draft(), survey.transforms
    known = [name for name in _BODIES if name in tree.frames]
    body = draft.choose("body.frame", known[:1] or (tree.frames if tree.any_rigid else _BODIES[:1]))
    if body == OPEN:  # for all but the mounts, any frame on the car serves
        body = next((topic.frame for topic in survey.of_kind(messages.CLOUD, messages.IMAGE, messages.COMPRESSED)), "")
    _poses(survey, draft, body)
    _lidars(survey, draft, draft.values["body"]["frame"])
    _cameras(survey, draft, draft.values["body"]["frame"])
    return draft
