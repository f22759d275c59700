"""KITTI's raw and tracking layouts."""
