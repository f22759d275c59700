"""`drivesim drive`"""

import json
import os
import sys
from argparse import Namespace
from collections.abc import Generator
from contextlib import ExitStack, closing
from dataclasses import asdict
from pathlib import Path
from typing import Any

from drivesim.cli.console import aligned, progress, warn
from drivesim.cli.outputs import require_writable, writing
from drivesim.errors import InputError
from drivesim.files import atomic_file, require_unused
from drivesim.scene.graph import Scene
from drivesim.sensors.rig_file import read_rig
from drivesim.sim.agents import AGENTS
from drivesim.sim.driving.record import Record, Settings
from drivesim.sim.driving.remote import TIMEOUT_S, RemoteAgent
from drivesim.sim.driving.runs import difference, granted, replayed, run_episode
from drivesim.sim.scenario import Result
from drivesim.sim.scores import summary

_RECORDED = ("agent", "scenario", "weather", "episodes", "seed", "traffic", "rig", "python", "timeout")


def run(options: Namespace) -> int:
    if options.replay and (given := [name for name in _RECORDED if getattr(options, name) is not None]):
        raise InputError(f"--{given[0]} cannot be given with --replay, which takes all from the record")
    if options.python and (options.agent in (None, *AGENTS) or options.agent.startswith("tcp://")):
        raise InputError("--python is for an --agent that is a file")
    recorded = options.replay and Record.read(options.replay)
    if output := options.output:
        require_unused(output)
        require_writable(output)
    scene, wanted = Scene.load(options.scene), options.episodes or 1
    results: list[Result] = []
    records = _again(scene, recorded, options.replay) if recorded else _driven(scene, options)
    with progress() as report, closing(records):
        for record in records:
            results.append(record.result)
            totals = {"agent": record.agent, "finished": len(results) == wanted, **summary(results)}
            totals |= {"settings": record.settings.model_dump(), "episodes": list(map(asdict, results))}
            if record.result.error:
                warn([f"{record.agent} failed in episode {record.seed}: {record.result.error}"])
            if output:
                with writing(output):
                    _keep(output, scene, record, totals, options.video)
            report("Driving", len(results) / wanted)
    print(json.dumps(totals) if options.json else _table(results, totals))
    if recorded:
        fault = difference(recorded, record)
        print(f"drivesim: {options.replay}: {fault or 'replayed exactly'}", file=sys.stderr)
        return 3 if fault else 0
    return 0


def _driven(scene: Scene, options: Namespace) -> Generator[Record, None, None]:
    name, first = "expert" if options.agent is None else options.agent, options.seed or 0
    files: dict[str, Any] = {key: _anywhere(getattr(options, key)) for key in ("scenario", "weather", "rig")}
    settings = Settings(traffic=options.traffic or "react", **files)
    env = settings.model_copy(update={"sensors": []}).make(scene)
    env.reset(seed=first)  # a wrong scenario is reported before a policy is loaded
    with ExitStack() as stack:
        if name in AGENTS:
            agent, settings.sensors = AGENTS[name](env), []
        else:
            agent = stack.enter_context(closing(_remote(name, options)))
            try:
                settings = granted(settings, agent.wishes, read_rig(options.rig) if options.rig else scene.rig)
            except InputError as error:
                raise InputError(f"{name}: {error}") from None
            env = settings.make(scene)
        for seed in range(first, first + (options.episodes or 1)):
            result, steps = run_episode(env, agent, seed)
            yield Record(agent=name, seed=seed, settings=settings, result=result, steps=steps)


def _remote(name: str, options: Namespace) -> RemoteAgent:
    if options.timeout is not None and options.timeout <= 0:
        raise InputError(f"--timeout is {options.timeout:g}, but must be above 0")
    if not name.startswith("tcp://"):
        name = os.path.expanduser(name)  # noqa: PTH111, as a Path would change the rest
        file = name if name.lower().endswith(".py") else name.rpartition(":")[0]
        if not file.lower().endswith(".py"):
            raise InputError(f"--agent is {name!r}, but must be {', '.join(AGENTS)}, FILE.py[:NAME] or tcp://HOST:PORT")
        if not Path(file).is_file():
            raise InputError(f"{file}: there is no such agent file")
    return RemoteAgent(name, python=options.python, timeout_s=options.timeout or TIMEOUT_S)


def _again(scene: Scene, record: Record, path: Path) -> Generator[Record, None, None]:
    try:
        env = record.settings.make(scene)
        steps = [step for step, _ in replayed(env, record)]
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    yield record.model_copy(update={"result": env.result(record.result.error), "steps": steps})


def _anywhere(spec: str | Path | None) -> str | None:
    """A record must replay from any folder."""
    is_file = isinstance(spec, Path) or str(spec).lower().endswith(".toml")
    return None if spec is None else str(Path(spec).expanduser().absolute() if is_file else spec)


def _keep(output: Path, scene: Scene, record: Record, totals: dict[str, Any], video: bool) -> None:
    """After each episode, so that nothing later can lose it."""
    name = f"episode-{record.seed}"
    for file, text in (
        (f"{name}.json", json.dumps(record.model_dump())),
        ("results.json", json.dumps(totals, indent=1)),
    ):
        with atomic_file(output / file) as partial:
            partial.write_text(text, "ascii")
    if video:
        from drivesim.sim.driving.film import write_film

        env = record.settings.model_copy(update={"sensors": []}).make(scene)
        write_film(output / f"{name}.mp4", env, read_rig(rig) if (rig := record.settings.rig) else scene.rig, record)


def _table(results: list[Result], totals: dict[str, Any]) -> str:
    def cells(values: dict[str, Any]) -> list[str]:
        return ["-" if values[key] is None else f"{values[key]:.2f}" for key in ("score", "completion", "neuroncap")]

    rows = [[str(r.seed), *cells(vars(r)), r.outcome + f" with {r.collided_with}" * r.collided] for r in results]
    mean = ["mean", *cells(totals), f"{totals['collision_rate']:.0%} collided"]
    return aligned([["seed", "score", "completion", "NeuroNCAP", "outcome"], *rows, mean])
