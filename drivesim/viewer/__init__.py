"""A page on loopback that shows what `observe` renders. The page holds the settings, and asks for each picture."""
