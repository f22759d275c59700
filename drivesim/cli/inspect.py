"""`drivesim inspect`"""

import json
from argparse import Namespace
from typing import Any

from drivesim.cli.chosen import chosen_log, chosen_source
from drivesim.cli.inspect_pictures import file_name, pictures, save
from drivesim.cli.outputs import require_writable, writing
from drivesim.errors import InputError
from drivesim.files import cache_dir
from drivesim.logs.bags import BagSource
from drivesim.logs.checks import check_records
from drivesim.logs.checks.content import check_content
from drivesim.logs.checks.sample import read_sample
from drivesim.logs.log import IncompleteLog, Log, describe


def run(options: Namespace) -> None:
    if options.output:
        with writing(options.output):
            if options.output.exists() and not options.output.is_dir():
                raise InputError(f"{options.output}: is a file, but the pictures need a folder")
        require_writable(options.output)
    source = chosen_source(options)
    mapping = {"mapping": str(source.bag.write_mapping())} if isinstance(source, BagSource) else {}
    try:
        log, frames = chosen_log(options, source)
    except IncompleteLog as lacking:
        return _report_needs(lacking, mapping, options.json)
    log = log.subset(frames) if frames else log
    moments, unreadable = read_sample(log)
    summary: dict[str, Any] = describe(log) | mapping
    summary["warnings"] += [*unreadable, *check_records(log), *check_content(log, moments)]
    summary["pictures"] = []
    folder = options.output or cache_dir() / "inspect" / file_name(log.name)  # never among the user's files unasked
    try:
        with writing(folder):
            if not options.output:
                for earlier in folder.glob("*.png"):
                    earlier.unlink()
            summary["pictures"] = [str(save(folder, *picture)) for picture in pictures(log, moments)]
    except InputError as error:
        if options.output:
            raise
        summary["warnings"].append(f"{error}; name a folder for the pictures with -o")
    print(json.dumps(summary, indent=2) if options.json else _table(log, summary))


def _report_needs(lacking: IncompleteLog, mapping: dict[str, str], as_json: bool) -> None:
    known = {"name": lacking.name, "format": lacking.format, **mapping}
    nothing = {"frames": 0, "duration_s": 0.0, "distance_m": 0.0, "cameras": [], "lidars": [], "tracks": 0}
    if as_json:
        print(json.dumps(known | nothing | {"warnings": lacking.needs, "pictures": []}, indent=2))
    else:
        print(_aligned([*known.items(), ("frames", "none yet"), *(("warning", need) for need in lacking.needs)]))


def _aligned(rows: list[tuple[str, Any]]) -> str:
    return "\n".join(f"{label:9}{value}" for label, value in rows)


def _table(log: Log, summary: dict[str, Any]) -> str:
    cameras = [f"{c.name} ({c.width_px} x {c.height_px})" for c in log.rig.cameras if c.name in log.images]
    lidars = [f"{lidar.name} ({lidar.beams} beams)" for lidar in log.rig.lidars if lidar.name in log.scans]
    rows = [
        ("name", log.name),
        ("format", log.format),
        ("frames", f"{len(log.frames)}, numbered {min(log.frames)} to {max(log.frames)}"),
        ("drive", f"{summary['distance_m']:.1f} m in {summary['duration_s']:.1f} s"),
        ("cameras", ", ".join(cameras) or "none"),
        ("lidars", ", ".join(lidars) or "none"),
        ("tracks", "not annotated" if log.tracks is None else len(log.tracks)),
        ("map", "drivable area" if log.drivable else "none"),
        *([("mapping", summary["mapping"])] if "mapping" in summary else []),
        *(("picture", path) for path in summary["pictures"]),
        *(("warning", warning) for warning in summary["warnings"]),
    ]
    return _aligned(rows)
