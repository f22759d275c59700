"""Between a Scene and its file. docs/scene-file.md gives the layout.

To store one more number, add it to its record in manifest.py. To store one more array, add a line to both halves here.
"""

import zipfile
from pathlib import Path

import numpy as np
from pydantic import ValidationError

from drivesim.errors import InputError
from drivesim.files import atomic_file
from drivesim.geometry.boxes import Track
from drivesim.geometry.ground import HeightField
from drivesim.geometry.trajectory import Trajectory
from drivesim.scene.archive import BOOL, BYTE, LEVEL, MANIFEST, SHORT, SINGLE, STRETCHES, Reader, Writer, read_archive
from drivesim.scene.body import Body
from drivesim.scene.coding.spectra import TILE_PX, analyse, synthesise, tiles_of
from drivesim.scene.graph import Actor, Recording, Scene, Sky
from drivesim.scene.manifest import VERSION, ActorRecord, Header, Manifest, Record, ResponseRecord, TerrainRecord
from drivesim.scene.node_storage import VISUAL, read_gaussians, read_node, write_gaussians, write_node
from drivesim.scene.response import RANGE_BINS, VEIL_BANDS, VEIL_STRIPS, Exposure, LidarResponse
from drivesim.scene.smear_storage import read_smear, write_smear
from drivesim.sensors.camera import Camera
from drivesim.sensors.lidar import Lidar
from drivesim.sensors.rig import Rig, Vehicle


def save_scene(scene: Scene, path: str | Path) -> None:
    """Write one file, which replaces any that is there only once it is whole."""
    with atomic_file(Path(path).expanduser()) as partial, zipfile.ZipFile(partial, "w") as archive:
        try:
            if scene.stretches is None:
                write_scene(Writer(archive), scene)
            else:
                from drivesim.scene.stretches.storage import write_long

                write_long(Writer(archive), scene, scene.stretches)
        except ValueError as error:
            raise InputError(f"{path}: not written, because the scene is not valid: {_cause(error)}") from None


def load_scene(path: str | Path) -> Scene:
    with read_archive(Path(path).expanduser()) as parts:
        scene = read_scene(parts, path)
        if not parts.has(STRETCHES):
            return scene
        from drivesim.scene.stretches.storage import read_long

        return read_long(parts, scene, Path(path).expanduser())


def read_scene(parts: Reader, path: str | Path) -> Scene:
    if (version := read_record(parts, MANIFEST, Header).version) > VERSION:
        raise InputError(
            f"{path}: is a version {version} scene, but this drivesim reads up to {VERSION}; upgrade drivesim"
        )
    return _read(parts, read_record(parts, MANIFEST, Manifest))


def read_record[Kind: Record](parts: Reader, name: str, kind: type[Kind]) -> Kind:
    try:
        return kind.model_validate_json(parts.read(name))
    except ValidationError as error:
        raise ValueError(_cause(error)) from None


def _cause(error: ValueError) -> str:
    if not isinstance(error, ValidationError):
        return str(error)
    first = error.errors()[0]
    return f"{'.'.join(map(str, first['loc'])) or MANIFEST}: {first['msg']}"


