"""The plain scenes that draw one state of a long one."""

import math
from dataclasses import replace

from drivesim.errors import InputError
from drivesim.geometry.trajectory import all_at
from drivesim.scene.graph import Near, Node, Scene
from drivesim.scene.stretches.shelf import KINDS, Shelf
from drivesim.scene.stretches.way import Choice
from drivesim.state.world import WorldState

_DRAWN_WITHIN_M = 200.0  # of the ego, for actors that are not part of the stretch
_GOOD_ENOUGH = 0.25  # of an actor's best look
_ON_SCHEDULE_S = 1.0
_UNMOVED_M = 0.3


def near(scene: Scene, shelf: Shelf, state: WorldState) -> list[Near]:
    """The stretch that comes next starts loading."""
    world_from_ego, *poses = all_at([state.ego, *(track.path for track in state.actors)], state.time_s)
    places_m, found = [pose[:3, 3].tolist() for pose in (world_from_ego, *poses)], []
    for choice in shelf.way.choose(world_from_ego, state.time_s):
        loading = shelf.ask(choice.stretch)
        if choice.weight:
            found.append(_plain(scene, shelf, state, places_m, choice, loading.result()))
    return found


def _plain(
    scene: Scene, shelf: Shelf, state: WorldState, places_m: list[list[float]], choice: Choice, own: Scene
) -> Near:
    """`places_m` are the ego's and then each actor's."""
    actors, drawn = dict(scene.actors), []
    for track, place_m in zip(state.actors, places_m[1:], strict=True):
        if (actor := actors.get(name := track.name)) is None:
            raise InputError(f"the scene has no actor named {name}")
        unedited = shelf.gave(name, actor.node)
        if unedited and name in own.actors:
            # Off the log's schedule, a mover may come much nearer than it did in this stretch.
            as_logged = actor.parked or abs(choice.late_s) < _ON_SCHEDULE_S
            good = (as_logged or shelf.share_seen(name, kind, choice.stretch) > _GOOD_ENOUGH for kind in KINDS)
            nodes = [own.actors[name].node if enough else actor.node for enough in good]
            actors[name] = replace(actor, node=Node(nodes[0].visual, nodes[1].lidar))
        elif unedited and actor.parked and math.dist(place_m, actor.track.path.positions_m[0]) < _UNMOVED_M:
            continue  # out of sight, or so far off that it is part of the scenery
        elif math.dist(place_m, places_m[0]) > _DRAWN_WITHIN_M:
            continue
        drawn.append(track)
    # Exposure answers the place, and not the clock.
    exposures = {name: replace(e, times_s=e.times_s + choice.late_s) for name, e in own.exposures.items()}
    recording, findings = scene.recording, own.recording.findings
    recording = recording if findings == recording.findings else replace(recording, findings=findings)
    plain = replace(own, recording=recording, actors=actors, exposures=exposures, retired=scene.retired)
    return Near(plain, replace(state, actors=tuple(drawn)), choice.weight)
