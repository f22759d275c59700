"""Camera and LiDAR models, and the rig that carries them."""
