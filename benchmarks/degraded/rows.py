"""The rows of the table in docs/restoration.md."""

from degraded.clips import Row, clean
from degraded.dark import brightened, sensed
from degraded.fog import dehazed, fogged, fogged_scan
from degraded.particles import cluttered, rained, snowed, with_drops

ROWS = {
    "clean": Row(-0.1),
    "fog": Row(6, fogged(clean), fogged_scan, dehazed),
    "dark": Row(1, sensed(clean), corrected=brightened, toned=True),
    "snow": Row(2, with_drops(snowed(clean)), cluttered(0.08)),
    "rain": Row(2, with_drops(rained(clean)), cluttered(0.01)),
}
