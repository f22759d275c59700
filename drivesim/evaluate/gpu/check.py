"""The comparison that a GPU must pass. `compute.gpu.choice` runs this as a program, and reads its last line."""

import json
import sys
from collections.abc import Iterable
from typing import Any

from drivesim.compute.gpu.choice import Verdict
from drivesim.evaluate.gpu.agreement import Figure, frame_figures, step_figures
from drivesim.evaluate.gpu.sample import sample_scene

WEATHERS = "clear", "night,rain"


def figures(device: Any, count: int = 5000, resolution: tuple[int, int] = (300, 170)) -> list[Figure]:
    scene = sample_scene(count, resolution)
    frames = [figure for weather in WEATHERS for figure in frame_figures(scene, scene.rig, 1, weather, device)]
    return [*frames, *step_figures(scene, device)]


def judged(found: Iterable[Figure]) -> Verdict:
    found = list(found)
    faults = [f"it disagrees with the CPU on {figure}" for figure in found if not figure.passed]
    return Verdict(faults[0] if faults else "", tuple(map(str, found)))


def main() -> None:
    import torch

    if not torch.cuda.is_available():
        sys.exit(f"torch {torch.__version__} finds no GPU that it can use")
    print(json.dumps(judged(figures("cuda"))))


if __name__ == "__main__":
    main()