def write_scene(parts: Writer, scene: Scene) -> None:
    recording, rig = scene.recording, scene.rig
    manifest = Manifest.of(
        recording,
        format="drivesim-scene",
        version=VERSION,
        vehicle=rig.vehicle,
        cameras=rig.cameras,
        lidars=rig.lidars,
        terrain=scene.terrain,
        sky_colour=scene.sky.colour,
        actors=[ActorRecord.of(actor.track, parked=actor.parked) for actor in scene.actors.values()],
        retired=scene.retired,
        exposures=list(scene.exposures),
        responses=scene.responses,
    )
    parts.write(MANIFEST, manifest.model_dump_json(indent=1).encode())
    _write_path(parts, "ego", recording.ego)
    parts.array("terrain/heights_m", scene.terrain.heights_m)
    for k, polygon_m in enumerate(recording.drivable):
        parts.array(f"drivable/{k}", polygon_m)
    for k, camera in enumerate(rig.cameras):
        parts.array(f"cameras/{k}/ego_from_sensor", camera.ego_from_sensor)
    for k, lidar in enumerate(rig.lidars):
        parts.array(f"lidars/{k}/ego_from_sensor", lidar.ego_from_sensor)
        parts.array(f"lidars/{k}/elevations_rad", lidar.elevations_rad)
        parts.array(f"lidars/{k}/origins_m", lidar.origins_m)
    for k, exposure in enumerate(scene.exposures.values()):
        parts.array(f"exposures/{k}/times_s", exposure.times_s)
        parts.array(f"exposures/{k}/gains", exposure.settings[:, :3])
        parts.array(f"exposures/{k}/offsets", exposure.settings[:, 3:])
        parts.array(f"exposures/{k}/shading", exposure.shading)
        if exposure.pattern is not None:
            _write_pattern(parts, f"exposures/{k}/pattern", exposure.pattern)
        if exposure.veils is not None:
            parts.array(f"exposures/{k}/veils", exposure.veils, SINGLE)
        if exposure.smear:
            write_smear(parts, f"exposures/{k}/smear", exposure.smear)
        if exposure.body:
            parts.array(f"exposures/{k}/body", exposure.body.picture, LEVEL)
    for k, response in enumerate(scene.responses.values()):
        parts.array(f"responses/{k}/range_biases_m", response.range_biases_m)
        parts.array(f"responses/{k}/intensity_gains", response.intensity_gains)
        parts.array(f"responses/{k}/intensity_offsets", response.intensity_offsets)
        parts.array(f"responses/{k}/blocked", response.blocked, BOOL)
    write_gaussians(parts, "sky/visual", scene.sky.visual, VISUAL)
    write_node(parts, "ground", scene.ground)
    write_node(parts, "static", scene.static)
    for k, actor in enumerate(scene.actors.values()):
        _write_path(parts, f"actors/{k}", actor.track.path)
        write_node(parts, f"actors/{k}", actor.node)


def _write_path(parts: Writer, folder: str, path: Trajectory) -> None:
    parts.array(f"{folder}/times_s", path.times_s)
    parts.array(f"{folder}/world_from_body", path.world_from_body)


def _write_pattern(parts: Writer, name: str, pattern: np.ndarray) -> None:
    """Of a snapped pattern, its spectra leave next to nothing."""
    spectra = analyse(pattern)
    rest = pattern - synthesise(spectra, *pattern.shape[2:])
    if 2 * np.count_nonzero(rest) < np.count_nonzero(pattern):
        parts.array(f"{name}_spectra", spectra, SHORT)
        pattern = rest
    parts.array(name, pattern, BYTE)


def _read(parts: Reader, manifest: Manifest) -> Scene:
    cameras = tuple(
        Camera(ego_from_sensor=_read_poses(parts, f"cameras/{k}/ego_from_sensor"), **dict(camera))
        for k, camera in enumerate(manifest.cameras)
    )
    lidars = tuple(
        Lidar(
            ego_from_sensor=_read_poses(parts, f"lidars/{k}/ego_from_sensor"),
            elevations_rad=parts.array(f"lidars/{k}/elevations_rad", lidar.beams),
            origins_m=parts.array(f"lidars/{k}/origins_m", lidar.beams, 2),
            **lidar.model_dump(exclude={"beams"}),
        )
        for k, lidar in enumerate(manifest.lidars)
    )
    rig, ego = Rig(cameras, lidars, Vehicle(**dict(manifest.vehicle))), _read_path(parts, "ego")
    actors = {}
    for k, actor in enumerate(manifest.actors):
        track = Track(actor.name, actor.label, actor.size_m, _read_path(parts, f"actors/{k}"))
        actors[actor.name] = Actor(track, read_node(parts, f"actors/{k}"), actor.parked)
    times = manifest.frames, manifest.sensor_times_s
    return Scene(
        recording=Recording(
            manifest.name, rig, ego, *times, manifest.held_out, _read_drivable(parts), manifest.findings
        ),
        terrain=read_terrain(parts, "terrain", manifest.terrain),
        sky=Sky(read_gaussians(parts, "sky/visual", VISUAL), manifest.sky_colour),
        ground=read_node(parts, "ground"),
        static=read_node(parts, "static"),
        actors=actors,
        retired=manifest.retired,
        exposures={name: _read_exposure(parts, f"exposures/{k}") for k, name in enumerate(manifest.exposures)},
        responses={
            name: _read_response(parts, f"responses/{k}", response)
            for k, (name, response) in enumerate(manifest.responses.items())
        },
    )


