"""A GPU beside the CPU: whether they agree, and how fast each is."""
