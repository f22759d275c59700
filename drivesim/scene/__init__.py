"""The Gaussian scene graph and its file."""
