"""How long each stage may run, by the clock or by a count of steps, and telling the user how far it is."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass

from drivesim.jobs import Report


@dataclass
class Budget:
    deadline_s: float | None  # on the monotonic clock; without one, nothing depends on the time
    report: Report
    done: float = 0.0

    def stage(self, name: str, share: float) -> None:
        """Announce a stage of fixed work that is about `share` of the whole."""
        self.report(name, self.done)
        self.done += share

    def steps(
        self, name: str, share: float, most: int | None, spare_s: float, spare_steps: float = 0
    ) -> Iterator[float]:
        """Yield how far through the stage each step is, until `most` are done or its share of the time left is.

        The time left ends `spare_s`, and as long as `spare_steps` of these steps take, before the deadline.
        """
        before, self.done = self.done, self.done + share
        start_s = last_s = time.monotonic()
        deadline_s = math.inf if self.deadline_s is None else self.deadline_s - spare_s
        end_s = start_s + (deadline_s - start_s) * share / (1 - before)
        step, pace_s, fraction = 0, 0.0, 0.0 if most != 0 and start_s < end_s else 1.0
        while fraction < 1:
            self.report(name, before + share * fraction)
            yield fraction
            step, now_s = step + 1, time.monotonic()
            if step == 1:  # that one compiled the kernels, which says nothing about the pace
                start_s = now_s
            else:
                pace_s += (now_s - last_s - pace_s) / min(step - 1, 100)
            last_s, allowed_s = now_s, end_s - spare_steps * pace_s - start_s
            fraction = max(
                fraction, (now_s - start_s) / allowed_s if allowed_s > 0 else 1.0, step / most if most else 0.0
            )
