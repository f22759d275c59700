"""A scene's files by sensor, and which frame each belongs to."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from drivesim.logs.assembling import nearest_by_frame
from drivesim.logs.nuscenes.tables import Calibration, Sample, SampleData, Sensor, Tables
from drivesim.logs.reading import either_case, inside

LEAD = "LIDAR_TOP"


@dataclass(frozen=True, eq=False)
class Channel:
    sensor: Sensor
    calibration: Calibration
    rows: list[SampleData]
    files: dict[str, Path]  # by token: those that were downloaded

    @property
    def name(self) -> str:
        return self.sensor.sensor or self.sensor.channel


def read_channels(tables: Tables, rows: Collection[SampleData], warnings: list[str]) -> list[Channel]:
    """Cameras and LiDARs, with the lead sensor first."""
    calibrations, sensors = dict[str, Calibration](), dict[str, Sensor]()
    if tables.has("calibrated_sensor") and tables.has("sensor"):
        calibrations = tables.rows("calibrated_sensor", Calibration, "token", (r.calibrated_sensor_token for r in rows))
        sensors = tables.rows("sensor", Sensor)
    by_sensor, uncalibrated, missing = defaultdict(list), set(), []
    for row in sorted(rows, key=lambda row: row.timestamp):
        if (calibration := calibrations.get(row.calibrated_sensor_token)) and calibration.sensor_token in sensors:
            by_sensor[calibration.sensor_token].append(row)
        else:
            uncalibrated.add(Path(row.filename).parent.name)
    channels = []
    for sensor in sensors.values():
        if sensor.modality not in ("camera", "lidar") or not (own := by_sensor[sensor.token]):
            continue
        calibration = calibrations[own[0].calibrated_sensor_token]
        if sensor.modality == "camera" and len(calibration.camera_intrinsic) != 3:
            uncalibrated.add(sensor.channel)
            continue
        paths = {
            r.token: either_case(inside(tables.folder.parent, r.filename, tables.path("sample_data"))) for r in own
        }
        files = {token: path for token, path in paths.items() if path.exists()}
        missing += [row.filename for row in own if row.token not in files]
        channels.append(Channel(sensor, calibration, own, {} if sensor.sensor is None else files))
    if uncalibrated:
        names = ", ".join(sorted(uncalibrated))
        warnings.append(f"calibrated_sensor.json and sensor.json give no calibration for {names}; left out")
    if missing:
        warnings.append(f"{len(missing)} of the files that sample_data.json names are missing, such as {missing[0]}")
    return sorted(channels, key=lambda channel: (channel.sensor.channel != LEAD, channel.sensor.modality != "lidar"))


def by_frame(
    channels: list[Channel], samples: Mapping[str, Sample], lag_us: int
) -> tuple[list[int], dict[str, int], list[dict[int, SampleData]]]:
    """The stamps of the frames, those of the keyframes by token, and each channel's rows by their frame's stamp."""
    lead = channels[0].rows if channels else []
    keys_us = {token: sample.timestamp for token, sample in samples.items()}
    keys_us |= {row.sample_token: row.timestamp for row in lead if row.is_key_frame}
    stamps_us = sorted({*keys_us.values(), *(row.timestamp for row in lead)})
    frames_s, placed = (np.array(stamps_us) - stamps_us[0]) / 1e6, []
    for channel in channels:
        rows = [row for row in channel.rows if row.token in channel.files]
        # Cameras fire as the beam passes them, which is before the sweep's stamp.
        times_s = np.array([row.timestamp - stamps_us[0] for row in rows]) + lag_us * (
            channel.sensor.modality == "camera"
        )
        nearest = nearest_by_frame(frames_s, times_s / 1e6)
        own = {stamps_us[frame]: rows[k] for frame, k in nearest.items() if not rows[k].is_key_frame}
        placed.append(own | {keys_us[row.sample_token]: row for row in rows if row.is_key_frame})
    return sorted(set().union(*placed)) or stamps_us, keys_us, placed
