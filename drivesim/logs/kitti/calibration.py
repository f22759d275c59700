"""KITTI's calibration files, and the car that they leave out."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from drivesim.errors import InputError
from drivesim.geometry.poses import invert, pose
from drivesim.logs.reading import blame, numbers, read_lines
from drivesim.sensors.camera import Camera
from drivesim.sensors.rig import Vehicle

# From KITTI's set-up drawing: the IMU is 0.05 m behind the rear axle, 0.32 m left of the middle and 0.93 m up.
EGO_FROM_IMU = pose(translation_m=(-0.05, 0.32, 0.93))
PASSAT = Vehicle(wheelbase_m=2.71, length_m=4.77, width_m=1.82, height_m=1.52, rear_overhang_m=1.09)
# KITTI puts pixel centres at whole numbers, and we put them at halves.
OURS_FROM_KITTI_PX = np.array([[1, 0, 0.5], [0, 1, 0.5], [0, 0, 1]])
# -7.997231e-01 that has lost its end is still a number, but ten times too large.
_CUT_NUMBER = re.compile(r"e[-+]\d\d -?\d\.\d+(e[-+]\d)?$")


def exactly_rigid(matrices: np.ndarray) -> np.ndarray:
    """Poses from rounded rotations [..., 3, 3], or with translations [..., 3, 4]. Raises ValueError."""
    left, scales, right = np.linalg.svd(matrices[..., :3])
    if np.abs(scales - 1).max() > 0.01 or (np.linalg.det(matrices[..., :3]) < 0).any():
        raise ValueError("is not a rotation")
    return pose(left @ right, matrices[..., 3:].sum(-1))


def uncalibrated(path: Path) -> str:
    return f"{path} is missing, so the cameras are left out; it comes in KITTI's archive of calibration files"


class Keys:
    """A file of `key: numbers` lines. The colon is optional."""

    def __init__(self, path: Path) -> None:
        self.path = path
        rows = [line.replace(":", " ", 1).split() for line in read_lines(path) if line.strip(":")]
        if not rows:
            raise InputError(f"{path}: the file is empty")
        self.words = {row[0]: row[1:] for row in rows if row}
        if _CUT_NUMBER.search(" ".join(rows[-1])):
            raise InputError(f"{path}: the last number is cut off")

    def matrix(self, rows: int, columns: int, *spellings: str) -> np.ndarray:
        for key in spellings:
            if key in self.words:
                with blame(self.path, key):
                    return numbers(self.words[key], rows * columns).reshape(rows, columns)
        raise InputError(f"{self.path}: lacks the key {' or '.join(spellings)}")

    def rigid(self, *spellings: str, columns: int = 3) -> np.ndarray:
        """A rotation, or with four columns a rotation and a translation, as an exactly rigid pose."""
        matrix = self.matrix(3, columns, *spellings)
        with blame(self.path, spellings[0]):
            return exactly_rigid(matrix)

    def projection(self, key: str) -> np.ndarray:
        matrix = self.matrix(3, 4, key)
        if np.linalg.det(matrix[:, :3]) <= 0:
            raise InputError(f"{self.path}: {key} is not a camera's projection")
        return matrix


@dataclass(frozen=True, eq=False)
class Calibration:
    """`rect` is KITTI's rectified camera 0, the frame that projections and tracking labels start from."""

    velo_from_imu: np.ndarray
    rect_from_velo: np.ndarray
    projections: dict[int, np.ndarray]  # 3 x 4, by camera number

    @property
    def ego_from_velo(self) -> np.ndarray:
        return EGO_FROM_IMU @ invert(self.velo_from_imu)

    def camera(self, number: int, name: str, width_px: int, height_px: int) -> Camera:
        """Split P into K [R | t]. KITTI's own cameras all have R = I; those of other rigs need not."""
        projection = OURS_FROM_KITTI_PX @ self.projections[number]
        projection = projection / np.linalg.norm(projection[2, :3])
        square = projection[:, :3] @ projection[:, :3].T  # K K^T, with K upper triangular
        intrinsics = np.linalg.cholesky(square[::-1, ::-1])[::-1, ::-1]
        motion = np.linalg.solve(intrinsics, projection)
        camera_from_velo = pose(motion[:, :3], motion[:, 3]) @ self.rect_from_velo
        (fx_px, _, cx_px), (_, fy_px, cy_px), _ = intrinsics.tolist()
        ego_from_camera = self.ego_from_velo @ invert(camera_from_velo)
        return Camera(name, ego_from_camera, width_px, height_px, fx_px, fy_px, cx_px, cy_px)


# What the set-up drawing says, for a log that lacks its calibration. It is too rough for any camera.
DRAWN = Calibration(
    velo_from_imu=pose(translation_m=(-0.81, 0.32, -0.8)),
    rect_from_velo=pose([[0, -1, 0], [0, 0, -1], [1, 0, 0]], (0, -0.08, -0.27)),
    projections={},
)
