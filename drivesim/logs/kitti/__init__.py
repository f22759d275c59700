"""KITTI's raw, tracking and odometry layouts."""
