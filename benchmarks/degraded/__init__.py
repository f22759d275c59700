"""Degraded copies of clean logs. Nothing here uses drivesim's weather, which is what restoration fits through."""
