"""`drivesim drive`"""

import json
import os
import sys
from argparse import Namespace
from contextlib import closing
from pathlib import Path
from typing import Any

from drivesim.cli.console import aligned, progress
from drivesim.cli.drive_output import Episodes, carried_on, require_resumable
from drivesim.cli.outputs import require_writable, writing
from drivesim.cli.pool import chosen_pool
from drivesim.compute.gpu.choice import choose
from drivesim.errors import InputError
from drivesim.files import atomic_folder, require_unused
from drivesim.jobs import Job, Pool, checkpoints
from drivesim.scene.graph import Scene
from drivesim.sim.agents import AGENTS
from drivesim.sim.driving.batch import Batch, agent_file, keep, record_path
from drivesim.sim.driving.record import Record, Settings
from drivesim.sim.driving.remote import TIMEOUT_S
from drivesim.sim.driving.runs import difference, replayed
from drivesim.sim.scenario import Result

_RECORDED = ("agent", "scenario", "weather", "episodes", "seed", "traffic", "rig", "python", "timeout")


def run(options: Namespace) -> int:
    if options.replay and (given := [name for name in _RECORDED if getattr(options, name) is not None]):
        raise InputError(f"--{given[0]} cannot be given with --replay, which takes all from the record")
    if options.python and (options.agent in (None, *AGENTS) or options.agent.startswith("tcp://")):
        raise InputError("--python is for an --agent that is a file")
    if options.replay:
        return _replay(options)
    if output := options.output:
        require_resumable(output)
        require_writable(output)
    first = options.seed or 0
    with closing(batch := _batch(options)):
        _show(_driven(batch, range(first, first + (options.episodes or 1)), _pool(options), output), options.json)
    return 0


def _batch(options: Namespace) -> Batch:
    name = "expert" if options.agent is None else options.agent
    if options.timeout is not None and options.timeout <= 0:
        raise InputError(f"--timeout is {options.timeout:g}, but must be above 0")
    if name not in AGENTS and not name.startswith("tcp://"):
        name = os.path.expanduser(name)  # noqa: PTH111, as a Path would change the rest
        if not (file := agent_file(name)):
            raise InputError(f"--agent is {name!r}, but must be {', '.join(AGENTS)}, FILE.py[:NAME] or tcp://HOST:PORT")
        if not Path(file).is_file():
            raise InputError(f"{file}: there is no such agent file")
    files: dict[str, Any] = {key: _anywhere(getattr(options, key)) for key in ("scenario", "weather", "rig")}
    files["device"] = choose(options.device, elsewhere=bool(options.cluster))
    settings, video = Settings(traffic=options.traffic or "react", **files), bool(options.output and options.video)
    return Batch(Scene.load(options.scene), settings, name, video, options.python, options.timeout or TIMEOUT_S)


def _pool(options: Namespace) -> Pool:
    if (options.agent or "").startswith("tcp://") and ((options.workers or 1) > 1 or options.cluster is not None):
        raise InputError(f"{options.agent}: a server drives one episode at a time; give workers the agent's file")
    return chosen_pool(options)


def _driven(batch: Batch, seeds: range, pool: Pool, output: Path | None) -> Episodes:
    trial = batch.trial(seeds[0])  # a wrong scenario is reported before a policy is loaded
    jobs, needs = [Job(f"episode {seed}", seed, None) for seed in seeds], batch.needs(trial)
    batch.start()
    with progress() as report, carried_on(output, batch, trial, seeds) if output else checkpoints(None) as kept:
        if pool.cluster or pool.width(len(jobs), needs) > 1:
            batch.close()  # each worker starts its own agent
        with Episodes(len(seeds), output) as episodes, closing(pool.map(batch, jobs, kept, needs, report)) as results:
            for seed, result in zip(seeds, results, strict=True):
                episodes.add(Record.read(record_path(result, seed)), result.iterdir())
    return episodes


def _replay(options: Namespace) -> int:
    if options.workers or options.cluster is not None:
        raise InputError("--workers and --cluster cannot be given with --replay, which is one episode")
    recorded = Record.read(options.replay)
    if output := options.output:
        require_unused(output)
        require_writable(output)
    if options.device != "auto":  # which is the record's own
        recorded.settings.device = options.device
    scene = Scene.load(options.scene)
    try:
        env = recorded.settings.make(scene)
        steps = [step for step, _ in replayed(env, recorded)]
    except InputError as error:
        raise InputError(f"{options.replay}: {error}") from None
    record = recorded.model_copy(update={"result": env.result(recorded.result.error), "steps": steps})
    if output:
        with writing(output), atomic_folder(output) as folder:
            keep(folder, scene, record, options.video)
    with Episodes(1, output) as episodes:
        episodes.add(record, ())
    _show(episodes, options.json)
    fault = difference(recorded, record)
    print(f"drivesim: {options.replay}: {fault or 'replayed exactly'}", file=sys.stderr)
    return 3 if fault else 0


def _anywhere(spec: str | Path | None) -> str | None:
    """A record must replay from any folder."""
    is_file = isinstance(spec, Path) or str(spec).lower().endswith(".toml")
    return None if spec is None else str(Path(spec).expanduser().absolute() if is_file else spec)


def _show(episodes: Episodes, as_json: bool) -> None:
    print(json.dumps(episodes.totals()) if as_json else _table(episodes.results, episodes.totals()))


def _table(results: list[Result], totals: dict[str, Any]) -> str:
    def cells(values: dict[str, Any]) -> list[str]:
        return ["-" if values[key] is None else f"{values[key]:.2f}" for key in ("score", "completion", "neuroncap")]

    rows = [[str(r.seed), *cells(vars(r)), r.outcome + f" with {r.collided_with}" * r.collided] for r in results]
    mean = ["mean", *cells(totals), f"{totals['collision_rate']:.0%} collided"]
    return aligned([["seed", "score", "completion", "NeuroNCAP", "outcome"], *rows, mean])
