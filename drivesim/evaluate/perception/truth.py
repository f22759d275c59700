"""What there is to be found in each frame, and whether the scene's labels say all of it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from drivesim.evaluate.perception.detections import SCORED, Box2D, Box3D, Detection, Detections, Kind, class_of
from drivesim.evaluate.perception.matching import ANY_CLASS, Item, Items, View
from drivesim.geometry.poses import euler_from_rotation, invert, transform
from drivesim.render.labels import label
from drivesim.scene.graph import Scene
from drivesim.sensors.rig import Rig
from drivesim.state.labels import Box

_LEAST_HEIGHT_PX, _MOST_OCCLUSION, _MOST_TRUNCATION = 25, 0.7, 0.5
_LEAST_REACH_M = 50.0  # to which any log is taken to be annotated, as nuScenes is scored
_DEPTH_STEP_PX, _SKY_M = 4, 200.0


@dataclass(frozen=True, eq=False)
class _Moment:
    world_from_ego: np.ndarray
    logged_from_ego: np.ndarray  # to the ego's frame on the logged path
    depths_m: dict[str, np.ndarray]


class Truth:
    """Of one path, for every weather."""

    def __init__(self, scene: Scene, rig: Rig, shift_m: float, frames: Sequence[int]) -> None:
        self._scene, self._rig, self._shift_m = scene, rig, shift_m
        self._moments: dict[int, _Moment] = {}
        self._actors: Items = {}
        self._annotated: set[str] = set()
        for frame in frames:
            self._add(frame)

    def _add(self, frame: int) -> None:
        state = self._scene.logged_state(frame, self._shift_m)
        labels, world_from_ego = label(self._scene, state, self._rig, dense=False), state.ego.at(state.time_s)
        step = slice(_DEPTH_STEP_PX // 2, None, _DEPTH_STEP_PX)
        depths_m = {name: np.minimum(image.depth_m[step, step], _SKY_M) for name, image in labels.images.items()}
        logged_from_ego = invert(self._scene.recording.ego.at(state.time_s)) @ world_from_ego
        self._moments[frame] = _Moment(world_from_ego, logged_from_ego, depths_m)
        self._annotated |= {box.name for box in labels.boxes if box.annotated}
        for camera, image in labels.images.items():
            self._actors[frame, camera] = targets = []
            for seen in image.boxes:
                box = Box2D(camera, seen.box.label, 1, seen.visible_px)
                plain = seen.occlusion <= _MOST_OCCLUSION and seen.truncation <= _MOST_TRUNCATION
                targets.append(_target(seen.box, box, plain))
        shown = {seen.box.name for image in labels.images.values() for seen in image.boxes}
        self._actors[frame, ""] = targets = []
        for actor in labels.boxes:
            pose = actor.ego_from_box
            solid = Box3D(actor.label, 1, tuple(pose[:3, 3]), actor.size_m, float(euler_from_rotation(pose)[2]))
            targets.append(_target(actor, solid, any(actor.points.values()) if actor.points else actor.name in shown))

    def views(self, kind: Kind) -> Iterator[View]:
        return (view for view in self._actors if bool(view[1]) == (kind == "2d"))

    def actors(self, kind: Kind) -> Items:
        """Annotated and model-labelled alike."""
        return {view: self._actors[view] for view in self.views(kind)}

    def targets(self, kind: Kind) -> Items:
        """A model-labelled actor's class is a guess, so it is neither a target nor a false detection."""
        return {
            view: [
                item if item.name in self._annotated else replace(item, category=ANY_CLASS, counts=False)
                for item in items
            ]
            for view, items in self.where_annotated(self.actors(kind)).items()
        }

    def placed(self, kind: Kind, detections: Detections) -> Items:
        found: Items = {view: [] for view in self.views(kind)}
        for frame, boxes in detections.items():
            for box in boxes:
                if isinstance(box, Box2D) and kind == "2d":
                    found[frame, box.camera].append(Item(box, class_of(box), self._place_m(frame, box)))
                elif isinstance(box, Box3D) and kind == "3d":
                    found[frame, ""].append(Item(box, class_of(box), complex(*box.centre_m[:2])))
        return found

    def in_world_m(self, frame: int, place_m: complex) -> complex:
        return complex(*transform(self._moments[frame].world_from_ego, np.array([place_m.real, place_m.imag, 0]))[:2])

    def gap(self, kind: Kind) -> str | None:
        """Why the labels cannot be taken as complete, if so."""
        due = {item.name for items in self.where_annotated(self.actors(kind)).values() for item in items if item.counts}
        if not due & self._annotated:
            return "no annotated object is in view"
        if found := sorted(due - self._annotated):
            return f"reconstruction found movers in view that the log does not annotate, such as {found[0]}"
        if kind == "2d" and not (self._is_all_round or all(map(self._scene.rig.carries, self._rig.cameras))):
            return "the log annotates only what its own cameras saw"
        return None

    @cached_property
    def _is_all_round(self) -> bool:
        """KITTI annotates only what its cameras see. A box wholly behind them all shows that this log goes further."""
        recording = self._scene.recording
        for track in (self._scene.actors[name].track for name in self._annotated):
            places_m = transform(invert(recording.ego.at(track.path.times_s)), track.path.positions_m)
            depths_m = [transform(invert(camera.ego_from_sensor), places_m)[:, 2] for camera in recording.rig.cameras]
            if np.less(depths_m, -track.size_m[0]).all(0).any():
                return True
        return False

    def where_annotated(self, boxes: Items) -> Items:
        """A box counts only if the log's makers would have drawn it."""
        return {
            view: [item if self._is_covered(view[0], item) else replace(item, counts=False) for item in items]
            for view, items in boxes.items()
        }

    def _is_covered(self, frame: int, item: Item) -> bool:
        if abs(item.place_m) > self._reach_m:
            return False
        if isinstance(item.box, Box2D):
            return item.box.box_px[3] - item.box.box_px[1] >= _LEAST_HEIGHT_PX
        centre_m = transform(self._moments[frame].logged_from_ego, np.array(item.box.centre_m))
        seen = (
            camera.project(transform(invert(camera.ego_from_sensor), centre_m))[1] for camera in self._scene.rig.cameras
        )
        return self._is_all_round or any(seen)

    @cached_property
    def _reach_m(self) -> float:
        annotated = (item for items in self._actors.values() for item in items if item.name in self._annotated)
        return max([_LEAST_REACH_M, *(abs(item.place_m) for item in annotated if item.counts)])

    def _place_m(self, frame: int, box: Box2D) -> complex:
        """That of the surface which fills the middle of the box."""
        camera = next(camera for camera in self._rig.cameras if camera.name == box.camera)
        depths_m, corners_px = self._moments[frame].depths_m[box.camera], np.reshape(box.box_px, (2, 2))
        middle_px = corners_px.mean(0)
        cells = ((corners_px + middle_px) / 2 / _DEPTH_STEP_PX).clip(0, np.subtract(depths_m.shape[::-1], 1))
        (left, top), (right, bottom) = cells.astype(int)
        point_m = camera.unproject(middle_px) * np.median(depths_m[top : bottom + 1, left : right + 1])
        return complex(*transform(camera.ego_from_sensor, point_m)[:2])


def _target(actor: Box, box: Detection, plain: bool) -> Item:
    scored = class_of(box) in SCORED
    return Item(
        box, class_of(box) if scored else ANY_CLASS, complex(*actor.ego_from_box[:2, 3]), plain and scored, actor.name
    )
