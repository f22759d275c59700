"""What the page shows while a scene is being reconstructed."""

from collections.abc import Callable
from typing import Any

from drivesim.fitting.glimpses import Glimpse
from drivesim.viewer.pictures import encoded
from drivesim.viewer.server import Calls


class Progress:
    """A picture is drawn only after the page has asked, so a fit that nobody watches loses no time."""

    def __init__(self) -> None:
        self._facts: dict[str, Any] = {"stage": "Starting", "done": 0.0}
        self._wanted = False

    @property
    def calls(self) -> Calls:
        return {"about": self._about}

    def report(self, stage: str, done: float) -> None:
        self._facts = self._facts | {"stage": stage, "done": done}

    def watch(self, look: Callable[[], Glimpse]) -> None:
        if self._wanted:
            self._wanted, glimpse = False, look()
            pictures = {"fit": encoded(glimpse.fit, False), "photo": encoded(glimpse.photo, False)}
            self._facts = self._facts | {"glimpse": glimpse._asdict() | pictures}

    def _about(self, _: object) -> dict[str, Any]:
        self._wanted = True
        return self._facts
