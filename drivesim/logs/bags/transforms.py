"""The tf tree. What never moves is rigid, whether it came on /tf_static or, as in older bags, on /tf."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from drivesim.geometry.poses import invert
from drivesim.geometry.trajectory import Trajectory
from drivesim.logs.bags.messages import frame_of, pose_row, poses_of, stamp_ns
from drivesim.logs.streams.ego import Poses

Link = tuple[str, str]  # parent and child
Chain = list[tuple[Link, bool]]  # and whether each is followed from its parent


class Transforms:
    def __init__(self) -> None:
        self._rows: dict[Link, dict[int, tuple[float, ...]]] = defaultdict(dict)

    def add(self, message: Any, static: bool) -> None:
        for one in message.transforms:
            if row := pose_row(one.transform.translation, one.transform.rotation):
                self._rows[frame_of(one), one.child_frame_id.lstrip("/")][0 if static else stamp_ns(one)] = row

    @cached_property
    def _moving(self) -> list[Link]:
        return [link for link, rows in self._rows.items() if np.ptp(list(rows.values()), axis=0).max() > 1e-6]

    @property
    def frames(self) -> list[str]:
        return sorted({frame for link in self._rows for frame in link})

    @property
    def any_rigid(self) -> bool:
        return len(self._rows) > len(self._moving)

    def _chains(self, start: str, moving: bool) -> dict[str, Chain]:
        """The shortest to each frame that can be reached."""
        steps: dict[str, Chain] = defaultdict(list)
        for link in self._rows.keys() - (() if moving else self._moving):
            steps[link[0]].append((link, True))
            steps[link[1]].append((link, False))
        chains, waiting = {start: Chain()}, [start]
        for frame in waiting:
            for link, down in sorted(steps[frame]):
                if (other := link[down]) not in chains:
                    chains[other] = [*chains[frame], (link, down)]
                    waiting.append(other)
        return chains

    def _along(self, chain: Chain, stamps_ns: np.ndarray) -> np.ndarray:
        result = np.tile(np.eye(4), (len(stamps_ns), 1, 1))
        for link, down in chain:
            known_ns, rows = zip(*sorted(self._rows[link].items()), strict=True)
            known_s, first = np.unique((np.array(known_ns) - stamps_ns[0]) / 1e9, return_index=True)
            path = Trajectory(known_s, poses_of(rows)[first])
            step = path.at(((stamps_ns - stamps_ns[0]) / 1e9).clip(known_s[0], known_s[-1]))
            result = result @ (step if down else invert(step))
        return result

    def rigid(self, a: str, b: str) -> np.ndarray | None:
        """a_from_b, or None if nothing rigid joins them."""
        chain = self._chains(a, moving=False).get(b)
        return None if chain is None else self._along(chain, np.zeros(1, np.int64))[0]

    def worlds(self, body: str) -> Iterator[str]:
        """The frames in which `body` moves, the nearest first."""
        found = [body]
        for frame in found:
            fixed = self._chains(frame, moving=False)
            for parent, child in self._moving:
                if child in fixed and parent not in found:
                    found.append(parent)
                    yield parent

    def poses(self, world: str, body: str) -> Poses | None:
        """At the stamps of the busiest link between them."""
        chain = self._chains(world, moving=True).get(body, [])
        if not (moving := [self._rows[link] for link, _ in chain if link in self._moving]):
            return None
        stamps_ns = np.sort(np.fromiter(moving[np.argmax([len(rows) for rows in moving])], np.int64))
        return Poses(stamps_ns, self._along(chain, stamps_ns))
