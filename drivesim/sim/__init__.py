"""The closed loop: vehicle, traffic and the Gymnasium environment."""
