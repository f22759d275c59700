"""What air, water, light and faults do to what the sensors record."""
