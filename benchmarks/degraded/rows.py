"""The rows of the table in docs/reference/restoration.md."""

from degraded.blur import compressed, defocused, enlarged, quartered, shaken, streaked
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
    "blur": Row(2.5, shaken(clean)),
    "sideways": Row(2.5, streaked(clean, angle_rad=0.0)),
    "defocus": Row(0, defocused(clean)),
    "resolution": Row(1, quartered(clean)),
    "enlarged": Row(1, enlarged(quartered(clean))),
    "compressed": Row(0, compressed(quartered(clean))),
    "together": Row(4, sensed(shaken(fogged(clean)), share=1, white_e=1000), fogged_scan),
}
