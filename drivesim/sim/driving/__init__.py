"""Running a policy through episodes, in a process of its own, and keeping what happened. See docs/driving.md."""
