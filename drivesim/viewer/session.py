"""The calls that the page makes on a scene."""

import shlex
from dataclasses import replace
from pathlib import Path
from typing import Any

from drivesim.errors import InputError
from drivesim.scene.graph import Scene
from drivesim.sensors.rig import Rig
from drivesim.state.world import WorldState
from drivesim.viewer.about import about_actor, about_rig, about_weather
from drivesim.viewer.by_hand import Drive
from drivesim.viewer.draft import Draft
from drivesim.viewer.hiding import without
from drivesim.viewer.moment import Moment
from drivesim.viewer.pictures import picture
from drivesim.viewer.requests import Look, Placing, Saving, Setting, Steering
from drivesim.viewer.server import Calls


class Session:
    """Only a drive by hand has a history. All else that is kept here saves time, and changes no answer."""

    def __init__(
        self,
        scene: Scene,
        path: Path,
        *,
        rig: Rig | None = None,
        scenario: str | None = None,
        weather: str | None = None,
        seed: int = 0,
    ) -> None:
        self._scene, self._path, self._rig, self._seed = scene, path, rig or scene.rig, seed
        self._frames = {time_s: frame for frame, time_s in scene.recording.frames.items()}
        self._draft = Draft(scene, scenario, weather, seed)
        self._draft.setup(self._draft.opened)  # a scenario that does not fit is reported in the terminal
        self._shown: tuple[frozenset[str], Scene] = frozenset(), scene
        self._moment: tuple[Setting, Moment] | None = None
        self._drives = 0

    @property
    def calls(self) -> Calls:
        return {
            "about": lambda _: self.about(),
            "picture": lambda given: self.picture(Look.model_validate(given)),
            "place": lambda given: self.place(Placing.model_validate(given)),
            "drive": lambda given: self.drive(Setting.model_validate(given)),
            "steer": lambda given: self.steer(Steering.model_validate(given)),
            "save": lambda given: self.save(Saving.model_validate(given)),
        }

    def about(self) -> dict[str, Any]:
        draft, recording = self._draft, self._scene.recording
        weather = draft.weather(Setting(edits=draft.opened))
        setup = draft.setup(draft.opened.model_copy(update={"remove": []}))  # so that they can be brought back
        return {
            "file": self._path.name,
            "log": recording.name,
            "findings": [f"Restored {finding}" for finding in recording.findings],
            "frames": list(recording.frames),
            "times_s": list(self._frames),
            "start_s": min(self._frames) + setup.start.after_s,
            "rig": about_rig(self._rig),
            "weather": about_weather(weather, recording.weather),
            "actors": [about_actor(setup.scene, actor) for actor in setup.scene.actors.values()],
            "inserted": draft.inserted,
            "edits": draft.opened.model_dump(),
            "folder": str(draft.folder),
            "free_name": draft.free_name(),
        }

    def picture(self, look: Look) -> dict[str, Any]:
        return picture(self._moment_of(look.setting), look)

    def place(self, placing: Placing) -> list[float]:
        moment = self._moment_of(placing.look.setting)
        return moment.offset_m(moment.camera(placing.look), placing.name, placing.at)

    def drive(self, setting: Setting) -> int:
        """Take the wheel, and end any drive before."""
        setup = self._draft.setup(setting.edits)
        self._drive = Drive(self._scene, setup, self._rig.vehicle, self._time_s(setting), self._seed)
        self._drives += 1
        return self._drives

    def steer(self, steering: Steering) -> dict[str, Any]:
        drive, self._moment = self._driven(steering.drive), None
        drive.advance(steering.steer, steering.accelerate, steering.duration_s)
        return drive.status()

    def save(self, saving: Saving) -> dict[str, str]:
        path = self._draft.save(saving.setting, saving.name)
        near = path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
        command = shlex.join(["drivesim", "drive", str(self._path), "--scenario", str(near)])
        return {"command": command, "free_name": self._draft.free_name()}

    def _driven(self, number: int) -> Drive:
        if not 0 < number == self._drives:
            raise InputError("this drive is over, because another tab has taken the wheel")
        return self._drive

    def _time_s(self, setting: Setting) -> float:
        return min(max(setting.time_s, min(self._frames)), max(self._frames))

    def _moment_of(self, setting: Setting) -> Moment:
        if self._moment is None or self._moment[0] != setting:
            if setting.drive is not None:
                drive = self._driven(setting.drive)
                scene, state = drive.scene, drive.world_state
            else:
                scene, time_s = self._draft.setup(setting.edits).scene, self._time_s(setting)
                between = WorldState(time_s, scene.recording.ego, scene.tracks_at(time_s))
                state = scene.logged_state(self._frames[time_s]) if time_s in self._frames else between
            if self._shown[0] != setting.hidden_nodes:
                self._shown = setting.hidden_nodes, without(self._scene, setting.hidden_nodes)
            scene = replace(self._shown[1], actors=scene.actors, retired=scene.retired)
            state = replace(state, actors=tuple(t for t in state.actors if t.name not in setting.hidden_actors))
            self._moment = setting, Moment(scene, state, self._rig, self._draft.weather(setting), self._seed)
        return self._moment[1]
