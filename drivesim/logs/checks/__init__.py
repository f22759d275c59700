"""What is suspicious in a log of any format. Each finding is one sentence."""

from drivesim.logs.checks import clocks, poses
from drivesim.logs.log import Log


def check_records(log: Log) -> list[str]:
    """From times, poses, calibration and boxes alone. No sensor data is read."""
    return [*clocks.check(log), *poses.check_ego(log), *poses.check_cameras(log), *poses.check_tracks(log)]