def read_terrain(parts: Reader, folder: str, record: TerrainRecord) -> HeightField:
    heights_m = parts.array(f"{folder}/heights_m", None, None)
    if min(heights_m.shape) < 2:
        raise ValueError(f"{folder}/heights_m is smaller than 2 x 2")
    return HeightField(heights_m=heights_m, **dict(record))


def _read_drivable(parts: Reader) -> tuple[np.ndarray, ...]:
    polygons_m: list[np.ndarray] = []
    while parts.has_array(name := f"drivable/{len(polygons_m)}"):
        polygons_m.append(parts.array(name, None, 2))
        if len(polygons_m[-1]) < 3:
            raise ValueError(f"{name} has fewer than three corners")
    return tuple(polygons_m)


def _read_poses(parts: Reader, name: str, *count: int) -> np.ndarray:
    poses = parts.array(name, *count, 4, 4)
    rotations = poses[..., :3, :3].clip(-2, 2)
    if not np.allclose(rotations @ rotations.mT, np.eye(3), atol=0.01):
        raise ValueError(f"{name} is not a rigid pose")
    return poses


def _read_times(parts: Reader, folder: str) -> np.ndarray:
    times_s = parts.array(f"{folder}/times_s", None)
    if not len(times_s) or (np.diff(times_s) <= 0).any():
        raise ValueError(f"{folder}/times_s is empty or does not rise")
    return times_s


def _read_path(parts: Reader, folder: str) -> Trajectory:
    times_s = _read_times(parts, folder)
    return Trajectory(times_s, _read_poses(parts, f"{folder}/world_from_body", len(times_s)))


def _read_exposure(parts: Reader, folder: str) -> Exposure:
    times_s = _read_times(parts, folder)
    halves = [parts.array(f"{folder}/{name}", len(times_s), 3) for name in ("gains", "offsets")]
    shading, name = parts.array(f"{folder}/shading", 3, None), f"{folder}/pattern"
    if not shading.size:
        raise ValueError(f"{folder}/shading is empty")
    pattern = _read_pattern(parts, name) if parts.has_array(name) else None
    name = f"{folder}/veils"
    veils = parts.array(name, len(times_s), VEIL_BANDS, 3, VEIL_STRIPS, types=SINGLE) if parts.has_array(name) else None
    body, smear = _read_body(parts, f"{folder}/body"), read_smear(parts, f"{folder}/smear", len(times_s))
    return Exposure(times_s, np.hstack(halves), shading, pattern, body, veils, smear)


def _read_pattern(parts: Reader, name: str) -> np.ndarray:
    rest = parts.array(name, 4, 3, None, None, types=BYTE)
    if not parts.has_array(name := f"{name}_spectra"):
        return rest.copy()
    spectra = parts.array(name, 4, 3, *tiles_of(*rest.shape[2:]), TILE_PX, TILE_PX, types=SHORT)
    return rest + synthesise(spectra, *rest.shape[2:])


def _read_body(parts: Reader, name: str) -> Body | None:
    if not parts.has_array(name):
        return None
    if not (picture := parts.array(name, None, None, 4, types=LEVEL)).size:
        raise ValueError(f"{name} is empty")
    return Body(picture)


def _read_response(parts: Reader, folder: str, record: ResponseRecord) -> LidarResponse:
    blocked = parts.array(f"{folder}/blocked", None, None, types=BOOL)
    return LidarResponse(
        blocked=blocked,
        range_biases_m=parts.array(f"{folder}/range_biases_m", len(blocked)),
        intensity_gains=parts.array(f"{folder}/intensity_gains", len(blocked), RANGE_BINS),
        intensity_offsets=parts.array(f"{folder}/intensity_offsets", len(blocked), RANGE_BINS),
        **dict(record),
    )
