"""Running a policy through episodes, in its own process, and recording them. See docs/reference/driving.md."""
