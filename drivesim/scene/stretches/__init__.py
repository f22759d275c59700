"""A long scene: overlapping stretches, each a plain scene, of which only those around the ego are in memory."""
