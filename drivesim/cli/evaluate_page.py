"""The evaluation's tables and page."""

from collections.abc import Iterator, Mapping
from typing import Any

import cv2
import numpy as np

from drivesim.cli.markup import Table, diagram_url, document, image_figure, photo_url, table
from drivesim.evaluate.images import ErrorMaps
from drivesim.evaluate.on_path import IMAGE_SCORES, LPIPS_SCORES, SCAN_SCORES, replay
from drivesim.evaluate.scans import nearest
from drivesim.evaluate.scores import METRICS
from drivesim.logs.log import Log
from drivesim.scene.graph import Scene
from drivesim.writers.birds_eye import birds_eye

Result = Mapping[str, Any]

_SHIFTS_M = (2.0, -2.0, 4.0, -4.0)
_WORST_LEVELS, _WORST_M = 64, 0.5  # where the colour scales end


def _number(key: str, value: float | None) -> str:
    return "-" if value is None else f"{value:.{2 if key.endswith(('_db', '_levels')) else 3}f}"


def _title(key: str) -> str:
    title, unit = METRICS[key]
    return title if unit == "1" else f"{title} ({unit})"


def tables(result: Result) -> Iterator[Table]:
    """Plain text, with a column for each sensor, and one for all if there are several."""
    for kind, keys, size in (
        ("cameras", IMAGE_SCORES + LPIPS_SCORES, "{width_px} x {height_px}"),
        ("lidars", SCAN_SCORES, "{beams} x {columns}"),
    ):
        sensors = result[kind]
        columns = [(name, size.format_map(found), len(found["frames"]), found) for name, found in sensors.items()]
        if len(columns) > 1:
            columns.append(("all", "", sum(column[2] for column in columns), result))
        if columns:
            names, sizes, counts, scores = zip(*columns, strict=True)
            rows = [[_title(key), *(_number(key, found[key]) for found in scores)] for key in keys if key in result]
            yield [["", *names], ["Resolution", *sizes], ["Frames", *map(str, counts)], *rows]


def _examples(name: str, sensor: Result, key: str) -> Iterator[tuple[int, str, str]]:
    """The median frame and the worst, so that the page cannot flatter. Each comes with a title and its score."""
    ranked = sorted(sensor["frames"], key=lambda row: row[key] or 0)
    for rank, label in ({len(ranked) // 2: "median"} | {0: "worst" if len(ranked) > 1 else "only"}).items():
        row = ranked[rank]
        yield row["frame"], f"{name}, frame {row['frame']} ({label})", f"{_title(key)}: {_number(key, row[key])}"


def _heat(levels: np.ndarray) -> np.ndarray:
    grey = (np.minimum(levels / _WORST_LEVELS, 1) * 255).astype(np.uint8)
    return cv2.cvtColor(cv2.applyColorMap(grey, cv2.COLORMAP_INFERNO), cv2.COLOR_BGR2RGB)


def _pictures(scene: Scene, log: Log, result: Result) -> Iterator[str]:
    for name, sensor in result["cameras"].items():
        captures = {capture.frame: capture for capture in log.images[name]}
        for frame, title, note in _examples(name, sensor, "psnr_db"):
            real, drawn = captures[frame].load(), replay(scene, name, frame).images[name]
            error = _heat(255 * np.sqrt(ErrorMaps.between(real, drawn).squared))
            urls = {"real": photo_url(real), "rendered": photo_url(drawn), "error": photo_url(error)}
            yield image_figure(title, note, "stack", urls)


def _shifted(scene: Scene, result: Result) -> Iterator[str]:
    for name, sensor in list(result["cameras"].items())[:1]:
        frame = sensor["frames"][len(sensor["frames"]) // 2]["frame"]
        for shift_m in _SHIFTS_M:
            where = f"{abs(shift_m):g} m to the {'left' if shift_m > 0 else 'right'}"
            image = replay(scene, name, frame, shift_m).images[name]
            yield image_figure(f"{name}, frame {frame}", where, "stack", {where: photo_url(image)})


def _scans(scene: Scene, log: Log, result: Result) -> Iterator[str]:
    for lidar in scene.rig.select(result["lidars"]).lidars:
        captures, vehicle = {capture.frame: capture for capture in log.scans[lidar.name]}, scene.rig.vehicle
        for frame, title, note in _examples(lidar.name, result["lidars"][lidar.name], "fscore_10cm"):
            real, drawn = captures[frame].load(), replay(scene, lidar.name, frame).sweeps[lidar.name].scan(lidar)
            views = {
                "real": birds_eye(real, lidar, vehicle),
                "rendered": birds_eye(drawn, lidar, vehicle),
                "error": birds_eye(real, lidar, vehicle, nearest(real.points_m, drawn.points_m)[0] / _WORST_M),
            }
            yield image_figure(title, note, "abreast", {what: diagram_url(view) for what, view in views.items()})


def page(scene: Scene, log: Log, result: Result) -> str:
    """`result` is what `evaluate` gave for this scene and log."""
    scale = diagram_url(_heat(np.tile(np.linspace(0, _WORST_LEVELS, 128), (10, 1))))
    return document(
        "evaluation",
        f"{result['log']}: {result['split']['note']}",
        {_title(key): _number(key, result[key]) for key in ("psnr_db", "ssim", "range_median_m", "fscore_10cm")},
        tables="".join(map(table, tables(result))),
        pictures="\n".join(_pictures(scene, log, result)),
        shifted="\n".join(_shifted(scene, result)),
        scans="\n".join(_scans(scene, log, result)),
        image_scale=f'0 <img src="{scale}" alt="black to yellow"> {_WORST_LEVELS} levels of 255, or more.',
        scan_scale=f"{_WORST_M:g}",
    )
