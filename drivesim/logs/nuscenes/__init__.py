"""nuScenes: JSON tables that name sensor files."""
