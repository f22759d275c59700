"""How long each stage may run, by the clock or by a count of steps, and telling the user how far it is."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

Progress = Callable[[str, float], None]


@dataclass
class Budget:
    deadline_s: float | None  # on the monotonic clock; without one, nothing depends on the time
    report: Progress
    done: float = 0.0

    def stage(self, name: str, share: float) -> None:
        """Announce a stage of fixed work that is about `share` of the whole."""
        self.report(name, self.done)
        self.done += share

    def steps(self, name: str, share: float, most: int | None, reserve_s: float = 0.0) -> Iterator[float]:
        """Yield how far through the stage each step is, until `most` are done or its share of the time left is."""
        before, self.done = self.done, self.done + share
        start_s = time.monotonic()
        end_s = None
        if self.deadline_s is not None:
            end_s = start_s + (self.deadline_s - reserve_s - start_s) * share / (1 - before)
        step, fraction = 0, 0.0
        while fraction < 1 and (end_s is None or time.monotonic() < end_s) and most != 0:
            self.report(name, before + share * fraction)
            yield fraction
            step += 1
            if step == 1:  # that one compiled the kernels, which says nothing about the pace
                start_s = time.monotonic()
            by_clock = 0.0 if end_s is None else (time.monotonic() - start_s) / max(end_s - start_s, 1e-9)
            fraction = max(by_clock, step / most if most else 0.0)
