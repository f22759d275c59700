"""An episode's actors. Their state is an array of `BODY`, with the ego last."""

import cmath
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, get_args

import numpy as np

from drivesim.errors import InputError
from drivesim.geometry.boxes import Track
from drivesim.geometry.trajectory import Trajectory
from drivesim.scene.graph import Scene
from drivesim.sim.courses import Course, displaced
from drivesim.sim.kernels.bodies import BODY, KNOT, REPLAY, place
from drivesim.sim.kernels.drivers import drive
from drivesim.sim.kernels.shapes import Footprints
from drivesim.sim.plane import from_above
from drivesim.sim.scenario import Behaviour, Setup
from drivesim.sim.site import Site
from drivesim.sim.vehicle import Ego

BEHAVIOURS = get_args(Behaviour)  # in the order of the kernels' numbers


class Box(NamedTuple):
    """An actor from above, in the ego's frame."""

    name: str
    label: str
    x_m: float
    y_m: float
    yaw_rad: float
    size_m: tuple[float, float, float]
    speed_m_s: float


def behaviour_number(behaviour: str) -> int:
    if behaviour not in BEHAVIOURS:
        raise InputError(f"traffic is one of {', '.join(BEHAVIOURS)}, not {behaviour!r}")
    return BEHAVIOURS.index(behaviour)


class Traffic:
    def __init__(self, logged: Scene, setup: Setup, site: Site, usual: Behaviour) -> None:
        actors, self._site = setup.scene.actors, site
        if unknown := sorted({*setup.behaviours, *setup.targets} - set(actors)):
            raise InputError(f"the scenario names actors that its scene does not have: {', '.join(unknown)}")
        self.names, self.courses = list(actors), [Course.of(actor, site) for actor in actors.values()]
        counts = np.array([len(course.knots) for course in self.courses], int)
        # Joined as bytes, since NumPy compares the fields of every pair of record arrays.
        self._knots = np.frombuffer(bytearray().join(course.knots.data for course in self.courses), KNOT)
        bodies = np.frombuffer(bytearray().join([*(c.body.data for c in self.courses), bytes(BODY.itemsize)]), BODY)
        bodies["first"][:-1], bodies["last"][:-1] = counts.cumsum() - counts, counts.cumsum() - 1
        bodies["behaviour"][:-1] = [
            behaviour_number(setup.behaviours.get(name, setup.traffic or usual)) if not actor.parked else REPLAY
            for name, actor in actors.items()
        ]
        bodies["disturbed"][:-1] = [actor is not logged.actors.get(name) for name, actor in actors.items()]
        bodies["refuted"] &= ~bodies["disturbed"]  # the log says nothing of an edited actor
        bodies["half_m"][-1] = complex(site.vehicle.length_m, site.vehicle.width_m) / 2
        self._bodies = bodies

    def start(self, time_s: float) -> np.ndarray:
        bodies = copied(self._bodies)
        bodies["gone"] = time_s > bodies["ends_s"]
        bodies["present"] = (time_s >= bodies["enters_s"]) & ~bodies["gone"]
        bodies["present"][-1] = True
        place(self._knots, bodies, time_s)
        return bodies

    def step(self, bodies: np.ndarray, time_s: float, duration_s: float) -> np.ndarray:
        bodies = copied(bodies)
        drive(self._knots, bodies, time_s, duration_s, *self._site.road.margin_m)
        return bodies

    def seat(self, bodies: np.ndarray, ego: Ego, departed: bool) -> None:
        """Put the ego into its row."""
        row, vehicle, heading = bodies[-1], self._site.vehicle, cmath.rect(1, ego.yaw_rad)
        row["centre_m"] = ego.position_m + heading * (vehicle.length_m / 2 - vehicle.rear_overhang_m)
        row["heading"], row["velocity_m_s"], row["disturbed"] = heading, heading * ego.speed_m_s, departed

    def foreseen(self, bodies: np.ndarray, index: int, time_s: float, ahead_s: np.ndarray) -> Footprints:
        """Where an actor will be if it keeps its pace and its shift."""
        body = bodies[index]
        centres_m, headings, half_m = self.courses[index].footprints(time_s - body["lag_s"] + body["pace"] * ahead_s)
        return Footprints(centres_m + 1j * body["shift_m"] * headings, headings, half_m)

    def boxes(self, bodies: np.ndarray, ego: Ego) -> tuple[Box, ...]:
        turn = cmath.rect(1, -ego.yaw_rad)
        centres_m, yaws_rad = (bodies["centre_m"] - ego.position_m) * turn, np.angle(bodies["heading"] * turn)
        columns = centres_m, yaws_rad, abs(bodies["velocity_m_s"]), bodies["present"]
        return tuple(
            Box(track.name, track.label, at_m.real, at_m.imag, yaw_rad, track.size_m, speed_m_s)
            for (track, _, _), at_m, yaw_rad, speed_m_s, present in zip(
                self.courses, *(column.tolist() for column in columns), strict=False
            )
            if present
        )

    def tracks(self, times_s: np.ndarray, history: Sequence[np.ndarray], shown: int) -> tuple[Track, ...]:
        """Those present in the bodies `history[shown]`, as they moved through all of `history`."""
        tracks, latest = [], history[-1]
        for index in np.flatnonzero(history[shown]["present"][:-1]):
            track = self.courses[index].track
            if latest["lag_s"][index] or latest["shift_m"][index]:
                lags_s, shifts_m, veers_rad = (
                    np.array([bodies[key][index] for bodies in history]) for key in ("lag_s", "shift_m", "veer_rad")
                )
                poses = track.path.at(times_s - lags_s)
                moves_m = 1j * shifts_m * np.exp(1j * from_above(poses)[1])
                track = replace(
                    track, path=Trajectory(times_s, displaced(poses, moves_m, veers_rad, self._site.terrain))
                )
            tracks.append(track)
        return tuple(tracks)


def copied(bodies: np.ndarray) -> np.ndarray:
    """Several times quicker than `copy`, which goes field by field."""
    return np.frombuffer(bytearray(bodies.view(np.uint8).data), BODY)
