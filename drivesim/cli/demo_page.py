"""The demo's page."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from html import escape

import numpy as np

from drivesim.cli.markup import diagram_url, document, photo_url


@dataclass(frozen=True)
class Shot:
    """One moment of a panel, as data URLs."""

    camera: str
    lidar: str

    @classmethod
    def of(cls, camera: np.ndarray, lidar: np.ndarray) -> Shot:
        return cls(photo_url(camera), diagram_url(lidar))


@dataclass(frozen=True)
class Panel:
    title: str
    caption: str
    shots: Sequence[Shot]
    truth: Sequence[Shot] = ()  # the same moments, ray cast


def _figure(panel: Panel) -> str:
    title, shot = escape(panel.title), panel.shots[len(panel.shots) // 2]
    switch = '<label><input type="checkbox"> Show the truth</label>' if panel.truth else ""
    return (
        f"<figure><figcaption><h2>{title}</h2>{switch}</figcaption>"
        f'<div class="sensors"><img src="{shot.camera}" alt="{title}: front camera">'
        f'<img src="{shot.lidar}" alt="{title}: LiDAR from above"></div><p>{escape(panel.caption)}</p></figure>'
    )


def page(
    panels: Sequence[Panel], times_s: Sequence[float], facts: Mapping[str, str], next_steps: Mapping[str, str]
) -> str:
    """`facts` maps labels to figures, and `next_steps` headings to code."""
    film = {
        "times": list(times_s),
        "panels": [[[[s.camera, s.lidar] for s in shots] for shots in (p.shots, p.truth)] for p in panels],
    }
    return document(
        "demo",
        "One driving log, rebuilt on this computer, then driven again.",
        facts,
        figures="\n".join(map(_figure, panels)),
        steps="".join(f"<div><h3>{escape(k)}</h3><pre>{escape(v)}</pre></div>" for k, v in next_steps.items()),
        film=json.dumps(film),  # only numbers and data URLs, so nothing in it can end the script
    )
