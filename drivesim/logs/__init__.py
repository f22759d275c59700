"""The Log record, and one reader per format."""
