"""`drivesim doctor`"""

import json
import platform
from argparse import Namespace
from typing import Any

from llvmlite import binding

from drivesim.compute.gpu import choice
from drivesim.compute.threads import THREADS
from drivesim.evaluate.gpu.sample import sample_scene
from drivesim.evaluate.gpu.speed import millions_per_s
from drivesim.files import cache_dir

_GAUSSIANS, _RESOLUTION = 100_000, (1280, 720)


def run(options: Namespace) -> None:
    verdict, scene = choice.verdict("now"), sample_scene(_GAUSSIANS, _RESOLUTION)
    devices = ["cpu"] if verdict.fault else ["cpu", "cuda"]
    rates = {device: millions_per_s(scene, scene.rig, [0, 1], device) for device in devices}
    found = {
        "versions": {"python": platform.python_version(), **choice.versions()},
        "system": platform.platform(),
        "cpu": binding.get_host_cpu_name(),
        "threads": THREADS,
        "gpus": choice.gpus(),
        "cache": str(cache_dir()),
        "auto": devices[-1],
        "why_not_cuda": verdict.fault or None,
        "check": verdict.lines,
        "speed": {d: {"megapixels_per_s": round(a, 1), "megarays_per_s": round(b, 2)} for d, (a, b) in rates.items()},
    }
    print(json.dumps(found, indent=2) if options.json else _text(found))


def _text(found: dict[str, Any]) -> str:
    speeds = [
        f"{device}: {rates['megapixels_per_s']:g} MP/s and {rates['megarays_per_s']:g} M LiDAR rays/s"
        for device, rates in found["speed"].items()
    ]
    rows = {
        "Versions": [f"{name} {number or 'is not installed'}" for name, number in found["versions"].items()],
        "System": [found["system"]],
        "CPU": [f"{found['cpu']}, threads: {found['threads']}"],
        "GPU": found["gpus"] or ["none"],
        "Cache": [found["cache"]],
        "Check": found["check"],
        "Speed": [*speeds, f"on {_GAUSSIANS:,} random Gaussians, at {_RESOLUTION[0]} x {_RESOLUTION[1]}"],
        "Device": [f"auto is {found['auto']}" + f": {found['why_not_cuda']}" * bool(found["why_not_cuda"])],
    }
    return "\n".join(f"{name * (not k):10}{line}" for name, lines in rows.items() for k, line in enumerate(lines))
