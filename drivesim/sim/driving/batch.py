"""Episodes as jobs. Each leaves its record and its film in a folder."""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from drivesim.errors import InputError
from drivesim.jobs import Needs, Report, fingerprint
from drivesim.jobs.needs import UNKNOWN
from drivesim.scene.graph import Scene
from drivesim.sensors.rig import Rig
from drivesim.sensors.rig_file import read_rig
from drivesim.sim.agents import AGENTS
from drivesim.sim.driving.record import Record, Settings
from drivesim.sim.driving.remote import TIMEOUT_S, RemoteAgent
from drivesim.sim.driving.runs import front_camera, granted, run_episode
from drivesim.sim.env import DriveEnv
from drivesim.sim.scenario import Agent


@dataclass
class Batch:
    """An agent in a scene. Each worker starts the agent once, and drives one episode after another with it."""

    scene: Scene
    settings: Settings
    agent: str  # a built-in one's name, FILE.py[:NAME] or tcp://HOST:PORT
    video: bool = False
    python: str | None = None
    timeout_s: float = TIMEOUT_S
    _started: tuple[DriveEnv, Agent, Settings] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_started": None}

    def __call__(self, seed: int, folder: Path, report: Report) -> None:
        report("Driving", 0)
        keep(folder, self.scene, self.drive(seed), self.video)

    def drive(self, seed: int) -> Record:
        env, agent, settings = self.start()
        result, steps = run_episode(env, agent, seed)
        return Record(agent=self.agent, seed=seed, settings=settings, result=result, steps=steps)

    def start(self) -> tuple[DriveEnv, Agent, Settings]:
        """The settings come back with what the agent asked for."""
        if self._started:
            return self._started
        if self.agent in AGENTS:
            env = (settings := _blind(self.settings)).make(self.scene)
            self._started = env, AGENTS[self.agent](env), settings
            return self._started
        agent = RemoteAgent(self.agent, python=self.python, timeout_s=self.timeout_s)
        try:
            settings = granted(self.settings, agent.wishes, _rig(self.scene, self.settings))
            self._started = settings.make(self.scene), agent, settings
        except InputError as error:
            agent.close()
            raise InputError(f"{self.agent}: {error}") from None
        return self._started

    def close(self) -> None:
        if self._started and isinstance(agent := self._started[1], RemoteAgent):
            agent.close()
        self._started = None

    def trial(self, seed: int) -> DriveEnv:
        """An episode's start, without the agent."""
        env = _blind(self.settings).make(self.scene)
        env.reset(seed=seed)
        return env

    def needs(self, trial: DriveEnv) -> Needs:
        rig, times_s = _rig(self.scene, self.settings), list(trial.scene.recording.frames.values())
        filmed = rig.select(filter(None, [front_camera(rig) if self.video else None]))
        needs = Needs.to_draw(filmed, round((times_s[-1] - times_s[0]) / self.settings.step_s), self.settings.device)
        return needs if self.agent in AGENTS else replace(needs, memory_bytes=UNKNOWN, cores=Needs.cores)

    def identity(self, trial: DriveEnv) -> dict[str, str]:
        """What is known to decide the episodes. An agent's weights are not."""
        parts = {
            "scene": trial.scene,
            "scenario": _with_content(self.settings.scenario),
            "weather": (self.settings.weather, trial.episode.weather),
            "rig": (self.settings.rig, _rig(self.scene, self.settings)),
            "traffic": self.settings.traffic,
            "agent": (_with_content(agent_file(self.agent)), self.agent, self.python, self.timeout_s),
            "video": self.video,
            "device": self.settings.device,
        }
        return {name: fingerprint(part) for name, part in parts.items()}


def agent_file(spec: str) -> str | None:
    return next((file for file in (spec, spec.rpartition(":")[0]) if file.lower().endswith(".py")), None)


def keep(folder: Path, scene: Scene, record: Record, video: bool) -> None:
    record_path(folder, record.seed).write_text(json.dumps(record.model_dump()), "ascii")
    if video:
        from drivesim.sim.driving.film import write_film

        env, path = _blind(record.settings).make(scene), record_path(folder, record.seed).with_suffix(".mp4")
        write_film(path, env, _rig(scene, record.settings), record)


def record_path(folder: Path, seed: int) -> Path:
    return folder / f"episode-{seed}.json"


def _blind(settings: Settings) -> Settings:
    return settings.model_copy(update={"sensors": []})


def _rig(scene: Scene, settings: Settings) -> Rig:
    return read_rig(settings.rig) if settings.rig else scene.rig


def _with_content(spec: str | None) -> tuple[str | None, bytes | None]:
    return spec, Path(spec).read_bytes() if spec and Path(spec).is_file() else None
