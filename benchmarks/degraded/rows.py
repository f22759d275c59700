"""The rows of the table in docs/restoration.md."""

from degraded.clips import Row

ROWS = {
    "clean": Row(-0.1),
}
