"""Plain records: the weather, the world's state and what the sensors saw."""
