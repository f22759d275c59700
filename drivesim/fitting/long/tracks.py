"""One track for each actor, from the pieces that the stretches refined or found."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from drivesim.fitting.alignment import Alignment
from drivesim.fitting.alignment.actors import carried, is_parked
from drivesim.fitting.alignment.stages import same_thing
from drivesim.fitting.long.paths import join_actor
from drivesim.geometry.boxes import Track
from drivesim.geometry.poses import invert, transform
from drivesim.geometry.trajectory import Trajectory

_SAME_SPOT_M = 0.6
_MOST_GROWTH_M = 1.0


class _Piece(NamedTuple):
    stretch: int
    track: Track  # beside the joined ego. A parked one too lasts only while it was annotated
    parked: bool
    nearest_m: float


def join_tracks(
    logged: Sequence[Track], alignments: Sequence[Alignment], starts_s: Sequence[float], ego: Trajectory
) -> tuple[Track, ...]:
    """The `logged` tracks, and then the movers that were found."""
    annotated = {track.name: track for track in logged}
    named: dict[str, list[_Piece]] = {name: [] for name in annotated}
    found: list[list[_Piece]] = []
    for k, aligned in enumerate(alignments):
        ending = [pieces for pieces in found if pieces[-1].stretch == k - 1]
        for track in aligned.tracks or ():
            piece = _piece(k, track, annotated, aligned.ego, ego)
            if track.name in named:
                named[track.name].append(piece)
            elif same := [p for p in ending if p[-1].stretch < k and same_thing(piece.track, p[-1].track)]:
                same[0].append(piece)
            else:
                found.append([piece])
    tracks = [_joined(pieces, starts_s, ego) for pieces in named.values() if pieces]
    for number, pieces in enumerate(found):
        track = _joined(pieces, starts_s, ego)
        label = min(pieces, key=lambda piece: piece.nearest_m).track.label
        tracks.append(Track(f"found_{label}_{number}", label, _holding(track, pieces), track.path))
    return tuple(tracks)


def _piece(stretch: int, track: Track, annotated: Mapping[str, Track], own: Trajectory, ego: Trajectory) -> _Piece:
    if parked := is_parked(track):
        times_s = annotated[track.name].path.times_s
        times_s = np.unique(times_s.clip(own.times_s[0], own.times_s[-1]))
        track = replace(track, path=Trajectory(times_s, track.path.at(times_s)))
    track = carried(track, own, ego)
    ranges_m = np.linalg.norm(track.path.positions_m - ego.at(track.path.times_s)[:, :3, 3], axis=1)
    if parked:
        still = track.path.world_from_body[[ranges_m.argmin()] * len(ranges_m)]
        track = replace(track, path=Trajectory(track.path.times_s, still))
    return _Piece(stretch, track, parked, float(ranges_m.min()))


def _joined(pieces: Sequence[_Piece], starts_s: Sequence[float], ego: Trajectory) -> Track:
    telling: list[_Piece] = []  # not those that lie within another, having only glimpsed the actor in an overlap
    for piece in pieces:
        first_s, last_s = piece.track.span_s
        while telling and first_s <= telling[-1].track.span_s[0] and last_s > telling[-1].track.span_s[1]:
            telling.pop()
        if not telling or last_s > telling[-1].track.span_s[1]:
            telling.append(piece)
    travel_m = np.ptp(np.concatenate([piece.track.path.positions_m[:, :2] for piece in telling]), axis=0)
    if (parked := [piece for piece in telling if piece.parked]) and np.linalg.norm(travel_m) < _SAME_SPOT_M:
        track = min(parked, key=lambda piece: piece.nearest_m).track
        return replace(track, path=Trajectory(ego.times_s[[0, -1]], track.path.world_from_body[[0, 0]]))
    borders_s = [
        min(max(starts_s[b.stretch], b.track.path.times_s[0]), max(a.track.path.times_s[-1], b.track.path.times_s[0]))
        for a, b in pairwise(telling)
    ]
    path = join_actor([piece.track.path for piece in telling], np.maximum.accumulate(borders_s).tolist())
    return replace(telling[0].track, path=path)


def _holding(track: Track, pieces: Sequence[_Piece]) -> tuple[float, float, float]:
    """The size that holds each piece's box. Stretches see a mover from different sides, and so centre it apart."""
    sizes_m = []
    for piece in pieces:
        path = piece.track.path
        offsets_m = np.median(transform(invert(track.path.at(path.times_s)), path.positions_m), 0)
        sizes_m.append(piece.track.size_m + np.minimum(2 * abs(offsets_m), _MOST_GROWTH_M))
    length_m, width_m, height_m = np.max(sizes_m, 0).tolist()
    return length_m, width_m, height_m
