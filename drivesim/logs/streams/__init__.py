"""What one's own recordings share, as a folder or as a bag: sensors that each keep their own time, and a rig file."""
