"""The pure function from a scene and a state to sensor data."""
