"""The order of work: take the likeliest segment, follow it, check that it moves, and claim its points."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from drivesim.compute.threads import parallel_map
from drivesim.fitting.movers.boxes import fit_track
from drivesim.fitting.movers.checks import FEWEST_SIGHTINGS, keeps_clear, moves, stands
from drivesim.fitting.movers.clouds import Cloud, make_clouds
from drivesim.fitting.movers.following import follow
from drivesim.fitting.movers.sweeps import Witness
from drivesim.geometry.boxes import Track
from drivesim.logs.log import Log

_SEED_POINTS, _SEED_SHARE = 8, 0.4  # vacated
_TRIAL_S = 1.2
_CLAIM_MARGIN_M = 0.25


def find_movers(log: Log) -> tuple[Track, ...]:
    """Tracks from a log's scans, whose poses must agree to a few centimetres.

    Each also spans the frames without a scan that lie next to its first and last sighting.
    """
    sweeps = defaultdict(list)
    for lidar in log.rig.lidars:
        for capture in log.scans.get(lidar.name, ()):
            sweeps[capture.frame].append((lidar, capture))
    if len(sweeps) < FEWEST_SIGHTINGS:
        return ()

    def witnesses(frame: int) -> list[Witness]:
        return [Witness(lidar, c.time_s, c.load(), log.ego, log.rig.vehicle) for lidar, c in sweeps[frame]]

    clouds = make_clouds(parallel_map(witnesses, sorted(sweeps)))
    unscanned_s = [time_s for frame, time_s in log.frames.items() if frame not in sweeps]
    return tuple(_search(clouds, np.union1d(unscanned_s, [cloud.time_s for cloud in clouds])))


def _search(clouds: Sequence[Cloud], times_s: np.ndarray) -> list[Track]:
    borders = np.r_[-1, np.searchsorted(times_s, [cloud.time_s for cloud in clouds]), len(times_s)]
    taken, tried = ([np.zeros(len(cloud.places_m), bool) for cloud in clouds] for _ in range(2))
    tracks: list[Track] = []
    for frame, members in sorted(_seeds(clouds), key=lambda seed: -clouds[seed[0]].vacated[seed[1]].sum()):
        if (taken[frame][members] | tried[frame][members]).mean() > 0.3:
            continue
        for within_s in (_TRIAL_S, np.inf):  # most seeds are leaves or fences, and not worth following far
            trail = follow(clouds, taken, frame, members[~taken[frame][members]], within_s)
            for sighting in trail:
                tried[sighting.frame][sighting.members] = True
            if not moves(trail, clouds):
                break
        else:
            first, last = trail[0].frame, trail[-1].frame
            track = fit_track(trail, clouds, times_s[borders[first] + 1 : borders[last + 2]])
            if not keeps_clear(track, trail, clouds):
                continue
            tracks.append(replace(track, name=f"found_{track.label}_{len(tracks)}"))
            for k in range(first, last + 1):
                taken[k][clouds[k].inside(track, _CLAIM_MARGIN_M)] = True
    return tracks


def _seeds(clouds: Sequence[Cloud]) -> Iterator[tuple[int, np.ndarray]]:
    """Segments that are mostly vacated and stand on the ground."""
    for frame, cloud in enumerate(clouds):
        sizes, vacated = np.bincount(cloud.segments + 1), np.bincount(cloud.segments + 1, cloud.vacated)
        for name in np.flatnonzero((vacated >= _SEED_POINTS) & (vacated > _SEED_SHARE * sizes)) - 1:
            members = np.flatnonzero(cloud.segments == name)
            if stands(cloud.heights_m[members]):
                yield frame, members
